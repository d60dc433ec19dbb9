//! The `kustomization.yaml` that we commit, and the objects that Flux will build of it.

use std::{cell::Cell, collections::BTreeMap};

use super::args::Args;
use crate::{
    flux::files,
    git::Snapshot,
    manifest::{
        Document, Role, kinds,
        kustomization::{self, File, Kustomization},
    },
    provider::installation::Unbuilt,
    terraform::Diagnostic,
};

pub(super) struct Overlay {
    pub documents: Vec<Document>,
    /// Whether the objects depend on other files than our three.
    pub reads_repository: bool,
}

/// Gives the text of the file, once it has passed the checks that need no other.
pub(super) fn text(args: &Args) -> Result<String, Diagnostic> {
    let ours = [files::COMPONENTS, files::SYNC];
    let text = args.kustomization_override.owned().unwrap_or_else(|| files::kustomization(ours, &[]));
    let parsed = Kustomization::parse(&text).map_err(|problem| unbuildable(args, &problem))?;
    let is_listed = |name: &&str| parsed.resources.iter().any(|it| it.trim_start_matches("./") == *name);
    if let Some(name) = ours.into_iter().find(|name| !is_listed(name)) {
        return Err(unbuildable(args, &format!("its resources lack {name}; add it")));
    }
    if !parsed.name_prefix.is_empty() || !parsed.name_suffix.is_empty() {
        let problem = "`namePrefix` and `nameSuffix` would rename Flux's controllers and its root Kustomization; use \
                       them only in a folder that it lists";
        return Err(unbuildable(args, problem));
    }
    if !parsed.namespace.is_empty() && args.namespace.text().is_some_and(|ours| ours != parsed.namespace) {
        return Err(unbuildable(args, "its `namespace` is not this resource's; make the two the same"));
    }
    Ok(text)
}

/// `ours` has the text of the three files by their paths. Without a snapshot, the repository has no others.
pub(super) fn build(
    args: &Args,
    ours: &BTreeMap<String, String>,
    snapshot: Option<&Snapshot>,
) -> Result<Overlay, Unbuilt> {
    let reads_repository = Cell::new(false);
    let read = |path: &str| {
        if let Some(text) = ours.get(path) {
            let role = if path.ends_with(files::SYNC) { Role::Sync } else { Role::Flux };
            return Ok(Some(File { bytes: text.clone().into(), role }));
        }
        let bytes = snapshot.map(|it| it.read_unless_folder(path)).transpose().map_err(|it| it.to_string())?.flatten();
        reads_repository.set(reads_repository.get() || bytes.is_some());
        Ok(bytes.map(|bytes| File { bytes, role: Role::Extra }))
    };
    let folder = files::path(&args.path.value(), &args.namespace.value(), "");
    let mut documents = kustomization::build(&folder, &read).map_err(|error| {
        let diagnostic = unbuildable(args, &error.problem);
        if error.is_missing_file { Unbuilt::NotYet(diagnostic) } else { Unbuilt::Missing(diagnostic) }
    })?;
    check(&documents, &args.namespace.value()).map_err(|problem| Unbuilt::Missing(unbuildable(args, &problem)))?;
    documents.retain(|document| !is_encrypted(document));
    Ok(Overlay { documents, reads_repository: reads_repository.get() })
}

/// Refuses what kustomize builds, but Flux could not apply or a destroy could not find.
fn check(documents: &[Document], namespace: &str) -> Result<(), String> {
    let sync: Vec<_> = documents.iter().filter(|document| document.role == Role::Sync).collect();
    if sync.len() > 2 {
        return Err(format!("a folder lists {} again; remove it there", files::SYNC));
    }
    let has_target_namespace = sync.iter().any(|document| document.object["spec"]["targetNamespace"].is_string());
    for document in documents {
        let id = document.object.id();
        if document.role != Role::Extra && is_encrypted(document) {
            return Err(format!(
                "{id} has an encrypted patch, which only Flux could read; keep the secret in a Secret"
            ));
        }
        if document.role == Role::Flux && id.is(kinds::DEPLOYMENT) && id.namespace != namespace {
            return Err(format!("it puts the controller {id} outside {namespace}; correct the folder's `namespace`"));
        }
        if id.namespace.is_empty() && kinds::is_namespaced(&id) == Some(true) && !has_target_namespace {
            return Err(format!("{}: {id} has no namespace, so Flux could not apply it; give it one", document.origin));
        }
    }
    Ok(())
}

/// Only Flux has the key to what SOPS has encrypted.
fn is_encrypted(document: &Document) -> bool {
    !document.object["sops"]["mac"].is_null()
}

pub(super) fn unbuildable(args: &Args, problem: &str) -> Diagnostic {
    args.kustomization_override.error("Cannot build the kustomization", format!("{}.", problem.trim_end_matches('.')))
}
