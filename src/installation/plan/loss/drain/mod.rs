//! What `on_destroy = "drain"` has Flux delete, what it keeps, and which wave comes next.

mod accounts;
mod keep;
mod order;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::Live,
    flux::{self, deployed, names},
    installation::{
        hazard::{Hazard, Reason, unless_empty},
        marks,
        observed::Observed,
        record::{Draining, Record, Volume},
        refusal::Refusal,
    },
    manifest::{Id, array, kinds},
};
use tree::Tree;

pub type Kept = BTreeMap<Id, Reason>;

pub struct Drain {
    /// These Kustomizations and HelmReleases go, one wave after the other.
    pub waves: Vec<Vec<Live>>,
    /// They take these objects along.
    pub deleted: BTreeSet<Id>,
    /// These go whatever we do, with an owner or with a deployer that has been deleted already.
    inevitable: BTreeSet<Id>,
    pub kept: Kept,
    /// This is what to do now. After that the cluster has moved on, and the drain is planned again.
    pub next: Option<Wave>,
}

pub enum Wave {
    /// These parents are suspended first, so that none makes a deleted child again.
    Suspend(Vec<Live>),
    Remove {
        /// These must stay though a Kustomization of this wave lists them, so they are protected from pruning first.
        protected: Vec<Live>,
        deployers: Vec<Live>,
        /// This is what to wait for once the deployers are gone.
        draining: Vec<Draining>,
    },
}

impl Drain {
    /// What an earlier look has said to keep stays, even if its reason has gone.
    pub fn new(record: &Record, observed: &Observed, kept_before: &Kept) -> Result<Self, Refusal> {
        let tree = Tree::new(&observed.scan);
        let mut kept = kept_before.clone();
        kept.retain(|id, _| tree.objects.contains_key(id));
        kept.extend(keep::by_their_own_right(&tree, record, observed));
        // An account that stays may keep its Namespace, and that a HelmRelease, which changes the waves again.
        let waves = loop {
            keep::spread(&tree, &mut kept);
            let going = tree.deployers.keys().filter(|id| !kept.contains_key(id)).cloned().collect();
            let waves = order::waves(&tree, going, &accounts::providers(&tree, observed));
            let mut needed = accounts::outlasting_their_provider(&tree, &waves, observed);
            needed.retain(|id, _| !kept.contains_key(id));
            if needed.is_empty() {
                break waves;
            }
            kept.extend(needed);
        };
        let waves: Vec<Vec<Live>> =
            waves.iter().map(|wave| wave.iter().map(|id| tree.deployers[id].clone()).collect()).collect();
        check_controllers(waves.iter().flatten(), observed)?;

        let deployed = waves.iter().flatten().flat_map(|deployer| tree.children(&deployer.id()));
        let deleted = deployed.filter(|id| !kept.contains_key(id) && !names::deploys_workloads(id)).cloned().collect();
        let next = next_wave(&waves, &tree, &kept);
        Ok(Self { waves, deleted, inevitable: inevitable(&tree), kept, next })
    }

    pub(super) fn hazards(&self, observed: &Observed) -> Vec<Hazard> {
        self.hazards_but_for(&BTreeSet::new(), observed)
    }

    /// These are for a later look, at which it is no use to stop for what goes anyway.
    pub fn avoidable_hazards(&self, observed: &Observed) -> Vec<Hazard> {
        self.hazards_but_for(&self.inevitable, observed)
    }

