//! The layer that checks a refusal before anyone acts on it. kube has none.
//!
//! An API server that is starting answers 403 until it has read its roles, and a gateway may answer anything. Callers
//! take a 403 for a missing right, and a failed dry run or survey for a broken API. So such a refusal stands only if the
//! API server then shows that it is ready, and refuses the request again.

use bytes::Bytes;
use tower::{Layer, ServiceExt};

use super::{Error, Mode, Purpose, Reason, Request, Response, Service, layer_of};

pub(super) fn layer() -> impl Layer<Service, Service = Service> {
    layer_of((), doubt)
}

async fn doubt(request: Request, next: Service, (): ()) -> Result<Response, Error> {
    let refusal = match next.clone().oneshot(request.clone()).await {
        Err(error) if is_doubtful(&error, Purpose::of(&request).mode) => error,
        result => return result,
    };
    if !is_ready(&next).await {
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

/// Every user may read `/api`. A gateway may keep `/readyz` to itself, so only its own word for "not ready" counts.
async fn is_ready(next: &Service) -> bool {
    let ask = |path: &str| {
        let request = http::Request::get(path).extension(Purpose::new(format!("get {path}")));
        next.clone().oneshot(request.body(Bytes::new()).expect("it is valid"))
    };
    ask("/api").await.is_ok() && !ask("/readyz").await.is_err_and(|error| error.code() == Some(500))
}
