//! The fields of a live object that one field manager owns, as its `managedFields` tell.

use serde_json::{Map, Value, json};

use super::{Object, array, digest};

/// A digest of what `manager` applied, in the API server's own form.
///
/// Whoever edits or removes such a field takes it from the manager, which moves the digest. Defaults, and fields
/// that others add, never were the manager's. So drift shows with no need of the desired object.
pub fn fingerprint(live: &Object, manager: &str) -> String {
    let Some(mut fields) = applied_by(live, manager).cloned() else { return digest(&Value::Null) };
    // A Flux that applies the same manifest from Git takes each field that the server normalises or fills defaults
    // into, such as `1000m` stored as `1`, while its value stays as it is. So those are judged by value alone.
    if let Some(taken) = applied_by(live, "kustomize-controller").and_then(|fields| fields.get("f:spec")) {
        json_patch::merge(&mut fields, &json!({ "f:spec": without_padding(taken) }));
    }
    digest(&extract(live, &fields))
}

/// Flux passes objects through Go's types, which add these fields, empty, to a manifest that lacks them.
fn without_padding(fields: &Value) -> Value {
    let is_padding = |step: &str, inner: &Value| {
        matches!(step, "f:strategy" | "f:resources" | "f:creationTimestamp") && *inner == json!({})
    };
    let kept = fields.as_object().into_iter().flatten().filter(|(step, inner)| !is_padding(step, inner));
    kept.map(|(step, inner)| (step.clone(), without_padding(inner))).collect::<Map<_, _>>().into()
}

pub fn applied_by<'a>(live: &'a Object, manager: &str) -> Option<&'a Value> {
    let is_apply =
        |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null();
    array(&live["metadata"]["managedFields"]).iter().find(is_apply).map(|entry| &entry["fieldsV1"])
}

/// Keeps the shape of the field set, with each leaf replaced by its value.
fn extract(value: &Value, fields: &Value) -> Value {
    match fields.as_object().filter(|fields| !fields.is_empty()) {
        None => value.clone(),
        Some(fields) => {
            let owned = fields.iter().map(|(step, inner)| (step.clone(), extract(child(value, step), inner)));
            owned.collect::<Map<_, _>>().into()
        }
    }
}

fn child<'a>(value: &'a Value, step: &str) -> &'a Value {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
    let found = match step.split_once(':') {
        Some(("f", name)) => value.get(name),
        Some(("k", key)) => {
            let key = parse(key);
            array(value).iter().find(|item| key.as_object().into_iter().flatten().all(|(name, it)| item[name] == *it))
        }
        // A member of a set is told by its step alone, and "." only says that the parent is owned.
        _ => None,
    };
    found.unwrap_or(&Value::Null)
}
