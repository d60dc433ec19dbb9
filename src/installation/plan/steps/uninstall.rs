//! A destroy, around its drain and its teardown. The work is found on the cluster, so it can be run again from wherever
//! it stopped.

use super::{
    commit, drain, inventory,
    planner::{Facts, Planned, Planner},
    teardown,
};
use crate::installation::{
    edit::Edit,
    files::Files,
    goal::Removal,
    intent::Intent,
    marks,
    plan::loss::{
        announced::Announced,
        uninstall::{Uninstall, judge_uninstall, scan_for},
    },
    refusal::Decision,
    step::{Checkpoint, Deletion, Look, Rehearsal, Scan, Step},
};

pub(super) fn first_look<'a>(removal: Removal, intent: Intent) -> Vec<Step<'a>> {
    let look = Look::ForRemoval(removal.mode, scan_for(removal, intent));
    vec![Step::Begin("reading the cluster"), Step::Look(look, Checkpoint::Start)]
}

pub(super) fn announce<'a>(planner: &mut Planner, removal: Removal, facts: Facts) -> Planned<'a> {
    let Decision { hazards, outcome } = judge_uninstall(removal, planner.intent, facts.record, facts.observed);
    let Some(uninstall) = outcome? else { return Ok(vec![Step::Tell(hazards)]) };
    planner.announced = Announced::new(&hazards);
    Ok(vec![
        Step::Tell(hazards),
        Step::Begin(teardown::REHEARSING),
        Step::Rehearse(rehearsal(&uninstall).into()),
        Step::TakeTurn,
        Step::Begin("reading the cluster"),
        Step::Look(Look::Flux, Checkpoint::HasTurn),
    ])
}

pub(super) fn remove<'a>(
    planner: &mut Planner,
    removal: Removal,
    files: Option<&'a Files>,
    facts: Facts,
) -> Planned<'a> {
    let Decision { hazards, outcome } = judge_uninstall(removal, planner.intent, facts.record, facts.observed);
    let uninstall = outcome?;
    let mut steps = vec![Step::Tell(planner.announced.check(hazards)?)];
    let Some(uninstall) = uninstall else { return Ok(steps) };
    if !uninstall.teardown.policies.is_empty() {
        steps.extend(teardown::lift_policies(rehearsal(&uninstall)));
    }

    let Uninstall { record, drain, teardown, namespace } = uninstall;
    // A takeover that failed early may have left its inventory. Once our controllers are gone, a destroy that is run
    // again would take that for another resource's claim.
    if teardown.inventory.as_ref().is_some_and(|it| marks::owner(it) != Some(&record.owner)) {
        steps.extend(inventory::store(&record, facts.observed));
    }
    steps.push(Step::Record(record.clone().into()));
    if let Some(drain) = drain {
        planner.kept = drain.kept;
        steps.extend(drain::start(&record, facts.observed));
        steps.extend(teardown::look());
    } else {
        steps.extend(teardown::round(planner, teardown, facts.observed));
    }
    planner.namespace = namespace;
    steps.push(Step::Look(Look::Altered, Checkpoint::Uninstalled(files)));
    Ok(steps)
}

pub(super) fn finish<'a>(planner: &Planner, files: Option<&'a Files>, facts: Facts) -> Vec<Step<'a>> {
    let Facts { record, observed, .. } = facts;
    // No controller is left to prune what a drain protected, so it can be as its user had it.
    let altered = record.drain.altered.iter().filter_map(|reference| observed.live(&reference.id));
    let inventory = observed.inventory_secret().filter(|live| marks::owner(live).is_some());
    let mut steps = vec![Step::patch(altered, &Edit::Undo), Step::delete(inventory.cloned(), Deletion::Sent)];
    if let Some(files) = files {
        steps.extend([Step::Begin(commit::ACTIVITY), commit::look(files, 1)]);
    }
    if planner.namespace.is_some() {
        steps.push(Step::Begin("deleting the namespace"));
        steps.push(Step::Look(Look::Surroundings(Some(Scan::Namespace)), Checkpoint::BeforeNamespace));
    }
    steps
}

pub(super) fn delete_namespace<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    planner.check_still_ours(facts)?;
    let Some(deletion) = planner.namespace.take() else { return Ok(Vec::new()) };
    let (goes, hazards) = deletion.judge_after_teardown(facts.observed)?;
    let news = planner.announced.check(hazards)?;
    Ok(vec![Step::Tell(news), Step::delete(goes.then_some(deletion.live), Deletion::Awaited)])
}

fn rehearsal(uninstall: &Uninstall) -> Rehearsal {
    let mut rehearsal = teardown::rehearsal(&uninstall.teardown);
    let drained = uninstall.drain.iter().flat_map(|drain| drain.waves.iter().flatten());
    rehearsal.suspended.extend(drained.clone().cloned());
    rehearsal.deleted.extend(drained.chain(uninstall.namespace.iter().map(|it| &it.live)).cloned());
    rehearsal
}
