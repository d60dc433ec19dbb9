//! What Flux's objects are like before anyone tunes them.
//!
//! An import has no release at hand, so this holds the facts that all known releases agree on. Where they differ, as in
//! images and in the rules of roles, the live object is taken at its word. A test imports releases as they come.

use serde_json::{Value, json};

use crate::{
    flux::{
        Options,
        metadata::is_reserved,
        names::{self, HELM, IMAGE_REFLECTOR, KUSTOMIZE, NOTIFICATION, SOURCE, SOURCE_WATCHER},
        pod, render,
    },
    manifest::{Object, array, text},
};

/// A release has some of these, in this order.
pub(super) const VARIABLES: [&str; 4] = ["RUNTIME_NAMESPACE", "TUF_ROOT", "GOMAXPROCS", "GOMEMLIMIT"];
const RECEIVER: &str = "webhook-receiver";

/// Gives nothing for an object that no release has, such as a shard.
pub(super) fn as_shipped(live: &Object, options: &Options) -> Option<Object> {
    let mut shipped = Object::new(live.api_version(), live.kind(), live.namespace(), live.name());
    shipped.put(&["metadata", "labels"], fluxs_labels(&live["metadata"]));
    let unsuffixed = live.name().strip_suffix(&format!("-{}", options.namespace));
    let is_named_after_controller = options.has(live.name());
    match (live.kind(), unsuffixed) {
        ("Deployment", _) if is_named_after_controller => {
            shipped.put(&["spec"], controller(live, options));
            render::configure(&mut shipped, options);
        }
        ("ServiceAccount", _) if is_named_after_controller => {}
        ("Service", _) if is_named_after_controller || live.name() == RECEIVER => shipped.put(&["spec"], service(live)),
        ("NetworkPolicy", _) => shipped.put(&["spec"], policy(live.name(), options)?),
        ("ResourceQuota", Some("critical-pods")) => {
            // The API server stores 1000 as 1k.
            shipped.put(&["spec"], json!({ "hard": { "pods": "1k" }, "scopeSelector": live["spec"]["scopeSelector"] }));
        }
        ("ClusterRole", Some("crd-controller" | "flux-edit" | "flux-view")) => {
            shipped.put(&["rules"], live["rules"].clone());
        }
        ("ClusterRoleBinding", Some("cluster-reconciler")) => {
            bind(&mut shipped, "cluster-admin", &[KUSTOMIZE, HELM], options);
        }
        ("ClusterRoleBinding", Some("crd-controller")) => {
            let accounts = array(&live["subjects"]).iter().map(|subject| text(&subject["name"]));
            let accounts: Vec<_> = accounts.filter(|name| names::COMPONENTS.contains(name)).collect();
            bind(&mut shipped, live.name(), &accounts, options);
        }
        _ => return None,
    }
    Some(shipped)
}

