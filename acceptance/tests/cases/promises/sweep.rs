//! Each kind of run is stopped at each of its writes in turn. Then it is run again, or its opposite is.

use std::sync::OnceLock;

use acceptance::history::{
    Content, Hand, History, How, Other,
    Resource::{self, Bootstrap, BootstrapGit},
    Setting::{self, *},
    Step::{self, *},
    Stop, tally,
};

use super::seed;
use crate::{Generated, needs};

struct Scenario {
    name: &'static str,
    resource: Resource,
    /// These steps come first, and once.
    setup: &'static [Step],
    run: Run,
}

/// This is the run that is stopped.
enum Run {
    /// It is the first apply, so each round needs a cluster that has been wiped.
    Create,
    /// It applies these edits to an installation. The next round undoes them, and so can go on in the same history.
    Update(&'static [Setting]),
    Destroy,
}

/// `forget` has no scenario, since it makes no write.
static SCENARIOS: [Scenario; 14] = [
    Scenario { name: "create", resource: Bootstrap, setup: &[Edit(Tool)], run: Run::Create },
    Scenario {
        name: "adoption",
        resource: Bootstrap,
        setup: &[LetIn(Other::FluxBootstrap), Edit(NewerVersion), Edit(Adopt)],
        run: Run::Create,
    },
    Scenario { name: "upgrade", resource: Bootstrap, setup: &[], run: Run::Update(&[NewerVersion]) },
    Scenario { name: "move", resource: Bootstrap, setup: &[], run: Run::Update(&[OtherPath, OtherBranch]) },
    Scenario { name: "rename", resource: Bootstrap, setup: &[], run: Run::Update(&[SyncRenamed]) },
    Scenario { name: "drop", resource: Bootstrap, setup: &[], run: Run::Update(&[NoHelm]) },
    Scenario { name: "uninstall", resource: Bootstrap, setup: &[Edit(Tool), Edit(OwnPolicy)], run: Run::Destroy },
    Scenario { name: "keep_crds", resource: Bootstrap, setup: &[Edit(KeepCrds)], run: Run::Destroy },
    Scenario {
        name: "drain",
        resource: Bootstrap,
        setup: &[Edit(Drain), Commit(Content::Protected), Commit(Content::Unpruned), Commit(Content::Release)],
        run: Run::Destroy,
    },
    Scenario { name: "git_create", resource: BootstrapGit, setup: &[], run: Run::Create },
    Scenario { name: "git_upgrade", resource: BootstrapGit, setup: &[], run: Run::Update(&[NewerVersion]) },
    Scenario { name: "git_move", resource: BootstrapGit, setup: &[], run: Run::Update(&[OtherPath]) },
    Scenario { name: "git_destroy", resource: BootstrapGit, setup: &[], run: Run::Destroy },
    Scenario { name: "prerequisite", resource: Bootstrap, setup: &[], run: Run::Update(&[Prerequisite]) },
];

/// These are the labels of each scenario's writes, from a run that was not stopped.
static RECORDINGS: [OnceLock<Vec<String>>; 14] = [const { OnceLock::new() }; 14];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sequel {
    Again,
    Opposite,
}

const VARIANTS: [(How, Sequel); 6] = [
    (How::Refusal, Sequel::Again),
    (How::LostReply, Sequel::Opposite),
    (How::Kill, Sequel::Again),
    (How::Refusal, Sequel::Opposite),
    (How::LostReply, Sequel::Again),
    (How::Kill, Sequel::Opposite),
];

/// The long run has every variant of every scenario at every write. CI has one variant of every other scenario, at
/// one write.
pub fn cases() -> Vec<Generated> {
    let mut cases = Vec::new();
    for (number, scenario) in SCENARIOS.iter().enumerate() {
        for (variant, (how, sequel)) in VARIANTS.into_iter().enumerate() {
            let turn = number as u64 + seed();
            let is_in_ci = turn.is_multiple_of(2) && variant as u64 == turn / 2 % VARIANTS.len() as u64;
            if is_in_ci || needs::long_run().is_ok() {
                let name = format!("promises::sweep::{how:?}_then_{sequel:?}_{}", scenario.name).to_lowercase();
                cases.push(Generated::new(name, &[needs::releases], move || {
                    let writes = RECORDINGS[number].get_or_init(|| scenario.record());
                    scenario.sweep(stops(writes, variant), sequel);
                }));
            }
        }
    }
    cases
}

/// Gives one stop for each set of writes that are alike. The variants are spread over the set, from first to last.
fn stops(writes: &[String], variant: usize) -> Vec<Stop> {
    let mut stops: Vec<Stop> = Vec::new();
    for label in writes {
        if !stops.iter().any(|stop| stop.among.as_ref() == Some(label)) {
            let alike = writes.iter().filter(|other| *other == label).count();
            let after = variant * (alike - 1) / (VARIANTS.len() - 1);
            stops.push(Stop { among: Some(label.clone()), after, how: VARIANTS[variant].0 });
        }
    }
    if needs::long_run().is_err() {
        stops = vec![stops.swap_remove(fastrand::Rng::with_seed(seed() + variant as u64).usize(..stops.len()))];
    }
    stops
}

impl Scenario {
    fn record(&self) -> Vec<String> {
        let history = self.history(&[Stop::NEVER], None);
        let report = history.play();
        assert!(report.violations.is_empty(), "{}", history.describe(&report));
        report.writes
    }

