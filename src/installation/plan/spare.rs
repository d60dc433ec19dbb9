//! The user's own objects that a teardown leaves, though this resource has made them.

use super::{Extent, Teardown};
use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::{Record, marks, observed::Observed, ownership},
    manifest::{Object, Role, kinds},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    DeployedByFlux,
    /// It has Flux's or Helm's switch against pruning.
    Protected,
    /// It is a CRD, and would take along objects that the teardown does not delete.
    InUse,
    /// Flux is uninstalled only to be installed again, which is no reason to stop a workload.
    ForTheNextCreate,
}

pub(super) fn reason(live: &Live, role: Role, record: &Record, extent: &Extent) -> Option<Spared> {
    if role.is_fluxs() {
        return None;
    }
    if ownership::is_deployed_by_flux(live) {
        Some(Spared::DeployedByFlux)
    } else if is_protected(live) {
        Some(Spared::Protected)
    } else if role == Role::Extra && !matches!(extent, Extent::Dropped { .. }) && is_taken_up_again(live, record) {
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

/// Takes each CRD of `manifests` out of the teardown that has, or may have, an object which would not go otherwise.
pub(super) fn crds_in_use(plan: &mut Teardown, observed: &Observed) {
    let is_in_use = |crd: &&Live| {
        let going = plan.deleted().filter(|live| live.is_defined_by(crd)).count() as u64;
        match observed.counts.get(crd.name()) {
            Some(count) => *count > going,
            // One that the API server has never accepted cannot be listed, and has no objects.
            None => crd.condition("Established").is_some_and(|it| it["status"] == "True"),
        }
    };
    let crds = plan.leftovers.iter().map(|leftover| &leftover.live).filter(|live| live.is(kinds::CRD));
    let in_use: Vec<_> = crds.filter(is_in_use).map(|crd| crd.id()).collect();
    plan.leftovers.retain(|leftover| !in_use.contains(&leftover.live.id()));
    plan.spared.extend(in_use.into_iter().map(|id| (id, Spared::InUse)));
}

/// An admission policy could refuse the teardown, and one of Flux's own kinds would keep its finalizer.
fn is_taken_up_again(live: &Live, record: &Record) -> bool {
    let id = live.id();
    let is_dropped = record.entry_of(live).is_some_and(|it| record.foresight.dropped.contains(&it.id().to_string()));
    record.is_followed_by_create()
        && !is_dropped
        && !kinds::is_admission_policy(&id)
        && !names::is_flux_group(&id.group)
}
