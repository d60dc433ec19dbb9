//! Kubeconfig files, merged as kubectl merges them. No message quotes a file, since it holds credentials.

use std::{fs, io, path::Path};

use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::Value;

use super::{Error, Settings};
use crate::{home, manifest::yaml};

pub(super) fn select(settings: &Settings) -> Result<(Cluster, AuthInfo), Error> {
    let config = merged(settings)?;
    let context_name = settings.context.as_ref().or(config.current_context.as_ref());
    let context = match context_name {
        Some(name) => find(&config.contexts, |it| &it.name, name, "context", "config_context")?.context.clone(),
        None if settings.context_cluster.is_some() || settings.host.is_some() => None,
        None => return Err(Error::Settings("The kubeconfig has no current context. Set config_context.".into())),
    };
    let (cluster, user) = context.map_or((None, None), |context| (Some(context.cluster), context.user));
    let cluster = match settings.context_cluster.clone().or(cluster.filter(|name| !name.is_empty())) {
        Some(name) => {
            find(&config.clusters, |it| &it.name, &name, "cluster", "config_context_cluster")?.cluster.clone()
        }
        None if settings.host.is_some() => None,
        None => {
            return Err(Error::Settings(format!(
                "The kubeconfig's context {:?} names no cluster. Set config_context or config_context_cluster.",
                context_name.map_or("", String::as_str)
            )));
        }
    };
    let cluster = cluster.unwrap_or_default();
    let server = cluster.server.as_deref().unwrap_or_default();
    let is_plain = settings.host.is_none() && server.trim().to_lowercase().starts_with("http://");
    let user = match settings.context_user.clone().or(user) {
        Some(name) => match find(&config.auth_infos, |it| &it.name, &name, "user", "config_context_auth_info") {
            Ok(named) => named.auth_info.clone(),
            // A user is not missed where its credentials would not be sent.
            Err(_) if is_plain || settings.has_credentials() => None,
            Err(error) => return Err(error),
        },
        None => None,
    };
    if is_plain {
        log::warn!("the kubeconfig's server does not use TLS, so its user's credentials are not sent");
        return Ok((cluster, without_credentials(user.unwrap_or_default())));
    }
    Ok((cluster, without_unused_plugin(user.unwrap_or_default())))
}

/// kubectl signs in only over TLS. A plain server, such as `kubectl proxy`, signs in for its clients.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// kubectl does not run the plugin of a user who has a client certificate.
fn without_unused_plugin(mut user: AuthInfo) -> AuthInfo {
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    }
    user
}

/// The first file to define something wins. As in `KUBECONFIG`, some of several files may be missing.
fn merged(settings: &Settings) -> Result<Kubeconfig, Error> {
    let (mut all, mut missing) = (None, None);
    for path in &settings.config_paths {
        let unusable =
            |problem| Error::Settings(format!("Cannot use the kubeconfig {}: {problem}.", home::shown(path)));
        match fs::read(path) {
            Ok(bytes) => {
                let next = parse(&bytes, path.parent().unwrap_or(path)).map_err(unusable)?;
                all = Some(Kubeconfig::merge(all.unwrap_or_default(), next).map_err(|it| unusable(it.to_string()))?);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                missing = Some(unusable("it does not exist; check config_path".into()));
            }
            Err(error) => return Err(unusable(format!("{error}; check config_path"))),
        }
    }
    all.map_or_else(|| missing.map_or(Ok(Kubeconfig::default()), Err), Ok)
}

fn parse(bytes: &[u8], folder: &Path) -> Result<Kubeconfig, String> {
    let documents = yaml::decode(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| error.to_string())?;
    let Some(mut document) = documents.into_iter().next() else { return Ok(Kubeconfig::default()) };
    drop_unset(&mut document.value);
    restore_required("", &mut document.value);
    let mut config: Kubeconfig = serde_path_to_error::deserialize(document.value).map_err(|error| {
        format!("it does not have a kubeconfig's form at `{}`; check it with `kubectl config view`", error.path())
    })?;
    let anchor = |path: &mut Option<String>| *path = path.take().map(|path| folder.join(path).display().to_string());
    for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        anchor(&mut cluster.certificate_authority);
    }
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(anchor);
        // A bare command is looked for in PATH.
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        command.filter(|it| it.as_ref().is_some_and(|it| it.contains(std::path::is_separator))).map(anchor);
    }
    Ok(config)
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

/// kube's types require some fields that kubectl does not, and one unfinished entry must not spoil the others.
/// `key` is the name under which the value, or the list that holds it, stands.
fn restore_required(key: &str, value: &mut Value) {
    let required: &[&str] = match key {
        "clusters" | "contexts" | "users" | "auth-provider" => &["name"],
        "context" => &["cluster"],
        "extensions" => &["name", "extension"],
        // Its content is the user's own, and may be passed to a credential plugin.
        "extension" => return,
        _ => &[],
    };
    match value {
        Value::Object(entries) => {
            for field in required {
                entries.entry(*field).or_insert("".into());
            }
            entries.iter_mut().for_each(|(key, inner)| restore_required(key, inner));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| restore_required(key, item)),
        _ => {}
    }
}

fn find<'a, T>(
    all: &'a [T],
    name_of: fn(&T) -> &String,
    name: &str,
    what: &str,
    setting: &str,
) -> Result<&'a T, Error> {
    all.iter().find(|it| name_of(it) == name).ok_or_else(|| {
        let known: Vec<_> = all.iter().map(name_of).collect();
        Error::Settings(format!("The kubeconfig has no {what} {name:?}. Set {setting} to one of {known:?}."))
    })
}
