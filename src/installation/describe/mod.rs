//! Hazards and refusals in the user's words. Each is worded once, for the plan and for the apply.

mod hazards;
mod refusals;

use crate::{manifest::Id, words::bullets};

/// Lists objects, each with its finalizers.
fn with_finalizers(held: &[(Id, Vec<String>)]) -> String {
    bullets(held.iter().map(|(id, finalizers)| format!("{id}: {}", finalizers.join(", "))))
}
