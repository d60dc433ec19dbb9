//! Who has set a field, going by its field manager: we, an installer, or a person.

use serde_json::{Value, json};

use crate::{
    cluster::FIELD_MANAGER,
    flux::{controller_of, names},
    manifest::{
        Object,
        alternatives::{self, Rival},
        array,
        leaves::{Leaf, Name, leaves},
        owned, text,
    },
};

/// These field managers are installers. Those of edits by hand, such as `kubectl-annotate`, keep their fields.
const INSTALLERS: [&str; 7] = [
    "flux",
    "flux-operator",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-last-applied",
    "before-first-apply",
];

/// People edit objects with these tools. A field manager of another name may be a controller, and to remove its
/// field would start a fight with it.
const HAND_TOOLS: [&str; 11] = [
    "flux",
    "oc",
    "k9s",
    "curl",
    "dashboard",
    "headlamp",
    "lens",
    "freelens",
    "node-fetch",
    "mozilla",
    "before-first-apply",
];

/// These are requests, safeguards and what cannot be taken back, so even `strict_drift` leaves them. To remove
/// `replicas` would scale a workload down to one.
const NEVER_REMOVED: &[&[&str]] = &[
    &["immutable"],
    &["spec", "suspend"],
    &["spec", "replicas"],
    &["spec", "deletionPolicy"],
    &["spec", "volumeName"],
    &["metadata", "finalizers"],
    &["metadata", "annotations", "reconcile.fluxcd.io/requestedAt"],
    &["metadata", "annotations", "reconcile.fluxcd.io/forceAt"],
    &["metadata", "annotations", "reconcile.fluxcd.io/resetAt"],
    &["metadata", "annotations", "kustomize.toolkit.fluxcd.io/prune"],
    &["metadata", "annotations", "kustomize.toolkit.fluxcd.io/reconcile"],
    &["metadata", "labels", "kustomize.toolkit.fluxcd.io/prune"],
    &["metadata", "labels", "kustomize.toolkit.fluxcd.io/reconcile"],
    &["metadata", "annotations", "helm.sh/resource-policy"],
    &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
];

/// Whether our last apply set the field at this path of `managedFields`.
pub(super) fn is_ours(live: &Object, path: &[&str]) -> bool {
    owned::applied_by(live, FIELD_MANAGER)
        .is_some_and(|fields| !path.iter().fold(fields, |it, step| &it[step]).is_null())
}

pub(super) fn is_installer(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    let is_applier = entry["operation"] == "Apply" && [FIELD_MANAGER, names::KUSTOMIZE].contains(&manager);
    let is_tool =
        INSTALLERS.contains(&manager) || is_helm(manager) || manager.starts_with("terraform-provider-kubectl");
    entry["subresource"].is_null() && (is_applier || is_tool)
}

/// Whether an installer or a person has set the field to which the steps lead.
pub fn is_declared(live: &Object, steps: &[&str]) -> bool {
    owned::owners_of(live, steps).iter().any(|owner| is_installer(owner.entry) || is_by_hand(owner.entry))
}

/// Helm's field manager is the name of the program that runs it.
pub(super) fn is_helm(manager: &str) -> bool {
    manager == "helm" || manager == "helm-controller" || manager.starts_with("terraform-provider-helm")
}

/// Gives the names of the fields that `strict_drift` removes or reverts.
pub(super) fn added_by_hand(live: &Object) -> Vec<Name> {
    if !array(&live["metadata"]["managedFields"]).iter().any(is_by_hand) {
        return Vec::new();
    }
    leaves(live).into_iter().filter(|leaf| is_added_by_hand(live, leaf)).map(|leaf| leaf.name).collect()
}

/// Gives the patch that makes the fields that were added by hand ours, so that the next apply removes them.
pub(super) fn absorbing_additions(live: &Object) -> Option<Value> {
    let mut entries = array(&live["metadata"]["managedFields"]).to_vec();
    let mut ours = owned::applied_by(live, FIELD_MANAGER).cloned().unwrap_or(json!({}));
    for entry in entries.iter_mut().filter(|entry| is_by_hand(entry)) {
        let (mut added, mut kept) = (Object(entry["fieldsV1"].take()), Object(json!({})));
        for path in NEVER_REMOVED {
            let steps: Vec<_> = path.iter().map(|step| format!("f:{step}")).collect();
            let steps: Vec<_> = steps.iter().map(String::as_str).collect();
            if let Some(field) = steps.split_last().and_then(|(last, parent)| added.remove(parent, last)) {
                kept.put(&steps, field);
            }
        }
        json_patch::merge(&mut ours, &added);
        entry["fieldsV1"] = kept.0;
    }
    entries.retain(|entry| entry["fieldsV1"] != json!({}) && !owned::is_apply_by(entry, FIELD_MANAGER));
    entries.push(owned::apply_entry(live, FIELD_MANAGER, ours));
    Some(json!({ "metadata": { "managedFields": entries } }))
}

/// Gives the fields of others that stand in the place of declared ones, and that an apply removes. A volume of the user's
/// own workload may hold its data, so that stays, and the API server refuses the apply.
pub(super) fn rivals(declared: &Object, live: &Object) -> Vec<Rival> {
    let is_users_volume = |it: &Rival| controller_of(declared).is_none() && it.pointer.iter().any(|it| it == "volumes");
    let mut rivals = alternatives::rivals(declared, live);
    rivals.retain(|rival| !is_ours_alone(live, &rival.pointer) && !is_users_volume(rival));
    rivals
}

pub(super) fn is_ours_alone(live: &Object, pointer: &[String]) -> bool {
    let owners = owned::owners_of(live, pointer);
    !owners.is_empty() && owners.iter().all(|owner| owned::is_apply_by(owner.entry, FIELD_MANAGER))
}

/// Gives the patch that makes the rivals ours alone.
pub(super) fn absorbing_rivals(declared: &Object, live: &Object) -> Option<Value> {
    let rivals = Some(rivals(declared, live)).filter(|rivals| !rivals.is_empty())?;
    let mut ours = Object(owned::applied_by(live, FIELD_MANAGER).cloned().unwrap_or(json!({})));
    let others = array(&live["metadata"]["managedFields"]).iter().filter(|it| !owned::is_apply_by(it, FIELD_MANAGER));
    let mut entries: Vec<_> = others.cloned().map(Object).collect();
    for rival in rivals {
        let steps: Vec<_> = rival.in_managed_fields.iter().map(String::as_str).collect();
        let (field, parent) = steps.split_last()?;
        for entry in &mut entries {
            entry.remove(&[&["fieldsV1"], parent].concat(), field);
        }
        ours.put(&steps, json!({}));
    }
    let entries = entries.into_iter().map(|entry| entry.0).chain([owned::apply_entry(live, FIELD_MANAGER, ours.0)]);
    Some(json!({ "metadata": { "managedFields": entries.collect::<Value>() } }))
}

pub(super) fn is_added_by_hand(live: &Object, leaf: &Leaf) -> bool {
    let owners = owned::owners_of(live, &leaf.pointer);
    let is_kept = NEVER_REMOVED.iter().any(|path| leaf.pointer.get(..path.len()).is_some_and(|start| start == *path));
    !is_kept && !owners.is_empty() && owners.iter().all(|owner| is_by_hand(owner.entry))
}

pub(super) fn is_by_hand(entry: &Value) -> bool {
    let manager = text(&entry["manager"]).to_lowercase();
    entry["subresource"].is_null() && (manager.starts_with("kubectl") || HAND_TOOLS.contains(&manager.as_str()))
}
