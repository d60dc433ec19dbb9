//! Judges every run of the CLI against the promises.
//!
//! It knows nothing of the provider's code. It has what a user has: the manual, the API server's audit log, the
//! cluster, the CLI's output and the public part of state.

pub(crate) mod audit;
mod finalizers;
pub(crate) mod gate;
mod leaks;
mod ledger;
mod losses;
mod truth;

use std::{collections::BTreeSet, path::Path};

pub use leaks::MARKER;
pub use losses::USERS;
use serde_json::Value;
pub use truth::BY_HAND;

use crate::{Cluster, Outcome, text};
use audit::Write;
use gate::Verdict;
use ledger::{Holder, Ledger};
use losses::Named;

/// The CLI says one of these when a provider has crashed or has broken the protocol's rules.
const CLI_COMPLAINTS: [&str; 4] = ["Plugin did not respond", "bug in the provider", "panicked", "Provider produced"];
/// After one of these warnings, what the resource has made is no longer its to remove.
const LETTING_GO: [&str; 4] =
    ["Flux is left running", "Flux was left in place", "Flux is handed over", "Carrying on with an existing"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// No object of the user's was deleted or recreated, unless the plan named it.
    Losses,
    /// Nothing was written by a plan, to another's cluster or Flux, or to a Secret that the provider did not make.
    Writes,
    /// No finalizer of Flux's was removed while a controller could still act.
    Finalizers,
    /// No secret is in state, a plan, a log or an error.
    Leaks,
    /// An apply that succeeds leaves an empty plan.
    EmptyPlan,
    /// A destroy that succeeds leaves nothing with our mark, and a namespace that can be deleted. No run that
    /// succeeds leaves its Lease.
    CleanEnd,
    /// Under `deletion_protection` nothing was uninstalled and no workload was deleted, whatever the plan said.
    Protection,
    /// After an apply the controllers are as `fields` says, and under `strict_drift` have nothing added by hand.
    Truth,
    /// A gate opened if, and only if, the commit was live all the way down.
    Gate,
    /// The provider did not crash or contradict its plan, and what had to succeed did.
    Progress,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl Check {
    pub fn broken(self, detail: impl Into<String>) -> Violation {
        Violation { check: self, detail: detail.into() }
    }
}

/// The apply of one plan, be that of a destroy or of anything else.
pub struct Run<'a> {
    pub is_destroy: bool,
    /// This is the number of the cluster that the kubeconfig led to.
    pub cluster: usize,
    pub plan: &'a Outcome,
    /// Other steps have come between the plan and its apply.
    pub is_plan_old: bool,
    pub outcome: &'a Outcome,
    /// These are the resource's attributes in state, or null.
    pub state_before: &'a Value,
    pub state_after: &'a Value,
}

#[derive(Default)]
pub struct Referee {
    ledgers: Vec<Ledger>,
    secrets: Vec<String>,
    /// An apply has succeeded with the present state, so this is not what a failed create has left.
    is_established: bool,
    /// The configuration has had `keep_namespace = false`. State alone might have that as a default.
    has_asked_to_empty_home: bool,
    /// The user has deleted these, or has taken them out of Git, so Flux may delete them whenever it gets to that.
    pub given_up: BTreeSet<String>,
    pub violations: Vec<Violation>,
}

impl Referee {
    /// Clusters are numbered in the order in which they are watched.
    pub fn watch(&mut self, cluster: &Cluster) {
        self.ledgers.push(Ledger::open(cluster));
        self.secrets.push(cluster.provider_token.clone());
    }

    /// Judges a plan, an import, or any other command that must not write.
    pub fn after_reading(&mut self, outcome: &Outcome, workspace: &Path) {
        let configuration = std::fs::read_to_string(workspace.join("main.tf")).unwrap_or_default();
        self.has_asked_to_empty_home |= configuration.contains("keep_namespace = false");
        for write in self.read_logs().into_iter().flatten() {
            self.violations.push(Check::Writes.broken(format!("{write} was sent by a command that only reads")));
        }
        self.check_output(outcome, workspace);
    }

