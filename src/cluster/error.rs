//! How a request can fail.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::immutable::changes_immutable_field;
use crate::{access, manifest::text};

const TOO_LARGE: &str = "\nThe object is too large for the cluster. Split it, or make it smaller.";
const INVALID: &str = "\nCorrect the object and run again.";
/// The API server answers 500 in these words, though the same request would fail again. Each has its remedy.
const LASTING_FAULTS: [(&str, &str); 5] = [
    ("failed to create typed", INVALID),
    ("unsupported role reference kind", "\nSet roleRef.kind to Role or ClusterRole."),
    ("request is too large", TOO_LARGE),
    ("message larger than max", TOO_LARGE),
    ("database space exceeded", "\nThe cluster's etcd is full. Have its operator make room, and run again."),
];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Access(#[from] access::Error),
    /// The cluster refuses credentials that it took before, and no new ones could be had.
    #[error("{0}")]
    Renewal(access::Error),
    #[error("Cannot reach {server}: {cause}. Check the address, the network and any proxy.")]
    Unreachable { server: String, cause: String },
    #[error(
        "TLS with {server} failed: {cause}. Check cluster_ca_certificate, tls_server_name and the client \
         certificate, or their like in the kubeconfig."
    )]
    Tls { server: String, cause: String },
    #[error("Cannot {action}: {message}{}", remedy(*.code, *.reason, .message))]
    Refused { action: String, code: u16, message: String, reason: Reason, retry_after: Duration },
    #[error("Cannot {action}: the reply is not from a Kubernetes API server. Check the host and any proxy.")]
    Garbled { action: String },
    /// No request could be made of what was given, as of a name with a slash in it.
    #[error("Cannot {action}: {cause}. Correct that, and run again.")]
    Unsendable { action: String, cause: String },
    #[error("Cannot {action}: this run has not been able to renew its Lease, so another may have its turn. {cause}")]
    OutOfTurn { action: String, cause: String },
    /// This is the API server's own word, which `absence` has had from it.
    #[error(
        "The cluster does not serve {kind} in {api_version}. Check the apiVersion and kind, and install the kind's \
         CustomResourceDefinition first."
    )]
    NotServed { api_version: String, kind: String },
}

/// What is known of a refusal beyond its code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The body is not a Kubernetes Status, so something in front of the API server may have answered for it.
    Gateway,
    /// The API server was not ready or not there at the time, so the refusal says nothing about the request.
    Outage,
    /// The API server names what it has not found: the object, or its namespace.
    NoSuchObject,
    /// It names something else, such as the role of a binding.
    NoSuchOther,
    /// The kind is served, but not in the version that was asked for.
    NoSuchVersion,
    ImmutableField,
    /// Quota admission lost a race to update a ResourceQuota, and passed its own conflict on to us.
    QuotaRace,
    Other,
}

impl Reason {
    pub(super) fn of(status: &Value, request_path: &str) -> Self {
        let name = text(&status["details"]["name"]);
        let is_about_quota = status["reason"] == "Conflict" && status["details"]["kind"] == "resourcequotas";
        if status["kind"] != "Status" {
            Self::Gateway
        } else if status["reason"] == "NotFound" && !name.is_empty() {
            let is_asked_for = percent_decode_str(request_path).decode_utf8_lossy().split('/').any(|part| part == name);
            if is_asked_for { Self::NoSuchObject } else { Self::NoSuchOther }
        } else if changes_immutable_field(status) {
            Self::ImmutableField
        } else if is_about_quota && !request_path.contains("/resourcequotas") {
            Self::QuotaRace
        } else {
            Self::Other
        }
    }
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub(super) fn has_reason(&self, wanted: Reason) -> bool {
        matches!(self, Self::Refused { reason, .. } if *reason == wanted)
    }

    pub(super) fn for_reason(mut self, found: Reason) -> Self {
        if let Self::Refused { reason, .. } = &mut self {
            *reason = found;
        }
        self
    }

    pub(super) fn retry_after(&self) -> Duration {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }

    /// Gives the error for a list of several, which has one remedy for them all.
    pub fn without_remedy(&self) -> String {
        match self {
            Self::Refused { action, message, .. } => format!("Cannot {action}: {message}"),
            other => other.to_string(),
        }
    }

    /// Whether a server that was up has judged the request itself. Any other error says nothing about it.
    pub fn is_answer(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::NotServed { .. }) && !self.has_reason(Reason::Outage)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403) && self.is_answer()
    }

    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::NotServed { .. }) || self.has_reason(Reason::NoSuchVersion)
    }

    /// Whether the object that the request names is not as the request supposed.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.has_reason(Reason::QuotaRace)
    }

    /// Whether no API server has answered. A gateway in front of a cluster that is gone answers for it.
    pub fn is_unreachable(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::Refused { code: 404 | 500 | 502..=504, reason: Reason::Gateway, .. }
        )
    }

    /// Whether only a new object could have the field's new value.
    pub fn is_immutable_field(&self) -> bool {
        self.has_reason(Reason::ImmutableField)
    }

    /// Whether the fault may pass, on a cluster that has answered before.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Tls { .. } | Self::Garbled { .. } | Self::Renewal(_) => true,
            Self::OutOfTurn { .. } | Self::Refused { reason: Reason::Outage | Reason::QuotaRace, .. } => true,
            Self::Refused { reason: Reason::NoSuchObject | Reason::NoSuchOther | Reason::NoSuchVersion, .. } => false,
            Self::Refused { code: 500, message, .. } => remedy_if_lasting(message).is_none(),
            Self::Refused { code, .. } => matches!(code, 300..400 | 404 | 408 | 410 | 429 | 502..),
            Self::Access(_) | Self::Unsendable { .. } | Self::NotServed { .. } => false,
        }
    }

    /// Whether the server has answered no, and would do so again.
    pub fn is_final_refusal(&self) -> bool {
        self.is_answer() && !self.is_transient()
    }
}

fn remedy_if_lasting(message: &str) -> Option<&'static str> {
    LASTING_FAULTS.into_iter().find(|(words, _)| message.contains(words)).map(|(_, remedy)| remedy)
}

fn remedy(code: u16, reason: Reason, message: &str) -> &'static str {
    match (code, reason) {
        (401, _) => "\nThe cluster does not accept the provider's credentials. Renew them.",
        (403, Reason::Outage) => {
            "\nEvery request is refused, as by an API server that is starting, by a gateway, or without credentials. \
             Grant that right only if it is none of those."
        }
        (403, _) => "\nGrant that right to the provider's identity, or lift the policy, and run again.",
        (413, _) => TOO_LARGE,
        (400 | 422, _) => INVALID,
        (500, _) => remedy_if_lasting(message).unwrap_or_default(),
        (404, Reason::NoSuchVersion) => "\nThe cluster serves that kind only in other versions. Use one, or run again.",
        (404, Reason::Gateway | Reason::Outage | Reason::Other) => {
            "\nThe API server has not confirmed that anything is gone. Check the host and any gateway."
        }
        _ => "",
    }
}
