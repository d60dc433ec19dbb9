//! Labels and annotations of the user's own, on Flux's objects and their pods.

use std::collections::BTreeMap;

use serde_json::Value;

use super::names;
use crate::manifest::{Object, kinds, leaves::is_harmless_annotation};

/// Flux's selectors, and the tools that find Flux, go by these labels.
const FLUX_LABELS: [&str; 6] =
    ["app", "control-plane", names::PART_OF, names::INSTANCE, names::VERSION, names::COMPONENT];
/// A key of these domains is an instruction or a record. On every ClusterRole, one of RBAC's would give Flux's rights
/// to all who hold a built-in role.
const RESERVED_DOMAINS: [&str; 3] = ["fluxcd.io", "rbac.authorization.k8s.io", PROVIDER_DOMAIN];
pub const PROVIDER_DOMAIN: &str = "terraform-provider-flux";

#[derive(Default, PartialEq)]
pub struct Metadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    /// No selector is touched, since a Deployment's cannot be changed.
    pub fn apply(&self, object: &mut Object) {
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for (key, value) in entries {
                object.put(&["metadata", field, key], value.as_str());
                if object.is(kinds::DEPLOYMENT) {
                    object.put(&["spec", "template", "metadata", field, key], value.as_str());
                }
            }
        }
    }

    /// Gives what all of these objects and their pods have in common, and that could be declared.
    pub fn infer(objects: &[&Object]) -> Self {
        let pods = objects.iter().filter(|it| it.is(kinds::DEPLOYMENT)).map(|it| &it["spec"]["template"]["metadata"]);
        let all: Vec<&Value> = objects.iter().map(|object| &object["metadata"]).chain(pods).collect();
        let common = |field: &str| {
            let candidates = all.first().and_then(|first| first[field].as_object()).into_iter().flatten();
            let shared =
                candidates.filter(|(key, value)| !is_reserved(key) && all.iter().all(|it| it[field][key] == **value));
            shared.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
        };
        let mut found = Self { labels: common("labels"), annotations: common("annotations") };
        // State would hold it.
        found.annotations.retain(|key, value| is_harmless_annotation(key, value));
        found
    }
}

pub fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    FLUX_LABELS.contains(&key) || RESERVED_DOMAINS.iter().any(|it| domain == *it || domain.ends_with(&format!(".{it}")))
}
