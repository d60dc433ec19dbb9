//! What others have done to the fields of one of our objects, and who they are.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::FIELD_MANAGER,
    installation::{
        fields::{self, Fields, Shown},
        managers::{is_added_by_hand, is_by_hand},
        marks,
        record::Entry,
    },
    manifest::{
        Object, Role, Vocabulary, array,
        leaves::{Leaf, leaves},
        owned,
    },
    mask::{self, HIDDEN},
};

/// A source follows the first of these that its `ref` has.
const REF_PRECEDENCE: [&str; 6] = ["digest", "commit", "name", "semver", "tag", "branch"];
/// Each of these fields of `spec` takes away the effect of ours, or sends it elsewhere.
const OVERRIDING: [&str; 7] =
    ["ignore", "sparseCheckout", "prefix", "targetNamespace", "kubeConfig", "deletionPolicy", "paused"];

/// Gives each field of a drifted object that an apply would put right, with its value now and who has set that.
pub(super) fn drifted_fields(entry: &Entry, live: &Object, is_strict: bool, vocabulary: &Vocabulary) -> Fields {
    let applied = fields::by_key(&entry.fields);
    // A field of ours counts as removed until it is found.
    let mut removed: BTreeSet<_> = applied.keys().collect();
    let (mut drifted, mut replaced) = (Fields::new(), BTreeMap::new());
    for leaf in leaves(live).into_iter().filter(|leaf| !marks::is_bookkeeping(&leaf.name)) {
        let (key, owners) = (fields::key(&leaf.name), owned::owners_of(live, &leaf.pointer));
        let managers = owners.iter().map(|owner| owner.manager()).collect::<Vec<_>>().join(" and ");
        let is_ours = owners.iter().any(|owner| owner.manager() == FIELD_MANAGER);
        // A list such as `args` has one owner. Whoever edits it takes all of it, and an apply takes all of it back.
        let whole = &key[..owners.first().map_or(key.len(), |owner| owner.depth)];
        let replaces_ours = !is_ours && whole != key && applied.keys().any(|known| known.starts_with(whole));
        if replaces_ours {
            replaced.insert(whole.to_vec(), managers.clone());
        }
        // An empty map of ours has not been removed just because someone has put a field in it.
        removed.retain(|known| !key.starts_with(known));
        let name = match applied.get(&key) {
            Some((name, value)) if !is_ours && !value.is(&leaf.value) => name.clone(),
            None if replaces_ours || (is_strict && is_added_by_hand(live, &leaf)) => entry.live_name(&leaf.name),
            _ => continue,
        };
        let value = live_value(&leaf, entry, vocabulary);
        drifted
            .push((name, Shown::Text(if owners.is_empty() { value } else { format!("{value} (set by {managers})") })));
    }
    for key in removed {
        let remover = replaced.iter().find(|(whole, _)| key.starts_with(whole));
        let text = remover.map_or("(removed)".into(), |(_, managers)| format!("(removed by {managers})"));
        drifted.push((applied[key].0.clone(), Shown::Text(text)));
    }
    if live.is_terminating() {
        let name = vec!["metadata".into(), "deletionTimestamp".into()];
        drifted.push((name, Shown::Text("(the object is being deleted)".into())));
    }
    drifted
}

/// Someone's edit may keep a part of our text, or bring back an older one. A pin that we have never declared cannot.
fn live_value(leaf: &Leaf, entry: &Entry, vocabulary: &Vocabulary) -> String {
    let is_their_pin = entry.role == Role::Sync
        && leaf.name.starts_with(&["spec".into(), "ref".into()])
        && entry.fields.iter().chain(&entry.former).all(|(name, _)| *name != leaf.name);
    if is_their_pin || fields::may_show(leaf, entry.role, vocabulary) {
        mask::masked(&leaf.value)
    } else {
        HIDDEN.into()
    }
}

/// Gives the best guess at what was applied, for an entry that an import or a record of format 1 has left without.
pub(super) fn presumed_fields(entry: &Entry, live: &Object, is_intact: bool, vocabulary: &Vocabulary) -> Fields {
    // Whoever updates an object also owns its defaults, so those who have applied it tell more, if there are any.
    let has_applier = array(&live["metadata"]["managedFields"]).iter().any(|it| it["operation"] == "Apply");
    let is_applied = |leaf: &Leaf| {
        owned::owners_of(live, &leaf.pointer).iter().any(|owner| match owner.manager() {
            manager if is_intact => manager == FIELD_MANAGER,
            _ => !has_applier || owner.entry["operation"] == "Apply" || is_by_hand(owner.entry),
        })
    };
    fields::found(entry.role, leaves(live).into_iter().filter(is_applied).collect(), vocabulary)
}

/// Gives each field of someone else's that keeps ours from having their effect, with its field managers.
pub(super) fn overrides(entry: &Entry, live: &Object) -> Vec<(String, String)> {
    let owners = |path: &[&str]| owned::owners_of(live, path).iter().map(|it| it.manager()).collect::<Vec<_>>();
    let is_ours = |path: &[&str]| owners(path).contains(&FIELD_MANAGER);
    let mut paths = Vec::new();
    if let Some(rank) = REF_PRECEDENCE.iter().position(|field| is_ours(&["spec", "ref", field])) {
        paths.extend(REF_PRECEDENCE[..rank].iter().map(|field| vec!["spec", "ref", field]));
    }
    if entry.role != Role::Extra {
        paths.extend(OVERRIDING.map(|field| vec!["spec", field]));
    }
    let is_set = |path: &[&str]| {
        let value = path.iter().fold(&live.0, |parent, step| &parent[step]);
        !value.is_null() && value != "" && value != false
    };
    // An adoption leaves what we have no argument for with no owner, and that is no news.
    paths.retain(|path| is_set(path) && !is_ours(path) && !owners(path).is_empty());
    paths.iter().map(|path| (path.join("."), owners(path).join(" and "))).collect()
}
