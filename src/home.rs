//! Paths on the machine that runs the provider.

use std::path::{Path, PathBuf};

const NOT_SHOWN: &str = "(not shown, in case it is a file's content and not its path)";

/// Terraform has no shell to expand a leading `~`.
pub fn expand(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            home.join(rest.trim_start_matches(std::path::is_separator))
        }
        _ => path.into(),
    }
}

/// Gives a path as a message may quote it. People give a key or a whole kubeconfig where its path belongs, so one that
/// does not exist is quoted only if it looks like a path.
pub fn shown(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain_name = text.chars().all(|it| it.is_ascii_lowercase() || "-_.".contains(it));
    let has_folder = path.is_absolute() || text.starts_with('.') || path.parent().is_some_and(Path::is_dir);
    if path.exists() || ((has_folder || is_plain_name) && text.len() < 256 && !text.contains('\n')) {
        text
    } else {
        NOT_SHOWN.to_owned()
    }
}

/// This is for a path in a kubeconfig, which has been joined to that file's folder and so always looks like one.
pub fn shown_if_it_exists(path: &str) -> &str {
    if Path::new(path).exists() { path } else { NOT_SHOWN }
}

/// Gives the folder in which the provider keeps files between runs, if there is any place for one.
pub fn cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("FLUX_CACHE_DIR").or_else(|| Some(shared()?.join(env!("CARGO_PKG_NAME"))))
}
