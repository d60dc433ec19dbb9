//! What changes under a run, in Git or on the cluster, and what two runs do to one another.

mod commits;
mod later_looks;
mod one_writer;
mod others;
mod syncs;
mod two_states;
mod unanswered;

use crate::Generated;

pub fn generated() -> Vec<Generated> {
    two_states::cases()
}
