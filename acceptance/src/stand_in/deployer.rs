//! The dangerous half of the stand-in controllers: applying what a path or a chart holds, and pruning it.
//!
//! The tests in `stand_ins.rs` hold it to the end states that the real controllers reach.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    World, charts,
    controllers::{Failure, Outcome},
};
use crate::{
    Api,
    api::Refusal,
    fixtures::{documents, source_of},
    items, key_of, text,
};

/// What one controller has last deployed, by the deployer's UID. Flux deploys again only for a cause or when the
/// interval is over, and a stand-in that did so at once would hide what happens in between.
#[derive(Default)]
pub(super) struct Memory(HashMap<String, Deployed>);

struct Deployed {
    cause: Value,
    time: Instant,
    status: Value,
}

pub(super) fn deploy(api: &Api, world: &World, parent: &Value, memory: &mut Memory) -> Outcome {
    let (metadata, revision) = (&parent["metadata"], revision_of_source(api, parent)?);
    let cause = json!([metadata["generation"], metadata["annotations"]["reconcile.fluxcd.io/requestedAt"], revision]);
    let is_fresh =
        |last: &&Deployed| revision.is_some() && last.cause == cause && last.time.elapsed() < interval(parent);
    if let Some(last) = memory.0.get(text(&metadata["uid"])).filter(is_fresh) {
        return Ok(last.status.clone());
    }

    check_dependencies(api, parent)?;
    let mut status = charts::make(api, parent).map_err(failed)?;
    let mut objects = build(world, parent, revision.as_deref())?;
    objects.iter_mut().for_each(|object| annotate_by_patches(object, parent));
    let entries = client_for(api, parent).and_then(|api| apply(&api, world, parent, objects)).map_err(failed)?;
    status["inventory"] = json!({ "entries": entries });
    if !is_release(parent) {
        status["lastAppliedRevision"] = revision.into();
        status["lastAttemptedRevision"] = status["lastAppliedRevision"].clone();
    }
    memory.0.insert(text(&metadata["uid"]).into(), Deployed { cause, time: Instant::now(), status: status.clone() });
    Ok(status)
}

pub(super) fn finalize(api: &Api, world: &World, parent: &Value) -> Result<(), Refusal> {
    charts::delete(api, parent)?;
    let prunes = match text(&parent["spec"]["deletionPolicy"]) {
        "" | "MirrorPrune" => parent["spec"]["prune"] != false,
        policy => policy != "Orphan",
    };
    if !prunes {
        return Ok(());
    }
    // Flux leaves the workloads, and lets the deployer go, once the account to impersonate is gone.
    if let Some(name) = parent["spec"]["serviceAccountName"].as_str()
        && find(api, &format!("ServiceAccount/{}/{name}", text(&parent["metadata"]["namespace"])))?.is_none()
    {
        return Ok(());
    }
    let api = client_for(api, parent)?;
    inventory(parent).iter().try_for_each(|entry| prune(&api, world, parent, entry))
}

/// There is none for a source that is not hosted here. Flux goes on with the last artifact of a source that fails.
fn revision_of_source(api: &Api, parent: &Value) -> Result<Option<String>, Failure> {
    let source = find(api, &source_of(parent)).map_err(failed)?.unwrap_or_default();
    let revision = source["status"]["artifact"]["revision"].as_str().map(String::from);
    if revision.is_none() && !is_release(parent) && !is_ready(&source) {
        return Err(("ArtifactFailed", "Source artifact not found, retrying in 30s".into()));
    }
    Ok(revision)
}

fn check_dependencies(api: &Api, parent: &Value) -> Result<(), Failure> {
    for dependency in items(&parent["spec"]["dependsOn"]) {
        let namespace = dependency["namespace"].as_str().unwrap_or(text(&parent["metadata"]["namespace"]));
        let key = format!("{}/{namespace}/{}", text(&parent["kind"]), text(&dependency["name"]));
        if !find(api, &key).map_err(failed)?.is_some_and(|it| is_ready(&it)) {
            return Err(("DependencyNotReady", format!("dependency {key} is not ready")));
        }
    }
    Ok(())
}

fn build(world: &World, parent: &Value, revision: Option<&str>) -> Result<Vec<Value>, Failure> {
    let spec = &parent["spec"];
    let path = spec["path"].as_str().or(spec["chart"]["spec"]["chart"].as_str()).unwrap_or("./");
    let hosted = world.hosted.lock().unwrap().clone();
    let objects = match hosted.zip(revision.and_then(|it| it.split_once(':'))) {
        Some((repository, (_, commit))) => repository.objects(commit, path),
        None => world.repository.lock().unwrap().get(path).cloned().or((path == "./").then(Vec::new)),
    };
    objects.ok_or(("ArtifactFailed", format!("kustomization path not found: stat {path}: no such file or directory")))
}

