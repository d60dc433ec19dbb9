//! Under `--no-cross-namespace-refs`, helm-controller refuses to delete a HelmChart that it once made in another
//! namespace, and so never lets the deleted release go.
//!
//! We take the chart out of the release's status, and do not delete it either. Only that status ties the two together,
//! and the lockdown says that a release must have no power over another namespace.

use crate::{
    cluster::Live,
    flux::{self, names},
    installation::{observed::Observed, step::Step},
    manifest::Id,
};

/// Gives the chart that would hold this object once it is deleted, if it is such a release.
pub(super) fn chart_out_of_reach(release: &Live, observed: &Observed) -> Option<Id> {
    let is_locked_down = |controller: &Live| {
        flux::controller_of(controller) == Some(names::HELM)
            && flux::flag(controller, "no-cross-namespace-refs").is_some_and(|value| value != "false")
    };
    if !release.is(names::HELM_RELEASE) || !observed.controllers().any(is_locked_down) {
        return None;
    }
    names::chart_of(release).map(|chart| chart.id).filter(|chart| chart.namespace != release.namespace())
}

/// A change of status does not wake helm-controller, which may be backing off, so it is also asked to reconcile.
pub(super) fn free<'a>(deleted_release: &Live) -> [Step<'a>; 2] {
    [Step::ForgetChart(deleted_release.address()), Step::RequestSync(deleted_release.address())]
}
