//! What the layers of the stack pass to one another, and how a function becomes one.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use tower::{BoxError, Layer, layer::layer_fn, service_fn, util::BoxCloneSyncService};

use crate::cluster::Error;

pub(super) type Request = http::Request<Bytes>;

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

pub(super) type Response = http::Response<Body>;

pub(super) type Service = BoxCloneSyncService<Request, Response, Error>;

/// kube notes on each request the method of `Api` that has made it.
pub(super) fn is_made_by(request: &Request, method: &str) -> bool {
    request.extensions().get::<&str>() == Some(&method)
}

/// Makes a layer of a function that is given each request, the rest of the stack, and its own `state`.
pub(super) fn layer_of<S, F>(state: S, handle: fn(Request, Service, S) -> F) -> impl Layer<Service, Service = Service>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response, Error>> + Send + 'static,
{
    layer_fn(move |next: Service| {
        // Each request clones the service, which would otherwise copy every layer below it too.
        let shared = Arc::new((next, state.clone()));
        Service::new(service_fn(move |request| handle(request, shared.0.clone(), shared.1.clone())))
    })
}
