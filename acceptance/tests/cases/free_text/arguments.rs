//! Each argument that holds text, and how a marker gets into it. `MARK` stands for the marker.

use serde_json::{Value, json};

use crate::deploy_key::KNOWN_HOSTS;

/// A plan may show these. They name objects, clusters or images, or are the sync's path and branch.
pub const MAY_BE_SHOWN: &[&str] = &[
    "cluster",
    "namespace",
    "name",
    "object.api_version",
    "object.kind",
    "object.namespace",
    "object.name",
    "export_to.namespace",
    "export_to.name",
    "secret_name",
    "image_pull_secret",
    "secrets_wo.namespace",
    "sync.name",
    "sync.secret_name",
    "sync.existing_secret",
    "sync.decryption_secret",
    "sync.proxy_secret",
    "sync.verify.secret",
    "profile.shards",
    "registry",
    "image_digests",
    "path",
    "sync.path",
    "sync.branch",
];

/// These take only a duration, a quantity, a key or one of a few words, and so must refuse the marker.
pub const NO_FREE_TEXT: &[&str] = &[
    "algorithm",
    "components",
    "components_extra",
    "export_to.kind",
    "handed_to",
    "interval",
    "log_level",
    "manifests_sha256",
    "on_destroy",
    "profile.size",
    "profile.storage.size",
    "profile.workload_identity.controllers",
    "profile.workload_identity.provider",
    "scan_host",
    "sync.interval",
    "sync.kustomization.interval",
    "sync.kustomization.retry_interval",
    "sync.kustomization.timeout",
    "sync.provider",
    "sync.timeout",
    "sync.verify.mode",
    "sync.verify.provider",
    "timeouts.create",
    "timeouts.delete",
    "timeouts.read",
    "timeouts.update",
    "wait",
];

const PEM_KEY: &str = "-----BEGIN PRIVATE KEY-----\nMARK\n-----END PRIVATE KEY-----\n";

/// The arguments that a row gives a marker, and the part of the configuration that does so.
pub type Row = (&'static str, Value);

pub fn of_both_bootstraps() -> Vec<Row> {
    vec![
        ("cluster_domain", json!({ "cluster_domain": "MARK.internal" })),
        ("toleration_keys", json!({ "toleration_keys": ["MARK"] })),
        ("manifests_source", json!({ "manifests_source": "links/MARK" })),
        (
            "version",
            json!({ "version": "v2.8.8-MARK", "manifests_source": "links/MARK/download/v2.8.8/manifests.tar.gz" }),
        ),
    ]
}

pub fn of_settings() -> Vec<Row> {
    let profile = |profile: Value| json!({ "profile": profile });
    let azure = json!({ "provider": "azure", "identity": "MARK-0000-4000-8000-00000000000a", "tenant_id": "MARK-0000-4000-8000-00000000000b" });
    let secret = json!({ "data": { "MARK": "MARK-password" }, "labels": { "MARK": "MARK" }, "annotations": { "MARK": "MARK" }, "type": "example.com/MARK" });
    let own = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "own", "labels": { "MARK": "MARK" } }, "data": { "MARK": "MARK" } });
    vec![
        ("variables", json!({ "variables": { "MARK": "MARK\nMARK" } })),
        ("common_metadata.labels", json!({ "common_metadata": { "labels": { "a": "MARK", "MARK": "a" } } })),
        ("common_metadata.annotations", json!({ "common_metadata": { "annotations": { "a": "MARK", "MARK": "a" } } })),
        ("manifests", json!({ "manifests": [own.to_string()] })),
        (
            "secrets_wo.data secrets_wo.labels secrets_wo.annotations secrets_wo.type",
            json!({ "secrets_wo": { "own": secret } }),
        ),
        ("profile.tenant_service_account", profile(json!({ "multitenant": true, "tenant_service_account": "MARK" }))),
        ("profile.storage.class", profile(json!({ "storage": { "class": "MARK", "size": "1Gi" } }))),
        ("profile.proxy.http", profile(json!({ "proxy": { "http": "http://MARK.example" } }))),
        (
            "profile.proxy.https profile.proxy.no_proxy",
            profile(json!({ "proxy": { "https": "http://MARK.example", "no_proxy": ["MARK"] } })),
        ),
        (
            "profile.workload_identity.identity profile.workload_identity.tenant_id",
            profile(json!({ "workload_identity": azure })),
        ),
    ]
}

