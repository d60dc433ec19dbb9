//! What a request is for, which decides how its faults are told and waited out.

use std::time::Duration;

use super::layer::Request;
use crate::{
    cluster::{Error, Fence, error::Reason},
    mask::masked_quotation,
    words::causes,
};

tokio::task_local! {
    /// kube builds each request itself, so this is how the layers learn what one is for.
    pub(super) static PURPOSE: Purpose;
}

#[derive(Clone, Default)]
pub struct Purpose {
    /// The verb and its object, for messages.
    pub action: String,
    pub mode: Mode,
    pub wants_metadata: bool,
    /// The request is sent only while this is open.
    pub fence: Fence,
}

/// This decides which faults are waited out, and for how long.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Usual,
    /// The cluster has not answered yet, so the settings may be wrong.
    FirstContact,
    /// The request is sent to learn whether it works.
    DryRun,
    /// The request is one of many that look through every API, of which some may be broken.
    Survey,
}

impl Purpose {
    pub fn new(action: impl Into<String>) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    pub fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn for_metadata(self) -> Self {
        Self { wants_metadata: true, ..self }
    }

    /// Every request that `work` has kube make is for this purpose.
    pub fn attend<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        PURPOSE.scope(self.clone(), work)
    }

    /// Our layers' own errors come back through kube as they were. No other quotes a reply, which may hold a Secret.
    pub fn failure(&self, error: kube::Error) -> Error {
        let action = self.action.clone();
        match error {
            kube::Error::Service(error) => error.downcast().map_or(Error::Garbled { action }, |ours| *ours),
            kube::Error::Api(status) => {
                let message = masked_quotation(&status.message);
                Error::Refused {
                    action,
                    code: status.code,
                    message,
                    reason: Reason::Other,
                    retry_after: Duration::ZERO,
                }
            }
            kube::Error::ReadEvents(error) => {
                Error::Unreachable { server: "the cluster".into(), cause: causes(&error) }
            }
            kube::Error::BuildRequest(_) | kube::Error::HttpError(_) => {
                Error::Unsendable { action, cause: causes(&error) }
            }
            _ => Error::Garbled { action },
        }
    }

    pub(super) fn of(request: &Request) -> Self {
        request.extensions().get().cloned().unwrap_or_default()
    }
}
