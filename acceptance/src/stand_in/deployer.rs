//! The dangerous half of the stand-in controllers: applying what a path or a chart holds, and pruning it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{World, controllers::Outcome};
use crate::{Api, api::Refusal, key_of, text};

pub(super) fn deploy(api: &Api, world: &World, parent: &Value) -> Result<Outcome, Refusal> {
    let (spec, namespace) = (&parent["spec"], text(&parent["metadata"]["namespace"]));
    if let Some(source) = spec.get("sourceRef") {
        let key = format!(
            "{}/{}/{}",
            text(&source["kind"]),
            source["namespace"].as_str().unwrap_or(namespace),
            text(&source["name"])
        );
        let conditions = find(api, &key)?.unwrap_or_default()["status"]["conditions"].take();
        if conditions[0]["type"] != "Ready" {
            return Ok(Err(("ArtifactFailed", "Source artifact not found, retrying in 30s".into())));
        }
    }
    for dependency in spec["dependsOn"].as_array().into_iter().flatten() {
        let key = format!("{}/{namespace}/{}", text(&parent["kind"]), text(&dependency["name"]));
        if find(api, &key)?.is_none() {
            return Ok(Err(("DependencyNotReady", format!("dependency {key} not found"))));
        }
    }
    let path = spec["path"].as_str().or(spec["chart"]["spec"]["chart"].as_str()).unwrap_or("./");
    let committed = world.repository.lock().unwrap().get(path).cloned();
    let Some(objects) = committed.or((path == "./").then(Vec::new)) else {
        return Ok(Err((
            "ArtifactFailed",
            format!("kustomization path not found: stat {path}: no such file or directory"),
        )));
    };
    let mut entries = Vec::new();
    for mut object in objects {
        let live = find(api, &key_of(&object))?.unwrap_or_default();
        if !switch(&live, "ssa", "ignore") && !switch(&live, "reconcile", "disabled") {
            for (label, value) in owner_labels(parent) {
                object["metadata"]["labels"][label] = value;
            }
            api.try_apply(&object, "kustomize-controller")?;
        }
        let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
        entries.push(json!({ "id": format!("{namespace}_{name}_{group}_{}", text(&object["kind"])), "v": version }));
    }
    if spec["prune"] != false {
        inventory(parent)
            .iter()
            .filter(|old| !entries.contains(old))
            .try_for_each(|old| prune(api, world, parent, old))?;
    }
    Ok(Ok(json!({ "inventory": { "entries": entries } })))
}

pub(super) fn finalize(api: &Api, world: &World, parent: &Value) -> Result<(), Refusal> {
    let prunes = match text(&parent["spec"]["deletionPolicy"]) {
        "" | "MirrorPrune" => parent["spec"]["prune"] != false,
        policy => policy != "Orphan",
    };
    inventory(parent).iter().filter(|_| prunes).try_for_each(|entry| prune(api, world, parent, entry))
}

fn prune(api: &Api, world: &World, parent: &Value, entry: &Value) -> Result<(), Refusal> {
    let parts: Vec<_> = text(&entry["id"]).split('_').collect();
    let key = key_of(&json!({ "kind": parts[3], "metadata": { "namespace": parts[0], "name": parts[1] } }));
    let Some(live) = find(api, &key)? else { return Ok(()) };
    let is_own = owner_labels(parent).iter().all(|(label, value)| live["metadata"]["labels"][label] == *value);
    if is_own && !switch(&live, "prune", "disabled") && !switch(&live, "reconcile", "disabled") {
        api.on(Method::DELETE, &key, "", None)?;
        world.note(format!("pruned {key}"));
    }
    Ok(())
}

fn inventory(parent: &Value) -> Vec<Value> {
    parent["status"]["inventory"]["entries"].as_array().cloned().unwrap_or_default()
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
