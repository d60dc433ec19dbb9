//! The branch to which a resource commits its files.

use std::sync::Arc;

use crate::git::{Branch, Snapshot};

pub struct Repository {
    pub branch: Branch,
    /// A commit of this run has this message.
    pub message: String,
    /// The objects were built from this, so the first look at Git reads the same.
    pub fetched: Option<Arc<Snapshot>>,
}
