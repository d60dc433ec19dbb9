//! Changes that delete nothing themselves, but after which Flux deletes what it has deployed.

use serde_json::Value;

use super::{
    edits,
    install::{Situation, is_ours},
};
use crate::{
    flux::{
        deployed, names,
        sync::{Place, is_within},
    },
    manifest::{Document, Id, Object, Role, array, text},
};

/// Each of these may bring objects of its own, which Flux prunes once `strict_drift` has removed it.
const CONTENT_FIELDS: [&str; 5] = ["components", "include", "patches", "kubeConfig", "recurseSubmodules"];

/// Both texts are for a warning, so they have no more of the configuration than the sync's path and branch.
pub(super) struct Move {
    pub from: String,
    pub to: String,
}

/// Says from where to where a live Kustomization would move, if it would then prune.
pub(super) fn move_of(kustomization: &Document, situation: &Situation) -> Option<Move> {
    let live = situation.live_of(kustomization).filter(|_| prunes(&kustomization.object))?;
    // Where the live source is missing, only the path can be compared.
    let source = situation.observed.source_of(live).map(|it| &it.object).or(next_source(kustomization, situation));
    let from = Place::of(source.map_or(&Value::Null, |it| &it["spec"]), &live["spec"]);
    let to = place_after(kustomization, situation);
    if from == to {
        return None;
    }
    let elsewhere = if from.has_source_of(&to) { "" } else { " of another source" };
    Some(match kustomization.role {
        Role::Sync => Move { from: from.to_string(), to: format!("{to}{elsewhere}") },
        _ => Move { from: "its place".into(), to: "another".into() },
    })
}

/// Whether a live Kustomization gets a new source where its own is missing. Nothing then tells where it has deployed
/// from, so it may be moving.
pub(super) fn may_move(kustomization: &Document, situation: &Situation) -> bool {
    let Some(live) = situation.live_of(kustomization) else { return false };
    let source = names::source_of(&kustomization.object).and_then(|source| situation.spec.objects.get(&source.id));
    let is_new = source.is_some_and(|source| situation.record.unchanged_entry(source).is_none());
    is_new && situation.observed.source_of(live).is_none() && !deployed::inventory(live).is_empty()
}

/// Gives each changed field that makes Flux deploy under other names or from elsewhere, and remove what it had.
pub(super) fn redeploying_fields(situation: &Situation) -> Vec<(Id, &'static str)> {
    let mut changed = Vec::new();
    for document in situation.documents() {
        let (next, Some(live)) = (&document.object, situation.live_of(document)) else { continue };
        changed.extend(narrowing_filters(next, live, situation).into_iter().map(|field| (live.id(), field)));
        let fields: &[&str] = match next.kind() {
            _ if !names::is_flux_group(&next.id().group) => &[],
            "Kustomization" if prunes(next) => &["targetNamespace", "namePrefix", "nameSuffix"],
            "HelmRelease" => &["releaseName", "targetNamespace", "storageNamespace"],
            // The sync's own source is judged with its root. Kustomizations that we never see may use any other.
            "GitRepository" | "OCIRepository" | "Bucket" if document.role == Role::Extra => {
                let moves = Place::of(&live["spec"], &Value::Null) != Place::of(&next["spec"], &Value::Null);
                changed.extend(moves.then(|| (live.id(), "address or branch")));
                continue;
            }
            _ => &[],
        };
        let chart = |release: &Object| release["spec"]["chart"]["spec"]["chart"].as_str().map(String::from);
        let reinstalls =
            next.is(names::HELM_RELEASE) && next["spec"]["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate";
        if reinstalls && chart(live).zip(chart(next)).is_some_and(|(old, new)| old != new) {
            changed.push((live.id(), "chart"));
        }
        let differing = fields.iter().filter(|field| is_changed(field, next, live, situation));
        changed.extend(differing.map(|field| (live.id(), *field)));
        let removed = if situation.spec.is_strict { edits::added_by_hand(live) } else { Vec::new() };
        let is_removed = |field: &&str| removed.iter().any(|name| name.starts_with(&["spec".into(), (*field).into()]));
        let lost_content = CONTENT_FIELDS.into_iter().filter(|_| names::is_flux_group(&next.id().group));
        changed.extend(lost_content.filter(is_removed).map(|field| (live.id(), field)));
    }
    changed
}

/// Gives the fields of a source by whose change files may leave its artifact. Any Kustomization may be reading those.
pub(super) fn narrowing_filters(next: &Object, live: &Object, situation: &Situation) -> Vec<&'static str> {
    if next.id().group != names::SOURCE_GROUP {
        return Vec::new();
    }
    let (before, after) = (array(&live["spec"]["sparseCheckout"]), array(&next["spec"]["sparseCheckout"]));
    let is_kept = |old: &Value| after.iter().any(|new| is_within(text(old), text(new)));
    let keeps_folders = after.is_empty() || (!before.is_empty() && before.iter().all(is_kept));
    let mut fields = Vec::new();
    fields.extend((!keeps_folders).then_some("sparseCheckout"));
    // Even to drop `ignore` loses files, since Flux's default exclusions then come back.
    fields.extend(is_changed("ignore", next, live, situation).then_some("ignore"));
    fields
}

/// Without `strict_drift`, a field of `spec` that someone else has set and that we do not declare stays as it is.
fn is_changed(field: &str, next: &Object, live: &Object, situation: &Situation) -> bool {
    let is_removed = || situation.spec.is_strict && edits::added_by_hand(live).iter().any(|it| *it == ["spec", field]);
    next["spec"][field] != live["spec"][field]
        && (!next["spec"][field].is_null() || is_ours(live, &["f:spec", &format!("f:{field}")]) || is_removed())
}

pub(super) fn prunes(kustomization: &Object) -> bool {
    kustomization["spec"]["prune"] == true
}

fn next_source<'a>(kustomization: &Document, situation: &'a Situation) -> Option<&'a Object> {
    let id = names::source_of(&kustomization.object)?.id;
    let asked_for = situation.spec.objects.get(&id).map(|document| &document.object);
    asked_for.or(situation.observed.live(&id).map(|live| &live.object))
}

/// Says for a warning where a Kustomization will sync.
pub(super) fn next_place(kustomization: &Document, situation: &Situation) -> String {
    if kustomization.role == Role::Sync {
        place_after(kustomization, situation).to_string()
    } else {
        "its declared place".into()
    }
}

fn place_after(kustomization: &Document, situation: &Situation) -> Place {
    let source = next_source(kustomization, situation);
    Place::of(source.map_or(&Value::Null, |it| &it["spec"]), &kustomization.object["spec"])
}
