//! The steps that run the CLI. A plan is always saved and then applied, so that the referee can tell the two apart.

use std::{fs, os::unix::fs::symlink, time::Instant};

use serde_json::Value;

use super::{Fault, History, How, config::Config, player::Player, stop::Gate, tally};
use crate::{
    Outcome, Workspace,
    cli::LONGEST_RUN,
    eventually, holds_by,
    proxy::{Answer, Proxy},
    referee::{Check, Run},
    tools,
};

pub(super) struct SavedPlan {
    file: &'static str,
    outcome: Outcome,
    is_destroy: bool,
    /// It was made from this.
    config: Config,
}

/// Thousands of runs must be quick, so the CLI neither hashes the provider nor makes a certificate for it.
pub(super) fn workspace(history: &History) -> Workspace {
    let workspace = Workspace::empty(history.cli);
    let folder = &workspace.folder;
    fs::create_dir(folder.join("plugin")).unwrap();
    symlink(&*tools::PROVIDER, folder.join("plugin/terraform-provider-flux")).unwrap();
    let overrides = format!("dev_overrides {{\n\"terraform.local/flux/flux\" = {:?}\n}}", folder.join("plugin"));
    folder.write("cli.tfrc", format!("provider_installation {{\n{overrides}\n}}\n"));
    workspace.require_provider();
    for (name, value) in
        [("TF_DISABLE_PLUGIN_TLS", "1"), ("GOGC", "400"), ("TF_LOG_PROVIDER", "trace"), ("TF_LOG_PATH", "provider.log")]
    {
        workspace.set_variable(name, value);
    }
    workspace
}

