//! The data of a ConfigMap or a Secret. Only here is a Secret's encoded and decoded.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Object, kinds, text};

impl Object {
    /// Empty where there is no such key. What is not text stays in base64.
    pub fn datum(&self, key: &str) -> String {
        let stored = text(&self["data"][key]);
        self.is(kinds::SECRET).then(|| decoded(stored)).flatten().unwrap_or_else(|| stored.to_owned())
    }

    pub fn data(&self) -> BTreeMap<String, String> {
        self["data"].as_object().into_iter().flatten().map(|(key, _)| (key.clone(), self.datum(key))).collect()
    }

    pub fn put_datum(&mut self, key: &str, value: &str) {
        let stored = if self.is(kinds::SECRET) { STANDARD.encode(value) } else { value.to_owned() };
        self.put(&["data", key], stored);
    }
}

/// Nothing if it is not text.
pub(super) fn decoded(stored: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(stored).ok()?).ok()
}
