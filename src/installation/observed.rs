//! What was seen on a cluster and in Git, as plain data. It is all that the planner knows of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::Value;

use super::{
    inventory::{self, Inventory},
    marks,
    record::{Entry, Record, Seen},
};
use crate::{
    cluster::{Address, Live, Resource},
    flux::{self, contents::Contents, guard, names},
    git::Edits,
    manifest::{Id, Object, Reference, kinds, kinds::Kind},
};

#[derive(Default)]
pub(super) struct Observed {
    /// This is the identity of the cluster that answered.
    pub cluster: String,
    /// This is the installation's namespace.
    pub namespace: String,
    /// These are all that was asked for or recorded and exists, with what else may be part of Flux, and with the
    /// Namespaces, Secrets, sources and parents that those refer to.
    pub objects: BTreeMap<Id, Live>,
    /// Flux also runs in these namespaces. Each has the whole Deployments of its controllers.
    pub neighbours: BTreeMap<String, Vec<Object>>,
    pub operator: Operator,
    /// We may not read the admission policy that guards the Namespace, so it may well be there.
    pub is_guard_unreadable: bool,
    /// This is the minor release of Kubernetes 1, which is asked only for an install, and which a gateway may not tell.
    pub kubernetes_minor: Option<u64>,
    /// This is where each object that is asked for goes. One whose kind is unknown is missing.
    pub addresses: BTreeMap<Id, Address>,
    /// This is what the dry runs of changes have met, where that bears on a recreation.
    pub dry_runs: BTreeMap<Id, DryRun>,
    /// These objects set these fields, which an older CRD lacks.
    pub lost_fields: BTreeSet<(Id, String)>,
    /// Flux is given these objects in an API version that the new CRDs do not serve.
    pub outdated: Vec<Outdated>,
    /// Each CRD that may go has this many objects, by the CRD's name. One that we may not list is missing.
    pub counts: BTreeMap<String, u64>,
    /// This is filled only for a drain, and where the namespace is to be deleted.
    pub scan: Scan,
    /// These are on the objects of Flux's CRDs that may go, as the first look found them.
    pub others_finalizers: Vec<OthersFinalizer>,
    /// The cluster has no Kustomization and no HelmRelease. Only a prerequisite asks.
    pub has_no_deployers: bool,
    /// Only a prerequisite asks this too.
    pub has_no_nodes: bool,
    /// This is there only for a resource that has files.
    pub git: Option<Git>,
    /// Another run holds a Lease that ours needs, or was killed while it did. A plan does not ask.
    pub is_anothers_turn: bool,
    /// This much time had passed since the run began.
    pub time: Duration,
}

#[derive(Clone)]
pub struct Outdated {
    pub reference: Reference,
    /// This is the Kustomization, the HelmRelease or the argument that gives it.
    pub given_by: String,
    /// An inventory says what is given now. A field manager may remember a version that a chart has since given up.
    pub is_certain: bool,
}

/// A finalizer that is not Flux's, on objects of one of Flux's CRDs.
#[derive(Clone)]
pub struct OthersFinalizer {
    pub name: String,
    pub crd: String,
    pub number: u64,
    /// These are the first few objects that have it.
    pub examples: Vec<Id>,
}

#[derive(Default)]
pub(super) struct Git {
    /// This is the commit that was read. An empty repository has none.
    pub commit: Option<String>,
    /// This would put the wanted files there. There is none if the branch has them.
    pub writing: Option<Rewrite>,
    /// This would take out the former files, if they are there and in another folder.
    pub removal: Option<Rewrite>,
    /// The objects were built from these files, which are no longer as they were then.
    pub changed_inputs: Vec<String>,
}

/// Edits to the files of one folder, and what Flux builds of it without and with them.
#[derive(Default)]
pub(super) struct Rewrite {
    pub edits: Edits,
    pub before: Contents,
    /// It would build this now, if `kustomization.yaml` were as the last apply wrote it.
    pub as_last_written: Contents,
    pub after: Contents,
    /// These are the fields of the `kustomization.yaml` in Git. Without one, Flux takes whatever files the folder has.
    pub kustomization: Option<Value>,
    /// Where the folder cannot be built, its files are only read.
    pub is_built: bool,
    /// The sync's file and `kustomization.yaml` are as this provider committed them, whether or not a record knows that.
    pub is_sealed: bool,
}

#[derive(PartialEq)]
pub(super) enum DryRun {
    /// It has the API server's error.
    MetImmutableField(String),
    Forbidden,
}

/// Where the Flux Operator manages a Flux.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Operator {
    #[default]
    Nowhere,
    InAnotherNamespace,
    Here,
}

/// What a look through every kind of object has found.
#[derive(Default)]
pub(super) struct Scan {
    pub objects: BTreeMap<Id, Live>,
    /// We may not list these resources.
    pub unreadable: Vec<Resource>,
    /// These resources and API versions fail for everyone, as that of a metrics server which is down does.
    pub unavailable: Vec<String>,
}

impl Scan {
    pub(super) fn unreadable_names(&self) -> Vec<String> {
        self.unreadable.iter().map(Resource::to_string).collect()
    }
}

impl Observed {
    pub(super) fn add(&mut self, found: impl IntoIterator<Item = Live>) {
        self.objects.extend(found.into_iter().map(|live| (live.id(), live)));
    }

