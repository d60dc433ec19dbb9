//! The acceptance tests. Each starts its own cluster if it needs one, but for those in `promises`.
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

/// Makes a pair of tests of each scenario: one under the stand-ins, and an opt-in one under the real controllers.
macro_rules! under_both {
    ($($(#[needs($need:ident)])? $stand_in:ident, $real:ident: $scenario:ident;)+) => {$(
        case! {
            $(#[needs($need)])?
            fn $stand_in() { $scenario($crate::gitops::GitOps::with_stand_ins()) }

            #[needs(controllers)]
            fn $real() { $scenario($crate::gitops::GitOps::with_real_controllers()) }
        }
    )+};
}

mod adoption;
mod causes;
mod client;
mod cloud;
mod connection;
mod deploy_key;
mod destroy;
mod docs;
mod drain;
mod drift;
mod examples;
mod faults;
mod free_text;
mod gate;
mod gate_sources;
mod git;
mod git_hosts;
mod gitops;
mod guides;
mod handover;
mod hazards;
mod host_keys;
mod import;
mod input;
mod install;
mod kubectl;
mod leaks;
mod limits;
mod lockdown;
mod migration;
mod namespace_deletion;
mod new_build;
mod oci;
mod on_destroy;
mod output;
mod overrides;
mod own_namespace;
mod ownership;
mod patches;
mod paused;
mod pipelines;
mod plans;
mod platforms;
mod plugin;
mod prerequisite;
mod promises;
mod protection;
mod query;
mod races;
mod readiness;
mod real_controllers;
mod rehearsal;
mod releases;
mod render;
mod right_cluster;
mod secrets;
mod settings;
mod sources;
mod status;
mod stored_state;
mod sync;
mod under_way;
mod upgrade;
mod validation;
mod wait;
mod walkthroughs;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

struct Case {
    name: &'static str,
    run: fn(),
    needs: &'static [Need],
}

/// A test that is made when the tests start, such as one for each seed.
struct Generated {
    name: String,
    needs: &'static [Need],
    run: Box<dyn FnOnce() + Send>,
}

impl Generated {
    fn new(name: impl Into<String>, needs: &'static [Need], run: impl FnOnce() + Send + 'static) -> Self {
        Self { name: name.into(), needs, run: Box::new(run) }
    }
}

type Need = fn() -> Result<(), Skip>;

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

    pub fn source_watcher() -> Result<(), Skip> {
        let reason = "opt-in: put source-watcher in the folder of FLUX_CONTROLLERS too".into();
        let binary = acceptance::tools::real_controllers().map(|folder| folder.join("source-watcher"));
        binary.filter(|binary| binary.exists()).map(drop).ok_or(Skip { reason, is_opt_in: true })
    }

    /// This is for a costly test whose ground a cheaper one or a planner's table covers too, to keep CI short.
    pub fn long_run() -> Result<(), Skip> {
        let reason = "opt-in: set FLUX_LONG_RUN".into();
        std::env::var_os("FLUX_LONG_RUN").map(drop).ok_or(Skip { reason, is_opt_in: true })
    }

    /// This is for a test that gives the provider a library to load.
    pub fn dynamic_linking() -> Result<(), Skip> {
        let reason = "the provider under test is not a Linux binary that loads libraries".into();
        let binary = std::fs::read(&*acceptance::tools::PROVIDER).unwrap();
        let has_loader = binary.windows(9).take(4096).any(|bytes| bytes == b"/ld-linux");
        has_loader.then_some(()).ok_or(Skip { reason, is_opt_in: true })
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
    let written = inventory::iter::<Case>.into_iter();
    let written = written.map(|case| Generated::new(case.name.trim_start_matches("cases::"), case.needs, case.run));
    for Generated { name, needs, run } in written
        .chain(client::generated())
        .chain(cloud::generated())
        .chain(races::generated())
        .chain(promises::generated())
    {
        let run = || {
            run();
            Ok(())
        };
        trials.push(match needs.iter().try_for_each(|need| need()) {
            Ok(()) => Trial::test(name, run),
            Err(skip) if !skip.is_opt_in && env::var_os("FLUX_NO_SKIP").is_some() => {
                Trial::test(name, || Err(skip.reason.into()))
            }
            Err(skip) => Trial::ignorable_test(name, || Ok(libtest_mimic::Completion::ignored_with(skip.reason))),
        });
    }
    trials.retain(|trial| filters.split(',').any(|filter| trial.name().contains(filter)));
    // The tests of the promises come last, since the clusters that they share are kept until the end.
    trials.sort_by_key(|trial| (trial.name().starts_with("promises::"), trial.name().to_owned()));
    let conclusion = libtest_mimic::run(&arguments, trials);
    acceptance::history::tally::print();
    conclusion.exit_code()
}
