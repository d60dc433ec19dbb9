//! What may stand for something outside the cluster, and so may cost money for as long as it is there.

use super::{
    Stage, Survey,
    going::Going,
    tree::{Tree, reach},
};
use crate::{
    cluster::Live,
    flux::names,
    installation::{
        hazard::{Billable, Cost},
        plan::loss::spare,
    },
    manifest::{Id, array, kinds, text},
};

/// The control plane removes these by itself, and nothing outside the cluster hangs on them.
const KUBERNETES_FINALIZERS: [&str; 10] = [
    "batch.kubernetes.io/job-tracking",
    "customresourcecleanup.apiextensions.k8s.io",
    "foregroundDeletion",
    "kubernetes",
    "kubernetes.io/pv-protection",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/vac-protection",
    "networking.k8s.io/service-cidr-finalizer",
    "orphan",
    "resource.kubernetes.io/delete-protection",
];
/// Each kind of volume has a field of its own for the name by which its cloud or its server knows it.
const HANDLES: [&str; 5] = ["volumeHandle", "volumeID", "pdName", "diskURI", "path"];

/// Whether a controller other than Flux or the control plane has to act when the object is deleted.
pub(super) fn needs_release(live: &Live) -> bool {
    is_load_balancer(live) || live.is(kinds::VOLUME) || others_finalizers(live).next().is_some()
}

/// Gives all that is left at the end of the run and may cost money, whoever has made it.
pub(super) fn leftovers<'a>(survey: &Survey, tree: &Tree<'a>, going: &Going<'a>) -> Vec<Billable> {
    let is_torn_down = |id: &&Id| {
        let is_ours = survey.record.entry(id).is_some() && tree.deployed.above(id).next().is_none();
        let is_due = names::is_flux_group(&id.group) || (is_ours && !spare::is_protected(tree.live(id)));
        is_due && survey.stage == Stage::UnderFlux
    };
    let torn_down = reach(tree.objects.keys().filter(is_torn_down), |it| tree.owned.below(it).collect());
    let left =
        tree.objects.iter().filter(|(id, live)| needs_release(live) && !going.has(id) && !torn_down.contains(id));
    let mut all: Vec<_> = left.map(|(id, live)| Billable { id: id.clone(), cost: cost(live) }).collect();
    all.sort_by_key(|it| matches!(it.cost, Cost::Finalizers(_)));
    all
}

fn cost(live: &Live) -> Cost {
    let spec = &live["spec"];
    let ingress = array(&live["status"]["loadBalancer"]["ingress"]);
    if is_load_balancer(live) || !ingress.is_empty() {
        let addresses = ingress.iter().filter_map(|it| it["hostname"].as_str().or(it["ip"].as_str()));
        Cost::LoadBalancer { addresses: addresses.map(String::from).collect() }
    } else if live.is(kinds::VOLUME) {
        let mut sources = spec.as_object().into_iter().flat_map(|fields| fields.values());
        let handle = sources.find_map(|source| HANDLES.iter().find_map(|field| source[field].as_str()));
        let claim = &spec["claimRef"];
        let claim = claim.is_object().then(|| format!("{}/{}", text(&claim["namespace"]), text(&claim["name"])));
        Cost::Volume { handle: handle.map(String::from), claim }
    } else {
        Cost::Finalizers(others_finalizers(live).map(String::from).collect())
    }
}

fn is_load_balancer(live: &Live) -> bool {
    live.is(kinds::SERVICE) && live["spec"]["type"] == "LoadBalancer"
}

fn others_finalizers(live: &Live) -> impl Iterator<Item = &str> {
    live.finalizers().filter(|it| !names::is_flux_finalizer(it) && !KUBERNETES_FINALIZERS.contains(it))
}
