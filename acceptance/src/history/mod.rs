//! Histories: what a user might do, step by step, played on real clusters under the eyes of a [`Referee`].
//!
//! Any step can follow any other, and one that has nothing to act on does nothing. So steps can be drawn at random,
//! and dropped from a history that fails.
//!
//! [`Referee`]: crate::referee::Referee

mod commands;
mod config;
mod content;
mod gate;
mod others;
mod player;
pub mod pool;
pub mod random;
pub mod releases;
mod setting;
pub mod settle;
mod stop;
pub mod tally;

pub use content::Content;
pub use gate::Awaited;
pub use others::{Hand, Obstacle, Other};
pub use setting::Setting;
pub use stop::{How, Stop};

use crate::{
    Api,
    proxy::{Answer, Seen},
    referee::Violation,
};

/// Each try at a shorter history is a whole run, so there is a bound on them.
const MOST_TRIES: usize = 40;

#[derive(Clone, Debug)]
pub struct History {
    pub resource: Resource,
    /// It is `tofu` or `terraform`.
    pub cli: &'static str,
    pub has_real_controllers: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Bootstrap,
    BootstrapGit,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Turns a setting on or off in the configuration, and applies nothing.
    Edit(Setting),
    Apply,
    /// Applies as `Apply` does, but with no second plan. It is for steps that only lead up to what is tested.
    Prepare,
    SavePlan,
    ApplySaved,
    Destroy,
    Replace,
    Taint,
    RenameWithMoved,
    RenameWithoutMoved,
    /// Imports into an empty state.
    Import,
    LoseState,
    /// Points the kubeconfig at the other one of two clusters.
    SwitchCluster,
    /// Adds this to Git, or takes it out.
    Commit(Content),
    Await(Awaited),
    ByHand(Hand),
    LetIn(Other),
    Block(Obstacle),
    /// Removes every obstacle.
    Unblock,
    /// Cuts the next apply or destroy short.
    StopNext(Stop),
    /// Makes the provider seem to misbehave in the next command, to show that the referee notices.
    PlantInNext(Fault),
    /// The last command must have succeeded.
    ExpectSuccess,
}

/// It sees each request, and has a client with the provider's own identity for each cluster.
pub type Fault = fn(&Seen, &[Api]) -> Answer;

pub struct Report {
    /// These are of the first step that broke a promise. The history ends there.
    pub violations: Vec<Violation>,
    /// This many steps were played.
    pub played: usize,
    /// These are the labels of the writes that the last [`Step::StopNext`] saw.
    pub writes: Vec<String>,
    /// This says of each [`Step::StopNext`] whether the run reached its write.
    pub stopped: Vec<bool>,
    /// This has each step with the CLI's output.
    pub transcript: String,
}

impl History {
    pub fn new(resource: Resource, steps: &[Step]) -> Self {
        Self { resource, cli: "tofu", has_real_controllers: false, steps: steps.to_vec() }
    }

    pub fn play(&self) -> Report {
        player::play(self)
    }

    /// Fails, with a history that is as short as it can find, if a promise is broken.
    pub fn assert_kept(&self) {
        let report = self.play();
        if !report.violations.is_empty() {
            let (shortest, report) = self.shrink(report);
            panic!("{}", shortest.describe(&report));
        }
    }

    /// Drops ever smaller runs of steps for as long as the history still fails the same check.
    fn shrink(&self, report: Report) -> (Self, Report) {
        let check = report.violations[0].check;
        let mut shortest = (Self { steps: self.steps[..report.played].to_vec(), ..self.clone() }, report);
        let mut tries = 0..if std::env::var_os("FLUX_NO_SHRINK").is_some() { 0 } else { MOST_TRIES };
        for length in [4, 2, 1] {
            let mut start = 0;
            while start + length < shortest.0.steps.len() && tries.next().is_some() {
                let mut shorter = shortest.0.clone();
                shorter.steps.drain(start..start + length);
                let report = shorter.play();
                if report.violations.iter().any(|violation| violation.check == check) {
                    shorter.steps.truncate(report.played);
                    shortest = (shorter, report);
                } else {
                    start += length;
                }
            }
        }
        shortest
    }

    /// Says what went wrong, and keeps the transcript in a file.
    pub fn describe(&self, report: &Report) -> String {
        let file = tempfile::Builder::new().prefix("flux-history-").suffix(".txt").tempfile().unwrap();
        std::fs::write(&file, &report.transcript).unwrap();
        let violations: Vec<_> = report.violations.iter().map(|it| format!("{:?}: {}", it.check, it.detail)).collect();
        format!(
            "{}\nafter {:?}\nof {:?} under {}; the CLI's output is in {}",
            violations.join("\n"),
            &self.steps[..report.played],
            self.resource,
            self.cli,
            file.keep().unwrap().1.display()
        )
    }
}
