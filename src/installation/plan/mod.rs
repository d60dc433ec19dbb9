//! Deciding. Each planner is a pure function of what is asked, what is recorded and what was observed.

// With `.clippy.toml`, this makes a write to the cluster an error here that no `allow` can silence.
#![forbid(clippy::disallowed_methods)]

mod checks;
mod controllers;
mod destroy;
mod drain;
mod drift;
mod edits;
mod extent;
mod hazards;
mod install;
mod moves;
mod namespace_deletion;
mod namespaces;
mod protect;
mod refusal;
mod spare;
#[cfg(test)]
mod tests;
mod upgrade;

pub(super) use checks::{check_not_handed_over_since, check_overwrite, departing_namespaces};
pub(super) use controllers::{Stopping, to_stop};
pub(super) use destroy::{
    Deletion, Destroy, Finalizers, Leftover, Teardown, Uninstall, destroy, fate_of_workloads, teardown,
};
pub use destroy::{OnDestroy, Removal, check_unprotected};
pub(super) use drain::{Drain, Reason, Wave, drain};
pub use drift::{Refreshed, StaleSecrets, Staleness};
pub(super) use drift::{is_current, refresh, staleness};
pub(super) use edits::absorbing_additions;
pub(super) use extent::Extent;
pub(super) use hazards::{Count, Hazard, Workloads};
pub use install::Action;
pub(super) use install::{Install, Method, Write, install};
pub use namespace_deletion::OnNamespace;
pub(super) use namespace_deletion::{NamespaceDeletion, Obstacle};
pub(super) use namespaces::Namespaces;
pub(super) use protect::{Protection, of_namespace};
pub(super) use refusal::{Refusal, StoredAs, Urgency};
pub(super) use spare::Spared;
pub(super) use upgrade::{CrdChange, crd_changes};

/// The hazards hold even where the steps are refused, since the refusal may be gone by the time of the apply.
pub(super) struct Decision<Steps> {
    pub hazards: Vec<Hazard>,
    pub steps: Result<Steps, Refusal>,
}
