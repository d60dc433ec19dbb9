//! What each object needs in order to go, and in order to work. The order of a drain, and all that it keeps for the sake of
//! something else, follow from these two.

use std::collections::BTreeMap;

use super::{
    Survey, bill,
    going::Going,
    hooks::{self, Hook},
    mentions::Mentions,
    rights::Rights,
    tree::{Tree, owners_named_by},
    workloads::{Workload, Workloads},
};
use crate::{
    cluster::resource::ACCOUNTS,
    flux::{self, deployed},
    installation::observed::Observed,
    manifest::{Id, kinds},
};

/// Where needs contradict one another, the weaker gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    /// It is tidier so, but it is no reason for the drain to delete an object itself, or to keep one.
    Courtesy,
    /// `dependsOn` says so.
    Declared,
    Guess,
    Likely,
    /// If this need is not met, the object cannot go.
    Certain,
}
use Strength::{Certain, Courtesy, Guess, Likely};

#[derive(Default)]
pub(super) struct Needed<'a>(pub BTreeMap<&'a Id, Strength>);

pub(super) struct Needs<'a, 't> {
    tree: &'t Tree<'a>,
    observed: &'t Observed,
    pub workloads: &'t Workloads<'a>,
    pub hooks: Vec<Hook<'a>>,
    pub network: Vec<&'a Id>,
    rights: Rights<'a, 't>,
    mentions: Mentions<'a>,
}

impl<'a> Needed<'a> {
    pub(super) fn add(&mut self, ids: impl IntoIterator<Item = &'a Id>, strength: Strength) {
        for id in ids {
            let known = self.0.entry(id).or_insert(strength);
            *known = strength.max(*known);
        }
    }

    /// Leaves out what is only a courtesy.
    pub(super) fn in_earnest(self) -> impl Iterator<Item = &'a Id> {
        self.0.into_iter().filter(|(_, strength)| *strength >= Guess).map(|(id, _)| id)
    }
}

impl<'a, 't> Needs<'a, 't> {
    pub(super) fn new(survey: &Survey<'t>, tree: &'t Tree<'a>, workloads: &'t Workloads<'a>) -> Self {
        let observed = survey.observed;
        // Flux's controllers may update everything, and release nothing but Flux's own objects.
        let may_operate = workloads.all().filter(|it| !it.has_finished() && !observed.runs_flux(it.id));
        Self {
            tree,
            observed,
            workloads,
            hooks: hooks::all(tree, workloads),
            network: workloads.all().filter(|it| it.is_network()).map(|it| it.id).collect(),
            rights: Rights::new(tree, may_operate, &observed.scan.unreadable),
            mentions: Mentions::new(tree),
        }
    }

