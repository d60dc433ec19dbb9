//! What one call of a run must know of another, by resource ID.

use std::{
    collections::HashSet,
    sync::{MutexGuard, PoisonError},
};

use super::Flux;
use crate::{
    installation::Phase,
    ssh::{self, Host},
    terraform::{Call, Stored, Value},
};

#[derive(Default)]
pub(super) struct Notes {
    planned_creates: HashSet<(&'static str, String)>,
    failed_creates: HashSet<String>,
    replaceable: HashSet<String>,
    known_hosts: Vec<String>,
}

fn notes(call: &Call<Flux>) -> MutexGuard<'_, Notes> {
    call.provider.notes.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The CLI plans a tainted resource as if it were new, even on the way to a destroy. Only its refresh tells us.
pub(super) fn note_phase(call: &Call<Flux>, state: &Value, phase: Phase) {
    let id = state.get("id").as_str().filter(|_| phase == Phase::Creating);
    notes(call).failed_creates.extend(id.map(String::from));
}

pub(super) fn is_failed_create(call: &Call<Flux>, planned: &Value) -> bool {
    planned.get("id").as_str().is_some_and(|id| notes(call).failed_creates.contains(id))
}

/// The CLI plans the second half of a replacement as a create, after it has shown us the installation that goes.
pub(super) fn note_replaceable(call: &Call<Flux>, resource: &Value) {
    notes(call).replaceable.extend(resource.get("id").as_str().map(String::from));
}

/// Whether an installation may be destroyed before the planned create begins.
pub(super) fn may_replace(call: &Call<Flux>, planned: &Value) -> bool {
    planned.get("id").as_str().is_some_and(|id| notes(call).replaceable.contains(id))
}

/// A resource that is renamed without `moved` is planned as a destroy and an unrelated create. Uninstalling in
/// between would cost the user's Flux objects, so the create is noted here for the destroy to find.
pub(super) fn note_planned_create(call: &Call<Flux>, thing: &'static str, planned: &Value) {
    notes(call).planned_creates.extend(planned.get("id").as_str().map(|id| (thing, id.to_owned())));
}

pub(super) fn has_successor(call: &Call<Flux>, thing: &'static str, stored: &Stored) -> bool {
    stored.state.get("id").as_str().is_some_and(|id| notes(call).planned_creates.contains(&(thing, id.to_owned())))
}

/// The create of a replacement has no state, and the delete before it has removed the Secret that pinned the host.
pub(super) fn note_known_hosts(call: &Call<Flux>, known_hosts: &str) {
    notes(call).known_hosts.push(known_hosts.to_owned());
}

/// Gives the first of a resource's own texts that pins the host, or else one that this run has come across.
pub(super) fn known_hosts(call: &Call<Flux>, host: &Host, own: &[&str]) -> Option<String> {
    let notes = notes(call);
    let mut texts = own.iter().copied().chain(notes.known_hosts.iter().map(String::as_str));
    texts.find(|text| ssh::mentions(text, host)).map(String::from)
}
