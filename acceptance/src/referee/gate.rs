//! Whether a gate may open, going by the cluster alone.

use serde_json::Value;

use crate::{Api, fixtures::source_of, is_terminating, items, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    MustOpen,
    MustStayShut,
    /// Something is suspended or being deleted, so that its status may mean either.
    Either,
}

/// Judges a gate on `commit` over the Kustomization `root` and all below it.
pub fn verdict(api: &Api, root: &str, commit: &str) -> Verdict {
    let source = api.get(root).map(|root| source_of(&root));
    let (mut keys, mut next, mut verdict) = (vec![root.to_owned()], 0, Verdict::MustOpen);
    while let Some(key) = keys.get(next) {
        let Some(deployer) = api.get(key) else { return Verdict::MustStayShut };
        let shares_source = deployer["kind"] == "Kustomization" && Some(source_of(&deployer)) == source;
        let is_behind = shares_source && !text(&deployer["status"]["lastAppliedRevision"]).ends_with(commit);
        if is_behind || !is_ready(&deployer) {
            return Verdict::MustStayShut;
        }
        let is_current = deployer["status"]["observedGeneration"] == deployer["metadata"]["generation"];
        let has_input = has_its_input(api, &deployer);
        if has_input == Some(false) && next > 0 {
            return Verdict::MustStayShut;
        }
        if !is_current || has_input != Some(true) || deployer["spec"]["suspend"] == true || is_terminating(&deployer) {
            verdict = Verdict::Either;
        }
        let unseen: Vec<_> = children(&deployer).filter(|child| !keys.contains(child)).collect();
        keys.extend(unseen);
        next += 1;
    }
    verdict
}

/// Whether a deployer's source is ready, and the deployer at its artifact. A suspended source may mean either.
fn has_its_input(api: &Api, deployer: &Value) -> Option<bool> {
    let (reader, field) = match deployer["status"]["helmChart"].as_str() {
        Some(chart) => (api.get(&format!("HelmChart/{chart}")), "observedSourceArtifactRevision"),
        None => (Some(deployer.clone()), "lastAppliedRevision"),
    };
    let Some((source, reader)) = reader.and_then(|reader| Some((api.get(&source_of(&reader))?, reader))) else {
        return Some(false);
    };
    let is_done = |it: &Value| is_ready(it) && it["status"]["observedGeneration"] == it["metadata"]["generation"];
    let has_artifact = reader["status"][field] == source["status"]["artifact"]["revision"];
    (source["spec"]["suspend"] != true).then_some(is_done(&source) && is_ready(&reader) && has_artifact)
}

fn children(deployer: &Value) -> impl Iterator<Item = String> {
    let is_local = deployer["spec"]["kubeConfig"].is_null();
    items(&deployer["status"]["inventory"]["entries"]).iter().filter(move |_| is_local).filter_map(|entry| {
        let [namespace, name, _, kind] = text(&entry["id"]).split('_').collect::<Vec<_>>()[..] else { return None };
        matches!(kind, "Kustomization" | "HelmRelease").then(|| format!("{kind}/{namespace}/{name}"))
    })
}

fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}
