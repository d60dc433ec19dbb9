//! The apply of a create or an update.

use super::{
    front::{BUILDING, Front, PROTECTION, is_protected, shaping},
    state::{open, recognise, store, store_as_planned},
};
use crate::{
    installation::{self, Goal, Mishap, Record},
    provider::{configured::Flux, run, timeouts::Action, unbuilt::Unbuilt},
    terraform::{Call, Change, Diagnostic, Failure, Stored, Value},
};

pub(super) async fn apply<F: Front>(call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
    let Change { prior, config, mut planned } = change;
    // A create has no private state, and so opens as a blank record.
    let mut record = open(&prior.clone().unwrap_or(Stored { state: planned.clone(), private: Vec::new() }))?;
    let before = prior.map_or(Value::Null, |prior| prior.state);
    if record.is_complete() && before.entries_but(F::IMMEDIATE).eq(planned.entries_but(F::IMMEDIATE)) {
        return Ok(store_as_planned(planned, &record));
    }
    planned.set("repairs", Value::Null);
    match install::<F>(call, &config, &before, &mut planned, &mut record).await {
        Ok(()) => Ok(store_as_planned(planned, &record)),
        Err(error) => Err(Failure { error, left: left_in_state::<F>(before, planned, &record).map(Box::new) }),
    }
}

async fn install<F: Front>(
    call: &Call<Flux>,
    config: &Value,
    before: &Value,
    planned: &mut Value,
    record: &mut Record,
) -> Result<(), Diagnostic> {
    let op = run::required_operation(call, planned, if before.is_null() { Action::Create } else { Action::Update })?;
    F::recall_host_keys(call, &op, planned, record).await?;
    let built = op.limit.bound(F::build(call, config, before, record)).await;
    let mut built =
        built.map_err(|cutoff| op.limit.describe(cutoff, BUILDING, ""))?.map_err(Unbuilt::into_diagnostic)?;
    built.spec.is_protected = is_protected(before, config);
    if let Some(error) = built.fetch_error {
        return Err(error);
    }
    if planned.get("source_sha256").as_str().is_some_and(|planned| Some(planned) != built.source_sha256.as_deref()) {
        return Err(Diagnostic::error("The source has changed since the plan", "manifests_source: plan again."));
    }
    if let Some(repository) = &built.repository {
        record.known_hosts = repository.branch.known_hosts().to_owned();
    }
    // A plan that could not build left these open.
    built.describe_sources(planned);
    if *planned.get("version") == Value::Unknown {
        planned.set("version", built.version.as_ref().map(ToString::to_string));
    }

    let mut goal = Goal::Create(&built.spec);
    if !before.is_null() {
        op.run(recognise::<F>(&op, before, record)).await?;
        goal = Goal::Update(&built.spec);
    }
    Ok(Box::pin(installation::run(&op, goal, built.repository.as_ref(), record)).await?)
}

/// Gives what a failed apply leaves in state.
fn left_in_state<F: Front>(mut before: Value, planned: Value, record: &Record) -> Option<Stored> {
    if before.is_null() {
        // What a failed create returns is destroyed by the next apply, which must not befall an older Flux.
        return (Mishap::of(record) == Some(Mishap::FailedCreate)).then(|| store(planned, record));
    }
    // An apply that only turns the protection off must do so even if it fails, or a broken Flux could never be removed.
    let stays_protected = is_protected(&before, &planned) && !shaping::<F>(&before).eq(shaping::<F>(&planned));
    // The old arguments stay, so that the next plan still has the change to finish.
    F::IMMEDIATE.iter().for_each(|name| before.set(name, planned.get(name).clone()));
    if stays_protected {
        before.set(PROTECTION, true);
    }
    Some(store(before, record))
}
