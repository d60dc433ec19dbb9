//! How to reach one cluster: the arguments, their variables, and their conflicts.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Cluster, ExecConfig};

use super::checks::{self, Variables, conflict, needs};
use crate::{
    access::Settings,
    home,
    terraform::{Block, Diagnostic, Field, List, Map, Report, Value, attributes, optional, required},
};

attributes! {
    pub(super) struct KubernetesArgs {
        /// Give the API server's address, for which `https://` is assumed. The variable `KUBE_HOST` sets it too.
        host: String = optional(),
        /// Sign in to the cluster with this bearer token. The variable `KUBE_TOKEN` sets it too.
        token: String = optional().sensitive(),
        /// Sign in to the cluster as this user, by basic authentication. The variable `KUBE_USER` sets it too.
        username: String = optional(),
        /// Sign in to the cluster with this password, by basic authentication. The variable `KUBE_PASSWORD` sets it
        /// too.
        password: String = optional().sensitive(),
        /// Set this to `true` to accept any certificate from the API server. The variable `KUBE_INSECURE` sets it too.
        insecure: bool = optional(),
        /// Sign in to the cluster with this certificate, in PEM. The variable `KUBE_CLIENT_CERT_DATA` sets it too.
        client_certificate: String = optional(),
        /// Give the private key of `client_certificate`, in PEM. The variable `KUBE_CLIENT_KEY_DATA` sets it too.
        client_key: String = optional().sensitive(),
        /// The certificates in this PEM text are trusted for the API server. The variable `KUBE_CLUSTER_CA_CERT_DATA`
        /// sets it too.
        cluster_ca_certificate: String = optional(),
        /// The API server's certificate must have this name, in place of the host's. The variable
        /// `KUBE_TLS_SERVER_NAME` sets it too.
        tls_server_name: String = optional(),
        /// Read the cluster's settings from the kubeconfig at this path. The variable `KUBE_CONFIG_PATH` sets it too.
        config_path: String = optional(),
        /// Merge the kubeconfigs at these paths, of which the first to define something wins. The variable
        /// `KUBE_CONFIG_PATHS` sets it too.
        config_paths: List<String> = optional(),
        /// Use this context of the kubeconfig, in place of its current one. The variable `KUBE_CTX` sets it too.
        config_context: String = optional(),
        /// Use this user of the kubeconfig, in place of the context's. The variable `KUBE_CTX_AUTH_INFO` sets it too.
        config_context_auth_info: String = optional(),
        /// Use this cluster of the kubeconfig, in place of the context's. The variable `KUBE_CTX_CLUSTER` sets it too.
        config_context_cluster: String = optional(),
        /// Reach the cluster through this `http://`, `https://` or `socks5://` proxy. Without it, `HTTPS_PROXY` and
        /// `NO_PROXY` apply. The variable `KUBE_PROXY_URL` sets it too.
        proxy_url: String = optional().sensitive(),
        /// Sign in with a credential plugin. It is run when first needed, and again when its token expires or is
        /// refused.
        exec: ExecArgs = optional(),
    }
}

attributes! {
    pub(super) struct ExecArgs {
        /// Give the API version that the plugin speaks, such as `client.authentication.k8s.io/v1beta1`.
        api_version: String = required(),
        /// This program is run to get credentials for the cluster.
        command: String = required(),
        /// The credential plugin is run with these arguments.
        args: List<String> = optional(),
        /// These variables are added to the credential plugin's environment.
        env: Map<String> = optional().sensitive(),
    }
}

/// Nothing while any part is unknown: the rest might lead to some other cluster.
pub(super) fn default_settings(
    args: &Field<KubernetesArgs>,
    variables: Variables,
) -> Result<Option<Settings>, Diagnostic> {
    if !args.is_wholly_known() {
        return Ok(None);
    }
    let unset = KubernetesArgs::read(&Value::Null);
    let given = args.get().unwrap_or(&unset);
    // `host = ""` is what a module passes for a cluster that is not there. It must not mean the runner's own.
    let may_use_pod = !given.host.was_written() && !given.config_path.was_written();
    let insecure = checks::flag(&given.insecure, "KUBE_INSECURE", variables)?;
    let mut settings = Settings { may_use_pod, ..given.settings(variables) };
    settings.cluster.insecure_skip_tls_verify = Some(insecure);
    Ok(Some(settings))
}

