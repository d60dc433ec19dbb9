//! Whose an object is, and whose an installation is. A label or a name alone is no proof of either.

#![forbid(clippy::disallowed_methods)]

use serde_json::Value;

use super::{
    Phase, Record, marks,
    observed::{Observed, Operator},
    record::Entry,
};
use crate::{
    cluster::FIELD_MANAGER,
    flux::{self, names},
    manifest::{Object, Role, array, kinds, text},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    /// We made it, or an import recorded it. Only such an object is ours to delete.
    Us,
    /// We may write it but never delete it. It is a user's object in Git that Flux now deploys, or a Secret that came
    /// with another provider's state and has no mark yet.
    Shared,
    /// Another resource of this provider made it, for the Flux in the same namespace.
    OtherResource,
    Stranger,
}

pub(super) fn owner_of(live: &Object, record: &Record) -> Owner {
    let entry = record.entry_of(live);
    if is_reinstalled_by_tool(live) && record.phase != Phase::Found {
        return Owner::Stranger;
    }
    match (marks::owner(live), entry) {
        (Some(mark), Some(entry)) if record.has_mark(mark) && record.is_left_to_flux(entry) => Owner::Shared,
        (Some(mark), Some(_)) if record.has_mark(mark) => Owner::Us,
        (Some(mark), None) if mark == record.owner => owner_of_unrecorded(live, record),
        (Some(mark), _) if mark.split('/').next() == Some(&record.namespace) => Owner::OtherResource,
        (None, Some(entry)) if is_imported(entry, record) && live.is(kinds::SECRET) => Owner::Shared,
        (None, Some(entry)) if is_imported(entry, record) || is_from_our_commit(live, entry, record) => Owner::Us,
        _ => Owner::Stranger,
    }
}

/// Judges an object that has our mark though no record lists it.
fn owner_of_unrecorded(live: &Object, record: &Record) -> Owner {
    if !marks::is_applied_by(live, record) {
        Owner::Stranger
    } else if names::kustomization_of(live).is_some() {
        Owner::Shared
    } else {
        Owner::Us
    }
}

fn is_imported(entry: &Entry, record: &Record) -> bool {
    record.phase == Phase::Found && entry.is_imported()
}

/// When one of its own parts is deleted, a Flux that manages itself makes it again from Git, where it has no mark.
fn is_from_our_commit(live: &Object, entry: &Entry, record: &Record) -> bool {
    let parent = names::kustomization_of(live).and_then(|parent| record.entry(&parent.id));
    record.is_in_git && matches!(entry.role, Role::Flux | Role::Sync) && parent.is_some_and(|it| it.role == Role::Sync)
}

/// Whether the Flux CLI or Helm has installed a controller since we last applied it. That leaves our mark in place.
pub(super) fn is_reinstalled_by_tool(live: &Object) -> bool {
    let managers = array(&live["metadata"]["managedFields"]);
    let is_apply_by = |entry: &Value, manager: &str| entry["manager"] == manager && entry["operation"] == "Apply";
    // These times are in UTC and of one length, so they sort as text.
    let ours = managers.iter().find(|entry| is_apply_by(entry, FIELD_MANAGER)).map_or("", |entry| text(&entry["time"]));
    let is_by_tool = |entry: &Value| is_apply_by(entry, "flux") || entry["manager"] == "helm";
    live.is(kinds::DEPLOYMENT)
        && flux::controller_of(live).is_some()
        && managers.iter().any(|entry| is_by_tool(entry) && text(&entry["time"]) >= ours)
}

/// Who has the Flux in our namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// No controller is there, and no other resource is installing any.
    Nobody,
    Ours,
    OtherResource,
    OtherTool,
    Operator,
}

pub(super) fn claim(observed: &Observed, record: &Record) -> Claim {
    if observed.operator == Operator::Here {
        return Claim::Operator;
    }
    if record.phase != Phase::Found && observed.controllers().any(|live| is_reinstalled_by_tool(live)) {
        return Claim::OtherTool;
    }
    // A resource that takes over leaves our mark on any controller that it does not declare.
    let last_claim =
        observed.inventory_secret().filter(|it| is_held_by_another(it, record)).and_then(|it| marks::owner(it));
    if last_claim.is_some() && observed.controllers().any(|live| marks::owner(live) == last_claim) {
        return Claim::OtherResource;
    }
    let owners: Vec<_> = observed.controllers().map(|live| owner_of(live, record)).collect();
    if owners.contains(&Owner::Us) {
        Claim::Ours
    } else if owners.contains(&Owner::OtherResource) {
        Claim::OtherResource
    } else if !owners.is_empty() {
        Claim::OtherTool
    } else if last_claim.is_some() {
        Claim::OtherResource
    } else {
        Claim::Nobody
    }
}

/// Whether another resource was the last to write the inventory.
pub(super) fn is_held_by_another(inventory: &Object, record: &Record) -> bool {
    marks::owner(inventory).is_some_and(|mark| !record.has_mark(mark))
}
