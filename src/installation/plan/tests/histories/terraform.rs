//! What Terraform and `provider::installation` do around a run: when state is refreshed, stored and dropped.

use std::{
    collections::BTreeSet,
    mem::swap,
    pin::pin,
    sync::Mutex,
    task::{Context, Poll, Waker},
};

use super::{
    cluster::Cluster,
    config::{Config, FLUX_FILES},
    events::{cluster_with_git, happen},
    oracles::{self, Warnings},
    steps::{Beside, Ending, Step, edit},
    world::{Fault, Model, Run},
};
use crate::{
    installation::{
        Files, Foresight, Goal, Intent, Mishap, OnDestroy, Proof, Record, Refreshed, Spec, Summary,
        hazard::Hazard,
        import::record_found,
        intent_of, interpreter,
        plan::{self, Inputs, Planner},
        refusal::Decision,
    },
    manifest::{Id, Role},
};

pub struct Workspace {
    config: Config,
    state: Option<State>,
    /// The provider's settings lead to this one.
    cluster: Cluster,
    other_cluster: Cluster,
    has_just_applied: bool,
    pub outcomes: Vec<&'static str>,
    handed_on: BTreeSet<Id>,
    taken_over: BTreeSet<Id>,
    /// This is another state for the same namespace.
    rival: Option<State>,
    fault: Option<Fault>,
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
    pub fn new(fault: Option<Fault>) -> Self {
        Self {
            config: Config::default(),
            state: None,
            cluster: cluster_with_git("a"),
            other_cluster: cluster_with_git("b"),
            has_just_applied: false,
            outcomes: Vec::new(),
            handed_on: BTreeSet::new(),
            taken_over: BTreeSet::new(),
            rival: None,
            fault,
            saved_plan: None,
            warnings: Vec::new(),
        }
    }

    pub fn take(&mut self, step: Step) {
        let follows_an_apply = std::mem::take(&mut self.has_just_applied);
        self.begin_step();
        match step {
            Step::Edit(argument) => edit(&mut self.config, argument),
            Step::Apply(ending, unknown) => self.plan_and_apply(ending, unknown),
            Step::SavePlan => self.save_plan(),
            Step::ApplySavedPlan => self.apply_saved_plan(),
            Step::Destroy(ending) => self.plan_and_destroy(ending, follows_an_apply),
            Step::Replace(ending) => self.replace(ending),
            Step::RenameWithoutMoved => self.rename(),
            Step::ChangeResource => self.change_resource(),
            Step::Import => self.import(),
            Step::LoseState => self.state = None,
            Step::LoseRecord => self.lose_record(),
            Step::SwitchCluster => swap(&mut self.cluster, &mut self.other_cluster),
            Step::RemoveFluxFromGit => self.remove_flux_from_git(follows_an_apply),
            Step::Beside(beside) => self.let_happen(beside),
        }
        self.end_step(step);
    }

    fn begin_step(&mut self) {
        self.cluster.step = self.warnings.len();
        self.other_cluster.step = self.warnings.len();
        self.warnings.push(None);
    }

    fn end_step(&mut self, step: Step) {
        self.cluster.settle();
        for deletion in std::mem::take(&mut self.cluster.deletions) {
            let Some(warnings) = &self.warnings[deletion.cause.step] else { continue };
            oracles::check_deletion(&deletion, warnings);
            self.outcomes.extend(oracles::is_users(&deletion).then_some("deleted after a warning"));
        }
        // Terraform refuses a saved plan once state has changed.
        if !matches!(step, Step::SavePlan | Step::Edit(_) | Step::Beside(_) | Step::SwitchCluster) {
            self.saved_plan = None;
        }
    }

    fn plan_and_apply(&mut self, ending: Ending, unknown: Option<Role>) {
        if self.state.as_ref().is_some_and(|state| state.is_tainted) {
            return self.replace(ending);
        }
        self.state = self.refreshed();
        self.apply(self.config.clone(), ending, unknown);
    }

