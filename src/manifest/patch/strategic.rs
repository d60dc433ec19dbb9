//! Strategic merge. Lists with no known merge key are replaced whole.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    Rules,
    merge_keys::{MergeKey, merge_key},
};
use crate::manifest::{Id, Object, array, kinds, text};

const DIRECTIVE: &str = "$patch";

struct Merger {
    id: Id,
    rules: Rules,
}

/// A deleted object is left as null.
pub(super) fn merge(object: &mut Object, patch: &Value, rules: Rules) -> Result<(), String> {
    let merger = Merger { id: object.id(), rules };
    if rules == Rules::Kustomize && patch[DIRECTIVE] != "delete" {
        merger.check_keys(object, "")?;
        merger.check_keys(patch, "")?;
    }
    let identity = [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]]
        .map(|path| (path, path.iter().fold(&object.0, |value, key| &value[key]).clone()));
    object.0 = merger.merged(object.take(), patch, "")?;
    // A replacement still is the object that it replaces.
    if patch[DIRECTIVE] == "replace" {
        identity.into_iter().for_each(|(path, value)| object.put(path, value));
    }
    Ok(())
}

impl Merger {
    /// `field` is the name under which both values stand.
    fn merged(&self, base: Value, patch: &Value, field: &str) -> Result<Value, String> {
        match patch {
            Value::Null => Ok(Value::Null),
            Value::Object(entries) => self.merged_map(base, entries, field),
            Value::Array(_) if !base.is_array() && !base.is_null() => Err(format!("{field} is not a list there")),
            Value::Array(items) => self.merged_list(base, items, field),
            _ if self.rules == Rules::Kustomize && (base.is_object() || base.is_array()) => {
                Err(format!("{field} is not a single value there"))
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn merged_map(&self, base: Value, patch: &Map<String, Value>, field: &str) -> Result<Value, String> {
        let directive = patch.get(DIRECTIVE).map_or("merge", text);
        if !base.is_object() && !base.is_null() && (directive == "merge" || self.rules == Rules::Kustomize) {
            return Err(format!("{field} is not a map there"));
        }
        let mut result = match (directive, base) {
            ("delete", _) => return Ok(Value::Null),
            ("merge", Value::Object(base)) => base,
            ("merge" | "replace", _) => Map::new(),
            _ => return Err(format!("{DIRECTIVE} must be delete, replace or merge")),
        };
        for (key, inner) in patch.iter().filter(|(key, _)| *key != DIRECTIVE) {
            if key.starts_with('$') {
                return Err(format!("{key} is not supported; use {DIRECTIVE} or a JSON 6902 patch"));
            }
            let value = self.merged(result.remove(key).unwrap_or_default(), inner, key)?;
            if !value.is_null() {
                result.insert(key.clone(), value);
            }
        }
        Ok(result.into())
    }

    fn merged_list(&self, base: Value, patch: &[Value], field: &str) -> Result<Value, String> {
        let key = merge_key(&self.id, field, self.rules);
        let (directives, items): (Vec<_>, Vec<_>) = patch.iter().partition(|item| is_directive(item));
        if self.rules == Rules::Kustomize {
            self.check_list(&base, &directives, key, field)?;
        }
        let base = if let Value::Array(base) = base { base } else { Vec::new() };
        match (directives.first().map(|directive| text(&directive[DIRECTIVE])), key) {
            (Some("delete"), _) => Ok(Value::Null),
            (Some("replace"), Some(key)) if self.rules == Rules::Kustomize => {
                self.merged_items(Vec::new(), &items, key, field)
            }
            (Some("replace"), _) | (_, None) => {
                if items.iter().any(|item| !item[DIRECTIVE].is_null()) {
                    return Err(format!(
                        "{field} has no merge key, so {DIRECTIVE} cannot pick an item; give the whole list"
                    ));
                }
                Ok(items.into_iter().cloned().collect())
            }
            (_, Some(key)) => self.merged_items(base, &items, key, field),
        }
    }

    /// As in kustomize, the patch's items come first. But where a second field counts, old items keep their places.
    fn merged_items(
        &self,
        mut base: Vec<Value>,
        items: &[&Value],
        key: MergeKey,
        field: &str,
    ) -> Result<Value, String> {
        let all = || base.iter().chain(items.iter().copied());
        let second_field = key.second_field.filter(|second| all().any(|item| !item[second].is_null()));
        if let Some(second) = second_field {
            check_second_field(all(), key.field, second, field)?;
        }
        let mut positions: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, old) in base.iter().enumerate().rev() {
            positions.entry(identity(old, key)).or_default().push(position);
        }
        let mut first = Vec::new();
        for item in items {
            if item[key.field].is_null() {
                return Err(format!("each item of {field} needs a {}", key.field));
            }
            let position = positions.get_mut(&identity(item, key)).and_then(Vec::pop);
            if self.rules == Rules::Kustomize && position.is_some() && item[DIRECTIVE] == "replace" {
                return Err(format!(
                    "kustomize would ignore an item of {field} that has {DIRECTIVE}: replace; set the old fields to \
                     null, or use a JSON 6902 patch"
                ));
            }
            let merged = self.merged(position.map(|it| base[it].take()).unwrap_or_default(), item, field)?;
            match position {
                Some(position) if second_field.is_some() => base[position] = merged,
                _ => first.push(merged),
            }
        }
        Ok(first.into_iter().chain(base).filter(|item| !item.is_null()).collect())
    }

    fn check_list(
        &self,
        base: &Value,
        directives: &[&Value],
        key: Option<MergeKey>,
        field: &str,
    ) -> Result<(), String> {
        if ["finalizers", "ownerReferences"].contains(&field) && kinds::is_built_in(&self.id) && !array(base).is_empty()
        {
            return Err(format!("this provider cannot merge {field} as kustomize does; use a JSON 6902 patch"));
        }
        let is_understood = match directives {
            [] => true,
            [only] => {
                key.is_some() && base.is_array() && ["delete", "replace", "merge"].contains(&text(&only[DIRECTIVE]))
            }
            _ => false,
        };
        if !is_understood {
            return Err(format!("kustomize would leave the {DIRECTIVE} among the items of {field}; remove it"));
        }
        Ok(())
    }

    /// Any merge makes kustomize drop the items that repeat a key, or have none, even from a list that it leaves alone.
    fn check_keys(&self, value: &Value, field: &str) -> Result<(), String> {
        for (name, inner) in value.as_object().into_iter().flatten() {
            self.check_keys(inner, name)?;
        }
        let (Some(items), Some(key)) = (value.as_array(), merge_key(&self.id, field, self.rules)) else {
            return Ok(());
        };
        let mut seen = HashSet::new();
        for item in items.iter().filter(|item| !is_directive(item)) {
            if item[key.field].is_null() {
                return Err(format!("each item of {field} needs a {}", key.field));
            }
            if !seen.insert(identity(item, key)) {
                return Err(format!("two items of {field} have the same {}; keep one", key.field));
            }
            self.check_keys(item, "")?;
        }
        Ok(())
    }
}

/// Whether the item is there only to say what becomes of its whole list.
fn is_directive(item: &Value) -> bool {
    item.as_object().is_some_and(|item| item.len() == 1 && item.contains_key(DIRECTIVE))
}

fn identity(item: &Value, key: MergeKey) -> (String, Option<String>) {
    (item[key.field].to_string(), key.second_field.map(|second| item[second].to_string()))
}

/// Of two items with one key, kustomize ignores the patch's if only one of them gives the second field.
fn check_second_field<'a>(
    items: impl Iterator<Item = &'a Value>,
    first: &str,
    second: &str,
    list: &str,
) -> Result<(), String> {
    let mut gives_second = HashMap::new();
    for item in items {
        let gives = !item[second].is_null();
        if *gives_second.entry(item[first].to_string()).or_insert(gives) != gives {
            return Err(format!(
                "kustomize would ignore an item of {list}; give its {second} in both the patch and the object, or in neither"
            ));
        }
    }
    Ok(())
}
