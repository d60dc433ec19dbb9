//! The ways in which a build of the manifests can fail.

use crate::{git, operation, terraform::Diagnostic};

/// Why there is no installation to plan with. A destroy begins with an ordinary plan and must need neither the release
/// nor Git, so a plan goes on without them where it can.
pub(super) enum Unbuilt {
    /// The arguments are wrong.
    Invalid(Diagnostic),
    /// The arguments may be wrong, unless they have worked before.
    Missing(Diagnostic),
    /// A server is down, which says nothing about the arguments.
    Outage(Diagnostic),
    /// Git lacks a file, which another resource may commit earlier in the same apply.
    NotYet(Diagnostic),
    /// To go on would do harm, as with a host whose key has changed. The message quotes nothing of the configuration.
    Refused(Diagnostic),
}

impl From<git::Error> for Unbuilt {
    fn from(error: git::Error) -> Self {
        let is_untrusted_host = matches!(error, git::Error::HostKey(_));
        let diagnostic = operation::Error::from(error).into();
        if is_untrusted_host { Self::Refused(diagnostic) } else { Self::Missing(diagnostic) }
    }
}

impl From<Diagnostic> for Unbuilt {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic)
    }
}

impl Unbuilt {
    pub(super) fn into_diagnostic(self) -> Diagnostic {
        let (Self::Invalid(diagnostic)
        | Self::Missing(diagnostic)
        | Self::Outage(diagnostic)
        | Self::NotYet(diagnostic)
        | Self::Refused(diagnostic)) = self;
        diagnostic
    }
}
