//! Stands in for one Flux controller, for as long as its pod runs and with its account's own token: it keeps its
//! finalizer on, reports status, and acts on deletion.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    World, charts,
    deployer::{self, Memory},
};
use crate::{Api, api::Refusal, key_of, text};

/// A success has the fields of its status.
pub(super) type Outcome = Result<Value, Failure>;
/// These are the reason and the message of the Ready condition.
pub(super) type Failure = (&'static str, String);

fn kinds_of(controller: &str) -> &'static [&'static str] {
    match controller {
        "source-controller" => &["GitRepository", "HelmChart", "OCIRepository", "Bucket", "HelmRepository"],
        "kustomize-controller" => &["Kustomization"],
        "helm-controller" => &["HelmRelease"],
        "notification-controller" => &["Receiver", "Provider"],
        "image-reflector-controller" => &["ImageRepository", "ImagePolicy"],
        "image-automation-controller" => &["ImageUpdateAutomation"],
        "source-watcher" => &["ArtifactGenerator"],
        _ => &[],
    }
}

pub(super) fn start(admin: &Api, world: &Arc<World>, pod: &Value, is_alive: &Arc<AtomicBool>) {
    let namespace = text(&pod["metadata"]["namespace"]);
    let flags = pod["spec"]["containers"][0]["args"].to_string();
    let is_confined = flags.contains("--watch-all-namespaces=false");
    let is_locked_down = flags.contains("--no-cross-namespace-refs=true");
    let kinds = kinds_of(text(&pod["metadata"]["labels"]["app"]));
    let Some(token) = kinds.first().and_then(|_| token_of(admin, pod)) else { return };
    let real = world
        .real_controllers
        .lock()
        .unwrap()
        .clone()
        .map(|folder| folder.join(text(&pod["metadata"]["labels"]["app"])));
    if let Some(binary) = real.filter(|binary| binary.exists()) {
        return super::real::start(&binary, &admin.with_token(&token), world, pod, is_alive);
    }
    // A cluster with a hosted repository has no source but that and its charts, and may lack the other CRDs.
    let is_git_only = kinds[0] == "GitRepository" && world.hosted.lock().unwrap().is_some();
    for kind in if is_git_only { &kinds[..2] } else { kinds } {
        let (api, world, is_alive, home) =
            (admin.with_token(&token), world.clone(), is_alive.clone(), namespace.to_owned());
        thread::spawn(move || {
            let (is_alive, mut memory) = (|| is_alive.load(Ordering::SeqCst), Memory::default());
            world.keep_watching(&api, kind, &is_alive, |object, exists| {
                let is_stuck = is_locked_down && charts::must_delete_in_another_namespace(&object);
                if exists && is_alive() && !is_stuck && (!is_confined || object["metadata"]["namespace"] == *home) {
                    // A conflict or a refusal is met again on the next pass.
                    drop(reconcile(&api, &world, &object, &mut memory));
                }
            });
        });
    }
}

