//! The Namespaces that an install makes or labels, and what keeps Flux from deleting its own.

use serde_json::{Value, json};

use super::inputs::Inputs;
use crate::{
    cluster::{
        FIELD_MANAGER, Live,
        resource::{ADMISSION_BINDINGS, ADMISSION_POLICIES},
    },
    flux::{
        deployed, guard,
        names::{self, NEVER_PRUNE},
    },
    installation::{
        edit::Edit,
        marks,
        observed::Observed,
        record::{Guard, Record},
        step::{Patch, Put},
    },
    manifest::{Object, Role, owned},
};

#[derive(Default)]
pub struct Namespaces {
    pub missing: Vec<Object>,
    /// These add the labels and annotations that were built.
    pub relabelled: Vec<Patch>,
    /// These are the admission policy and its binding, unless they are in place.
    pub policy: Vec<Put>,
    /// Flux's Namespace is another's and is not annotated, so the root Kustomization gets the patch that protects it.
    pub patches_root: bool,
}

pub(super) fn of_install(inputs: &Inputs) -> Namespaces {
    let Inputs { spec, record, observed, .. } = inputs;
    let mut steps = Namespaces::default();
    for name in inputs.needed_namespaces() {
        let mut built = spec.objects.built_namespace(name);
        if name == spec.namespace {
            built.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
        }
        match observed.namespace_named(name) {
            None => steps.missing.push(built),
            // A Flux that manages itself would write the same from Git, but its pods may need that in order to start.
            Some(live) if spec.is_in_git || is_made_by_us(live) => {
                steps
                    .relabelled
                    .extend(lacking_metadata(&built, live).map(|patch| Patch::of(live, Edit::Merge(patch))));
            }
            Some(live) => steps.patches_root |= name == spec.namespace && !deployed::has_switch(live, NEVER_PRUNE),
        }
    }
    let is_ours = |live: &&Live| observed.is_guard(live) && marks::owner(live) == Some(&record.owner);
    if observed.objects.values().filter(is_ours).count() < 2 || !record.is_of_this_build() {
        for (resource, part) in
            [&ADMISSION_POLICIES, &ADMISSION_BINDINGS].into_iter().zip(guard::policy(&spec.namespace))
        {
            let (object, seen) = (marks::marked(&part, &record.owner), observed.live(&part.id()).cloned());
            steps.policy.push(Put::new(resource.of(&part), object, seen));
        }
    }
    steps
}

/// Whether an apply has something to do so that Flux leaves its Namespace, whatever comes into Git or leaves it.
pub(super) fn is_unguarded(namespace: &Live, record: &Record, observed: &Observed) -> bool {
    let is_annotated = deployed::has_switch(namespace, NEVER_PRUNE);
    let root = record.objects.iter().find(|entry| entry.role == Role::Sync && entry.id().is(names::KUSTOMIZATION));
    let root = root.and_then(|entry| observed.live(entry.id()));
    let is_root_unpatched = root.is_some_and(|root| guard::patches_with_guard(root, &record.namespace).is_some());
    let has_policy =
        observed.is_guard_unreadable || observed.objects.values().filter(|it| observed.is_guard(it)).count() == 2;
    match record.guard {
        Guard::None => true,
        Guard::Policy => !has_policy || deployed::is_prunable(namespace) || (!is_annotated && is_root_unpatched),
        Guard::Annotation => !is_annotated,
    }
}

/// The API server sets this label on every new Namespace, in the name of whoever makes it.
fn is_made_by_us(namespace: &Object) -> bool {
    let owners = owned::owners_of(namespace, &["metadata", "labels", "kubernetes.io/metadata.name"]);
    owners.iter().any(|owner| owner.manager() == FIELD_MANAGER)
}

/// Gives the merge patch that adds what the live Namespace lacks. Nothing is ever taken off one.
fn lacking_metadata(built: &Object, live: &Object) -> Option<Value> {
    let mut patch = Object(json!({}));
    for field in ["labels", "annotations"] {
        for (key, value) in built["metadata"][field].as_object().into_iter().flatten() {
            if live["metadata"][field][key] != *value {
                patch.put(&["metadata", field, key], value.clone());
            }
        }
    }
    patch["metadata"].is_object().then_some(patch.0)
}
