//! The order of a run. Each function here answers one look with the steps that follow it, up to the next look.
//!
//! ```text
//! install     look ─► take the turn ─► look ─► protect ─► commit ─► apply ─► teardown of what is dropped ─► wait
//! day zero    look ─► apply ─► look ─► wait
//! uninstall   look ─► rehearse ─► take the turn ─► look ─► drain ─► teardown ─► nodes and network ─► commit ─► delete the namespace
//! ```
//!
//! The first look leads to no write, so a refusal changes nothing. It announces the losses, and no later one may add to them.

mod commit;
mod drain;
mod finish;
mod install;
mod inventory;
mod leftovers;
mod lockdown;
mod planner;
mod prerequisite;
mod stages;
mod teardown;
mod uninstall;

use planner::Planned;
pub use planner::{Facts, Planner, Replies};

use crate::installation::{
    goal::Goal,
    plan::loss::namespace,
    step::{Checkpoint, Step},
};

impl<'a> Planner<'a> {
    pub fn first_steps(&self) -> Vec<Step<'a>> {
        match self.goal {
            Goal::Create(spec) | Goal::Update(spec) => install::first_look(spec, self.intent),
            Goal::Remove(removal, _) => uninstall::first_look(removal, self.intent),
            Goal::Prerequisite(prerequisite) => prerequisite::first_look(prerequisite),
        }
    }

    pub fn decide(&mut self, checkpoint: Checkpoint<'a>, facts: Facts) -> Planned<'a> {
        use Checkpoint::*;
        match (checkpoint, self.goal) {
            // What another run is in the middle of changing is nothing to decide by.
            (Start, _) if facts.observed.is_anothers_turn => {
                Ok([Step::TakeTurn].into_iter().chain(self.first_steps()).collect())
            }
            (Start, Goal::Create(spec) | Goal::Update(spec)) => install::start(self, spec, facts),
            (NamespacesDeparted(spec), _) => install::announce(self, spec, facts),
            (HasTurn, Goal::Create(spec) | Goal::Update(spec)) => install::judge_again(self, spec, facts),
            (BeforeCommit { files, attempt }, _) => commit::judge_again(self, files, attempt, facts),
            (Applied { spec, asks_for_sync }, _) => Ok(finish::after_writes(spec, asks_for_sync, facts)),
            (BeforePruning, _) => teardown::prune(self, facts),
            (Pruned(spec), _) => Ok(finish::after_pruning(spec, facts)),
            (Synced(shared), _) => finish::after_sync(self, &shared, facts),
            (Installed, _) => Ok(finish::complete(facts)),

            (Start | HasTurn, Goal::Prerequisite(prerequisite)) => prerequisite::write(prerequisite, facts),
            (PrerequisiteApplied(prerequisite), _) => prerequisite::wait(prerequisite, facts),
            (AwaitingKinds { prerequisite, looks }, _) => prerequisite::await_kinds(prerequisite, looks, facts),
            (PrerequisiteReady, _) => Ok(prerequisite::complete(facts)),

            (Start, Goal::Remove(removal, _)) => uninstall::announce(self, removal, facts),
            (HasTurn, Goal::Remove(removal, files)) => uninstall::remove(self, removal, files, facts),
            (BeforeWave { number, stage }, _) => drain::wave(self, number, stage, facts),
            (BeforeDeletions { planned, left_installed }, _) => Ok(drain::delete(&planned, &left_installed, facts)),
            (BeforeTeardown, _) => teardown::start(self, facts),
            (Stopping { since }, _) => teardown::keep_stopping(self, since, facts),
            (RightsRevoked, _) => teardown::after_revoking(self, facts),
            (Lingering { since }, _) => teardown::outwait_tokens(self, since, facts),
            (Lingered(pods), _) => teardown::check_harmless(&pods, facts),
            (BeforeFinalizers, _) => teardown::remove_finalizers(self, facts),
            (BeforeCrds { neighbours }, _) => teardown::delete_crds(self, &neighbours, facts),
            (BeforeLeftovers, _) => teardown::delete_leftovers(self, facts),
            (BeforeOwnCrds(crds), _) => Ok(leftovers::delete_own_crds(crds, facts)),
            (Uninstalled(files), _) => Ok(uninstall::finish(self, files, facts)),
            (BeforeNamespace, _) => uninstall::delete_namespace(self, facts),
            (NamespaceReleased, _) => Ok(vec![Step::Tell(namespace::still_held(facts.observed))]),
        }
    }
}
