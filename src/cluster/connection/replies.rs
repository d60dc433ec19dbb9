//! The layer that reads each reply, within a limit on its time and its size, and turns a refusal into an error.
//!
//! kube sets no limits, reads a body only after the layers that could ask again, and makes a `Status` of whatever a
//! gateway sends.

use std::{io, time::Duration};

use futures::{StreamExt, future::ready, stream};
use http::header::RETRY_AFTER;
use http_body_util::{BodyExt, BodyStream, Full, Limited, StreamBody};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};
use tower::{BoxError, Layer, ServiceExt};

use super::{Body, Error, Purpose, Reason, Request, Response, Service, is_made_by, layer_of};
use crate::{mask::masked_quotation, words::causes};

/// The API server is asked to end each watch after this long, so that a dead connection is noticed.
pub const WATCH_SECONDS: u32 = 60;
/// Just over the API server's own limit, so that its more telling error comes first.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(65);
const LONGEST_START_OF_WATCH: Duration = Duration::from_secs(20);
const LARGEST_REPLY: usize = 256 << 20;

/// Every reply of an API server has one of these fields.
#[derive(Deserialize)]
struct FromApiServer {
    #[serde(rename = "kind", alias = "gitVersion")]
    _mark: IgnoredAny,
}

pub(super) fn layer(server: String) -> impl Layer<Service, Service = Service> {
    layer_of(server, exchange_in_time)
}

async fn exchange_in_time(request: Request, next: Service, server: String) -> Result<Response, Error> {
    let limit = if is_made_by(&request, "watch") { LONGEST_START_OF_WATCH } else { LONGEST_ATTEMPT };
    timeout(limit, exchange(request, next, &server)).await.unwrap_or_else(|_| Err(silence(&server)))
}

async fn exchange(request: Request, next: Service, server: &str) -> Result<Response, Error> {
    let (action, uri, is_watch) = (Purpose::of(&request).action, request.uri().clone(), is_made_by(&request, "watch"));
    let (head, body) = next.oneshot(request).await?.into_parts();
    log::debug!("{action}: {}", head.status);
    let body = limited(body);
    if head.status.is_success() && is_watch {
        return Ok(Response::from_parts(head, on_time(body)));
    }
    let bytes = body.collect().await.map_err(|error| broken(server, &*error))?.to_bytes();
    if head.status.is_success() {
        serde_json::from_slice::<FromApiServer>(&bytes).map_err(|_| Error::Garbled { action })?;
        return Ok(Response::from_parts(head, Full::new(bytes).map_err(BoxError::from).boxed_unsync()));
    }
    let status: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let message = status["message"].as_str().filter(|message| !message.is_empty());
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let reason = Reason::of(&status, uri.path());
    Err(Error::Refused {
        action,
        code: head.status.as_u16(),
        message: message.map_or_else(|| head.status.to_string(), masked_quotation),
        reason,
        retry_after: Duration::from_secs(retry_after.unwrap_or(0)),
    })
}

/// Fails a watch unless it ends cleanly, and about when it was asked to. kube takes most other ends for that one, and
/// would watch again at once and for ever behind a gateway that cuts each watch short or holds its events back.
fn on_time(body: Body) -> Body {
    let (started, length) = (Instant::now(), Duration::from_secs(WATCH_SECONDS.into()));
    let (earliest, latest) = (started + length / 2, started + length + Duration::from_secs(3));
    let broke = || BoxError::from("a watch broke off");
    let frames = BodyStream::new(body.map_err(move |_| broke())).take_until(sleep_until(latest));
    let end = stream::once(ready(Err(broke()))).filter(move |_| ready(!(earliest..latest).contains(&Instant::now())));
    StreamBody::new(frames.chain(end)).boxed_unsync()
}

fn limited(body: Body) -> Body {
    Limited::new(body, LARGEST_REPLY).boxed_unsync()
}

pub fn silence(server: &str) -> Error {
    Error::Unreachable { server: server.to_owned(), cause: "it did not answer in time".into() }
}

pub(super) fn broken(server: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    match tls_fault(error) {
        Some(tls) => Error::Tls { server: server.to_owned(), cause: tls.to_string() },
        None => Error::Unreachable { server: server.to_owned(), cause: causes(error.source().unwrap_or(error)) },
    }
}

fn tls_fault<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    // An `io::Error` hides what it wraps from `source`.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|inner| inner as _);
    error.downcast_ref().or_else(|| tls_fault(wrapped.or(error.source())?))
}
