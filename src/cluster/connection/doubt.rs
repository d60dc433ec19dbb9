//! The layer that checks a refusal before anyone acts on it. kube has none.
//!
//! An API server that is starting answers 403 until it has read its roles, and a gateway may answer anything. Callers
//! take a 403 for a missing right, and a failed dry run or survey for a broken API. So such a refusal stands only if the
//! API server then shows that it is ready, and refuses the request again.

use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

use super::{Error, Mode, Purpose, Reason, Request, Response, Service, layer_of};

/// An API server that answers has read its roles by now, so if it is still not ready, that has another cause.
const LONGEST_START: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Evidence {
    /// This request has succeeded before, which a gateway that passes only some paths may never let `/api` do.
    first_contact: OnceLock<Request>,
    /// The API server has said that it is not ready at each look in this time.
    unready: Mutex<Option<Range<Instant>>>,
}

pub(super) fn layer() -> impl Layer<Service, Service = Service> {
    layer_of(Arc::default(), doubt)
}

async fn doubt(request: Request, next: Service, evidence: Arc<Evidence>) -> Result<Response, Error> {
    let mode = Purpose::of(&request).mode;
    let refusal = match next.clone().oneshot(request.clone()).await {
        Err(error) if is_doubtful(&error, mode) => error,
        Ok(response) if mode == Mode::FirstContact => {
            evidence.first_contact.get_or_init(|| request);
            return Ok(response);
        }
        result => return result,
    };
    if !evidence.shows_readiness(&next).await {
        return Err(refusal.for_reason(Reason::Outage));
    }
    next.oneshot(request).await
}

fn is_doubtful(error: &Error, mode: Mode) -> bool {
    match error.code() {
        Some(403) => true,
        None | Some(409 | 429) => false,
        Some(_) => error.is_transient() && matches!(mode, Mode::DryRun | Mode::Survey),
    }
}

impl Evidence {
    /// Whoever has signed in may read `/api`. A gateway may keep `/readyz` to itself, so only a 500 counts there.
    async fn shows_readiness(&self, next: &Service) -> bool {
        let send = |request| next.clone().oneshot(request);
        let mut answers = send(get("/api")).await.is_ok();
        if !answers && let Some(request) = self.first_contact.get() {
            answers = send(request.clone()).await.is_ok();
        }
        let is_unready = answers && send(get("/readyz")).await.is_err_and(|error| error.code() == Some(500));
        let (now, mut unready) = (Instant::now(), self.unready.lock().unwrap_or_else(PoisonError::into_inner));
        // After a long gap it may be starting once more.
        let since = unready.take().filter(|time| now - time.end < LONGEST_START).map_or(now, |time| time.start);
        *unready = is_unready.then_some(since..now);
        answers && (!is_unready || now - since > LONGEST_START)
    }
}

fn get(path: &str) -> Request {
    http::Request::get(path).extension(Purpose::new(format!("get {path}"))).body(Bytes::new()).expect("it is valid")
}