pub(super) fn named_settings(args: &Field<KubernetesArgs>) -> Option<Settings> {
    args.is_wholly_known().then(|| args.get().map(|args| args.settings(&|_| None)).unwrap_or_default())
}

impl KubernetesArgs {
    pub(super) fn validate(&self, report: &Report) {
        conflict(&self.config_path, &self.config_paths, report);
        conflict(&self.token, &self.exec, report);
        conflict(&self.token, &self.username, report);
        conflict(&self.username, &self.exec, report);
        if self.insecure.is_true() {
            conflict(&self.insecure, &self.cluster_ca_certificate, report);
        }
        needs(&self.password, &self.username, report);
    }

    /// Variables fill gaps, but never redirect what the configuration chose: a kubeconfig in the environment does
    /// not lend its credentials to a `host`, and `KUBE_HOST` does not get those of a `config_path`.
    fn settings(&self, variables: Variables) -> Settings {
        let mut paths: Vec<_> = self.config_path.owned().into_iter().chain(self.config_paths.strings()).collect();
        let has_kubeconfig = !paths.is_empty();
        let has_user = self.token.is_set() || self.username.is_set() || self.exec.is_set();
        let direct = |field: &Field<String>, name| field.owned().or(variables(name).filter(|_| !has_kubeconfig));
        let user = |field: &Field<String>, name| field.owned().or(direct(field, name).filter(|_| !has_user));
        let context = |field: &Field<String>, name| field.owned().or(variables(name).filter(|_| !self.host.is_set()));
        if !has_kubeconfig && !self.host.is_set() {
            let list = variables("KUBE_CONFIG_PATHS").unwrap_or_default();
            let listed = std::env::split_paths(&list).map(|path| path.display().to_string());
            paths = variables("KUBE_CONFIG_PATH")
                .map_or_else(|| listed.filter(|it| !it.is_empty()).collect(), |it| vec![it]);
        }
        let encoded = |pem: String| STANDARD.encode(pem);
        Settings {
            cluster: Cluster {
                server: direct(&self.host, "KUBE_HOST"),
                insecure_skip_tls_verify: Some(self.insecure.is_true()),
                certificate_authority_data: direct(&self.cluster_ca_certificate, "KUBE_CLUSTER_CA_CERT_DATA")
                    .map(encoded),
                tls_server_name: direct(&self.tls_server_name, "KUBE_TLS_SERVER_NAME"),
                proxy_url: self.proxy_url.owned().or(variables("KUBE_PROXY_URL")),
                ..Cluster::default()
            },
            user: AuthInfo {
                token: user(&self.token, "KUBE_TOKEN").map(Into::into),
                username: user(&self.username, "KUBE_USER"),
                password: direct(&self.password, "KUBE_PASSWORD").map(Into::into),
                client_certificate_data: direct(&self.client_certificate, "KUBE_CLIENT_CERT_DATA").map(encoded),
                client_key_data: direct(&self.client_key, "KUBE_CLIENT_KEY_DATA").map(encoded).map(Into::into),
                exec: self.exec.get().map(ExecArgs::config),
                ..AuthInfo::default()
            },
            config_paths: paths.iter().map(|path| home::expand(path)).collect(),
            context: context(&self.config_context, "KUBE_CTX"),
            context_user: context(&self.config_context_auth_info, "KUBE_CTX_AUTH_INFO"),
            context_cluster: context(&self.config_context_cluster, "KUBE_CTX_CLUSTER"),
            may_use_pod: false,
        }
    }
}

impl ExecArgs {
    fn config(&self) -> ExecConfig {
        let variable = |(name, value)| [("name".to_owned(), name), ("value".to_owned(), value)].into();
        ExecConfig {
            api_version: Some(self.api_version.value()),
            command: Some(self.command.value()),
            args: Some(self.args.items().filter_map(Field::owned).collect()),
            env: Some(self.env.to_map().into_iter().filter(|(name, _)| !name.is_empty()).map(variable).collect()),
            ..ExecConfig::default()
        }
    }
}
