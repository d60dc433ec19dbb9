//! Kubeconfig files, merged as kubectl merges them. No message quotes a file, since it holds credentials.

mod file;

use std::{collections::BTreeSet, fs, path::PathBuf};

use super::{Error, Settings};
use crate::home;
pub(super) use file::{Cluster, User};
use file::{Context, Kubeconfig};
pub use file::{ExecConfig, ExecVariable};

pub(super) fn select(settings: &Settings) -> Result<(Cluster, User), Error> {
    let config = merged(settings)?;
    let context_name = settings.context.as_ref().or(config.current_context.as_ref());
    let context = match context_name {
        Some(name) => find(&config.contexts, |it| &it.name, name, "context", "config_context")?.context.clone(),
        None if settings.context_cluster.is_some() || settings.host.is_some() => Context::default(),
        None => return Err(Error::Settings("The kubeconfig has no current context. Set config_context.".into())),
    };
    let cluster = match settings.context_cluster.clone().or(context.cluster) {
        Some(name) => {
            find(&config.clusters, |it| &it.name, &name, "cluster", "config_context_cluster")?.cluster.clone()
        }
        None if settings.host.is_some() => Cluster::default(),
        None => {
            return Err(Error::Settings(format!(
                "The kubeconfig's context {:?} names no cluster. Set config_context or config_context_cluster.",
                context_name.map_or("", String::as_str)
            )));
        }
    };
    let server = cluster.server.as_deref().unwrap_or_default();
    let is_plain = settings.host.is_none() && server.trim().to_lowercase().starts_with("http://");
    let user = match settings.context_user.clone().or(context.user) {
        Some(name) => match find(&config.users, |it| &it.name, &name, "user", "config_context_auth_info") {
            Ok(named) => named.user.clone(),
            // A user is not missed where its credentials would not be sent.
            Err(_) if is_plain || settings.has_credentials() => User::default(),
            Err(error) => return Err(error),
        },
        None => User::default(),
    };
    if is_plain {
        log::warn!("the kubeconfig's server does not use TLS, so its user's credentials are not sent");
        return Ok((cluster, without_credentials(user)));
    }
    Ok((cluster, without_unused_plugin(user)))
}

/// kubectl signs in only over TLS. A plain server, such as `kubectl proxy`, signs in for its clients.
fn without_credentials(user: User) -> User {
    let User { as_user, as_uid, as_groups, as_user_extra, .. } = user;
    User { as_user, as_uid, as_groups, as_user_extra, ..User::default() }
}

/// kubectl does not run the plugin of a user who has a client certificate.
fn without_unused_plugin(mut user: User) -> User {
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    }
    user
}

/// As in `KUBECONFIG`, some of several files may be missing, but not all.
fn merged(settings: &Settings) -> Result<Kubeconfig, Error> {
    let unusable = |path: &PathBuf, problem: String| {
        Error::Settings(format!("Cannot use the kubeconfig {}: {problem}.", home::shown(path)))
    };
    let (missing, present): (Vec<_>, Vec<_>) =
        settings.config_paths.iter().partition(|path| matches!(path.try_exists(), Ok(false)));
    if let Some(path) = missing.first().filter(|_| present.is_empty()) {
        return Err(unusable(path, "it does not exist; check config_path or KUBE_CONFIG_PATH".into()));
    }
    let mut all = Kubeconfig::default();
    for path in present {
        let bytes = fs::read(path)
            .map_err(|error| unusable(path, format!("{error}; check config_path or KUBE_CONFIG_PATH")))?;
        let folder = path.parent().unwrap_or(path);
        all.append(Kubeconfig::parse(&bytes, folder).map_err(|problem| unusable(path, problem))?);
    }
    Ok(all)
}

fn find<'a, T>(
    all: &'a [T],
    name_of: fn(&T) -> &String,
    name: &str,
    what: &str,
    setting: &str,
) -> Result<&'a T, Error> {
    all.iter().find(|it| name_of(it) == name).ok_or_else(|| {
        let known = Vec::from_iter(all.iter().map(name_of).collect::<BTreeSet<_>>());
        Error::Settings(format!("The kubeconfig has no {what} {name:?}. Set {setting} to one of {known:?}."))
    })
}
