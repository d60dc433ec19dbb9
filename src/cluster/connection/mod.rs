//! kube's `Client`, over a stack of our own. Each layer has a file, which says why kube's own will not do.

mod amend;
mod dial;
mod doubt;
mod fence;
mod replies;
mod retry;
mod sign_in;
mod warnings;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, header::USER_AGENT};
use http_body_util::combinators::UnsyncBoxBody;
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService};

use super::{CONCURRENCY, Error, Fence, backoff::Faults, error::Reason};
use crate::{
    access::{self, Settings, Source},
    mask::masked_quotation,
    words::causes,
};
pub(super) use replies::{WATCH_SECONDS, silence};
pub(super) use warnings::Warnings;

type Request = http::Request<Bytes>;
type Body = UnsyncBoxBody<Bytes, BoxError>;
type Response = http::Response<Body>;
type Service = BoxCloneSyncService<Request, Response, Error>;

tokio::task_local! {
    /// kube builds each request itself, so this is how the layers learn what one is for.
    static PURPOSE: Purpose;
}

pub(super) struct Connection {
    pub client: Client,
    pub server: String,
}

#[derive(Clone, Default)]
pub(super) struct Purpose {
    /// The verb and its object, for messages.
    pub action: String,
    pub mode: Mode,
    pub wants_metadata: bool,
    /// The request is sent only while this is open.
    pub fence: Fence,
}

/// This decides which faults are waited out, and for how long.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Usual,
    /// The cluster has not answered yet, so the settings may be wrong.
    FirstContact,
    /// The request is sent to learn whether it works.
    DryRun,
    /// The request is one of many that look through every API, of which some may be broken.
    Survey,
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

impl Purpose {
    pub(super) fn new(action: impl Into<String>) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    pub(super) fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub(super) fn for_metadata(self) -> Self {
        Self { wants_metadata: true, ..self }
    }

    /// Every request that `work` has kube make is for this purpose.
    pub(super) fn attend<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        PURPOSE.scope(self.clone(), work)
    }

    /// Our layers' own errors come back through kube as they were. No other quotes a reply, which may hold a Secret.
    pub(super) fn failure(&self, error: kube::Error) -> Error {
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

    fn of(request: &Request) -> Self {
        request.extensions().get().cloned().unwrap_or_default()
    }
}

/// kube notes on each request the method of `Api` that has made it.
fn is_made_by(request: &Request, method: &str) -> bool {
    request.extensions().get::<&str>() == Some(&method)
}

/// Makes a layer of a function that is given each request, the rest of the stack, and its own `state`.
fn layer_of<S, F>(state: S, handle: fn(Request, Service, S) -> F) -> impl Layer<Service, Service = Service>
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