    fn hazards_but_for(&self, left_out: &BTreeSet<Id>, observed: &Observed) -> Vec<Hazard> {
        let mut deployers: Vec<_> = self.waves.iter().flatten().map(|deployer| deployer.id()).collect();
        deployers.retain(|id| !left_out.contains(id));
        deployers.reverse();
        let kept = self.kept.iter().filter(|(_, reason)| **reason != Reason::PartOfFlux);
        let mut kept: Vec<_> = kept.map(|(id, reason)| (id.clone(), reason.clone())).collect();
        // A long list is cut, so what is kept by its own right comes before what follows from it.
        kept.sort_by_key(|(_, reason)| matches!(reason, Reason::Below(_)));
        let objects = self.deleted.difference(left_out).cloned().collect();
        let unread = [observed.scan.unreadable_names(), observed.scan.unavailable.clone()].concat();
        let hazards = [
            (!deployers.is_empty()).then_some(Hazard::Drains { deployers, objects }),
            unless_empty(kept, Hazard::DrainKeeps),
            unless_empty(unread, Hazard::Unreadable),
        ];
        hazards.into_iter().flatten().collect()
    }
}

fn inevitable(tree: &Tree) -> BTreeSet<Id> {
    let is_deleted = |id: &Id| tree.objects[id].is_terminating();
    let has_owner = |id: &Id| !array(&tree.objects[id]["metadata"]["ownerReferences"]).is_empty();
    let is_inevitable = |id: &&Id| {
        let follows = has_owner(id) || tree.parents(id).any(is_deleted);
        is_deleted(id) || (follows && !names::deploys_workloads(id))
    };
    tree.objects.keys().filter(is_inevitable).cloned().collect()
}

/// Only a running controller can remove what it deployed.
fn check_controllers<'a>(going: impl Iterator<Item = &'a Live>, observed: &Observed) -> Result<(), Refusal> {
    let running = observed.controllers().filter(|it| it["spec"]["replicas"] != 0 && !it.is_terminating());
    let running: Vec<_> = running.filter_map(|it| flux::controller_of(it)).collect();
    for deployer in going {
        let component = if deployer.is(names::KUSTOMIZATION) { names::KUSTOMIZE } else { names::HELM };
        if !running.contains(&component) {
            return Err(Refusal::CannotDrainWithout(component));
        }
    }
    Ok(())
}

fn next_wave(waves: &[Vec<Live>], tree: &Tree, kept: &Kept) -> Option<Wave> {
    let is_running_parent = |it: &&Live| {
        let is_parent =
            tree.children(&it.id()).any(|child| tree.deployers.contains_key(child) && !kept.contains_key(child));
        is_parent && !marks::is_suspended_by_us(it) && !it.is_terminating()
    };
    let parents: Vec<_> = waves.iter().flatten().filter(is_running_parent).cloned().collect();
    if !parents.is_empty() {
        return Some(Wave::Suspend(parents));
    }

    let deployers = waves.first()?.clone();
    let (mut protected, mut draining) = (Vec::new(), Vec::new());
    for deployer in &deployers {
        if deployer.is(names::KUSTOMIZATION) {
            let staying = tree.children(&deployer.id()).filter(|id| kept.contains_key(id)).map(|id| &tree.objects[id]);
            protected.extend(staying.filter(|live| !deployed::has_switch(live, names::NEVER_PRUNE)).cloned());
        }
        let mut inventory = deployed::inventory(deployer);
        inventory.retain(|reference| !kept.contains_key(&reference.id));
        draining.push(Draining { deployer: deployer.id(), inventory, volumes: volumes_near(deployer, tree) });
    }
    Some(Wave::Remove { protected, deployers, draining })
}

/// Gives the volumes that would be deleted with a claim in any namespace that the deployer reaches into. A claim may
/// go with its Namespace or its StatefulSet, so which of them do is known only afterwards.
fn volumes_near(deployer: &Live, tree: &Tree) -> Vec<Volume> {
    let namespace_of = |id: &Id| if id.is(kinds::NAMESPACE) { id.name.clone() } else { id.namespace.clone() };
    let namespaces: BTreeSet<_> = tree.children(&deployer.id()).map(namespace_of).collect();
    tree.volumes.iter().filter(|volume| namespaces.contains(&volume.claim.namespace)).cloned().collect()
}
