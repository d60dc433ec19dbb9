//! Credential plugins, such as `aws eks get-token`.
//!
//! kube runs one on the caller's thread, with no limit on its time or its output, and quotes that output in an error.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::ExecConfig;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    Error,
    credentials::{Credentials, bearer},
    endpoint::Endpoint,
    tls,
};
use crate::{home, input::program, mask};

const LONGEST_RUN: Duration = Duration::from_secs(60);
const LONGEST_STDERR: usize = 2000;
/// A variable whose name ends so is no secret.
const PUBLIC_VARIABLES: [&str; 8] =
    ["REGION", "PROFILE", "NAME", "CLUSTER", "HOST", "ENDPOINT", "ENDPOINTS", "PROJECT"];

pub(super) struct Plugin {
    config: ExecConfig,
    /// What the plugin finds in `KUBERNETES_EXEC_INFO`.
    info: Value,
}

impl Plugin {
    pub(super) fn new(config: &ExecConfig, endpoint: &Endpoint) -> Self {
        let mut info =
            json!({ "apiVersion": config.api_version, "kind": "ExecCredential", "spec": { "interactive": false } });
        if config.provide_cluster_info {
            let cluster = &endpoint.cluster;
            let own = cluster.extensions.iter().flatten().find(|it| it.name == "client.authentication.k8s.io/exec");
            info["spec"]["cluster"] = json!({
                "server": endpoint.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": endpoint.authority.as_ref().map(|pem| STANDARD.encode(pem)),
                "proxy-url": cluster.proxy_url,
                "config": own.map(|it| &it.extension),
            });
        }
        Self { config: config.clone(), info }
    }

    /// Its standard output is never shown, since that is where the token is.
    pub(super) async fn run(&self) -> Result<Credentials, Error> {
        let program = self.config.command.as_deref().unwrap_or_default();
        let failed = |problem: String| Error::SignIn(format!("The credential plugin {program:?} {problem}"));
        log::info!("running the credential plugin {program}");
        self.remember_secrets();
        let mut command = Command::new(executable(program));
        command.args(self.arguments()).envs(self.variables()).env("KUBERNETES_EXEC_INFO", self.info.to_string());
        let output = program::run(&mut command, "", LONGEST_RUN).await.map_err(|error| {
            let remedy = match error {
                program::Error::NotStarted(_) => {
                    self.config.install_hint.as_deref().unwrap_or("Install it, or give its full path.")
                }
                program::Error::TimedOut(_) => "It cannot ask for input here, so sign in first.",
                program::Error::PrintedTooMuch => "Check its command and arguments: it must print one ExecCredential.",
            };
            failed(format!("{error}. {remedy}"))
        })?;
        let status = &serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["status"];
        let field = |name: &str| status[name].as_str().filter(|text| !text.is_empty());
        if !output.status.success() {
            ["token", "clientKeyData"].into_iter().filter_map(field).for_each(mask::remember);
            // It is masked before it is cut, or the cut might leave the end of a secret.
            let stderr = mask::masked_quotation(&String::from_utf8_lossy(&output.stderr));
            let end = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(LONGEST_STDERR))..];
            return Err(failed(format!("failed ({}):\n{}", output.status, end.trim())));
        }
        let credentials = Credentials {
            authorization: field("token").map(bearer).transpose()?,
            certificate: (field("clientCertificateData").zip(field("clientKeyData")))
                .map(|(chain, key)| tls::certificate(chain.as_bytes(), key.as_bytes()))
                .transpose()?,
            expires: field("expirationTimestamp").and_then(|time| time.parse().ok()),
            warning: None,
        };
        if credentials.authorization.is_none() && credentials.certificate.is_none() {
            return Err(failed("printed no ExecCredential with a token or a certificate. Check its arguments.".into()));
        }
        Ok(credentials)
    }

    fn arguments(&self) -> &[String] {
        self.config.args.as_deref().unwrap_or_default()
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.config.env.iter().flatten();
        entries.filter_map(|it| Some((it.get("name")?.as_str(), it.get("value").map_or("", String::as_str))))
    }

    /// A plugin may quote the secrets that it was given, in its variables or after a flag such as `--password`.
    fn remember_secrets(&self) {
        let mut given: Vec<String> = Vec::new();
        for (_, value) in std::env::vars_os().filter(|(name, _)| mask::names_a_secret(&name.to_string_lossy())) {
            given.push(value.to_string_lossy().into());
        }
        // Those that are set for the plugin alone count whatever their names, but for the words that messages need.
        let is_public = |name: &str| PUBLIC_VARIABLES.iter().any(|ending| name.to_uppercase().ends_with(ending));
        given.extend(self.variables().filter(|(name, _)| !is_public(name)).map(|(_, value)| value.to_owned()));
        let arguments = self.arguments();
        for (index, flag) in arguments.iter().enumerate().filter(|(_, argument)| argument.starts_with('-')) {
            let next = arguments.get(index + 1).map_or("", String::as_str);
            let (name, value) = flag.split_once('=').unwrap_or((flag, next));
            given.extend(mask::names_a_secret(name).then(|| value.to_owned()));
        }
        // The path of a file with a secret in it is none itself.
        let is_path =
            |value: &str| Path::new(value).is_absolute() && Path::new(value).parent().is_some_and(Path::is_dir);
        given.iter().filter(|value| !is_path(value)).for_each(mask::remember);
    }
}

/// On Windows, Rust tries only `.exe`, while kubectl tries each ending in `PATHEXT` and so finds `az.cmd`.
fn executable(program: &str) -> PathBuf {
    let path = home::expand(program);
    if cfg!(windows) { which::which(&path).unwrap_or(path) } else { path }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    async fn problem(script: &str) -> String {
        let config = serde_json::from_value(json!({ "command": "sh", "args": ["-c", script] })).unwrap();
        Plugin { config, info: Value::Null }.run().await.err().expect("a failure").to_string()
    }

    #[tokio::test]
    async fn a_failure_shows_stderr_and_never_stdout() {
        let failure = problem("echo hunter2; echo 'session expired' >&2; exit 3").await;
        assert!(failure.contains("session expired") && !failure.contains("hunter2"), "{failure}");
        let garbled = problem("echo hunter2").await;
        assert!(garbled.contains("printed no ExecCredential") && !garbled.contains("hunter2"), "{garbled}");
    }
}
