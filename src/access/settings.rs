//! What the provider's configuration says about the cluster.

use std::path::PathBuf;

use kube::config::{AuthInfo, Cluster};

#[derive(Clone, Default)]
pub struct Settings {
    /// What is set here overrides the kubeconfig's cluster, field by field.
    pub cluster: Cluster,
    /// With any credentials, this replaces the kubeconfig's user whole, since the server would prefer a kubeconfig's
    /// certificate to a token that was set here.
    pub user: AuthInfo,
    pub config_paths: Vec<PathBuf>,
    pub context: Option<String>,
    pub context_user: Option<String>,
    pub context_cluster: Option<String>,
    /// With no host and no kubeconfig, use the service account of the pod that we run in.
    pub may_use_pod: bool,
}

impl Settings {
    pub(super) fn has_credentials(&self) -> bool {
        let AuthInfo { token, username, client_certificate_data, exec, .. } = &self.user;
        token.is_some() || username.is_some() || client_certificate_data.is_some() || exec.is_some()
    }
}
