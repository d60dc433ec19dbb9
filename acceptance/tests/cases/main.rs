//! The acceptance tests. Each starts its own cluster, if it needs one.
//!
//! They have a runner of their own so that a test can be skipped at run time, with the reason.

#![allow(unexpected_cfgs, reason = "inventory's macro names a platform that this compiler does not know")]

/// `case! { fn name() { … } }`, with `#[needs(releases)]` before a test that cannot always run.
macro_rules! case {
    ($($(#[needs($($need:ident),+)])? fn $name:ident() $body:block)+) => {$(
        fn $name() $body
        inventory::submit!($crate::Case {
            name: concat!(module_path!(), "::", stringify!($name)),
            run: $name,
            needs: &[$($($crate::needs::$need),+)?],
        });
    )+};
}

mod adoption;
mod connection;
mod deploy_key;
mod destroy;
mod docs;
mod drain;
mod drift;
mod examples;
mod faults;
mod git;
mod gitops;
mod hazards;
mod input;
mod install;
mod leaks;
mod limits;
mod migration;
mod oci;
mod on_destroy;
mod own_namespace;
mod ownership;
mod patches;
mod pipelines;
mod plugin;
mod readiness;
mod real_controllers;
mod rehearsal;
mod render;
mod right_cluster;
mod secrets;
mod stored_state;
mod sync;
mod upgrade;
mod wait;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

struct Case {
    name: &'static str,
    run: fn(),
    needs: &'static [fn() -> Result<(), Skip>],
}

struct Skip {
    reason: String,
    /// Otherwise a skip fails the run under `FLUX_NO_SKIP`.
    is_opt_in: bool,
}

inventory::collect!(Case);

mod needs {
    use super::Skip;

    pub fn controllers() -> Result<(), Skip> {
        let reason = "opt-in: set FLUX_CONTROLLERS to a folder with source-, kustomize- and helm-controller".into();
        acceptance::tools::real_controllers().map(drop).ok_or(Skip { reason, is_opt_in: true })
    }

    /// This is for a costly test whose ground a cheaper one or a planner's table covers too, to keep CI short.
    pub fn long_run() -> Result<(), Skip> {
        let reason = "opt-in: set FLUX_LONG_RUN".into();
        std::env::var_os("FLUX_LONG_RUN").map(drop).ok_or(Skip { reason, is_opt_in: true })
    }

    pub fn sshd() -> Result<(), Skip> {
        acceptance::git_server::check_sshd().map_err(|reason| Skip { reason, is_opt_in: false })
    }

    pub fn official_provider() -> Result<(), Skip> {
        let reason = "opt-in: set FLUX_OFFICIAL_PROVIDER to the binary of fluxcd/flux 1.6.4".into();
        std::env::var_os("FLUX_OFFICIAL_PROVIDER").map(drop).ok_or(Skip { reason, is_opt_in: true })
    }

    pub fn releases() -> Result<(), Skip> {
        acceptance::tools::RELEASES.clone().map(drop).map_err(|reason| Skip { reason, is_opt_in: false })
    }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Tests spend most of their time waiting, but each control plane takes some 700 MB.
    arguments.test_threads.get_or_insert(6);
    let mut trials = Vec::new();
    // `cargo test --test cases -- sync,drain` runs the tests that match either.
    let filters = arguments.filter.take_if(|filter| filter.contains(',')).unwrap_or_default();
    for case in inventory::iter::<Case> {
        let name = case.name.trim_start_matches("cases::");
        let run = || {
            (case.run)();
            Ok(())
        };
        trials.push(match case.needs.iter().try_for_each(|need| need()) {
            Ok(()) => Trial::test(name, run),
            Err(skip) if !skip.is_opt_in && env::var_os("FLUX_NO_SKIP").is_some() => {
                Trial::test(name, || Err(skip.reason.into()))
            }
            Err(skip) => Trial::ignorable_test(name, || Ok(libtest_mimic::Completion::ignored_with(skip.reason))),
        });
    }
    trials.retain(|trial| filters.split(',').any(|filter| trial.name().contains(filter)));
    trials.sort_by(|one, other| one.name().cmp(other.name()));
    libtest_mimic::run(&arguments, trials).exit_code()
}
