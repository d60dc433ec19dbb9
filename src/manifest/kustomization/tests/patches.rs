//! Generates patches and their targets. Most fit the objects that they select, so that a build gets far.

use fastrand::Rng;
use serde_json::{Value, json};

use super::repository::{pick, some_of};

const METADATA: [&str; 13] = [
    "labels: {tier: a}",
    "labels: {tier: 1.10, use: true, word: yes}",
    "labels: {part-of: null}",
    "labels: {$patch: replace, only: a}",
    "labels: null",
    "annotations: {team: b, role: shard}",
    "annotations: {team: '1'}",
    "annotations: {role: none}",
    "annotations: {count: 010}",
    "annotations: {team: null}",
    "annotations: {$patch: replace, only: a}",
    "annotations: null",
    "finalizers: [b]",
];
const POD: [&str; 17] = [
    "nodeSelector: {role: flux}",
    "hostNetwork: yes",
    "serviceAccountName: helm",
    "securityContext: {runAsUser: 7}",
    "securityContext: {$patch: replace, runAsUser: 7}",
    "securityContext: {$patch: delete}",
    "securityContext: null",
    "securityContext: a",
    "tolerations: [{key: b}]",
    "tolerations: [{$patch: replace}, {key: b}]",
    "volumes: [{name: ca, configMap: {name: settings}}, {name: tmp, emptyDir: {medium: Memory}}]",
    "volumes: [{name: data, $patch: delete}]",
    "volumes: [{name: data, $patch: replace, emptyDir: {}}]",
    "volumes: []",
    "topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}, {topologyKey: host}]",
    "schedulingGates: [{name: a}]",
    "initContainers: [{name: first, image: proxy:2}]",
];
const CONTAINER: [&str; 21] = [
    "image: proxy:3",
    "args: [--z]",
    "args: []",
    "env: [{name: C, value: c}, {name: B, value: b, valueFrom: null}]",
    "env: [{name: A, $patch: delete}]",
    "env: [{$patch: replace}, {name: C, value: c}]",
    "env: [{$patch: delete}]",
    "env: [{name: C, value: c}, {name: C, value: d}]",
    "env: [{value: c}]",
    "env: null",
    "ports: [{containerPort: 8080, protocol: TCP, name: b}, {containerPort: 7, protocol: UDP}]",
    "ports: [{containerPort: 7}]",
    "ports: [{containerPort: 2, name: b}]",
    "ports: [{containerPort: 8080, name: b}]",
    "ports: [{containerPort: 9090, protocol: TCP, $patch: delete}]",
    "resources: {limits: {cpu: null, memory: 2Gi}, requests: {cpu: 1}}",
    "resources: {$patch: other}",
    "resources: {$retainKeys: [limits]}",
    "resources: [a]",
    "volumeMounts: [{name: ca, mountPath: /ca}, {mountPath: /tmp, readOnly: true}]",
    "$patch: delete",
];
const ANY_OBJECT: [&str; 8] = [
    "$patch: delete",
    "$patch: delete",
    "$patch: replace\nspec: {replicas: 2}",
    "spec: {ports: [{port: 53, protocol: TCP}, {port: 80, protocol: TCP, name: web}]}",
    "spec: {env: [{name: B, value: b}], prune: false}",
    "imagePullSecrets: [{name: other}]\nsecrets: [{name: a}]",
    "webhooks: [{name: b}, {name: a, timeoutSeconds: 1}]",
    "data: {a: <b>}",
];
const OPERATIONS: [&str; 24] = [
    "{op: add, path: POD/containers/0/args/-, value: --d}",
    "{op: add, path: POD/containers/0/args/0, value: --e}",
    "{op: add, path: POD/containers/-1/env, value: [{name: A, value: yes}]}",
    "{op: add, path: POD/containers/0/args/9, value: --e}",
    "{op: add, path: POD/nodeSelector, value: {role: flux}}",
    "{op: add, path: POD/volumes/-, value: {name: tmp, emptyDir: {}}}",
    "{op: remove, path: POD/containers/0/args/-1}",
    "{op: remove, path: POD/securityContext}",
    "{op: replace, path: POD/containers/0/image, value: 'proxy:4'}",
    "{op: replace, path: POD/hostname, value: a}",
    "{op: replace, path: POD/containers/0/args/-1, value: --f}",
    "{op: test, path: POD/containers/0/name, value: manager}",
    "{op: copy, from: POD/containers/0/args/0, path: POD/containers/0/args/-}",
    "{op: copy, from: /metadata/labels, path: /spec/selector}",
    "{op: move, from: POD/containers/0/args/0, path: POD/containers/0/args/-1}",
    "{op: move, from: POD/tolerations, path: POD/others}",
    "{op: add, path: /metadata/annotations/a~1b, value: c}",
    "{op: add, path: /metadata/annotations, value: {only: a}}",
    "{op: remove, path: /metadata/annotations}",
    "{op: add, path: /metadata/labels/tier, value: b}",
    "{op: replace, path: /metadata/name, value: renamed}",
    "{op: add, path: /metadata/namespace, value: other}",
    "{op: copy, from: /metadata/annotations, path: /spec/notes}",
    "{op: other, path: /spec}",
];

