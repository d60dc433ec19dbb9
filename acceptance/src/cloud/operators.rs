//! The stand-in operators. Each works only while its pod, account, rights, credentials, CRDs, node and network exist.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Cloud, Plane, Snapshot,
    parts::{self, HOSTNAME, NETWORK, OPERATORS},
};
use crate::{fixtures::object, is_terminating, items, key_of, text};

const FINALIZER: &str = "cloud.example/release";

impl Cloud {
    pub(super) fn operate(&mut self, plane: &mut dyn Plane, snapshot: &Snapshot, now: Duration) -> bool {
        let mut is_busy = false;
        for (key, live) in snapshot {
            if !self.can_be_operated(live, snapshot) {
                self.releasing.remove(key);
                continue;
            }
            let mut finalizers: Vec<_> = items(&live["metadata"]["finalizers"]).iter().map(text).collect();
            let is_taken_up = finalizers.contains(&FINALIZER);
            if is_taken_up && is_given_back(live, snapshot) {
                is_busy = true;
                finalizers.retain(|it| *it != FINALIZER);
                if now - *self.releasing.entry(key.clone()).or_insert(now) >= self.time_to_release
                    && plane.set_finalizers(live, &finalizers)
                {
                    plane.delete(live);
                    self.bill.remove(key);
                    self.releasing.remove(key);
                }
            } else if is_terminating(live) {
                continue;
            } else if costs_money(live) && !is_taken_up && !is_given_back(live, snapshot) {
                is_busy = true;
                finalizers.push(FINALIZER);
                if plane.set_finalizers(live, &finalizers) {
                    self.bill.insert(key.clone(), live.clone());
                }
                if live["kind"] == "Service" {
                    let hostname = format!("{}.lb.example", text(&live["metadata"]["name"]));
                    plane.set_status(live, json!({ "loadBalancer": { "ingress": [{ "hostname": hostname }] } }));
                }
            } else {
                for made in made_for(live).iter().filter(|made| !self.seen.contains_key(&key_of(made))) {
                    is_busy = true;
                    plane.create(made);
                }
            }
        }
        is_busy
    }

    /// Whether the object has an operator, and that has all that it needs.
    pub(super) fn can_be_operated(&self, live: &Value, snapshot: &Snapshot) -> bool {
        let Some(name) = parts::operator_of(text(&live["kind"])) else { return false };
        let is_its_pod = |pod: &&Value| pod["kind"] == "Pod" && pod["metadata"]["labels"]["app"] == name;
        let runs = |pod: &Value| {
            let node = pod["spec"]["nodeSelector"][HOSTNAME].as_str().map(|node| format!("NodeClaim/{node}"));
            // A node is drained of its pods before it is given back. The first one is there before its operator is.
            let has_node = node
                .is_none_or(|key| snapshot.get(&key).map_or(!self.seen.contains_key(&key), |it| !is_terminating(it)));
            has_node && !is_terminating(pod)
        };
        let mut needed = vec![format!("ClusterRole/{name}"), format!("ClusterRoleBinding/{name}")];
        needed.extend(["Deployment", "ServiceAccount", "Secret"].map(|kind| format!("{kind}/{OPERATORS}/{name}")));
        needed.extend(parts::crds(name).iter().map(key_of));
        needed.extend(self.seen.contains_key(NETWORK).then(|| NETWORK.to_owned()));
        let login = live["spec"]["loginRef"]["name"].as_str();
        needed.extend(login.map(|name| format!("Secret/{}/{name}", text(&live["metadata"]["namespace"]))));
        needed.iter().all(|key| snapshot.contains_key(key)) && snapshot.values().filter(is_its_pod).any(runs)
    }
}

fn costs_money(live: &Value) -> bool {
    live["spec"]["type"] == "LoadBalancer"
        || matches!(text(&live["kind"]), "PersistentVolume" | "Database" | "Package" | "Queue" | "NodeClaim")
}

/// A volume is given back when its claim has gone, and anything else when it is deleted.
fn is_given_back(live: &Value, snapshot: &Snapshot) -> bool {
    match live["spec"]["claimRef"]["uid"].as_str() {
        Some(uid) => !snapshot.values().any(|claim| claim["metadata"]["uid"] == uid),
        None => is_terminating(live),
    }
}

/// Gives what an operator makes for an object.
fn made_for(live: &Value) -> Vec<Value> {
    let metadata = &live["metadata"];
    let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
    let mut made = match text(&live["kind"]) {
        "PersistentVolumeClaim" => return vec![volume_for(live)],
        "Gateway" => vec![parts::load_balancer(namespace, name)],
        "Package" => [parts::operator("queues"), parts::crds("queues")].concat(),
        "NodePool" => vec![parts::custom(&format!("NodeClaim/{name}"), json!({}))],
        "NodeClaim" => {
            vec![object(
                &format!("Node/{name}"),
                json!({ "apiVersion": "v1", "metadata": { "labels": { HOSTNAME: name } } }),
            )]
        }
        _ => Vec::new(),
    };
    let owner = json!({ "apiVersion": live["apiVersion"], "kind": live["kind"], "name": name, "uid": metadata["uid"] });
    made.iter_mut().for_each(|object| object["metadata"]["ownerReferences"] = json!([owner]));
    made
}

fn volume_for(claim: &Value) -> Value {
    let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| text(&claim["metadata"][field]));
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "1Gi" }, "persistentVolumeReclaimPolicy": "Delete",
        "csi": { "driver": "disks.example", "volumeHandle": format!("vol-{name}") },
        "claimRef": { "namespace": namespace, "name": name, "uid": uid },
    });
    let metadata = json!({ "annotations": { "pv.kubernetes.io/provisioned-by": "disks.example" } });
    object(&format!("PersistentVolume/{name}"), json!({ "apiVersion": "v1", "metadata": metadata, "spec": spec }))
}
