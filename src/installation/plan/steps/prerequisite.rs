//! The apply of a prerequisite. No step here deletes, and each write holds only for what was seen, so it takes no turn.
//! That lets two prerequisites run side by side, each of which may need the other to become ready.

use std::time::Duration;

use super::{
    planner::{Facts, Planned},
    stages,
};
use crate::{
    installation::{
        hazard::Hazard,
        plan::{
            handover,
            prerequisite::{Changes, judge_prerequisite, unknown_kind},
        },
        prerequisite::{Prerequisite, is_made_once},
        record::Phase,
        refusal::Decision,
        step::{Await, Checkpoint, Look, Step},
    },
    manifest::kinds,
};

/// An operator that is ready gets a minute to make its CRDs.
const LOOKS_FOR_KINDS: u32 = 30;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub(super) fn first_look(prerequisite: &Prerequisite) -> Vec<Step<'_>> {
    vec![Step::Begin("checking the cluster"), Step::Look(Look::ForPrerequisite(prerequisite), Checkpoint::Start)]
}

pub(super) fn write<'a>(prerequisite: &'a Prerequisite, facts: Facts) -> Planned<'a> {
    let Decision { hazards, outcome } = judge_prerequisite(prerequisite, facts.record, facts.observed);
    let Changes { record, namespaces, mut writes, .. } = outcome?;
    let crds = writes.iter().filter(|it| it.put.object.is(kinds::CRD)).map(|it| it.put.address.clone()).collect();
    let mut steps = vec![
        Step::Tell(hazards),
        Step::Record(record.into()),
        Step::Begin("making namespaces"),
        Step::CreateNamespaces(namespaces),
        Step::Apply(writes.extract_if(.., |write| write.put.object.is(kinds::NAMESPACE)).collect()),
    ];
    steps.extend(stages::apply(writes, crds));
    steps.push(Step::Look(Look::ForPrerequisite(prerequisite), Checkpoint::PrerequisiteApplied(prerequisite)));
    Ok(steps)
}

/// With no nodes nothing can become ready, and the nodes may be waiting for this very resource.
pub(super) fn wait<'a>(prerequisite: &'a Prerequisite, Facts { record, observed, .. }: Facts) -> Planned<'a> {
    let unserved = judge_prerequisite(prerequisite, record, observed).outcome?.unserved;
    let awaited = prerequisite.declared.keys().filter(|id| !is_made_once(id)).filter_map(|id| observed.live(id));
    let awaited: Vec<_> = awaited.filter(|live| handover::is_ours(live)).cloned().collect();
    let mut steps = Vec::new();
    if observed.has_no_nodes {
        if let Some(document) = unserved.first() {
            return Err(unknown_kind(document));
        }
        if prerequisite.waits && awaited.iter().any(|live| kinds::is_workload(&live.id())) {
            steps.push(Step::Tell(vec![Hazard::NoNodes]));
        }
    } else if prerequisite.waits || !unserved.is_empty() {
        steps.extend([Step::Begin("waiting for the objects to be ready"), Step::Await(Await::Healthy(awaited))]);
    }
    if unserved.is_empty() {
        steps.push(Step::Look(Look::Nothing, Checkpoint::PrerequisiteReady));
    } else {
        steps.extend([Step::Begin("waiting for an operator to make its CRDs"), look_for_kinds(prerequisite, 0)]);
    }
    Ok(steps)
}

pub(super) fn await_kinds<'a>(prerequisite: &'a Prerequisite, looks: u32, facts: Facts) -> Planned<'a> {
    match judge_prerequisite(prerequisite, facts.record, facts.observed).outcome?.unserved.first() {
        None => write(prerequisite, facts),
        Some(document) if looks >= LOOKS_FOR_KINDS => Err(unknown_kind(document)),
        Some(_) => Ok(vec![Step::Await(Await::Pause(BETWEEN_LOOKS, Vec::new())), look_for_kinds(prerequisite, looks)]),
    }
}

pub(super) fn complete<'a>(facts: Facts) -> Vec<Step<'a>> {
    let mut record = facts.record.clone();
    record.phase = Phase::Complete;
    vec![Step::Record(record.into())]
}

fn look_for_kinds(prerequisite: &Prerequisite, looks: u32) -> Step<'_> {
    Step::Look(Look::ForPrerequisite(prerequisite), Checkpoint::AwaitingKinds { prerequisite, looks: looks + 1 })
}