/// Gives the text of a patch, and its target if it has one.
pub(super) fn generate(rng: &mut Rng) -> (String, Option<Value>) {
    if rng.u8(..3) == 0 {
        return (operations(rng), (rng.u8(..30) > 0).then(|| deployments(rng)));
    }
    let is_for_pod = rng.u8(..3) > 0;
    let target = match (rng.u8(..8), is_for_pod) {
        (0, _) => None,
        (_, true) => Some(deployments(rng)),
        (_, false) => Some(any_target(rng)),
    };
    (merge(rng, is_for_pod), target)
}

pub(super) fn operations(rng: &mut Rng) -> String {
    let all: Vec<_> = (0..rng.u8(1..3)).map(|_| pick(rng, &OPERATIONS).replace("POD", "/spec/template/spec")).collect();
    match rng.u8(..30) {
        0 => format!("[{}]", all.join(", ")),
        1 => r#"[{"op": "add", "path": "/spec/paused", "value": true}]"#.into(),
        _ => all.iter().map(|operation| format!("- {operation}\n")).collect(),
    }
}

pub(super) fn merge(rng: &mut Rng, is_for_pod: bool) -> String {
    let api_version = if rng.u8(..20) == 0 { "apps/v2" } else { "apps/v1" };
    let mut metadata = vec![pick(rng, &["name: source", "name: helm"])];
    metadata.extend((rng.u8(..20) > 0).then_some("namespace: flux"));
    metadata.extend((rng.u8(..3) == 0).then(|| pick(rng, &METADATA)));
    let body = if is_for_pod {
        let name = pick(rng, &["manager", "manager", "proxy"]);
        let mut fields = Vec::from_iter(rng.bool().then(|| pick(rng, &POD).to_owned()));
        fields.extend(rng.bool().then(|| format!("containers: [{{name: {name}, {}}}]", pick(rng, &CONTAINER))));
        let metadata =
            some_of(rng, &["labels: {tier: b}", "annotations: {role: pod}", "labels: {app: null}"], 1).concat();
        format!("spec: {{template: {{metadata: {{{metadata}}}, spec: {{{}}}}}}}", fields.join(", "))
    } else {
        some_of(rng, &ANY_OBJECT, 1).concat()
    };
    format!("apiVersion: {api_version}\nkind: Deployment\nmetadata: {{{}}}\n{body}\n", metadata.join(", "))
}

pub(super) fn deployments(rng: &mut Rng) -> Value {
    let mut target =
        json!({ "kind": pick(rng, &["Deployment", "Deployment", "Deployment", "(Deployment|StatefulSet)"]) });
    if rng.u8(..4) > 0 {
        target["name"] =
            pick(rng, &["source", "helm", "(source|helm)", "source-eu", "sour", ".*-eu", "a-source"]).into();
    }
    narrow(rng, target)
}

fn any_target(rng: &mut Rng) -> Value {
    let kinds =
        ["Service", "Service.*", "Thing", "ConfigMap", "(Namespace|Cluster.*)", "Persistent.*", "Validating.*", ""];
    let target = json!({ "kind": pick(rng, &kinds) });
    narrow(rng, target)
}

fn narrow(rng: &mut Rng, mut target: Value) -> Value {
    let selectors = [
        ("group", "apps"),
        ("version", "v1"),
        ("namespace", "flux"),
        ("namespace", "default"),
        ("namespace", ".+"),
        ("labelSelector", "part-of=flux"),
        ("labelSelector", "component notin (helm, x),part-of"),
        ("labelSelector", "tier!=a"),
        ("annotationSelector", "!role"),
        ("annotationSelector", "team==a"),
    ];
    for (field, value) in some_of(rng, &selectors, 1) {
        target[field] = value.into();
    }
    target
}
