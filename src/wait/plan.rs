//! Whose each key of an export's target is, and so what may be written or removed.

#![forbid(clippy::disallowed_methods)]

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    cluster::FIELD_MANAGER,
    manifest::{
        Object,
        exports::{OWNERS, owners},
        owned,
    },
};

/// An export made the object, which goes when its last key does. It is a stored format.
const CREATED: &str = "terraform-provider-flux/exported";
pub(super) enum Step {
    Nothing,
    Create(Object),
    /// This merge patch holds only for the version that was seen.
    Patch(Value),
    Delete(Object),
}

#[derive(Debug, PartialEq)]
pub(super) struct KeyTaken {
    pub key: String,
    pub by: Holder,
}

#[derive(Debug, PartialEq)]
pub(super) enum Holder {
    Export,
    /// An installation declares the key, as in `variables`.
    Installation,
    Stranger,
}

pub(super) fn write(
    wanted: &Object,
    owner: &str,
    exported: &[String],
    live: Option<&Object>,
) -> Result<Step, KeyTaken> {
    let data = wanted["data"].as_object().cloned().unwrap_or_default();
    let Some(live) = live else {
        let mut object = wanted.clone();
        object.annotate(CREATED, "true");
        object.annotate(OWNERS, &data.keys().map(|key| (key, owner)).collect::<Value>().to_string());
        return Ok(Step::Create(object));
    };
    let mut owners = owners(live);
    let mut changes = take_keys_of(owner, &mut owners);
    for (key, value) in data {
        if is_declared(live, &key) {
            return Err(KeyTaken { key, by: Holder::Installation });
        }
        let is_ours = changes.contains_key(&key) || (exported.contains(&key) && !owners.contains_key(&key));
        // Taking a key from an export with the same value overwrites nothing. That is how a resource carries on after
        // a rename, a replacement or lost state.
        let is_carried_on = owners.contains_key(&key) && live["data"][&key] == value;
        if !live["data"][&key].is_null() && !is_ours && !is_carried_on {
            return Err(KeyTaken {
                by: if owners.contains_key(&key) { Holder::Export } else { Holder::Stranger },
                key,
            });
        }
        owners.insert(key.clone(), owner.to_owned());
        changes.insert(key, value);
    }
    changes.retain(|key, _| !is_declared(live, key));
    Ok(patch(live, &changes, &owners))
}

/// Gives the wanted keys that belong to other exports.
pub(super) fn keys_of_others(wanted: &Object, owner: &str, live: &Object) -> Vec<String> {
    owners(live).into_iter().filter(|(key, it)| it != owner && !wanted["data"][key].is_null()).map(|it| it.0).collect()
}

pub(super) fn remove(owner: &str, live: Option<&Object>) -> Step {
    let Some(live) = live else { return Step::Nothing };
    let mut owners = owners(live);
    let mut removed = take_keys_of(owner, &mut owners);
    let has_keys = !removed.is_empty();
    removed.retain(|key, _| !is_declared(live, key));
    let is_emptied = live.data().keys().all(|key| removed.contains_key(key)) && live["binaryData"].is_null();
    if !has_keys {
        Step::Nothing
    } else if is_emptied && live.annotation(CREATED).is_some() {
        Step::Delete(live.clone())
    } else {
        patch(live, &removed, &owners)
    }
}

/// Whether an installation has applied the key. It is that one's then, even if an export still lists it.
fn is_declared(live: &Object, key: &str) -> bool {
    owned::applied_by(live, FIELD_MANAGER).is_some_and(|fields| !fields["f:data"][format!("f:{key}")].is_null())
}

/// Takes an export's keys out of `owners`, and gives the changes to `data` that would remove them.
fn take_keys_of(owner: &str, owners: &mut BTreeMap<String, String>) -> BTreeMap<String, Value> {
    let removals = owners.iter().filter(|(_, it)| *it == owner).map(|(key, _)| (key.clone(), Value::Null)).collect();
    owners.retain(|_, it| it != owner);
    removals
}

fn patch(live: &Object, changes: &BTreeMap<String, Value>, owners: &BTreeMap<String, String>) -> Step {
    let annotation = (!owners.is_empty()).then(|| json!(owners).to_string());
    let metadata = json!({ "resourceVersion": live.meta("resourceVersion"), "annotations": { OWNERS: annotation } });
    Step::Patch(json!({ "metadata": metadata, "data": changes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(value: &str, annotated: Option<&str>, managed: Option<&str>) -> Object {
        let mut live = Object::new("v1", "ConfigMap", "default", "target");
        live.put_datum("host", value);
        annotated.inspect(|owner| live.annotate(OWNERS, &json!({ "host": owner }).to_string()));
        let entry = |owner| json!([{ "manager": format!("{FIELD_MANAGER}/{owner}"), "fieldsV1": { "f:data": { "f:host": {} } } }]);
        live.put(&["metadata", "managedFields"], managed.map(entry));
        live
    }

    #[test]
    fn a_key_is_written_only_if_that_overwrites_nobody_elses() {
        let before = ["host".to_owned()];
        for (case, live, exported, is_written) in [
            ("ours", target("old", Some("us"), None), &before[..], true),
            ("ours as a field manager", target("old", None, Some("us")), &before, true),
            ("ours, and edited by hand", target("edited", None, None), &before, true),
            ("another export's, with our value", target("new", Some("them"), None), &[], true),
            ("another export's", target("old", Some("them"), None), &[], false),
            ("another export's as a field manager", target("old", None, Some("them")), &[], false),
            ("taken from us by another export", target("old", Some("them"), Some("us")), &before, false),
            ("a stranger's, even with our value", target("new", None, None), &[], false),
        ] {
            assert_eq!(write(&target("new", None, None), "us", exported, Some(&live)).is_ok(), is_written, "{case}");
        }
    }

    #[test]
    fn a_key_that_an_installation_declares_is_neither_written_nor_removed() {
        let mut live = target("declared", Some("us"), None);
        let applied = owned::apply_entry(&live, FIELD_MANAGER, json!({ "f:data": { "f:host": {} } }));
        live.put(&["metadata", "managedFields"], json!([applied]));
        let refusal = write(&target("new", None, None), "us", &["host".to_owned()], Some(&live)).err();
        assert_eq!(refusal.map(|taken| taken.by), Some(Holder::Installation));
        let Step::Patch(patch) = remove("us", Some(&live)) else { panic!() };
        assert_eq!(patch["data"], json!({}));
    }

    #[test]
    fn only_our_keys_are_removed() {
        assert!(matches!(remove("us", Some(&target("a", Some("them"), Some("us")))), Step::Nothing));
        let Step::Patch(patch) = remove("us", Some(&target("a", None, Some("us")))) else { panic!() };
        assert_eq!(patch["data"], json!({ "host": null }));
    }
}
