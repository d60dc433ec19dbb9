//! Whose rules a patch follows, and the limit that holds under any.

use crate::manifest::limits;

#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// Only this provider applies the patch, so it takes whatever has a clear meaning.
    Own,
    /// Flux applies the same patch from Git, so it is refused wherever kustomize would give another result.
    Kustomize,
}

pub(super) fn too_much(limit: limits::CopyLimit) -> String {
    format!("the patches add more than {limit} in all; copy less")
}
