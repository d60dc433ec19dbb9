//! Objects that tests put on a cluster, and what they check afterwards.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{Cluster, eventually, key_of, text};

pub const FLUX: &str = "app.kubernetes.io/part-of=flux";
/// The name of the Secret in which an installation lists its objects.
pub const INVENTORY: &str = "terraform-provider-flux-inventory";

/// The names of the Leases by which runs take turns begin so.
pub const LEASE: &str = "Lease/default/terraform-provider-flux";

pub fn object(key: &str, mut body: Value) -> Value {
    let parts: Vec<_> = key.split('/').collect();
    (body["kind"], body["metadata"]["name"]) = (parts[0].into(), parts[parts.len() - 1].into());
    if let [_, namespace, _] = parts[..] {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

/// Gives the key of the source of a Kustomization, or of a HelmRelease's chart.
pub fn source_of(deployer: &Value) -> String {
    let source = deployer["spec"].get("sourceRef").unwrap_or(&deployer["spec"]["chart"]["spec"]["sourceRef"]);
    let namespace = source["namespace"].as_str().unwrap_or(text(&deployer["metadata"]["namespace"]));
    format!("{}/{namespace}/{}", text(&source["kind"]), text(&source["name"]))
}

/// Whether the pod is the controller of an API group's objects in a namespace.
pub fn reconciles(pod: &Value, group: &str, namespace: &str) -> bool {
    let (app, subject) = (text(&pod["metadata"]["labels"]["app"]), group.split('.').next().unwrap());
    let is_confined = pod["spec"]["containers"][0]["args"].to_string().contains("--watch-all-namespaces=false");
    app.starts_with(subject)
        && app.ends_with("-controller")
        && (!is_confined || pod["metadata"]["namespace"] == namespace)
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    object(&format!("ConfigMap/{namespace}/{name}"), json!({ "apiVersion": "v1" }))
}

pub fn protected(mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({ "kustomize.toolkit.fluxcd.io/prune": "disabled" });
    object
}

/// A Kustomization of the folder with its own name in the default sync's source, with `more` in its spec.
pub fn kustomization(namespace: &str, name: &str, more: Value) -> Value {
    let mut spec = json!({ "interval": "10m", "prune": true, "path": format!("./{name}"), "sourceRef": own_source() });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object(
        &format!("Kustomization/{namespace}/{name}"),
        json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "spec": spec }),
    )
}

/// A HelmRelease of the folder `<name>-chart` in the default sync's source.
pub fn helm_release(namespace: &str, name: &str) -> Value {
    let chart = json!({ "spec": { "chart": format!("./{name}-chart"), "sourceRef": own_source() } });
    object(
        &format!("HelmRelease/{namespace}/{name}"),
        json!({ "apiVersion": "helm.toolkit.fluxcd.io/v2", "spec": { "interval": "1m", "chart": chart } }),
    )
}

fn own_source() -> Value {
    json!({ "kind": "GitRepository", "name": "flux-system", "namespace": "flux-system" })
}

pub fn namespace(name: &str) -> Value {
    object(&format!("Namespace/{name}"), json!({ "apiVersion": "v1" }))
}

pub fn deployment(namespace: &str, name: &str) -> Value {
    let labels = json!({ "app": name });
    let template =
        json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": name, "image": name }] } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
    object(&format!("Deployment/{namespace}/{name}"), json!({ "apiVersion": "apps/v1", "spec": spec }))
}

/// Valid in every release from 2.2 on.
pub fn flux_object(kind: &str, namespace: &str, name: &str) -> Value {
    let git = json!({ "kind": "GitRepository", "name": name });
    let mut spec = match kind {
        "GitRepository" | "HelmRepository" => json!({ "url": "https://git.example/repo" }),
        "OCIRepository" => json!({ "url": "oci://registry.example/repo" }),
        "Bucket" => json!({ "bucketName": "bucket", "endpoint": "store.example" }),
        "HelmChart" => json!({ "chart": "chart", "sourceRef": git }),
        "Kustomization" => json!({ "path": format!("./{namespace}/{name}"), "prune": true, "sourceRef": git }),
        "HelmRelease" => json!({ "chart": { "spec": { "chart": format!("{namespace}-{name}"), "sourceRef": git } } }),
        "Provider" => json!({ "type": "generic" }),
        "Alert" => json!({ "providerRef": { "name": name }, "eventSources": [git] }),
        "Receiver" => json!({ "type": "generic", "resources": [git], "secretRef": { "name": name } }),
        "ImageRepository" => json!({ "image": "registry.example/app" }),
        "ImagePolicy" => json!({ "imageRepositoryRef": { "name": name }, "policy": { "semver": { "range": "*" } } }),
        "ImageUpdateAutomation" => json!({ "sourceRef": git }),
        "ExternalArtifact" => json!({}),
        "ArtifactGenerator" => json!({
            "sources": [{ "alias": "a", "kind": "GitRepository", "name": name }],
            "artifacts": [{ "name": "out", "copy": [{ "from": "@a/x", "to": "@artifact/x" }] }],
        }),
        other => panic!("there is no fixture for {other}"),
    };
    if !matches!(kind, "Provider" | "Alert" | "ImagePolicy" | "ExternalArtifact" | "ArtifactGenerator") {
        spec["interval"] = "10m".into();
    }
    object(&format!("{kind}/{namespace}/{name}"), json!({ "spec": spec }))
}

