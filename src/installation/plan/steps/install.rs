//! A create and an update, which are one sequence, up to their last write of an object. `finish` has the rest.

use super::{
    commit, inventory,
    planner::{Facts, Planned, Planner},
    stages,
};
use crate::{
    cluster::{Live, resource::NAMESPACES},
    flux::names,
    git::Edits,
    installation::{
        edit::Edit,
        intent::Intent,
        marks,
        plan::{
            checks,
            inputs::Inputs,
            install::judge_install,
            loss::announced::Announced,
            namespaces, next_record,
            protect::{self, Protection},
            upgrade,
            writes::{self, HeldRoot, Writes},
        },
        record::{Guard, Record},
        refusal::Decision,
        spec::Spec,
        step::{Await, Checkpoint, Look, Patch, Put, Step, Write},
    },
    manifest::{
        health::{self, Health},
        kinds,
    },
};

const AWAITING_DRAIN: &str = "waiting for what an earlier drain has deleted";
const AWAITING_SYNCS: &str = "waiting for a sync that is under way";

/// No plan of a create has read the cluster, so there is nothing to announce ahead of its turn, and it looks only once.
pub(super) fn first_look(spec: &Spec, intent: Intent) -> Vec<Step<'_>> {
    let turn = (intent == Intent::Create).then_some(Step::TakeTurn);
    turn.into_iter().chain(look(spec, Checkpoint::Start)).collect()
}

fn look<'a>(spec: &'a Spec, checkpoint: Checkpoint<'a>) -> Vec<Step<'a>> {
    vec![Step::Begin("checking the cluster"), Step::Look(Look::ForInstall(spec), checkpoint)]
}

/// A namespace that was deleted a moment ago, as by a destroy that was stopped, gets time to go. One that is still there
/// afterwards is refused.
pub(super) fn start<'a>(planner: &mut Planner, spec: &'a Spec, facts: Facts) -> Planned<'a> {
    let departing: Vec<_> = checks::departing_namespaces(spec, facts.observed).into_iter().cloned().collect();
    if departing.is_empty() {
        return announce(planner, spec, facts);
    }
    let mut steps =
        vec![Step::Begin("waiting for a deleted namespace to go"), Step::Await(Await::Departures(departing))];
    steps.extend(look(spec, Checkpoint::NamespacesDeparted(spec)));
    Ok(steps)
}

pub(super) fn announce<'a>(planner: &mut Planner, spec: &'a Spec, facts: Facts) -> Planned<'a> {
    let inputs = Inputs::new(spec, planner.intent, facts.record, facts.observed);
    let Decision { hazards, outcome } = judge_install(&inputs);
    let edits = outcome?;
    planner.announced = Announced::new(&hazards);
    let mut steps = vec![Step::Tell(hazards)];
    if planner.intent == Intent::Create {
        steps.extend(write(&inputs, edits));
    } else {
        steps.push(Step::TakeTurn);
        steps.extend(look(spec, Checkpoint::HasTurn));
    }
    Ok(steps)
}

pub(super) fn judge_again<'a>(planner: &mut Planner, spec: &'a Spec, facts: Facts) -> Planned<'a> {
    let inputs = Inputs::new(spec, planner.intent, facts.record, facts.observed);
    let Decision { hazards, outcome } = judge_install(&inputs);
    let edits = outcome?;
    let mut steps = vec![Step::Tell(planner.announced.check(hazards)?)];
    steps.extend(write(&inputs, edits));
    Ok(steps)
}

fn write<'a>(inputs: &Inputs<'a, '_>, edits: Edits) -> Vec<Step<'a>> {
    let Inputs { spec, observed, .. } = *inputs;
    let protections = protect::of_install(inputs);
    let mut steps = vec![Step::Begin("protecting Flux from its own pruning")];
    steps.extend(protections.iter().map(|batch| Step::Patch(batch.iter().map(Protection::patch).collect())));
    steps.extend([Step::Begin(AWAITING_SYNCS), Step::Await(Await::SyncsEnd(protect::former_appliers(inputs)))]);

    // The commit comes after the checks, so that Flux never finds in Git what the cluster could not take, and before the
    // applies, or a running Flux would put the old revision back.
    if let Some(files) = &spec.files {
        steps.extend(commit::push(files, edits, 1, observed));
    }

    let (namespaces, record) = (namespaces::of_install(inputs), next_record::of_install(inputs));
    let (protected, suspended): (Vec<_>, Vec<_>) =
        protect::altered_after(&protections, inputs).into_iter().partition(|live| marks::is_protected_by_us(live));
    steps.extend([
        Step::Begin("preparing the cluster"),
        Step::CreateNamespaces(namespaces.missing),
        Step::Patch(namespaces.relabelled),
        Step::patch(&suspended, &Edit::Undo),
    ]);
    // The inventory is our claim, so the record changes only once that has been stored.
    steps.extend(inventory::store(&record, observed));
    steps.extend(guard_namespace(namespaces.policy, record));
    steps.extend(migrate(inputs));

    let Writes { staged, held_root, asks_for_sync } = writes::of_install(inputs);
    steps.extend(match held_root {
        Some(root) => while_holding(root, in_stages(staged, inputs), inputs),
        None => in_stages(staged, inputs),
    });
    if namespaces.patches_root {
        let root = spec.root().and_then(|root| observed.addresses.get(&root.object.id()));
        let guard = root.map(|root| Patch::at(root.clone(), Edit::GuardNamespace(spec.namespace.clone())));
        steps.push(Step::Patch(guard.into_iter().collect()));
    }
    steps.extend(lift_protections(&protected, &inputs.record));
    steps.extend(redeploy(inputs));
    steps.push(Step::Look(Look::Nothing, Checkpoint::Applied { spec, asks_for_sync }));
    steps
}

