//! What must stay in a drain, and why.

use std::collections::BTreeMap;

use super::tree::Tree;
use crate::{
    cluster::{
        Live,
        resource::{CRDS, NAMESPACES, VOLUMES},
    },
    flux::{self, deployed, names},
    installation::{
        hazard::Reason,
        marks,
        observed::{Observed, Scan},
        record::Record,
    },
    manifest::{Id, Reference, Role, array, kinds, text},
};

pub(super) fn by_their_own_right(tree: &Tree, record: &Record, observed: &Observed) -> BTreeMap<Id, Reason> {
    let reason = |id: &Id, live: &Live| {
        if names::deploys_workloads(id) {
            of_deployer(live, tree, record, observed)
        } else if is_part_of_flux(live, record, observed) {
            Some(Reason::PartOfFlux)
        } else if deployed::is_protected(live) {
            Some(Reason::Protected)
        } else if id.is(kinds::NAMESPACE) && !observed.scan.unavailable.is_empty() {
            Some(Reason::WouldHang(observed.scan.unavailable.join(" and ")))
        } else {
            may_take_unread(live, &observed.scan)
        }
    };
    tree.objects.iter().filter_map(|(id, live)| Some((id.clone(), reason(id, live)?))).collect()
}

/// Adds all that is below what is kept, and all that would take it along.
pub(super) fn spread(tree: &Tree, kept: &mut BTreeMap<Id, Reason>) {
    let mut unvisited: Vec<_> = kept.keys().cloned().collect();
    while let Some(id) = unvisited.pop() {
        let below = tree.children(&id).map(|child| (child.clone(), Reason::Below(id.clone())));
        let above = would_take(&tree.objects[&id], tree).into_iter().map(|it| (it, Reason::WouldTake(id.clone())));
        for (other, reason) in below.chain(above) {
            if tree.objects.contains_key(&other) && !kept.contains_key(&other) {
                kept.insert(other.clone(), reason);
                unvisited.push(other);
            }
        }
    }
}

fn of_deployer(deployer: &Live, tree: &Tree, record: &Record, observed: &Observed) -> Option<Reason> {
    if marks::is_suspended_by_user(deployer) {
        return Some(Reason::Suspended);
    }
    if !deployer["spec"]["kubeConfig"].is_null() {
        return Some(Reason::DeploysToAnotherCluster);
    }
    // Our own root is what the drain was asked for. It is protected only so that Flux does not prune it.
    if record.entry_of(deployer).is_some_and(|entry| entry.role == Role::Sync) {
        return None;
    }
    let is_confined = observed.controllers().any(|it| flux::flag(it, "watch-all-namespaces") == Some("false"));
    if deployer.namespace() != record.namespace && (is_confined || !observed.neighbours.is_empty()) {
        Some(Reason::NotOursToReconcile)
    } else if tree.children(&deployer.id()).any(|child| is_controller(child, observed) || names::is_flux_crd(child)) {
        Some(Reason::InstallsFlux)
    } else if deployed::is_protected(deployer) {
        Some(Reason::Protected)
    } else if !deployed::prunes_on_deletion(deployer) {
        Some(Reason::DoesNotPrune)
    } else {
        may_take_unread(deployer, &observed.scan)
    }
}

/// What cannot be read is taken to exist and to be protected, so nothing goes whose deletion could reach it.
fn may_take_unread(live: &Live, scan: &Scan) -> Option<Reason> {
    let mut unread = Vec::new();
    if live.is(kinds::NAMESPACE) {
        unread.extend(scan.unreadable.iter().filter(|it| it.is_namespaced).map(ToString::to_string));
    } else if live.is(kinds::CRD) {
        let group = live.name().split_once('.').map_or("", |(_, group)| group);
        unread.extend(scan.unreadable_names().into_iter().chain(scan.unavailable.iter().cloned()));
        unread.retain(|name| name == live.name() || name.split_once('/').is_some_and(|(of, _)| of == group));
    } else if live.is(names::HELM_RELEASE) && live["status"]["inventory"].is_null() {
        // Before Flux 2.8 nothing tells which kinds a release has, and Helm knows none of Flux's switches.
        unread = scan.unreadable_names();
        // The metrics' APIs are often down, and store nothing.
        unread.extend(scan.unavailable.iter().filter(|name| !name.contains("metrics.k8s.io")).cloned());
    }
    match &unread[..] {
        [] => None,
        [only] => Some(Reason::MayTake(only.clone())),
        [first, others @ ..] => Some(Reason::MayTake(format!("{first} and {} more resources", others.len()))),
    }
}

fn is_part_of_flux(live: &Live, record: &Record, observed: &Observed) -> bool {
    let id = live.id();
    let runs_flux = id.name == record.namespace || observed.neighbours.contains_key(&id.name);
    (id.is(kinds::NAMESPACE) && runs_flux)
        || names::is_flux_crd(&id)
        || is_controller(&id, observed)
        || observed.looks_like_support(live)
        || record.entry(&id).is_some_and(|entry| entry.role != Role::Extra)
}

fn is_controller(id: &Id, observed: &Observed) -> bool {
    let ours = observed.controllers().map(|live| &live.object);
    id.is(kinds::DEPLOYMENT) && ours.chain(observed.neighbours.values().flatten()).any(|it| it.id() == *id)
}

/// Gives the objects whose deletion would delete this one, whatever we annotate it with.
fn would_take(live: &Live, tree: &Tree) -> Vec<Id> {
    let mut namespaces = vec![live.namespace()];
    if live.is(names::HELM_RELEASE) && live["spec"]["kubeConfig"].is_null() {
        // Before Flux 2.8 a release has no inventory to tell where its objects are.
        namespaces
            .extend(["targetNamespace", "storageNamespace"].iter().filter_map(|field| live["spec"][field].as_str()));
    }
    let mut takers: Vec<_> = namespaces.into_iter().map(|name| NAMESPACES.named("", name).id()).collect();
    takers.push(CRDS.named("", &live.resource.to_string()).id());
    for owner in array(&live["metadata"]["ownerReferences"]) {
        // An owner is in the same namespace, or in none.
        let id = |namespace| {
            Reference::new(text(&owner["apiVersion"]), text(&owner["kind"]), namespace, text(&owner["name"])).id
        };
        takers.extend([id(live.namespace()), id("")]);
    }
    if live.resource == VOLUMES {
        takers.extend(tree.volumes.iter().filter(|it| it.name == live.name()).map(|it| it.claim.clone()));
    }
    // Helm knows none of Flux's switches, and uninstalls all of a release but what its own switch keeps.
    if !deployed::has_switch(live, deployed::HELM_KEEPS) {
        takers.extend(tree.parents(&live.id()).filter(|parent| parent.is(names::HELM_RELEASE)).cloned());
    }
    takers
}
