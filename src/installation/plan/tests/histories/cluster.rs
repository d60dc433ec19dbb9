//! A model of an API server: field managers, finalizers, and what goes with a Namespace or a CRD.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{
    cluster::Live,
    installation::plan::tests::{id, live},
    manifest::{Id, Object, kinds},
};

#[derive(Clone, Default)]
pub struct Cluster {
    pub name: &'static str,
    pub objects: BTreeMap<Id, Live>,
    /// Each cluster syncs from its own Git, which has files of objects by their folder and name.
    pub git: BTreeMap<(String, &'static str), BTreeMap<Id, Object>>,
    /// Each deployer has applied these. One that its folder no longer has comes with the step since which that is so.
    pub inventories: BTreeMap<Id, BTreeMap<Id, Option<usize>>>,
    /// This is each deployer's folder, going by its last source where that is missing.
    pub folders: BTreeMap<Id, String>,
    pub has_operator: bool,
    /// This is the number of the step that is being taken.
    pub step: usize,
    pub origins: BTreeMap<Id, Origin>,
    pub deletions: Vec<Deletion>,
    /// This is why each object that is terminating was deleted.
    pub causes: BTreeMap<Id, Cause>,
    /// It counts creations and removals, after each of which Flux may have more to do.
    pub changes: usize,
    /// It counts the changes to Git, and names the latest.
    pub commits: usize,
    /// A run has the turn.
    pub is_locked: bool,
    /// HelmReleases show no inventory, as before Flux 2.8.
    pub has_old_releases: bool,
    /// The provider may not list Widgets.
    pub hides_widgets: bool,
    /// Something that takes no turn has changed the cluster since the run last looked. No run can be safe from that.
    pub has_unseen_change: bool,
    /// The step that is being taken has come between two steps of the run in this one.
    pub interrupted_step: Option<usize>,
    clock: usize,
}

#[derive(Clone)]
pub struct Deletion {
    pub object: Object,
    pub origin: Origin,
    pub cause: Cause,
    pub follows_unseen_change: bool,
}

/// The field manager that created an object, and the step in which it did.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub manager: &'static str,
    pub step: usize,
    pub interrupted_step: Option<usize>,
}

/// A deletion is due to one step, however much later it happens.
#[derive(Clone, Debug)]
pub struct Cause {
    pub step: usize,
    /// These deployers, Namespaces and CRDs have passed it on, in this order.
    pub through: Vec<Id>,
}

pub struct Rejected;

impl Cluster {
    pub fn new(name: &'static str) -> Self {
        let objects = BTreeMap::from([(id("Namespace/default"), live("Namespace/default", json!({})))]);
        Self { name, objects, ..Self::default() }
    }

    /// Makes a server-side apply, with force.
    pub fn apply(&mut self, manager: &'static str, object: &Object) -> Result<(), Rejected> {
        let id = object.id();
        if self.meets_immutable_field(object) {
            return Err(Rejected);
        }
        if !self.objects.contains_key(&id) {
            let mut new = live(&id.to_string(), json!({ "apiVersion": object.api_version() }));
            new.object.put(&["metadata", "uid"], self.changes.to_string());
            let needed = usize::from(!id.namespace.is_empty()) + usize::from(!kinds::is_built_in(&id));
            if self.objects.iter().filter(|(id, it)| holds(id, &new) && !it.is_terminating()).count() < needed {
                return Err(Rejected);
            }
            if id.is(kinds::CRD) {
                new.object.put(&["status", "conditions"], json!([{ "type": "Established", "status": "True" }]));
            }
            self.origins
                .insert(id.clone(), Origin { manager, step: self.step, interrupted_step: self.interrupted_step });
            self.objects.insert(id.clone(), new);
            self.changes += 1;
        }
        self.write(manager, "Apply", &id, object);
        Ok(())
    }

    pub fn patch(&mut self, manager: &str, id: &Id, patch: &Value) {
        match self.objects.get_mut(id) {
            Some(live) if patch["metadata"]["managedFields"].is_array() => json_patch::merge(&mut live.object, patch),
            _ => self.write(manager, "Update", id, patch),
        }
    }

    pub fn meets_immutable_field(&self, next: &Object) -> bool {
        self.objects.get(&next.id()).is_some_and(|live| live["spec"]["selector"] != next["spec"]["selector"])
    }

    pub fn delete(&mut self, id: &Id) {
        self.delete_because(id, &Cause { step: self.step, through: Vec::new() });
    }