/// Where the cluster will not have the policy, the Namespace is annotated, whoever has made it.
fn guard_namespace<'a>(policy: Vec<Put>, mut record: Record) -> Vec<Step<'a>> {
    let mut otherwise = Vec::new();
    if !policy.is_empty() {
        record.guard = Guard::Annotation;
        let annotation = Patch::at(NAMESPACES.named("", &record.namespace), Edit::DisablePruning);
        otherwise = vec![Step::Patch(vec![annotation]), Step::Record(record.clone().into())];
    }
    record.guard = Guard::Policy;
    vec![Step::Record(record.into()), Step::Guard { policy, otherwise }]
}

fn migrate<'a>(inputs: &Inputs) -> [Step<'a>; 2] {
    let changes = upgrade::crd_changes(inputs.spec, &inputs.record, inputs.observed);
    let crds = changes.into_iter().filter(|change| change.needs_migration()).map(|change| change.live);
    [Step::Begin("migrating stored objects"), Step::Migrate(crds.collect())]
}

fn in_stages<'a>(writes: Vec<Write<'a>>, inputs: &Inputs) -> Vec<Step<'a>> {
    let is_written = |live: &Live| writes.iter().any(|write| write.put.address.id() == live.id());
    let mut crds = Vec::new();
    for document in inputs.documents().filter(|it| it.object.is(kinds::CRD)) {
        if inputs.live_of(document).is_none_or(|live| is_written(live) || health::of(live) != Health::Ready) {
            crds.extend(inputs.observed.addresses.get(&document.object.id()).cloned());
        }
    }
    stages::apply(writes, crds)
}

/// The root is suspended by our own apply, and resumed only once its new source has been fetched.
fn while_holding<'a>(HeldRoot { hold, resume }: HeldRoot<'a>, others: Vec<Step<'a>>, inputs: &Inputs) -> Vec<Step<'a>> {
    let last_sync = Await::LastSyncsEnd(vec![hold.put.address.clone()]);
    let mut steps = vec![Step::Apply(vec![hold]), Step::Begin(AWAITING_SYNCS), Step::Await(last_sync)];
    steps.extend(others);
    steps.push(Step::Begin("waiting for the new source before the sync resumes"));
    if let Some(source) = inputs.spec.source().and_then(|it| inputs.observed.addresses.get(&it.object.id())) {
        steps.extend([Step::RequestSync(source.clone()), Step::Await(Await::Answer(source.clone()))]);
    }
    steps.push(Step::Apply(vec![resume]));
    steps
}

/// A drain that did not finish has protected these. Until a deployer that it deleted is gone, Flux may go through its
/// inventory again, and delete whatever is not protected.
fn lift_protections<'a>(protected: &[Live], record: &Record) -> Vec<Step<'a>> {
    if protected.is_empty() {
        return Vec::new();
    }
    let deleted = record.drain.draining.iter().map(|it| &it.deleted);
    vec![
        Step::Begin(AWAITING_DRAIN),
        Step::Await(Await::Deployers(deleted.filter(|id| names::deploys_workloads(id)).cloned().collect())),
        Step::patch(protected, &Edit::Undo),
    ]
}

/// Helm does not notice that a drain has deleted objects of a release, and no deployer can make one again before it has gone.
fn redeploy<'a>(Inputs { record, observed, .. }: &Inputs) -> Vec<Step<'a>> {
    if record.drain.bypassed.is_empty() {
        return Vec::new();
    }
    let own = record.drain.draining.iter().filter(|it| !names::deploys_workloads(&it.deleted));
    let deleted = own.filter_map(|it| it.inventory.iter().find(|reference| reference.id == it.deleted));
    vec![
        Step::Begin(AWAITING_DRAIN),
        Step::Await(Await::Deletions(deleted.cloned().collect())),
        Step::patch(record.drain.bypassed.iter().filter_map(|it| observed.live(&it.id)), &Edit::Redeploy),
    ]
}
