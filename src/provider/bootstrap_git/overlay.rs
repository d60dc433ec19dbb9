//! The `kustomization.yaml` that we commit, and the objects that Flux will build of it.

use std::{cell::RefCell, collections::BTreeMap};

use super::args::Args;
use crate::{
    flux::{deployed, files, names},
    git::Snapshot,
    manifest::{
        self, Document, Object, Role, array, kinds,
        kustomization::{self, File},
    },
    provider::unbuilt::Unbuilt,
    terraform::Diagnostic,
};

pub(super) struct Overlay {
    pub documents: Vec<Document>,
    /// The objects depend on these files beside our three. Each path has the digest of its file.
    pub inputs: BTreeMap<String, String>,
}

const OURS: [&str; 2] = [files::COMPONENTS, files::SYNC];

pub(super) fn text(args: &Args) -> String {
    args.kustomization_override.owned().unwrap_or_else(|| files::kustomization(OURS, &[]))
}

/// Gives the text of the file. An error here fails validation, and so even a destroy. Most checks are therefore left to
/// the build.
pub(super) fn source(args: &Args) -> Result<String, Diagnostic> {
    let source = text(args);
    let fields = kustomization::top_level(&source).map_err(|problem| unbuildable(args, &problem))?;
    let is_listed =
        |name: &&str| array(&fields["resources"]).iter().any(|it| manifest::text(it).trim_start_matches("./") == *name);
    if let Some(name) = OURS.into_iter().find(|name| !is_listed(name)) {
        return Err(unbuildable(args, &format!("its resources lack {name}; add it")));
    }
    if !fields["namePrefix"].is_null() || !fields["nameSuffix"].is_null() {
        let problem = "`namePrefix` and `nameSuffix` would rename Flux's controllers and its root Kustomization; use \
                       them only in a folder of its `resources`";
        return Err(unbuildable(args, problem));
    }
    if fields["namespace"].as_str().zip(args.namespace.text()).is_some_and(|(given, ours)| given != ours) {
        return Err(unbuildable(args, "its `namespace` is not this resource's; make the two the same"));
    }
    Ok(source)
}

/// `ours` has the text of the three files by their paths. Without a snapshot, the repository has no others.
pub(super) fn build(
    args: &Args,
    ours: &BTreeMap<String, String>,
    snapshot: Option<&Snapshot>,
) -> Result<Overlay, Unbuilt> {
    let inputs = RefCell::new(BTreeMap::new());
    let read = |path: &str| {
        if let Some(content) = ours.get(path) {
            let role = if path.ends_with(files::SYNC) { Role::Sync } else { Role::Flux };
            return Ok(Some(File { bytes: content.clone().into(), role }));
        }
        let bytes = snapshot.map(|it| it.read_unless_folder(path)).transpose().map_err(|it| it.to_string())?.flatten();
        inputs.borrow_mut().extend(bytes.as_ref().map(|bytes| (path.to_owned(), files::digest_of(bytes))));
        Ok(bytes.map(|bytes| File { bytes, role: Role::Extra }))
    };
    let mut documents = kustomization::build(&args.folder().path(""), &read).map_err(|error| {
        let diagnostic = unbuildable(args, &error.problem);
        if error.is_missing_file { Unbuilt::NotYet(diagnostic) } else { Unbuilt::Missing(diagnostic) }
    })?;
    let root = documents.iter().find(|it| it.role == Role::Sync && it.object.is(names::KUSTOMIZATION));
    let root = root.map(|document| document.object.clone()).unwrap_or_default();
    documents.retain(|document| document.role != Role::Extra || !is_left_to_flux(&document.object, &root));
    check(&documents, &args.namespace.value()).map_err(|problem| Unbuilt::Missing(unbuildable(args, &problem)))?;
    Ok(Overlay { documents, inputs: inputs.into_inner() })
}

/// Refuses what kustomize builds, but Flux could not apply or a destroy could not find.
fn check(documents: &[Document], namespace: &str) -> Result<(), String> {
    if documents.iter().filter(|document| document.role == Role::Sync).count() > 2 {
        return Err(format!("a folder lists {} again; remove it there", files::SYNC));
    }
    for document in documents {
        let id = document.object.id();
        if is_encrypted(&document.object) {
            return Err(format!(
                "{id} has an encrypted patch, which only Flux could read; keep the secret in a Secret"
            ));
        }
        if document.role == Role::Flux && id.is(kinds::DEPLOYMENT) && id.namespace != namespace {
            return Err(format!("it puts the controller {id} outside {namespace}; correct the folder's `namespace`"));
        }
        if id.namespace.is_empty() && kinds::is_namespaced(&id) == Some(true) {
            return Err(format!("{}: {id} has no namespace, so Flux could not apply it; give it one", document.origin));
        }
    }
    Ok(())
}

/// Whether Flux would apply something else than kustomize has built, or nothing at all.
fn is_left_to_flux(object: &Object, root: &Object) -> bool {
    let switches = [names::NEVER_APPLY, (names::NEVER_APPLY.0, "IfNotPresent"), names::NEVER_RECONCILE];
    let is_held_back = switches.into_iter().any(|switch| deployed::has_switch(object, switch));
    let has_variables = root["spec"]["postBuild"].is_object() && object.to_string().contains("${");
    let is_moved = root["spec"]["targetNamespace"].as_str().is_some_and(|target| target != object.namespace());
    is_encrypted(object) || is_held_back || has_variables || is_moved
}

/// Only Flux has the key to what SOPS has encrypted.
fn is_encrypted(object: &Object) -> bool {
    !object["sops"]["mac"].is_null()
}

pub(super) fn unbuildable(args: &Args, problem: &str) -> Diagnostic {
    args.kustomization_override.error("Cannot build the kustomization", format!("{}.", problem.trim_end_matches('.')))
}
