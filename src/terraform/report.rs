//! The diagnostics of one call. They leave only through [`Report::take`], which takes every secret out of them.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};

use super::{Diagnostic, Path};
use crate::mask::masked;

#[derive(Default)]
pub struct Report {
    diagnostics: Mutex<Vec<Diagnostic>>,
    /// The attributes that hold a secret.
    secret_paths: Mutex<Vec<Path>>,
}

impl Report {
    pub fn add(&self, diagnostic: Diagnostic) {
        let mut all = locked(&self.diagnostics);
        if !all.contains(&diagnostic) {
            all.push(diagnostic);
        }
    }

    /// Gives the value, or nothing once its error is reported.
    pub fn check<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.add(diagnostic)).ok()
    }

    /// Adds the other's diagnostics, but for its first error, which it gives.
    pub fn take_from(&self, other: Self) -> Result<(), Diagnostic> {
        let mut all = std::mem::take(&mut *locked(&other.diagnostics));
        let first_error = all.iter().position(|diagnostic| diagnostic.is_error).map(|index| all.remove(index));
        all.into_iter().for_each(|diagnostic| self.add(diagnostic));
        first_error.map_or(Ok(()), Err)
    }

    /// Gives what a later call needs in order not to repeat these warnings.
    pub fn digests_of_warnings(&self) -> BTreeSet<String> {
        locked(&self.diagnostics).iter().filter(|it| !it.is_error).map(digest).collect()
    }

    pub fn drop_warnings(&self, digests: &BTreeSet<String>) {
        locked(&self.diagnostics).retain(|it| it.is_error || !digests.contains(&digest(it)));
    }

    pub fn has_error(&self) -> bool {
        locked(&self.diagnostics).iter().any(|diagnostic| diagnostic.is_error)
    }

    /// The CLI prints the source lines of the top-level attribute that it is pointed at, literals and all. So no
    /// diagnostic will point into the one that has this path in it.
    pub(super) fn never_point_near(&self, path: &Path) {
        locked(&self.secret_paths).push(path.clone());
    }

    pub fn take(&self) -> Vec<Diagnostic> {
        let secret_paths = locked(&self.secret_paths);
        let without_secrets = |diagnostic: Diagnostic| {
            let is_near_secret = secret_paths.iter().any(|path| path.0.first() == diagnostic.path.0.first());
            Diagnostic {
                is_error: diagnostic.is_error,
                summary: masked(&diagnostic.summary),
                detail: masked(&diagnostic.detail),
                path: if is_near_secret { Path::default() } else { diagnostic.path },
            }
        };
        merge_warnings(locked(&self.diagnostics).drain(..).map(without_secrets))
    }
}

/// It is stored in a plan, so it is of the text as that is shown, with no secret in it.
fn digest(diagnostic: &Diagnostic) -> String {
    hex::encode(Sha256::digest(masked(&format!("{}\n{}", diagnostic.summary, diagnostic.detail))))
}

/// Of the warnings that have one summary, the CLI prints only the first. So those become one.
fn merge_warnings(diagnostics: impl Iterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut merged: Vec<Diagnostic> = Vec::new();
    for next in diagnostics {
        let is_alike =
            |earlier: &&mut Diagnostic| !earlier.is_error && !next.is_error && earlier.summary == next.summary;
        match merged.iter_mut().find(is_alike) {
            Some(earlier) => earlier.detail += &format!("\n\n{}", next.detail),
            None => merged.push(next),
        }
    }
    merged
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_with_one_summary_become_one_and_errors_stay_apart() {
        let report = Report::default();
        for detail in ["first", "second"] {
            report.add(Diagnostic::warning("Alike", detail));
            report.add(Diagnostic::error("Alike", detail));
        }
        let details: Vec<_> = report.take().into_iter().map(|it| (it.is_error, it.detail)).collect();
        assert_eq!(details, [(false, "first\n\nsecond".into()), (true, "first".into()), (true, "second".into())]);
    }
}