/// Of a Kustomization's patches it knows only those that annotate an object which their target names.
fn annotate_by_patches(object: &mut Value, parent: &Value) {
    for patch in items(&parent["spec"]["patches"]) {
        if patch["target"]["kind"] == object["kind"] && patch["target"]["name"] == object["metadata"]["name"] {
            let partial = documents(text(&patch["patch"])).remove(0);
            for (key, value) in partial["metadata"]["annotations"].as_object().into_iter().flatten() {
                object["metadata"]["annotations"][key] = value.clone();
            }
        }
    }
}

/// Gives the client with which the deployer's objects are written: another cluster's, or another account's.
fn client_for(api: &Api, parent: &Value) -> Result<Api, Refusal> {
    let (spec, namespace, mut client) = (&parent["spec"], text(&parent["metadata"]["namespace"]), api.clone());
    if let Some(name) = spec["kubeConfig"]["secretRef"]["name"].as_str() {
        let secret = api.on(Method::GET, &format!("Secret/{namespace}/{name}"), "", None)?;
        let kubeconfig = STANDARD.decode(text(&secret["data"]["value"])).unwrap();
        client = Api::of_kubeconfig(&serde_json::from_slice(&kubeconfig).unwrap());
    }
    if let Some(name) = spec["serviceAccountName"].as_str() {
        client = client.impersonating(&format!("system:serviceaccount:{namespace}:{name}"));
    }
    Ok(client)
}

/// Applies the objects and prunes what has left. Gives the new inventory.
fn apply(api: &Api, world: &World, parent: &Value, mut objects: Vec<Value>) -> Result<Vec<Value>, Refusal> {
    objects.sort_by_key(|object| !matches!(text(&object["kind"]), "Namespace" | "CustomResourceDefinition"));
    let mut entries = Vec::new();
    for mut object in objects {
        let live = find(api, &key_of(&object))?.unwrap_or_default();
        if is_release(parent) || !(switch(&live, "ssa", "ignore") || switch(&live, "reconcile", "disabled")) {
            for (label, value) in owner_labels(parent) {
                object["metadata"]["labels"][label] = value;
            }
            if is_release(parent) {
                object["metadata"]["annotations"]["meta.helm.sh/release-name"] = parent["metadata"]["name"].clone();
            }
            api.try_apply(&object, if is_release(parent) { "helm-controller" } else { "kustomize-controller" })?;
        }
        let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
        entries.push(json!({ "id": format!("{namespace}_{name}_{group}_{}", text(&object["kind"])), "v": version }));
    }
    if parent["spec"]["prune"] != false {
        let mut stale = inventory(parent).iter().filter(|old| !entries.iter().any(|new| new["id"] == old["id"]));
        stale.try_for_each(|old| prune(api, world, parent, old))?;
    }
    Ok(entries)
}

fn prune(api: &Api, world: &World, parent: &Value, entry: &Value) -> Result<(), Refusal> {
    let parts: Vec<_> = text(&entry["id"]).split('_').collect();
    let key = key_of(&json!({ "kind": parts[3], "metadata": { "namespace": parts[0], "name": parts[1] } }));
    let Some(live) = find(api, &key)? else { return Ok(()) };
    // Helm knows none of Flux's switches, and has one of its own.
    let is_kept = if is_release(parent) {
        live["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    } else {
        switch(&live, "prune", "disabled") || switch(&live, "reconcile", "disabled") || switch(&live, "ssa", "ignore")
    };
    let is_own = owner_labels(parent).iter().all(|(label, value)| live["metadata"]["labels"][label] == *value);
    if is_own && !is_kept {
        api.on(Method::DELETE, &key, "", None)?;
        world.note(format!("pruned {key}"));
    }
    Ok(())
}

/// It reads whole seconds, and takes any other interval for one that outlasts a test.
fn interval(parent: &Value) -> Duration {
    let seconds = text(&parent["spec"]["interval"]).strip_suffix('s').and_then(|number| number.parse().ok());
    seconds.map_or(Duration::MAX, Duration::from_secs)
}

fn is_release(parent: &Value) -> bool {
    parent["kind"] == "HelmRelease"
}

fn is_ready(object: &Value) -> bool {
    object["status"]["conditions"][0]["type"] == "Ready"
}

fn inventory(parent: &Value) -> &[Value] {
    items(&parent["status"]["inventory"]["entries"])
}

fn owner_labels(parent: &Value) -> [(String, Value); 2] {
    let group = text(&parent["apiVersion"]).split('/').next().unwrap();
    ["name", "namespace"].map(|field| (format!("{group}/{field}"), parent["metadata"][field].clone()))
}

fn switch(live: &Value, name: &str, value: &str) -> bool {
    let key = format!("kustomize.toolkit.fluxcd.io/{name}");
    ["labels", "annotations"].iter().any(|place| text(&live["metadata"][place][&key]).eq_ignore_ascii_case(value))
}

fn find(api: &Api, key: &str) -> Result<Option<Value>, Refusal> {
    api.on(Method::GET, key, "", None).map(Some).or_else(|error| if error.0 == 404 { Ok(None) } else { Err(error) })
}

fn failed((_, message): Refusal) -> Failure {
    ("ReconciliationFailed", message)
}
