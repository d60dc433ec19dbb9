//! Which Deployments, ReplicaSets and pods a teardown stops. It is asked anew each time that the cluster is looked at.

use std::collections::BTreeSet;

use super::extent::Extent;
use crate::{
    cluster::Live,
    flux::{self, names},
    installation::{
        observed::Observed,
        ownership::{self, Owner},
        record::Record,
    },
    manifest::{Id, Object, array, kinds, text},
};

/// Each of these CRDs has the component that answers the deletion of its objects by deleting workloads.
pub const PRUNERS: [(&str, &str); 2] =
    [("kustomizations.kustomize.toolkit.fluxcd.io", names::KUSTOMIZE), (names::HELM_RELEASES_CRD, names::HELM)];

#[derive(Default)]
pub struct Stopping {
    /// These run kustomize-controller. They go first, since it could apply the others again.
    pub appliers: Vec<Live>,
    pub other_deployments: Vec<Live>,
    pub replica_sets: Vec<Live>,
    pub pods: Vec<Live>,
}

/// `deleted` has the UIDs of what earlier looks chose, since a pod outlives the owners that link it to a Deployment.
pub fn to_stop(observed: &Observed, record: &Record, extent: &Extent, deleted: &BTreeSet<String>) -> Stopping {
    let of_kind = |kind| Id::of_kind(&observed.objects, kind, Some(&record.namespace));
    let is_our_controller = |live: &Live| {
        let is_recorded = record.entry_of(live).is_some_and(|entry| entry.is_controller());
        is_recorded && ownership::owner_of(live, record) == Owner::Us && extent.covers(live, record)
    };
    let deployments =
        of_kind(kinds::DEPLOYMENT).filter(|it| is_our_controller(it) || runs_going_controller(it, extent));
    let (appliers, other_deployments) =
        deployments.cloned().partition(|it| flux::controller_of(it) == Some(names::KUSTOMIZE));
    let mut stopping = Stopping { appliers, other_deployments, ..Stopping::default() };

    let goes = |live: &&Live, owners: &BTreeSet<String>| {
        let is_owned = array(&live["metadata"]["ownerReferences"]).iter().any(|it| owners.contains(text(&it["uid"])));
        is_owned || runs_going_controller(live, extent)
    };
    let owners = deleted | &stopping.uids();
    stopping.replica_sets = of_kind(kinds::REPLICA_SET).filter(|it| goes(it, &owners)).cloned().collect();
    let owners = deleted | &stopping.uids();
    stopping.pods = of_kind(kinds::POD).filter(|it| goes(it, &owners)).cloned().collect();
    stopping
}

fn runs_going_controller(workload: &Object, extent: &Extent) -> bool {
    flux::controller_of(workload).is_some_and(|component| extent.stops(component))
}

impl Stopping {
    pub fn all(&self) -> impl Iterator<Item = &Live> {
        self.appliers.iter().chain(&self.other_deployments).chain(&self.replica_sets).chain(&self.pods)
    }

    /// Whether any of them has not been deleted yet, or has come back.
    pub fn is_standing(&self) -> bool {
        self.all().any(|live| !live.is_terminating())
    }

    pub fn uids(&self) -> BTreeSet<String> {
        self.all().map(|live| live.meta("uid").to_owned()).collect()
    }

    pub(super) fn includes(&self, live: &Object) -> bool {
        self.all().any(|it| it.kind() == live.kind() && it.name() == live.name() && it.namespace() == live.namespace())
    }

    /// Whether a controller that is not among them would prune for the objects of this CRD.
    pub(super) fn leaves_pruner_of(&self, crd: &Object, observed: &Observed) -> bool {
        let running = observed.controllers().filter(|live| !self.includes(live));
        running.filter_map(|live| flux::controller_of(live)).any(|component| PRUNERS.contains(&(crd.name(), component)))
    }

    /// Whether any of them runs as this ServiceAccount.
    pub(super) fn run_as(&self, account: &Object) -> bool {
        let runs_as = |it: &Live| {
            let pod = if it.is(kinds::POD) { &it["spec"] } else { &it["spec"]["template"]["spec"] };
            pod["serviceAccountName"] == account.name() && it.namespace() == account.namespace()
        };
        account.is(kinds::SERVICE_ACCOUNT) && self.all().any(runs_as)
    }
}
