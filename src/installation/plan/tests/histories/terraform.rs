//! What Terraform and `provider::installation` do around the planners: when state is refreshed, stored and dropped.

use std::collections::BTreeSet;

use super::{
    cluster::Cluster,
    config::{Config, FLUX_FILES},
    execute::Executor,
    oracles::{self, Warnings},
    steps::{Ending, Step, cluster_with_git},
};
use crate::{
    installation::{
        Foresight, OnDestroy, Phase, Proof, Record, Refreshed,
        import::record_found,
        plan::{self, Action, Destroy, Hazard},
    },
    manifest::{Id, Role},
};

pub struct Workspace {
    pub config: Config,
    pub state: Option<State>,
    /// The provider's settings lead to this one.
    pub cluster: Cluster,
    pub other_cluster: Cluster,
    pub has_just_applied: bool,
    pub outcomes: Vec<&'static str>,
    handed_on: BTreeSet<Id>,
    taken_over: BTreeSet<Id>,
    saved_plan: Option<(Config, Option<State>)>,
    /// Each step has the warnings of its plan, or none if it is the user's own doing.
    warnings: Vec<Option<Warnings>>,
}

#[derive(Clone)]
pub struct State {
    config: Config,
    record: Record,
    /// These are the keys of the attribute `objects`, which outlive a lost record.
    listed: BTreeSet<String>,
    /// The resource was last installed or found on this cluster. The oracles go by it, and not by the record.
    home: &'static str,
    is_tainted: bool,
}

impl Workspace {
    pub fn new() -> Self {
        Self {
            config: Config::default(),
            state: None,
            cluster: cluster_with_git("a"),
            other_cluster: cluster_with_git("b"),
            has_just_applied: false,
            outcomes: Vec::new(),
            handed_on: BTreeSet::new(),
            taken_over: BTreeSet::new(),
            saved_plan: None,
            warnings: Vec::new(),
        }
    }

    pub fn begin_step(&mut self) {
        self.cluster.step = self.warnings.len();
        self.other_cluster.step = self.warnings.len();
        self.warnings.push(None);
    }

    pub fn end_step(&mut self, step: Step) {
        self.cluster.settle();
        for deletion in std::mem::take(&mut self.cluster.deletions) {
            let Some(warnings) = &self.warnings[deletion.cause.step] else { continue };
            oracles::check_deletion(&deletion, warnings);
            self.outcomes.extend(oracles::is_users(&deletion).then_some("deleted after a warning"));
        }
        // Terraform refuses a saved plan once state has changed.
        if !matches!(step, Step::SavePlan | Step::Edit(_) | Step::Outside(_) | Step::SwitchCluster) {
            self.saved_plan = None;
        }
    }

    pub fn plan_and_apply(&mut self, ending: Ending, unknown: Option<Role>) {
        if self.state.as_ref().is_some_and(|state| state.is_tainted) {
            return self.replace(ending);
        }
        self.state = self.refreshed();
        self.apply(self.config.clone(), ending, unknown);
    }

    pub fn save_plan(&mut self) {
        if self.state.as_ref().is_none_or(|state| !state.is_tainted) {
            self.saved_plan = Some((self.config.clone(), self.refreshed()));
        }
    }

    pub fn apply_saved_plan(&mut self) {
        let Some((config, state)) = self.saved_plan.take() else { return };
        self.state = state;
        self.apply(config, Ending::Finished, None);
    }

    pub fn plan_and_destroy(&mut self, ending: Ending, follows_an_apply: bool) {
        self.state = self.refreshed().and_then(|mut state| {
            state.record.foresight.is_final = true;
            self.destroy(state, ending)
        });
        if follows_an_apply && self.state.is_none() && self.config.removal().mode != OnDestroy::Forget {
            oracles::check_not_left_alone(&self.cluster);
        }
    }