fn token_of(admin: &Api, pod: &Value) -> Option<String> {
    let account =
        format!("ServiceAccount/{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["spec"]["serviceAccountName"]));
    Some(text(&admin.post(&account, "/token", &json!({ "spec": {} })).ok()?["status"]["token"]).to_owned())
}

fn reconcile(api: &Api, world: &World, object: &Value, memory: &mut Memory) -> Result<(), Refusal> {
    let (key, kind, metadata) = (key_of(object), text(&object["kind"]), &object["metadata"]);
    let own =
        if kind == "ArtifactGenerator" { "source.extensions.fluxcd.io/finalizer" } else { "finalizers.fluxcd.io" };
    let mut finalizers = metadata["finalizers"].as_array().cloned().unwrap_or_default();
    let is_finalized = finalizers.contains(&own.into());
    let is_suspended = object["spec"]["suspend"] == true;
    let set_finalizers = |finalizers: Vec<Value>| {
        let patch = json!({ "metadata": { "resourceVersion": metadata["resourceVersion"], "finalizers": finalizers } });
        api.try_patch(&key, "", &patch).map(drop)
    };
    if metadata["deletionTimestamp"].is_string() {
        if !is_finalized {
            return Ok(());
        }
        if !is_suspended {
            deployer::finalize(api, world, object)?;
        }
        finalizers.retain(|finalizer| finalizer != own);
        return set_finalizers(finalizers);
    }
    if !is_finalized {
        finalizers.push(own.into());
        set_finalizers(finalizers)?;
        world.note(format!("finalized {key}"));
        return Ok(());
    }
    let is_asked = kind == "Kustomization" && request_of(object) != object["status"]["lastHandledReconcileAt"];
    if is_suspended && is_asked {
        return write_status(api, object, json!({ "lastHandledReconcileAt": request_of(object) }));
    }
    if is_suspended || kind == "Provider" {
        return Ok(());
    }
    if is_asked {
        return sync_on_request(api, world, object, memory);
    }
    let outcome = match kind {
        "Kustomization" | "HelmRelease" => deployer::deploy(api, world, object, memory),
        "HelmChart" => charts::build(api, object),
        _ => sign_in(api, object).and_then(|()| fetch(world, object)),
    };
    let status = status_after(object, outcome);
    if status.as_object().unwrap().iter().all(|(field, value)| object["status"][field] == *value) {
        return Ok(());
    }
    write_status(api, object, status)
}

/// Flux shows every sync in the status while it runs. The stand-in shows only one that was asked for, so that a test can
/// read the status at any other time.
fn sync_on_request(api: &Api, world: &World, object: &Value, memory: &mut Memory) -> Result<(), Refusal> {
    let conditions = [("Reconciling", "True"), ("Ready", "Unknown")]
        .map(|(name, status)| condition(object, name, status, "Progressing", "in progress"));
    write_status(api, object, json!({ "conditions": conditions }))?;
    let status = status_after(object, deployer::deploy(api, world, object, memory));
    // The object may have been suspended meanwhile, and then no later pass would end this sync.
    let patch = json!({ "metadata": { "uid": object["metadata"]["uid"] }, "status": status });
    api.try_patch(&key_of(object), "/status", &patch).map(drop)
}

/// A source that is not hosted here succeeds with no artifact.
fn fetch(world: &World, source: &Value) -> Outcome {
    let hosted = world.hosted.lock().unwrap().clone();
    let Some(repository) = hosted.filter(|it| text(&source["spec"]["url"]).starts_with(&it.url)) else {
        return Ok(json!({}));
    };
    let spec = &source["spec"];
    // No commit here is signed, and no proxy leads here.
    if spec["verify"].is_object() || spec["proxySecretRef"].is_object() {
        return Err(("GitOperationFailed", "the commit cannot be fetched and verified".into()));
    }
    let branch = spec["ref"]["name"].as_str().unwrap_or(text(&spec["ref"]["branch"]));
    let pinned = spec["ref"]["commit"].as_str().map(String::from);
    let commit = pinned.or_else(|| repository.head(branch.trim_start_matches("refs/heads/")));
    let commit = commit.ok_or(("GitOperationFailed", format!("there is no branch {branch}")))?;
    Ok(json!({ "artifact": {
        "revision": format!("{branch}@sha1:{commit}"), "digest": format!("sha1:{commit}"),
        "path": commit, "url": repository.url, "lastUpdateTime": "2026-01-01T00:00:00Z",
    }}))
}

/// It fails only for a missing Secret, or for the password `wrong-password`.
fn sign_in(api: &Api, source: &Value) -> Result<(), Failure> {
    let Some(name) = source["spec"]["secretRef"]["name"].as_str().filter(|_| source["kind"] != "Receiver") else {
        return Ok(());
    };
    match api.on(Method::GET, &format!("Secret/{}/{name}", text(&source["metadata"]["namespace"])), "", None) {
        Err((_, message)) => Err(("AuthenticationFailed", format!("failed to get secret: {message}"))),
        Ok(secret) if secret["data"]["password"] == STANDARD.encode("wrong-password") => Err((
            "GitOperationFailed",
            format!("unable to clone '{}': authentication required", text(&source["spec"]["url"])),
        )),
        Ok(_) => Ok(()),
    }
}

/// As Flux does, it dates each condition but moves `observedGeneration` only on success.
fn status_after(object: &Value, outcome: Outcome) -> Value {
    let mut status = outcome.clone().unwrap_or(json!({}));
    status["conditions"] = match outcome {
        Ok(_) => {
            status["observedGeneration"] = object["metadata"]["generation"].clone();
            json!([condition(object, "Ready", "True", "Succeeded", "done")])
        }
        Err((reason, message)) => {
            json!([
                condition(object, "Reconciling", "True", "ProgressingWithRetry", "retrying"),
                condition(object, "Ready", "False", reason, &message)
            ])
        }
    };
    status["lastHandledReconcileAt"] = request_of(object);
    status
}

fn condition(object: &Value, name: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({ "type": name, "status": status, "reason": reason, "message": message,
            "observedGeneration": object["metadata"]["generation"], "lastTransitionTime": "2026-01-01T00:00:00Z" })
}

fn request_of(object: &Value) -> Value {
    object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"].clone()
}

/// It is refused if the object has changed since it was seen.
fn write_status(api: &Api, object: &Value, status: Value) -> Result<(), Refusal> {
    let patch = json!({ "metadata": { "resourceVersion": object["metadata"]["resourceVersion"] }, "status": status });
    api.try_patch(&key_of(object), "/status", &patch).map(drop)
}
