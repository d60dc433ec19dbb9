//! One signed-in HTTP exchange with the API server.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    Error, Request, Settings,
    credentials::Credentials,
    dial,
    settings::Endpoint,
    sign_in::Source,
    warnings::{self, Warnings},
};
use crate::{cluster::error::Reason, free_text, mask::masked_quotation, words::causes};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub(super) enum Reply {
    Whole(Bytes),
    Streaming(Incoming),
}

pub(super) struct Transport {
    endpoint: Endpoint,
    source: Source,
    impersonation: HeaderMap,
    session: Mutex<Option<Result<Arc<Session>, Error>>>,
    pub warnings: Arc<Warnings>,
}

struct Session {
    credentials: Credentials,
    client: dial::Client,
}

impl Transport {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let (endpoint, warnings) = (settings.resolve()?, Arc::default());
        let source = Source::new(settings, &endpoint, &warnings)?;
        let impersonation = super::credentials::impersonation(&endpoint.user)?;
        Ok(Self { endpoint, source, impersonation, session: Mutex::default(), warnings })
    }

    pub(super) async fn sign_in(&self) -> Result<(), Error> {
        self.session(None).await.map(drop)
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Reply, Error> {
        let session = self.session(None).await?;
        match self.exchange(&session, request).await {
            Err(error) if error.code() == Some(401) && self.source.can_renew() => {
                self.exchange(&*self.session(Some(&session)).await?, request).await
            }
            result => result,
        }
    }

    /// Requests that were refused together share one renewal, and a plugin that failed is not run again.
    async fn session(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>, Error> {
        let mut slot = self.session.lock().await;
        let old = slot.clone().transpose()?;
        let is_good =
            |it: &&Arc<Session>| !it.credentials.is_expired() && !refused.is_some_and(|bad| Arc::ptr_eq(bad, it));
        if let Some(session) = old.as_ref().filter(is_good) {
            return Ok(session.clone());
        }
        let renewed = self.source.credentials().await.and_then(|credentials| {
            let client = match old.filter(|old| old.credentials.certificate == credentials.certificate) {
                Some(old) => old.client.clone(),
                None => dial::client(&self.endpoint, credentials.certificate.as_ref())?,
            };
            Ok(Arc::new(Session { credentials, client }))
        });
        slot.insert(renewed).clone()
    }

    async fn exchange(&self, session: &Session, request: &Request) -> Result<Reply, Error> {
        let mut builder = http::Request::builder()
            .method(request.method.clone())
            .uri(format!("{}{}", self.endpoint.server, request.path))
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, USER_AGENT);
        for (name, value) in &self.impersonation {
            builder = builder.header(name, value);
        }
        if let Some(authorization) = &session.credentials.authorization {
            builder = builder.header(header::AUTHORIZATION, authorization);
        }
        let mut body = Bytes::new();
        if let Some((content_type, bytes)) = &request.body {
            (builder, body) = (builder.header(header::CONTENT_TYPE, *content_type), bytes.clone());
        }
        let message = builder
            .body(body.into())
            .map_err(|error| Error::Settings(format!("Cannot {}: {error}.", request.action)))?;
        let (head, body) = session.client.request(message).await.map_err(|error| self.broken(&error))?.into_parts();
        log::debug!("{}: {}", request.action, head.status);
        for warning in warnings::in_headers(&head.headers) {
            log::warn!("{}: {warning}", request.action);
            // The user cannot act on a warning about a kind that we only look through, and a write follows its dry run.
            if request.method != Method::GET && !request.is_probe {
                self.warnings.add(&request.action, &free_text::hidden_in(&warning));
            }
        }
        if head.status.is_success() && request.is_watch {
            return Ok(Reply::Streaming(body));
        }
        // Read here, so that a reply cut short is retried too.
        let bytes = body.collect().await.map_err(|error| self.broken(&error))?.to_bytes();
        if head.status.is_success() {
            return Ok(Reply::Whole(bytes));
        }
        let status: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let message = status["message"].as_str().filter(|message| !message.is_empty());
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Error::Refused {
            action: request.action.clone(),
            code: head.status.as_u16(),
            message: message.map_or_else(|| head.status.to_string(), masked_quotation),
            reason: Reason::of(&status, &request.path),
            retry_after: retry_after.map(Duration::from_secs),
        })
    }

    pub(super) fn broken(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        match tls_fault(error) {
            Some(tls) => Error::Tls { server: self.endpoint.server.clone(), cause: tls.to_string() },
            None => self.unreachable(causes(error.source().unwrap_or(error))),
        }
    }

    pub(super) fn unreachable(&self, cause: String) -> Error {
        Error::Unreachable { server: self.endpoint.server.clone(), cause }
    }
}

fn tls_fault<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    // An `io::Error` hides what it wraps from `source`.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|inner| inner as _);
    error.downcast_ref().or_else(|| tls_fault(wrapped.or(error.source())?))
}
