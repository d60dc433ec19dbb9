//! What the resources that own an installation have in common: its record, and handing it on within one run.

use std::sync::PoisonError;

use super::Flux;
use crate::{
    bootstrap::Record,
    terraform::{Call, Diagnostic, Stored},
};

pub(super) fn record(stored: &Stored) -> Result<Record, Diagnostic> {
    let namespace = stored.state.get("namespace").as_str().filter(|it| !it.is_empty());
    Record::from_bytes(&stored.private, namespace.unwrap_or(crate::flux::names::DEFAULT_NAMESPACE))
        .map_err(|problem| Diagnostic::error("Cannot open the resource's state", problem))
}

/// A resource that is renamed without `moved` is planned as a destroy and an unrelated create. Uninstalling in
/// between would cost the user's Flux objects, so the create is noted here for the destroy to find.
pub(super) fn note_planned_install(call: &Call<Flux>, id: &str) {
    call.provider.planned_installs.lock().unwrap_or_else(PoisonError::into_inner).insert(id.to_owned());
}

pub(super) fn has_successor(call: &Call<Flux>, stored: &Stored) -> bool {
    let planned = call.provider.planned_installs.lock().unwrap_or_else(PoisonError::into_inner);
    stored.state.get("id").as_str().is_some_and(|id| planned.contains(id))
}

pub(super) fn warn_of_successor(call: &Call<Flux>, record: &Record) {
    let detail = format!(
        "Another resource in this run installs Flux in {}, so this one is only removed from state. \
         A `moved` block says the same more plainly.",
        record.namespace
    );
    call.report.add(Diagnostic::warning("Flux is handed over, not uninstalled", detail));
}
