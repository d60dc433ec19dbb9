//! An object while it is being built, with the names that it had before.

use std::collections::BTreeMap;

use crate::manifest::{Document, Object, kinds};

/// kustomize takes every other kind for a namespaced one, even a newer one of Kubernetes' own.
const CLUSTER_SCOPED: [&str; 17] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];
/// This stands for the namespace of a cluster-scoped object, and a target's pattern is matched against it.
pub(super) const NO_NAMESPACE: &str = "_non_namespaceable_";

pub(super) struct Resource {
    pub document: Document,
    /// One is added before each step that may rename the object. Targets and references still find it by these.
    pub earlier_names: Vec<Name>,
    pub prefixes: Vec<String>,
    pub suffixes: Vec<String>,
    pub is_generated: bool,
    /// Its name is to end in a hash of its final content.
    pub needs_hash: bool,
    /// One step has added each of these labels or annotations, by its map and its key, to the object and its templates.
    pub shared_entries: Vec<(&'static str, String)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub name: String,
    /// This is never empty: a namespaced object that names none is in `default`.
    pub namespace: String,
}

impl Resource {
    pub(super) fn new(document: Document) -> Self {
        Self {
            document,
            earlier_names: Vec::new(),
            prefixes: Vec::new(),
            suffixes: Vec::new(),
            is_generated: false,
            needs_hash: false,
            shared_entries: Vec::new(),
        }
    }

    pub(super) fn object(&self) -> &Object {
        &self.document.object
    }

    pub(super) fn name(&self) -> Name {
        Name::of(self.object())
    }

    pub(super) fn first_name(&self) -> Name {
        self.earlier_names.first().cloned().unwrap_or_else(|| self.name())
    }

    pub(super) fn was_ever_named(&self, name: &Name) -> bool {
        self.name() == *name || self.earlier_names.contains(name)
    }

    pub(super) fn remember_name(&mut self) {
        let name = self.name();
        if self.earlier_names.last() != Some(&name) {
            self.earlier_names.push(name);
        }
    }

    pub(super) fn rename(&mut self, name: String) {
        self.remember_name();
        self.document.object.put(&["metadata", "name"], name);
    }

    /// kustomize keeps all that this struct adds to a document in the object's own annotations.
    pub(super) fn has_notes(&self) -> bool {
        self.is_generated || !self.earlier_names.is_empty()
    }

    /// Such an object is only for the build to read, and is left out of its result.
    pub(super) fn is_local_config(&self) -> bool {
        self.object().annotation("config.kubernetes.io/local-config").is_some_and(|value| value != "false")
    }
}

impl Name {
    pub(super) fn of(object: &Object) -> Self {
        let namespace = match object.namespace() {
            _ if is_cluster_scoped(object) => NO_NAMESPACE,
            "" => "default",
            namespace => namespace,
        };
        Self { name: object.name().to_owned(), namespace: namespace.to_owned() }
    }
}

pub(super) fn is_cluster_scoped(object: &Object) -> bool {
    CLUSTER_SCOPED.contains(&object.kind()) && kinds::is_built_in(&object.id())
}

pub(super) fn check_unique(resources: &[Resource]) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    for resource in resources {
        let Document { object, origin, .. } = &resource.document;
        if let Some(first) = seen.insert((object.api_version(), object.kind(), resource.name()), origin) {
            return Err(format!("{origin}: {} is already in {first}; keep one of the two", object.id()));
        }
    }
    Ok(())
}
