//! The user's own objects that a teardown leaves, though this resource has made them.

use super::extent::Extent;
use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::{hazard::Spared, intent::Intent, marks, observed::Observed, ownership, record::Record},
    manifest::{Object, Role, kinds},
};

pub(super) fn reason(live: &Live, role: Role, extent: &Extent, intent: Intent, record: &Record) -> Option<Spared> {
    if role.is_fluxs() {
        return None;
    }
    if ownership::is_deployed_by_flux(live) {
        Some(Spared::DeployedByFlux)
    } else if is_protected(live) {
        Some(Spared::Protected)
    } else if role == Role::Extra
        && !matches!(extent, Extent::Dropped { .. })
        && is_taken_up_again(live, intent, record)
    {
        Some(Spared::ForTheNextCreate)
    } else {
        None
    }
}

/// The switch that a drain has set does not count, since that is only for Flux and only until the drain ends.
pub(super) fn is_protected(live: &Object) -> bool {
    let has_prune_disabled = deployed::has_switch(live, names::NEVER_PRUNE) && !marks::is_protected_by_us(live);
    has_prune_disabled || deployed::has_switch(live, deployed::HELM_KEEPS)
}

/// Whether a CRD of `manifests` has, or may have, more objects than those that are `going` anyway.
pub fn is_in_use(crd: &Live, going: usize, observed: &Observed) -> bool {
    match observed.counts.get(crd.name()) {
        Some(count) => *count > going as u64,
        // One that the API server has never accepted cannot be listed, and has no objects.
        None => crd.condition("Established").is_some_and(|it| it["status"] == "True"),
    }
}

/// An admission policy could refuse the teardown, and one of Flux's own kinds would keep its finalizer.
fn is_taken_up_again(live: &Live, intent: Intent, record: &Record) -> bool {
    let id = live.id();
    let is_dropped = record.entry_of(live).is_some_and(|it| record.foresight.dropped.contains(&it.id().to_string()));
    intent.is_followed_by_create()
        && !is_dropped
        && !kinds::is_admission_policy(&id)
        && !names::is_flux_group(&id.group)
}
