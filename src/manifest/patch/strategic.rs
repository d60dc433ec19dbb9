//! Strategic merge, for the kinds that Flux is made of. Lists with no known merge key are replaced whole.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::manifest::{Object, text};

const DIRECTIVE: &str = "$patch";

/// A deleted object is left as null.
pub(super) fn merge(object: &mut Value, patch: &Value, is_built_in: bool) -> Result<(), String> {
    let kind = if is_built_in { text(&object["kind"]).to_owned() } else { String::new() };
    let identity = [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]]
        .map(|path| (path, path.iter().fold(&*object, |value, key| &value[key]).clone()));
    *object = merged(object.take(), patch, "", &kind)?;
    // A replacement still is the object that it replaces.
    if patch[DIRECTIVE] == "replace" {
        let mut named = Object(object.take());
        identity.into_iter().for_each(|(path, value)| named.put(path, value));
        *object = named.0;
    }
    Ok(())
}

/// `kind` is empty for a custom kind.
fn merge_key(kind: &str, field: &str) -> Option<&'static str> {
    Some(match (kind, field) {
        ("", _) | ("ServiceAccount", "imagePullSecrets") => return None,
        ("Service", "ports") => "port",
        ("Deployment", "ports") => "containerPort",
        ("ServiceAccount", "secrets") => "name",
        (
            _,
            "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "schedulingGates"
            | "resourceClaims",
        ) => "name",
        (_, "volumeMounts") => "mountPath",
        (_, "volumeDevices") => "devicePath",
        (_, "hostAliases") => "ip",
        (_, "topologySpreadConstraints") => "topologyKey",
        _ => return None,
    })
}

fn merged(base: Value, patch: &Value, field: &str, kind: &str) -> Result<Value, String> {
    match patch {
        Value::Object(entries) => {
            let mut result = match (entries.get(DIRECTIVE).map(text), base) {
                (Some("delete"), _) => return Ok(Value::Null),
                (None | Some("merge"), Value::Object(base)) => base,
                (None | Some("merge"), base) if !base.is_null() => return Err(format!("{field} is not a map there")),
                (None | Some("merge" | "replace"), _) => Map::new(),
                _ => return Err(format!("{DIRECTIVE} must be delete, replace or merge")),
            };
            for (key, inner) in entries.iter().filter(|(key, _)| *key != DIRECTIVE) {
                if key.starts_with('$') {
                    return Err(format!("{key} is not supported; use {DIRECTIVE} or a JSON 6902 patch"));
                }
                match merged(result.remove(key).unwrap_or_default(), inner, key, kind)? {
                    Value::Null => {}
                    value => drop(result.insert(key.clone(), value)),
                }
            }
            Ok(result.into())
        }
        Value::Array(_) if !base.is_array() && !base.is_null() => Err(format!("{field} is not a list there")),
        Value::Array(items) => {
            merged_list(if let Value::Array(base) = base { base } else { Vec::new() }, items, field, kind)
        }
        scalar => Ok(scalar.clone()),
    }
}

/// As in kustomize, the patch's items come first, and then those that it does not mention.
fn merged_list(mut base: Vec<Value>, items: &[Value], field: &str, kind: &str) -> Result<Value, String> {
    let is_directive = |item: &&Value| item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(DIRECTIVE));
    let (directives, items): (Vec<_>, Vec<_>) = items.iter().partition(is_directive);
    let key = match directives.first().map(|directive| text(&directive[DIRECTIVE])) {
        Some("delete") => return Ok(Value::Null),
        Some("replace") => None,
        _ => merge_key(kind, field),
    };
    let Some(key) = key else {
        if items.iter().any(|item| !item[DIRECTIVE].is_null()) {
            return Err(format!("{field} has no merge key, so {DIRECTIVE} cannot pick an item; give the whole list"));
        }
        return Ok(items.into_iter().cloned().collect());
    };
    let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, old) in base.iter().enumerate().rev() {
        positions.entry(old[key].to_string()).or_default().push(position);
    }
    let mut result = Vec::new();
    for item in items {
        if item[key].is_null() {
            return Err(format!("each item of {field} needs a {key}"));
        }
        let old = positions.get_mut(&item[key].to_string()).and_then(Vec::pop).map(|position| base[position].take());
        result.extend(Some(merged(old.unwrap_or_default(), item, field, kind)?).filter(|value| !value.is_null()));
    }
    Ok(result.into_iter().chain(base.into_iter().filter(|old| !old.is_null())).collect())
}
