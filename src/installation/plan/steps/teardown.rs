//! Removing Flux, or part of it, in the one order that loses no workload and hangs no namespace: stop the controllers,
//! revoke their rights, remove Flux's finalizers, delete the CRDs, and then the leftovers.
//!
//! A live controller answers the deletion of a Kustomization or a HelmRelease by deleting its workloads, and puts back any
//! finalizer that we take off. A stopped one leaves its finalizers on for ever.

use std::time::Duration;

use super::{
    leftovers,
    planner::{Facts, Planned, Planner},
};
use crate::{
    cluster::{Address, Live, resource::ACCOUNTS},
    flux::names,
    installation::{
        goal::Goal,
        hazard::Hazard,
        observed::Observed,
        plan::loss::{
            controllers::{self, Stopping},
            extent::Extent,
            teardown::Teardown,
            uninstall, update,
        },
        record::Record,
        refusal::Refusal,
        step::{Await, Checkpoint, Deletion, Look, Rehearsal, Step},
    },
    manifest::text,
};

pub(super) const REHEARSING: &str = "rehearsing the removal";
/// The controllers may come back this often before we conclude that something else manages them.
const MOST_ROUNDS: usize = 3;
const POD_GRACE: Duration = Duration::from_secs(30);
/// The API server trusts a token for ten seconds after its account is gone.
const TOKEN_CACHE: Duration = Duration::from_secs(12);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) fn look<'a>() -> [Step<'a>; 2] {
    [Step::Begin("reading the cluster"), Step::Look(Look::Installation, Checkpoint::BeforeTeardown)]
}

pub(super) fn start<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    let (teardown, mut steps) = judge_again(planner, facts)?;
    steps.extend(round(planner, teardown, facts.observed));
    Ok(steps)
}

/// Removes what an update no longer asks for.
pub(super) fn prune<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    let (teardown, mut steps) = judge_again(planner, facts)?;
    steps.extend([Step::Begin(REHEARSING), Step::Rehearse(rehearsal(&teardown).into())]);
    if !teardown.policies.is_empty() {
        steps.extend(lift_policies(rehearsal(&teardown)));
    }
    steps.extend(round(planner, teardown, facts.observed));
    Ok(steps)
}

pub(super) fn rehearsal(teardown: &Teardown) -> Rehearsal {
    let leftovers = || teardown.leftovers.iter();
    let suspended = leftovers().filter(|it| it.keeps_its_workloads && names::deploys_workloads(&it.live.id()));
    Rehearsal {
        deleted: teardown.deleted().cloned().collect(),
        suspended: suspended.map(|leftover| leftover.live.clone()).collect(),
        finalizers: teardown.finalizers.clone(),
        named: teardown.crds.iter().chain(leftovers().map(|it| &it.live)).map(Live::address).collect(),
        policies: teardown.policies.clone(),
    }
}

pub(super) fn lift_policies<'a>(rehearsal: Rehearsal) -> [Step<'a>; 2] {
    [Step::Begin("deleting the admission policies of manifests"), Step::LiftPolicies(rehearsal.into())]
}

pub(super) fn round<'a>(planner: &mut Planner, teardown: Teardown, observed: &Observed) -> Vec<Step<'a>> {
    planner.rounds += 1;
    let revoke = [Step::Begin("revoking the controllers' rights"), Step::delete(teardown.rights, Deletion::Awaited)];
    if teardown.controllers.all().next().is_none() && teardown.finalizers.of_crds.is_empty() {
        return revoke.into_iter().chain(leftovers::delete(teardown.leftovers, observed)).collect();
    }
    let mut steps = vec![Step::Begin("stopping Flux's controllers")];
    steps.extend(stop(planner, teardown.controllers));
    steps.push(Step::Look(Look::Workloads, Checkpoint::Stopping { since: observed.time }));
    steps.extend(revoke);
    steps.push(Step::Look(Look::Surroundings(None), Checkpoint::RightsRevoked));
    steps
}

/// Deletes again whatever comes back, until the pods are gone or their grace is over.
pub(super) fn keep_stopping<'a>(planner: &mut Planner, since: Duration, facts: Facts) -> Planned<'a> {
    let (going, waited) = (still_there(planner, facts)?, facts.observed.time - since);
    let is_over = (going.pods.is_empty() && !going.is_standing()) || waited > POD_GRACE;
    let again = [pause(waited, &going), Step::Look(Look::Workloads, Checkpoint::Stopping { since })];
    let mut steps = stop(planner, going);
    if !is_over {
        steps.extend(again);
    }
    Ok(steps)
}

pub(super) fn after_revoking<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    if still_there(planner, facts)?.pods.is_empty() {
        remove_finalizers(planner, facts)
    } else {
        outwait_tokens(planner, facts.observed.time, facts)
    }
}

/// A pod that lingers, as on a dead node, is harmless once its account is gone and its token is no longer trusted.
pub(super) fn outwait_tokens<'a>(planner: &mut Planner, since: Duration, facts: Facts) -> Planned<'a> {
    let (going, waited) = (still_there(planner, facts)?, facts.observed.time - since);
    let go_on = Step::Look(Look::Surroundings(None), Checkpoint::BeforeFinalizers);
    let next = if going.pods.is_empty() {
        vec![go_on]
    } else if waited <= TOKEN_CACHE {
        vec![pause(waited, &going), Step::Look(Look::Workloads, Checkpoint::Lingering { since })]
    } else if going.pods.iter().all(|pod| pod.is_terminating()) {
        let accounts = going.pods.iter().map(|pod| account_of(pod).reference()).collect();
        vec![Step::Look(Look::Objects(accounts), Checkpoint::Lingered(going.pods.clone())), go_on]
    } else {
        return Err(keep_coming_back(facts.record));
    };
    Ok(stop(planner, going).into_iter().chain(next).collect())
}

