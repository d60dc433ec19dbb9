//! Deciding. All here is a pure function of what is asked, what is recorded and what was observed.
//!
//! `loss` finds all that a run may delete or lose, `checks` what refuses an install, and `steps` puts a run in order.
//! `handover` and `prerequisite` decide for what runs before Flux, of which nothing is ever deleted.

// With `.clippy.toml`, this makes a write to the cluster an error here that no `allow` can silence.
#![forbid(clippy::disallowed_methods)]

mod checks;
mod current;
mod drift;
mod edits;
mod handover;
mod inputs;
mod install;
mod loss;
mod namespaces;
mod next_record;
mod prerequisite;
mod protect;
mod steps;
#[cfg(test)]
mod tests;
mod upgrade;
mod writes;

pub use current::{StaleSecrets, Staleness};
pub(super) use current::{is_current, staleness};
pub use drift::Refreshed;
pub(super) use drift::refresh;
pub use handover::Holdings;
pub(super) use handover::refresh as refresh_prerequisite;
pub(super) use inputs::Inputs;
pub(super) use install::{judge_commit, judge_install};
pub(super) use loss::uninstall::{check_unprotected, judge_uninstall, scan_for};
pub(super) use prerequisite::{check_flux, judge_prerequisite};
pub(super) use steps::{Facts, Planner, Replies};
pub(super) use upgrade::{CrdChange, crd_changes};
