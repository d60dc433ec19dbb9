//! Telling that pods cannot start because the cluster has no network yet.

use crate::{
    cluster::{Cluster, Query, resource::NODES},
    manifest::{Object, array, text},
};

/// The kubelet says one of these of its node, and of each pod that it cannot start.
const SIGNS: [&str; 4] =
    ["NetworkPluginNotReady", "NetworkReady=false", "cni plugin not initialized", "network is not ready"];
const REMEDY: &str = "No pod that needs one can start until the network's plugin runs. Flux cannot install that, \
                      so flux_prerequisite has to: the guide \"Day zero\" (docs/guides/day-zero.md) shows how.";

/// `causes` is what is known of the pods, which has to do where the nodes may not be listed.
pub(super) async fn advice(cluster: &Cluster, causes: &str) -> Option<String> {
    match cluster.first_page(&NODES, Query::default().whole_objects()).await {
        Ok(nodes) if !nodes.is_empty() => {
            let lacks: Vec<_> = nodes.iter().map(lack_of_network).collect::<Option<_>>()?;
            Some(format!("No node has a network. {} says: {}\n\n{REMEDY}", nodes[0].id(), lacks[0]))
        }
        _ => {
            SIGNS.iter().any(|sign| causes.contains(sign)).then(|| format!("The pods' nodes have no network. {REMEDY}"))
        }
    }
}

fn lack_of_network(node: &Object) -> Option<String> {
    let readiness = node.condition("Ready").map_or("", |ready| text(&ready["message"]));
    let unavailable = node.condition("NetworkUnavailable").filter(|condition| condition["status"] == "True");
    // A node pool that is to wait for Cilium is made with such a taint.
    let mut taints = array(&node["spec"]["taints"]).iter().map(|taint| text(&taint["key"]));
    if SIGNS.iter().any(|sign| readiness.contains(sign)) {
        Some(readiness.to_owned())
    } else if let Some(condition) = unavailable {
        Some(text(&condition["message"]).to_owned())
    } else {
        taints.find(|key| key.ends_with("/agent-not-ready")).map(|key| format!("it has the taint {key}"))
    }
}
