//! The record with which an install begins to write.

use super::inputs::Inputs;
use crate::{
    installation::{
        intent::Intent,
        ownership::Owner,
        record::{Entry, Phase, Record, Seen},
    },
    manifest::{Document, Role},
};

/// Each object is recorded before it is written, so that a write whose reply never comes is still cleaned up.
pub(super) fn of_install(inputs: &Inputs) -> Record {
    let (spec, mut record) = (inputs.spec, inputs.record.clone());
    record.cluster = inputs.observed.cluster.clone();
    record.version = spec.version.clone();
    record.is_in_git = spec.is_in_git;
    record.is_strict = spec.is_strict;
    record.is_moving = matches!(inputs.intent, Intent::Move { .. });
    record.drain.is_drained = false;
    record.was_recognised = false;
    record.phase = phase(inputs);
    inputs.handed_over().for_each(|document| record.put_handed_over(document));
    for document in inputs.documents() {
        match inputs.live_of(document) {
            Some(live) if inputs.needs_no_write(document, live) => record.put_applied(document, live),
            _ if record.entry(&document.object.id()).is_some() => {}
            _ => {
                let entry = Entry::unapplied(document.object.reference(), document.role, Seen::Missing);
                record.put(Entry { is_pending: true, ..entry });
            }
        }
    }
    record
}

fn phase(inputs: &Inputs) -> Phase {
    if inputs.intent.starts_afresh() {
        if has_flux_already(inputs) { Phase::TakingOver } else { Phase::Creating }
    } else if inputs.record.phase == Phase::Found {
        // Until the objects carry our mark, only this phase says that they are ours.
        Phase::Found
    } else {
        Phase::Changing
    }
}

/// Whether undoing a failed create would take away something that was there before it.
fn has_flux_already(inputs: &Inputs) -> bool {
    let observed = inputs.observed;
    let has_unshared_crds = observed.flux_crds().next().is_some() && observed.neighbours.is_empty();
    // What a failed create has left to this one is no older than that create.
    let is_taken_over = |document: &Document| match (document.role, inputs.live_of(document)) {
        (Role::Flux, _) | (_, None) => false,
        (Role::Extra | Role::Prerequisite, Some(live)) => inputs.owner_of(live) != Owner::OtherResource,
        (Role::Sync | Role::Credential, Some(_)) => true,
    };
    observed.controllers().next().is_some() || has_unshared_crds || inputs.documents().any(is_taken_over)
}
