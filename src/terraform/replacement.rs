//! Finding what a create replaces. The CLI plans the second half of a replacement with no prior state, and hands the
//! private bytes of that plan to the delete.
//!
//! It shows that plan the old private bytes, except those of a tainted resource, which only its refresh has shown.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Stored, Value};

/// A resource's type and ID.
type Key = (String, String);

/// The resources that this run has refreshed or planned.
#[derive(Default)]
pub(super) struct Existing(Mutex<HashMap<Key, Vec<Stored>>>);

impl Existing {
    pub(super) fn remember(&self, type_name: &str, stored: &Stored) {
        let Some(key) = key(type_name, &stored.state) else { return };
        let mut all = self.all();
        let namesakes = all.entry(key).or_default();
        namesakes.retain(|known| known.private != stored.private);
        namesakes.push(stored.clone());
    }

    /// With no private bytes to go by, two resources with one ID cancel out, rather than be taken for each other.
    pub(super) fn replaced_by(&self, type_name: &str, planned: &Value, private: &[u8]) -> Option<Stored> {
        let all = self.all();
        match all.get(&key(type_name, planned)?)?.as_slice() {
            [only] if private.is_empty() => Some(only.clone()),
            namesakes => namesakes.iter().find(|known| !private.is_empty() && known.private == private).cloned(),
        }
    }

    pub(super) fn clear(&self) {
        self.all().clear();
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Key, Vec<Stored>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A resource that is gone, or whose ID is not known yet, has none.
fn key(type_name: &str, state: &Value) -> Option<Key> {
    Some((type_name.to_owned(), state.get("id").as_str()?.to_owned()))
}
