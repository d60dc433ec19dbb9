//! Whether an object is already as it is asked for.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    cluster::FIELD_MANAGER,
    flux::names,
    installation::{
        marks, ownership,
        record::{Entry, Record, Seen},
    },
    manifest::{Document, Id, Object, Role, owned},
};

pub type StaleSecrets = BTreeMap<Id, Staleness>;

/// Why a Secret with write-only values must be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Staleness {
    Differs,
    /// The last refresh saw it, and it is not there now.
    HasVanished,
}

/// Whether an object is already as it should be, and so need not be written.
pub fn is_current(document: &Document, live: &Object, record: &Record) -> bool {
    let is_marked = names::is_flux_crd(&live.id()) || marks::owner(live) == Some(&record.owner);
    let is_touched = live.is_terminating() || marks::undo(live).is_some() || ownership::is_reinstalled_by_tool(live);
    let is_same = |entry: &Entry| match document.role {
        Role::Credential => is_as_wanted(live, &document.object),
        _ => entry.fingerprint == owned::fingerprint(live, FIELD_MANAGER),
    };
    is_marked && !is_touched && record.unchanged_entry(document).is_some_and(is_same)
}

pub fn staleness(wanted: &Object, live: Option<&Object>, record: &Record) -> Option<Staleness> {
    match (record.entry(&wanted.id()), live) {
        (Some(_), Some(live)) if is_as_wanted(live, wanted) => None,
        (Some(entry), Some(_)) if entry.is_handed_over => None,
        (Some(entry), None) if entry.seen != Seen::Missing => Some(Staleness::HasVanished),
        _ => Some(Staleness::Differs),
    }
}

fn is_as_wanted(secret: &Object, wanted: &Object) -> bool {
    holds(secret, wanted) && ["labels", "annotations"].iter().all(|it| has_entries(secret, wanted, &["metadata", it]))
}

/// Whether a live Secret has the wanted values, and no key of ours that is no longer wanted.
pub fn holds(live: &Object, wanted: &Object) -> bool {
    secret_type(live) == secret_type(wanted) && has_entries(live, wanted, &["data"])
}

/// Whether the map at `path` has the wanted entries, and none of ours that is no longer wanted. Our mark does not count.
fn has_entries(live: &Object, wanted: &Object, path: &[&str]) -> bool {
    let applied = owned::applied_by(live, FIELD_MANAGER).unwrap_or(&Value::Null);
    let ours = path.iter().fold(applied, |fields, step| &fields[format!("f:{step}")]).as_object();
    let [live, wanted] = [live, wanted].map(|object| path.iter().fold(&object.0, |parent, step| &parent[step]));
    let our_keys = ours.into_iter().flatten().filter_map(|(field, _)| field.strip_prefix("f:"));
    let wanted_keys = wanted.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    our_keys.chain(wanted_keys).all(|key| key == marks::OWNER || live[key] == wanted[key])
}

pub(super) fn secret_type(secret: &Object) -> &str {
    secret["type"].as_str().unwrap_or("Opaque")
}
