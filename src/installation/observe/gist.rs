//! What is kept of each object in a look through the whole cluster. It may have tens of thousands.

use serde_json::Value;

use crate::{
    cluster::FIELD_MANAGER,
    flux::names,
    manifest::{Id, Object, kinds},
};

const METADATA: [&str; 9] = [
    "annotations",
    "deletionTimestamp",
    "finalizers",
    "labels",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "uid",
];
/// An annotation matters only if it is Flux's, Helm's or our own.
const ANNOTATORS: [&str; 3] = ["fluxcd.io/", "helm.sh/", "terraform-provider-flux/"];
const OF_A_POD: [&str; 10] = [
    "affinity",
    "containers",
    "hostNetwork",
    "imagePullSecrets",
    "initContainers",
    "nodeName",
    "nodeSelector",
    "serviceAccountName",
    "tolerations",
    "volumes",
];

pub fn needs_more_than_metadata(id: &Id) -> bool {
    let rights = [kinds::ROLE, kinds::ROLE_BINDING, kinds::CLUSTER_ROLE, kinds::CLUSTER_BINDING];
    let others = [kinds::POD, kinds::NODE, kinds::SERVICE, kinds::INGRESS, kinds::VOLUME, kinds::CLAIM];
    rights.into_iter().chain(others).chain(kinds::POD_KEEPERS).chain(kinds::HOOKS).any(|kind| id.is(kind))
}

/// Gives what a drain has to know of an object.
pub fn of(mut object: Object) -> Object {
    if names::deploys_workloads(&object.id()) {
        // Our own entry may be all that tells who has suspended it.
        if let Some(Value::Array(entries)) = object["metadata"].get_mut("managedFields") {
            entries.retain(|entry| entry["manager"] == FIELD_MANAGER);
        }
        keep(object.get_mut("status"), &["helmChart", "inventory"]);
        return object;
    }
    keep(object.get_mut("metadata"), &METADATA);
    if let Some(Value::Object(annotations)) = object["metadata"].get_mut("annotations") {
        annotations.retain(|key, _| ANNOTATORS.iter().any(|annotator| key.contains(annotator)));
    }
    keep(object.get_mut("status"), &["loadBalancer", "phase"]);
    if object.is(kinds::POD) {
        keep_of_pod(object.get_mut("spec"));
    } else if kinds::POD_KEEPERS.into_iter().any(|kind| object.is(kind)) {
        keep(object.get_mut("spec"), &["template", "volumeClaimTemplates"]);
        keep_of_pod(object.pointer_mut("/spec/template/spec"));
    }
    object
}

/// Drops the bulk of an object's metadata, which no decision needs.
pub fn without_bookkeeping(mut object: Object) -> Object {
    object.remove(&["metadata"], "managedFields");
    object.remove(&["metadata", "annotations"], "kubectl.kubernetes.io/last-applied-configuration");
    object
}

/// Of the containers it keeps only their references to Secrets and ConfigMaps.
fn keep_of_pod(spec: Option<&mut Value>) {
    let Some(spec) = spec else { return };
    keep(Some(spec), &OF_A_POD);
    for list in ["containers", "initContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            keep(Some(container), &["env", "envFrom"]);
            if let Some(Value::Array(variables)) = container.get_mut("env") {
                variables.retain(|it| {
                    !it["valueFrom"]["secretKeyRef"].is_null() || !it["valueFrom"]["configMapKeyRef"].is_null()
                });
            }
        }
    }
}

fn keep(value: Option<&mut Value>, fields: &[&str]) {
    if let Some(Value::Object(all)) = value {
        all.retain(|field, _| fields.contains(&field.as_str()));
    }
}