    pub fn replace(&mut self, ending: Ending) {
        self.state = self.refreshed().and_then(|mut state| {
            state.record.foresight.is_replaced = true;
            self.destroy(state, ending)
        });
        if self.state.is_none() {
            self.begin_step();
            self.apply(self.config.clone(), ending, None);
        }
    }

    pub fn rename(&mut self) {
        let old = self.refreshed();
        self.state = None;
        self.apply(self.config.clone(), Ending::Finished, None);
        let Some(old) = old else { return };
        let before = self.has_just_applied.then(|| self.cluster.clone());
        self.begin_step();
        self.destroy(old, Ending::Finished);
        before.inspect(|before| oracles::check_untouched(before, &self.cluster));
    }

    pub fn change_resource(&mut self) {
        self.config.is_in_git = !self.config.is_in_git;
        if self.config.is_in_git {
            self.state = None;
        }
        self.state.iter_mut().for_each(|state| state.config.is_in_git = false);
    }

    pub fn import(&mut self) {
        let mut record = Record::new("flux");
        if let Ok(Some(_)) = record_found(&self.cluster.for_import(&record), &mut record, &Proof::UsersWord) {
            self.state = Some(State::new(self.config.clone(), record, self.cluster.name));
            self.outcomes.push("imported");
        }
    }

    pub fn lose_record(&mut self) {
        self.state.iter_mut().for_each(|state| state.record = Record::new("flux"));
    }

    /// An apply of `flux_bootstrap` is what makes this safe, so right after one it counts as our doing.
    pub fn remove_flux_from_git(&mut self, follows_an_apply: bool) {
        if follows_an_apply && self.state.as_ref().is_some_and(|state| !state.config.is_in_git) {
            self.warn(Warnings::of_removing_flux_from_git(&self.cluster, &self.taken_over));
        }
        self.cluster.git.retain(|(_, name), _| *name != FLUX_FILES && *name != "Namespace/flux");
    }

    fn refreshed(&self) -> Option<State> {
        let mut state = self.state.clone()?;
        if state.record.is_blank() {
            let proof = Proof::OurMark { listed: state.listed.clone() };
            record_found(&self.cluster.for_import(&state.record), &mut state.record, &proof).ok()??;
            state.home = self.cluster.name;
        }
        if state.record.cluster != self.cluster.name {
            return Some(State { listed: BTreeSet::new(), ..state });
        }
        let observed = self.cluster.for_refresh(&state.record);
        let is_gone = matches!(plan::refresh(&mut state.record, &observed).0, Refreshed::Gone);
        state.listed = state.record.digests().into_keys().collect();
        (!is_gone || state.config.is_in_git).then_some(state)
    }

    fn apply(&mut self, config: Config, ending: Ending, unknown: Option<Role>) {
        let before = self.state.clone();
        let action = if before.is_some() { Action::Update } else { Action::Create };
        let mut record = before.as_ref().map_or_else(|| Record::new("flux"), |state| state.record.clone());
        let spec = config.spec(None);
        let decision = plan::install(&spec, &record, &self.cluster.for_install(&spec, &record), action);
        let Ok(steps) = decision.steps else { return self.outcomes.push("refused") };

        // A plan with unknown values must warn of as much as its apply does, or else say that it cannot tell.
        // The user's objects in Git follow from `kustomization_override`, which counts as a part of the sync.
        let unknown = unknown.map(|role| if config.is_in_git && role == Role::Extra { Role::Sync } else { role });
        let mut hazards = decision.hazards;
        if let Some(outline) = unknown.filter(|_| before.is_some()).map(|role| config.spec(Some(role))) {
            let planned =
                plan::install(&outline, &record, &self.cluster.for_install(&outline, &record), action).hazards;
            if !planned.iter().any(|hazard| matches!(hazard, Hazard::CannotTell(_))) {
                hazards = planned;
            }
        }
        let warnings = if config.is_in_git { Warnings::of_dropping_from_git(&config) } else { Warnings::default() };
        self.warn(warnings.and(&hazards));

        self.handed_on.extend(config.handed_on());
        self.taken_over = oracles::to_take_over(&self.cluster, &spec);
        let commit = |cluster: &mut Cluster| {
            if let Some(before) = before.as_ref().filter(|it| it.config.url == config.url) {
                cluster.git.remove(&(before.config.folder(), FLUX_FILES));
            }
            cluster.git.insert((config.folder(), FLUX_FILES), config.files());
        };
        let result = self.executor(ending).install(&spec, steps, &mut record, commit);
        let home = if record.cluster == self.cluster.name { self.cluster.name } else { self.other_cluster.name };
        self.outcomes.push(if result.is_ok() { "applied" } else { "stopped" });
        if result.is_ok() {
            oracles::check_convergence(&self.cluster, &spec, &record);
            self.state = Some(State::new(config, record, home));
            self.has_just_applied = true;
        } else if matches!(ending, Ending::Killed(_)) {
            self.state = before;
        } else if let Some(before) = before {
            self.state = Some(State::new(before.config, record, home));
        } else if record.phase == Phase::Creating {
            self.state = Some(State { is_tainted: true, ..State::new(config, record, home) });
        }
    }

