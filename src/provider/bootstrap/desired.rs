//! From the arguments to the whole installation as it should be.

use super::{
    args::Args,
    flux_objects::{self, FluxObjects, invalid},
};
use crate::{
    bootstrap::{Desired, Wait},
    flux::names,
    manifest::{Document, ObjectSet, Role, read_documents},
    terraform::Diagnostic,
};

/// The user's own documents, as far as they are known.
pub(super) fn extras(args: &Args) -> Result<Vec<Document>, Diagnostic> {
    let mut documents = Vec::new();
    for field in args.manifests.items() {
        let read = read_documents(&field.path().to_string(), field.text().unwrap_or_default(), Role::Extra);
        documents.extend(read.map_err(|error| invalid(args, &error))?);
    }
    Ok(documents)
}

pub(super) fn object_set(args: &Args, documents: Vec<Document>) -> Result<ObjectSet, Diagnostic> {
    ObjectSet::new(documents, &args.namespace.value()).map_err(|error| flux_objects::invalid(args, &error))
}

pub(super) fn build(args: &Args, flux: &FluxObjects) -> Result<Desired, Diagnostic> {
    let mut documents = flux.documents.clone();
    // Should these objects also be in Git, Flux must neither revert them nor prune them when they leave it.
    for Document { object, .. } in &mut documents {
        [names::NEVER_PRUNE, names::NEVER_APPLY].into_iter().for_each(|(key, value)| object.annotate(key, value));
    }
    documents.extend(extras(args)?);
    Ok(Desired {
        namespace: args.namespace.value(),
        objects: object_set(args, documents)?,
        create_namespace: args.create_namespace.is_true(),
        adopt: args.adopt.is_true(),
        wait: if args.wait.text() == Some("none") { Wait::None } else { Wait::Controllers },
    })
}
