//! What a drain does now. After that the cluster has moved on, and the drain is planned again.

use std::collections::BTreeSet;

use super::{Kept, Stage, bill, going::Going, needs::Needs, order::Order, tree::Tree};
use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::{marks, progress::Draining, step::Release},
    manifest::{Id, Reference, kinds},
};

pub enum Next {
    /// These deployers are suspended first, so that none makes again what is deleted before it.
    Suspend(Vec<Live>),
    Delete(Wave),
    /// Nothing more may be deleted until some of these have gone.
    Wait(Vec<Release>, Vec<Draining>),
    End,
}

#[derive(Default)]
pub struct Wave {
    /// These must outlast a Kustomization of this wave that lists them, so they are protected from pruning first.
    pub protected: Vec<Live>,
    /// The same goes for the Secrets beside each of these Kustomizations. No Secret is written to, so they are taken out
    /// of its inventory instead.
    pub unlisted: Vec<(Live, Vec<Id>)>,
    /// These are deployers, and objects that the drain deletes itself.
    pub deleted: Vec<Live>,
    /// These HelmReleases are deleted while they are suspended, since their objects are to go after Flux.
    pub left_installed: BTreeSet<Id>,
    /// These deployers have to deploy again if the drain is given up.
    pub bypassed: Vec<Reference>,
    /// This is what is on its way out once the deletions are sent.
    pub draining: Vec<Draining>,
}

pub(super) fn find(stage: Stage, tree: &Tree, needs: &Needs, going: &Going, order: &Order, kept: &Kept) -> Next {
    let outlasts_its_deployer = |id: &&Id| kept.contains_key(id) || order.postponed.contains(id);
    let must_be_suspended = |id: &&&Id| {
        let goes_first = |child: &Id| order.taken.contains_key(child) && !going.under_way.contains(child);
        // A sync would put a Secret back into the inventory.
        let is_unlisted = |child: &Id| going.has(id) && child.is(kinds::SECRET) && outlasts_its_deployer(&child);
        let is_running = !tree.live(id).is_terminating() && !marks::is_suspended_by_us(tree.live(id));
        is_running && tree.deployed.below(id).any(|child| goes_first(child) || is_unlisted(child))
    };
    let parents: Vec<_> = tree.deployers.iter().filter(must_be_suspended).map(|id| tree.live(id).clone()).collect();
    if !parents.is_empty() {
        return Next::Suspend(parents);
    }
    let is_due = |is_after_flux: bool| !is_after_flux || stage == Stage::AfterFlux;
    let Some((_, first)) = order.waves.first().filter(|(phase, _)| is_due(phase.is_after_flux)) else {
        return Next::End;
    };

    let mut wave = Wave::default();
    let begun = going.under_way.iter().filter(|id| order.taken.contains_key(*id));
    for id in first.iter().chain(begun).copied().collect::<BTreeSet<_>>() {
        let live = tree.live(id);
        if id.is(names::KUSTOMIZATION) {
            wave.spare(live, tree.deployed.below(id).filter(outlasts_its_deployer).map(|child| tree.live(child)));
        } else if tree.pruned.below(id).any(|child| order.postponed.contains(child)) {
            wave.left_installed.insert(id.clone());
        }
        if !going.under_way.contains(id) {
            wave.deleted.push(live.clone());
            let parents = tree.pruned.above(id).filter(|_| !tree.deployers.contains(id));
            wave.bypassed.extend(parents.map(|parent| tree.live(parent).reference()));
        }
        let lingering = order.taken[id].iter().filter(|it| may_linger(it, tree)).map(|it| tree.live(it).reference());
        wave.draining.push(Draining { deleted: id.clone(), inventory: lingering.collect(), volumes: Vec::new() });
    }
    if !wave.deleted.is_empty() || !wave.protected.is_empty() || !wave.unlisted.is_empty() {
        return Next::Delete(wave);
    }
    let release = |id: &&Id| {
        let operators = needs.operators(id).0.into_keys().filter(|_| bill::needs_release(tree.live(id)));
        Release { live: tree.live(id).clone(), operators: operators.cloned().collect() }
    };
    Next::Wait(going.under_way.iter().map(release).collect(), wave.draining)
}

impl Wave {
    fn spare<'a>(&mut self, kustomization: &Live, children: impl Iterator<Item = &'a Live>) {
        let exposed = children.filter(|live| !live.is_terminating() && !deployed::has_switch(live, names::NEVER_PRUNE));
        let (secrets, others): (Vec<_>, Vec<_>) = exposed.partition(|live| live.is(kinds::SECRET));
        self.protected.extend(others.into_iter().cloned());
        let secrets: Vec<_> = secrets.iter().map(|secret| secret.id()).collect();
        if deployed::inventory_without(kustomization, &secrets).is_some() {
            self.unlisted.push((kustomization.clone(), secrets));
        }
    }
}

/// Whether the object, or something that it owns, may still be there after the deletion that takes it has ended.
fn may_linger(id: &Id, tree: &Tree) -> bool {
    let is_bare_pod = id.is(kinds::POD) && tree.owned.above(id).next().is_none();
    is_bare_pod
        || id.is(kinds::NAMESPACE)
        || id.is(kinds::CRD)
        || tree.live(id).finalizers().next().is_some()
        || tree.owned.below(id).next().is_some()
}
