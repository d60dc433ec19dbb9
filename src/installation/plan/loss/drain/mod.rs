//! What `on_destroy = "drain"` deletes, what it keeps, and in which order. All of it comes from the live cluster.
//!
//! | Question | File |
//! |---|---|
//! | What stays, and why? | `keep`, `accounts` |
//! | What goes, then? | `going`, by the links of `tree` |
//! | What does each object need? | `needs`, from `rights`, `workloads`, `hooks` and `mentions` |
//! | In which order, and what after Flux? | `order`, `last` |
//! | What is to be done now? | `next` |
//! | What is left that may cost money? | `bill` |

mod accounts;
mod bill;
mod going;
mod hooks;
mod keep;
mod last;
mod mentions;
mod needs;
mod next;
mod order;
mod rights;
mod tree;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use next::{Next, Wave};

use crate::{
    cluster::{
        Live,
        resource::{SERVICES, VOLUMES},
    },
    flux::{self, names},
    installation::{
        goal::DrainOptions,
        hazard::{Billable, Cost, Hazard, Reason, unless_empty},
        observed::Observed,
        record::Record,
        refusal::Refusal,
        step::Stage,
    },
    manifest::{Id, Reference},
};
use going::Going;
use needs::Needs;
use order::Order;
use tree::Tree;
use workloads::Workloads;

/// An object that the drain has deleted this often is left to whatever else takes it, since something makes it anew.
const MOST_DELETIONS: usize = 3;

pub type Kept = BTreeMap<Id, Reason>;

/// All that a drain is planned from.
pub struct Survey<'a> {
    pub options: DrainOptions,
    pub stage: Stage,
    pub record: &'a Record,
    pub observed: &'a Observed,
    pub memory: &'a Memory,
}

/// What a run remembers from one wave to the next.
#[derive(Default)]
pub struct Memory {
    /// What an earlier look has said to keep stays, even if its reason has gone.
    pub kept: Kept,
    /// The run has deleted the objects with these UIDs under each name.
    deleted: BTreeMap<Id, BTreeSet<String>>,
}

pub struct Drain {
    /// These deployers and objects are deleted, one wave after the other, while Flux runs.
    pub waves: Vec<Vec<Id>>,
    /// These are deleted once Flux has gone.
    pub last_waves: Vec<Vec<Id>>,
    /// These go too, or are among those. What they own or hold is not listed.
    pub deleted: BTreeSet<Id>,
    /// These go whatever we do, with an owner or with a deployer that has been deleted already.
    inevitable: BTreeSet<Id>,
    pub kept: Kept,
    /// These are those of `kept` that a user might have expected to go.
    spared: Vec<(Id, Reason)>,
    /// No deployer or workload will lead to these by their turn, so they are recorded.
    pub postponed: BTreeSet<Reference>,
    pub claims: BTreeSet<Reference>,
    pub leftovers: Vec<Billable>,
    pub next: Next,
}

impl Memory {
    pub fn note_deletion(&mut self, live: &Live) {
        self.deleted.entry(live.id()).or_default().insert(live.meta("uid").to_owned());
    }

    fn keeps_coming_back(&self, id: &Id) -> bool {
        self.deleted.get(id).is_some_and(|uids| uids.len() >= MOST_DELETIONS)
    }
}

impl Drain {
    pub fn new(survey: &Survey) -> Result<Self, Refusal> {
        let tree = &Tree::new(&survey.observed.scan);
        let workloads = &Workloads::new(tree);
        let needs = &Needs::new(survey, tree, workloads);
        let mut kept = keep::at_first(survey, tree, workloads);
        // Whatever stays may keep an operator, that its HelmRelease, and that a volume, which changes the order again.
        let (going, order) = loop {
            let going = keep::with_all_it_needs(survey, tree, needs, &mut kept);
            let order = Order::new(survey, tree, needs, &going);
            let mut more = accounts::outlasting_their_provider(tree, needs, &order);
            more.extend(order.deadlocked.iter().map(|(id, other)| (Id::clone(id), Reason::Deadlock(Id::clone(other)))));
            more.retain(|id, _| !kept.contains_key(id));
            if more.is_empty() {
                break (going, order);
            }
            kept.extend(more);
        };
        check_controllers(tree.deployers.iter().copied().filter(|id| going.has(id)), survey.observed)?;
        let next = next::find(survey.stage, tree, needs, &going, &order, &kept);
        Ok(Self::described(survey, tree, &going, &order, kept, next))
    }

