//! From the arguments to the whole installation as it should be.

use super::{
    args::{Args, PatchArgs, ProfileArgs},
    flux_objects::{self, FluxObjects, invalid},
};
use crate::{
    bootstrap::{Desired, Wait},
    flux::{self, Profile, Size, names},
    manifest::{
        Document, ObjectSet, Role, kinds,
        patch::{Patch, Selectors, Target},
        read_documents,
    },
    terraform::{Diagnostic, Field},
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

/// Nothing for a null, or while any part is unknown.
pub(super) fn patch(field: &Field<PatchArgs>) -> Result<Option<Patch>, Diagnostic> {
    let Some(args) = field.get().filter(|_| field.is_wholly_known()) else { return Ok(None) };
    let target = args.target.get().map(|it| {
        Target::new(&Selectors {
            group: it.group.text(),
            version: it.version.text(),
            kind: it.kind.text(),
            name: it.name.text(),
            namespace: it.namespace.text(),
            labels: it.label_selector.text(),
            annotations: it.annotation_selector.text(),
        })
    });
    let patch = target.transpose().and_then(|target| Patch::parse(&args.patch.value(), target));
    patch.map(Some).map_err(|problem| invalid_patch(field, &problem))
}

fn invalid_patch(field: &Field<PatchArgs>, problem: &str) -> Diagnostic {
    field.error("Invalid patch", format!("{problem}."))
}

fn profile(args: &ProfileArgs) -> Profile {
    let sizes = [("small", Size::Small), ("medium", Size::Medium), ("large", Size::Large)];
    Profile {
        multitenant: args.multitenant.is_true(),
        size: sizes.into_iter().find(|(name, _)| args.size.text() == Some(name)).map(|(_, size)| size),
        shards: args.shards.strings(),
        openshift: args.openshift.is_true(),
    }
}

pub(super) fn build(args: &Args, flux: &FluxObjects) -> Result<Desired, Diagnostic> {
    let mut documents = flux.documents.clone();
    documents.retain(|document| !document.object.is(kinds::NAMESPACE));
    args.profile.get().map(profile).unwrap_or_default().apply(&mut documents);
    for field in args.patches.items() {
        patch(field)?
            .map_or(Ok(()), |patch| patch.apply(&mut documents))
            .map_err(|problem| invalid_patch(field, &problem))?;
    }
    flux::restart_with_accounts(&mut documents);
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
