//! A branch, who commits to it, and what a commit changes.

use std::collections::BTreeMap;

use super::{Remote, Signer};

pub struct Branch {
    pub remote: Remote,
    pub name: String,
    pub author_name: String,
    pub author_email: String,
    pub signer: Option<Signer>,
}

/// From a path to its new content, or to nothing for a file to delete.
pub type Edits = BTreeMap<String, Option<String>>;
