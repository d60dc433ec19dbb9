//! Random histories of an installation, played against the planners and a model of the cluster. One that breaks a
//! promise is shrunk to its fewest steps.
//!
//! `cluster` and `flux` are the model. `observe`, `execute` and `terraform` stand in for the code around the planners,
//! and must follow it when it changes. `oracles` judges by what happened in the model, never by asking a planner.

mod cluster;
mod config;
mod execute;
mod flux;
mod observe;
mod oracles;
mod steps;
mod terraform;

use std::{cell::RefCell, collections::BTreeMap};

use crate::testing::check;
use terraform::Workspace;

/// Histories in which one of these never happened would prove little.
const OUTCOMES: [&str; 8] =
    ["applied", "refused", "stopped", "uninstalled", "drained", "left alone", "imported", "deleted after a warning"];

#[test]
fn no_history_breaks_a_promise() {
    let counts = RefCell::new(BTreeMap::new());
    check(100, steps::history(), |history| {
        let mut workspace = Workspace::new();
        history.into_iter().for_each(|step| workspace.take(step));
        let outcomes = workspace.outcomes.iter().copied().chain(["histories"]);
        outcomes.for_each(|outcome| *counts.borrow_mut().entry(outcome).or_insert(0) += 1);
    });
    let counts = counts.into_inner();
    println!("{counts:?}");
    assert!(OUTCOMES.iter().all(|outcome| counts.contains_key(outcome)), "{counts:?}");
}
