//! From the provider's settings to one server and one user. Nothing ambient is used unasked.

use std::env;

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Cluster};

use super::{Error, kubeconfig, settings::Settings};
use crate::{home, input, mask};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The limit of a file with a token, a key or certificates.
pub(super) const LARGEST_CREDENTIAL: u64 = 1 << 20;

pub struct Endpoint {
    /// With no slash at its end.
    pub server: String,
    pub uri: http::Uri,
    pub authority: Option<Vec<u8>>,
    pub cluster: Cluster,
    pub user: AuthInfo,
}

impl Settings {
    pub async fn resolve(&self) -> Result<Endpoint, Error> {
        let (cluster, user) = if !self.config_paths.is_empty() {
            kubeconfig::select(self).await?
        } else if self.context.is_some() || self.context_user.is_some() || self.context_cluster.is_some() {
            return Err(Error::Settings("config_context needs a kubeconfig. Set config_path.".into()));
        } else if self.cluster.server.is_none() && self.may_use_pod {
            in_pod().unwrap_or_default()
        } else {
            Default::default()
        };
        let (cluster, user) = (self.over(cluster), if self.has_credentials() { self.user.clone() } else { user });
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
        let authority = data_or_file(data, cluster.certificate_authority.as_deref(), "certificate-authority").await?;
        Ok(Endpoint { server, uri, authority, cluster, user })
    }

    fn over(&self, cluster: Cluster) -> Cluster {
        let given = self.cluster.clone();
        let has_trust = given.insecure_skip_tls_verify == Some(true) || given.certificate_authority_data.is_some();
        Cluster {
            server: given.server.or(cluster.server.clone()),
            tls_server_name: given.tls_server_name.or(cluster.tls_server_name.clone()),
            proxy_url: given.proxy_url.or(cluster.proxy_url.clone()),
            extensions: cluster.extensions.clone(),
            ..if has_trust { self.cluster.clone() } else { cluster }
        }
    }
}

/// GKE gives its endpoint as a bare address.
fn with_scheme(server: &str) -> String {
    if server.contains("://") { server.to_owned() } else { format!("https://{server}") }
}

fn in_pod() -> Option<(Cluster, AuthInfo)> {
    let (host, port) = (env::var("KUBERNETES_SERVICE_HOST").ok()?, env::var("KUBERNETES_SERVICE_PORT").ok()?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let cluster = Cluster {
        server: Some(format!("https://{host}:{port}")),
        certificate_authority: Some(format!("{SERVICE_ACCOUNT}/ca.crt")),
        ..Default::default()
    };
    Some((cluster, AuthInfo { token_file: Some(format!("{SERVICE_ACCOUNT}/token")), ..Default::default() }))
}

/// A kubeconfig gives each certificate and key either in base64 or as a path.
pub(super) async fn data_or_file(
    data: Option<&str>,
    path: Option<&str>,
    field: &str,
) -> Result<Option<Vec<u8>>, Error> {
    match (data, path) {
        (Some(data), _) => STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| Error::Settings(format!("{field}-data in the kubeconfig is not base64. Get the file again."))),
        (None, Some(path)) => input::file(path, LARGEST_CREDENTIAL).await.map(Some).map_err(|error| {
            Error::Settings(format!(
                "Cannot read the {field} {}: {error}. Check the path.",
                home::shown_if_it_exists(path)
            ))
        }),
        (None, None) => Ok(None),
    }
}
