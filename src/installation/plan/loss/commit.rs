//! What a commit loses, by what Flux builds of Git before it and after it.
//!
//! A commit touches only the three files of `files::Folder`. An apply replaces them. A destroy, after its teardown, removes
//! them with any settings that they have, and an apply to a new path removes those at the old one. `observe/git.rs`
//! makes the builds.
//!
//! Flux prunes an object that leaves the build. If the user's own override has dropped it, that is a hazard. If someone
//! else has put it there, the commit is refused, since no plan shows that it was asked to go.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    flux::{
        self, Version,
        contents::{self, Contents},
        deployed, files, names,
    },
    git::Edits,
    installation::{
        fields,
        files::Files,
        hazard::Hazard,
        intent::Intent,
        observed::{Git, Observed, Rewrite},
        record::Record,
        refusal::{Decision, Refusal},
    },
    manifest::{
        Document, Id, Object, Role, array, kinds,
        leaves::{Leaf, leaves},
    },
};

/// Each of these fields of `spec` decides what one of Flux's objects deploys, prunes or trusts.
const DECISIVE: [&str; 17] = [
    "components",
    "decryption",
    "deletionPolicy",
    "ignore",
    "images",
    "include",
    "kubeConfig",
    "namePrefix",
    "nameSuffix",
    "patches",
    "postBuild",
    "prune",
    "recurseSubmodules",
    "serviceAccountName",
    "sparseCheckout",
    "targetNamespace",
    "verify",
];

/// A field that someone else has set in Git, with its object.
type LostField<'a> = (&'a Document, Leaf);

/// The outcome has the edits to commit. `deployed` has what Flux is known to have applied from the synced path.
pub fn judge(files: &Files, git: &Git, intent: Intent, record: &Record, deployed: &BTreeSet<Id>) -> Decision<Edits> {
    let (mut hazards, mut edits) = (Vec::new(), Edits::new());
    let removal = git.removal.as_ref().filter(|_| intent.removes_former_files());
    if let Some(removal) = removal {
        let others = others_objects(removal, record, deployed);
        if others.is_empty() {
            edits.extend(removal.edits.clone());
        } else {
            hazards.push(Hazard::KeepsFiles(others));
        }
    }
    let mut outcome = Ok(());
    if let Some(writing) = &git.writing {
        // The files at a new path take the place of those at the old one.
        let mut fields = others_fields(writing, &writing.after, record);
        fields.extend(removal.map(|removal| others_fields(removal, &writing.after, record)).unwrap_or_default());
        hazards.extend(of_own_override(files, writing, record, deployed));
        hazards.extend(of_others_settings(files, writing, &fields, record));
        outcome = check(writing, &fields, record, deployed);
        edits.extend(writing.edits.clone());
    }
    if !git.changed_inputs.is_empty() {
        outcome = Err(Refusal::InputsChanged(git.changed_inputs.clone()));
    }
    Decision { hazards, outcome: outcome.map(|()| edits) }
}

/// Gives the inventories of the Kustomizations in our namespace that have been seen, of which the root is one.
pub fn deployed_by_root(observed: &Observed) -> BTreeSet<Id> {
    let roots = Id::of_kind(&observed.objects, names::KUSTOMIZATION, Some(&observed.namespace));
    roots.flat_map(|root| deployed::inventory(root)).map(|reference| reference.id).collect()
}

fn check(writing: &Rewrite, fields: &[LostField], record: &Record, deployed: &BTreeSet<Id>) -> Result<(), Refusal> {
    let objects = others_objects(writing, record, deployed);
    if !objects.is_empty() {
        return Err(Refusal::PrunesOthersObjects(objects));
    }
    let mut decisive = BTreeSet::new();
    for (document, leaf) in fields {
        let id = document.object.id();
        decisive.extend(decisive_field(leaf).filter(|_| names::is_flux_group(&id.group)).map(|field| (id, field)));
    }
    if decisive.is_empty() { Ok(()) } else { Err(Refusal::DropsOthersFields(decisive.into_iter().collect())) }
}