    pub fn delete_because(&mut self, id: &Id, cause: &Cause) {
        let Some(live) = self.objects.get_mut(id).filter(|live| !live.is_terminating()) else { return };
        let origin = self.origins.get(id).copied().unwrap_or_default();
        let follows_unseen_change = self.has_unseen_change;
        self.deletions.push(Deletion {
            object: live.object.clone(),
            origin,
            cause: cause.clone(),
            follows_unseen_change,
        });
        self.causes.insert(id.clone(), cause.clone());
        live.object.put(&["metadata", "deletionTimestamp"], "now");
        for inner in self.contents(id) {
            self.delete_because(&inner, &cause.through(id));
        }
        self.collect_garbage();
    }

    pub fn set_finalizers(&mut self, id: &Id, finalizers: &[&str]) {
        if let Some(live) = self.objects.get_mut(id) {
            live.object.put(&["metadata", "finalizers"], finalizers);
        }
        self.collect_garbage();
    }

    /// Gives the objects of a Namespace or of a CRD.
    pub fn contents(&self, holder: &Id) -> Vec<Id> {
        self.objects.iter().filter(|(_, live)| holds(holder, live)).map(|(id, _)| id.clone()).collect()
    }

    fn collect_garbage(&mut self) {
        let is_free = |cluster: &Self, id: &Id| {
            cluster.objects[id].finalizers().next().is_none() && cluster.contents(id).is_empty()
        };
        while let Some(id) = self.causes.keys().find(|id| is_free(self, id)).cloned() {
            self.objects.remove(&id);
            self.inventories.remove(&id);
            self.causes.remove(&id);
            self.changes += 1;
        }
    }

    /// Whoever changes a field takes it from the others. An apply also removes what its manager alone had declared.
    fn write(&mut self, manager: &str, operation: &str, id: &Id, body: &Value) {
        let Some(Live { object, .. }) = self.objects.get_mut(id) else { return };
        let changed = changed_fields(body, object);
        let mut entries = match object.remove(&["metadata"], "managedFields") {
            Some(Value::Array(entries)) => entries,
            _ => Vec::new(),
        };
        let mut owned = json!({});
        for earlier in entries.extract_if(.., |it| it["manager"] == manager && it["operation"] == operation) {
            json_patch::merge(&mut owned, &earlier["fieldsV1"]);
        }
        entries.iter_mut().for_each(|entry| subtract(&mut entry["fieldsV1"], &changed));
        if operation == "Apply" {
            entries.iter().for_each(|entry| subtract(&mut owned, &entry["fieldsV1"]));
            remove_fields(object, &owned);
            owned = changed_fields(body, &Value::Null);
        } else {
            json_patch::merge(&mut owned, &changed);
        }
        json_patch::merge(object, body);
        self.clock += 1;
        let mut entry = json!({ "manager": manager, "operation": operation, "time": format!("{:06}", self.clock) });
        entry["fieldsV1"] = owned;
        entries.push(entry);
        object.put(&["metadata", "managedFields"], entries);
    }
}

impl Cause {
    pub fn through(&self, id: &Id) -> Self {
        Self { step: self.step, through: self.through.iter().chain([id]).cloned().collect() }
    }
}

fn holds(holder: &Id, live: &Live) -> bool {
    match holder.kind.as_str() {
        "Namespace" => live.namespace() == holder.name,
        "CustomResourceDefinition" => holder.name.split('.').next() == Some(&live.resource.plural),
        _ => false,
    }
}

/// Gives the fields in which `next` differs from `live`, in the form of `managedFields`. A list is one field.
fn changed_fields(next: &Value, live: &Value) -> Value {
    let mut fields = Map::new();
    for (key, value) in next.as_object().into_iter().flatten().filter(|(key, value)| live[key] != **value) {
        let inner = changed_fields(value, &live[key]);
        let is_identity = matches!(key.as_str(), "apiVersion" | "kind" | "name" | "namespace");
        let is_changed = !value.is_object() || !is_leaf(&inner);
        if is_changed && !is_identity {
            fields.insert(format!("f:{key}"), inner);
        }
    }
    fields.into()
}

fn subtract(fields: &mut Value, taken: &Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    fields.retain(|key, inner| {
        let Some(taken) = taken.get(key) else { return true };
        subtract(inner, taken);
        !is_leaf(inner)
    });
}

fn remove_fields(value: &mut Value, fields: &Value) {
    let Some(value) = value.as_object_mut() else { return };
    for (field, inner) in fields.as_object().into_iter().flatten() {
        let key = field.trim_start_matches("f:");
        if is_leaf(inner) {
            value.remove(key);
        } else if let Some(child) = value.get_mut(key) {
            remove_fields(child, inner);
        }
    }
}

fn is_leaf(fields: &Value) -> bool {
    fields.as_object().is_none_or(Map::is_empty)
}
