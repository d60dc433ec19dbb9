//! What the user keeps in Git. A root syncs `eu` or `us`, on the branch `main` or `next`, and each of those places
//! lacks something that `eu` on `main` has.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, helm_release, kustomization, namespace, object, protected},
    git_host::Repository,
    key_of,
    referee::USERS,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// This is a workload in the Namespace `shop`.
    Web,
    /// These are a StatefulSet, its Service and a claim, in `shop`.
    Store,
    /// This is a Kustomization that deploys a workload and another Kustomization.
    Team,
    /// This is a Kustomization that deploys a HelmRelease.
    Release,
    /// This is an object in `shop` that is protected from pruning.
    Protected,
    /// This is a Kustomization with `prune: false`.
    Unpruned,
    /// These are the objects of the prerequisite, but for its Secret.
    Network,
    /// This is Flux's own Namespace, as an old `gotk-components.yaml` has it.
    FluxsNamespace,
    /// These are the files with which another tool has had Flux manage itself. A commit only ever takes them out.
    OldFlux,
}

impl Content {
    pub(super) const AT_FIRST: [Self; 3] = [Self::Web, Self::Team, Self::Release];
    pub(super) const ALL: [Self; 9] = [
        Self::Web,
        Self::Store,
        Self::Team,
        Self::Release,
        Self::Protected,
        Self::Unpruned,
        Self::Network,
        Self::FluxsNamespace,
        Self::OldFlux,
    ];
}

pub(super) const OLD_FILES: [&str; 2] = ["eu/flux-system/gotk-components.yaml", "eu/flux-system/gotk-sync.yaml"];

pub(super) fn users(mut object: Value) -> Value {
    object["metadata"]["labels"][USERS] = "true".into();
    object
}

/// Commits the content to both branches, and gives the keys of what the roots then have.
pub(super) fn commit(repository: &Repository, content: &BTreeSet<Content>) -> BTreeSet<String> {
    let only = |wanted: &[Content]| root(&content.iter().copied().filter(|it| wanted.contains(it)).collect());
    let (whole, lesser) = (root(content), only(&[Content::Team, Content::Unpruned]));
    let mut files = vec![
        ("us/all.yaml", lesser.clone()),
        ("second/all.yaml", lesser.clone()),
        ("team/all.yaml", vec![config_map("default", "of-team"), kustomization("default", "leaf", json!({}))]),
        ("leaf/all.yaml", vec![config_map("default", "of-leaf")]),
        ("releases/all.yaml", vec![helm_release("default", "cache")]),
        ("cache-chart/all.yaml", vec![config_map("default", "of-cache")]),
        ("unpruned/all.yaml", vec![config_map("default", "of-unpruned")]),
        ("child/all.yaml", vec![config_map("default", "of-child")]),
        ("by-hand/all.yaml", vec![config_map("default", "of-by-hand")]),
    ];
    for (_, objects) in &mut files {
        *objects = objects.drain(..).map(users).collect();
    }
    repository.commit("main", &[files.clone(), vec![("eu/all.yaml", whole.clone())]].concat());
    repository.commit("next", &[files, vec![("eu/all.yaml", lesser)]].concat());
    whole.iter().map(key_of).collect()
}

fn root(content: &BTreeSet<Content>) -> Vec<Value> {
    let mut objects = vec![config_map("default", "of-root")];
    if [Content::Web, Content::Store, Content::Protected].iter().any(|it| content.contains(it)) {
        objects.push(namespace("shop"));
    }
    for item in content {
        objects.push(match item {
            Content::Web => paused(deployment("shop", "web")),
            Content::Team => kustomization("default", "team", json!({})),
            Content::Release => kustomization("default", "releases", json!({})),
            Content::Protected => protected(config_map("shop", "data")),
            Content::Unpruned => kustomization("default", "unpruned", json!({ "prune": false })),
            Content::FluxsNamespace => namespace("flux-system"),
            Content::Store | Content::Network | Content::OldFlux => continue,
        });
    }
    objects.extend(content.contains(&Content::Store).then(|| store("shop")).into_iter().flatten());
    objects.extend(content.contains(&Content::Network).then(network).into_iter().flatten());
    objects.into_iter().map(users).collect()
}

pub(super) fn network() -> [Value; 3] {
    let account = object("ServiceAccount/default/network", json!({ "apiVersion": "v1" }));
    [config_map("default", "network"), account, paused(deployment("default", "network"))].map(users)
}

/// The StatefulSet has no pods, which would only cost time.
pub(super) fn store(namespace: &str) -> [Value; 3] {
    let mut set = deployment(namespace, "store");
    (set["kind"], set["spec"]["replicas"]) = ("StatefulSet".into(), 0.into());
    let service = json!({ "apiVersion": "v1", "spec": { "ports": [{ "port": 80 }] } });
    let request = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim = json!({ "apiVersion": "v1", "spec": request });
    [
        set,
        object(&format!("Service/{namespace}/store"), service),
        object(&format!("PersistentVolumeClaim/{namespace}/store"), claim),
    ]
}

/// Gives the CRD of a kind that is the user's own.
pub(super) fn gizmos() -> Value {
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    let names = json!({ "kind": "Gizmo", "plural": "gizmos" });
    let spec = json!({ "group": "test.example", "scope": "Namespaced", "names": names, "versions": [version] });
    object(
        "CustomResourceDefinition/gizmos.test.example",
        json!({ "apiVersion": "apiextensions.k8s.io/v1", "spec": spec }),
    )
}

/// It gets no pods, which would only cost time.
fn paused(mut deployment: Value) -> Value {
    deployment["spec"]["paused"] = true.into();
    deployment
}