    /// Gives what is left in state.
    fn destroy(&mut self, mut state: State, ending: Ending) -> Option<State> {
        // A destroy is refused while these differ from state, and the apply that stores them touches nothing.
        (state.config.on_destroy, state.config.on_namespace) = (self.config.on_destroy, self.config.on_namespace);
        let (mut record, removal) = (state.record.clone(), state.config.removal());
        state.record.foresight = Foresight::default();
        let observed = self.cluster.for_destroy(&record, removal);
        let decision = plan::destroy(&record, &observed, removal);
        let steps = match decision.steps {
            Ok(Destroy::Uninstall(steps)) => *steps,
            Ok(Destroy::Nothing) => {
                self.outcomes.push("left alone");
                return None;
            }
            Err(_) => {
                self.outcomes.push("refused");
                return Some(state);
            }
        };
        assert_eq!(state.home, self.cluster.name, "a destroy would write to another cluster");
        self.warn(Warnings::default().and(&decision.hazards).sparing_what_must_stay(&self.cluster));
        self.handed_on.extend(steps.teardown.spared.iter().map(|(id, _)| id.clone()));
        let (is_drained, keeps_files) =
            (steps.drain.is_some(), !state.config.is_in_git || record.may_be_failed_create());
        let files = (state.config.folder(), FLUX_FILES);
        let remove_files = |cluster: &mut Cluster| cluster.git.retain(|key, _| keeps_files || *key != files);
        if self.executor(ending).uninstall(steps, observed, &mut record, remove_files).is_ok() {
            oracles::check_clean_end(&self.cluster, &record, &self.handed_on);
            self.outcomes.push("uninstalled");
            self.outcomes.extend(is_drained.then_some("drained"));
            return None;
        }
        self.outcomes.push("stopped");
        if !matches!(ending, Ending::Killed(_)) {
            record.foresight = Foresight::default();
            state.record = record;
        }
        Some(state)
    }

    fn executor(&mut self, ending: Ending) -> Executor<'_> {
        let writes_left = match ending {
            Ending::Finished => usize::MAX,
            Ending::Stopped(writes) | Ending::Killed(writes) => writes,
        };
        Executor { cluster: &mut self.cluster, writes_left }
    }

    fn warn(&mut self, warnings: Warnings) {
        self.warnings[self.cluster.step] = Some(warnings);
    }
}

impl State {
    /// The record goes through its stored form, as it does between two runs.
    fn new(config: Config, record: Record, home: &'static str) -> Self {
        let record = Record::from_bytes(&record.to_bytes(), "flux").unwrap();
        Self { config, listed: record.digests().into_keys().collect(), record, home, is_tainted: false }
    }
}
