//! What runs on the cluster, and what its pods use.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tree::{Ids, Tree, reach};
use crate::{
    cluster::{Live, resource::ACCOUNTS},
    manifest::{Id, array, kinds, text},
};

/// The words in a host's path by which a DaemonSet shows that it sets up the pods' network or their Services.
const PATHS_OF_THE_NETWORK: [&str; 2] = ["cni", "xtables"];

pub(super) struct Workloads<'a>(BTreeMap<&'a Id, Workload<'a>>);

/// A Deployment, a StatefulSet or a DaemonSet, or a pod that belongs to none of those.
pub(super) struct Workload<'a> {
    pub id: &'a Id,
    live: &'a Live,
    /// This is the template of its pods, or the pod itself.
    template: &'a Value,
    pods: Vec<&'a Live>,
}

impl<'a> Workloads<'a> {
    pub(super) fn new(tree: &Tree<'a>) -> Self {
        let mut all = BTreeMap::new();
        for id in kinds::POD_KEEPERS.into_iter().flat_map(|kind| tree.of_kind(kind)) {
            let live = tree.live(id);
            all.insert(id, Workload { id, live, template: &live["spec"]["template"], pods: Vec::new() });
        }
        for pod in tree.of_kind(kinds::POD) {
            let (live, owners) = (tree.live(pod), reach([pod], |it| tree.owned.above(it).collect()));
            let id = owners.into_iter().find(|it| kinds::POD_KEEPERS.iter().any(|kind| it.is(*kind))).unwrap_or(pod);
            all.entry(id).or_insert(Workload { id, live, template: live, pods: Vec::new() }).pods.push(live);
        }
        Self(all)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Workload<'a>> {
        self.0.values()
    }

    pub(super) fn get(&self, id: &Id) -> Option<&Workload<'a>> {
        self.0.get(id)
    }

    pub(super) fn behind(&self, service: &Live) -> impl Iterator<Item = &'a Id> {
        let selector = &service["spec"]["selector"];
        let here = self.all().filter(move |it| it.id.namespace == service.namespace() && selector.is_object());
        here.filter(move |it| selects(&json!({ "matchLabels": selector }), it.template)).map(|it| it.id)
    }

    /// Gives the DaemonSets that mount and unmount a CSI driver's volumes. Most have its name in the path of their socket.
    pub(super) fn node_plugins(&self, driver: &str) -> Vec<&'a Id> {
        let mounting = |part: &str| {
            let daemons = self.all().filter(|it| it.id.is(kinds::DAEMON_SET));
            daemons.filter(|it| it.host_paths().any(|path| path.contains(part))).map(|it| it.id).collect::<Vec<_>>()
        };
        let named = mounting(driver);
        if named.is_empty() { mounting("plugins_registry") } else { named }
    }
}

impl<'a> Workload<'a> {
    pub(super) fn account(&self) -> Id {
        ACCOUNTS.named(&self.id.namespace, self.spec()["serviceAccountName"].as_str().unwrap_or("default")).id()
    }

    pub(super) fn has_finished(&self) -> bool {
        matches!(text(&self.live["status"]["phase"]), "Succeeded" | "Failed")
    }

    pub(super) fn is_on_the_hosts_network(&self) -> bool {
        self.spec()["hostNetwork"] == true
    }

    /// A DaemonSet on the host's network is taken to be part of the network, unless it is there for other files of the
    /// host, as one is that collects metrics or logs.
    pub(super) fn is_network(&self) -> bool {
        let is_of_the_network = |path: &str| PATHS_OF_THE_NETWORK.iter().any(|word| path.contains(word));
        self.id.is(kinds::DAEMON_SET)
            && self.is_on_the_hosts_network()
            && (self.host_paths().next().is_none() || self.host_paths().any(is_of_the_network))
    }

