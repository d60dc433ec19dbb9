//! What the removal of Flux deletes, or that of what an update no longer asks for. It deletes these, and nothing else:
//!
//! - Flux's controllers in our namespace, whoever made them, with their ReplicaSets, pods and accounts;
//! - Flux's CRDs, and so every Flux object, unless `keep_crds` is set or another Flux shares them;
//! - the finalizers that would hold Flux's objects, the inventory, and the Namespace's guard;
//! - every object that is ours, which is one that has our mark or that an import recorded, unless it is a Namespace or
//!   `spare` keeps it. The mark of a takeover that stopped before it reached a controller counts as ours.

use std::collections::BTreeSet;

use super::{
    controllers::{self, Stopping},
    extent::Extent,
    spare,
};
use crate::{
    cluster::Live,
    flux::{self, Options, names, storage},
    installation::{
        hazard::{Count, Hazard, Spared, unless_empty},
        intent::Intent,
        marks,
        observed::{Observed, OthersFinalizer},
        ownership::{self, Owner},
        record::Record,
        step::Finalizers,
    },
    manifest::{
        Id, Object, Role,
        kinds::{self, Crd},
    },
};

/// The parts are in the order in which they go.
#[derive(Default)]
pub struct Teardown {
    /// These are our own admission policies, which could refuse the rest.
    pub policies: Vec<Live>,
    pub controllers: Stopping,
    /// These are the controllers' accounts, roles, Services, network policies and quota, and the Namespace's guard.
    pub rights: Vec<Live>,
    pub finalizers: Finalizers,
    /// These are Flux's, and take all their objects along.
    pub crds: Vec<Live>,
    /// These would hold those CRDs for ever, so they are removed if their owners do not do that in time.
    pub others_finalizers: Vec<OthersFinalizer>,
    /// These are whatever else is ours.
    pub leftovers: Vec<Leftover>,
    /// The inventory lists the rest until they are gone.
    pub inventory: Option<Live>,
    /// These stay, with a warning: they are recorded or look like Flux's, but are not ours.
    pub not_ours: Vec<Id>,
    /// These are ours, and stay all the same.
    pub spared: Vec<(Id, Spared)>,
}

pub struct Leftover {
    pub live: Live,
    /// It is suspended first and has Flux's finalizer taken off, so that no running Flux deletes what it deployed.
    pub keeps_its_workloads: bool,
}

enum Fate {
    Stays,
    StaysWithWarning,
    IsSpared(Spared),
    /// It is a controller, one of Flux's CRDs, or an object of such a CRD. Those have been chosen already.
    GoesWithFlux,
    GoesAsPolicy,
    GoesAsRight,
    GoesAsLeftover {
        keeps_its_workloads: bool,
    },
    GoesAsInventory,
}

impl Teardown {
    /// The candidates are `observed.objects`: all that is recorded, Flux's CRDs, the Deployments, ReplicaSets and pods of
    /// our namespace, and the accounts, roles and the like that have Flux's label or our mark.
    pub fn new(extent: &Extent, intent: Intent, record: &Record, observed: &Observed) -> Self {
        let mut teardown = Self::of_flux(extent, record, observed);
        for live in observed.objects.values().filter(|live| extent.covers(live, record)) {
            match teardown.fate(live, extent, intent, record, observed) {
                Fate::Stays | Fate::GoesWithFlux => {}
                Fate::StaysWithWarning => teardown.not_ours.push(live.id()),
                Fate::IsSpared(reason) => teardown.spared.push((live.id(), reason)),
                Fate::GoesAsPolicy => teardown.policies.push(live.clone()),
                Fate::GoesAsRight => teardown.rights.push(live.clone()),
                Fate::GoesAsLeftover { keeps_its_workloads } => {
                    teardown.leftovers.push(Leftover { live: live.clone(), keeps_its_workloads });
                }
                Fate::GoesAsInventory => teardown.inventory = Some(live.clone()),
            }
        }
        teardown.spare_crds_in_use(observed);
        teardown
    }

    /// Chooses only the controllers, the finalizers and Flux's CRDs.
    fn of_flux(extent: &Extent, record: &Record, observed: &Observed) -> Self {
        let controllers = controllers::to_stop(observed, record, extent, &BTreeSet::new());
        // An update stops no controller that it does not know of, so it must leave that one its CRD and its finalizers.
        let is_released = |crd: &&Live| extent.covers(crd, record) && !controllers.leaves_pruner_of(crd, observed);
        let released: Vec<_> = observed.flux_crds().filter(is_released).cloned().collect();
        let crds_stay = matches!(extent, Extent::AllButCrds) || !observed.neighbours.is_empty();
        let crds = if crds_stay { Vec::new() } else { released.clone() };
        let mut others_finalizers = observed.others_finalizers.clone();
        others_finalizers.retain(|finalizer| crds.iter().any(|crd| crd.name() == finalizer.crd));
        let finalizers = Finalizers {
            of_crds: released,
            only_in: observed.neighbours.values().any(|it| may_watch_everywhere(it)).then(|| record.namespace.clone()),
            never_in: observed.neighbours.keys().cloned().collect(),
        };
        Self { controllers, finalizers, crds, others_finalizers, ..Self::default() }
    }