pub fn of_patches() -> Vec<Row> {
    let patch = |kind: &str, operations: &[(&str, Value)]| {
        let add = |(path, value): &(&str, Value)| json!({ "op": "add", "path": path, "value": value });
        json!({ "patches": [{ "target": { "kind": kind }, "patch": operations.iter().map(add).collect::<Value>().to_string() }] })
    };
    let (argument, containers) = ("/spec/template/spec/containers/0/args/-", "/spec/template/spec/containers/-");
    let sidecar =
        json!({ "name": "MARK", "image": "shell", "env": [{ "name": "MARK", "value": "MARK" }], "command": ["MARK"] });
    let rule =
        json!({ "apiGroups": ["MARK.example"], "resources": ["MARK"], "resourceNames": ["MARK"], "verbs": ["MARK"] });
    let target = json!({
        "group": "MARK|apps", "version": "MARK|v1", "kind": "MARK|Deployment", "name": "MARK|.*", "namespace": "MARK|.*",
        "label_selector": "!MARK", "annotation_selector": "!MARK",
    });
    vec![
        ("patches.patch", patch("Deployment", &[(argument, "--events-addr=https://MARK.events.example".into())])),
        (
            "patches.patch",
            patch("Deployment", &[(argument, "--MARK=1".into()), (argument, "--concurrent=MARK".into())]),
        ),
        (
            "patches.patch",
            patch("Deployment", &[(containers, sidecar), ("/spec/template/spec/nodeSelector/MARK", "MARK".into())]),
        ),
        ("patches.patch", patch("ClusterRole", &[("/rules/-", rule)])),
        ("patches.patch", patch("ClusterRoleBinding", &[("/subjects/-", json!({ "kind": "User", "name": "MARK" }))])),
        ("patches.patch", patch("Kustomization", &[("/spec/targetNamespace", "MARK".into())])),
        (
            "patches.target.group patches.target.version patches.target.kind patches.target.name patches.target.namespace \
             patches.target.label_selector patches.target.annotation_selector",
            json!({ "patches": [{ "target": target, "patch": "spec: {minReadySeconds: 1}" }] }),
        ),
    ]
}

