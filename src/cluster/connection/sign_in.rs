//! Where our credentials come from, and when to get them anew.

use std::fs;

use futures::future::BoxFuture;
use http::{HeaderValue, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use kube::{
    client::{ConfigExt, middleware::AuthLayer},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use tower::{Layer, ServiceExt};

use super::{
    Error,
    credentials::{Certificate, Credentials, basic, bearer},
    exec,
    settings::{Endpoint, data_or_file},
};
use crate::{home, mask, words::causes};

/// How long a token from a file or from OIDC is used before its source is asked again.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct Source {
    method: Method,
    certificate: Option<Certificate>,
}

enum Method {
    Fixed(Option<HeaderValue>),
    TokenFile(String),
    Plugin(Box<exec::Plugin>),
    Oidc(AuthLayer),
}

impl Source {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        let user = &endpoint.user;
        let chain = data_or_file(
            user.client_certificate_data.as_deref(),
            user.client_certificate.as_deref(),
            "client-certificate",
        )?;
        let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let certificate = match (chain, data_or_file(key, user.client_key.as_deref(), "client-key")?) {
            (Some(chain), Some(key)) => Some(Certificate::new(chain, key)),
            (None, None) => None,
            _ => return Err(Error::Settings("client_certificate and client_key go together. Set both.".into())),
        };
        let method = match user {
            AuthInfo { token_file: Some(path), .. } => Method::TokenFile(path.clone()),
            AuthInfo { token: Some(token), .. } => Method::Fixed(Some(bearer(token.expose_secret())?)),
            AuthInfo { username: Some(name), password, .. } => {
                Method::Fixed(Some(basic(name, password.as_ref().map_or("", ExposeSecret::expose_secret))?))
            }
            AuthInfo { exec: Some(config), .. } => Method::Plugin(exec::Plugin::new(config, endpoint).into()),
            AuthInfo { auth_provider: Some(provider), .. } => oidc(endpoint, provider)?,
            _ => Method::Fixed(None),
        };
        Ok(Self { method, certificate })
    }

    pub(super) fn can_renew(&self) -> bool {
        !matches!(self.method, Method::Fixed(_))
    }

    pub(super) async fn credentials(&self) -> Result<Credentials, Error> {
        let soon = Some(Timestamp::now() + RECHECK);
        let (authorization, expires) = match &self.method {
            Method::Fixed(header) => (header.clone(), None),
            Method::TokenFile(path) => {
                let unreadable = |error| {
                    Error::SignIn(format!("Cannot read the token file {}: {error}.", home::shown_if_it_exists(path)))
                };
                (Some(bearer(&fs::read_to_string(path).map_err(unreadable)?)?), soon)
            }
            Method::Oidc(layer) => {
                let header = header_from(layer).await.map_err(|error| oidc_failed(&*error))?.into_body();
                let token = header.as_ref().and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
                token.into_iter().for_each(mask::remember);
                (header, soon)
            }
            Method::Plugin(plugin) => {
                let issued = plugin.run().await?;
                return Ok(Credentials { certificate: issued.certificate.or(self.certificate.clone()), ..issued });
            }
        };
        Ok(Credentials { authorization, expires, certificate: self.certificate.clone() })
    }
}

fn oidc(endpoint: &Endpoint, provider: &kube::config::AuthProviderConfig) -> Result<Method, Error> {
    if provider.name != "oidc" {
        return Err(Error::Settings(format!(
            "The kubeconfig's auth-provider {:?} was removed from Kubernetes in 1.26. Use the cloud's exec plugin.",
            provider.name
        )));
    }
    let secrets = provider.config.iter().filter(|(name, _)| mask::names_a_secret(name));
    secrets.for_each(|(_, value)| mask::remember(value));
    let mut config = kube::Config::new(endpoint.uri.clone());
    config.auth_info.auth_provider = Some(provider.clone());
    Ok(config.auth_layer().map_err(|error| oidc_failed(&error))?.map_or(Method::Fixed(None), Method::Oidc))
}

/// kube offers OIDC only as a layer, so an empty request is passed through it to collect the header.
fn header_from(layer: &AuthLayer) -> BoxFuture<'static, Result<http::Response<Option<HeaderValue>>, tower::BoxError>> {
    let collect = tower::service_fn(|request: http::Request<String>| async move {
        Ok::<_, tower::BoxError>(http::Response::new(request.headers().get(AUTHORIZATION).cloned()))
    });
    Box::pin(layer.layer(collect).oneshot(http::Request::new(String::new())))
}

fn oidc_failed(error: &dyn std::error::Error) -> Error {
    Error::SignIn(format!("OIDC sign-in failed: {}. Sign in again, so that the kubeconfig is renewed.", causes(error)))
}
