//! Changes that delete nothing themselves, but after which Flux deletes what it has deployed.

use serde_json::Value;

use crate::{
    flux::{
        deployed, names,
        sync::{Place, is_within},
    },
    installation::{
        managers::{self, is_ours},
        plan::inputs::Inputs,
    },
    manifest::{Document, Id, Object, Role, array, text, yaml},
};

/// Each of these may bring objects of its own, which Flux prunes once `strict_drift` has removed it.
const CONTENT_FIELDS: [&str; 5] = ["components", "include", "patches", "kubeConfig", "recurseSubmodules"];

/// Both texts are for a warning, so they have no more of the configuration than the sync's path and branch.
pub struct Move {
    pub from: String,
    pub to: String,
}

/// Says from where to where a live Kustomization would move, if it would then prune.
pub fn move_of(kustomization: &Document, inputs: &Inputs) -> Option<Move> {
    if !prunes(&kustomization.object) {
        return None;
    }
    let live = inputs.live_of(kustomization)?;
    // Where the live source is missing, only the path can be compared.
    let source = inputs.observed.source_of(live).map(|it| &it.object).or(next_source(kustomization, inputs));
    let from = Place::of(source.map_or(&Value::Null, |it| &it["spec"]), &live["spec"]);
    let to = place_after(kustomization, inputs);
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
pub fn may_move(kustomization: &Document, inputs: &Inputs) -> bool {
    let Some(live) = inputs.live_of(kustomization) else { return false };
    let source = names::source_of(&kustomization.object).and_then(|source| inputs.spec.objects.get(&source.id));
    let is_new = source.is_some_and(|source| inputs.record.unchanged_entry(source).is_none());
    is_new && inputs.observed.source_of(live).is_none() && !deployed::inventory(live).is_empty()
}

/// Gives each changed field that makes Flux deploy under other names or from elsewhere, and remove what it had.
pub fn redeploying_fields(inputs: &Inputs) -> Vec<(Id, &'static str)> {
    let mut changed = Vec::new();
    for document in inputs.documents() {
        let (next, Some(live)) = (&document.object, inputs.live_of(document)) else { continue };
        changed.extend(narrowing_filters(next, live, inputs).into_iter().map(|field| (live.id(), field)));
        if next.is(names::KUSTOMIZATION) && prunes(next) {
            changed.extend(narrowing_builds(next, live, inputs).into_iter().map(|field| (live.id(), field)));
        }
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
        let differing = fields.iter().filter(|field| is_changed(field, next, live, inputs));
        changed.extend(differing.map(|field| (live.id(), *field)));
        let removed = if inputs.spec.is_strict { managers::added_by_hand(live) } else { Vec::new() };
        let is_removed = |field: &&str| removed.iter().any(|name| name.starts_with(&["spec".into(), (*field).into()]));
        if names::is_flux_group(&next.id().group) {
            changed.extend(CONTENT_FIELDS.into_iter().filter(is_removed).map(|field| (live.id(), field)));
        }
    }
    changed.sort();
    changed.dedup();
    changed
}

/// Gives the fields of a source by whose change files may leave its artifact. Any Kustomization may be reading those.
pub fn narrowing_filters(next: &Object, live: &Object, inputs: &Inputs) -> Vec<&'static str> {
    if next.id().group != names::SOURCE_GROUP {
        return Vec::new();
    }
    let (before, after) = (array(&live["spec"]["sparseCheckout"]), array(&next["spec"]["sparseCheckout"]));
    let is_kept = |old: &Value| after.iter().any(|new| is_within(text(old), text(new)));
    let keeps_folders = after.is_empty() || (!before.is_empty() && before.iter().all(is_kept));
    let mut fields = Vec::new();
    fields.extend((!keeps_folders).then_some("sparseCheckout"));
    // Even to drop `ignore` loses files, since Flux's default exclusions then come back.
    fields.extend(is_changed("ignore", next, live, inputs).then_some("ignore"));
    let drops_submodules = live["spec"]["recurseSubmodules"] == true && next["spec"]["recurseSubmodules"] != true;
    fields.extend(
        (drops_submodules && is_changed("recurseSubmodules", next, live, inputs)).then_some("recurseSubmodules"),
    );
    fields.extend(loses_item("include", next, live, inputs).then_some("include"));
    fields
}

/// Gives the fields of a Kustomization by whose change objects may leave its build.
fn narrowing_builds(next: &Object, live: &Object, inputs: &Inputs) -> Vec<&'static str> {
    let (before, after) = (array(&live["spec"]["patches"]), array(&next["spec"]["patches"]));
    let mut added = after.iter().filter(|patch| !before.contains(patch));
    let mut removed = before.iter().filter(|patch| !after.contains(patch));
    let takes_objects = added.any(|patch| deletes(patch) || renames(patch)) || removed.any(renames);
    let mut fields = Vec::new();
    fields.extend((takes_objects && is_changed("patches", next, live, inputs)).then_some("list of patches"));
    fields.extend(loses_item("components", next, live, inputs).then_some("list of components"));
    fields
}

fn deletes(patch: &Value) -> bool {
    documents_of(patch).iter().any(|document| document["$patch"] == "delete")
}

fn renames(patch: &Value) -> bool {
    let is_renaming = |operation: &Value| matches!(text(&operation["path"]), "/metadata/name" | "/metadata/namespace");
    documents_of(patch).iter().flat_map(array).any(is_renaming)
}

/// A patch that does not parse fails Flux's build, after which nothing is pruned.
fn documents_of(patch: &Value) -> Vec<Value> {
    yaml::parse(text(&patch["patch"])).unwrap_or_default().into_iter().map(|document| document.value).collect()
}

fn loses_item(field: &str, next: &Object, live: &Object, inputs: &Inputs) -> bool {
    let is_lost = |item| !array(&next["spec"][field]).contains(item);
    array(&live["spec"][field]).iter().any(is_lost) && is_changed(field, next, live, inputs)
}

/// Without `strict_drift`, a field of `spec` that someone else has set and that we do not declare stays as it is.
pub fn is_changed(field: &str, next: &Object, live: &Object, inputs: &Inputs) -> bool {
    let is_removed = || inputs.spec.is_strict && managers::added_by_hand(live).iter().any(|it| *it == ["spec", field]);
    next["spec"][field] != live["spec"][field]
        && (!next["spec"][field].is_null() || is_ours(live, &["f:spec", &format!("f:{field}")]) || is_removed())
}

pub fn prunes(kustomization: &Object) -> bool {
    kustomization["spec"]["prune"] == true
}

fn next_source<'a>(kustomization: &Document, inputs: &'a Inputs) -> Option<&'a Object> {
    let id = names::source_of(&kustomization.object)?.id;
    let asked_for = inputs.spec.objects.get(&id).map(|document| &document.object);
    asked_for.or(inputs.observed.live(&id).map(|live| &live.object))
}

/// Says for a warning where a Kustomization will sync.
pub fn next_place(kustomization: &Document, inputs: &Inputs) -> String {
    if kustomization.role == Role::Sync {
        place_after(kustomization, inputs).to_string()
    } else {
        "its declared place".into()
    }
}

fn place_after(kustomization: &Document, inputs: &Inputs) -> Place {
    let source = next_source(kustomization, inputs);
    Place::of(source.map_or(&Value::Null, |it| &it["spec"]), &kustomization.object["spec"])
}