    /// Gives what must still be there, and work, until the object has gone.
    pub(super) fn to_go(&self, id: &'a Id) -> Needed<'a> {
        let (tree, live) = (self.tree, self.tree.live(id));
        let is_held = bill::needs_release(live);
        let mut needed = if is_held { self.to_be_operated(id) } else { Needed::default() };
        needed.add(tree.held.above(id).chain(tree.owned.above(id)), Courtesy);
        needed.add(self.hooks.iter().filter(|it| it.sees(&["DELETE"], live)).map(|it| it.id), Courtesy);
        if !is_held && !kinds::is_built_in(id) {
            needed.add(self.operators(id).0.into_keys(), Courtesy);
            // A class or a provider's settings often keep their finalizer for as long as anything refers to them.
            let mentioned = self.mentions.by(id, &live["spec"]).into_iter();
            needed.add(mentioned.filter(|it| bill::needs_release(tree.live(it))), Guess);
            // The garbage collector cannot tell that an owner is gone once its kind is.
            if tree.owned.below(id).next().is_some() {
                needed.add(tree.held.above(id).filter(|it| it.is(kinds::CRD)), Likely);
            }
        }
        // The garbage collector may also lag behind an owner that has gone already.
        if tree.is_abandoned(id) && !live.is_terminating() {
            for (owner, _) in owners_named_by(live) {
                needed.add(tree.crds_of_group(&owner.group), Likely);
            }
        }
        if let Some(workload) = self.workloads.get(id) {
            needed.add(workload.claims(tree), Certain);
            needed.add(workload.drivers().flat_map(|name| self.driver(name)), Likely);
            needed.add(self.network_of(workload), Likely);
            needed.add(workload.nodes(tree), Guess);
        }
        if id.is(kinds::NODE) {
            needed.add(self.network.iter().copied(), Likely);
        }
        if tree.deployers.contains(id) {
            needed.add(self.impersonated_by(id).into_iter().chain(tree.held.above(id)), Likely);
        }
        needed.add(self.servers_of(id), Likely);
        needed
    }

    /// Gives what an operator needs to look after the object, beginning with the operator itself.
    pub(super) fn to_be_operated(&self, id: &'a Id) -> Needed<'a> {
        let (tree, live) = (self.tree, self.tree.live(id));
        let mut needed = self.operators(id);
        let is_operators = |hook: &Hook| hook.servers.iter().any(|server| needed.0.contains_key(server));
        let hooks = self.hooks.iter().filter(|it| is_operators(it) || it.sees(&["UPDATE", "DELETE"], live));
        needed.add(hooks.map(|it| it.id).collect::<Vec<_>>(), Likely);
        needed.add(self.mentions.by(id, &live["spec"]), Guess);
        needed.add(live["spec"]["csi"]["driver"].as_str().into_iter().flat_map(|name| self.driver(name)), Likely);
        if !kinds::is_built_in(id) {
            // An operator does not start without each of its CRDs, and may have to make a Job beside the object.
            needed.add(tree.crds_of_group(&id.group).chain(tree.held.above(id)), Likely);
        }
        needed
    }

    /// Gives every workload that may be the one to release the object.
    pub(super) fn operators(&self, id: &Id) -> Needed<'a> {
        let (tree, live) = (self.tree, self.tree.live(id));
        let (updaters, mut needed) = (self.rights.updaters(live), Needed::default());
        needed.add(updaters.specific, Certain);
        // Most clouds have kinds and controllers of their own, and for those not every administrator is to stay.
        // The labels still tell once an earlier wave has deleted the CRD's deployer.
        let is_from_flux = |crd: &Id| crd.is(kinds::CRD) && deployed::parents(tree.live(crd)).next().is_some();
        let may_be_general = kinds::is_built_in(id) || tree.held.above(id).any(is_from_flux);
        if bill::needs_release(live) && (may_be_general || !updaters.is_anyone_specific) {
            needed.add(updaters.general, if updaters.is_anyone_specific { Guess } else { Certain });
        }
        // A claim and its volume cannot go while a pod has them, so it is never that pod which releases them.
        let is_this_claim = |claim: &Id| claim == id || tree.owned.above(id).any(|it| it == claim);
        let mounts_it = |it: &Workload<'a>| it.claims(tree).into_iter().any(is_this_claim);
        if id.is(kinds::CLAIM) || id.is(kinds::VOLUME) {
            needed.0.retain(|operator, _| !self.workloads.get(operator).is_some_and(mounts_it));
        }
        needed
    }

    /// Gives what the object needs for as long as something else needs it.
    pub(super) fn to_work(&self, id: &'a Id, going: &Going<'a>) -> Needed<'a> {
        let (tree, mut needed) = (self.tree, Needed::default());
        needed.add(tree.held.above(id).chain(tree.owned.above(id)), Certain);
        needed.add(self.servers_of(id), Likely);
        if let Some(workload) = self.workloads.get(id) {
            needed.add(self.rights.of_account(&workload.account()), Likely);
            needed.add(workload.settings(tree).into_iter().chain(self.network_of(workload)), Likely);
            needed.add(workload.drivers().flat_map(|name| self.driver(name)), Likely);
            needed.add(workload.claims(tree), Certain);
            let nodes = workload.nodes(tree);
            let may_run_on = |node: &Id| nodes.contains(node) || workload.may_move_to(tree.live(node));
            if !nodes.is_empty() && !tree.of_kind(kinds::NODE).any(|node| !going.has(node) && may_run_on(node)) {
                needed.add(nodes, Certain);
            }
        } else if !kinds::is_built_in(id) && !tree.deployers.contains(id) {
            needed.add(self.mentions.by(id, &tree.live(id)["spec"]), Guess);
        }
        needed
    }

    /// Gives an object with all that it needs to work, at any remove. A chain of needs is as strong as its weakest.
    pub(super) fn with_all_it_needs(&self, id: &'a Id, going: &Going<'a>) -> Needed<'a> {
        let (mut all, mut unvisited) = (Needed::default(), vec![(id, Certain)]);
        while let Some((next, strength)) = unvisited.pop() {
            if all.0.get(next).is_none_or(|known| *known < strength) {
                all.0.insert(next, strength);
                unvisited.extend(self.to_work(next, going).0.into_iter().map(|(id, own)| (id, own.min(strength))));
            }
        }
        all
    }

    /// Gives the account that a deployer impersonates, if it does, with its bindings and their roles.
    pub(super) fn impersonated_by(&self, deployer: &Id) -> Vec<&'a Id> {
        let by_default = || self.observed.controllers().find_map(|it| flux::flag(it, "default-service-account"));
        match self.tree.live(deployer)["spec"]["serviceAccountName"].as_str().or_else(by_default) {
            None | Some("") => Vec::new(),
            Some(name) => self.rights.of_account(&ACCOUNTS.named(&deployer.namespace, name).id()),
        }
    }

    fn servers_of(&self, id: &Id) -> Vec<&'a Id> {
        self.hooks.iter().filter(|hook| hook.id == id).flat_map(|hook| hook.servers.clone()).collect()
    }

    fn network_of(&self, workload: &Workload) -> Vec<&'a Id> {
        if workload.is_on_the_hosts_network() { Vec::new() } else { self.network.clone() }
    }

    fn driver(&self, name: &str) -> Vec<&'a Id> {
        self.workloads.node_plugins(name).into_iter().chain(self.tree.named(kinds::CSI_DRIVER, "", name)).collect()
    }
}