pub(super) fn check_harmless<'a>(pods: &[Live], facts: Facts) -> Planned<'a> {
    match pods.iter().find(|pod| facts.observed.live(&account_of(pod).id()).is_some()) {
        Some(pod) => Err(Refusal::CannotStop { pod: pod.id(), account: account_of(pod).id() }),
        None => Ok(vec![Step::Tell(vec![Hazard::PodsLinger(pods.iter().map(|pod| pod.id()).collect())])]),
    }
}

pub(super) fn remove_finalizers<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    if still_there(planner, facts)?.is_standing() {
        return another_round(planner, facts.record);
    }
    let (teardown, mut steps) = judge_again(planner, facts)?;
    let neighbours = teardown.finalizers.never_in.clone();
    steps.extend([
        Step::Begin("removing Flux's finalizers"),
        Step::RemoveFinalizers(teardown.finalizers),
        Step::Look(Look::Surroundings(None), Checkpoint::BeforeCrds { neighbours }),
    ]);
    Ok(steps)
}

/// Deleting a CRD under a controller that has come back, or under a new neighbour, would delete workloads.
pub(super) fn delete_crds<'a>(planner: &mut Planner, neighbours: &[String], facts: Facts) -> Planned<'a> {
    if still_there(planner, facts)?.is_standing() || !facts.observed.neighbours.keys().eq(neighbours) {
        return another_round(planner, facts.record);
    }
    let (teardown, mut steps) = judge_again(planner, facts)?;
    let others_finalizers = teardown.others_finalizers.into_iter().map(|finalizer| finalizer.name).collect();
    steps.extend([Step::Begin("deleting Flux's CRDs"), Step::DeleteCrds { crds: teardown.crds, others_finalizers }]);
    if !teardown.leftovers.is_empty() {
        steps.extend([Step::Begin(leftovers::ACTIVITY), Step::Look(Look::Installation, Checkpoint::BeforeLeftovers)]);
    }
    Ok(steps)
}

pub(super) fn delete_leftovers<'a>(planner: &mut Planner, facts: Facts) -> Planned<'a> {
    let (teardown, mut steps) = judge_again(planner, facts)?;
    steps.extend(leftovers::delete(teardown.leftovers, facts.observed));
    Ok(steps)
}

/// Makes the checks of the first look. It gives the teardown as it is now, and the step that tells what is new in it.
fn judge_again<'a>(planner: &mut Planner, facts: Facts) -> Result<(Teardown, Vec<Step<'a>>), Refusal> {
    planner.check_still_ours(facts)?;
    let teardown = Teardown::new(&extent(planner, facts.record), planner.intent, facts.record, facts.observed);
    let hazards = match planner.goal {
        Goal::Create(_) | Goal::Update(_) | Goal::Prerequisite(_) => update::of_teardown(&teardown, facts.observed),
        Goal::Remove(removal, _) => uninstall::of_teardown(&teardown, removal, planner.intent, facts.observed),
    };
    Ok((teardown, vec![Step::Tell(planner.announced.check(hazards)?)]))
}

fn extent(planner: &Planner, record: &Record) -> Extent {
    match planner.goal {
        Goal::Create(spec) | Goal::Update(spec) => {
            let dropped: Vec<_> = record.objects.iter().filter(|entry| !spec.has(entry.id())).collect();
            Extent::dropped(&dropped, spec)
        }
        Goal::Remove(removal, _) => uninstall::extent(removal),
        Goal::Prerequisite(_) => unreachable!("no step of a prerequisite leads to a teardown"),
    }
}

fn still_there(planner: &Planner, facts: Facts) -> Result<Stopping, Refusal> {
    planner.check_still_ours(facts)?;
    Ok(controllers::to_stop(facts.observed, facts.record, &extent(planner, facts.record), &planner.stopped))
}

/// The garbage collector would delete the ReplicaSets and the pods itself, but it may be slow or stuck.
fn stop<'a>(planner: &mut Planner, going: Stopping) -> Vec<Step<'a>> {
    planner.stopped.extend(going.uids());
    let batches = [going.appliers, going.other_deployments, going.replica_sets, going.pods];
    batches.into_iter().map(|batch| Step::delete(batch, Deletion::Sent)).collect()
}

fn pause<'a>(waited: Duration, going: &Stopping) -> Step<'a> {
    let pods = going.pods.iter().map(Live::address).collect();
    Step::Await(Await::Pause((waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE), pods))
}

fn another_round<'a>(planner: &Planner, record: &Record) -> Planned<'a> {
    if planner.rounds < MOST_ROUNDS { Ok(look().into()) } else { Err(keep_coming_back(record)) }
}

fn keep_coming_back(record: &Record) -> Refusal {
    Refusal::ControllersKeepComingBack { namespace: record.namespace.clone() }
}

fn account_of(pod: &Live) -> Address {
    ACCOUNTS.named(pod.namespace(), text(&pod["spec"]["serviceAccountName"]))
}
