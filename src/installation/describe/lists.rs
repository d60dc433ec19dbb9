//! Wording that hazards and refusals share.

use crate::{
    installation::{observed::Outdated, ownership::Claim},
    manifest::Id,
    words::{all_bullets, bullets},
};

/// Lists objects, each with its finalizers.
pub(super) fn with_finalizers(held: &[(Id, Vec<String>)]) -> String {
    bullets(held.iter().map(|(id, finalizers)| format!("{id}: {}", finalizers.join(", "))))
}

pub(super) fn fields_of(fields: &[(Id, String)]) -> String {
    all_bullets(fields.iter().map(|(id, field)| format!("{field} of {id}")))
}

pub(super) fn with_givers(outdated: &[Outdated]) -> String {
    all_bullets(
        outdated.iter().map(|it| format!("{} as {}, from {}", it.reference.id, it.reference.version, it.given_by)),
    )
}

pub(super) fn claimant(claim: Claim) -> &'static str {
    match claim {
        Claim::Operator => "The Flux Operator",
        Claim::OtherTool => "Another tool",
        Claim::OtherResource | Claim::Ours | Claim::Nobody => "Another resource",
    }
}

/// Gives nothing for an empty list.
pub(super) fn titled(title: &str, list: String) -> String {
    if list.is_empty() { list } else { format!("{title}\n{list}") }
}

pub(super) fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
