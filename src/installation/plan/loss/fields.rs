//! The fields of others that an apply removes: an earlier installer's, and under `strict_drift` those added by hand.
//!
//! A server-side apply removes what its manager had and no longer declares. So these fields are made ours first.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::settings::{self, is_security_setting};
use crate::{
    cluster::FIELD_MANAGER,
    flux::names,
    installation::{
        edit::Edit,
        fields,
        hazard::{Hazard, unless_empty},
        managers, marks,
        plan::inputs::Inputs,
    },
    manifest::{
        Document, Object, array, defaults, kinds,
        leaves::{Leaf, Name, dotted, leaves},
        owned,
    },
};

pub fn hazards(inputs: &Inputs) -> Vec<Hazard> {
    let (mut stripped, mut removed, mut changed, mut weakened) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for document in inputs.documents() {
        let Some(live) = inputs.live_of(document) else { continue };
        let is_first_apply = inputs.takes_over(document, live) || inputs.is_imported(live);
        let displaced = displaced(document, live);
        let removes_nothing = !is_first_apply && !inputs.removes_additions(live) && displaced.is_empty();
        if removes_nothing || inputs.needs_no_write(document, live) {
            continue;
        }
        let declared: BTreeSet<_> = leaves(&document.object).into_iter().map(|leaf| leaf.name).collect();
        let ours = fields::declared(document);
        let former = inputs.record.entry_of(live).into_iter().flat_map(|it| it.fields.iter().chain(&it.former));
        let undeclared = |names: Vec<Name>| {
            let lost = names.into_iter().filter(|name| !declared.contains(name));
            let shown = lost.map(|name| fields::live_name(&name, ours.iter().chain(former.clone())));
            shown.map(|name| (live.id(), dotted(&fields::readable(&name)))).collect::<Vec<_>>()
        };
        if is_first_apply {
            let (guarding, others): (Vec<_>, Vec<_>) = at_stake(document, live, &declared, inputs)
                .into_iter()
                .partition(|name| is_security_setting(document, name));
            stripped.extend(undeclared(others));
            weakened.extend(undeclared(guarding));
            for change in settings::changes(document, live) {
                let is_weakening = change.had_a_value && is_security_setting(document, &change.name);
                if is_weakening { &mut weakened } else { &mut changed }.push((live.id(), change.described));
            }
        }
        let mut additions = if inputs.removes_additions(live) { managers::added_by_hand(live) } else { Vec::new() };
        additions.retain(|name| !displaced.contains(name));
        removed.extend(undeclared([additions, displaced].concat()));
    }
    let hazards = [
        unless_empty(weakened, Hazard::LosesSecuritySettings),
        unless_empty(changed, Hazard::ChangesFields),
        unless_empty(stripped, Hazard::StripsFields),
        unless_empty(removed, Hazard::RemovesAdditions),
    ];
    hazards.into_iter().flatten().collect()
}

/// Gives the edit that makes the fields of the object's earlier installers ours, if it has any that we take over.
pub fn takeover(document: &Document, live: &Object, inputs: &Inputs) -> Option<Edit> {
    if !inputs.takes_over(document, live) {
        return None;
    }
    let is_taken =
        |it: &&Value| managers::is_installer(it) && !(inputs.spec.is_in_git && it["manager"] == names::KUSTOMIZE);
    let entries: Vec<_> = array(&live["metadata"]["managedFields"]).iter().filter(is_taken).cloned().collect();
    if entries.iter().all(|entry| entry["manager"] == FIELD_MANAGER) {
        return None;
    }
    let mut fields = Object(json!({}));
    entries.iter().for_each(|entry| json_patch::merge(&mut fields, &entry["fieldsV1"]));
    fields.remove(&["f:metadata"], "f:finalizers");
    fields.remove(&["f:spec", "f:postBuild"], "f:substituteFrom");
    // Without it, a signature by anyone at all would do.
    fields.remove(&["f:spec", "f:verify"], "f:matchOIDCIdentity");
    // What we have no argument for stays: dropping a Kustomization's targetNamespace would move its workloads.
    if !kinds::is_built_in(&live.id())
        && let Some(in_spec) = fields.get_mut("f:spec").and_then(Value::as_object_mut)
    {
        in_spec.retain(|field, _| !document.object["spec"][field.trim_start_matches("f:")].is_null());
    }
    Some(Edit::TakeOver { fields: fields.0, entries })
}

/// Gives the fields that a first apply removes unless they are `declared`.
fn at_stake(document: &Document, live: &Object, declared: &BTreeSet<Name>, inputs: &Inputs) -> Vec<Name> {
    let mut after = live.clone();
    if let Some(patch) = takeover(document, live, inputs).and_then(|edit| edit.patch_for(live)) {
        json_patch::merge(&mut after, &patch);
    }
    let is_ours_alone = |object: &Object, leaf: &Leaf| managers::is_ours_alone(object, &leaf.pointer);
    // After an import, what this provider has applied was another configuration's.
    let is_taken =
        |leaf: &Leaf| is_ours_alone(&after, leaf) && (inputs.is_imported(live) || !is_ours_alone(live, leaf));
    // A list such as `args` is owned and written whole, so it makes no difference who has added an item.
    let is_overwritten = |leaf: &Leaf| {
        let whole = owned::owners_of(live, &leaf.pointer).first().map(|owner| &leaf.name[..owner.depth]);
        whole.is_some_and(|whole| declared.iter().any(|name| name.len() > whole.len() && name.starts_with(whole)))
    };
    let mut found = leaves(live);
    found.retain(|leaf| !marks::is_bookkeeping(&leaf.name) && !is_default(leaf) && !declared.contains(&leaf.name));
    found.into_iter().filter(|it| is_taken(it) || is_overwritten(it)).map(|it| it.name).collect()
}

/// Gives the fields that go since they stand in the place of declared ones.
fn displaced(document: &Document, live: &Object) -> Vec<Name> {
    let rivals = managers::rivals(&document.object, live);
    if rivals.is_empty() {
        return Vec::new();
    }
    let is_displaced = |leaf: &Leaf| rivals.iter().any(|rival| leaf.pointer.starts_with(&rival.pointer));
    leaves(live).into_iter().filter(|leaf| is_displaced(leaf) && !is_default(leaf)).map(|leaf| leaf.name).collect()
}

/// An installer that creates an object owns its defaults too. The API server puts them back, so they are no loss.
fn is_default(leaf: &Leaf) -> bool {
    let field = leaf.name.last().map_or("", String::as_str);
    // Which of the other two it is depends on the image's tag.
    (field == "imagePullPolicy" && leaf.value != "Never") || defaults::is_default(field, &leaf.value)
}
