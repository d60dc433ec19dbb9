//! Our files in the repository: what they mean now, and the commit that changes them.

use std::collections::BTreeMap;

use super::Built;
use crate::{
    flux::files,
    git::{self, Edits, Snapshot},
    operation::{Error, Operation},
    provider::git::Repository,
    terraform::Value,
};

/// After it the branch has `files`, and none of the rest of `old_paths`.
pub(in crate::provider) struct Commit {
    pub repository: Repository,
    pub subject: String,
    /// This has each file's text by its path.
    pub files: BTreeMap<String, String>,
    pub old_paths: Vec<String>,
}

/// Gives what the attribute `repository_files` is for the branch as it stands.
pub(in crate::provider) fn committed(snapshot: &Snapshot, paths: &[String]) -> Result<Value, git::Error> {
    let mut meanings = Vec::new();
    for path in paths.iter().filter(|_| snapshot.has_branch()) {
        meanings.extend(snapshot.read(path)?.map(|bytes| (path, files::meaning(&bytes))));
    }
    Ok(Value::map(meanings))
}

impl Commit {
    /// Pushes nothing if the branch already means the same.
    pub(in crate::provider) async fn push(&self, op: &Operation) -> Result<(), Error> {
        op.begin("committing to Git");
        let appendix = self.repository.appendix.as_ref().map(|text| format!("\n{}\n", text.trim()));
        let message = format!("{}\n{}", self.subject, appendix.unwrap_or_default());
        Ok(self.repository.branch.commit(&message, |snapshot: &Snapshot| self.edits(snapshot)).await?)
    }

    fn edits(&self, snapshot: &Snapshot) -> Result<Edits, git::Error> {
        let mut edits = Edits::new();
        for path in self.files.keys().chain(&self.old_paths) {
            let (read, next) = (snapshot.read(path)?, self.files.get(path));
            // A new branch starts from the default one, and gets a commit of its own even if that has the same files.
            let now = read.filter(|_| snapshot.has_branch()).map(|bytes| files::meaning(&bytes));
            if now != next.map(|text| files::meaning(text.as_bytes())) {
                edits.insert(path.clone(), next.cloned());
            }
        }
        Ok(edits)
    }
}

impl Built {
    /// Sets the attributes that say what the objects were built from, or committed as.
    pub(super) fn describe_sources(&self, planned: &mut Value) {
        if let Some(sha256) = &self.source_sha256 {
            planned.set("source_sha256", sha256);
        }
        if let Some(commit) = &self.commit {
            let meanings = commit.files.iter().map(|(path, text)| (path, files::meaning(text.as_bytes())));
            planned.set("repository_files", Value::map(meanings));
        }
    }
}
