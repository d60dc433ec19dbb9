//! What one call of a run must know of another, by resource ID.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    ssh::{self, Host},
    terraform::{Stored, Value},
};

#[derive(Default)]
pub(super) struct Notes(Mutex<Noted>);

#[derive(Default)]
struct Noted {
    planned_creates: HashSet<(&'static str, String)>,
    failed_creates: HashSet<String>,
    replaceable: HashSet<String>,
    known_hosts: Vec<String>,
    /// A prerequisite on each of these clusters waits for a HelmRelease.
    handovers_to_helm: HashSet<String>,
}

impl Notes {
    /// The CLI plans a tainted resource as if it were new, even on the way to a destroy. Only its refresh tells us.
    pub(super) fn note_failed_create(&self, state: &Value) {
        self.noted().failed_creates.extend(state.get("id").as_str().map(String::from));
    }

    pub(super) fn is_failed_create(&self, planned: &Value) -> bool {
        planned.get("id").as_str().is_some_and(|id| self.noted().failed_creates.contains(id))
    }

    /// The CLI plans the second half of a replacement as a create, after it has shown us the installation that goes.
    pub(super) fn note_replaceable(&self, resource: &Value) {
        self.noted().replaceable.extend(resource.get("id").as_str().map(String::from));
    }

    /// Whether an installation may be destroyed before the planned create begins.
    pub(super) fn may_replace(&self, planned: &Value) -> bool {
        planned.get("id").as_str().is_some_and(|id| self.noted().replaceable.contains(id))
    }

    /// A resource that is renamed without `moved` is planned as a destroy and an unrelated create. Uninstalling in
    /// between would cost the user's Flux objects, so the create is noted here for the destroy to find.
    pub(super) fn note_planned_create(&self, thing: &'static str, planned: &Value) {
        self.noted().planned_creates.extend(planned.get("id").as_str().map(|id| (thing, id.to_owned())));
    }

    pub(super) fn has_successor(&self, thing: &'static str, stored: &Stored) -> bool {
        stored.state.get("id").as_str().is_some_and(|id| self.noted().planned_creates.contains(&(thing, id.to_owned())))
    }

    /// The create of a replacement has no state, and the delete before it has removed the Secret that pinned the host.
    pub(super) fn note_known_hosts(&self, known_hosts: &str) {
        self.noted().known_hosts.push(known_hosts.to_owned());
    }

    /// Gives the first of a resource's own texts that pins the host, or else one that this run has come across.
    pub(super) fn known_hosts(&self, host: &Host, own: &[&str]) -> Option<String> {
        let noted = self.noted();
        let mut texts = own.iter().copied().chain(noted.known_hosts.iter().map(String::as_str));
        texts.find(|text| ssh::mentions(text, host)).map(String::from)
    }

    /// A prerequisite comes before Flux, so only the plan of that Flux can tell whether it is new enough.
    pub(super) fn note_handover_to_helm(&self, prerequisite: &Value) {
        self.noted().handovers_to_helm.insert(cluster_of(prerequisite));
    }

    pub(super) fn has_handover_to_helm(&self, planned: &Value) -> bool {
        self.noted().handovers_to_helm.contains(&cluster_of(planned))
    }

    fn noted(&self) -> MutexGuard<'_, Noted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn cluster_of(resource: &Value) -> String {
    resource.get("cluster").as_str().unwrap_or_default().to_owned()
}
