//! The changes that a step makes to an object in place. Each gives its merge patch anew if the object has changed.

use serde_json::{Value, json};

use super::{managers, marks};
use crate::{
    cluster::FIELD_MANAGER,
    flux::{
        deployed, guard,
        names::{self, NEVER_PRUNE},
    },
    manifest::{Object, array, owned},
};

#[derive(Clone)]
pub(super) enum Edit {
    Merge(Value),
    /// What a drain or a teardown has changed is put back.
    Undo,
    /// A deployer is asked to apply its objects again, though nothing has changed in its source.
    Redeploy,
    /// The Namespace is annotated so that no Kustomization prunes it.
    DisablePruning,
    /// The root Kustomization gets a patch that protects the Namespace of this name, beside those that it has.
    GuardNamespace(String),
    /// These fields become ours, and these entries of `managedFields` go, so that our apply removes what it lacks.
    TakeOver {
        fields: Value,
        entries: Vec<Value>,
    },
    /// The fields that were added by hand become ours, so that our apply removes them.
    TakeOverAdditions,
    /// So do those that cannot stand beside the fields of this declared object.
    TakeOverRivals(Object),
    /// What one field manager has applied becomes another's.
    RenameManager {
        from: &'static str,
        to: &'static str,
    },
    /// An object that has been deleted loses Flux's finalizers.
    Release,
}

impl Edit {
    /// Gives nothing if there is nothing to change.
    pub(super) fn patch_for(&self, live: &Object) -> Option<Value> {
        match self {
            Self::Merge(patch) => Some(patch.clone()),
            Self::Undo => marks::undo(live),
            Self::Redeploy => {
                let request = format!("after-drain-{}", live.meta("resourceVersion"));
                let forced = live.is(names::HELM_RELEASE).then_some(&request);
                Some(
                    json!({ "metadata": { "annotations": { names::REQUESTED_AT: request, names::FORCED_AT: forced } } }),
                )
            }
            Self::DisablePruning if deployed::has_switch(live, NEVER_PRUNE) => None,
            Self::DisablePruning => Some(marks::lasting_protection(&[NEVER_PRUNE])),
            Self::GuardNamespace(name) => {
                Some(json!({ "spec": { "patches": guard::patches_with_guard(live, name)? } }))
            }
            Self::TakeOver { fields, entries } => Some(taking_over(live, fields, entries)),
            Self::TakeOverAdditions => managers::absorbing_additions(live),
            Self::TakeOverRivals(declared) => managers::absorbing_rivals(declared, live),
            Self::RenameManager { from, to } => {
                let mut entries = array(&live["metadata"]["managedFields"]).to_vec();
                entries.iter_mut().find(|entry| owned::is_apply_by(entry, from))?["manager"] = (*to).into();
                Some(json!({ "metadata": { "managedFields": entries } }))
            }
            Self::Release => releasing(live),
        }
    }
}

/// A field that an installer has set since the look is left with no owner, and so stays.
fn taking_over(live: &Object, fields: &Value, entries: &[Value]) -> Value {
    let is_taken = |entry: &Value| {
        entries.iter().any(|taken| ["manager", "operation", "subresource"].iter().all(|it| taken[it] == entry[it]))
    };
    let mut kept = array(&live["metadata"]["managedFields"]).to_vec();
    kept.retain(|entry| !is_taken(entry) && !owned::is_apply_by(entry, FIELD_MANAGER));
    kept.push(owned::apply_entry(live, FIELD_MANAGER, fields.clone()));
    json!({ "metadata": { "managedFields": kept } })
}

fn releasing(live: &Object) -> Option<Value> {
    let (fluxs, others): (Vec<_>, Vec<_>) = live.finalizers().partition(|it| names::is_flux_finalizer(it));
    (live.is_terminating() && !fluxs.is_empty()).then(|| json!({ "metadata": { "finalizers": others } }))
}
