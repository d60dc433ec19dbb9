//! The layer that adds our credentials to each request, and renews them.
//!
//! kube's own does not renew a token that is refused or a client certificate, and fails a request when a renewal does.

use std::{sync::Arc, time::Duration};

use http::header::AUTHORIZATION;
use tokio::{sync::Mutex, time::Instant};
use tower::{Layer, ServiceExt};

use super::{Error, Request, Response, Service, Warnings, layer_of};
use crate::access::{self, Credentials, Source};

/// A renewal that has failed is not tried again sooner, so that many requests do not each run a plugin.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(2);
/// Every request waits for a renewal. So one that is slow to fail is left for this many times as long, unless it is needed.
const REST_AFTER_FAILURE: u32 = 10;

struct Session {
    source: Source,
    credentials: Arc<Credentials>,
    failed_renewal: Option<Failure>,
    warnings: Warnings,
}

struct Failure {
    error: access::Error,
    ended: Instant,
    took: Duration,
}

pub(super) async fn layer(source: Source, warnings: Warnings) -> Result<impl Layer<Service, Service = Service>, Error> {
    let mut session = Session { source, credentials: Arc::default(), failed_renewal: None, warnings };
    session.renew().await?;
    Ok(layer_of(Arc::new(Mutex::new(session)), sign_in))
}

async fn sign_in(request: Request, next: Service, session: Arc<Mutex<Session>>) -> Result<Response, Error> {
    let send = |credentials: &Credentials| {
        let mut request = request.clone();
        request.headers_mut().extend(credentials.authorization.clone().map(|header| (AUTHORIZATION, header)));
        request.extensions_mut().insert(credentials.certificate.clone());
        next.clone().oneshot(request)
    };
    let first = session.lock().await.credentials(None).await?;
    match send(&first).await {
        Err(error) if error.code() == Some(401) => {}
        result => return result,
    }
    let renewed = session.lock().await.credentials(Some(&first)).await?;
    send(&renewed).await
}

impl Session {
    /// Requests that were `refused` together share one renewal. If that fails, the last credentials serve for as long
    /// as the cluster takes them.
    async fn credentials(&mut self, refused: Option<&Arc<Credentials>>) -> Result<Arc<Credentials>, Error> {
        let is_refused = refused.is_some_and(|refused| Arc::ptr_eq(refused, &self.credentials));
        let may_try = self.failed_renewal.as_ref().is_none_or(|Failure { ended, took, .. }| {
            ended.elapsed() > BETWEEN_RENEWALS && (is_refused || ended.elapsed() > *took * REST_AFTER_FAILURE)
        });
        if (is_refused || self.credentials.is_expired()) && may_try {
            let started = Instant::now();
            let outcome = self.renew().await.inspect_err(|error| log::warn!("cannot renew the credentials: {error}"));
            self.failed_renewal =
                outcome.err().map(|error| Failure { error, ended: Instant::now(), took: started.elapsed() });
        }
        match &self.failed_renewal {
            Some(Failure { error, .. }) if is_refused => Err(Error::Renewal(error.clone())),
            _ => Ok(self.credentials.clone()),
        }
    }

    async fn renew(&mut self) -> Result<(), access::Error> {
        self.credentials = Arc::new(Box::pin(self.source.credentials()).await?);
        self.credentials.warning.iter().for_each(|warning| self.warnings.add("sign in", warning));
        Ok(())
    }
}
