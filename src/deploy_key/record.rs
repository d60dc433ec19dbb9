//! What is known of a key: in private state, and in its Secret.

use serde::{Deserialize, Serialize};

use crate::{cluster::Live, ssh::Key};

/// Its value is the resource that last took the key. It is a stored format.
pub(super) const OWNER: &str = "terraform-provider-flux/deploy-key";

/// What the resource remembers, in private state. It is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyRecord {
    /// This is the identity of the key's cluster. It is empty before the key is made.
    pub cluster: String,
    /// This is the value of our mark. It is empty for an imported Secret that has not been applied yet.
    pub owner: String,
    /// This is what `scan_host` showed. It is asked once, so that a later impostor is not trusted.
    pub scanned: String,
    pub is_imported: bool,
    /// A plan sets this for the delete of the same run, if another resource makes a key in the same Secret.
    pub has_successor: bool,
}

pub struct StoredKey {
    /// There is none if the Secret holds none that parses.
    pub key: Option<Key>,
    pub known_hosts: String,
    pub(super) secret: Live,
}