    fn save_plan(&mut self) {
        if self.state.as_ref().is_none_or(|state| !state.is_tainted) {
            self.saved_plan = Some((self.config.clone(), self.refreshed()));
        }
    }

    fn apply_saved_plan(&mut self) {
        let Some((config, state)) = self.saved_plan.take() else { return };
        self.state = state;
        self.apply(config, Ending::Finished, None);
    }

    fn plan_and_destroy(&mut self, ending: Ending, follows_an_apply: bool) {
        self.state = self.refreshed().and_then(|mut state| {
            state.record.foresight.is_final = true;
            self.destroy(state, ending)
        });
        let is_alone = follows_an_apply && !matches!(ending, Ending::Intervened(..));
        if is_alone && self.state.is_none() && self.config.removal().mode != OnDestroy::Forget {
            oracles::check_not_left_alone(&self.cluster);
        }
    }

    fn replace(&mut self, ending: Ending) {
        self.state = self.refreshed().and_then(|mut state| {
            state.record.foresight.is_replaced = true;
            self.destroy(state, ending)
        });
        if self.state.is_none() {
            self.begin_step();
            self.apply(self.config.clone(), ending, None);
        }
    }

    fn rename(&mut self) {
        let old = self.refreshed();
        self.state = None;
        self.apply(self.config.clone(), Ending::Finished, None);
        let Some(old) = old else { return };
        let before = self.has_just_applied.then(|| self.cluster.clone());
        self.begin_step();
        self.destroy(old, Ending::Finished);
        before.inspect(|before| oracles::check_untouched(before, &self.cluster));
    }

    fn change_resource(&mut self) {
        self.config.is_in_git = !self.config.is_in_git;
        if self.config.is_in_git {
            self.state = None;
        }
        self.state.iter_mut().for_each(|state| state.config.is_in_git = false);
    }

    fn import(&mut self) {
        let mut record = Record::new("flux");
        if let Ok(Some(_)) = record_found(&self.cluster.for_import(&record), &mut record, &Proof::UsersWord) {
            self.state = Some(State::new(self.config.clone(), record, self.cluster.name));
            self.outcomes.push("imported");
        }
    }

    fn lose_record(&mut self) {
        self.state.iter_mut().for_each(|state| state.record = Record::new("flux"));
    }

    /// An apply of `flux_bootstrap` is what makes this safe, so right after one it counts as our doing.
    fn remove_flux_from_git(&mut self, follows_an_apply: bool) {
        if follows_an_apply && self.state.as_ref().is_some_and(|state| !state.config.is_in_git) {
            self.warn(Warnings::of_removing_flux_from_git(&self.cluster, &self.taken_over));
        }
        self.cluster.commits += 1;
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
        state.listed = Summary::as_found(&state.record).objects.into_keys().collect();
        (!is_gone || state.config.is_in_git).then_some(state)
    }

    fn let_happen(&mut self, beside: Beside) {
        let ending = |killed: Option<usize>| killed.map_or(Ending::Finished, Ending::Killed);
        match beside {
            Beside::Event(event) => happen(&mut self.cluster, &self.config, event),
            Beside::RivalApplies(killed) => self.as_rival(|it| it.plan_and_apply(ending(killed), None)),
            Beside::RivalDestroys(killed) => self.as_rival(|it| it.plan_and_destroy(ending(killed), false)),
        }
    }

    fn as_rival(&mut self, act: impl FnOnce(&mut Self)) {
        swap(&mut self.state, &mut self.rival);
        act(self);
        swap(&mut self.state, &mut self.rival);
        self.has_just_applied = false;
    }

