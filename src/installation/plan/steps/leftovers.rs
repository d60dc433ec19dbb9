//! Whatever else the resource made goes last, in the reverse of the order in which it was applied.

use std::collections::BTreeMap;

use serde_json::json;

use super::{lockdown, planner::Facts};
use crate::{
    cluster::Live,
    flux::{names, storage},
    installation::{
        edit::Edit,
        hazard::{Hazard, Spared, unless_empty},
        marks,
        observed::Observed,
        plan::loss::{spare, teardown::Leftover},
        step::{Await, Checkpoint, Deletion, Look, Patch, Step},
    },
    manifest::{Id, kinds},
};

pub(super) const ACTIVITY: &str = "deleting the remaining objects";

pub(super) fn delete<'a>(leftovers: Vec<Leftover>, observed: &Observed) -> Vec<Step<'a>> {
    let (mut stages, mut crds) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for leftover in leftovers {
        if leftover.live.is(kinds::CRD) {
            crds.push(leftover.live);
        } else {
            stages.entry(kinds::stage(&leftover.live.id())).or_default().push(leftover);
        }
    }
    let mut steps = vec![Step::Begin(ACTIVITY)];
    steps.extend(stages.into_values().rev().flat_map(|stage| delete_stage(stage, observed)));
    if !crds.is_empty() {
        steps.push(Step::Look(Look::Surroundings(None), Checkpoint::BeforeOwnCrds(crds)));
    }
    steps
}

/// Our own objects of these CRDs are gone by now, so any that is left is someone else's.
pub(super) fn delete_own_crds<'a>(crds: Vec<Live>, facts: Facts) -> Vec<Step<'a>> {
    let (in_use, empty): (Vec<_>, Vec<_>) = crds.into_iter().partition(|crd| spare::is_in_use(crd, 0, facts.observed));
    let spared = unless_empty(in_use.iter().map(|crd| (crd.id(), Spared::InUse)).collect(), Hazard::Spares);
    vec![Step::Tell(spared.into_iter().collect()), Step::delete(empty, Deletion::Awaited)]
}

fn delete_stage<'a>(leftovers: Vec<Leftover>, observed: &Observed) -> Vec<Step<'a>> {
    let (mut fluxs, mut caches, mut plain) = (Vec::new(), Vec::new(), Vec::new());
    for Leftover { live, keeps_its_workloads } in leftovers {
        if keeps_its_workloads {
            fluxs.push(live);
        } else if storage::is_cache(&live) {
            caches.push(live);
        } else {
            plain.push(live);
        }
    }
    let mut steps = Vec::from(delete_without_workloads(fluxs));
    for live in &plain {
        if let Some(chart) = lockdown::chart_out_of_reach(live, observed) {
            steps.extend(delete_without_chart(live, chart));
        }
    }
    steps.extend([Step::delete(caches.clone(), Deletion::Sent), Step::delete(plain, Deletion::Awaited)]);
    steps.extend(caches.into_iter().map(|claim| Step::Await(Await::Cache(claim))));
    steps
}

/// The release is waited for with the rest of its stage.
fn delete_without_chart<'a>(release: &Live, chart: Id) -> Vec<Step<'a>> {
    let mut steps = vec![
        Step::delete([release.clone()], Deletion::Sent),
        Step::Tell(vec![Hazard::Spares(vec![(chart, Spared::OutOfReach)])]),
    ];
    steps.extend(lockdown::free(release));
    steps
}

/// This is safe under a running controller, ours or a neighbour's, since none prunes for a suspended object.
fn delete_without_workloads<'a>(objects: Vec<Live>) -> [Step<'a>; 4] {
    let suspension = |live: &Live| {
        // One that its user has suspended is not marked as ours to resume.
        let patch = if marks::is_suspended_by_user(live) {
            json!({ "spec": { "suspend": true } })
        } else {
            marks::suspension()
        };
        Patch::of(live, Edit::Merge(patch))
    };
    [
        Step::Patch(objects.iter().filter(|live| names::deploys_workloads(&live.id())).map(suspension).collect()),
        Step::delete(objects.clone(), Deletion::Sent),
        Step::Patch(objects.iter().map(|live| Patch::at(live.address(), Edit::Release)).collect()),
        Step::Await(Await::Gone(objects)),
    ]
}