    /// Forgets the Deployments, ReplicaSets and pods of our namespace, which are about to be listed again.
    pub(super) fn forget_workloads(&mut self) {
        let is_workload = |id: &Id| id.is(kinds::DEPLOYMENT) || id.is(kinds::REPLICA_SET) || id.is(kinds::POD);
        self.objects.retain(|id, _| !(is_workload(id) && id.namespace == self.namespace));
    }

    pub(super) fn forget_inventory(&mut self) {
        self.objects.remove(&inventory::address(&self.namespace).id());
    }

    /// Takes out what a look at Flux alone does not read again, and forgets the rest.
    pub(super) fn kept_beside_flux(&mut self, record: &Record) -> Self {
        let Self { mut objects, mut counts, scan, others_finalizers, .. } = std::mem::take(self);
        objects.retain(|id, _| record.is_users_built_in(id));
        counts.retain(|crd, _| crd.split_once('.').is_some_and(|(_, group)| names::is_flux_group(group)));
        Self { objects, counts, scan, others_finalizers, ..Self::default() }
    }

    pub(super) fn restore(&mut self, kept: Self) {
        self.objects.extend(kept.objects);
        self.counts.extend(kept.counts);
        (self.scan, self.others_finalizers) = (kept.scan, kept.others_finalizers);
    }

    /// Only a cluster knows the scope of a custom kind, so `id` may lack its namespace or have one too many.
    pub(super) fn live(&self, id: &Id) -> Option<&Live> {
        let other_namespace = if id.namespace.is_empty() { self.namespace.as_str() } else { "" };
        self.objects.get(id).or_else(|| self.objects.get(&Id { namespace: other_namespace.to_owned(), ..id.clone() }))
    }

    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Live> {
        Id::of_kind(&self.objects, kind, None)
    }

    pub(super) fn namespace_named(&self, name: &str) -> Option<&Live> {
        self.objects.get(&Reference::new("v1", "Namespace", "", name).id)
    }

    pub(super) fn flux_crds(&self) -> impl Iterator<Item = &Live> {
        self.of_kind(kinds::CRD).filter(|crd| names::is_flux_crd(&crd.id()))
    }

    /// Leaves out those that are seen only because a drain has shielded them, whose API may well be down.
    pub(super) fn crds_at_stake(&self) -> impl Iterator<Item = &Live> {
        let is_users = |crd: &Live| !names::is_flux_crd(&crd.id()) && marks::owner(crd).is_none();
        self.of_kind(kinds::CRD).filter(move |crd| !(marks::is_protected_by_us(crd) && is_users(crd)))
    }

    /// Gives the Deployments of Flux's controllers in our namespace, whoever made them.
    pub(super) fn controllers(&self) -> impl Iterator<Item = &Live> {
        let here = Id::of_kind(&self.objects, kinds::DEPLOYMENT, Some(&self.namespace));
        here.filter(|live| flux::controller_of(live).is_some())
    }

    /// Whether the object is the Deployment of a controller of ours or of a neighbour's.
    pub(super) fn runs_flux(&self, id: &Id) -> bool {
        let ours = self.controllers().map(|live| &live.object);
        let is_it = |it: &Object| it.name() == id.name && it.namespace() == id.namespace;
        id.is(kinds::DEPLOYMENT) && ours.chain(self.neighbours.values().flatten()).any(is_it)
    }

    /// Whether the object has the labels and the name of an account, role or the like of the Flux in our namespace.
    pub(super) fn looks_like_support(&self, live: &Object) -> bool {
        if !kinds::is_support(&live.id()) {
            return false;
        }
        let controllers: Vec<_> = self.controllers().map(|controller| controller.name()).collect();
        flux::is_support(live, &self.namespace, &controllers)
    }

    /// Gives the source that a Kustomization refers to.
    pub(super) fn source_of(&self, kustomization: &Object) -> Option<&Live> {
        self.live(&names::source_of(kustomization)?.id)
    }

    /// Gives the Secret that holds the inventory, whoever wrote it.
    pub(super) fn inventory_secret(&self) -> Option<&Live> {
        self.objects.get(&inventory::address(&self.namespace).id())
    }

    /// Whether the object is the admission policy that guards the Namespace, or its binding, whichever resource made it.
    pub(super) fn is_guard(&self, live: &Object) -> bool {
        kinds::is_admission_policy(&live.id())
            && live.name() == guard::policy_name(&self.namespace)
            && marks::owner(live).is_some()
    }

    pub(super) fn is_inventory(&self, live: &Object) -> bool {
        live.id() == inventory::address(&self.namespace).id()
    }

    /// Gives the inventory if this very resource wrote it, and an empty one otherwise.
    pub(super) fn inventory_of(&self, record: &Record) -> Inventory {
        let ours = self.inventory_secret().filter(|secret| marks::owner(secret) == Some(&record.owner));
        ours.map(|secret| Inventory::in_secret(secret)).unwrap_or_default()
    }

    /// Gives the record with all that a killed run did and had no time to record.
    pub(super) fn recover(&self, record: &Record) -> Record {
        let (mut record, Inventory { objects, drain }) = (record.clone(), self.inventory_of(record));
        for item in objects {
            let live = self.live(&item.reference.id);
            if live.is_some_and(|live| marks::is_applied_by(live, &record.owner) && record.entry_of(live).is_none()) {
                record.put(Entry { is_pending: true, ..Entry::unapplied(item.reference, item.role, Seen::Drifted) });
            }
        }
        record.drain.add(drain);
        record
    }
}
