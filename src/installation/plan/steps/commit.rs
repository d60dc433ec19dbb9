//! A commit, which is judged again whenever the branch has moved from under it.

use std::time::Duration;

use super::planner::{Facts, Planned, Planner};
use crate::{
    git::Edits,
    installation::{
        files::Files,
        observed::Observed,
        plan::loss::commit,
        refusal::{Decision, Refusal},
        step::{Await, Checkpoint, Commit, Look, Step},
    },
};

/// This is enough for a fleet that bootstraps into one branch at once.
const MOST_PUSHES: u32 = 30;
const PAUSE_PER_ATTEMPT: Duration = Duration::from_millis(125);
pub(super) const ACTIVITY: &str = "committing to Git";

/// Nothing is pushed if the branch already means the same.
pub(super) fn push<'a>(files: &'a Files, edits: Edits, attempt: u32, observed: &Observed) -> Vec<Step<'a>> {
    if edits.is_empty() {
        return Vec::new();
    }
    let commit = Commit { base: observed.git.as_ref().and_then(|git| git.commit.clone()), edits };
    let if_moved = vec![Step::Await(Await::Pause(PAUSE_PER_ATTEMPT * attempt, Vec::new())), look(files, attempt + 1)];
    vec![Step::Begin(ACTIVITY), Step::Commit { commit, if_moved }]
}

pub(super) fn look(files: &Files, attempt: u32) -> Step<'_> {
    Step::Look(Look::Git(files), Checkpoint::BeforeCommit { files, attempt })
}

pub(super) fn judge_again<'a>(planner: &mut Planner, files: &'a Files, attempt: u32, facts: Facts) -> Planned<'a> {
    if attempt > MOST_PUSHES {
        return Err(Refusal::BranchKeepsMoving(MOST_PUSHES));
    }
    let Some(git) = &facts.observed.git else { return Ok(Vec::new()) };
    let deployed = commit::deployed_by_root(facts.observed);
    let Decision { hazards, outcome } = commit::judge(files, git, planner.intent, facts.record, &deployed);
    let edits = outcome?;
    let mut steps = vec![Step::Tell(planner.announced.check(hazards)?)];
    steps.extend(push(files, edits, attempt, facts.observed));
    Ok(steps)
}
