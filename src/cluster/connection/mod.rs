//! kube's `Client`, over a stack of our own. Each layer has a file, which says why kube's own will not do.

mod amend;
mod dial;
mod doubt;
mod fence;
mod layer;
mod purpose;
mod replies;
mod retry;
mod sign_in;
mod warnings;

use http::{HeaderValue, header::USER_AGENT};
use kube::{Client, Config, client::ConfigExt};
use layer::{Body, Request, Response, Service, is_made_by, layer_of};
use purpose::PURPOSE;
pub(super) use purpose::{Mode, Purpose};
pub(super) use replies::{WATCH_SECONDS, silence};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};
pub(super) use warnings::Warnings;

use super::{Error, backoff::Faults, error::Reason};
use crate::access::{self, Settings, Source};

/// Requests in flight to one cluster.
pub const CONCURRENCY: usize = 64;

pub(super) struct Connection {
    pub client: Client,
    pub server: String,
}

impl Connection {
    /// Reads the files that the settings name and gets the first credentials, but makes no request.
    pub(super) async fn open(settings: &Settings, faults: &Faults, warnings: &Warnings) -> Result<Self, Error> {
        let endpoint = settings.resolve().await?;
        let mut config = Config::new(endpoint.uri.clone());
        config.auth_info = endpoint.user.clone();
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        let unfit =
            |_| access::Error::Settings("The kubeconfig's `as` settings do not fit in a header. Correct them.".into());
        let (headers, dial) = (config.extra_headers_layer().map_err(unfit)?, dial::service(&endpoint)?);
        let stack = ServiceBuilder::new()
            .layer(amend::layer())
            .layer(retry::layer(faults.clone()))
            .layer(doubt::layer())
            .layer(sign_in::layer(Source::new(settings, &endpoint), warnings.clone()).await?)
            .layer(Service::layer())
            .concurrency_limit(CONCURRENCY)
            .layer(fence::layer())
            .layer(replies::layer(endpoint.server.clone()))
            .layer(warnings.layer())
            .layer(Service::layer())
            .layer(config.base_uri_layer())
            .layer(headers)
            .service(dial);
        // The body is read into memory, so that a layer can send the request again.
        let entry = service_fn(move |request: http::Request<kube::client::Body>| {
            let (stack, (mut head, body)) = (stack.clone(), request.into_parts());
            async move {
                head.extensions.insert(PURPOSE.get());
                Ok::<_, BoxError>(stack.oneshot(Request::from_parts(head, body.collect_bytes().await?)).await?)
            }
        });
        Ok(Self { client: Client::new(entry, ""), server: endpoint.server })
    }
}
