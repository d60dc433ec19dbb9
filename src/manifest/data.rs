//! The data of a ConfigMap or a Secret. Only here is a Secret's encoded and decoded.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};

use serde_json::Value;

use super::{Object, kinds, text};
use crate::mask;

/// Flux and Kubernetes keep these beside a credential, though anyone may know them.
const PUBLIC_KEYS: [&str; 5] = ["known_hosts", "identity.pub", "ca.crt", "tls.crt", "namespace"];
/// An installation lists its objects in this Secret, which is large and holds only names.
pub const INVENTORY_SECRET: &str = "terraform-provider-flux-inventory";

impl Object {
    /// Empty where there is no such key. What is not text stays in base64.
    pub fn datum(&self, key: &str) -> String {
        let stored = text(&self["data"][key]);
        self.is(kinds::SECRET).then(|| decoded(stored)).flatten().unwrap_or_else(|| stored.to_owned())
    }

    pub fn data(&self) -> BTreeMap<String, String> {
        self["data"].as_object().into_iter().flatten().map(|(key, _)| (key.clone(), self.datum(key))).collect()
    }

    /// A policy or a webhook may quote the Secret that it refuses.
    pub fn remember_if_secret(&self) {
        self.secret_values().iter().for_each(mask::remember);
    }

    /// What must not be printed of a Secret: its values, and the passwords inside a registry's login.
    pub fn secret_values(&self) -> Vec<Vec<u8>> {
        if !self.is(kinds::SECRET) || self.name() == INVENTORY_SECRET {
            return Vec::new();
        }
        let data = self["data"].as_object().into_iter().flatten();
        let private = data.filter(|(key, _)| !PUBLIC_KEYS.contains(&key.as_str()));
        let mut values: Vec<_> = private.filter_map(|(_, value)| STANDARD.decode(text(value)).ok()).collect();
        let logins: Value = serde_json::from_str(&self.datum(".dockerconfigjson")).unwrap_or_default();
        for login in logins["auths"].as_object().into_iter().flat_map(|logins| logins.values()) {
            values.extend(["password", "auth"].map(|field| text(&login[field]).into()));
        }
        values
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
