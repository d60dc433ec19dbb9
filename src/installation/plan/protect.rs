//! Keeping a Kustomization from pruning Flux itself. Only objects that a Kustomization has applied, or whose root has
//! yet to sync, are annotated.

use std::collections::BTreeSet;

use super::{inputs::Inputs, loss::moves};
use crate::{
    cluster::{Address, Live},
    flux::{
        deployed,
        names::{self, NEVER_APPLY, NEVER_PRUNE},
    },
    installation::{edit::Edit, marks, step::Patch},
    manifest::{Id, Object, kinds},
};

pub type Switches = &'static [(&'static str, &'static str)];

pub struct Protection {
    pub live: Live,
    pub switches: Switches,
}

impl Protection {
    pub fn patch(&self) -> Patch {
        Patch::of(&self.live, Edit::Merge(marks::lasting_protection(self.switches)))
    }
}

/// Whichever Kustomization owns the Namespace that Flux runs in must never prune it, since Flux would stop before it
/// could take its finalizers off. With this it does not even try, and so meets no refusal of the policy.
pub fn of_namespace(namespace: &Live) -> Option<Protection> {
    let is_exposed = deployed::is_prunable(namespace) && !namespace.is_terminating();
    is_exposed.then(|| Protection { live: namespace.clone(), switches: &[NEVER_PRUNE] })
}

/// Gives batches to annotate in order. Flux then does not revert what we take over, and when the old files leave Git
/// it prunes neither that, nor its Namespace, its CRDs, or the root Kustomization with all its workloads.
pub(super) fn of_install(inputs: &Inputs) -> Vec<Vec<Protection>> {
    let Inputs { spec, observed, .. } = inputs;
    let mut first: Vec<_> = observed.namespace_named(&spec.namespace).and_then(of_namespace).into_iter().collect();
    let asked_for = spec.objects.documents().filter_map(|document| inputs.live_of(document));
    let unsynced = unsynced_roots(inputs);
    let labels_are_to_come = !unsynced.is_empty();
    let (exposed, switches): (Vec<_>, Switches) = if !spec.is_in_git {
        (to_take_from_git(inputs, &unsynced), &[NEVER_PRUNE, NEVER_APPLY])
    } else if commit_would_prune(inputs) {
        (asked_for.filter(|live| live.is(kinds::DEPLOYMENT)).chain(crds_from_root(inputs)).collect(), &[NEVER_PRUNE])
    } else {
        return vec![first];
    };
    let parents = parents_of(&exposed, &unsynced);
    if parents.is_empty() {
        return vec![first];
    }

    let parents = parents.iter().filter_map(|parent| observed.live(parent));
    let syncs = parents.flat_map(|parent| observed.source_of(parent).into_iter().chain([parent]));
    let support = observed.objects.values().filter(|live| observed.looks_like_support(live));
    let may_be_in_git = |live: &&Live| labels_are_to_come || names::kustomization_of(live).is_some();
    let parts = syncs.chain(observed.flux_crds()).chain(observed.controllers()).chain(support);
    first.extend(lacking(parts.filter(may_be_in_git), &[NEVER_PRUNE]));
    vec![first, lacking(exposed.into_iter().filter(may_be_in_git), switches)]
}

/// Gives the Kustomizations that apply what is taken from Git, even if an earlier run has annotated all of it.
pub(super) fn former_appliers(inputs: &Inputs) -> Vec<Address> {
    let unsynced = unsynced_roots(inputs);
    let parents = parents_of(&to_take_from_git(inputs, &unsynced), &unsynced);
    parents.iter().filter_map(|parent| inputs.observed.live(parent)).map(Live::address).collect()
}

/// Gives what a destroy that did not finish has changed, as it will be once the protections are in place. One that the
/// install needs too is not undone.
pub(super) fn altered_after(protections: &[Vec<Protection>], inputs: &Inputs) -> Vec<Live> {
    let mut altered: Vec<_> =
        inputs.observed.objects.values().filter(|it| marks::undo(it).is_some()).cloned().collect();
    for live in &mut altered {
        if let Some(protection) = protections.iter().flatten().find(|it| it.live.id() == live.id()) {
            json_patch::merge(&mut live.object, &marks::lasting_protection(protection.switches));
        }
    }
    altered.retain(|live| marks::undo(live).is_some());
    altered
}

/// Gives what is to be ours alone, and which Flux applies from Git or may be about to.
fn to_take_from_git<'a>(inputs: &'a Inputs, unsynced_roots: &[Id]) -> Vec<&'a Live> {
    let labels_are_to_come = !unsynced_roots.is_empty();
    let mut taken = Vec::new();
    for document in inputs.documents() {
        let Some(live) = inputs.live_of(document) else { continue };
        let may_be_applied_soon =
            labels_are_to_come && document.role.is_fluxs() && !inputs.needs_no_write(document, live);
        if may_be_applied_soon || inputs.is_taken_from_git(live) {
            taken.push(live);
        }
    }
    taken
}

/// Gives the Kustomizations that have applied these objects, and those that may be about to.
fn parents_of(objects: &[&Live], unsynced_roots: &[Id]) -> BTreeSet<Id> {
    let labelled = objects.iter().filter_map(|live| names::kustomization_of(live)).map(|parent| parent.id);
    labelled.chain(unsynced_roots.iter().cloned()).collect()
}

/// Gives the roots of a Flux that is being adopted whose first sync has not ended. Only that sync labels what is in Git,
/// so until then any of Flux's own objects may be.
fn unsynced_roots(inputs: &Inputs) -> Vec<Id> {
    let Inputs { spec, observed, .. } = inputs;
    let is_adoption = observed.controllers().any(|live| spec.has(&live.id()) && inputs.is_adopted(live));
    if spec.is_in_git || !is_adoption {
        return Vec::new();
    }
    let declared = spec.root().map(|root| root.object.id());
    let roots = declared.into_iter().chain([names::root_of_the_cli(&spec.namespace).id]);
    roots.filter(|id| observed.live(id).is_some_and(|root| root["status"]["lastAppliedRevision"].is_null())).collect()
}

/// A commit that drops objects, or moves the files, would have the running Flux prune its own parts in no safe order.
/// So they are protected, and left for us to remove.
fn commit_would_prune(inputs: &Inputs) -> bool {
    let moves = inputs.spec.root().is_some_and(|root| moves::move_of(root, inputs).is_some());
    // The files that the commit replaces may be another installer's, and have components that no record lists.
    let is_dropped = |crd: &Live| !inputs.spec.has(&crd.id()) && lacks(crd, &[NEVER_PRUNE]);
    moves || inputs.dropped().next().is_some() || crds_from_root(inputs).any(is_dropped)
}

/// Gives those of Flux's CRDs that the root Kustomization has applied.
fn crds_from_root<'a>(inputs: &Inputs<'_, 'a>) -> impl Iterator<Item = &'a Live> {
    let root = inputs.spec.root().map(|root| root.object.id());
    let is_from_root = move |crd: &&Live| names::kustomization_of(crd).is_some_and(|it| Some(it.id) == root);
    inputs.observed.flux_crds().filter(is_from_root)
}

fn lacking<'a>(objects: impl Iterator<Item = &'a Live>, switches: Switches) -> Vec<Protection> {
    objects.filter(|live| lacks(live, switches)).map(|live| Protection { live: live.clone(), switches }).collect()
}

/// What a drain has protected is so only until the apply undoes that.
fn lacks(live: &Object, switches: Switches) -> bool {
    marks::is_protected_by_us(live) || switches.iter().any(|(key, value)| live.annotation(key) != Some(value))
}
