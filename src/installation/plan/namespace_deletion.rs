//! Whether `flux_bootstrap_git` may delete its namespace, and what goes with it.

use std::collections::BTreeSet;

use super::{Hazard, Refusal, Teardown, hazards::unless_empty};
use crate::{
    cluster::Live,
    flux::names,
    installation::observed::{Observed, Scan},
    manifest::{Id, Object, Reference, array, kinds, text},
};

/// What the resource's arguments ask a destroy to do with Flux's namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnNamespace {
    Keep,
    /// It goes only if it holds nothing but what we and Kubernetes have made.
    DeleteIfEmpty,
    Delete,
}

/// Why the namespace stays, though the arguments do not say `Keep`.
#[derive(Clone)]
pub enum Obstacle {
    /// It holds these, which nobody has asked to lose.
    Contents(Vec<Id>),
    /// It may hold objects of these resources, which we may not list.
    Unreadable(Vec<String>),
    /// A neighbour would answer the deletion of these by deleting their workloads.
    NeighboursObjects(Vec<Id>),
    /// Kubernetes cannot empty a namespace while these APIs do not answer.
    Unavailable(Vec<String>),
    /// These pods have outlived their deletion, as on a dead node, and the namespace would wait for them.
    LingeringPods(Vec<Id>),
}

pub struct NamespaceDeletion {
    pub live: Live,
    asked: OnNamespace,
    /// The teardown deletes these before the namespace.
    going: BTreeSet<Id>,
}

/// Gives nothing if the Namespace is gone already or must stay.
pub(super) fn to_delete(
    asked: OnNamespace,
    teardown: &Teardown,
    observed: &Observed,
    hazards: &mut Vec<Hazard>,
) -> Result<Option<NamespaceDeletion>, Refusal> {
    let namespace = observed.namespace.clone();
    let Some(live) = observed.namespace_named(&namespace) else { return Ok(None) };
    let deletion =
        NamespaceDeletion { live: live.clone(), asked, going: teardown.deleted().map(|it| it.id()).collect() };
    if let Some(obstacle) = deletion.obstacle(observed) {
        hazards.push(Hazard::KeepsNamespace { namespace, obstacle });
        return Ok(None);
    }

    let contents = deletion.contents(&observed.scan);
    let staying = observed.scan.objects.values().filter(|it| !deletion.going.contains(&it.id()));
    let held: Vec<_> = staying.map(|it| (it.id(), foreign_finalizers(it))).filter(|it| !it.1.is_empty()).collect();
    let workloads: Vec<_> = contents.iter().filter(|id| kinds::is_workload(id)).cloned().collect();
    if !held.is_empty() && !workloads.is_empty() {
        return Err(Refusal::NamespaceWouldHang { namespace, held, workloads });
    }
    hazards.push(Hazard::DeletesNamespace { namespace, contents, held });
    hazards.extend(unless_empty(observed.scan.unreadable.clone(), Hazard::Unreadable));
    Ok(Some(deletion))
}

impl NamespaceDeletion {
    /// A teardown takes time, so the namespace is judged once more by what it holds afterwards.
    pub fn obstacle_after_teardown(&self, observed: &Observed) -> Option<Obstacle> {
        let is_lingering = |id: &&Id| id.is(kinds::POD) && self.going.contains(id);
        let pods: Vec<_> = observed.scan.objects.keys().filter(is_lingering).cloned().collect();
        if pods.is_empty() { self.obstacle(observed) } else { Some(Obstacle::LingeringPods(pods)) }
    }

    fn obstacle(&self, observed: &Observed) -> Option<Obstacle> {
        let (scan, contents) = (&observed.scan, self.contents(&observed.scan));
        let flux_objects: Vec<_> = contents.iter().filter(|id| names::is_flux_group(&id.group)).cloned().collect();
        let must_be_empty = self.asked == OnNamespace::DeleteIfEmpty;
        if !observed.neighbours.is_empty() && !flux_objects.is_empty() {
            Some(Obstacle::NeighboursObjects(flux_objects))
        } else if must_be_empty && !contents.is_empty() {
            Some(Obstacle::Contents(contents))
        } else if !scan.unavailable.is_empty() {
            Some(Obstacle::Unavailable(scan.unavailable.clone()))
        } else if must_be_empty && !scan.unreadable.is_empty() {
            Some(Obstacle::Unreadable(scan.unreadable.clone()))
        } else {
            None
        }
    }

    /// Gives what only the namespace's deletion would delete, less what merely follows from other objects.
    fn contents(&self, scan: &Scan) -> Vec<Id> {
        let uids: BTreeSet<_> = scan.objects.values().map(|live| live.meta("uid")).collect();
        let is_own = |live: &&Live| {
            !self.going.contains(&live.id()) && !self.is_bookkeeping(live, scan) && !follows_its_owners(live, &uids)
        };
        scan.objects.values().filter(is_own).map(|live| live.id()).collect()
    }

    /// Whether Kubernetes or one of Flux's controllers has made the object for its own use.
    fn is_bookkeeping(&self, live: &Object, scan: &Scan) -> bool {
        let name = live.name();
        match live.kind() {
            _ if !kinds::is_built_in(&live.id()) => false,
            "ServiceAccount" => name == "default",
            "ConfigMap" => name == "kube-root-ca.crt",
            "Lease" => names::COMPONENTS.iter().any(|it| name.starts_with(&format!("{it}-leader-election"))),
            "Endpoints" => {
                let service = Id { kind: "Service".into(), ..live.id() };
                self.going.contains(&service) || scan.objects.contains_key(&service)
            }
            _ => false,
        }
    }
}

/// An owner in the same namespace is judged in the object's place. One that has gone takes the object along anyway.
fn follows_its_owners(object: &Object, uids_here: &BTreeSet<&str>) -> bool {
    let owners = array(&object["metadata"]["ownerReferences"]);
    let is_local = |owner: &serde_json::Value| {
        let id = Reference::new(text(&owner["apiVersion"]), text(&owner["kind"]), "", "").id;
        uids_here.contains(text(&owner["uid"]))
            || kinds::is_namespaced(&id) == Some(true)
            || names::is_flux_group(&id.group)
    };
    !owners.is_empty() && owners.iter().all(is_local)
}

/// Gives the finalizers that Kubernetes does not take off itself.
fn foreign_finalizers(object: &Object) -> Vec<String> {
    let is_built_in = |finalizer: &str| {
        let domain = finalizer.split('/').next().unwrap_or_default();
        matches!(finalizer, "orphan" | "foregroundDeletion")
            || domain == "kubernetes.io"
            || domain.ends_with(".kubernetes.io")
    };
    object.finalizers().filter(|finalizer| !is_built_in(finalizer)).map(String::from).collect()
}
