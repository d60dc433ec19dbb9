//! Audited clusters that are used again and again. One comes back only once it holds what it held at its start.

use std::{
    collections::BTreeSet,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::json;

use super::others;
use crate::{Api, Cluster, holds_by, is_terminating, key_of, text};

/// A history makes no other kinds but inside a Namespace or under a CRD of its own, and so they go with those.
const KINDS: [&str; 15] = [
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingWebhookConfiguration",
    "ClusterRoleBinding",
    "ClusterRole",
    "RoleBinding",
    "Deployment",
    "ReplicaSet",
    "Pod",
    "ConfigMap",
    "Secret",
    "Lease",
    "ServiceAccount",
    "CustomResourceDefinition",
    "Namespace",
];

static IDLE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

struct Pooled {
    cluster: Cluster,
    at_first: BTreeSet<String>,
}

pub struct Lease(Option<Pooled>);

pub fn lease() -> Lease {
    let idle = IDLE.lock().unwrap().pop();
    Lease(Some(idle.unwrap_or_else(|| {
        super::tally::count("clusters started");
        let cluster = Cluster::audited();
        let at_first = KINDS.iter().flat_map(|kind| cluster.api.keys(kind, "")).collect();
        Pooled { cluster, at_first }
    })))
}

impl std::ops::Deref for Lease {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0.as_ref().unwrap().cluster
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let pooled = self.0.take().unwrap();
        if !thread::panicking() && pooled.wipe() {
            IDLE.lock().unwrap().push(pooled);
        }
    }
}

impl Pooled {
    /// Says whether it has succeeded.
    fn wipe(&self) -> bool {
        let api = &self.cluster.api;
        self.cluster.world.reset();
        others::remove_admission(&self.cluster, "");
        holds_by(Instant::now() + Duration::from_secs(60), || {
            let mut added: Vec<_> = KINDS.iter().flat_map(|kind| api.list(kind, "")).collect();
            added.retain(|it| !self.at_first.contains(&key_of(it)) && !key_of(it).contains("/kube-"));
            for object in added.iter().filter(|object| !is_terminating(object)) {
                // Whatever is refused now is met again on the next pass.
                drop(api.on(Method::DELETE, &key_of(object), "", None));
            }
            for crd in added.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
                remove_finalizers(api, text(&crd["spec"]["names"]["kind"]));
            }
            if !added.is_empty() {
                // Kubernetes waits five seconds before it empties a Namespace, and looking costs more than waiting.
                let are_namespaces = added.iter().any(|it| it["kind"] == "Namespace" && !is_terminating(it));
                thread::sleep(Duration::from_secs(if are_namespaces { 3 } else { 1 }));
            }
            added.is_empty()
        })
    }
}

fn remove_finalizers(api: &Api, kind: &str) {
    for key in api.keys(kind, "") {
        drop(api.try_patch(&key, "", &json!({ "metadata": { "finalizers": null } })));
    }
}
