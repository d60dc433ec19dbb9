//! What the resources that own an installation have in common: its record, and handing it on within one run.

use std::collections::BTreeSet;

use super::{Flux, notes, run, timeouts::Action};
use crate::{
    bootstrap::{self, Desired, OnDestroy, Record, Standing},
    flux::names::DEFAULT_NAMESPACE,
    manifest::Id,
    operation,
    terraform::{Call, Diagnostic, Failure, Stored, Value},
};

pub(super) fn record(stored: &Stored) -> Result<Record, Diagnostic> {
    let namespace = stored.state.get("namespace").as_str().filter(|it| !it.is_empty());
    Record::from_bytes(&stored.private, namespace.unwrap_or(DEFAULT_NAMESPACE))
        .map_err(|problem| Diagnostic::error("Cannot open the resource's state", problem))
}

/// With `version = ""`, state cannot say which version that came to mean.
pub(super) fn installed_version<'a>(state: &'a Value, record: &'a Record) -> Option<&'a str> {
    state.get("version").as_str().filter(|text| !text.is_empty()).or(record.version.as_deref())
}

pub(super) fn plan_objects(planned: &mut Value, desired: &Desired) {
    planned.set("objects", Value::map(desired.digests()));
    planned.set("images", Value::map(desired.images()));
}

/// Nothing is known of these Secrets until they are written.
pub(super) fn plan_rewrites(planned: &mut Value, rewritten: &BTreeSet<Id>) {
    let mut objects = planned.get("objects").clone();
    rewritten.iter().for_each(|id| objects.set(&id.to_string(), Value::Unknown));
    planned.set("objects", objects);
}

pub(super) fn store(mut state: Value, record: &Record) -> Stored {
    state.set("objects", Value::map(record.digests()));
    state.set("images", Value::map(record.images()));
    Stored { state, private: record.to_bytes() }
}

/// What an apply leaves in state. `immediate` names the arguments that take effect even if it failed.
pub(super) fn outcome(
    result: Result<(), operation::Error>,
    prior: Option<Stored>,
    planned: Value,
    record: &Record,
    immediate: &[&str],
) -> Result<Stored, Failure> {
    let Err(error) = result else { return Ok(store(planned, record)) };
    let left = match prior {
        // The old arguments stay, so that the next plan still has the change to finish.
        Some(Stored { mut state, .. }) => {
            immediate.iter().for_each(|name| state.set(name, planned.get(name).clone()));
            Some(state)
        }
        // What a failed create returns is destroyed by the next apply, which must not befall an older Flux.
        None => (record.standing == Standing::Creating).then_some(planned),
    };
    Err(Failure { error: error.into(), left: left.map(|state| store(state, record).into()) })
}

/// `mode` is nothing for a destroy that touches nothing.
pub(super) async fn plan_delete(
    call: &Call<Flux>,
    stored: &mut Stored,
    mode: Option<OnDestroy>,
) -> Result<(), Diagnostic> {
    let mut record = record(stored)?;
    record.has_successor = notes::has_successor(call, "Flux", stored);
    if record.has_successor {
        warn_of_successor(call, &record);
        stored.private = record.to_bytes();
    } else if let Some(mode) = mode
        && let Some(op) = run::operation(call, &stored.state, Action::Read)?
        // Only a courtesy: the destroy itself meets the same fault, and knows what to make of it.
        && let Err(error) = op.run(bootstrap::preview_destroy(&op, &record, mode)).await
    {
        call.report.add(Diagnostic::warning("Cannot tell what the destroy would remove", error));
    }
    Ok(())
}

/// False if the installation was left to someone else, or its cluster was forgotten.
pub(super) async fn delete(call: &Call<Flux>, stored: &mut Stored, mode: OnDestroy) -> Result<bool, Diagnostic> {
    let (op, mut record) = (run::required_operation(call, &stored.state, Action::Delete)?, record(stored)?);
    let uninstall = async {
        if record.has_successor || notes::has_successor(call, "Flux", stored) {
            warn_of_successor(call, &record);
            return Ok(false);
        }
        bootstrap::uninstall(&op, &mut record, mode).await
    };
    let result = op.run(uninstall).await;
    stored.private = record.to_bytes();
    Ok(run::unless_forgotten(call, result)? == Some(true))
}

fn warn_of_successor(call: &Call<Flux>, record: &Record) {
    let detail = format!(
        "Another resource in this run installs Flux in {}, so this one is only removed from state. \
         A `moved` block says the same more plainly.",
        record.namespace
    );
    call.report.add(Diagnostic::warning("Flux is handed over, not uninstalled", detail));
}