impl Player<'_> {
    pub(super) fn plan_and_apply(&mut self, options: &[&str]) {
        match self.plan("now.tfplan", options) {
            Some(plan) => self.apply(&plan, false),
            None => self.has_succeeded = false,
        }
        (self.next_stop, self.next_fault) = (None, None);
    }

    /// Has the referee judge the plan that follows an apply, if that has succeeded.
    pub(super) fn plan_again(&mut self) {
        if self.has_succeeded {
            self.prepare(&self.config, None);
            let second = self.workspace.run(&["plan", "-detailed-exitcode"]);
            self.referee.after_second_plan(&second, &self.workspace.folder);
        }
    }

    /// No empty plan need follow this, since what has changed after the plan was saved is rightly in the next one.
    pub(super) fn apply_saved(&mut self) {
        if let Some(plan) = self.saved.take() {
            self.apply(&plan, true);
        }
    }

    pub(super) fn plan(&mut self, file: &'static str, options: &[&str]) -> Option<SavedPlan> {
        let heads = self.git_heads();
        let outcome = self.read(&[&["plan", "-out", file], options].concat());
        if self.git_heads() != heads {
            self.referee.violations.push(Check::Writes.broken("a plan has pushed to Git"));
        }
        let (is_destroy, config) = (options.contains(&"-destroy"), self.config.clone());
        (outcome.code == Some(0)).then_some(SavedPlan { file, outcome, is_destroy, config })
    }

    pub(super) fn import(&mut self) {
        self.lose_state();
        self.config.moved_from = None;
        self.has_succeeded = self.read(&["import", &self.config.address(), self.config.namespace()]).code == Some(0);
        if let Some((_, state)) = self.stored() {
            self.referee.note_import(self.current, &state);
        }
    }

    pub(super) fn taint(&mut self) {
        if let Some((address, _)) = self.stored() {
            self.read(&["taint", &address]);
        }
    }

    pub(super) fn lose_state(&mut self) {
        if self.workspace.folder.join("terraform.tfstate").exists() {
            self.workspace.lose_state();
        }
        self.referee.forget_state();
    }

    fn apply(&mut self, plan: &SavedPlan, is_plan_old: bool) {
        let attributes = |player: &Self| player.stored().map_or(Value::Null, |(_, attributes)| attributes);
        let state_before = attributes(self);
        let (outcome, was_stopped) = self.run_to_the_stop(plan);
        self.has_succeeded = outcome.code == Some(0);
        self.note(if plan.is_destroy { "destroys" } else { "applies" }, &outcome, was_stopped);
        self.settle();

        let run = Run {
            is_destroy: plan.is_destroy,
            cluster: self.current,
            plan: &plan.outcome,
            is_plan_old,
            outcome: &outcome,
            state_before: &state_before,
            state_after: &attributes(self),
        };
        self.referee.after_run(&run, &self.workspace.folder);
        if plan.is_destroy && outcome.has("Timed out") && !was_stopped && !self.is_blocked {
            self.referee.violations.push(Check::Progress.broken("a destroy timed out with nothing in its way"));
        }
        // A destroy does not repeat its plan's warnings, and says so if it has left Flux alone after all.
        let has_said = [&plan.outcome, &outcome].iter().any(|it| it.has("This uninstalls Flux"));
        let has_backed_off = ["Flux was left in place", "This is another cluster"].iter().any(|it| outcome.has(it));
        if self.has_succeeded && plan.is_destroy && has_said && !has_backed_off {
            self.uninstalled_from = state_before["namespace"].as_str().map(String::from);
        }
    }

    /// Also says whether the run was stopped.
    fn run_to_the_stop(&mut self, plan: &SavedPlan) -> (Outcome, bool) {
        let Some(gate) = self.next_stop.take().map(Gate::new) else {
            let _proxy = self.prepare(&plan.config, self.next_fault);
            return (self.workspace.run(&["apply", plan.file]), false);
        };
        self.prepare(&plan.config, None);
        let (proxy, for_cluster, for_git) = (self.interpose(), gate.clone(), gate.clone());
        proxy.answer(move |seen| for_cluster.answer(seen));
        self.git.intercept(move |seen| for_git.answer(seen));
        let mut running = self.workspace.start(&["apply", plan.file]);
        holds_by(Instant::now() + LONGEST_RUN, || gate.has_stopped() || !running.is_running());
        if gate.has_stopped() && gate.stop.how == How::Kill {
            running.process.kill_alone();
            eventually("the CLI has died", || !running.is_running());
        } else if gate.has_stopped() && gate.stop.how == How::LostReply {
            running.process.interrupt();
        }
        let outcome = running.finish();
        self.git.intercept(|_| Answer::Pass);
        self.cluster().shorten_leases();
        self.report.writes = gate.labels();
        self.report.stopped.push(gate.has_stopped());
        self.report.transcript += &format!("The writes were {:?}.\n", self.report.writes);
        (outcome, gate.has_stopped())
    }

    /// Runs a command that must not write.
    fn read(&mut self, arguments: &[&str]) -> Outcome {
        let _proxy = self.prepare(&self.config, self.next_fault);
        let outcome = self.workspace.run(arguments);
        self.note(&format!("{}s", arguments[0]), &outcome, false);
        self.referee.after_reading(&outcome, &self.workspace.folder);
        outcome
    }

    /// Writes what the next command reads. A fault is planted for as long as the proxy is kept.
    pub(super) fn prepare(&self, config: &Config, fault: Option<Fault>) -> Option<Proxy> {
        let as_provider: Vec<_> = self.clusters.iter().map(|it| it.api.with_token(&it.provider_token)).collect();
        self.workspace.write(&config.to_hcl()).set_variable("TF_VAR_secret", &config.secret());
        self.workspace.folder.write("kubeconfig", as_provider[self.current].kubeconfig());
        let (fault, proxy) = (fault?, self.interpose());
        proxy.answer(move |seen| fault(seen, &as_provider));
        Some(proxy)
    }

    fn interpose(&self) -> Proxy {
        let (proxy, folder) = (Proxy::before(self.cluster()), &self.workspace.folder);
        folder.write("kubeconfig", folder.read("kubeconfig").replace(&self.cluster().api.server, &proxy.url));
        proxy
    }

    fn note(&mut self, commands: &str, outcome: &Outcome, was_stopped: bool) {
        self.report.transcript += &outcome.text;
        let error = outcome.text.lines().find_map(|line| line.strip_prefix("Error: "));
        tally::count(match error {
            _ if was_stopped => format!("{commands} that were stopped"),
            Some(summary) => format!("{commands} that failed: {summary}"),
            None => format!("{commands} that succeeded"),
        });
    }

    fn git_heads(&self) -> [Option<String>; 2] {
        ["main", "next"].map(|branch| self.git.repository.head(branch))
    }
}
