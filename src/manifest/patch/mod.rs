//! Strategic merge and JSON 6902 patches, on the objects that a target selects.

mod merge_keys;
mod operations;
mod rules;
mod strategic;
mod target;

use std::sync::Arc;

use json_patch::PatchOperation;
pub(super) use rules::Rules;
use rules::too_much;
use serde_json::Value;
pub(super) use target::compile_pattern;
pub use target::{Selectors, Target};

use super::{
    Copies, Document, Id, Object,
    yaml::{self, Dialect},
};

/// An item of `flux_bootstrap`'s `patches`.
pub struct Patch {
    edits: Vec<(Arc<Target>, Edit)>,
}

/// One document of a patch, without the fields that only say which object is meant.
pub(super) enum Edit {
    Operations(Vec<PatchOperation>),
    Merge(Value),
}

impl Patch {
    /// Errors say what is wrong and the remedy, and quote no value.
    pub fn parse(text: &str, target: Option<Target>) -> Result<Self, String> {
        // The documents share their target, since each copy of a regular expression would fill a cache of its own.
        let (mut edits, target) = (Vec::new(), target.map(Arc::new));
        let dialect = Dialect { text_maps: &["labels", "annotations"], ..Dialect::default() };
        for document in documents(text, dialect)? {
            let target = match &target {
                Some(target) => target.clone(),
                None if document.is_array() => return Err(NEEDS_TARGET.into()),
                None => Arc::new(Target::naming(&document)?),
            };
            edits.push((target, Edit::new(document)?));
        }
        Ok(Self { edits })
    }

    /// Gives the objects that it has patched. All the patches of one set of documents share `copies`.
    pub fn apply(&self, documents: &mut Vec<Document>, copies: &mut Copies) -> Result<Vec<Id>, String> {
        let mut patched = Vec::new();
        for (target, edit) in &self.edits {
            let before = patched.len();
            for document in documents.iter_mut().filter(|it| target.selects(&it.object)) {
                patched.push(document.object.id());
                edit.apply(document, Rules::Own, true, copies)?;
            }
            if patched.len() == before {
                return Err("it matches no object. Patches reach Flux's own objects and the sync's, but no Namespace \
                            and nothing in `manifests`. Correct its target, or remove it"
                    .into());
            }
            documents.retain(|document| !document.object.is_null());
        }
        Ok(patched)
    }
}

pub(super) const NEEDS_TARGET: &str = "a JSON 6902 patch needs a target; add one";

/// Gives the documents of a patch's text, each a partial object or a list of operations.
pub(super) fn documents(text: &str, dialect: Dialect) -> Result<Vec<Object>, String> {
    let parsed = yaml::parse_within(text, dialect, &mut Copies::default()).map_err(|error| error.to_string())?;
    if parsed.is_empty() {
        return Err("it is empty; give a patch or remove it".into());
    }
    if parsed.iter().any(|it| !it.value.is_array() && !it.value.is_object()) {
        return Err("this is neither a partial object nor a list of operations; give one of the two".into());
    }
    Ok(parsed.into_iter().map(|it| Object(it.value)).collect())
}

impl Edit {
    pub(super) fn new(mut document: Object) -> Result<Self, String> {
        if let Value::Array(operations) = document.0 {
            return Ok(Self::Operations(operations::read(operations)?));
        }
        for (parent, key) in
            [(&[][..], "apiVersion"), (&[], "kind"), (&["metadata"], "name"), (&["metadata"], "namespace")]
        {
            document.remove(parent, key);
        }
        Ok(Self::Merge(document.0))
    }

    /// A deleted object is left as null. kustomize keeps notes of its own in an object's annotations, and with
    /// `implies_annotations` an operation finds that map even if the object has none.
    pub(super) fn apply(
        &self,
        document: &mut Document,
        rules: Rules,
        implies_annotations: bool,
        copies: &mut Copies,
    ) -> Result<(), String> {
        document.origin.is_patched = true;
        let (id, object) = (document.object.id(), &mut document.object);
        let outcome = match self {
            Self::Operations(operations) => operations::apply(object, operations, rules, implies_annotations, copies),
            Self::Merge(body) => {
                copies.add(body).map_err(too_much).and_then(|()| strategic::merge(object, body, rules))
            }
        };
        outcome.map_err(|problem| format!("it does not apply to {id}: {problem}"))
    }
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
