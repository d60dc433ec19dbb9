//! Whether `flux_bootstrap_git` may delete its namespace, and what goes with it.

use std::collections::BTreeSet;

use super::teardown::Teardown;
use crate::{
    cluster::Live,
    flux::names,
    installation::{
        goal::OnNamespace,
        hazard::{Hazard, Obstacle, unless_empty},
        observed::{Observed, Scan},
        refusal::Refusal,
    },
    manifest::{Id, Object, Reference, array, kinds, text},
};

pub struct NamespaceDeletion {
    pub live: Live,
    asked: OnNamespace,
    /// The teardown deletes these before the namespace.
    going: BTreeSet<Id>,
}

impl NamespaceDeletion {
    /// Gives nothing if the Namespace is to be kept, or is gone already.
    pub(super) fn new(asked: OnNamespace, teardown: &Teardown, observed: &Observed) -> Option<Self> {
        if asked == OnNamespace::Keep {
            return None;
        }
        let live = observed.namespace_named(&observed.namespace)?.clone();
        Some(Self { live, asked, going: teardown.deleted().map(|it| it.id()).collect() })
    }

    /// Says whether the namespace goes, and what the user is told of that.
    pub(super) fn judge(&self, observed: &Observed) -> Result<(bool, Vec<Hazard>), Refusal> {
        let namespace = observed.namespace.clone();
        if let Some(obstacle) = self.obstacle(observed) {
            return Ok((false, vec![Hazard::KeepsNamespace { namespace, obstacle }]));
        }
        let contents = self.contents(&observed.scan);
        let staying = observed.scan.objects.values().filter(|it| !self.going.contains(&it.id()));
        let held: Vec<_> = staying.map(|it| (it.id(), foreign_finalizers(it))).filter(|it| !it.1.is_empty()).collect();
        let workloads: Vec<_> = contents.iter().filter(|id| kinds::is_workload(id)).cloned().collect();
        if !held.is_empty() && !workloads.is_empty() {
            return Err(Refusal::NamespaceWouldHang { namespace, held, workloads });
        }
        let mut hazards = vec![Hazard::DeletesNamespace { namespace, contents, held }];
        hazards.extend(unless_empty(observed.scan.unreadable_names(), Hazard::Unreadable));
        Ok((true, hazards))
    }

    /// A teardown takes time, so the namespace is judged once more by what it holds afterwards.
    pub fn judge_after_teardown(&self, observed: &Observed) -> Result<(bool, Vec<Hazard>), Refusal> {
        let is_lingering = |id: &&Id| id.is(kinds::POD) && self.going.contains(id);
        let pods: Vec<_> = observed.scan.objects.keys().filter(is_lingering).cloned().collect();
        if pods.is_empty() {
            return self.judge(observed);
        }
        let (namespace, obstacle) = (observed.namespace.clone(), Obstacle::LingeringPods(pods));
        Ok((false, vec![Hazard::KeepsNamespace { namespace, obstacle }]))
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
            Some(Obstacle::Unreadable(scan.unreadable_names()))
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

/// Whoever destroys Flux in order to free its namespace must hear if that was not enough.
pub fn still_held(observed: &Observed) -> Vec<Hazard> {
    let held = observed.scan.objects.values().map(|it| (it.id(), foreign_finalizers(it))).filter(|it| !it.1.is_empty());
    Vec::from_iter(unless_empty(held.collect(), Hazard::NamespaceStillHeld))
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
