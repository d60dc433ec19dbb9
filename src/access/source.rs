//! Where a user's credentials come from: the settings, files, a plugin or an identity provider.

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::{
    Error, Settings,
    credentials::{Certificate, Credentials, basic, bearer},
    endpoint::{Endpoint, LARGEST_CREDENTIAL, data_or_file},
    exec::Plugin,
    oidc::Oidc,
    tls,
};
use crate::{home, input};

/// What was read from a file is used for this long, and then the file is read again.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

pub struct Source {
    user: AuthInfo,
    plugin: Option<Plugin>,
    oidc: Option<Oidc>,
}

impl Source {
    pub fn new(settings: &Settings, endpoint: &Endpoint) -> Self {
        let user = endpoint.user.clone();
        let plugin = user.exec.as_ref().map(|config| Plugin::new(config, endpoint));
        let oidc = user.auth_provider.as_ref().filter(|it| it.name == "oidc").map(|_| Oidc::new(settings));
        Self { user, plugin, oidc }
    }

    pub async fn credentials(&self) -> Result<Credentials, Error> {
        let (user, certificate) = (&self.user, self.certificate().await?);
        let with_header = |header| Credentials { authorization: Some(header), ..Credentials::default() };
        let issued = if let Some(path) = &user.token_file {
            with_header(self.token_from(path).await?)
        } else if let Some(token) = &user.token {
            with_header(bearer(token.expose_secret())?)
        } else if let Some(name) = &user.username {
            with_header(basic(name, user.password.as_ref().map_or("", ExposeSecret::expose_secret))?)
        } else if let Some(plugin) = &self.plugin {
            plugin.run().await?
        } else if let Some(oidc) = &self.oidc {
            oidc.credentials().await?
        } else if let Some(provider) = &user.auth_provider {
            return Err(Error::Settings(format!(
                "The kubeconfig's auth-provider {:?} was removed from Kubernetes in 1.26. Use the cloud's exec plugin.",
                provider.name
            )));
        } else {
            Credentials::default()
        };
        // A pipe gives its content only once.
        let is_pipe = |path: &&String| std::fs::metadata(path).is_ok_and(|it| !it.is_file());
        let paths: Vec<_> =
            [&user.token_file, &user.client_certificate, &user.client_key].into_iter().flatten().collect();
        let has_files = !paths.is_empty() && !paths.iter().any(is_pipe);
        let expires = issued.expires.into_iter().chain(has_files.then(|| Timestamp::now() + RECHECK)).min();
        Ok(Credentials { certificate: issued.certificate.or(certificate), expires, ..issued })
    }

    async fn certificate(&self) -> Result<Certificate, Error> {
        let AuthInfo { client_certificate_data, client_certificate, client_key_data, client_key, .. } = &self.user;
        let chain =
            data_or_file(client_certificate_data.as_deref(), client_certificate.as_deref(), "client-certificate");
        let key = data_or_file(
            client_key_data.as_ref().map(ExposeSecret::expose_secret),
            client_key.as_deref(),
            "client-key",
        );
        match (chain.await?, key.await?) {
            (Some(chain), Some(key)) => tls::certificate(&chain, &key).map(Some),
            (None, None) => Ok(None),
            _ => Err(Error::Settings("client_certificate and client_key go together. Set both.".into())),
        }
    }

    /// As in kubectl, a token that is given beside the file serves while the file has none.
    async fn token_from(&self, path: &str) -> Result<HeaderValue, Error> {
        let problem = match input::file(path, LARGEST_CREDENTIAL).await {
            Ok(token) if token.trim_ascii().is_empty() => "it is empty".to_owned(),
            Ok(token) => return bearer(&String::from_utf8_lossy(&token)),
            Err(error) => error.to_string(),
        };
        let Some(token) = &self.user.token else {
            let path = home::shown_if_it_exists(path);
            return Err(Error::SignIn(format!(
                "Cannot read the token file {path}: {problem}. Check the path, and what writes it."
            )));
        };
        bearer(token.expose_secret())
    }
}