    /// Gives the claims that its pods mount, and those that a StatefulSet has made for pods which it no longer has.
    pub(super) fn claims(&self, tree: &Tree<'a>) -> Ids<'a> {
        let namespace = &self.id.namespace;
        let specs = self.pods.iter().map(|pod| &pod["spec"]).chain([self.spec()]);
        let names = specs.flat_map(|it| array(&it["volumes"])).map(|it| &it["persistentVolumeClaim"]["claimName"]);
        let mut claims: Ids = names.filter_map(|name| tree.named(kinds::CLAIM, namespace, name.as_str()?)).collect();
        for template in array(&self.live["spec"]["volumeClaimTemplates"]) {
            let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), self.id.name);
            let is_numbered = |id: &Id| id.name.strip_prefix(&prefix).is_some_and(|it| it.parse::<u32>().is_ok());
            claims.extend(tree.of_kind(kinds::CLAIM).filter(|id| id.namespace == *namespace && is_numbered(id)));
        }
        claims
    }

    /// Gives the Secrets and ConfigMaps without which a pod of it would not start again.
    pub(super) fn settings(&self, tree: &Tree<'a>) -> Vec<&'a Id> {
        let mut names = BTreeSet::new();
        add_settings(self.spec(), &mut names);
        names.into_iter().filter_map(|(kind, name)| tree.named(kind, &self.id.namespace, name)).collect()
    }

    /// Gives the CSI drivers of the volumes that have no claim.
    pub(super) fn drivers(&self) -> impl Iterator<Item = &'a str> {
        array(&self.spec()["volumes"]).iter().filter_map(|volume| volume["csi"]["driver"].as_str())
    }

    /// A DaemonSet has none, since it runs on whatever nodes there are.
    pub(super) fn nodes(&self, tree: &Tree<'a>) -> Ids<'a> {
        let pods = self.pods.iter().filter(|_| !self.id.is(kinds::DAEMON_SET));
        pods.filter_map(|pod| tree.named(kinds::NODE, "", text(&pod["spec"]["nodeName"]))).collect()
    }

    /// Whether a new pod of it could go to this node, by its taints and labels. Whether there is room is not known.
    pub(super) fn may_move_to(&self, node: &Live) -> bool {
        let spec = self.spec();
        let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let is_met = |term: &Value| term["matchFields"].is_null() && selects(term, node);
        let is_tolerated = |taint: &Value| array(&spec["tolerations"]).iter().any(|it| tolerates(it, taint));
        !self.id.is(kinds::POD)
            && node["spec"]["unschedulable"] != true
            && array(&node["spec"]["taints"]).iter().all(|it| it["effect"] == "PreferNoSchedule" || is_tolerated(it))
            && selects(&json!({ "matchLabels": spec["nodeSelector"] }), node)
            && (required.is_null() || array(&required["nodeSelectorTerms"]).iter().any(is_met))
    }

    fn spec(&self) -> &'a Value {
        &self.template["spec"]
    }

    fn host_paths(&self) -> impl Iterator<Item = &'a str> {
        array(&self.spec()["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str())
    }
}

/// A selector that cannot be read selects nothing.
pub(super) fn selects(selector: &Value, object: &Value) -> bool {
    let selector = LabelSelector::deserialize(selector).ok().and_then(|it| Selector::try_from(it).ok());
    let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    selector.is_some_and(|it| it.matches(&labels))
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let covers = |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
    covers("key")
        && covers("effect")
        && (toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]))
}

fn add_settings<'a>(value: &'a Value, found: &mut BTreeSet<(kinds::Kind, &'a str)>) {
    array(value).iter().for_each(|item| add_settings(item, found));
    for (key, inner) in value.as_object().into_iter().flatten() {
        let name = inner["secretName"].as_str().unwrap_or(text(&inner["name"]));
        match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => drop(found.insert((kinds::SECRET, name))),
            "configMap" | "configMapRef" | "configMapKeyRef" => drop(found.insert((kinds::CONFIG_MAP, name))),
            "imagePullSecrets" => found.extend(array(inner).iter().map(|it| (kinds::SECRET, text(&it["name"])))),
            _ => add_settings(inner, found),
        }
    }
}
