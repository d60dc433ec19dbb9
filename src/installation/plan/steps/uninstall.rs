//! A destroy, around its drain and its teardown. The work is found on the cluster, so it can be run again from wherever
//! it stopped.

use super::{
    commit, drain, inventory,
    planner::{Facts, Planned, Planner},
    teardown,
};
use crate::flux::names;
use crate::installation::{
    edit::Edit,
    files::Files,
    goal::Removal,
    intent::Intent,
    marks,
    observed::Observed,
    plan::loss::{
        announced::Announced,
        uninstall::{Uninstall, judge_uninstall, scan_for},
    },
    refusal::Decision,
    step::{Checkpoint, Deletion, Look, Rehearsal, Scan, Stage, Step},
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
        Step::Rehearse(rehearsal(&uninstall, facts.observed).into()),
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
        steps.extend(teardown::lift_policies(rehearsal(&uninstall, facts.observed)));
    }

    let Uninstall { record, drain, teardown, namespace } = uninstall;
    // A takeover that failed early may have left its inventory. Once our controllers are gone, a destroy that is run
    // again would take that for another resource's claim.
    if teardown.inventory.as_ref().is_some_and(|it| marks::owner(it) != Some(&record.owner)) {
        steps.extend(inventory::store(&record, facts.observed));
    }
    steps.push(Step::Record(record.clone().into()));
    if let Some((_, Stage::UnderFlux)) = drain {
        steps.extend(drain::start(&record, facts.observed));
        steps.extend(teardown::look());
    } else {
        steps.extend(teardown::round(planner, teardown, facts.observed));
    }
    if let Some((drain, _)) = drain {
        planner.drain.kept = drain.kept;
        steps.extend(drain::after_flux());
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
    } else if observed.namespace_named(&record.namespace).is_some_and(|live| live.is_terminating()) {
        steps.push(Step::Look(Look::Surroundings(Some(Scan::Namespace)), Checkpoint::NamespaceReleased));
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

/// A webhook may refuse the deletion of an object until its turn has come, so only the right to that is asked about.
fn rehearsal(uninstall: &Uninstall, observed: &Observed) -> Rehearsal {
    let mut rehearsal = teardown::rehearsal(&uninstall.teardown);
    let waves = uninstall.drain.iter().flat_map(|(drain, _)| drain.waves.iter().chain(&drain.last_waves));
    for live in waves.flatten().filter_map(|id| observed.scan.objects.get(id)) {
        let any_like_it = live.resource.named(live.namespace(), "");
        if names::deploys_workloads(&live.id()) {
            rehearsal.suspended.push(live.clone());
            rehearsal.deleted.push(live.clone());
        } else if !live.is_terminating() && !rehearsal.named.contains(&any_like_it) {
            rehearsal.named.push(any_like_it);
        }
    }
    rehearsal.deleted.extend(uninstall.namespace.iter().map(|it| it.live.clone()));
    rehearsal
}
