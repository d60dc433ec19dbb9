//! Finds fields by kustomize's own paths, such as `spec/containers/env`, which pass through every item of a list.

use serde_json::{Value, json};

/// What to do where a map lacks the next field. A step that ends in `[]` is a list, and is never made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfMissing {
    Skip,
    Create,
}

pub(super) type Visitor<'a> = &'a mut dyn FnMut(&mut Value) -> Result<(), String>;

/// A last field that was created is shown as null. In a field's name, `~` stands for a slash.
pub(super) fn visit(value: &mut Value, path: &str, if_missing: IfMissing, visitor: Visitor) -> Result<(), String> {
    if path.is_empty() {
        return visitor(value);
    }
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    let name = step.trim_end_matches("[]").replace('~', "/");
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => items.iter_mut().try_for_each(|item| visit(item, path, if_missing, visitor)),
        Value::Object(entries) => {
            if entries.get(&name).is_none_or(Value::is_null) {
                if if_missing == IfMissing::Skip || step.ends_with("[]") {
                    return Ok(());
                }
                entries.insert(name.clone(), if rest.is_empty() { Value::Null } else { json!({}) });
            }
            visit(&mut entries[&name], rest, if_missing, visitor)
        }
        _ => Err(format!("what should hold `{name}` is neither a map nor a list; correct it")),
    }
}

/// For a visitor that sets a field which holds text.
pub(super) fn set_text(field: &mut Value, text: &str) -> Result<(), String> {
    if field.is_object() || field.is_array() {
        return Err("a map or a list stands where text belongs; correct it".into());
    }
    *field = text.into();
    Ok(())
}

/// To Go, an empty string is a field left out.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