/// Gives the objects that leave the build, but for Flux's own parts, which the teardown removes in its own order.
fn lost_objects<'a>(rewrite: &'a Rewrite, record: &Record, deployed: &BTreeSet<Id>) -> Vec<&'a Document> {
    let mut lost = Vec::new();
    for (id, document) in &rewrite.before.objects {
        let is_unused = may_be_unused(rewrite, deployed) && document.role == Role::Extra && !deployed.contains(id);
        if !rewrite.after.objects.contains_key(id) && !is_unused && !is_part_of_flux(&document.object, record) {
            lost.push(document);
        }
    }
    lost
}

/// A file that lies in a folder with no kustomization may only be waiting for the override that lists it. The inventory
/// tells that only where the folder can be built, since its objects may otherwise be deployed under other names.
fn may_be_unused(rewrite: &Rewrite, deployed: &BTreeSet<Id>) -> bool {
    rewrite.kustomization.is_none() && (rewrite.is_built || deployed.is_empty())
}

/// Whether the object is there by the override that the last apply wrote, and not by an edit of one of Flux's files.
fn is_from_override(document: &Document, rewrite: &Rewrite) -> bool {
    let is_listed =
        rewrite.kustomization.is_some() && rewrite.as_last_written.objects.contains_key(&document.object.id());
    document.role == Role::Extra && is_listed
}

/// Names what someone else has put into the build, and the edits take out of it.
fn others_objects(rewrite: &Rewrite, record: &Record, deployed: &BTreeSet<Id>) -> Vec<String> {
    let objects = lost_objects(rewrite, record, deployed).into_iter().filter(|it| !is_from_override(it, rewrite));
    let mut others: Vec<_> = objects.map(|it| format!("{}: {}", it.origin.source, it.object.id())).collect();
    if !may_be_unused(rewrite, deployed) {
        let unread = rewrite.before.unread.difference(&rewrite.after.unread);
        others.extend(unread.filter(|it| !rewrite.as_last_written.unread.contains(it)).map(|it| it.name.clone()));
    }
    others
}

fn of_own_override(files: &Files, writing: &Rewrite, record: &Record, deployed: &BTreeSet<Id>) -> Option<Hazard> {
    let lost = lost_objects(writing, record, deployed).into_iter().filter(|it| is_from_override(it, writing));
    let objects: Vec<_> = lost.map(|document| document.object.id()).collect();
    let Rewrite { before, as_last_written, after, .. } = writing;
    let loses_unread = before.unread.intersection(&as_last_written.unread).any(|it| !after.unread.contains(it));
    let [last, next] = overrides(files).map(|kustomization| contents::listed(&kustomization));
    let entries = last.iter().filter(|entry| !next.contains(entry)).count();
    (loses_unread || !objects.is_empty()).then_some(Hazard::OverrideDrops { entries, objects })
}

fn of_others_settings(files: &Files, writing: &Rewrite, fields: &[LostField], record: &Record) -> Option<Hazard> {
    let in_git = writing.kustomization.as_ref();
    let mut settings = in_git.map(|it| lost_settings(it, &overrides(files))).unwrap_or_default();
    // Whatever someone has done to any other object, they have done by one of those settings.
    let vocabulary = record.vocabulary();
    for (document, leaf) in fields.iter().filter(|(document, _)| document.role.is_fluxs()) {
        settings.push(format!("{} of {}", fields::shown_name(&leaf.name, &vocabulary), document.object.id()));
    }
    (!settings.is_empty()).then_some(Hazard::LosesSettings { settings, is_built: writing.is_built })
}

/// Gives the fields that someone else has set in Git, of the objects that stay in the build.
fn others_fields<'a>(rewrite: &'a Rewrite, next: &Contents, record: &Record) -> Vec<LostField<'a>> {
    let mut fields = Vec::new();
    for (id, before) in &rewrite.before.objects {
        let is_wholly_ours = rewrite.is_sealed && before.role == Role::Sync;
        if let Some(after) = next.objects.get(id).filter(|after| after.object != before.object && !is_wholly_ours) {
            fields.extend(others_fields_of(before, after, rewrite, record).into_iter().map(|leaf| (before, leaf)));
        }
    }
    fields
}

