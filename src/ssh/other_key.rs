//! A host that shows none of the keys that are pinned for it.

use std::fmt;

use ssh_key::HashAlg;

use super::{Host, known_hosts::keys_for};

/// It names no host, so that a warning may show it.
#[derive(Debug)]
pub struct OtherKey {
    pinned: Vec<String>,
    shown: Vec<String>,
}

impl OtherKey {
    /// Both texts are in the form of `known_hosts`.
    pub fn new(host: &Host, pinned: &str, shown: &str) -> Self {
        let fingerprints =
            |text| keys_for(text, host).iter().map(|key| key.fingerprint(HashAlg::Sha256).to_string()).collect();
        Self { pinned: fingerprints(pinned), shown: fingerprints(shown) }
    }

    pub fn is_among_the_pinned(&self) -> bool {
        self.shown.iter().any(|key| self.pinned.contains(key))
    }
}

impl fmt::Display for OtherKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |keys: &[String]| if keys.is_empty() { "none".to_owned() } else { keys.join(", ") };
        write!(
            f,
            "The host's key is not one of known_hosts, so this may be an impostor.\n  - trusted: {}\n  - shown: {}",
            listed(&self.pinned),
            listed(&self.shown)
        )
    }
}
