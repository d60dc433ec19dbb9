//! The objects of which a layout is made.

use serde_json::{Value, json};

use crate::fixtures::{deployment, object};

/// Every operator runs in this namespace.
pub const OPERATORS: &str = "operators";
pub const NETWORK: &str = "DaemonSet/kube-system/network";
pub const GUARD: &str = "ValidatingWebhookConfiguration/guard";
/// The stand-in kubelet puts a pod on the node that it selects by this label.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// Each operator's name, and the kinds that it looks after.
pub(super) const OPERATED: [(&str, &[&str]); 7] = [
    ("balancer", &["Service"]),
    ("disks", &["PersistentVolume", "PersistentVolumeClaim"]),
    ("databases", &["Database"]),
    ("gateways", &["Gateway"]),
    ("packages", &["Package"]),
    ("queues", &["Queue"]),
    ("nodes", &["NodePool", "NodeClaim"]),
];
const BUILT_IN: [&str; 2] = ["balancer", "disks"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) fn operator_of(kind: &str) -> Option<&'static str> {
    OPERATED.iter().find(|(_, kinds)| kinds.contains(&kind)).map(|(name, _)| *name)
}

fn kinds_of(operator: &str) -> &'static [&'static str] {
    OPERATED.iter().find(|(name, _)| *name == operator).unwrap().1
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// Gives an operator's Deployment, and then its account, rights and credentials.
pub fn operator(name: &str) -> Vec<Value> {
    let group = if BUILT_IN.contains(&name) { String::new() } else { format!("{name}.example") };
    let resources: Vec<_> = kinds_of(name).iter().map(|kind| plural(kind)).collect();
    with_rights(OPERATORS, name, json!({ "apiGroups": [group], "resources": resources, "verbs": ["*"] }))
}

/// Gives a workload that may do anything, in the same form.
pub fn administrator(namespace: &str, name: &str) -> Vec<Value> {
    with_rights(namespace, name, json!({ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }))
}

pub fn with_rights(namespace: &str, name: &str, rule: Value) -> Vec<Value> {
    let mut workload = deployment(namespace, name);
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["serviceAccountName"] = name.into();
    pod["containers"][0]["envFrom"] = json!([{ "secretRef": { "name": name } }]);
    let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name });
    let subject = json!({ "kind": "ServiceAccount", "name": name, "namespace": namespace });
    vec![
        workload,
        object(&format!("ServiceAccount/{namespace}/{name}"), json!({ "apiVersion": "v1" })),
        object(&format!("ClusterRole/{name}"), json!({ "apiVersion": RBAC, "rules": [rule] })),
        object(
            &format!("ClusterRoleBinding/{name}"),
            json!({ "apiVersion": RBAC, "roleRef": role, "subjects": [subject] }),
        ),
        secret(namespace, name),
    ]
}

pub fn crds(operator: &str) -> Vec<Value> {
    let crd = |kind: &&str| {
        let group = format!("{operator}.example");
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let spec = json!({
            "group": group, "names": { "kind": kind, "plural": plural(kind) },
            "scope": if matches!(*kind, "Package" | "NodePool" | "NodeClaim") { "Cluster" } else { "Namespaced" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        });
        let key = format!("CustomResourceDefinition/{}.{group}", plural(kind));
        object(&key, json!({ "apiVersion": "apiextensions.k8s.io/v1", "spec": spec }))
    };
    kinds_of(operator).iter().filter(|_| !BUILT_IN.contains(&operator)).map(crd).collect()
}

/// Gives an object of one of the operators' own kinds.
pub fn custom(key: &str, spec: Value) -> Value {
    let operator = operator_of(key.split('/').next().unwrap()).unwrap();
    object(key, json!({ "apiVersion": format!("{operator}.example/v1"), "spec": spec }))
}

/// Its operator can release it only while the Secret is there too.
pub fn database(namespace: &str, name: &str) -> [Value; 2] {
    let login = format!("{name}-login");
    [
        custom(&format!("Database/{namespace}/{name}"), json!({ "loginRef": { "name": login } })),
        secret(namespace, &login),
    ]
}

pub fn secret(namespace: &str, name: &str) -> Value {
    object(&format!("Secret/{namespace}/{name}"), json!({ "apiVersion": "v1" }))
}

pub fn load_balancer(namespace: &str, name: &str) -> Value {
    let spec = json!({ "type": "LoadBalancer", "ports": [{ "port": 443 }], "allocateLoadBalancerNodePorts": false });
    object(&format!("Service/{namespace}/{name}"), json!({ "apiVersion": "v1", "spec": spec }))
}

pub fn claim(namespace: &str, name: &str) -> Value {
    object(&format!("PersistentVolumeClaim/{namespace}/{name}"), json!({ "apiVersion": "v1", "spec": request() }))
}

pub fn mount(workload: &mut Value, claim: &str) {
    workload["spec"]["template"]["spec"]["volumes"] =
        json!([{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }]);
}

/// Its one pod gets the claim `data-<name>-0`.
pub fn stateful_set(namespace: &str, name: &str) -> Value {
    let mut set = deployment(namespace, name);
    set["kind"] = "StatefulSet".into();
    set["spec"]["volumeClaimTemplates"] = json!([{ "metadata": { "name": "data" }, "spec": request() }]);
    set
}

fn request() -> Value {
    json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } })
}

/// No operator works once this has gone.
pub fn network() -> Value {
    let mut plugin = deployment("kube-system", "network");
    plugin["kind"] = "DaemonSet".into();
    let pod = &mut plugin["spec"]["template"]["spec"];
    pod["hostNetwork"] = true.into();
    pod["volumes"] = json!([{ "name": "plugins", "hostPath": { "path": "/etc/cni/net.d" } }]);
    plugin
}

/// Gives a webhook on deletions of Services, with its server and that one's Service. It selects no object, since no server
/// runs here; the referee says when a real one would have refused.
pub fn guard() -> [Value; 3] {
    let webhook = json!({
        "name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
        "clientConfig": { "service": { "namespace": OPERATORS, "name": "guard" } },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["services"] }],
        "objectSelector": { "matchLabels": { "guarded": "really" } },
    });
    let service = json!({ "apiVersion": "v1", "spec": { "selector": { "app": "guard" }, "ports": [{ "port": 443 }] } });
    [
        object(GUARD, json!({ "apiVersion": "admissionregistration.k8s.io/v1", "webhooks": [webhook] })),
        deployment(OPERATORS, "guard"),
        object(&format!("Service/{OPERATORS}/guard"), service),
    ]
}

/// Has a workload run only on the node of the NodePool with this name.
pub fn pin(workload: &mut Value, pool: &str) {
    workload["spec"]["template"]["spec"]["nodeSelector"] = json!({ HOSTNAME: pool });
}