pub fn of_sync(certificate: &str, key: &str) -> Vec<Row> {
    let sync = |sync: Value| json!({ "sync": sync });
    let (oci, login) = ("oci://registry.example/fleet", |login: Value| sync(json!({ "credentials_wo": login })));
    let app =
        json!({ "id": "MARK", "installation_id": "MARK", "base_url": "https://MARK.example", "private_key": PEM_KEY });
    let owner = json!({ "id": "1", "installation_owner": "MARK", "private_key": PEM_KEY });
    let over_ssh = json!({
        "url": "ssh://git@git.example/fleet", "known_hosts": format!("# MARK\n{KNOWN_HOSTS}"),
        "credentials_wo": { "ssh_private_key": key, "ssh_passphrase": "MARK" },
    });
    vec![
        ("sync.url", sync(json!({ "url": "https://git.example/MARK" }))),
        ("sync.url", sync(json!({ "url": "oci://MARK.example/fleet" }))),
        ("sync.tag", sync(json!({ "tag": "MARK" }))),
        ("sync.semver", sync(json!({ "semver": "1.0.0-MARK" }))),
        ("sync.commit", sync(json!({ "commit": format!("MARK{}", "0".repeat(32)) }))),
        ("sync.ref", sync(json!({ "ref": "refs/pull/MARK" }))),
        ("sync.digest", sync(json!({ "url": oci, "digest": format!("sha256:MARK{}", "0".repeat(56)) }))),
        ("sync.bucket sync.region", sync(json!({ "url": "MARK.example", "bucket": "MARK", "region": "MARK" }))),
        ("sync.ignore", sync(json!({ "ignore": "/MARK" }))),
        ("sync.sparse_checkout", sync(json!({ "sparse_checkout": ["eu", "MARK"] }))),
        ("sync.substitutions", sync(json!({ "substitutions": { "a": "MARK", "MARK": "a" } }))),
        ("sync.ca_certificate", sync(json!({ "ca_certificate": format!("# MARK\n{certificate}") }))),
        ("sync.known_hosts sync.credentials_wo.ssh_private_key sync.credentials_wo.ssh_passphrase", sync(over_ssh)),
        (
            "sync.credentials_wo.username sync.credentials_wo.password",
            login(json!({ "username": "MARK", "password": "MARK" })),
        ),
        ("sync.credentials_wo.bearer_token", login(json!({ "bearer_token": "MARK" }))),
        (
            "sync.credentials_wo.tls_certificate sync.credentials_wo.tls_key",
            login(json!({ "tls_certificate": format!("# MARK\n{certificate}"), "tls_key": PEM_KEY })),
        ),
        (
            "sync.credentials_wo.github_app.id sync.credentials_wo.github_app.installation_id \
             sync.credentials_wo.github_app.base_url sync.credentials_wo.github_app.private_key",
            login(json!({ "github_app": app })),
        ),
        ("sync.credentials_wo.github_app.installation_owner", login(json!({ "github_app": owner }))),
        (
            "sync.credentials_wo.access_key sync.credentials_wo.secret_key",
            sync(
                json!({ "url": "store.example", "bucket": "b", "credentials_wo": { "access_key": "MARK", "secret_key": "MARK" } }),
            ),
        ),
    ]
}

pub fn of_git() -> Vec<Row> {
    let operation = json!([{ "op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--MARK=https://MARK.example" }]);
    let file = json!({
        "resources": ["gotk-components.yaml", "gotk-sync.yaml"], "commonAnnotations": { "MARK": "MARK" },
        "patches": [{ "target": { "kind": "Deployment" }, "patch": operation.to_string() }],
    });
    vec![
        ("kustomization_override", json!({ "kustomization_override": file.to_string() })),
        ("registry_credentials", json!({ "image_pull_secret": "pull", "registry_credentials": "MARK:MARK" })),
        ("manifests_path", json!({ "manifests_source": null, "manifests_path": "links/MARK" })),
    ]
}

pub fn of_prerequisite() -> Vec<Row> {
    let own = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "own", "labels": { "MARK": "MARK" } }, "data": { "MARK": "MARK" } });
    vec![("manifests_wo", json!({ "manifests_wo": [own.to_string()] }))]
}

pub fn of_deploy_key() -> Vec<Row> {
    vec![
        ("known_hosts", json!({ "known_hosts": KNOWN_HOSTS.replace("git.example", "MARK.example") })),
        ("triggers", json!({ "triggers": { "MARK": "MARK" } })),
    ]
}

/// The keys of `fields` name the results, and so are shown with them.
pub fn of_wait() -> Vec<Row> {
    vec![
        ("condition", json!({ "condition": "MARK" })),
        ("revision", json!({ "revision": "main@sha1:MARK" })),
        (
            "fields",
            json!({ "fields": { "a": "metadata.annotations.MARK" }, "export_to": { "kind": "ConfigMap", "namespace": "default", "name": "out" } }),
        ),
        ("object.label_selector", json!({ "object": { "name": null, "label_selector": "team=MARK" } })),
        ("triggers", json!({ "triggers": { "MARK": "MARK" } })),
    ]
}
