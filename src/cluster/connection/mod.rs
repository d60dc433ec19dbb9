//! The one stack that every request goes through: retry, then bounded concurrency, then a deadline, then sign-in.

mod credentials;
mod dial;
mod exec;
mod kubeconfig;
mod oidc;
mod proxy;
mod retry;
mod settings;
mod sign_in;
mod tls;
mod transport;
mod warnings;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{
    StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::Method;
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::{CONCURRENCY, Error};
use crate::manifest::yaml;
pub use kubeconfig::{ExecConfig, ExecVariable};
pub use settings::Settings;
use transport::{Reply, Transport};

/// Just over the API server's own limit, so that its more telling error comes first.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(65);

pub(super) struct Connection {
    stack: BoxCloneSyncService<Request, Reply, Error>,
    transport: Arc<Transport>,
    faults: Arc<retry::Faults>,
}

#[derive(Clone)]
pub(super) struct Request {
    /// The verb and its object, for messages.
    pub(super) action: String,
    method: Method,
    path: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    is_watch: bool,
    /// It is sent to learn whether it works, so a server's fault is an answer and is not retried for long.
    is_probe: bool,
    /// Replaces the usual patience with faults.
    limit: Option<Duration>,
    /// Set once signing in is done, so that a slow plugin does not count as a slow cluster.
    deadline: Option<Instant>,
}

impl Request {
    pub(super) fn new(method: Method, path: String, action: String) -> Self {
        Self {
            action,
            method,
            path,
            accept: "application/json",
            body: None,
            is_watch: false,
            is_probe: false,
            limit: None,
            deadline: None,
        }
    }

    pub(super) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn sending(self, content_type: &'static str, body: &Value) -> Self {
        Self { body: Some((content_type, yaml::to_json(body).into())), ..self }
    }

    pub(super) fn probing(self) -> Self {
        Self { is_probe: true, ..self }
    }

    pub(super) fn within(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

impl Connection {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let transport = Arc::new(Transport::new(settings)?);
        let inner = transport.clone();
        let attempt = move |request: Request| {
            let transport = inner.clone();
            async move {
                let deadline = request.deadline.unwrap_or(Instant::now() + LONGEST_ATTEMPT);
                let reply = timeout_at(deadline, transport.send(&request)).await;
                reply.unwrap_or_else(|_| Err(transport.unreachable("it did not answer in time".into())))
            }
        };
        let policy = retry::Policy::default();
        let faults = policy.faults.clone();
        let stack = ServiceBuilder::new().retry(policy).concurrency_limit(CONCURRENCY).service_fn(attempt);
        Ok(Self { stack: BoxCloneSyncService::new(stack), transport, faults })
    }

    pub(super) fn faults_since(&self, since: Instant) -> Vec<Error> {
        self.faults.since(since)
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        self.transport.warnings.take()
    }

    pub(super) async fn send(&self, mut request: Request) -> Result<Value, Error> {
        if let Some(limit) = request.limit {
            self.transport.sign_in().await?;
            request.deadline = Some(Instant::now() + limit);
        }
        let garbled = Error::Garbled { action: request.action.clone() };
        match self.call(request).await? {
            Reply::Whole(bytes) => serde_json::from_slice(&bytes).ok().filter(Value::is_object).ok_or(garbled),
            Reply::Streaming(_) => Err(garbled),
        }
    }

    fn call(&self, request: Request) -> BoxFuture<'static, Result<Reply, Error>> {
        Box::pin(self.stack.clone().oneshot(request))
    }

    /// The events of a watch, one JSON value a line.
    pub(super) async fn events(&self, request: Request) -> Result<BoxStream<'_, Result<Value, Error>>, Error> {
        let garbled = Error::Garbled { action: request.action.clone() };
        let Reply::Streaming(body) = self.call(Request { is_watch: true, ..request }).await? else {
            return Err(garbled);
        };
        let events =
            stream::try_unfold((body, Vec::new(), garbled), move |(mut body, mut buffer, garbled)| async move {
                loop {
                    if let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                        let event = serde_json::from_slice(&buffer[..end]).map_err(|_| garbled.clone())?;
                        buffer.drain(..=end);
                        return Ok(Some((event, (body, buffer, garbled))));
                    }
                    let Some(frame) = body.frame().await else { return Ok(None) };
                    buffer
                        .extend(frame.map_err(|error| self.transport.broken(&error))?.into_data().unwrap_or_default());
                }
            });
        Ok(events.boxed())
    }
}
