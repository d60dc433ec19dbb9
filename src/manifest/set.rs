//! The objects of one installation. No Namespace is among them, and no object is there twice.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Document, Error, Id, Object, Vocabulary, documents,
    kinds::{self, Crd},
    validation,
};

#[derive(Clone, Default)]
pub struct ObjectSet {
    documents: BTreeMap<Id, Document>,
    /// These have the labels and annotations of the Namespace documents, by name.
    built_namespaces: BTreeMap<String, Object>,
}

impl ObjectSet {
    /// Sets Namespaces aside. A namespaced object that names no namespace gets `namespace`.
    pub fn new(documents: Vec<Document>, namespace: &str) -> Result<Self, Error> {
        let defined: BTreeMap<_, _> = (documents.iter().map(|document| Crd(&document.object)))
            .filter(|crd| crd.0.is(kinds::CRD))
            .map(|crd| ((crd.group().to_owned(), crd.kind().to_owned()), crd.is_namespaced()))
            .collect();
        let mut set = Self::default();
        for mut document in documents {
            // Once more, since a patch may have broken the object.
            documents::check(&document.object).map_err(|problem| document.error(problem))?;
            let id = document.object.id();
            let is_namespaced_by_crd = defined.get(&(id.group.clone(), id.kind.clone())).copied();
            match kinds::is_namespaced(&id).or(is_namespaced_by_crd) {
                Some(true) if id.namespace.is_empty() => document.object.set_namespace(namespace),
                Some(false) => document.object.set_namespace(""),
                _ => {}
            }
            normalize(&mut document.object).map_err(|problem| document.error(problem))?;
            validation::check(&document.object, is_namespaced_by_crd.is_some())
                .map_err(|problem| document.error(problem))?;
            let id = document.object.id();
            if id.is(kinds::NAMESPACE) {
                set.add_namespace(&document.object);
                continue;
            }
            if let Some(first) = set.documents.get(&id) {
                return Err(document.error(format!("{id} is already in {}; keep one of the two", first.origin)));
            }
            set.documents.insert(id, document);
        }
        Ok(set)
    }

    /// Gives each document the vocabulary, to which the names of all of them are added.
    pub fn describe_by(&mut self, mut vocabulary: Vocabulary) {
        self.objects().for_each(|object| vocabulary.allow_name(object));
        let shared = Arc::new(vocabulary);
        self.documents.values_mut().for_each(|document| document.vocabulary = shared.clone());
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.documents.values()
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.documents().map(|document| &document.object)
    }

    pub fn get(&self, id: &Id) -> Option<&Document> {
        self.documents.get(id)
    }

    pub fn crd_for(&self, id: &Id) -> Option<Crd<'_>> {
        Id::of_kind(&self.documents, kinds::CRD, None).map(|document| Crd(&document.object)).find(|crd| crd.defines(id))
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.objects().map(Object::namespace).filter(|namespace| !namespace.is_empty()).collect()
    }

    /// Gives the Namespace as its documents have it, or a bare one.
    pub fn built_namespace(&self, name: &str) -> Object {
        self.built_namespaces.get(name).cloned().unwrap_or_else(|| Object::new("v1", "Namespace", "", name))
    }

    pub fn declared_namespaces(&self) -> impl Iterator<Item = &Object> {
        self.built_namespaces.values()
    }

    /// Charts and bundles often each declare the one Namespace, so several documents add up.
    fn add_namespace(&mut self, document: &Object) {
        let mut namespace = self.built_namespace(document.name());
        for field in ["labels", "annotations"] {
            for (key, value) in document["metadata"][field].as_object().into_iter().flatten() {
                if let Some(text) = value.as_str() {
                    namespace.put(&["metadata", field, key], text);
                }
            }
        }
        self.built_namespaces.insert(document.name().to_owned(), namespace);
    }
}

/// Leaves only what an apply can own, so that output of `kubectl get` works as input.
fn normalize(object: &mut Object) -> Result<(), String> {
    object.drop_server_fields();
    // Kubernetes fills these rules in, and would take them back after each apply.
    if object.kind() == "ClusterRole" && object["aggregationRule"].is_object() {
        object.remove(&[], "rules");
    }
    // The API server does not record who owns `stringData`, so a key dropped from it would stay for good.
    if object.is(kinds::SECRET)
        && let Some(plain) = object.remove(&[], "stringData").filter(|plain| !plain.is_null())
    {
        for (key, value) in plain.as_object().ok_or("stringData must be a map")? {
            let Value::String(text) = value else {
                return Err(format!("stringData[{key:?}] must be a string; put it in quotes"));
            };
            object.put_datum(key, text);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Role, read_documents};

    fn ids(text: &str) -> Result<Vec<String>, String> {
        let set =
            read_documents("manifests[0]", text, Role::Extra).and_then(|documents| ObjectSet::new(documents, "flux"));
        Ok(set.map_err(|error| error.to_string())?.objects().map(|object| object.id().to_string()).collect())
    }

    #[test]
    fn namespaces_go_by_parsed_kind_not_by_text() {
        let text = r#"
{apiVersion: v1, "kind": "Namespace", metadata: {name: a}}
---
apiVersion: v1
kind: List
items: [{apiVersion: v1, kind: Namespace, metadata: {name: b}}]
---
{apiVersion: v1, kind: NamespaceList, items: [{metadata: {name: c}}]}
---
{apiVersion: servicebus.example/v1, kind: Namespace, metadata: {name: queue, namespace: shop}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: notes}
data:
  text: |
    ---
    kind: Namespace
"#;
        assert_eq!(ids(text).unwrap(), ["ConfigMap/flux/notes", "Namespace/shop/queue"]);
    }

    #[test]
    fn an_object_is_the_same_under_a_default_namespace_or_another_version() {
        let text = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}\n---\n\
                    {apiVersion: apps/v2, kind: Deployment, metadata: {name: a, namespace: flux}}";
        assert_eq!(
            ids(text).unwrap_err(),
            "manifests[0], document 2, line 3: Deployment/flux/a is already in manifests[0], document 1, line 1; \
             keep one of the two."
        );
    }

    #[test]
    fn a_name_cannot_lead_to_another_url() {
        let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: ../../kube-system}}";
        assert!(ids(text).unwrap_err().contains("metadata.name cannot have"));
    }
}
