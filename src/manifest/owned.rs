//! The fields of a live object that one field manager owns, as its `managedFields` tell.

use serde_json::{Map, Value};

use super::{Object, array, digest};

/// A digest of what `manager` applied, in the API server's own form.
///
/// Whoever edits or removes such a field takes it from the manager, which moves the digest. Defaults, and fields
/// that others add, never were the manager's. So drift shows with no need of the desired object.
pub fn fingerprint(live: &Object, manager: &str) -> String {
    digest(&applied_by(live, manager).map_or(Value::Null, |fields| extract(live, fields)))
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
