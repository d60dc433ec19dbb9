//! Stands in for the scheduler and the kubelet. It runs no container: it reports on pods, and lets them go.
//!
//! A pod fails as a real one would if its image has `missing` or `crashing` in its name, or if it selects a `pool`.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use super::{World, controllers};
use crate::{Api, api::Refusal, cloud::parts::HOSTNAME, key_of, text};

pub(super) fn run(api: &Api, world: &Arc<World>) {
    // For each running pod's UID: whether it still runs, and whether it has been told to stop.
    let mut running: HashMap<String, (Arc<AtomicBool>, bool)> = HashMap::new();
    world.keep_watching(api, "Pod", &|| true, |pod, exists| {
        let uid = text(&pod["metadata"]["uid"]).to_owned();
        if !exists {
            running.remove(&uid).inspect(|(is_alive, _)| is_alive.store(false, Ordering::SeqCst));
        } else if pod["metadata"]["deletionTimestamp"].is_string() {
            let (is_alive, is_stopping) = running.entry(uid).or_default();
            if !std::mem::replace(is_stopping, true) {
                let (api, world, is_alive) = (api.clone(), world.clone(), is_alive.clone());
                thread::spawn(move || stop(&api, &world, &pod, &is_alive));
            }
        } else if world.lacks_network.load(Ordering::Relaxed) && !can_run_without_network(api, &pod) {
            // Each new watch brings the pod again.
            drop(report_unschedulable(api, &pod, "1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }"));
        } else if !running.contains_key(&uid)
            && let Ok(is_running) = start(api, &pod)
        {
            let is_alive = Arc::new(AtomicBool::new(is_running));
            let is_plugin = is_running && pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
            if is_plugin && world.lacks_network.swap(false, Ordering::Relaxed) {
                api.set_status(
                    "Node/node",
                    json!({ "conditions": [{ "type": "Ready", "status": "True", "message": "" }] }),
                );
            }
            if is_running && !world.without_controllers.load(Ordering::Relaxed) {
                controllers::start(api, world, &pod, &is_alive);
            }
            running.insert(uid, (is_alive, false));
        }
    });
}

fn start(api: &Api, pod: &Value) -> Result<bool, Refusal> {
    let (key, container) = (key_of(pod), &pod["spec"]["containers"][0]);
    let report = |status: Value| api.try_patch(&key, "/status", &json!({ "status": status }));
    if pod["spec"]["nodeSelector"]["pool"].is_string() {
        return report_unschedulable(api, pod, "1 node(s) didn't match Pod's node affinity/selector").map(|_| false);
    }
    // Only a pod on a node is deleted gracefully.
    if pod["spec"]["nodeName"].is_null() {
        let node = pod["spec"]["nodeSelector"][HOSTNAME].as_str().unwrap_or("node");
        api.post(
            &key,
            "/binding",
            &json!({ "metadata": { "name": pod["metadata"]["name"] }, "target": { "name": node } }),
        )?;
    }
    let image = text(&container["image"]);
    let mut status =
        json!({ "name": container["name"], "image": image, "imageID": "", "ready": false, "restartCount": 0 });
    if image.contains("missing") {
        status["state"] = json!({ "waiting": { "reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image:?}") } });
    } else if image.contains("crashing") {
        status["state"] = json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "back-off 10s restarting failed container" } });
        status["lastState"] = json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } });
    } else {
        return report(json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] }))
            .map(|_| true);
    }
    report(json!({ "containerStatuses": [status] })).map(|_| false)
}

fn can_run_without_network(api: &Api, pod: &Value) -> bool {
    pod["spec"]["hostNetwork"] == true && api.on(Method::GET, "Node/node", "", None).is_ok()
}

fn report_unschedulable(api: &Api, pod: &Value, why: &str) -> Result<Value, Refusal> {
    let message = format!("0/1 nodes are available: {why}.");
    let condition = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message });
    api.try_patch(&key_of(pod), "/status", &json!({ "status": { "conditions": [condition] } }))
}

fn stop(api: &Api, world: &World, pod: &Value, is_alive: &AtomicBool) {
    let told = Instant::now();
    while !world.has_ended.load(Ordering::Relaxed) {
        if told.elapsed() >= *world.stop_delay.lock().unwrap() {
            is_alive.store(false, Ordering::SeqCst);
            if matches!(api.on(Method::DELETE, &key_of(pod), "?gracePeriodSeconds=0", None), Ok(_) | Err((404, _))) {
                return;
            }
        }
        thread::sleep(Duration::from_millis(50));
    }
}