/// A ValidatingAdmissionPolicy and its binding, which refuse `operation` on a resource where `condition` holds.
/// The condition and the message are in CEL.
pub fn policy(name: &str, operation: &str, resource: &str, condition: &str, message: &str) -> [Value; 2] {
    let api_version = "admissionregistration.k8s.io/v1";
    let rule = json!({ "apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource] });
    let validation = json!({ "expression": format!("!({condition})"), "messageExpression": message });
    let rules = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] });
    let binding = json!({ "policyName": name, "validationActions": ["Deny"] });
    [("ValidatingAdmissionPolicy", rules), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| object(&format!("{kind}/{name}"), json!({ "apiVersion": api_version, "spec": spec })))
}

impl Cluster {
    /// Waits until the API server does, or does not, refuse to update and to delete an object. A policy takes a
    /// moment to come into force, and to go.
    pub fn wait_until_guarded(&self, key: &str, is_guarded: bool) {
        let edit = json!({ "metadata": { "labels": { "probe": "1" } } });
        eventually("admission has caught up", || {
            let update = self.api.on(Method::PATCH, key, "?dryRun=All", Some(("application/merge-patch+json", &edit)));
            let deletion = self.api.on(Method::DELETE, key, "?dryRun=All", None);
            (update.is_err() || deletion.is_err()) == is_guarded
        });
    }

    /// Puts a [`policy`] in force. `key` is an object that it guards.
    pub fn enforce(&self, policy: &[Value; 2], key: &str) {
        policy.iter().for_each(|part| drop(self.api.apply(part)));
        self.wait_until_guarded(key, true);
    }

    pub fn lift(&self, policy: &[Value; 2], key: &str) {
        policy.iter().for_each(|part| self.api.delete(&key_of(part)));
        self.wait_until_guarded(key, false);
    }

    /// Has a Kustomization in `home` deploy a workload to `shop`, and gives the workload's key.
    pub fn deploy_workload(&self, home: &str) -> String {
        let workload = deployment("shop", &format!("web-of-{home}"));
        self.api.apply(&namespace("shop"));
        self.world.commit(&format!("./{home}/app"), vec![workload.clone()]);
        self.api.apply(&flux_object("GitRepository", home, "app"));
        let parent = key_of(&self.api.apply(&flux_object("Kustomization", home, "app")));
        eventually("the workload is deployed", || self.api.object(&parent)["status"]["inventory"].is_object());
        key_of(&workload)
    }

    /// One object of every installed Flux kind in `home`, each with the finalizer that its controller gives it.
    pub fn make_every_kind(&self, home: &str) -> Vec<String> {
        let crds = self.api.list("CustomResourceDefinition", FLUX);
        let make =
            |crd: &Value| key_of(&self.api.apply(&flux_object(text(&crd["spec"]["names"]["kind"]), home, "app")));
        let keys: Vec<_> = crds.iter().map(make).collect();
        for key in keys.iter().filter(|key| !key.starts_with("Alert/") && !key.starts_with("ExternalArtifact/")) {
            eventually(&format!("{key} has a finalizer"), || self.api.object(key)["metadata"]["finalizers"].is_array());
        }
        keys
    }

    /// All that is there of Flux itself, pods aside.
    pub fn flux_keys(&self) -> Vec<String> {
        let kinds = "CustomResourceDefinition ClusterRole ClusterRoleBinding Deployment Service ServiceAccount NetworkPolicy ResourceQuota";
        kinds.split(' ').flat_map(|kind| self.api.keys(kind, FLUX)).collect()
    }

    pub fn controller_pods(&self) -> Vec<String> {
        let mut pods = self.api.keys("Pod", "");
        pods.retain(|key| key.contains("-controller-") || key.contains("/source-watcher-"));
        pods
    }

    pub fn leases(&self) -> Vec<String> {
        self.api.keys("Lease", "").into_iter().filter(|key| key.starts_with(LEASE)).collect()
    }

    /// This stands in for the half minute in which the Leases of a run that was killed expire.
    pub fn shorten_leases(&self) {
        for key in self.leases() {
            // Another run may have taken it over already.
            drop(self.api.try_patch(&key, "", &json!({ "spec": { "leaseDurationSeconds": 1 } })));
        }
    }

    #[track_caller]
    pub fn assert_no_flux(&self) {
        let mut inventories = self.api.keys("Secret", "");
        inventories.retain(|key| key.ends_with(INVENTORY));
        assert_eq!(
            [self.flux_keys(), self.controller_pods(), inventories, self.leases()].concat(),
            Vec::<String>::new()
        );
    }

    #[track_caller]
    pub fn assert_nothing_pruned(&self) {
        let journal = self.world.journal();
        assert!(!journal.iter().any(|line| line.starts_with("pruned")), "{journal:?}");
    }
}
