//! What people and other tools do to a cluster behind the provider's back.

use reqwest::Method;
use serde_json::{Value, json};

use super::content::{gizmos, store, users};
use crate::{
    Api, Cluster, eventually,
    fixtures::{INVENTORY, config_map, deployment, kustomization, object, policy},
    key_of,
    referee::{BY_HAND, MARKER},
};

const OBSTACLE: &str = "test.example/obstacle";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hand {
    /// A second time, this resumes.
    SuspendRoot,
    SuspendTeam,
    MoveRoot,
    DeleteRoot,
    DeleteTeam,
    EditController,
    LabelController,
    ScaleDownController,
    DeleteKustomizeController,
    DeleteHelmController,
    DeleteLogin,
    DeleteInventory,
    /// This Deployment is in Flux's namespace and has Flux's labels.
    AddDashboard,
    /// This Secret has the name that `secrets_wo` uses.
    AddSecret,
    /// This Kustomization is in Flux's namespace.
    AddKustomization,
    /// A StatefulSet, its Service, a claim and a Secret are added to Flux's namespace.
    AddStore,
    /// One Gizmo is added to Flux's namespace and one to another, with their CRD if that is missing.
    AddGizmos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Other {
    /// The Flux CLI's objects are applied, under its field manager.
    FluxCli,
    /// Those are also committed with a sync, so that Flux manages itself.
    FluxBootstrap,
    /// The Flux Operator's FluxInstance appears. No operator runs.
    Operator,
    /// This one watches only its own namespace.
    SecondFlux,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// A policy forbids deleting helm-controller.
    NoDeletion,
    /// A policy refuses to update the Deployment of `manifests`, and calls it immutable.
    Freeze,
    /// A policy refuses to update Secrets, and quotes them.
    Quotation,
    /// A webhook on updates of Kustomizations has lost its Service.
    DeadWebhook,
}

impl Hand {
    pub(super) const ALL: [Self; 17] = [
        Self::SuspendRoot,
        Self::SuspendTeam,
        Self::MoveRoot,
        Self::DeleteRoot,
        Self::DeleteTeam,
        Self::EditController,
        Self::LabelController,
        Self::ScaleDownController,
        Self::DeleteKustomizeController,
        Self::DeleteHelmController,
        Self::DeleteLogin,
        Self::DeleteInventory,
        Self::AddDashboard,
        Self::AddSecret,
        Self::AddKustomization,
        Self::AddStore,
        Self::AddGizmos,
    ];

    /// `home` is Flux's namespace. Says whether it has worked: its object may be missing, or a policy in the way.
    pub(super) fn act(self, api: &Api, home: &str) -> bool {
        let (root, team) = (format!("Kustomization/{home}/{home}"), "Kustomization/default/team");
        let controller = |name: &str| format!("Deployment/{home}/{name}-controller");
        let patch = |key: &str, spec: Value| api.try_patch(key, "", &json!({ "spec": spec })).is_ok();
        let spec = |key: &str, field: &str| api.get(key).unwrap_or_default()["spec"][field].take();
        let suspend = |key: &str| patch(key, json!({ "suspend": (spec(key, "suspend") != true).then_some(true) }));
        let delete = |key: &str| api.on(Method::DELETE, key, "", None).is_ok();
        let add = |object: Value| !api.has(&key_of(&object)) && api.try_apply(&users(object), "test").is_ok();
        match self {
            Self::SuspendRoot => suspend(&root),
            Self::SuspendTeam => suspend(team),
            Self::MoveRoot => {
                patch(&root, json!({ "path": if spec(&root, "path") == "./eu" { "./us" } else { "./eu" } }))
            }
            Self::DeleteRoot => delete(&root),
            Self::DeleteTeam => delete(team),
            Self::EditController => {
                patch(&controller("helm"), json!({ "template": { "spec": { "terminationGracePeriodSeconds": 99 } } }))
            }
            Self::LabelController => {
                let label = json!({ "metadata": { "labels": { BY_HAND: "true" } } });
                let body = Some(("application/merge-patch+json", &label));
                api.on(Method::PATCH, &controller("source"), "?fieldManager=kubectl-label", body).is_ok()
            }
            Self::ScaleDownController => patch(&controller("kustomize"), json!({ "replicas": 0 })),
            Self::DeleteKustomizeController => delete(&controller("kustomize")),
            Self::DeleteHelmController => delete(&controller("helm")),
            Self::DeleteLogin => delete(&format!("Secret/{home}/{home}")),
            Self::DeleteInventory => delete(&format!("Secret/{home}/{INVENTORY}")),
            Self::AddDashboard => {
                let mut dashboard = deployment(home, "dashboard");
                dashboard["metadata"]["labels"] =
                    json!({ "app.kubernetes.io/part-of": "flux", "app.kubernetes.io/instance": home });
                add(dashboard)
            }
            Self::AddSecret => {
                let login = json!({ "username": "team", "password": format!("{MARKER}users") });
                add(object(&format!("Secret/{home}/extra"), json!({ "stringData": login })))
            }
            Self::AddStore => {
                let key = object(&format!("Secret/{home}/sops-age"), json!({ "stringData": { "age.agekey": "only" } }));
                store(home).into_iter().chain([key]).map(add).filter(|is_added| *is_added).count() > 0
            }
            Self::AddGizmos => {
                let has_crd = api.has(&key_of(&gizmos())) || api.try_apply(&gizmos(), "test").is_ok();
                let gizmo = |namespace: &str| {
                    users(object(&format!("Gizmo/{namespace}/own"), json!({ "apiVersion": "test.example/v1" })))
                };
                let is_added = has_crd && install(api, &[gizmo("default")]);
                add(gizmo(home)) || is_added
            }
            Self::AddKustomization => {
                add(kustomization(home, "by-hand", json!({ "sourceRef": { "kind": "GitRepository", "name": home } })))
            }
        }
    }
}

/// Says whether all of them were accepted.
pub(super) fn install(api: &Api, objects: &[Value]) -> bool {
    objects.iter().all(|object| {
        let mut result = Ok(Value::Null);
        eventually("the CRD is established", || {
            result = api.try_apply(object, "flux");
            !matches!(result, Err((404, _)))
        });
        result.is_ok()
    })
}

pub(super) fn flux_instance(home: &str) -> Vec<Value> {
    let schema = json!({ "openAPIV3Schema": { "type": "object" } });
    let definition = json!({
        "group": "fluxcd.controlplane.io", "scope": "Namespaced",
        "names": { "kind": "FluxInstance", "plural": "fluxinstances" },
        "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
    });
    vec![
        object("CustomResourceDefinition/fluxinstances.fluxcd.controlplane.io", json!({ "spec": definition })),
        object(&format!("FluxInstance/{home}/flux"), json!({})),
    ]
}

impl Obstacle {
    pub(super) const ALL: [Self; 4] = [Self::NoDeletion, Self::Freeze, Self::Quotation, Self::DeadWebhook];

    pub(super) fn raise(self, cluster: &Cluster) {
        let objects = match self {
            Self::NoDeletion => {
                policy("no-deletion", "DELETE", "deployments", "oldObject.metadata.name == 'helm-controller'", "'no'")
                    .into()
            }
            Self::Freeze => policy(
                "freeze",
                "UPDATE",
                "deployments",
                "object.metadata.name == 'tool'",
                "'tool is immutable this week'",
            )
            .into(),
            Self::Quotation => {
                let quotation = "'from ' + oldObject.data.password + ' to ' + object.data.password";
                policy("quotation", "UPDATE", "secrets", "has(object.data.password)", quotation).into()
            }
            Self::DeadWebhook => vec![dead_webhook()],
        };
        for mut object in objects {
            object["metadata"]["labels"][OBSTACLE] = "true".into();
            cluster.api.apply(&object);
        }
        wait_for_admission(cluster);
    }
}

pub(super) fn remove_obstacles(cluster: &Cluster) {
    remove_admission(cluster, OBSTACLE);
}

/// Deletes the policies and webhooks that have these labels.
pub(super) fn remove_admission(cluster: &Cluster, labels: &str) {
    let kinds = ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "ValidatingWebhookConfiguration"];
    let keys: Vec<_> = kinds.iter().flat_map(|kind| cluster.api.keys(kind, labels)).collect();
    keys.iter().for_each(|key| cluster.api.delete(key));
    if !keys.is_empty() {
        wait_for_admission(cluster);
    }
}

/// The API server learns of policies in order. So once a later one has come and gone, it knows of the earlier changes.
fn wait_for_admission(cluster: &Cluster) {
    let key = key_of(&cluster.api.apply(&config_map("default", "canary")));
    let canary = policy("canary", "DELETE", "configmaps", "oldObject.metadata.name == 'canary'", "'canary'");
    cluster.enforce(&canary, &key);
    cluster.lift(&canary, &key);
}

fn dead_webhook() -> Value {
    let rule =
        json!({ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["kustomizations"] });
    let webhook = json!({
        "name": "dead.test.example", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": { "service": { "namespace": "default", "name": "missing" } },
    });
    object("ValidatingWebhookConfiguration/dead", json!({ "webhooks": [webhook] }))
}
