//! Keeping a Kustomization from pruning Flux itself. Only objects that a Kustomization has applied are annotated.

use std::collections::BTreeSet;

use super::{install::Situation, moves};
use crate::{
    cluster::Live,
    flux::{
        deployed,
        names::{self, NEVER_APPLY, NEVER_PRUNE},
    },
    installation::{Spec, marks},
    manifest::{Object, Role, kinds},
};

pub type Switches = &'static [(&'static str, &'static str)];

pub struct Protection {
    pub live: Live,
    pub switches: Switches,
}

/// Whichever Kustomization owns the Namespace that Flux runs in must never prune it, since Flux would stop before it
/// could take its finalizers off. This is our only write to an existing Namespace.
pub fn of_namespace(namespace: &Live) -> Option<Protection> {
    let is_exposed = deployed::is_prunable(namespace) && !namespace.is_terminating();
    is_exposed.then(|| Protection { live: namespace.clone(), switches: &[NEVER_PRUNE] })
}

/// Gives batches to annotate in order. Flux then does not revert what we take over, and when the old files leave Git
/// it prunes neither that, nor its Namespace, its CRDs, or the root Kustomization with all its workloads.
pub(super) fn of_install(situation: &Situation) -> Vec<Vec<Protection>> {
    let Situation { spec, observed, .. } = *situation;
    let mut first: Vec<_> = observed.namespace_named(&spec.namespace).and_then(of_namespace).into_iter().collect();
    let asked_for = spec.objects.documents().filter_map(|document| situation.live_of(document));
    let (exposed, switches): (Vec<_>, Switches) = if !spec.is_in_git {
        (asked_for.filter(|live| is_taken_from_git(live, spec)).collect(), &[NEVER_PRUNE, NEVER_APPLY])
    } else if commit_would_prune(situation) {
        (asked_for.filter(|live| live.is(kinds::DEPLOYMENT)).collect(), &[NEVER_PRUNE])
    } else {
        return vec![first];
    };
    let parents: BTreeSet<_> = exposed.iter().filter_map(|live| names::kustomization_of(live)).collect();
    if parents.is_empty() {
        return vec![first];
    }

    let parents = parents.iter().filter_map(|parent| observed.live(&parent.id));
    let syncs = parents.flat_map(|parent| observed.source_of(parent).into_iter().chain([parent]));
    let support = observed.objects.values().filter(|live| observed.looks_like_support(live));
    first.extend(lacking(
        syncs.chain(observed.flux_crds()).chain(observed.controllers()).chain(support),
        &[NEVER_PRUNE],
    ));
    vec![first, lacking(exposed.into_iter(), switches)]
}

/// Whether Flux applies from Git an object that is to be ours alone. One of `manifests` that is already ours is not
/// taken, because its user is handing it to Flux.
pub(super) fn is_taken_from_git(live: &Object, spec: &Spec) -> bool {
    let is_fluxs =
        spec.objects.get(&live.id()).is_some_and(|document| matches!(document.role, Role::Flux | Role::Sync));
    !spec.is_in_git && names::kustomization_of(live).is_some() && (is_fluxs || marks::owner(live).is_none())
}

/// A commit that drops objects, or moves the files, would have the running Flux prune its own parts in no safe order.
/// So they are protected, and left for us to remove.
fn commit_would_prune(situation: &Situation) -> bool {
    let moves = situation.spec.root().is_some_and(|root| moves::move_of(root, situation).is_some());
    moves || situation.dropped().next().is_some()
}

fn lacking<'a>(objects: impl Iterator<Item = &'a Live>, switches: Switches) -> Vec<Protection> {
    let lacks = |live: &&Live| switches.iter().any(|(key, value)| live.annotation(key) != Some(value));
    let exposed = objects.filter(|live| names::kustomization_of(live).is_some()).filter(lacks);
    exposed.map(|live| Protection { live: live.clone(), switches }).collect()
}
