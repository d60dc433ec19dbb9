//! One object, and how it is identified.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{Deref, DerefMut},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A group and a kind.
pub type Kind = (&'static str, &'static str);

/// A desired or a live object. It may be a Secret, so only tests can print it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(transparent)]
pub struct Object(pub Value);

/// Without the API version, which changes while the object stays the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

/// Enough to fetch an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    #[serde(flatten)]
    pub id: Id,
    pub version: String,
}

impl Object {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let mut object = Self(json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } }));
        object.set_namespace(namespace);
        object
    }

    pub fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    pub fn kind(&self) -> &str {
        text(&self["kind"])
    }

    pub fn name(&self) -> &str {
        self.meta("name")
    }

    pub fn namespace(&self) -> &str {
        self.meta("namespace")
    }

    pub fn meta(&self, field: &str) -> &str {
        text(&self["metadata"][field])
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        array(&self["metadata"]["finalizers"]).iter().map(text)
    }

    pub fn is_terminating(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }

    pub fn condition(&self, name: &str) -> Option<&Value> {
        array(&self["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
    }

    pub fn reference(&self) -> Reference {
        Reference::new(self.api_version(), self.kind(), self.namespace(), self.name())
    }

    pub fn id(&self) -> Id {
        self.reference().id
    }

    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind() == kind && split_api_version(self.api_version()).0 == group
    }

    pub fn set_namespace(&mut self, namespace: &str) {
        if !namespace.is_empty() {
            self.put(&["metadata", "namespace"], namespace);
        } else {
            self.remove(&["metadata"], "namespace");
        }
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.put(&["metadata", "labels", key], value);
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.put(&["metadata", "annotations", key], value);
    }

    /// Removes what the API server fills in, and no apply may set.
    pub fn drop_server_fields(&mut self) {
        self.remove(&[], "status");
        for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
            self.remove(&["metadata"], field);
        }
    }

    /// Unlike indexing, which panics there, this replaces whatever on the way is not a map.
    pub fn slot(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(&mut self.0, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[*key]
        })
    }

    pub fn put(&mut self, path: &[&str], value: impl Into<Value>) {
        *self.slot(path) = value.into();
    }

    pub fn remove(&mut self, parent: &[&str], key: &str) -> Option<Value> {
        parent.iter().try_fold(&mut self.0, |value, key| value.get_mut(*key))?.as_object_mut()?.remove(key)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.0
    }
}

impl Id {
    /// Gives the values of a map whose IDs are of one kind, in one namespace or in all. They sort together, so no other is looked at.
    pub fn of_kind<'a, T>(
        all: &'a BTreeMap<Self, T>,
        kind: Kind,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a T> {
        let first = Self {
            kind: kind.1.into(),
            group: kind.0.into(),
            namespace: namespace.unwrap_or_default().into(),
            name: String::new(),
        };
        let is_wanted = move |id: &Self| id.is(kind) && namespace.is_none_or(|namespace| id.namespace == namespace);
        all.range(first..).take_while(move |(id, _)| is_wanted(id)).map(|(_, value)| value)
    }

    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

impl Reference {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let (group, version) = split_api_version(api_version);
        let id = Id { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.into() };
        Self { id, version: version.into() }
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.id.group, self.version).trim_start_matches('/').to_owned()
    }
}

fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Empty unless the value is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless the value is a list.
pub fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Twelve hex digits. Maps are kept sorted, so equal values have equal digests.
pub fn digest(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..6])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Digests are stored in state. A dependency that turned on serde_json's `preserve_order` would move them all.
    #[test]
    fn a_digest_ignores_the_order_of_keys() {
        assert_eq!(digest(&serde_json::from_str(r#"{"b":2,"a":1}"#).unwrap()), "43258cff783f");
    }
}
