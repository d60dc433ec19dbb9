//! Patches as kustomize applies them: strategic merge or JSON 6902, on the objects that a target selects.

mod operations;
mod strategic;
mod target;

use std::sync::Arc;

use json_patch::PatchOperation;
use serde_json::Value;

use super::{Copies, Document, Object, kinds, limits, yaml};
pub use target::{Selectors, Target};

pub struct Patch {
    edits: Vec<(Arc<Target>, Edit)>,
    /// kustomize annotates an object before it applies an item of `patches`, so an operation finds that map there.
    implies_annotations: bool,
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
                (Value::Array(operations), Some(target)) => (target, Edit::Operations(operations::read(operations)?)),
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
        if edits.is_empty() {
            return Err("it is empty; give a patch or remove it".into());
        }
        Ok(Self { edits, implies_annotations: true })
    }

    pub(super) fn without_implied_annotations(self) -> Self {
        Self { implies_annotations: false, ..self }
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
                    Edit::Operations(operations) => {
                        operations::apply(object, operations, self.implies_annotations, copies)
                    }
                    Edit::Merge(body) => copies
                        .add(body)
                        .map_err(too_much)
                        .and_then(|()| strategic::merge(object, body, kinds::is_built_in(&id))),
                }
                .map_err(|problem| format!("it does not apply to {id}: {problem}"))?;
            }
            all_matched &= has_matched;
            documents.retain(|document| !document.object.is_null());
        }
        Ok(all_matched)
    }
}

fn too_much(limit: limits::CopyLimit) -> String {
    format!("the patches add more than {limit} in all; copy less")
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Role;

    #[test]
    fn the_key_that_an_operation_adds_counts_against_the_limit() {
        let text = format!("[{{op: add, path: /{}, value: 1}}]", "k".repeat(64 << 10));
        let patch = Patch::parse(&text, Some(Target::new(&Selectors::default()).unwrap())).unwrap();
        let mut documents = vec![Document::made_by("a", Role::Flux, Object::new("v1", "Pod", "", "a")); 513];
        assert!(patch.apply(&mut documents, &mut Copies::default()).unwrap_err().contains("more than 32 MiB"));
    }
}