    fn apply(&mut self, config: Config, ending: Ending, unknown: Option<Role>) {
        let before = self.state.clone();
        let mut record = before.as_ref().map_or_else(|| Record::new("flux"), |state| state.record.clone());
        let spec = config.spec(None);
        let goal = if before.is_some() { Goal::Update(&spec) } else { Goal::Create(&spec) };
        let former = before.as_ref().map(|state| state.config.clone()).filter(|config| config.is_in_git);
        let plan = |spec: &Spec| {
            let mut observed = self.cluster.for_install(spec, &record);
            observed.git = Some(self.cluster.read_git(Some(&config), former.as_ref()));
            plan::judge_install(&Inputs::new(spec, Intent::find(goal, &record, self.cluster.name), &record, &observed))
        };
        let Decision { mut hazards, outcome: Ok(_) } = plan(&spec) else { return self.outcomes.push("refused") };

        // A plan with unknown values must warn of as much as its apply does, or else say that it cannot tell.
        // The user's objects in Git follow from `kustomization_override`, which counts as a part of the sync.
        let unknown = unknown.map(|role| if config.is_in_git && role == Role::Extra { Role::Sync } else { role });
        if unknown.is_some() && before.is_some() {
            let planned = plan(&config.spec(unknown)).hazards;
            if !planned.iter().any(|hazard| matches!(hazard, Hazard::CannotTell(_))) {
                hazards = planned;
            }
        }
        self.warn(Warnings::default().and(&hazards));

        self.handed_on.extend(config.handed_on());
        self.taken_over = oracles::to_take_over(&self.cluster, &spec);
        let run = Run { wanted: Some(config.clone()), former, ..Run::default() };
        let (has_succeeded, _) = self.run(run, goal, &mut record, ending);
        let home = if record.cluster == self.cluster.name { self.cluster.name } else { self.other_cluster.name };
        self.outcomes.push(if has_succeeded { "applied" } else { "stopped" });
        if has_succeeded {
            if !is_disturbed(ending) {
                self.check_convergence(&config, &spec, &record);
                self.has_just_applied = true;
            }
            self.state = Some(State::new(config, record, home));
        } else if matches!(ending, Ending::Killed(_)) {
            self.state = before;
        } else if let Some(before) = before {
            self.state = Some(State::new(before.config, record, home));
        } else if Mishap::of(&record) == Some(Mishap::FailedCreate) {
            self.state = Some(State { is_tainted: true, ..State::new(config, record, home) });
        }
    }

    /// A second apply is tried on a copy of the cluster, and must write nothing.
    fn check_convergence(&mut self, config: &Config, spec: &Spec, record: &Record) {
        let Some(mut record) = oracles::check_refresh(&self.cluster, spec, record) else { return };
        let run = Run { wanted: Some(config.clone()), former: Some(config.clone()), ..Run::default() };
        let cluster = self.cluster.clone();
        let (has_succeeded, run) = self.run(run, Goal::Update(spec), &mut record, Ending::Finished);
        assert!(has_succeeded && run.written.is_empty(), "a second apply fails, or writes {:?}", run.written);
        self.cluster = cluster;
    }