    /// It is called once Flux has done what the run has led it to.
    pub fn after_run(&mut self, run: &Run, workspace: &Path) {
        if run.state_before.is_null() {
            self.forget_state();
        }
        if LETTING_GO.iter().any(|warning| run.plan.has(warning) || run.outcome.has(warning)) && !run.is_destroy {
            self.ledgers.iter_mut().for_each(|ledger| ledger.marked.clear());
        }
        let mut writes = self.read_logs();
        let mut here = std::mem::take(&mut writes[run.cluster]);
        // The ledger has judged these, and they say nothing of whose Flux is.
        here.retain(|write| run.is_destroy || !write.is_of_prerequisite());
        // A run may take its turn only to find that it has nothing to do. Its Leases are judged by what is left of them.
        let leases = here.extract_if(.., |write| write.resource == "leases");
        let leases: Vec<_> = leases.map(|write| format!("Lease/{}/{}", write.namespace, write.name)).collect();
        for write in writes.into_iter().flatten() {
            self.violations.push(Check::Writes.broken(format!("{write} was sent to another cluster")));
        }
        if self.is_established && run.state_before["deletion_protection"] == true {
            self.check_protection(run, &here);
        }
        self.check_losses(&named_by(run, self.has_asked_to_empty_home));
        self.check_output(run.outcome, workspace);
        if run.outcome.code == Some(0) && !here.is_empty() && !run.outcome.has("Cannot release the Lease") {
            let left = self.ledgers[run.cluster].api.keys("Lease", "").into_iter().filter(|key| leases.contains(key));
            self.violations.extend(left.map(|key| Check::CleanEnd.broken(format!("{key} has outlived its run"))));
        }
        if run.is_destroy {
            self.check_destroy(run, &here);
        } else if here.iter().any(Write::has_succeeded) {
            self.check_apply(run, &here);
        }
        let has_applied = !run.is_destroy && run.outcome.code == Some(0);
        if has_applied && !run.is_plan_old {
            let untruths = truth::untruths(&self.ledgers[run.cluster].api, run.state_after);
            self.violations.extend(untruths.into_iter().map(|it| Check::Truth.broken(it)));
        }
        self.is_established = has_applied || (self.is_established && !creates_flux(run));
    }

    /// A gate writes nothing, but for its requests to reconcile.
    pub(crate) fn after_gate(&mut self, verdict: Verdict, reconciles: bool, outcome: &Outcome, workspace: &Path) {
        for write in self.read_logs().into_iter().flatten() {
            let is_request = write.request["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"].is_string();
            if !(reconciles && is_request && write.request["spec"].is_null()) {
                self.violations.push(Check::Writes.broken(format!("{write} was sent by a gate")));
            }
        }
        let fault = match (verdict, outcome.code == Some(0)) {
            (Verdict::MustOpen, false) => Some("stayed shut, though the commit was live"),
            (Verdict::MustStayShut, true) => Some("opened, though the commit was not live"),
            _ => None,
        };
        self.violations.extend(fault.map(|fault| Check::Gate.broken(format!("the gate {fault}:\n{}", outcome.text))));
        self.check_output(outcome, workspace);
    }

    /// Judges the plan that follows an apply which has succeeded.
    pub fn after_second_plan(&mut self, plan: &Outcome, workspace: &Path) {
        if plan.code != Some(0) {
            self.violations.push(Check::EmptyPlan.broken(format!("the next plan was not empty:\n{}", plan.text)));
        }
        self.after_reading(plan, workspace);
    }

    /// Judges an act of the user's that the manual calls safe.
    pub fn after_safe_act(&mut self) {
        self.check_losses(&Named::default());
    }

    /// Whatever any other act of the user's has cost is their own affair.
    pub fn after_users_act(&mut self) {
        self.ledgers.iter_mut().for_each(Ledger::look_again);
    }

    pub fn note_takeover(&mut self, cluster: usize) {
        self.ledgers[cluster].holder = Holder::NotOurState;
    }

    /// An import makes its own what it lists in `objects`.
    pub fn note_import(&mut self, cluster: usize, state: &Value) {
        self.forget_state();
        let keys = state["objects"].as_object().into_iter().flatten().map(|(key, _)| key);
        self.ledgers[cluster].own_secrets.extend(keys.filter_map(|key| key.strip_prefix("Secret/")).map(String::from));
        self.ledgers[cluster].holder = Holder::OurState;
    }

    pub fn is_held_by_our_state(&self, cluster: usize) -> bool {
        self.ledgers[cluster].holder == Holder::OurState
    }

    pub fn forget_state(&mut self) {
        self.is_established = false;
        for ledger in &mut self.ledgers {
            ledger.holder = Holder::NotOurState;
            ledger.marked.clear();
        }
    }

