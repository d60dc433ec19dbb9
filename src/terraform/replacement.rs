//! The delete of a replacement gets the private bytes of the plan for its create. The CLI hands us the old ones for
//! that plan, except those of a tainted resource, which only its refresh has shown.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Stored, Value};

type Key = (String, String);

/// The private bytes of what was refreshed, by type and ID.
#[derive(Default)]
pub(super) struct Refreshed(Mutex<HashMap<Key, Vec<u8>>>);

impl Refreshed {
    /// Two resources with one ID cancel out, rather than be taken for each other.
    pub(super) fn remember(&self, type_name: &str, stored: &Stored) {
        self.all().entry(key(type_name, &stored.state)).and_modify(Vec::clear).or_insert(stored.private.clone());
    }

    pub(super) fn private_of(&self, type_name: &str, planned: &Value) -> Vec<u8> {
        self.all().get(&key(type_name, planned)).cloned().unwrap_or_default()
    }

    pub(super) fn clear(&self) {
        self.all().clear();
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Key, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(type_name: &str, state: &Value) -> Key {
    (type_name.to_owned(), state.get("id").as_str().unwrap_or_default().to_owned())
}