    /// Gives what is left in state.
    fn destroy(&mut self, mut state: State, ending: Ending) -> Option<State> {
        // A destroy is refused while these differ from state, and the apply that stores them touches nothing.
        (state.config.on_destroy, state.config.on_namespace) = (self.config.on_destroy, self.config.on_namespace);
        let (mut record, removal) = (state.record.clone(), state.config.removal());
        state.record.foresight = Foresight::default();
        let intent = intent_of(removal, &record);
        let observed = self.cluster.for_removal(&record, removal.mode, plan::scan_for(removal, intent));
        let decision = observed.map(|observed| plan::judge_uninstall(removal, intent, &record, &observed));
        let Ok(Decision { hazards, outcome: Ok(uninstall) }) = decision else {
            self.outcomes.push("refused");
            return Some(state);
        };
        assert!(uninstall.is_none() || state.home == self.cluster.name, "a destroy would write to another cluster");
        self.warn(Warnings::default().and(&hazards).sparing_what_must_stay(&self.cluster));

        let files = Files { wanted: None, former: None };
        let goal = Goal::Remove(removal, (state.config.is_in_git && intent.removes_former_files()).then_some(&files));
        let run = Run { former: Some(state.config.clone()), ..Run::default() };
        let (has_succeeded, run) = self.run(run, goal, &mut record, ending);
        for hazard in &run.told {
            if let Hazard::Spares(spared) = hazard {
                self.handed_on.extend(spared.iter().map(|(id, _)| id.clone()));
            }
        }
        if !has_succeeded {
            self.outcomes.push("stopped");
            if !matches!(ending, Ending::Killed(_)) {
                record.foresight = Foresight::default();
                state.record = record;
            }
            return Some(state);
        }
        if uninstall.is_none() || run.told.iter().any(|hazard| matches!(hazard, Hazard::LeftAlone { .. })) {
            assert_eq!(run.written, [], "a destroy has written to a Flux that it leaves alone");
            self.outcomes.push("left alone");
            return None;
        }
        if !is_disturbed(ending) {
            oracles::check_clean_end(&self.cluster, &record, &self.handed_on);
        }
        self.outcomes.push("uninstalled");
        self.outcomes.extend(record.drain.is_drained.then_some("drained"));
        None
    }

    /// Has the real interpreter make one run, and says whether it has succeeded. The model never waits, so it is polled
    /// by hand, and whatever intervenes does so between two polls.
    fn run(&mut self, mut run: Run, goal: Goal, record: &mut Record, ending: Ending) -> (bool, Run) {
        (run.fault, run.writes_left) = (self.fault, usize::MAX);
        match ending {
            Ending::Finished => {}
            Ending::Stopped(writes) | Ending::Killed(writes) => run.writes_left = writes,
            Ending::Intervened(steps, _) => run.pause_at = Some(steps),
        }
        let (model, planner) =
            (Model(Mutex::new(run)), Planner::new(goal, Intent::find(goal, record, self.cluster.name)));
        let mut running = pin!(interpreter::run(&model, planner, record));
        let result = loop {
            swap(&mut self.cluster, &mut model.run().cluster);
            let poll = running.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            swap(&mut self.cluster, &mut model.run().cluster);
            let is_paused = model.run().is_paused();
            match (poll, ending) {
                (Poll::Ready(result), _) => break result,
                (Poll::Pending, Ending::Intervened(_, beside)) if is_paused => {
                    self.intervene(beside);
                    model.run().pause_at = None;
                }
                (Poll::Pending, _) => {}
            }
        };
        let run = std::mem::take(&mut *model.run());
        // The Lease of a run that was killed has expired by the next step.
        self.cluster.is_locked &= !run.has_turn;
        self.cluster.has_unseen_change = false;
        (result.is_ok(), run)
    }

    fn intervene(&mut self, beside: Beside) {
        let (step, taken_over) = (self.cluster.step, self.taken_over.clone());
        self.outcomes.push("intervened");
        self.begin_step();
        self.cluster.interrupted_step = Some(step);
        self.let_happen(beside);
        self.cluster.settle();
        (self.cluster.step, self.cluster.interrupted_step, self.taken_over) = (step, None, taken_over);
        self.cluster.has_unseen_change = matches!(beside, Beside::Event(_));
    }

    fn warn(&mut self, warnings: Warnings) {
        self.warnings[self.cluster.step] = Some(warnings);
    }
}

/// What takes no turn may change the cluster until a run's last moment, so that run cannot promise how it ends.
fn is_disturbed(ending: Ending) -> bool {
    matches!(ending, Ending::Intervened(_, Beside::Event(_)))
}

impl State {
    /// The record goes through its stored form, as it does between two runs.
    fn new(config: Config, record: Record, home: &'static str) -> Self {
        let record = Record::from_bytes(&record.to_bytes(), "flux").unwrap();
        Self {
            config,
            listed: Summary::as_found(&record).objects.into_keys().collect(),
            record,
            home,
            is_tainted: false,
        }
    }
}
