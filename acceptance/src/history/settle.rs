//! Letting Flux do all that it would do if left alone, without waiting for its intervals.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Api,
    fixtures::{FLUX, reconciles, source_of},
    holds_by, is_terminating, items, key_of, text,
};

const PATIENCE: Duration = Duration::from_secs(40);
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Says whether Flux has come to rest. It may not, as when a policy refuses what it keeps trying.
pub fn settle(api: &Api) -> bool {
    let deadline = Instant::now() + PATIENCE;
    let mut last = None;
    loop {
        let mut pods = Vec::new();
        if !holds_by(deadline, || running_controllers(api).map(|running| pods = running).is_some()) {
            return false;
        }
        if pods.is_empty() {
            return true;
        }
        let mut sources = active(api, &pods, &["GitRepository"]);
        if last.is_none() && !reconcile(api, &sources, deadline) {
            return false;
        }
        sources = api.list("GitRepository", "");
        let mut deployers = active(api, &pods, &["Kustomization", "HelmChart", "HelmRelease"]);
        let now = summary(sources.iter().chain(&deployers));
        if last.as_ref() == Some(&now) {
            return true;
        }
        last = Some(now);
        deployers.retain(|deployer| !is_current(deployer, &sources));
        if !reconcile(api, &deployers, deadline) {
            return false;
        }
    }
}

/// Gives nothing while a controller is starting or stopping.
fn running_controllers(api: &Api) -> Option<Vec<Value>> {
    let pods = api.list("Pod", "app in (source-controller,kustomize-controller,helm-controller)");
    let has_rolled_out = |deployment: &Value| {
        let (status, wanted) = (&deployment["status"], deployment["spec"]["replicas"].as_u64());
        status["observedGeneration"] == deployment["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|it| status[it].as_u64().or(Some(0)) == wanted)
    };
    let deployments = api.list("Deployment", FLUX);
    let has_deployment = |pod: &Value| {
        let key =
            format!("Deployment/{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["labels"]["app"]));
        deployments.iter().any(|deployment| key_of(deployment) == key)
    };
    let is_steady =
        deployments.iter().all(has_rolled_out) && pods.iter().all(|it| !is_terminating(it) && has_deployment(it));
    is_steady.then_some(pods)
}

/// Gives the objects that one of these controllers would act on.
fn active(api: &Api, pods: &[Value], kinds: &[&str]) -> Vec<Value> {
    let mut objects: Vec<_> = kinds.iter().flat_map(|kind| api.list(kind, "")).collect();
    objects.retain(|object| {
        let is_watched =
            pods.iter().any(|pod| reconciles(pod, text(&object["apiVersion"]), text(&object["metadata"]["namespace"])));
        is_watched && (object["spec"]["suspend"] != true || is_terminating(object))
    });
    objects
}

/// Asks each to reconcile, and waits until it has answered or is gone.
fn reconcile(api: &Api, objects: &[Value], deadline: Instant) -> bool {
    let request = json!({ "metadata": { "annotations": { REQUESTED_AT: fastrand::u64(..).to_string() } } });
    // What refuses our request, such as a dead webhook, refuses the controller's writes too.
    let mut asked: Vec<_> = objects.iter().filter(|it| api.try_patch(&key_of(it), "", &request).is_ok()).collect();
    let is_pending = |live: Value| {
        // A real controller notes the request even in its first pass, which adds its finalizer and sets no condition.
        let has_answered = live["status"]["lastHandledReconcileAt"] == live["metadata"]["annotations"][REQUESTED_AT]
            && !items(&live["status"]["conditions"]).is_empty();
        is_terminating(&live) || !(has_answered || live["spec"]["suspend"] == true)
    };
    holds_by(deadline, || {
        asked.retain(|object| api.get(&key_of(object)).is_some_and(is_pending));
        asked.is_empty()
    })
}

fn is_current(deployer: &Value, sources: &[Value]) -> bool {
    let source = sources.iter().find(|source| key_of(source) == source_of(deployer));
    let field = if deployer["kind"] == "HelmChart" { "observedSourceArtifactRevision" } else { "lastAppliedRevision" };
    let has_revision = source.is_some_and(|it| it["status"]["artifact"]["revision"] == deployer["status"][field]);
    is_ready(deployer) && !is_terminating(deployer) && (has_revision || deployer["kind"] == "HelmRelease")
}

fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"]).iter().any(|condition| {
        condition["type"] == "Ready"
            && condition["status"] == "True"
            && condition["observedGeneration"] == object["metadata"]["generation"]
    })
}

/// Flux is at rest once a round of requests leaves this as it was.
fn summary<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let line = |object: &Value| {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let revisions = [
            &status["artifact"]["revision"],
            &status["lastAppliedRevision"],
            &status["observedSourceArtifactRevision"],
        ];
        json!([metadata["uid"], metadata["generation"], is_ready(object), revisions]).to_string()
    };
    objects.map(line).collect()
}
