//! Installing, inspecting and removing Flux. Every change goes one way: observe, decide, then act.
//!
//! `observe` makes every read that a decision needs. `plan` is pure, and turns a [`Spec`], a [`Record`] and what was
//! observed into hazards and either steps or a refusal. `execute` takes the steps, and is the only code that writes.
//! Each `preview_` function here is its namesake without that last part, so a plan cannot disagree with its apply.

mod describe;
mod execute;
mod fields;
mod import;
mod inventory;
mod marks;
mod observe;
mod observed;
mod overview;
mod ownership;
mod plan;
mod record;
mod spec;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub use import::{Imported, Proof, import};
pub use overview::Overview;
pub use plan::{Action, OnDestroy, OnNamespace, Refreshed, Removal, StaleSecrets, Staleness};
pub use record::{Foresight, Phase, Record};
pub use spec::{Knowledge, NeededSecret, Part, Spec, Unknown, Wait};

use crate::{
    cluster::{concurrently, resource::SECRETS},
    manifest::Object,
    operation::{Error, Notice, Operation},
};
use execute::Executor;
use observed::Observed;
use plan::{Decision, Destroy, Hazard, Refusal, Urgency};

const NAMESPACE_GRACE: Duration = Duration::from_secs(30);

/// Compares the cluster with the record. It writes nothing and needs no release.
pub async fn refresh(op: &Operation, record: &mut Record) -> Result<Refreshed, Error> {
    if !op.is_on(&record.cluster).await? {
        return Ok(Refreshed::OnAnotherCluster);
    }
    let observed = observe::for_refresh(&op.cluster, record).await?;
    let (refreshed, hazards) = plan::refresh(record, &observed);
    report(op, hazards);
    Ok(refreshed)
}

/// Gives those of `secrets` that an apply would write. Their values are compared in memory, and never digested.
pub async fn stale_secrets(op: &Operation, secrets: &[Object], record: &Record) -> Result<StaleSecrets, Error> {
    let is_elsewhere = op.cluster.identity().await? != record.cluster;
    let if_stale = |secret| async move {
        let live = if is_elsewhere { None } else { op.cluster.get(&SECRETS.of(secret)).await? };
        Ok::<_, Error>(plan::staleness(secret, live.as_ref(), record).map(|staleness| (secret.id(), staleness)))
    };
    Ok(concurrently(secrets.iter().map(if_stale)).await?.into_iter().flatten().collect())
}

/// Warns of what an update would cost, and of what would refuse it. Parts of `spec` may be unknown.
pub async fn preview_install(op: &Operation, spec: &Spec, record: &Record) -> Result<(), Error> {
    let observed = observe::for_install(&op.cluster, spec, record).await?;
    let Decision { hazards, steps } = plan::install(spec, record, &observed, Action::Update);
    report(op, hazards);
    // What is not known yet may well be what the checks miss.
    let is_certain = |refusal: &Refusal| spec.is_wholly_known() || matches!(refusal, Refusal::ProtectedFrom(_));
    let Some(refusal) = steps.err().filter(is_certain) else { return Ok(()) };
    match refusal.urgency() {
        Urgency::FailsThePlan => return Err(refusal.into()),
        Urgency::WarnsInThePlan => op.tell(refusal.as_forecast()),
        Urgency::WaitsForTheApply => {}
    }
    Ok(())
}

/// Creates or updates. A refusal leaves `record` as it was; from the first write on it tells the truth at every
/// moment, so the caller can store it whatever the outcome.
///
/// `commit` puts the manifests in Git, if they belong there. It is awaited after the checks, so that Flux never finds
/// in Git what the cluster could not take, and before the apply, or a running Flux would put the old revision back.
pub async fn install(
    op: &Operation,
    spec: &Spec,
    record: &mut Record,
    action: Action,
    commit: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let turn = take_turn(op).await?;
    op.begin("checking the cluster");
    if !record.is_blank() {
        op.is_on(&record.cluster).await?;
    }
    let observed = observe_after_departures(op, spec, record).await?;
    let Decision { hazards, steps } = plan::install(spec, record, &observed, action);
    let steps = steps?;
    report(op, hazards);

    let executor = Executor::new(op);
    let applied = executor.install(spec, steps, record, commit).await?;
    drop(turn);
    executor.finish_install(spec, applied, record).await
}

/// This needs no cluster, so that the plan of a destroy can fail before any other resource is destroyed.
pub fn check_unprotected(record: &Record, removal: Removal) -> Result<(), Error> {
    Ok(plan::check_unprotected(record, removal)?)
}

/// Warns of what a destroy would cost, and of what would refuse it. That is no error yet, because Terraform may first
/// destroy other resources that are in the way.
pub async fn preview_destroy(op: &Operation, record: &Record, removal: Removal) -> Result<(), Error> {
    let observed = observe::for_destroy(&op.cluster, record, removal).await?;
    let Decision { hazards, steps } = plan::destroy(record, &observed, removal);
    report(op, hazards);
    if let Err(refusal) = steps {
        op.tell(refusal.as_forecast());
    }
    Ok(())
}

/// `remove_files` takes the manifests out of Git, if they are there. It is awaited only once Flux is gone.
pub async fn destroy(
    op: &Operation,
    record: &mut Record,
    removal: Removal,
    remove_files: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let _turn = take_turn(op).await?;
    let observed = observe::for_destroy(&op.cluster, record, removal).await?;
    let Decision { hazards, steps } = plan::destroy(record, &observed, removal);
    let steps = steps?;
    report(op, hazards);
    match steps {
        Destroy::Nothing => Ok(()),
        Destroy::Uninstall(uninstall) => Executor::new(op).uninstall(*uninstall, observed, record, remove_files).await,
    }
}

/// A namespace that was deleted a moment ago, as by a destroy that was stopped, gets time to go. One that is still
/// there afterwards is refused by the planner.
async fn observe_after_departures(op: &Operation, spec: &Spec, record: &Record) -> Result<Observed, Error> {
    let observed = observe::for_install(&op.cluster, spec, record).await?;
    let departing = plan::departing_namespaces(spec, &observed);
    if departing.is_empty() {
        return Ok(observed);
    }
    op.begin("waiting for a deleted namespace to go");
    let departures = concurrently(departing.into_iter().map(|namespace| op.wait_until_gone(namespace)));
    if let Ok(result) = tokio::time::timeout(NAMESPACE_GRACE, departures).await {
        result?;
    }
    op.begin("checking the cluster");
    Ok(observe::for_install(&op.cluster, spec, record).await?)
}

fn report(op: &Operation, hazards: Vec<Hazard>) {
    hazards.into_iter().for_each(|hazard| op.tell(Notice::from(hazard)));
}

/// Installations on one cluster share its CRDs, so within a run they take turns to change it.
async fn take_turn(op: &Operation) -> Result<OwnedMutexGuard<()>, Error> {
    static TURNS: LazyLock<Mutex<HashMap<String, Arc<Mutex<()>>>>> = LazyLock::new(Mutex::default);
    let identity = op.cluster.identity().await?.to_owned();
    let turn = TURNS.lock().await.entry(identity).or_default().clone();
    if let Ok(guard) = turn.clone().try_lock_owned() {
        return Ok(guard);
    }
    op.begin("waiting for another resource to finish with this cluster");
    Ok(turn.lock_owned().await)
}
