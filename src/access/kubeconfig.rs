//! Kubeconfig files, read into kube's types and merged as kubectl merges them.
//!
//! kube's own loader has no limits, fails on an unfinished entry that kubectl passes over, and quotes the file in its
//! errors. No message here does, since the file holds credentials.

use std::{collections::BTreeSet, io, path::Path};

use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};
use serde_json::Value;

use super::{Error, Settings};
use crate::{home, input, manifest::yaml};

/// kube's types need the second field in what stands under the first, while kubectl lets any field be left out.
const REQUIRED: [(&str, &str); 7] = [
    ("clusters", "name"),
    ("users", "name"),
    ("contexts", "name"),
    ("context", "cluster"),
    ("auth-provider", "name"),
    ("extensions", "name"),
    ("extensions", "extension"),
];

pub(super) async fn select(settings: &Settings) -> Result<(Cluster, AuthInfo), Error> {
    let (config, has_host) = (merged(settings).await?, settings.cluster.server.is_some());
    let context_name = settings.context.as_ref().or(config.current_context.as_ref());
    let context = match context_name {
        Some(name) => find(&config.contexts, |it| (&it.name, &it.context), name, "context", "config_context")?,
        None if settings.context_cluster.is_some() || has_host => Context::default(),
        None => return Err(Error::Settings("The kubeconfig has no current context. Set config_context.".into())),
    };
    let cluster = match settings.context_cluster.as_ref().unwrap_or(&context.cluster).as_str() {
        "" if has_host => Cluster::default(),
        "" => {
            return Err(Error::Settings(format!(
                "The kubeconfig's context {:?} names no cluster. Set config_context or config_context_cluster.",
                context_name.map_or("", String::as_str)
            )));
        }
        name => find(&config.clusters, |it| (&it.name, &it.cluster), name, "cluster", "config_context_cluster")?,
    };
    let server = cluster.server.as_deref().unwrap_or_default();
    let is_plain = !has_host && server.trim().to_lowercase().starts_with("http://");
    let find_user = |name: &String| {
        find(&config.auth_infos, |it| (&it.name, &it.auth_info), name, "user", "config_context_auth_info")
    };
    let mut user = match settings.context_user.as_ref().or(context.user.as_ref()).map(find_user) {
        // A user is not missed where its credentials would not be sent.
        Some(Err(_)) if is_plain || settings.has_credentials() => AuthInfo::default(),
        found => found.transpose()?.unwrap_or_default(),
    };
    // kubectl signs in only over TLS. A plain server, such as `kubectl proxy`, signs in for its clients.
    if is_plain {
        log::warn!("the kubeconfig's server does not use TLS, so its user's credentials are not sent");
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
        user =
            AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..Default::default() };
    }
    // kubectl does not run the plugin of a user who has a client certificate.
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    }
    Ok((cluster, user))
}

/// As in `KUBECONFIG`, some of several files may be missing, but not all. The first to define something wins.
async fn merged(settings: &Settings) -> Result<Kubeconfig, Error> {
    let unusable = |path: &Path, problem: String| {
        Error::Settings(format!("Cannot use the kubeconfig {}: {problem}.", home::shown(path)))
    };
    let (mut all, mut missing) = (Kubeconfig::default(), Vec::new());
    for path in &settings.config_paths {
        let bytes = match input::file(path, input::LARGEST).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                missing.push(path);
                continue;
            }
            read => read.map_err(|error| unusable(path, format!("{error}; check config_path or KUBE_CONFIG_PATH")))?,
        };
        let next = parse(&bytes, path.parent().unwrap_or(path)).map_err(|problem| unusable(path, problem))?;
        all = all.merge(next).map_err(|error| unusable(path, error.to_string()))?;
    }
    match missing.first() {
        Some(path) if missing.len() == settings.config_paths.len() => {
            let problem = "it does not exist; check config_path or KUBE_CONFIG_PATH. If this run writes the file, take \
                           its path from an attribute that is unknown until then, such as the output of a \
                           terraform_data that the file's id replaces. The plan then leaves the cluster to the apply";
            Err(unusable(path, problem.into()))
        }
        _ => Ok(all),
    }
}

/// The paths in a file are relative to its `folder`.
fn parse(bytes: &[u8], folder: &Path) -> Result<Kubeconfig, String> {
    let documents = yaml::decode(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| error.to_string())?;
    let Some(mut document) = documents.into_iter().next() else { return Ok(Kubeconfig::default()) };
    read_as_go_does("", &mut document.value);
    let mut config: Kubeconfig = serde_path_to_error::deserialize(document.value).map_err(|error| {
        format!("it does not have a kubeconfig's form at `{}`; check it with `kubectl config view`", error.path())
    })?;
    // Among several files it would be passed over, and another file's context would be used.
    let is_empty = config.contexts.is_empty() && config.clusters.is_empty() && config.auth_infos.is_empty();
    if is_empty && config.kind.as_ref().is_some_and(|kind| kind != "Config") {
        return Err("its `kind` is not Config; if it is a Secret, save the kubeconfig that it holds".into());
    }
    let anchor = |path: &mut String| *path = folder.join(&path).display().to_string();
    let clusters = config.clusters.iter_mut().filter_map(|it| it.cluster.as_mut());
    clusters.filter_map(|cluster| cluster.certificate_authority.as_mut()).for_each(anchor);
    for user in config.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]
            .into_iter()
            .flatten()
            .for_each(anchor);
        // A bare command is looked for in PATH.
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        command.filter(|command| command.contains(std::path::is_separator)).map(anchor);
    }
    Ok(Kubeconfig { kind: None, api_version: None, ..config })
}

/// To Go, an empty string and a null are both a field left out. `key` is the one that `value` stands under.
fn read_as_go_does(key: &str, value: &mut Value) {
    match value {
        Value::Object(entries) if key != "extension" => {
            // No plugin is interactive here, whatever it asks for.
            entries.retain(|key, value| !value.is_null() && value != "" && key != "interactiveMode");
            entries.iter_mut().for_each(|(key, value)| read_as_go_does(key, value));
            for (_, field) in REQUIRED.iter().filter(|(parent, _)| *parent == key) {
                entries.entry(*field).or_insert("".into());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| read_as_go_does(key, item)),
        _ => {}
    }
}

fn find<Named, T: Clone + Default>(
    all: &[Named],
    parts: fn(&Named) -> (&String, &Option<T>),
    name: &str,
    what: &str,
    setting: &str,
) -> Result<T, Error> {
    let found = all.iter().map(parts).find(|(known, _)| *known == name);
    found.map(|(_, entry)| entry.clone().unwrap_or_default()).ok_or_else(|| {
        let known = Vec::from_iter(all.iter().map(|it| parts(it).0).collect::<BTreeSet<_>>());
        Error::Settings(format!("The kubeconfig has no {what} {name:?}. Set {setting} to one of {known:?}."))
    })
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
            let problem = parse(text.as_bytes(), Path::new(".")).expect_err(text);
            assert!(problem.contains(cause) && !problem.contains("hunter2"), "{text}: {problem}");
        }
    }
}
