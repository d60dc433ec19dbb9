//! Paths as people type them.

use std::path::PathBuf;

/// Terraform has no shell to expand a leading `~`.
pub fn expand(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            home.join(rest.trim_start_matches(std::path::is_separator))
        }
        _ => path.into(),
    }
}
