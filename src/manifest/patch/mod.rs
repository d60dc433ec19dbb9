//! Patches as kustomize applies them: strategic merge or JSON 6902, on the objects that a target selects.

mod strategic;
mod target;

use std::sync::Arc;

use json_patch::{AddOperation, PatchErrorKind, PatchOperation};
use serde_json::Value;

use super::{Copies, Document, Object, kinds, limits, yaml};
pub use target::{Selectors, Target};

pub struct Patch {
    edits: Vec<(Arc<Target>, Edit)>,
}

enum Edit {
    Operations(Vec<PatchOperation>),
    Merge(Value),
}

impl Patch {
    /// Errors say what is wrong and the remedy, and quote no value.
    pub fn parse(text: &str, target: Option<Target>) -> Result<Self, String> {
        // The documents share their target, since each copy of a regular expression would fill a cache of its own.
        let (mut edits, target) = (Vec::new(), target.map(Arc::new));
        for parsed in yaml::parse(text).map_err(|error| error.to_string())? {
            edits.push(match (parsed.value, target.clone()) {
                (Value::Array(operations), Some(target)) => (target, Edit::Operations(read_operations(operations)?)),
                (Value::Array(_), None) => return Err("a JSON 6902 patch needs a target; add one".into()),
                (body @ Value::Object(_), target) => {
                    let mut body = Object(body);
                    let target = target.map_or_else(|| Target::naming(&body).map(Arc::new), Ok)?;
                    // These only say which object is meant.
                    for (parent, key) in
                        [(&[][..], "apiVersion"), (&[], "kind"), (&["metadata"], "name"), (&["metadata"], "namespace")]
                    {
                        body.remove(parent, key);
                    }
                    (target, Edit::Merge(body.0))
                }
                _ => {
                    return Err("this is neither a partial object nor a list of operations; give one of the two".into());
                }
            });
        }
        if edits.is_empty() { Err("it is empty; give a patch or remove it".into()) } else { Ok(Self { edits }) }
    }

    /// All the patches of one set of documents share `copies`.
    pub fn apply(&self, documents: &mut Vec<Document>, copies: &mut Copies) -> Result<(), String> {
        self.apply_where_it_matches(documents, copies)?.then_some(()).ok_or_else(|| {
            "it matches no object. Patches reach Flux's own objects and the sync's, but no Namespace and nothing in \
             `manifests`. Correct its target, or remove it"
                .into()
        })
    }

    /// False if any part of it matched nothing.
    pub(super) fn apply_where_it_matches(
        &self,
        documents: &mut Vec<Document>,
        copies: &mut Copies,
    ) -> Result<bool, String> {
        let mut all_matched = true;
        for (target, edit) in &self.edits {
            let mut has_matched = false;
            for Document { object, origin, .. } in documents.iter_mut().filter(|it| target.selects(&it.object)) {
                (has_matched, origin.is_patched) = (true, true);
                let id = object.id();
                match edit {
                    Edit::Operations(operations) => operate(object, operations, copies),
                    Edit::Merge(body) => {
                        count(body, copies).and_then(|()| strategic::merge(object, body, kinds::is_built_in(&id)))
                    }
                }
                .map_err(|problem| format!("it does not apply to {id}: {problem}"))?;
            }
            all_matched &= has_matched;
            documents.retain(|document| !document.object.is_null());
        }
        Ok(all_matched)
    }
}

fn read_operations(operations: Vec<Value>) -> Result<Vec<PatchOperation>, String> {
    let read = |(index, operation)| {
        serde_json::from_value(operation).map_err(|_| {
            format!("operation {} needs an `op`, a `path` that begins with /, and its `value` or `from`", index + 1)
        })
    };
    operations.into_iter().enumerate().map(read).collect()
}

fn operate(object: &mut Value, operations: &[PatchOperation], copies: &mut Copies) -> Result<(), String> {
    for (index, operation) in operations.iter().enumerate() {
        if let Some(inserted) = inserted_by(operation, object) {
            limits::check_nesting(inserted, operation.path().count())?;
            count(inserted, copies)?;
        }
        let operation = match operation.clone() {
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
    Ok(())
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

fn count(inserted: &Value, copies: &mut Copies) -> Result<(), String> {
    copies.add(inserted).map_err(|limit| format!("the patches add more than {limit} in all; copy less"))
}
