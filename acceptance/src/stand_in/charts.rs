//! Stands in for the HelmChart between a HelmRelease and its source: helm-controller makes it, and source-controller
//! builds it. Every chart has the version 1.0.0.

use reqwest::Method;
use serde_json::{Value, json};

use super::controllers::Outcome;
use crate::{
    Api,
    api::Refusal,
    fixtures::{object, source_of},
    is_terminating, text,
};

const VERSION: &str = "1.0.0";
const TIME: &str = "2026-01-01T00:00:00Z";

/// Makes the release's chart, and gives what the release's status says of it.
pub(super) fn make(api: &Api, release: &Value) -> Result<Value, Refusal> {
    let Some(key) = key_for(release) else { return Ok(json!({})) };
    let wanted = &release["spec"]["chart"]["spec"];
    let source = json!({ "kind": wanted["sourceRef"]["kind"], "name": wanted["sourceRef"]["name"] });
    let spec = json!({ "chart": wanted["chart"], "sourceRef": source, "interval": release["spec"]["interval"] });
    api.try_apply(&object(&key, json!({ "spec": spec })), "helm-controller")?;
    let snapshot = json!({
        "name": release["metadata"]["name"], "namespace": release["metadata"]["namespace"], "version": 1,
        "chartName": wanted["chart"], "chartVersion": VERSION, "digest": "sha256:0", "configDigest": "sha256:0",
        "status": "deployed", "firstDeployed": TIME, "lastDeployed": TIME,
    });
    Ok(json!({ "helmChart": key.strip_prefix("HelmChart/"), "history": [snapshot] }))
}

/// helm-controller deletes the chart that the release's status names, whatever its spec says.
pub(super) fn delete(api: &Api, release: &Value) -> Result<(), Refusal> {
    let key = release["status"]["helmChart"].as_str().map(|chart| format!("HelmChart/{chart}"));
    match key.map(|key| api.on(Method::DELETE, &key, "", None)) {
        Some(Err(refusal)) if refusal.0 != 404 => Err(refusal),
        _ => Ok(()),
    }
}

/// Under `--no-cross-namespace-refs`, helm-controller never lets go of a deleted release whose chart is in another
/// namespace.
pub(super) fn must_delete_in_another_namespace(release: &Value) -> bool {
    let chart = text(&release["status"]["helmChart"]).split_once('/');
    let is_elsewhere = chart.is_some_and(|(namespace, _)| release["metadata"]["namespace"] != namespace);
    is_elsewhere && is_terminating(release) && release["spec"]["suspend"] != true
}

/// A source that is not hosted here has no artifact, and then its chart has none either.
pub(super) fn build(api: &Api, chart: &Value) -> Outcome {
    let source = api.on(Method::GET, &source_of(chart), "", None).unwrap_or_default();
    let Some(mut artifact) = source["status"].get("artifact").cloned() else { return Ok(json!({})) };
    let revision = std::mem::replace(&mut artifact["revision"], VERSION.into());
    Ok(json!({ "observedSourceArtifactRevision": revision, "artifact": artifact }))
}

/// The chart is beside its source, and is named after the release.
fn key_for(release: &Value) -> Option<String> {
    let source = release["spec"]["chart"]["spec"].get("sourceRef")?;
    let [namespace, name] = ["namespace", "name"].map(|field| text(&release["metadata"][field]));
    Some(format!("HelmChart/{}/{namespace}-{name}", source["namespace"].as_str().unwrap_or(namespace)))
}
