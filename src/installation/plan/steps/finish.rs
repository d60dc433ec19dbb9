//! The end of a create or an update: pruning what is no longer asked for, and waiting until Flux works.

use super::{
    inventory,
    planner::{Facts, Planned, Planner},
};
use crate::{
    cluster::{Live, resource::NAMESPACES},
    flux::{names, storage},
    installation::{
        hazard::Hazard,
        plan::protect,
        progress::DrainProgress,
        record::{Phase, THIS_BUILD},
        spec::{Spec, Wait},
        step::{Await, Checkpoint, Look, Step},
    },
    manifest::{
        Document, Role,
        health::{self, Health},
        kinds,
    },
};

pub(super) fn after_writes<'a>(spec: &'a Spec, asks_for_sync: bool, facts: Facts) -> Vec<Step<'a>> {
    let mut record = facts.record.clone();
    record.drain = DrainProgress::default();
    let has_dropped = record.objects.iter().any(|entry| !spec.has(entry.id()));
    let mut steps = vec![Step::Record(record.into())];
    if has_dropped {
        steps.extend([Step::Begin("reading the cluster"), Step::Look(Look::Installation, Checkpoint::BeforePruning)]);
    }
    steps.extend([Step::Look(Look::Nothing, Checkpoint::Pruned(spec)), Step::ShareCluster]);

    let applied = applied(spec, facts);
    let with_role = |role| applied.iter().filter(move |(document, _)| document.role == role).map(|(_, live)| *live);
    if spec.wait != Wait::None {
        // No pod is ready before its claim is bound, and the pod says more about why it is not.
        let flux = with_role(Role::Flux).filter(|live| !storage::is_cache(live));
        steps.extend([Step::Begin("waiting for Flux's controllers"), await_health(flux)]);
    }
    if !spec.is_paused {
        steps.extend(sync(with_role(Role::Sync).collect(), asks_for_sync, spec.wait));
    }

    // What a late sync has put back must show as drift, and not be recorded as what we asked for.
    let has_synced = spec.is_in_git && facts.replies.unended_syncs.is_empty();
    let shared: Vec<_> = applied.iter().filter(|(_, it)| has_synced && names::kustomization_of(it).is_some()).collect();
    let mut references = vec![NAMESPACES.named("", &spec.namespace).reference()];
    references.extend(shared.iter().map(|(_, live)| live.reference()));
    let shared = shared.into_iter().map(|(document, _)| *document).collect();
    steps.push(Step::Look(Look::Objects(references), Checkpoint::Synced(shared)));

    // The user's objects come last, since they may need what the sync deploys. Those in Git are Flux's to judge.
    if spec.wait != Wait::None && !spec.is_in_git && !spec.is_paused {
        // Flux never reports on one that is declared as suspended.
        let own = with_role(Role::Extra).filter(|live| !health::is_suspended(live));
        steps.extend([Step::Begin("waiting for the objects of manifests"), await_health(own)]);
    }
    steps.push(Step::Look(Look::Nothing, Checkpoint::Installed));
    steps
}

pub(super) fn after_pruning<'a>(spec: &Spec, facts: Facts) -> Vec<Step<'a>> {
    let mut record = facts.record.clone();
    record.objects.retain(|entry| spec.has(entry.id()));
    record.former_owner = None;
    inventory::record_and_store(record, facts.observed)
}

pub(super) fn after_sync<'a>(planner: &Planner, shared: &[&Document], facts: Facts) -> Planned<'a> {
    planner.check_still_ours(facts)?;
    // The sync may have applied the Namespace.
    let protection = facts.observed.namespace_named(&facts.record.namespace).and_then(protect::of_namespace);
    let mut steps = vec![Step::Patch(protection.iter().map(|it| it.patch()).collect())];
    // A field that has left our files stays on its object until Flux has synced them, since Flux owns it too. Had we
    // recorded only what our apply left, its going would look like drift.
    let mut record = facts.record.clone();
    for document in shared {
        if let Some(live) = facts.observed.live(&document.object.id()) {
            record.put_applied(document, live);
        }
    }
    steps.push(Step::Record(record.into()));
    Ok(steps)
}

pub(super) fn complete<'a>(facts: Facts) -> Vec<Step<'a>> {
    let mut record = facts.record.clone();
    record.phase = Phase::Complete;
    record.is_moving = false;
    record.rendered_by = THIS_BUILD.to_owned();
    vec![Step::Record(record.into())]
}

/// Gives each document that is ours to apply, with the version of its object that a wait for its health starts from.
fn applied<'a, 'b>(spec: &'a Spec, facts: Facts<'b>) -> Vec<(&'a Document, &'b Live)> {
    let mut applied = Vec::new();
    for document in spec.objects.documents() {
        let id = document.object.id();
        if facts.record.entry(&id).is_some_and(|entry| entry.is_handed_over) {
            continue;
        }
        let live = match (facts.observed.live(&id), facts.replies.applied.get(&id)) {
            // A write that only marks a Deployment starts no rollout, so a failure from before that write still stands.
            (Some(seen), Some(written)) if is_same_rollout(seen, written) => Some(seen),
            (seen, written) => written.or(seen),
        };
        applied.extend(live.map(|live| (document, live)));
    }
    applied
}

fn is_same_rollout(seen: &Live, written: &Live) -> bool {
    seen.is(kinds::DEPLOYMENT) && seen.meta("uid") == written.meta("uid") && seen["spec"] == written["spec"]
}

/// The CRDs have been waited for already.
fn await_health<'a, 'b>(objects: impl Iterator<Item = &'b Live>) -> Step<'a> {
    let unready = objects.filter(|live| !live.is(kinds::CRD) && health::of(live) != Health::Ready);
    Step::Await(Await::Healthy(unready.cloned().collect()))
}

/// A sync is judged by generations and by our request, not by a revision, so a ref may move meanwhile. The Kustomization
/// is asked only once its source has answered.
fn sync<'a>(mut parts: Vec<&Live>, is_affected: bool, wait: Wait) -> Vec<Step<'a>> {
    parts.sort_by_key(|live| live.is(names::KUSTOMIZATION));
    let is_ready = parts.iter().all(|live| health::of(live) == Health::Ready);
    if !is_affected && (is_ready || wait != Wait::Sync) {
        return Vec::new();
    }
    if let Some(suspended) = parts.iter().find(|live| live["spec"]["suspend"] == true) {
        return vec![Step::Tell(vec![Hazard::SyncIsSuspended(suspended.id())])];
    }
    let mut steps = vec![Step::Begin("waiting for Flux to sync")];
    for live in parts {
        steps.push(Step::RequestSync(live.address()));
        if wait == Wait::Sync {
            steps.push(Step::Await(Await::Answer(live.address())));
        }
    }
    steps
}
