//! Random histories of an installation, played by the real planner and interpreter in a model of the cluster. One that
//! breaks a promise is shrunk to its fewest steps.
//!
//! `cluster` and `flux` are the model, and `world` and `observe` are how a run reaches it. `terraform` stands in for the
//! CLI and `provider`. `oracles` judges by what happened in the model, never by asking the planner.

mod cluster;
mod config;
mod controllers;
mod events;
mod flux;
mod layouts;
mod observe;
mod oracles;
mod prerequisite;
mod steps;
mod terraform;
mod world;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

use crate::testing::check;
use steps::Step;
use terraform::Workspace;
use world::Fault;

/// Histories in which one of these never happened would prove little.
const OUTCOMES: [&str; 9] = [
    "applied",
    "refused",
    "stopped",
    "uninstalled",
    "drained",
    "left alone",
    "imported",
    "deleted after a warning",
    "intervened",
];
const LONG_RUN: usize = 10_000;

fn play(history: Vec<Step>, fault: Option<Fault>) -> Workspace {
    let mut workspace = Workspace::new(fault);
    history.into_iter().for_each(|step| workspace.take(step));
    workspace
}

#[test]
fn no_history_breaks_a_promise() {
    let counts = RefCell::new(BTreeMap::new());
    check(100, steps::history(), |history| {
        let outcomes = play(history, None).outcomes.into_iter().chain(["histories"]);
        outcomes.for_each(|outcome| *counts.borrow_mut().entry(outcome).or_insert(0) += 1);
    });
    let counts = counts.into_inner();
    println!("{counts:?}");
    assert!(OUTCOMES.iter().all(|outcome| counts.contains_key(outcome)), "{counts:?}");
}

#[test]
fn a_history_breaks_a_promise_without_the_lock() {
    assert_caught(Fault::NoLock);
}

#[test]
fn a_history_breaks_a_promise_if_a_later_look_shows_nothing_new() {
    assert_caught(Fault::StaleLooks);
}

#[test]
fn a_history_breaks_a_promise_if_a_commit_ignores_its_base() {
    assert_caught(Fault::NoBase);
}

fn assert_caught(fault: Fault) {
    let mut runner = TestRunner::deterministic();
    for number in 1..=LONG_RUN {
        let history = steps::history().new_tree(&mut runner).unwrap().current();
        if catch_unwind(AssertUnwindSafe(|| play(history.clone(), Some(fault)))).is_err() {
            println!("history {number} has caught it: {history:?}");
            play(history, None);
            return;
        }
    }
    panic!("no history has caught {fault:?}");
}
