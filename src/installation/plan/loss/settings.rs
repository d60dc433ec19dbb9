//! What an apply changes in the settings of a Flux that it takes over, and which settings guard the cluster.

use std::collections::BTreeMap;

use crate::{
    flux::names,
    installation::{fields, marks},
    manifest::{
        Document, Object, kinds,
        leaves::{Leaf, Name, leaves},
    },
    mask::HIDDEN,
};

/// A field with one of these in its name limits what Flux, or a tenant through it, may do or will trust.
const SECURITY_SETTINGS: [&str; 14] = [
    "--default-decryption-service-account",
    "--default-kubeconfig-service-account",
    "--default-service-account",
    "--insecure-allow-http",
    "--no-cross-namespace-refs",
    "--no-remote-bases",
    "--sops-age-secret",
    "--watch-all-namespaces",
    "automountServiceAccountToken",
    "decryption",
    "roleRef",
    "securityContext",
    "serviceAccountName",
    "verify",
];

pub struct Change {
    pub name: Name,
    pub had_a_value: bool,
    /// This has the field's name, and its old and its new value as far as they may be shown.
    pub described: String,
}

pub fn is_security_setting(document: &Document, name: &[String]) -> bool {
    document.role.is_fluxs() && name.iter().any(|step| SECURITY_SETTINGS.contains(&step.as_str()))
}

/// Gives each field that the document sets, and that the object has otherwise or not at all.
pub fn changes(document: &Document, live: &Object) -> Vec<Change> {
    if !document.role.is_fluxs() || live.is(kinds::CRD) {
        return Vec::new();
    }
    let before: BTreeMap<_, _> = leaves(live).into_iter().map(|leaf| (leaf.name.clone(), leaf)).collect();
    let shown = |leaf: &Leaf| {
        if fields::may_show(leaf, document.role, &document.vocabulary) { leaf.value.clone() } else { HIDDEN.into() }
    };
    let mut changes = Vec::new();
    for new in leaves(&document.object).into_iter().filter(|leaf| !is_no_setting(leaf)) {
        let old = before.get(&new.name);
        if old.is_none_or(|old| !is_same(&old.value, &new.value)) {
            let (name, was) =
                (fields::shown_name(&new.name, &document.vocabulary), old.map_or(fields::ABSENT.into(), shown));
            let described = format!("{name} ({was} -> {})", shown(&new));
            changes.push(Change { name: new.name, had_a_value: old.is_some(), described });
        }
    }
    changes
}

/// Every object gets our switches and the release's label, and an empty map leaves what is in it alone.
fn is_no_setting(leaf: &Leaf) -> bool {
    let key = leaf.name.last().map_or("", String::as_str);
    let is_on_every_object = [names::NEVER_PRUNE.0, names::NEVER_APPLY.0, names::VERSION].contains(&key);
    marks::is_bookkeeping(&leaf.name) || is_on_every_object || leaf.value == "{}"
}

/// The API server stores a quantity of 1000 as 1k.
fn is_same(stored: &str, declared: &str) -> bool {
    stored == declared
        || stored.strip_suffix('k').is_some_and(|thousands| declared.strip_suffix("000") == Some(thousands))
}
