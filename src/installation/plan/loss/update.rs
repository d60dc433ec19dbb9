//! What a create or an update deletes, and has Flux delete.

use std::collections::BTreeSet;

use super::{
    extent::Extent,
    fields,
    moves::{self, Move, move_of, next_place, prunes},
    spare,
    teardown::Teardown,
};
use crate::{
    cluster::resource::CONFIG_MAPS,
    flux::{self, names, variables},
    installation::{
        hazard::{Hazard, unless_empty},
        managers::is_ours,
        observed::{DryRun, Observed},
        ownership::Owner,
        plan::inputs::Inputs,
        record::Entry,
    },
    manifest::{Document, Id, Object, Role, kinds},
};

pub fn hazards(inputs: &Inputs) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for document in inputs.documents().filter(|it| it.object.is(names::KUSTOMIZATION)) {
        hazards.extend(of_moving(document, inputs));
    }
    let mut unknowns = unknowns_about_sync(inputs);
    let is_known =
        |(id, _): &(Id, _)| inputs.spec.objects.get(id).is_none_or(|it| it.role != Role::Sync || unknowns.is_empty());
    let redeploying = moves::redeploying_fields(inputs).into_iter().filter(is_known);
    hazards.extend(unless_empty(redeploying.collect(), Hazard::Redeploys));

    // A plan with unknown arguments reads no Git, and so goes by the record.
    let is_unread = inputs.spec.is_in_git && !inputs.spec.is_wholly_known() && !inputs.intent.starts_afresh();
    if is_unread && unknowns.is_empty() && !inputs.leaving_git.is_empty() {
        hazards.push(Hazard::OverrideDrops { entries: 0, objects: inputs.leaving_git.clone() });
    }

    let lost = lost_variables(inputs);
    if lost > 0 {
        hazards.push(Hazard::LosesVariables(lost));
    }
    hazards.extend(fields::hazards(inputs));
    hazards.extend(of_recreations(inputs));

    // An entry that the known part lacks may yet be asked for by an unknown one.
    let (certain, doubtful): (Vec<_>, Vec<_>) =
        inputs.dropped().partition(|entry| inputs.spec.unknowns_about(entry.id(), entry.role).is_empty());
    hazards.extend(of_dropping(&certain, inputs));
    unknowns.extend(unknowns_about_dropping(&doubtful, inputs));
    if !unknowns.is_empty() {
        hazards.push(Hazard::CannotTell(unknowns.into_iter().map(String::from).collect()));
    }
    hazards
}

/// Judges the teardown of what an update no longer asks for.
pub fn of_teardown(teardown: &Teardown, observed: &Observed) -> Vec<Hazard> {
    let losses = [
        unless_empty(teardown.going_with_crds(observed), Hazard::ObjectsGoWithCrds),
        unless_empty(teardown.workloads(), Hazard::DeletesWorkloads),
        unless_empty(teardown.secrets(), Hazard::DeletesSecrets),
    ];
    losses.into_iter().flatten().chain(teardown.warnings()).collect()
}

fn of_dropping(entries: &[&Entry], inputs: &Inputs) -> Vec<Hazard> {
    let extent = Extent::dropped(entries, inputs.spec);
    of_teardown(&Teardown::new(&extent, inputs.intent, &inputs.record, inputs.observed), inputs.observed)
}

fn of_moving(document: &Document, inputs: &Inputs) -> Option<Hazard> {
    let (kustomization, is_root) = (document.object.id(), document.role == Role::Sync);
    if !prunes(&document.object) || (is_root && !inputs.spec.unknowns_about(&kustomization, Role::Sync).is_empty()) {
        return None;
    }
    if let Some(Move { from, to }) = move_of(document, inputs) {
        Some(Hazard::SyncMoves { kustomization, from, to })
    } else if moves::may_move(document, inputs) {
        Some(Hazard::SyncMayMove { kustomization, to: next_place(document, inputs) })
    } else if is_root && inputs.resumes_root() && !was_declared_suspended(&kustomization, inputs) {
        Some(Hazard::HeldSyncResumes { at: next_place(document, inputs) })
    } else {
        None
    }
}