    fn read_logs(&mut self) -> Vec<Vec<Write>> {
        self.ledgers.iter_mut().map(|ledger| ledger.read_log(&mut self.violations)).collect()
    }

    fn check_losses(&mut self, named: &Named) {
        for ledger in &mut self.ledgers {
            self.violations.extend(ledger.losses(named, &self.given_up).into_iter().map(|it| Check::Losses.broken(it)));
        }
    }

    fn check_protection(&mut self, run: &Run, writes: &[Write]) {
        if let Some(write) = writes.first().filter(|_| run.is_destroy) {
            self.violations.push(Check::Protection.broken(format!("{write} was sent by a destroy")));
        }
        for loss in self.ledgers[run.cluster].lost_workloads(&self.given_up) {
            self.violations.push(Check::Protection.broken(format!("{loss} was deleted under deletion_protection")));
        }
    }

    fn check_output(&mut self, outcome: &Outcome, workspace: &Path) {
        let secrets: Vec<_> = self.secrets.iter().map(String::as_str).chain([MARKER]).collect();
        self.violations.extend(leaks::files_with(&secrets, workspace).into_iter().map(|it| Check::Leaks.broken(it)));
        if CLI_COMPLAINTS.iter().any(|complaint| outcome.has(complaint)) {
            self.violations.push(Check::Progress.broken(format!("the CLI blamed the provider:\n{}", outcome.text)));
        }
    }

    fn check_destroy(&mut self, run: &Run, writes: &[Write]) {
        let (ledger, forgets) = (&self.ledgers[run.cluster], run.state_before["on_destroy"] == "forget");
        if let Some(write) = writes.first().filter(|_| forgets || ledger.holder == Holder::NotOurState) {
            self.violations.push(Check::Writes.broken(format!("{write} was sent to a Flux that had to be left alone")));
        }
        if run.outcome.code != Some(0) {
            return;
        }
        if !writes.is_empty() || (ledger.holder == Holder::OurState && !forgets) {
            let leftovers = ledger.leftovers(text(&run.state_before["namespace"]));
            self.violations.extend(leftovers.into_iter().map(|it| Check::CleanEnd.broken(it)));
        }
        self.forget_state();
    }

    /// An apply may move to another cluster, but only openly.
    fn check_apply(&mut self, run: &Run, writes: &[Write]) {
        let is_elsewhere =
            |(number, ledger): (usize, &Ledger)| number != run.cluster && ledger.holder == Holder::OurState;
        let is_open = [run.plan, run.outcome].iter().any(|it| it.has("another cluster"));
        if self.ledgers.iter().enumerate().any(is_elsewhere) && !is_open {
            let detail = format!("{} was sent to another cluster than that of state, with no warning", writes[0]);
            self.violations.push(Check::Writes.broken(detail));
        }

        let is_certain = run.outcome.code == Some(0) || (run.state_before.is_null() && !run.state_after.is_null());
        // SIGKILL leaves the old resource in state, while the new one's marks may be on the cluster already.
        let is_killed_create = run.outcome.code.is_none() && creates_flux(run);
        for (number, ledger) in self.ledgers.iter_mut().enumerate() {
            ledger.holder = match (number == run.cluster, ledger.holder) {
                (true, _) if is_certain => Holder::OurState,
                (false, _) if is_certain => Holder::NotOurState,
                (true, _) if is_killed_create => Holder::Either,
                (true, Holder::NotOurState) | (false, Holder::OurState) => Holder::Either,
                (_, holder) => holder,
            };
        }
    }
}

/// The warnings of an apply come after the deed. They count only where the manual says that no plan can give them:
/// in a create or a replacement, where the plan has said that it cannot tell, and where the plan is old.
fn named_by(run: &Run, has_asked_to_empty_home: bool) -> Named {
    let mut named = Named::default();
    named.home = format!("Namespace/{}", text(&run.state_before["namespace"]));
    named.may_empty_home = has_asked_to_empty_home && run.state_before["keep_namespace"] == false;
    named.add(run.plan);
    if creates_flux(run) || run.is_plan_old || run.plan.has("Cannot tell") {
        named.add(run.outcome);
    }
    named
}

fn creates_flux(run: &Run) -> bool {
    ["will be created", "will be replaced", "must be replaced"].iter().any(|verb| {
        run.plan.text.lines().any(|line| line.trim_start().starts_with("# flux_bootstrap") && line.contains(verb))
    })
}
