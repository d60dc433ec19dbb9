//! `on_destroy = "drain"`: look, do what may be done now, and look again. Each change is recorded before it is made, so
//! that the next destroy can go on from it, and an apply can undo it, however the run ends.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;

use super::{
    inventory, lockdown,
    planner::{Facts, Planned, Planner},
};
use crate::{
    cluster::Live,
    flux::{deployed, names, pause},
    installation::{
        edit::Edit,
        goal::Goal,
        hazard::{Hazard, unless_empty},
        marks,
        observed::Observed,
        plan::{
            loss::drain::{Drain, Next, Survey, Wave},
            protect,
        },
        record::Record,
        step::{Await, Checkpoint, Deletion, Look, Patch, Release, Scan, Stage, Step},
    },
    manifest::Id,
};

const DRAINING: &str = "draining what Flux deployed";
/// A wave that finds its objects changed does nothing, so the pauses between waves grow by this, up to the longest.
const PAUSE_PER_WAVE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) fn start<'a>(record: &Record, observed: &Observed) -> Vec<Step<'a>> {
    let protection = observed.namespace_named(&record.namespace).and_then(protect::of_namespace);
    let mut steps = vec![Step::Patch(protection.iter().map(|it| it.patch()).collect())];
    steps.extend(resume_controllers(observed));
    // An earlier run may have been stopped between suspending a parent and waiting for its sync.
    let suspended = observed.scan.objects.values().filter(|it| marks::is_suspended_by_us(it) && !it.is_terminating());
    steps.extend(await_last_syncs(suspended));
    steps.push(Step::Begin(DRAINING));
    steps.extend(look(1, Stage::UnderFlux));
    steps
}

/// Only a running controller can remove what it deployed. If the destroy stops here, an apply pauses them again.
fn resume_controllers<'a>(observed: &Observed) -> impl Iterator<Item = Step<'a>> {
    observed.controllers().filter_map(|live| {
        let replicas = pause::replicas_to_resume(live)?;
        Some(Step::patch([live], &Edit::Merge(json!({ "spec": { "replicas": replicas } }))))
    })
}

pub(super) fn after_flux<'a>() -> impl Iterator<Item = Step<'a>> {
    [Step::Begin(DRAINING)].into_iter().chain(look(1, Stage::AfterFlux))
}

pub(super) fn wave<'a>(planner: &mut Planner, number: u32, stage: Stage, facts: Facts) -> Planned<'a> {
    planner.check_still_ours(facts)?;
    let Goal::Remove(removal, _) = planner.goal else { return Ok(Vec::new()) };
    let (mut record, observed) = (facts.record.clone(), facts.observed);
    let survey = Survey { options: removal.drain, stage, record: facts.record, observed, memory: &planner.drain };
    let drain = Drain::new(&survey)?;
    let mut steps = vec![Step::Tell(planner.announced.check(drain.avoidable_hazards(observed))?)];
    if let Next::End = drain.next {
        drain.check_leftovers(&survey, true)?;
    }
    planner.drain.kept = drain.kept;
    (record.drain.postponed, record.drain.claims) = (drain.postponed, drain.claims);
    match drain.next {
        Next::Suspend(parents) => {
            record.drain.altered.extend(parents.iter().map(|live| live.reference()));
            steps.extend(inventory::record_and_store(record, observed));
            steps.push(Step::patch(&parents, &Edit::Merge(marks::suspension())));
            steps.extend(await_last_syncs(parents.iter()));
            steps.push(Step::Begin(DRAINING));
        }
        Next::Delete(wave) => {
            wave.deleted.iter().for_each(|live| planner.drain.note_deletion(live));
            steps.extend(prepare(wave, record, observed));
        }
        Next::Wait(releases, draining) => {
            record.drain.draining = draining;
            steps.extend(inventory::record_and_store(record, observed));
            for Release { live, .. } in &releases {
                if live.is_terminating() && lockdown::chart_out_of_reach(live, observed).is_some() {
                    steps.extend(lockdown::free(live));
                }
            }
            steps.extend([Step::Begin("waiting for drained objects to go"), Step::Await(Await::Releases(releases))]);
        }
        Next::End if stage == Stage::UnderFlux => {
            record.drain.is_drained = true;
            steps.extend(inventory::record_and_store(record, observed));
            return Ok(steps);
        }
        Next::End => {
            steps.push(Step::Tell(unless_empty(drain.leftovers, Hazard::HasLeft).into_iter().collect()));
            return Ok(steps);
        }
    }
    steps.extend(look(number + 1, stage));
    Ok(steps)
}

