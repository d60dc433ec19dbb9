//! The files that a resource keeps in Git.

use std::collections::BTreeMap;

use crate::flux::files;

pub struct Files {
    /// A destroy has none.
    pub wanted: Option<Wanted>,
    /// A create has none.
    pub former: Option<Former>,
}

pub struct Wanted {
    pub folder: Folder,
    /// This has each file's text by its path.
    pub texts: BTreeMap<String, String>,
    /// The objects were also built from these files of the repository. Each path has the digest of its file.
    pub inputs: BTreeMap<String, String>,
}

/// What the last apply has committed, as far as state tells.
pub struct Former {
    pub folder: Folder,
    /// This is the text of its `kustomization.yaml`.
    pub kustomization: String,
}

#[derive(Clone, PartialEq)]
pub struct Folder {
    /// Flux syncs this path.
    pub synced: String,
    pub namespace: String,
}

impl Folder {
    /// Gives the path of a file in the folder, or with no name that of the folder itself.
    pub fn path(&self, name: &str) -> String {
        files::path(&self.synced, &self.namespace, name)
    }

    pub fn paths(&self) -> [String; 3] {
        [files::COMPONENTS, files::SYNC, files::KUSTOMIZATION].map(|name| self.path(name))
    }
}
