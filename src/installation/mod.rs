//! Installing, inspecting and removing Flux. Every change goes one way: observe, decide, then act.
//!
//! `observe` makes every read that a decision needs. `plan` is pure, and turns a [`Goal`], a [`Record`] and what was
//! observed into hazards and either steps or a refusal. `interpreter` takes the steps in a `world`, and `real` is the only
//! code that writes. Each `preview_` function here judges as a run's looks do, so a plan cannot disagree with its apply.

pub mod day_zero;
mod describe;
mod edit;
mod fields;
mod files;
mod goal;
mod hazard;
mod import;
mod intent;
mod interpreter;
mod inventory;
mod leases;
mod managers;
mod marks;
mod observe;
mod observed;
mod overview;
mod ownership;
mod plan;
mod prerequisite;
mod progress;
mod real;
mod record;
mod refusal;
mod spec;
mod step;
mod summary;
mod world;

pub use files::{Files, Folder, Former, Wanted};
pub use goal::{DrainOptions, Goal, OnDestroy, OnNamespace, Removal};
pub use import::{Imported, Proof, import};
pub use intent::{Intent, Mishap};
pub use managers::is_declared;
pub use overview::Overview;
pub use plan::{Refreshed, StaleSecrets, Staleness};
pub use real::Repository;
pub use record::{Foresight, Record};
pub use spec::{Knowledge, NeededSecret, Part, Spec, Unknown, Wait};
pub use summary::Summary;

use crate::{
    cluster::{concurrently, resource::SECRETS},
    git,
    manifest::Object,
    operation::{Error, Notice, Operation},
};
use hazard::Hazard;
use observed::Git;
use plan::{Inputs, Planner};
use real::RealWorld;
use refusal::{Decision, Refusal, Urgency};

/// Creates, updates or removes, within the operation's limit. A refusal leaves `record` as it was; from the first write
/// on it tells the truth at every moment, so the caller can store it whatever the outcome.
pub async fn run(
    op: &Operation,
    goal: Goal<'_>,
    repository: Option<&Repository>,
    record: &mut Record,
) -> Result<(), Error> {
    let (namespace, is_removal) = (record.namespace.clone(), matches!(goal, Goal::Remove(..)));
    let world = RealWorld::new(op, &namespace, repository, if is_removal { "a destroy" } else { "an apply" });
    let work = async {
        if !is_removal && !record.is_blank() {
            op.is_on(&record.cluster).await?;
        }
        let intent = Intent::find(goal, record, op.cluster.identity().await?);
        interpreter::run(&world, Planner::new(goal, intent), record).await
    };
    world.run(Box::pin(work)).await
}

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
pub async fn preview_install(
    op: &Operation,
    spec: &Spec,
    repository: Option<&Repository>,
    record: &Record,
) -> Result<(), Error> {
    let mut observed = observe::for_install(&op.cluster, spec, record).await?;
    observed.git = as_fetched(spec, repository)?;
    let intent = Intent::find(Goal::Update(spec), record, &observed.cluster);
    let Decision { hazards, outcome } = plan::judge_install(&Inputs::new(spec, intent, record, &observed));
    report(op, hazards);
    // What is not known yet may well be what the checks miss.
    let is_certain = |refusal: &Refusal| spec.is_wholly_known() || matches!(refusal, Refusal::ProtectedFrom(_));
    let Some(refusal) = outcome.err().filter(is_certain) else { return Ok(()) };
    match refusal.urgency() {
        Urgency::FailsThePlan => return Err(refusal.into()),
        Urgency::WarnsInThePlan => op.tell(refusal.as_forecast()),
        Urgency::WaitsForTheApply => {}
    }
    Ok(())
}

/// What a commit would cost, as far as Git alone tells.
#[derive(Default)]
pub struct CommitPreview {
    pub warnings: Vec<Notice>,
    pub refusal: Option<Notice>,
}

/// This needs no cluster, so even the plan of a create can ask. `record` is blank for that.
pub fn preview_commit(
    spec: &Spec,
    repository: Option<&Repository>,
    record: &Record,
) -> Result<CommitPreview, git::Error> {
    let Some((files, git)) = spec.files.as_ref().zip(as_fetched(spec, repository)?) else {
        return Ok(CommitPreview::default());
    };
    let intent = Intent::find(Goal::Update(spec), record, &record.cluster);
    let Decision { hazards, outcome } = plan::judge_commit(spec, files, &git, intent, record);
    let warnings = hazards.into_iter().map(Notice::from).collect();
    Ok(CommitPreview { warnings, refusal: outcome.err().map(|refusal| refusal.notice()) })
}

/// Gives the intent of a delete, which does not depend on the cluster.
pub fn intent_of(removal: Removal, record: &Record) -> Intent {
    Intent::find(Goal::Remove(removal, None), record, &record.cluster)
}

/// This needs no cluster, so that the plan of a destroy can fail before any other resource is destroyed.
pub fn check_unprotected(record: &Record, removal: Removal) -> Result<(), Error> {
    Ok(plan::check_unprotected(removal, intent_of(removal, record), record)?)
}

/// This is all that a delete has to say when its intent is to hand over.
pub fn notice_of_successor(record: &Record) -> Notice {
    Hazard::HasSuccessor { namespace: record.namespace.clone() }.into()
}

/// Warns of what a destroy would cost, and of what would refuse it. That is no error yet, because Terraform may first
/// destroy other resources that are in the way.
pub async fn preview_destroy(op: &Operation, record: &Record, removal: Removal) -> Result<(), Error> {
    let intent = intent_of(removal, record);
    let observed = observe::for_removal(&op.cluster, record, removal.mode, plan::scan_for(removal, intent)).await?;
    let Decision { hazards, outcome } = plan::judge_uninstall(removal, intent, record, &observed);
    report(op, hazards);
    if let Err(refusal) = outcome {
        op.tell(refusal.as_forecast());
    }
    Ok(())
}

/// Reads the commit that the objects were built from.
fn as_fetched(spec: &Spec, repository: Option<&Repository>) -> Result<Option<Git>, git::Error> {
    let fetched = repository.and_then(|repository| repository.fetched.as_ref());
    fetched.zip(spec.files.as_ref()).map(|(snapshot, files)| observe::git(snapshot, files)).transpose()
}

fn report(op: &Operation, hazards: Vec<Hazard>) {
    hazards.into_iter().for_each(|hazard| op.tell(Notice::from(hazard)));
}