fn prepare<'a>(wave: Wave, mut record: Record, observed: &Observed) -> Vec<Step<'a>> {
    let Wave { protected, unlisted, deleted, left_installed, bypassed, draining } = wave;
    let readied = deleted.iter().filter(|live| needs_readying(live));
    record.drain.altered.extend(protected.iter().chain(readied).map(|live| live.reference()));
    record.drain.bypassed.extend(bypassed);
    record.drain.draining = draining;
    let mut steps = vec![Step::Begin(DRAINING)];
    steps.extend(inventory::record_and_store(record, observed));
    steps.push(Step::patch(&protected, &Edit::Merge(marks::protection())));
    // That changes the inventories, so the wave is planned again.
    if !unlisted.is_empty() {
        steps.push(Step::Unlist(unlisted));
        return steps;
    }
    let references = deleted.iter().map(|live| live.reference()).collect();
    steps.push(Step::Look(Look::Objects(references), Checkpoint::BeforeDeletions { planned: deleted, left_installed }));
    steps
}

/// An object that has changed since the wave was planned is left for the next wave to judge.
pub(super) fn delete<'a>(planned: &[Live], left_installed: &BTreeSet<Id>, facts: Facts) -> Vec<Step<'a>> {
    let (mut patches, mut deletions) = (Vec::new(), Vec::new());
    for seen in planned {
        let id = seen.id();
        let Some(live) = facts.observed.live(&id).filter(|live| is_as_seen(live, seen)) else { continue };
        let (patch, how) = if left_installed.contains(&id) {
            (Some(marks::suspension()), Deletion::Sent)
        } else if needs_readying(live) {
            (Some(marks::readying(live)), Deletion::Sent)
        } else if names::deploys_workloads(&id) {
            (None, Deletion::SentIfUnchanged)
        } else {
            (None, Deletion::Insisted)
        };
        patches.extend(patch.map(|patch| Patch::of(live, Edit::Merge(patch))));
        deletions.push((live.clone(), how));
    }
    vec![Step::Patch(patches), Step::Delete(deletions)]
}

/// No activity begins here, so that a timeout still tells what the last step was waiting for.
fn look<'a>(number: u32, stage: Stage) -> [Step<'a>; 2] {
    [
        Step::Await(Await::Pause(LONGEST_PAUSE.min(PAUSE_PER_WAVE * number), Vec::new())),
        Step::Look(Look::Surroundings(Some(Scan::WhatFluxDeployed)), Checkpoint::BeforeWave { number, stage }),
    ]
}

/// A sync that began before its parent was suspended could bring back a child that the drain has deleted.
fn await_last_syncs<'a, 'b>(parents: impl Iterator<Item = &'b Live>) -> [Step<'a>; 2] {
    let kustomizations = parents.filter(|live| live.is(names::KUSTOMIZATION)).map(Live::address).collect();
    [Step::Begin("waiting for a sync that is under way"), Step::Await(Await::LastSyncsEnd(kustomizations))]
}

fn is_as_seen(live: &Live, seen: &Live) -> bool {
    let deploys_the_same = || live["spec"] == seen["spec"] && deployed::inventory(live) == deployed::inventory(seen);
    live.meta("uid") == seen.meta("uid")
        && !live.is_terminating()
        && deployed::is_protected(live) == deployed::is_protected(seen)
        && (!names::deploys_workloads(&live.id()) || deploys_the_same())
}

/// Whether the object is a deployer along with which, as it stands, Flux would delete nothing.
fn needs_readying(live: &Live) -> bool {
    names::deploys_workloads(&live.id()) && (marks::is_suspended_by_us(live) || !deployed::prunes_on_deletion(live))
}
