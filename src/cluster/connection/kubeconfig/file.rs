//! The fields of a kubeconfig file that the provider reads.
//!
//! As in kubectl, any field may be left out, so that one unfinished entry does not spoil the others. These types hold
//! credentials, and so none of them is `Debug`.

use std::{collections::HashMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use crate::manifest::yaml;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Kubeconfig {
    kind: Option<String>,
    pub current_context: Option<String>,
    pub contexts: Vec<NamedContext>,
    pub clusters: Vec<NamedCluster>,
    pub users: Vec<NamedUser>,
    #[serde(flatten)]
    pub _unread: Unread,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NamedContext {
    pub name: String,
    pub context: Context,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NamedCluster {
    pub name: String,
    pub cluster: Cluster,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NamedUser {
    pub name: String,
    pub user: User,
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct Context {
    pub cluster: Option<String>,
    pub user: Option<String>,
    #[serde(flatten)]
    pub _unread: Unread,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub certificate_authority: Option<String>,
    pub certificate_authority_data: Option<String>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub extensions: Vec<Extension>,
    #[serde(flatten)]
    pub _unread: Unread,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub extension: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub username: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<String>,
    pub client_certificate: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<String>,
    pub client_key_data: Option<String>,
    pub exec: Option<ExecConfig>,
    pub auth_provider: Option<AuthProvider>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: HashMap<String, Vec<String>>,
    #[serde(flatten)]
    pub _unread: Unread,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecConfig {
    pub api_version: Option<String>,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<ExecVariable>,
    pub install_hint: Option<String>,
    pub provide_cluster_info: bool,
    #[serde(flatten)]
    pub _unread: Unread,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ExecVariable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: HashMap<String, String>,
    #[serde(flatten)]
    pub _unread: Unread,
}

/// These are the other fields. Without a place for them, serde would also take a list for the struct, by position.
#[derive(Clone, Default, Deserialize)]
pub struct Unread {}

impl Kubeconfig {
    /// The paths in a file are relative to its `folder`.
    pub(super) fn parse(bytes: &[u8], folder: &Path) -> Result<Self, String> {
        let documents = yaml::decode(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| error.to_string())?;
        let Some(mut document) = documents.into_iter().next() else { return Ok(Self::default()) };
        drop_unset(&mut document.value);
        let mut config: Self = serde_path_to_error::deserialize(document.value).map_err(|error| {
            format!("it does not have a kubeconfig's form at `{}`; check it with `kubectl config view`", error.path())
        })?;
        // Among several files it would be passed over, and another file's context would be used.
        let is_empty = config.contexts.is_empty() && config.clusters.is_empty() && config.users.is_empty();
        if is_empty && config.kind.as_ref().is_some_and(|kind| kind != "Config") {
            return Err("its `kind` is not Config; if it is a Secret, save the kubeconfig that it holds".into());
        }
        let anchor = |path: &mut String| *path = folder.join(&path).display().to_string();
        for NamedCluster { cluster, .. } in &mut config.clusters {
            cluster.certificate_authority.iter_mut().for_each(anchor);
        }
        for NamedUser { user, .. } in &mut config.users {
            let files = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
            files.into_iter().flatten().for_each(anchor);
            // A bare command is looked for in PATH.
            if let Some(exec) = &mut user.exec
                && exec.command.contains(std::path::is_separator)
            {
                anchor(&mut exec.command);
            }
        }
        Ok(config)
    }

    /// The first file to define something wins, since an entry is looked for from the start of its list.
    pub(super) fn append(&mut self, next: Self) {
        self.current_context = self.current_context.take().or(next.current_context);
        self.contexts.extend(next.contexts);
        self.clusters.extend(next.clusters);
        self.users.extend(next.users);
    }
}

/// To Go, an empty string and a null are both a field left out.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null() && value != "");
            entries.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_kubeconfig_is_refused_and_not_quoted() {
        for (text, cause) in [
            ("- hunter2", "form at `.`"),
            ("users: [{name: a, user: [hunter2]}]", "form at `users[0].user`"),
            ("users: [{name: a, user: {exec: [hunter2]}}]", "form at `users[0].user.exec`"),
            ("users: [{name: a, user: {token: [hunter2]}}]", "form at `users[0].user.token`"),
            ("contexts: [{name: a, context: [hunter2]}]", "form at `contexts[0].context`"),
            ("clusters: [{name: a, cluster: [hunter2]}]", "form at `clusters[0].cluster`"),
            ("{kind: Secret, stringData: {value: hunter2}}", "`kind` is not Config"),
        ] {
            let problem = Kubeconfig::parse(text.as_bytes(), Path::new(".")).err().expect(text);
            assert!(problem.contains(cause) && !problem.contains("hunter2"), "{text}: {problem}");
        }
    }
}