    fn fate(&self, live: &Live, extent: &Extent, intent: Intent, record: &Record, observed: &Observed) -> Fate {
        let (id, role) = (live.id(), record.entry_of(live).map(|entry| entry.role));
        if self.controllers.includes(live) || self.crds.iter().any(|crd| crd.id() == id || live.is_defined_by(crd)) {
            return Fate::GoesWithFlux;
        }
        if id.is(kinds::NAMESPACE) || names::is_flux_crd(&id) {
            return Fate::Stays;
        }
        if observed.is_inventory(live) && marks::owner(live).is_some() {
            return Fate::GoesAsInventory;
        }
        // The guard is needed for as long as a controller could prune the Namespace.
        let is_controllers_account = observed.looks_like_support(live) && self.controllers.run_as(live);
        if is_controllers_account || observed.is_guard(live) {
            return Fate::GoesAsRight;
        }

        // Whatever else goes must be ours.
        match ownership::owner_of(live, record) {
            Owner::Us => {}
            Owner::Shared => return Fate::Stays,
            // It keeps the mark of a lost state, since nothing is written to what Flux has taken over.
            _ if record.entry_of(live).is_some_and(|entry| entry.is_handed_over) => {
                return Fate::IsSpared(Spared::DeployedByFlux);
            }
            Owner::OtherResource | Owner::Stranger => {
                let seems_ours = role.is_some() || observed.looks_like_support(live);
                return if seems_ours { Fate::StaysWithWarning } else { Fate::Stays };
            }
        }
        if let Some(reason) = role.and_then(|role| spare::reason(live, role, extent, intent, record)) {
            Fate::IsSpared(reason)
        } else if kinds::is_admission_policy(&id) {
            Fate::GoesAsPolicy
        } else if kinds::is_support(&id) && role == Some(Role::Flux) {
            Fate::GoesAsRight
        } else {
            let keeps_its_workloads = names::is_flux_group(&id.group) && !extent.is_meant_to_take_workloads(role);
            Fate::GoesAsLeftover { keeps_its_workloads }
        }
    }

    fn spare_crds_in_use(&mut self, observed: &Observed) {
        let going = |crd: &Live| self.deleted().filter(|live| live.is_defined_by(crd)).count();
        let in_use = self.own_crds().filter(|crd| spare::is_in_use(crd, going(crd), observed));
        let in_use: Vec<_> = in_use.map(|crd| crd.id()).collect();
        self.leftovers.retain(|leftover| !in_use.contains(&leftover.live.id()));
        self.spared.extend(in_use.into_iter().map(|id| (id, Spared::InUse)));
    }

    /// Gives the objects for which the teardown sends a deletion. Those that go with a CRD are not among them.
    pub fn deleted(&self) -> impl Iterator<Item = &Live> {
        let leftovers = self.leftovers.iter().map(|leftover| &leftover.live);
        let first = self.policies.iter().chain(self.controllers.all()).chain(&self.rights);
        first.chain(&self.crds).chain(leftovers).chain(&self.inventory)
    }

    /// Gives what goes with the CRDs, be they Flux's or of `manifests`.
    pub(super) fn going_with_crds(&self, observed: &Observed) -> Vec<Count> {
        counts(self.crds.iter().chain(self.own_crds()), observed)
    }

    /// Gives what is deleted that runs, or that holds data or an address.
    pub(super) fn workloads(&self) -> Vec<Id> {
        // A rendered file may bring a Deployment of its own, which is stopped together with the controllers.
        let beside_flux = self.controllers.other_deployments.iter().filter(|it| flux::controller_of(it).is_none());
        let mut ids: Vec<_> = beside_flux.map(|live| live.id()).collect();
        for Leftover { live, keeps_its_workloads } in &self.leftovers {
            let id = live.id();
            let takes_workloads = names::deploys_workloads(&id) && !keeps_its_workloads;
            let is_volume = id.kind.starts_with("PersistentVolume") && !storage::is_cache(live);
            let holds_data = is_volume || live["spec"]["type"] == "LoadBalancer";
            // Only its operator knows what a custom object stands for, and that may be a database.
            let is_operators = !kinds::is_built_in(&id) && !names::is_flux_group(&id.group);
            if takes_workloads || holds_data || is_operators || kinds::is_workload(&id) {
                ids.push(id);
            }
        }
        ids
    }

    pub(super) fn secrets(&self) -> Vec<Id> {
        self.leftovers.iter().map(|leftover| leftover.live.id()).filter(|id| id.is(kinds::SECRET)).collect()
    }

    /// Gives our objects of Flux's kinds whose CRDs stay, and which are therefore not counted with those.
    pub(super) fn own_flux_objects(&self) -> Vec<Id> {
        self.leftovers.iter().filter(|it| it.keeps_its_workloads).map(|it| it.live.id()).collect()
    }

    /// Gives the hazards that are worded alike for a destroy and for an update.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Hazard> {
        let hazards = [
            unless_empty(self.others_finalizers.clone(), Hazard::RemovesFinalizers),
            unless_empty(self.not_ours.clone(), Hazard::NotOurs),
            unless_empty(self.spared.clone(), Hazard::Spares),
        ];
        hazards.into_iter().flatten()
    }

    fn own_crds(&self) -> impl Iterator<Item = &Live> {
        self.leftovers.iter().map(|leftover| &leftover.live).filter(|live| live.is(kinds::CRD))
    }
}

/// Gives a count for each of these CRDs that has, or may have, objects.
pub(super) fn counts<'a>(crds: impl Iterator<Item = &'a Live>, observed: &Observed) -> Vec<Count> {
    let count =
        |crd: &Live| Count { kind: Crd(crd).kind().to_owned(), number: observed.counts.get(crd.name()).copied() };
    crds.map(count).filter(|count| count.number != Some(0)).collect()
}

fn may_watch_everywhere(controllers: &[Object]) -> bool {
    match Options::infer(controllers) {
        Some((options, _)) => options.watch_all_namespaces,
        // Only its pods are left, so there is no telling.
        None => true,
    }
}
