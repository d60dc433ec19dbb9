//! From the provider's settings to one server and one user. Nothing ambient is used unasked.

use std::{env, fs, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    Error,
    kubeconfig::{self, Cluster, ExecConfig, User},
};
use crate::{home, mask};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What is set here overrides the kubeconfig.
#[derive(Clone, Default)]
pub struct Settings {
    pub host: Option<String>,
    pub insecure: bool,
    pub cluster_ca_certificate: Option<String>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub token: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub exec: Option<ExecConfig>,
    pub config_paths: Vec<PathBuf>,
    pub context: Option<String>,
    pub context_user: Option<String>,
    pub context_cluster: Option<String>,
    /// With no host and no kubeconfig, use the service account of the pod that we run in.
    pub may_use_pod: bool,
}

pub(super) struct Endpoint {
    /// With no slash at its end.
    pub server: String,
    pub uri: http::Uri,
    pub authority: Option<Vec<u8>>,
    pub cluster: Cluster,
    pub user: User,
}

impl Settings {
    pub(super) fn resolve(&self) -> Result<Endpoint, Error> {
        let (mut cluster, mut user) = if !self.config_paths.is_empty() {
            kubeconfig::select(self)?
        } else if self.context.is_some() || self.context_user.is_some() || self.context_cluster.is_some() {
            return Err(Error::Settings("config_context needs a kubeconfig. Set config_path.".into()));
        } else if self.host.is_none() && self.may_use_pod {
            in_pod().unwrap_or_default()
        } else {
            Default::default()
        };
        self.override_cluster(&mut cluster);
        self.override_user(&mut user);
        cluster.proxy_url.iter().flat_map(|url| mask::credentials_in_url(url)).for_each(mask::remember);
        let server = cluster.server.as_deref().ok_or_else(|| {
            Error::Settings(
                "No cluster is set. Give the provider kubernetes = { config_path = \"~/.kube/config\" }, or a host \
                 and credentials, or set KUBE_CONFIG_PATH. KUBECONFIG is not read."
                    .into(),
            )
        })?;
        let server = with_scheme(server.trim().trim_end_matches('/'));
        let is_plain = |uri: &http::Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        let uri = server.parse().ok().filter(is_plain).ok_or_else(|| {
            Error::Settings(
                "host must be an address such as https://example.com:6443, with no user or password.".into(),
            )
        })?;
        let data = cluster.certificate_authority_data.as_deref();
        let authority = data_or_file(data, cluster.certificate_authority.as_deref(), "certificate-authority")?;
        Ok(Endpoint { server, uri, authority, cluster, user })
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        cluster.server = self.host.clone().or(cluster.server.take());
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
        cluster.proxy_url = self.proxy_url.clone().or(cluster.proxy_url.take());
        if self.insecure || self.cluster_ca_certificate.is_some() {
            cluster.insecure_skip_tls_verify = Some(self.insecure);
            cluster.certificate_authority_data = self.cluster_ca_certificate.as_ref().map(|pem| STANDARD.encode(pem));
            cluster.certificate_authority = None;
        }
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.token.is_some() || self.username.is_some() || self.client_certificate.is_some() || self.exec.is_some()
    }

    /// Whole, since the server would prefer a kubeconfig's certificate to the token that was set here.
    fn override_user(&self, user: &mut User) {
        if !self.has_credentials() {
            return;
        }
        *user = User {
            token: self.token.clone(),
            username: self.username.clone(),
            password: self.password.clone(),
            client_certificate_data: self.client_certificate.as_ref().map(|pem| STANDARD.encode(pem)),
            client_key_data: self.client_key.as_ref().map(|pem| STANDARD.encode(pem)),
            exec: self.exec.clone(),
            ..Default::default()
        };
    }
}

/// GKE gives its endpoint as a bare address.
fn with_scheme(server: &str) -> String {
    if server.contains("://") { server.to_owned() } else { format!("https://{server}") }
}

fn in_pod() -> Option<(Cluster, User)> {
    let (host, port) = (env::var("KUBERNETES_SERVICE_HOST").ok()?, env::var("KUBERNETES_SERVICE_PORT").ok()?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let cluster = Cluster {
        server: Some(format!("https://{host}:{port}")),
        certificate_authority: Some(format!("{SERVICE_ACCOUNT}/ca.crt")),
        ..Default::default()
    };
    Some((cluster, User { token_file: Some(format!("{SERVICE_ACCOUNT}/token")), ..Default::default() }))
}

/// A kubeconfig gives each certificate and key either in base64 or as a path.
pub(super) fn data_or_file(data: Option<&str>, path: Option<&str>, field: &str) -> Result<Option<Vec<u8>>, Error> {
    match (data, path) {
        (Some(data), _) => STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| Error::Settings(format!("{field}-data in the kubeconfig is not base64. Get the file again."))),
        (None, Some(path)) => fs::read(path).map(Some).map_err(|error| {
            Error::Settings(format!(
                "Cannot read the {field} {}: {error}. Check the path.",
                home::shown_if_it_exists(path)
            ))
        }),
        (None, None) => Ok(None),
    }
}
