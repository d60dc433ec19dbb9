//! Which documents an install writes, and how.

use serde_json::json;

use super::{
    inputs::Inputs,
    loss::{fields, moves},
};
use crate::{
    cluster::Live,
    flux::{names, pause},
    installation::{
        edit::Edit,
        managers, marks,
        step::{Preparation, Put, Write},
    },
    manifest::{Document, Role, health, kinds},
};

pub(super) struct Writes<'a> {
    pub staged: Vec<Write<'a>>,
    pub held_root: Option<HeldRoot<'a>>,
    /// Flux is asked to sync now, since the sync depends on something that is written.
    pub asks_for_sync: bool,
}

/// The root Kustomization is suspended before the other writes, and applied only after them.
pub(super) struct HeldRoot<'a> {
    pub hold: Write<'a>,
    pub resume: Write<'a>,
}

pub(super) fn of_install<'a>(inputs: &Inputs<'a, '_>) -> Writes<'a> {
    let is_due = |it: &&Document| inputs.live_of(it).is_none_or(|live| !inputs.needs_no_write(it, live));
    let mut staged: Vec<_> = inputs.documents().filter(is_due).filter_map(|it| write(it, inputs)).collect();
    let asks_for_sync = !inputs.record.is_complete() || staged.iter().any(|write| affects_sync(write.document));
    let held_root = held_root(inputs);
    if let Some(HeldRoot { hold, .. }) = &held_root {
        staged.retain(|write| write.document.object.id() != hold.document.object.id());
    }
    Writes { staged, held_root, asks_for_sync }
}

/// Gives nothing for an unknown kind, which the checks have refused.
fn write<'a>(document: &'a Document, inputs: &Inputs) -> Option<Write<'a>> {
    let address = inputs.observed.addresses.get(&document.object.id())?.clone();
    let mut object = marks::marked(&document.object, &inputs.record.owner);
    object.set_namespace(&address.namespace);
    let put = Put::new(address, object, None);
    let mut write = Write { document, preparations: Vec::new(), put, if_refused: None, is_recorded: true };
    match inputs.live_of(document) {
        None => {}
        Some(live) if live.is_terminating() => write.preparations.push(Preparation::AwaitGone(live.clone())),
        Some(live) if inputs.immutable_field(document).is_some() => {
            write.preparations.push(Preparation::Replace(live.clone()));
        }
        Some(live) => change_in_place(&mut write, live, inputs),
    }
    Some(write)
}

fn change_in_place(write: &mut Write, live: &Live, inputs: &Inputs) {
    write.put.seen = Some(live.clone());
    write.preparations.extend(fields::takeover(write.document, live, inputs).map(Preparation::Edit));
    let has_rivals = !managers::rivals(&write.document.object, live).is_empty();
    let additions = inputs.removes_additions(live).then_some(Edit::TakeOverAdditions);
    for edit in additions.into_iter().chain(has_rivals.then(|| Edit::TakeOverRivals(write.document.object.clone()))) {
        write.preparations.push(Preparation::Edit(edit));
        // Were these fields left as ours, every later apply would try to remove them.
        let as_before = json!({ "metadata": { "managedFields": live["metadata"]["managedFields"] } });
        write.if_refused = Some(Edit::Merge(as_before));
    }
}

fn held_root<'a>(inputs: &Inputs<'a, '_>) -> Option<HeldRoot<'a>> {
    let (source, root) = inputs.spec.source().zip(inputs.spec.root())?;
    if !must_hold(source, root, inputs) {
        return None;
    }
    let mut hold = Write { is_recorded: false, ..write(root, inputs)? };
    // The CRDs have not been upgraded yet, and may serve the root only in an older version.
    hold.put.address = inputs.live_of(root)?.address();
    hold.put.object.put(&["apiVersion"], &*hold.put.address.resource.api_version);
    hold.put.object.put(&["spec", "suspend"], true);
    let resume = Write { preparations: Vec::new(), if_refused: None, ..write(root, inputs)? };
    Some(HeldRoot { hold, resume })
}

/// Whether the configuration gives the root other files, or the root must be held for a move, as one that an earlier apply
/// has begun.
pub(super) fn moves_sync(source: &Document, root: &Document, inputs: &Inputs) -> bool {
    let is_edited = [source, root].iter().any(|document| inputs.record.unchanged_entry(document).is_none());
    let moves = moves_source(source, root, inputs) || differs(root, &["path", "sourceRef"], inputs);
    (is_edited && moves) || must_hold(source, root, inputs)
}

fn moves_source(source: &Document, root: &Document, inputs: &Inputs) -> bool {
    let content = ["url", "ref", "endpoint", "bucketName", "sparseCheckout", "ignore"];
    differs(source, &content, inputs) || moves::may_move(root, inputs)
}

fn must_hold(source: &Document, root: &Document, inputs: &Inputs) -> bool {
    let source_moves = moves_source(source, root, inputs);
    // If a new source were applied together with a new path or `prune`, Flux could act on one without the other.
    let both_move = source_moves && differs(root, &["path", "prune"], inputs);
    let outdates_git = source_moves || differs(root, &["path"], inputs) || changes_flux(source, inputs);
    // After a pause the source may still serve its files from before it, which the new path is not meant for.
    let is_stale = differs(root, &["path"], inputs) && ends_pause(inputs) && answers(source, inputs);
    both_move || is_stale || (outdates_git && applies_itself(source, root, inputs)) || inputs.resumes_root()
}

fn ends_pause(inputs: &Inputs) -> bool {
    !inputs.spec.is_paused && inputs.observed.controllers().any(|live| pause::replicas_to_resume(live).is_some())
}

/// Whether Flux would undo an upgrade or a move from the commit that it last fetched.
fn applies_itself(source: &Document, root: &Document, inputs: &Inputs) -> bool {
    inputs.spec.is_in_git && is_running(root, inputs) && answers(source, inputs)
}

/// The root is resumed once its source has answered, which a suspended source never does.
fn answers(source: &Document, inputs: &Inputs) -> bool {
    is_running(source, inputs) && !health::is_suspended(&source.object)
}

fn is_running(document: &Document, inputs: &Inputs) -> bool {
    inputs.live_of(document).is_some_and(|live| live["spec"]["suspend"] != true)
}

fn changes_flux(source: &Document, inputs: &Inputs) -> bool {
    let is_new = |document: &Document| inputs.record.unchanged_entry(document).is_none();
    is_new(source)
        || inputs.spec.objects.documents().any(|it| it.role == Role::Flux && is_new(it))
        || inputs.dropped().any(|entry| entry.role == Role::Flux)
}

fn differs(document: &Document, fields: &[&str], inputs: &Inputs) -> bool {
    let live = inputs.live_of(document);
    live.is_some_and(|live| fields.iter().any(|field| moves::is_changed(field, &document.object, live, inputs)))
}

fn affects_sync(document: &Document) -> bool {
    // The sync's status says nothing of a controller that has only just been started.
    let runs_sync = document.role == Role::Flux
        && document.object.is(kinds::DEPLOYMENT)
        && matches!(names::component_of(&document.object), Some(names::SOURCE | names::KUSTOMIZE));
    runs_sync || matches!(document.role, Role::Sync | Role::Credential) || names::is_flux_crd(&document.object.id())
}
