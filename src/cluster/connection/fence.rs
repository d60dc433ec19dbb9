//! The layer that holds a write back once its sender may have lost its turn. kube has no notion of that.
//!
//! It comes after the retries and the queue, since a request may spend minutes in either.

use tower::{Layer, ServiceExt};

use super::{Error, Purpose, Request, Response, Service, layer_of};

pub(super) fn layer() -> impl Layer<Service, Service = Service> {
    layer_of((), hold_back)
}

async fn hold_back(request: Request, next: Service, (): ()) -> Result<Response, Error> {
    let Purpose { action, fence, .. } = Purpose::of(&request);
    fence.pass(action)?;
    next.oneshot(request).await
}
