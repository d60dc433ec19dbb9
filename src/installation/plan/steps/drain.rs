//! `on_destroy = "drain"`: the running controllers remove what they deployed, one wave at a time. Each change is recorded
//! before it is made, so that an apply can undo it however the run ends.

use std::time::Duration;

use super::{
    inventory,
    planner::{Facts, Planned, Planner},
};
use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::{
        edit::Edit,
        marks,
        observed::Observed,
        plan::{
            loss::drain::{Drain, Wave},
            protect,
        },
        record::{Draining, Record},
        step::{Await, Checkpoint, Deletion, Look, Patch, Scan, Step},
    },
};

/// A wave that finds its deployers changed does nothing, so the pauses between waves grow by this, up to the longest.
const PAUSE_PER_WAVE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) fn start<'a>(record: &Record, observed: &Observed) -> Vec<Step<'a>> {
    let protection = observed.namespace_named(&record.namespace).and_then(protect::of_namespace);
    let mut steps = vec![Step::Patch(protection.iter().map(|it| it.patch()).collect())];
    // An earlier run may have been stopped between suspending a parent and waiting for its sync.
    let suspended = observed.scan.objects.values().filter(|it| marks::is_suspended_by_us(it) && !it.is_terminating());
    steps.extend(await_last_syncs(suspended));
    steps.extend(before_wave(1, record.drain.draining.clone()));
    steps
}

pub(super) fn wave<'a>(planner: &mut Planner, number: u32, facts: Facts) -> Planned<'a> {
    planner.check_still_ours(facts)?;
    let (mut record, observed) = (facts.record.clone(), facts.observed);
    let drain = Drain::new(&record, observed, &planner.kept)?;
    let mut steps = vec![Step::Tell(planner.announced.check(drain.avoidable_hazards(observed))?)];
    planner.kept = drain.kept;
    record.drain.draining.clear();
    match drain.next {
        Some(Wave::Suspend(parents)) => {
            record.drain.altered.extend(parents.iter().map(|live| live.reference()));
            steps.extend(inventory::record_and_store(record, observed));
            steps.push(Step::patch(&parents, &Edit::Merge(marks::suspension())));
            steps.extend(await_last_syncs(parents.iter()));
            steps.extend(before_wave(number + 1, Vec::new()));
        }
        Some(Wave::Remove { protected, deployers, draining }) => {
            let readied = deployers.iter().filter(|live| needs_readying(live));
            record.drain.altered.extend(protected.iter().chain(readied).map(|live| live.reference()));
            record.drain.draining = draining.clone();
            steps.extend(inventory::record_and_store(record, observed));
            steps.push(Step::patch(&protected, &Edit::Merge(marks::protection())));
            let references = deployers.iter().map(|live| live.reference()).collect();
            steps.push(Step::Look(Look::Objects(references), Checkpoint::BeforeDeployers(deployers)));
            steps.extend(before_wave(number + 1, draining));
        }
        None => {
            record.drain.is_drained = true;
            steps.extend(inventory::record_and_store(record, observed));
        }
    }
    Ok(steps)
}

/// A deployer that has changed since the wave was planned is left for the next wave to judge.
pub(super) fn delete_deployers<'a>(planned: &[Live], facts: Facts) -> Vec<Step<'a>> {
    let (mut readyings, mut deletions) = (Vec::new(), Vec::new());
    for seen in planned {
        let Some(live) = facts.observed.live(&seen.id()).filter(|live| is_as_seen(live, seen)) else { continue };
        if needs_readying(live) && !live.is_terminating() {
            readyings.push(Patch::of(live, Edit::Merge(marks::readying(live))));
            deletions.push((live.clone(), Deletion::Awaited));
        } else {
            deletions.push((live.clone(), Deletion::AwaitedIfUnchanged));
        }
    }
    vec![Step::Patch(readyings), Step::Delete(deletions)]
}

/// Flux lets go of a deployer once it has asked for the deletions, long before a load balancer or a volume is gone.
fn before_wave<'a>(number: u32, draining: Vec<Draining>) -> [Step<'a>; 5] {
    [
        Step::Await(Await::Pause(LONGEST_PAUSE.min(PAUSE_PER_WAVE * number), Vec::new())),
        Step::Begin("waiting for drained objects to go"),
        Step::Await(Await::Drained(draining)),
        Step::Begin("draining what Flux deployed"),
        Step::Look(Look::Surroundings(Some(Scan::WhatFluxDeployed)), Checkpoint::BeforeWave { number }),
    ]
}

/// A sync that began before its parent was suspended could bring back a child that the drain has deleted.
fn await_last_syncs<'a, 'b>(parents: impl Iterator<Item = &'b Live>) -> [Step<'a>; 2] {
    let kustomizations = parents.filter(|live| live.is(names::KUSTOMIZATION)).map(Live::address).collect();
    [Step::Begin("waiting for a sync that is under way"), Step::Await(Await::LastSyncsEnd(kustomizations))]
}

fn is_as_seen(live: &Live, seen: &Live) -> bool {
    live.meta("uid") == seen.meta("uid")
        && live["spec"] == seen["spec"]
        && deployed::is_protected(live) == deployed::is_protected(seen)
        && deployed::inventory(live) == deployed::inventory(seen)
}

/// Whether Flux would delete nothing along with the deployer as it stands.
fn needs_readying(deployer: &Live) -> bool {
    marks::is_suspended_by_us(deployer) || !deployed::prunes_on_deletion(deployer)
}
