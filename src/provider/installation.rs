//! What the resources that own an installation have in common: its record, and handing it on within one run.

use std::{
    collections::HashSet,
    sync::{MutexGuard, PoisonError},
};

use super::Flux;
use crate::{
    bootstrap::Record,
    terraform::{Call, Diagnostic, Stored, Value},
};

/// What one call of a run must know of another, by resource ID.
#[derive(Default)]
pub(super) struct Notes {
    planned_creates: HashSet<(&'static str, String)>,
    failed_creates: HashSet<String>,
}

fn notes(call: &Call<Flux>) -> MutexGuard<'_, Notes> {
    call.provider.notes.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The CLI plans a tainted resource as if it were new, even on the way to a destroy. Only its refresh tells us.
pub(super) fn note_failed_create(call: &Call<Flux>, state: &Value) {
    notes(call).failed_creates.extend(state.get("id").as_str().map(String::from));
}

pub(super) fn is_failed_create(call: &Call<Flux>, planned: &Value) -> bool {
    planned.get("id").as_str().is_some_and(|id| notes(call).failed_creates.contains(id))
}

pub(super) fn record(stored: &Stored) -> Result<Record, Diagnostic> {
    let namespace = stored.state.get("namespace").as_str().filter(|it| !it.is_empty());
    Record::from_bytes(&stored.private, namespace.unwrap_or(crate::flux::names::DEFAULT_NAMESPACE))
        .map_err(|problem| Diagnostic::error("Cannot open the resource's state", problem))
}

/// A resource that is renamed without `moved` is planned as a destroy and an unrelated create. Uninstalling in
/// between would cost the user's Flux objects, so the create is noted here for the destroy to find.
pub(super) fn note_planned_create(call: &Call<Flux>, thing: &'static str, planned: &Value) {
    notes(call).planned_creates.extend(planned.get("id").as_str().map(|id| (thing, id.to_owned())));
}

pub(super) fn has_successor(call: &Call<Flux>, thing: &'static str, stored: &Stored) -> bool {
    stored.state.get("id").as_str().is_some_and(|id| notes(call).planned_creates.contains(&(thing, id.to_owned())))
}

pub(super) fn warn_of_successor(call: &Call<Flux>, record: &Record) {
    let detail = format!(
        "Another resource in this run installs Flux in {}, so this one is only removed from state. \
         A `moved` block says the same more plainly.",
        record.namespace
    );
    call.report.add(Diagnostic::warning("Flux is handed over, not uninstalled", detail));
}