fn others_fields_of(before: &Document, after: &Document, rewrite: &Rewrite, record: &Record) -> Vec<Leaf> {
    let id = before.object.id();
    let has = |all: &[Leaf], leaf: &Leaf| all.iter().any(|it| it.name == leaf.name && it.value == leaf.value);
    let (mut lost, kept) = (leaves(&before.object), leaves(&after.object));
    lost.retain(|leaf| !has(&kept, leaf));

    let applied = record.entry(&id).filter(|entry| entry.shows_values() && !entry.digest.is_empty());
    if let Some(entry) = applied {
        let ours = fields::by_key(&entry.fields);
        lost.retain(|leaf| !ours.get(&fields::key(&leaf.name)).is_some_and(|(_, value)| value.is(&leaf.value)));
    } else if before.role == Role::Extra {
        let ours = rewrite.as_last_written.objects.get(&id).map(|it| leaves(&it.object)).unwrap_or_default();
        lost.retain(|leaf| !has(&ours, leaf));
    } else if Version::of(&before.object) == Version::of(&after.object) {
        // Nothing tells what an installer wrote. A new value is what the arguments ask for.
        lost.retain(|leaf| decisive_field(leaf).is_some() || kept.iter().all(|it| it.name != leaf.name));
    } else {
        // Two releases differ in many fields, which cannot be told from someone's edits.
        lost.clear();
    }
    lost
}

fn decisive_field(leaf: &Leaf) -> Option<&'static str> {
    DECISIVE.into_iter().find(|field| leaf.name.len() > 1 && leaf.name[..2] == ["spec", field])
}

fn is_part_of_flux(object: &Object, record: &Record) -> bool {
    let (id, namespace) = (object.id(), &record.namespace);
    let is_sync = id.namespace == *namespace && (id.is(names::KUSTOMIZATION) || id.group == names::SOURCE_GROUP);
    let is_component = object.label(names::PART_OF) == Some("flux")
        && (names::is_flux_crd(&id) || kinds::is_support(&id) || flux::controller_of(object).is_some());
    is_component
        || ((is_sync || id.is(kinds::NAMESPACE)) && id.name == *namespace)
        || record.entry(&id).is_some_and(|entry| entry.role.is_fluxs())
}

/// Gives the fields of `kustomization.yaml` as the last apply wrote it, and as this one does.
fn overrides(files: &Files) -> [Value; 2] {
    let last = files.former.as_ref().map(|former| &former.kustomization);
    let next = files.wanted.as_ref().and_then(|wanted| wanted.texts.get(&wanted.folder.path(files::KUSTOMIZATION)));
    [last, next].map(|text| contents::fields_of(text.map_or(&[], String::as_bytes)))
}

/// It quotes no key and no value, since the file may be from a configuration in which those were sensitive.
fn lost_settings(in_git: &Value, ours: &[Value; 2]) -> Vec<String> {
    let mut lost = Vec::new();
    for (field, value) in in_git.as_object().into_iter().flatten() {
        if ["apiVersion", "kind", "metadata", "resources", "bases"].contains(&field.as_str()) {
            continue;
        }
        match value {
            Value::Null => {}
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    if !ours.iter().any(|file| array(&file[field]).contains(item)) {
                        lost.push(format!("{field}[{index}]"));
                    }
                }
            }
            Value::Object(entries) => {
                let count =
                    entries.iter().filter(|(key, entry)| ours.iter().all(|file| file[field][key] != **entry)).count();
                lost.extend((count > 0).then(|| format!("{count} of {field}")));
            }
            _ if ours.iter().any(|file| file[field] == *value) => {}
            _ => lost.push(field.clone()),
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_setting_that_neither_override_has_is_lost() {
        let in_git = json!({
            "kind": "Kustomization", "resources": ["./a.yaml", "b.yaml"], "patches": ["kept", "removed", "by hand"],
            "commonAnnotations": { "a": "1", "b": "2" }, "namespace": "flux-system", "images": null, "components": ["../c/"],
        });
        let last = json!({ "patches": ["removed"] });
        let next = json!({ "resources": ["a.yaml"], "patches": ["new", "kept"], "commonAnnotations": { "a": "1" } });
        let lost = lost_settings(&in_git, &[last, next]);
        assert_eq!(lost, ["1 of commonAnnotations", "components[0]", "namespace", "patches[2]"]);
    }
}
