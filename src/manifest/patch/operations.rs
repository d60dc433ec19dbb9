//! JSON 6902 operations, with the liberties that kustomize takes.

use json_patch::{
    AddOperation, PatchErrorKind, PatchOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde_json::{Value, json};

use super::{Rules, too_much};
use crate::manifest::{Copies, Object, limits};

pub(super) fn read(operations: Vec<Value>) -> Result<Vec<PatchOperation>, String> {
    let read = |(index, operation)| {
        serde_json::from_value(operation).map_err(|_| {
            format!("operation {} needs an `op`, a `path` that begins with /, and its `value` or `from`", index + 1)
        })
    };
    operations.into_iter().enumerate().map(read).collect()
}

pub(super) fn apply(
    object: &mut Object,
    operations: &[PatchOperation],
    rules: Rules,
    implies_annotations: bool,
    copies: &mut Copies,
) -> Result<(), String> {
    let lends_annotations =
        implies_annotations && object["metadata"].is_object() && object["metadata"]["annotations"].is_null();
    if lends_annotations {
        copies.add_key("annotations").and_then(|()| copies.add(&json!({}))).map_err(too_much)?;
        object.put(&["metadata", "annotations"], json!({}));
    }
    for (index, operation) in operations.iter().enumerate() {
        let mut operation = operation.clone();
        resolve_negative_indexes(&mut operation, object);
        if rules == Rules::Kustomize {
            check_for_kustomize(&operation).map_err(|problem| format!("operation {} {problem}", index + 1))?;
        }
        if let Some(inserted) = inserted_by(&operation, object) {
            limits::check_nesting(inserted, operation.path().count())?;
            let key = operation.path().last().map(|token| token.decoded().into_owned()).unwrap_or_default();
            copies.add_key(&key).and_then(|()| copies.add(inserted)).map_err(too_much)?;
        }
        let operation = match operation {
            // kustomize lets `replace` set a key that is not there yet.
            PatchOperation::Replace(it)
                if it.path.parent().and_then(|at| object.pointer(at.as_str())).is_some_and(Value::is_object) =>
            {
                PatchOperation::Add(AddOperation { path: it.path, value: it.value })
            }
            other => other,
        };
        json_patch::patch(object, &[operation]).map_err(|error| match error.kind {
            PatchErrorKind::InvalidPointer => {
                format!("operation {} finds no {}; correct the path, or add its parent first", index + 1, error.path)
            }
            kind => format!("operation {} fails at {}: {kind}", index + 1, error.path),
        })?;
    }
    if lends_annotations && object["metadata"]["annotations"] == json!({}) {
        object.remove(&["metadata"], "annotations");
    }
    Ok(())
}

fn check_for_kustomize(operation: &PatchOperation) -> Result<(), &'static str> {
    let source = match operation {
        PatchOperation::Copy(copy) => Some(&*copy.from),
        PatchOperation::Move(moved) => Some(&*moved.from),
        PatchOperation::Test(test) => Some(&*test.path),
        PatchOperation::Add(_) | PatchOperation::Replace(_) | PatchOperation::Remove(_) => None,
    };
    if operation.path().is_root() {
        Err("has an empty path, which kustomize does not take; name a field")
    } else if source.is_some_and(|source| ["", "/metadata", "/metadata/annotations"].contains(&source.as_str())) {
        Err("reads all the annotations, among which kustomize keeps notes of its own; name one of them")
    } else {
        Ok(())
    }
}

fn inserted_by<'a>(operation: &'a PatchOperation, object: &'a Value) -> Option<&'a Value> {
    match operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        PatchOperation::Copy(copy) => object.pointer(copy.from.as_str()),
        PatchOperation::Move(moved) => object.pointer(moved.from.as_str()),
        PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
    }
}

/// An index of -1 is the last item of a list, or the place after it where an item is inserted.
fn resolve_negative_indexes(operation: &mut PatchOperation, object: &Value) {
    match operation {
        PatchOperation::Add(add) => add.path = resolved(&add.path, object, 1),
        PatchOperation::Remove(remove) => remove.path = resolved(&remove.path, object, 0),
        PatchOperation::Replace(replace) => replace.path = resolved(&replace.path, object, 0),
        PatchOperation::Test(test) => test.path = resolved(&test.path, object, 0),
        PatchOperation::Copy(copy) => {
            copy.from = resolved(&copy.from, object, 0);
            copy.path = resolved(&copy.path, object, 1);
        }
        PatchOperation::Move(moved) => {
            moved.from = resolved(&moved.from, object, 0);
            // A list grows only if the item comes from elsewhere.
            let growth = usize::from(resolved(&moved.path, object, 0).parent() != moved.from.parent());
            moved.path = resolved(&moved.path, object, growth);
        }
    }
}

/// `growth` is the number of items that the list at the path's end gains.
fn resolved(path: &Pointer, object: &Value, growth: usize) -> PointerBuf {
    let (mut result, mut value, steps) = (PointerBuf::new(), object, path.count());
    for (step, token) in path.tokens().enumerate() {
        let mut key = token.decoded().into_owned();
        if let Some(items) = value.as_array() {
            let length = if step + 1 == steps { items.len() + growth } else { items.len() };
            let from_end = key.strip_prefix('-').and_then(|digits| digits.parse().ok()).filter(|count| *count > 0);
            if let Some(index) = from_end.and_then(|count| length.checked_sub(count)) {
                key = index.to_string();
            }
            value = key.parse().ok().and_then(|index: usize| items.get(index)).unwrap_or(&Value::Null);
        } else {
            value = &value[&key];
        }
        result.push_back(key);
    }
    result
}