    fn described(survey: &Survey, tree: &Tree, going: &Going, order: &Order, kept: Kept, next: Next) -> Self {
        let waves = |is_after_flux| {
            let waves = order.waves.iter().filter(|(phase, _)| phase.is_after_flux == is_after_flux);
            waves.map(|(_, wave)| wave.iter().copied().cloned().collect()).collect()
        };
        let references = |ids: &tree::Ids| ids.iter().map(|id| tree.live(id).reference()).collect();
        let is_deployed = |id: &Id| tree.deployed.above(id).next().is_some() || survey.record.drain.is_postponed(id);
        let mut postponed = order.postponed.clone();
        postponed.retain(|id| is_deployed(id));
        let taken: tree::Ids = order.taken.values().flatten().copied().collect();
        let untaken: tree::Ids = postponed.difference(&taken).copied().collect();
        let leftovers = bill::leftovers(survey, tree, going);

        // Flux may yet add an object to an inventory, so all that has a deployer's labels is announced.
        let mut deleted: tree::Ids = tree.deployers.iter().flat_map(|id| tree.deployed.below(id)).collect();
        deleted.extend(postponed.iter().chain(&going.claims));
        deleted.retain(|id| !kept.contains_key(id) && !tree.deployers.contains(id) && !untaken.contains(id));
        for leftover in &leftovers {
            deleted.remove(&leftover.id);
        }

        let is_expected_to_go = |(id, reason): &(&Id, &Reason)| match reason {
            Reason::PartOfFlux => false,
            Reason::Protected | Reason::Deadlock(_) | Reason::KeptBefore => true,
            _ => tree.deployers.contains(id) || is_deployed(id),
        };
        let spared = kept.iter().filter(is_expected_to_go).map(|(id, reason)| (id.clone(), reason.clone()));
        let mut spared: Vec<_> =
            spared.chain(untaken.into_iter().map(|id| (id.clone(), Reason::OutlastsFlux))).collect();
        // A long list is cut, so what is kept by its own right comes before what follows from it.
        spared.sort_by_key(|(_, reason)| matches!(reason, Reason::Below(_) | Reason::Beside(_)));
        Self {
            waves: waves(false),
            last_waves: waves(true),
            deleted: deleted.into_iter().cloned().collect(),
            inevitable: inevitable(tree),
            kept,
            spared,
            postponed: references(&postponed),
            claims: references(&going.claims),
            leftovers,
            next,
        }
    }

    pub(super) fn hazards(&self, observed: &Observed) -> Vec<Hazard> {
        let mut hazards = self.hazards_but_for(&BTreeSet::new(), observed);
        if !self.waves.is_empty() || !self.last_waves.is_empty() {
            hazards.push(Hazard::DrainOrder { waves: self.waves.clone(), last_waves: self.last_waves.clone() });
        }
        hazards.extend(unless_empty(self.leftovers.clone(), Hazard::WillLeave));
        hazards
    }

    /// These are for a later look, at which it is no use to stop for what goes anyway.
    pub fn avoidable_hazards(&self, observed: &Observed) -> Vec<Hazard> {
        self.hazards_but_for(&self.inevitable, observed)
    }

    /// Holds the drain to `fail_on_leftovers`, before its first write and again before Flux is uninstalled.
    pub fn check_leftovers(&self, survey: &Survey, has_begun: bool) -> Result<(), Refusal> {
        if !survey.options.fails_on_leftovers || survey.stage == Stage::AfterFlux {
            return Ok(());
        }
        let mut unread = [survey.observed.scan.unreadable_names(), survey.observed.scan.unavailable.clone()].concat();
        unread.retain(|name| [&SERVICES, &VOLUMES].iter().any(|resource| resource.to_string() == *name));
        let mut left = self.leftovers.clone();
        left.retain(|leftover| !matches!(leftover.cost, Cost::Finalizers(_)));
        if left.is_empty() && unread.is_empty() { Ok(()) } else { Err(Refusal::Leftovers { left, unread, has_begun }) }
    }

    fn hazards_but_for(&self, left_out: &BTreeSet<Id>, observed: &Observed) -> Vec<Hazard> {
        let mut deployers: Vec<_> = self.waves.iter().flatten().rev().cloned().collect();
        deployers.retain(|id| names::deploys_workloads(id) && !left_out.contains(id));
        let objects: Vec<_> = self.deleted.difference(left_out).cloned().collect();
        let unread = [observed.scan.unreadable_names(), observed.scan.unavailable.clone()].concat();
        let hazards = [
            (!deployers.is_empty() || !objects.is_empty()).then_some(Hazard::Drains { deployers, objects }),
            unless_empty(self.spared.clone(), Hazard::DrainKeeps),
            unless_empty(unread, Hazard::Unreadable),
        ];
        hazards.into_iter().flatten().collect()
    }
}

fn inevitable(tree: &Tree) -> BTreeSet<Id> {
    let is_deleted = |id: &Id| tree.live(id).is_terminating();
    let is_inevitable = |id: &&Id| {
        let follows =
            tree.live(id)["metadata"]["ownerReferences"][0].is_object() || tree.deployed.above(id).any(is_deleted);
        is_deleted(id) || (follows && !names::deploys_workloads(id))
    };
    tree.objects.keys().filter(is_inevitable).cloned().collect()
}

/// Only a running controller can remove what it deployed.
fn check_controllers<'a>(going: impl Iterator<Item = &'a Id>, observed: &Observed) -> Result<(), Refusal> {
    // A drain begins by starting those that are paused.
    let will_run = |it: &Live| it["spec"]["replicas"] != 0 || flux::pause::replicas_to_resume(it).is_some();
    let running = observed.controllers().filter(|it| will_run(it) && !it.is_terminating());
    let running: Vec<_> = running.filter_map(|it| flux::controller_of(it)).collect();
    for deployer in going {
        let component = if deployer.is(names::KUSTOMIZATION) { names::KUSTOMIZE } else { names::HELM };
        if !running.contains(&component) {
            return Err(Refusal::CannotDrainWithout(component));
        }
    }
    Ok(())
}