fn fluxs_labels(metadata: &Value) -> Value {
    let labels = metadata["labels"].as_object().into_iter().flatten();
    labels.filter(|(key, _)| is_reserved(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn controller(live: &Object, options: &Options) -> Value {
    let name = live.name();
    let volumes: &[&str] = match name {
        SOURCE | SOURCE_WATCHER => &["data", "tmp"],
        IMAGE_REFLECTOR => &["temp", "data"],
        _ => &["temp"],
    };
    let mounts =
        volumes.iter().map(|it| json!({ "name": it, "mountPath": if *it == "data" { "/data" } else { "/tmp" } }));
    let mut manager = manager(live);
    manager["env"] = variables(name, options).into();
    manager["volumeMounts"] = mounts.collect();
    let is_critical = [SOURCE, SOURCE_WATCHER, KUSTOMIZE, HELM].contains(&name);
    let grace_period = match name {
        HELM => 600,
        KUSTOMIZE => 60,
        _ => 10,
    };
    json!({
        "replicas": 1,
        "selector": live["spec"]["selector"],
        "strategy": serves_artifacts(name).then(|| json!({ "type": "Recreate" })),
        "template": {
            "metadata": {
                "labels": fluxs_labels(&live["spec"]["template"]["metadata"]),
                "annotations": { "prometheus.io/port": "8080", "prometheus.io/scrape": "true" },
            },
            "spec": {
                "containers": [manager],
                "priorityClassName": is_critical.then_some("system-cluster-critical"),
                "securityContext": { "fsGroup": 1337 },
                "serviceAccountName": name,
                "terminationGracePeriodSeconds": grace_period,
                "volumes": volumes.iter().map(|name| json!({ "name": name, "emptyDir": {} })).collect::<Value>(),
            },
        },
    })
}

fn manager(live: &Object) -> Value {
    let (name, found) = (live.name(), pod::manager(live));
    // The flags with no value get theirs from the install options.
    let mut flags = vec!["--watch-all-namespaces", "--log-level", "--log-encoding=json", "--enable-leader-election"];
    let mut ports = vec![("http-prom", 8080), ("healthz", 9440)];
    let (mut readiness, mut cpu) = (json!({ "path": "/readyz", "port": "healthz" }), "100m");
    if name == NOTIFICATION {
        ports.splice(..0, [("http", 9090), ("http-webhook", 9292)]);
    } else {
        flags.insert(0, "--events-addr");
    }
    if serves_artifacts(name) {
        flags.extend(["--storage-path=/data", "--storage-adv-addr"]);
        ports.insert(0, ("http", 9090));
        (readiness, cpu) = (json!({ "path": "/", "port": "http" }), "50m");
    }
    json!({
        "name": "manager",
        "image": found["image"],
        "imagePullPolicy": "IfNotPresent",
        "args": flags,
        "ports": ports.iter().map(|(name, port)| json!({ "name": name, "containerPort": port })).collect::<Value>(),
        "livenessProbe": { "httpGet": { "path": "/healthz", "port": "healthz" } },
        "readinessProbe": { "httpGet": readiness },
        "resources": { "limits": { "cpu": "1", "memory": "1Gi" }, "requests": { "cpu": cpu, "memory": "64Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    })
}

fn variables(component: &str, options: &Options) -> Vec<Value> {
    let limit = |resource| json!({ "resourceFieldRef": { "containerName": "manager", "resource": resource } });
    let minor = options.version.minor();
    let sources = [
        Some(("valueFrom", json!({ "fieldRef": { "fieldPath": "metadata.namespace" } }))),
        (component == SOURCE).then(|| ("value", json!("/tmp/.sigstore"))),
        (3..7).contains(&minor).then(|| ("valueFrom", limit("limits.cpu"))),
        (minor >= 3).then(|| ("valueFrom", limit("limits.memory"))),
    ];
    let variable =
        |(name, source): (&str, Option<(&str, Value)>)| source.map(|(field, it)| json!({ "name": name, field: it }));
    VARIABLES.into_iter().zip(sources).filter_map(variable).collect()
}

fn serves_artifacts(component: &str) -> bool {
    matches!(component, SOURCE | SOURCE_WATCHER)
}

fn service(live: &Object) -> Value {
    let target = if live.name() == RECEIVER { "http-webhook" } else { "http" };
    let port = json!({ "name": "http", "port": 80, "targetPort": target });
    json!({ "type": "ClusterIP", "selector": live["spec"]["selector"], "ports": [port] })
}

fn policy(name: &str, options: &Options) -> Option<Value> {
    let from_anywhere = |port: Option<u16>| json!([{ "from": [{ "namespaceSelector": {} }], "ports": port.map(|port| [json!({ "port": port })]) }]);
    let spec = match name {
        "allow-egress" => json!({
            "podSelector": {},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{ "from": [{ "podSelector": {} }] }],
            "egress": [{}],
        }),
        "allow-scraping" => {
            json!({ "podSelector": {}, "policyTypes": ["Ingress"], "ingress": from_anywhere(Some(8080)) })
        }
        "allow-webhooks" => json!({
            "podSelector": { "matchLabels": { "app": NOTIFICATION } },
            "policyTypes": ["Ingress"],
            "ingress": from_anywhere((options.version.minor() >= 9).then_some(9292)),
        }),
        _ => return None,
    };
    Some(spec)
}

fn bind(binding: &mut Object, role: &str, accounts: &[&str], options: &Options) {
    let subject = |name| json!({ "kind": "ServiceAccount", "name": name, "namespace": options.namespace });
    binding.put(&["roleRef"], json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role }));
    binding.put(&["subjects"], accounts.iter().map(subject).collect::<Value>());
}