    fn sweep(&self, stops: Vec<Stop>, sequel: Sequel) {
        let mut failures = Vec::new();
        let most_rounds = if matches!(self.run, Run::Create) { 1 } else { stops.len() };
        let missed = self.play(stops, most_rounds, sequel, &mut failures);
        // Some writes are made only once in the life of an installation, and how many pods the provider deletes differs
        // from run to run. So a stop that was missed gets a history of its own, and the first of its writes.
        let missed = missed.into_iter().map(|stop| Stop { after: 0, ..stop }).collect();
        for stop in self.play(missed, 1, sequel, &mut failures) {
            tally::count(format!("sweep of {}: runs that did not {}", self.name, stop.among.unwrap()));
        }
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    }

    /// Plays a round for each stop, and gives the stops whose write was never made.
    fn play(&self, mut stops: Vec<Stop>, most_rounds: usize, sequel: Sequel, failures: &mut Vec<String>) -> Vec<Stop> {
        let mut missed = Vec::new();
        while !stops.is_empty() {
            let history = self.history(&stops[..most_rounds.min(stops.len())], Some(sequel));
            let report = history.play();
            failures.extend((!report.violations.is_empty()).then(|| history.describe(&report)));
            assert!(!report.stopped.is_empty(), "{}", failures.join("\n\n"));

            for (stop, was_reached) in stops.drain(..report.stopped.len()).zip(report.stopped) {
                if was_reached {
                    tally::count(format!("sweep of {}: runs stopped", self.name));
                } else {
                    missed.push(stop);
                }
            }
        }
        missed
    }

    /// Gives a history with one round for each stop. Without a sequel, the run itself must succeed.
    fn history(&self, stops: &[Stop], sequel: Option<Sequel>) -> History {
        let (run, opposite) = if matches!(self.run, Run::Destroy) { (Destroy, Apply) } else { (Apply, Destroy) };
        let mut steps = self.setup.to_vec();
        for (round, stop) in stops.iter().enumerate() {
            let is_ready = match self.run {
                Run::Create => true,
                Run::Update(_) => false,
                Run::Destroy => round > 0 && sequel == Some(Sequel::Opposite),
            };
            if !is_ready {
                steps.extend([Prepare, ExpectSuccess]);
            }
            steps.extend(matches!(self.run, Run::Destroy).then_some(ByHand(Hand::AddKustomization)));
            steps.extend(self.edits());
            steps.extend([StopNext(stop.clone()), run.clone()]);
            steps.extend(sequel.map(|sequel| if sequel == Sequel::Again { run.clone() } else { opposite.clone() }));
            steps.push(ExpectSuccess);
            steps.extend(self.edits());
        }
        let cli = if stops[0].how == How::LostReply { "terraform" } else { "tofu" };
        History { cli, ..History::new(self.resource, &steps) }
    }

    fn edits(&self) -> Vec<Step> {
        let Run::Update(settings) = self.run else { return Vec::new() };
        settings.iter().copied().map(Edit).collect()
    }
}
