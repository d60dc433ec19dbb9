//! Whose an object is, and whose an installation is. A label or a name alone is no proof of either.

#![forbid(clippy::disallowed_methods)]

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    managers::is_helm,
    marks,
    observed::{Observed, Operator},
    record::{Entry, Phase, Record},
};
use crate::{
    cluster::FIELD_MANAGER,
    flux::{self, deployed, names},
    manifest::{Id, Object, Role, array, kinds, owned, text},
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
    if !marks::is_applied_by(live, &record.owner) {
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
    record.is_in_git && entry.role.is_fluxs() && parent.is_some_and(|it| it.role == Role::Sync)
}

/// Whether a Kustomization or a HelmRelease has applied the object, and has not been told to leave it since.
pub(super) fn is_deployed_by_flux(live: &Object) -> bool {
    // A manifest that was copied from a cluster brings these labels along, and then only we have set them.
    let is_labelled_by_flux = |deployer: Id| {
        let label = format!("{}/name", deployer.group);
        let owners = owned::owners_of(live, &["metadata", "labels", &label]);
        owners.is_empty() || owners.iter().any(|owner| owner.manager() != FIELD_MANAGER)
    };
    deployed::parents(live).any(is_labelled_by_flux) && !deployed::has_switch(live, names::NEVER_APPLY)
}

/// Whether the object was last installed by something other than this provider.
pub(super) fn has_other_installer(live: &Object) -> bool {
    marks::owner(live).is_none() || is_reinstalled_by_tool(live)
}

/// Whether the Flux CLI or Helm has installed a controller since we last applied it. That leaves our mark in place.
pub(super) fn is_reinstalled_by_tool(live: &Object) -> bool {
    live.is(kinds::DEPLOYMENT) && flux::controller_of(live).is_some() && is_installed_since(live, our_last_apply(live))
}

/// Whether the Flux CLI or Helm has installed any controller since our last apply. We never apply one that we do not
/// declare, so that one counts only if it is newer than the others, and not if it was there when we adopted them.
fn has_tool_taken_over(observed: &Observed, record: &Record) -> bool {
    let is_declared = |live: &Object| record.entry_of(live).is_some();
    let declared = observed.controllers().filter(|live| is_declared(live));
    let last_apply = declared.map(|live| our_last_apply(live)).max().unwrap_or_default();
    let mut reinstalled = observed.controllers().filter(|live| is_reinstalled_by_tool(live));
    reinstalled.any(|live| is_declared(live) || is_installed_since(live, last_apply))
}

/// These times are in UTC and of one length, so they sort as text. It is empty if we have never applied the object.
fn our_last_apply(live: &Object) -> &str {
    let managers = array(&live["metadata"]["managedFields"]);
    managers.iter().find(|entry| is_apply_by(entry, FIELD_MANAGER)).map_or("", |entry| text(&entry["time"]))
}

fn is_installed_since(live: &Object, time: &str) -> bool {
    let is_by_tool = |entry: &Value| is_apply_by(entry, "flux") || is_helm(text(&entry["manager"]));
    array(&live["metadata"]["managedFields"]).iter().any(|entry| is_by_tool(entry) && text(&entry["time"]) >= time)
}

fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply"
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
    if record.phase != Phase::Found && has_tool_taken_over(observed, record) {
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

/// Says who has taken the installation over since a removal began. `stopped` has the UIDs of what that has deleted.
///
/// A controller that has only come back, as from Git, is no sign of anyone's claim.
pub(super) fn claim_since(observed: &Observed, record: &Record, stopped: &BTreeSet<String>) -> Option<Claim> {
    if stopped.is_empty() || observed.operator == Operator::Here {
        return Some(claim(observed, record)).filter(|claim| !matches!(claim, Claim::Ours | Claim::Nobody));
    }
    let newcomers: Vec<_> = observed.controllers().filter(|live| !stopped.contains(live.meta("uid"))).collect();
    if newcomers.iter().any(|live| owner_of(live, record) == Owner::OtherResource) {
        Some(Claim::OtherResource)
    } else if newcomers.iter().any(|live| is_reinstalled_by_tool(live)) {
        Some(Claim::OtherTool)
    } else {
        None
    }
}

/// Whether another resource was the last to write the inventory.
pub(super) fn is_held_by_another(inventory: &Object, record: &Record) -> bool {
    marks::owner(inventory).is_some_and(|mark| !record.has_mark(mark))
}