/// A hold is never recorded, so a suspension that is was the user's own.
fn was_declared_suspended(root: &Id, inputs: &Inputs) -> bool {
    let mut fields = inputs.record.entry(root).into_iter().flat_map(|entry| &entry.fields);
    fields.any(|(name, value)| *name == ["spec", "suspend"] && value.is("true"))
}

fn unknowns_about_sync<'a>(inputs: &Inputs<'a, '_>) -> BTreeSet<&'a str> {
    let is_live = |entry: &&Entry| entry.role == Role::Sync && inputs.observed.live(entry.id()).is_some();
    let entries = inputs.record.objects.iter().filter(is_live);
    entries.flat_map(|entry| inputs.spec.unknowns_about(entry.id(), Role::Sync)).collect()
}

/// Gives the unknown arguments that decide whether any of these entries is lost.
fn unknowns_about_dropping<'a>(doubtful: &[&Entry], inputs: &Inputs<'a, '_>) -> Vec<&'a str> {
    let mut unknowns = Vec::new();
    for role in [Role::Flux, Role::Credential, Role::Extra] {
        let entries: Vec<_> = doubtful.iter().copied().filter(|entry| entry.role == role).collect();
        // What was left to Flux is never deleted, but it may be recreated if `manifests` turns out to have it.
        let may_be_taken = entries.iter().any(|entry| inputs.record.is_left_to_flux(entry));
        if may_be_taken || !of_dropping(&entries, inputs).is_empty() {
            unknowns.extend(entries.iter().flat_map(|entry| inputs.spec.unknowns_about(entry.id(), role)));
        }
    }
    unknowns
}

fn of_recreations(inputs: &Inputs) -> Vec<Hazard> {
    let (mut workloads, mut others, mut untried) = (Vec::new(), Vec::new(), Vec::new());
    for document in inputs.documents() {
        let Some(live) = inputs.live_of(document).filter(|it| may_recreate(document, it, inputs)) else {
            continue;
        };
        if inputs.observed.dry_runs.get(&live.id()) == Some(&DryRun::Forbidden) {
            untried.push(live.id());
        }
        if inputs.immutable_field(document).is_none() {
            continue;
        }
        let is_controller = document.role == Role::Flux && flux::controller_of(live).is_some();
        if kinds::is_workload(&live.id()) && !is_controller {
            workloads.push(live.id());
        } else {
            others.push(live.id());
        }
    }
    let hazards = [
        unless_empty(workloads, Hazard::RecreatesWorkloads),
        unless_empty(others, Hazard::Recreates),
        unless_empty(untried, Hazard::MayRecreate),
    ];
    hazards.into_iter().flatten().collect()
}

/// A create's plan cannot see the cluster, and so cannot warn that a workload which it takes over would be deleted.
pub fn may_recreate(document: &Document, live: &Object, inputs: &Inputs) -> bool {
    let is_missed = matches!(live.kind(), "Deployment" | "DaemonSet") || inputs.owner_of(live) == Owner::Stranger;
    let is_unwarned = inputs.intent.starts_afresh() && document.role == Role::Extra;
    let is_protected = !document.role.is_fluxs() && spare::is_protected(live);
    is_safe_to_recreate(live) && !is_protected && !(is_missed && is_unwarned)
}

/// These kinds hold nothing but what their manifest says.
fn is_safe_to_recreate(live: &Object) -> bool {
    match live.kind() {
        "Service" => live["spec"]["type"] != "LoadBalancer",
        "Deployment" | "DaemonSet" | "Job" | "ConfigMap" | "Secret" | "ResourceQuota" => true,
        kind => kind.ends_with("RoleBinding") || kind.ends_with("Class"),
    }
}

fn lost_variables(inputs: &Inputs) -> usize {
    let Inputs { spec, observed, .. } = inputs;
    let id = CONFIG_MAPS.named(&spec.namespace, variables::NAME).id();
    let Some(live) = observed.live(&id) else { return 0 };
    if !spec.unknowns_about(&id, Role::Flux).is_empty() {
        return 0;
    }
    let is_kept = |name: &String| spec.objects.get(&id).is_some_and(|next| next.object["data"][name].is_string());
    live.data().into_keys().filter(|name| !is_kept(name) && is_ours(live, &["f:data", &format!("f:{name}")])).count()
}
