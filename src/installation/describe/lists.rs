//! Wording that hazards and refusals share.

use crate::{installation::ownership::Claim, manifest::Id, words::bullets};

/// Lists objects, each with its finalizers.
pub(super) fn with_finalizers(held: &[(Id, Vec<String>)]) -> String {
    bullets(held.iter().map(|(id, finalizers)| format!("{id}: {}", finalizers.join(", "))))
}

pub(super) fn claimant(claim: Claim) -> &'static str {
    match claim {
        Claim::Operator => "The Flux Operator",
        Claim::OtherTool => "Another tool",
        Claim::OtherResource | Claim::Ours | Claim::Nobody => "Another resource",
    }
}
