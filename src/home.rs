//! Paths on the machine that runs the provider.

use std::path::{Path, PathBuf};

/// Terraform has no shell to expand a leading `~`.
pub fn expand(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            home.join(rest.trim_start_matches(std::path::is_separator))
        }
        _ => path.into(),
    }
}

/// A path as a message may quote it. People give a key or a whole kubeconfig where its path belongs, so a path is
/// quoted only if its folder exists.
pub fn shown(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let is_in_a_folder = path.parent().is_some_and(Path::is_dir);
    if path.exists() || is_in_a_folder {
        path.display().to_string()
    } else {
        "(not shown, in case it is a file's content and not its path)".to_owned()
    }
}

/// Gives the folder in which the provider keeps files between runs, if there is any place for one.
pub fn cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("FLUX_CACHE_DIR").or_else(|| Some(shared()?.join(env!("CARGO_PKG_NAME"))))
}
