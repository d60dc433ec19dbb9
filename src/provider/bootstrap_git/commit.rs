//! Our files in the repository: what they mean now, and the commit that changes them.

use std::collections::BTreeMap;

use crate::{
    flux::files,
    git::{self, Edits, Snapshot},
    operation::{Error, Operation},
    provider::git::Repository,
    terraform::Value,
};

pub(super) fn committed(snapshot: &Snapshot, paths: &[String]) -> Result<Value, git::Error> {
    let mut meanings = Vec::new();
    for path in paths.iter().filter(|_| snapshot.has_branch()) {
        meanings.extend(snapshot.read(path)?.map(|bytes| (path, files::meaning(&bytes))));
    }
    Ok(Value::map(meanings))
}

/// One commit, after which the branch has `wanted` and none of the rest of `old_paths`; or none, if that is so.
pub(super) async fn commit(
    op: &Operation,
    repository: &Repository,
    subject: &str,
    wanted: &BTreeMap<String, String>,
    old_paths: &[String],
) -> Result<(), Error> {
    op.phase("committing to Git");
    let message = format!(
        "{subject}\n{}",
        repository.appendix.as_ref().map(|text| format!("\n{}\n", text.trim())).unwrap_or_default()
    );
    let edit = |snapshot: &Snapshot| {
        let mut edits = Edits::new();
        for path in wanted.keys().chain(old_paths) {
            let (now, next) = (snapshot.read(path)?.map(|bytes| files::meaning(&bytes)), wanted.get(path));
            let differs = now != next.map(|text| files::meaning(text.as_bytes()));
            if if snapshot.has_branch() { differs } else { next.is_some() } {
                edits.insert(path.clone(), next.cloned());
            }
        }
        Ok(edits)
    };
    Ok(repository.branch.commit(&message, edit).await?)
}
