//! All that goes in a drain, once it is known what is kept.

use super::{
    Kept, Survey,
    tree::{Ids, Tree, owners_named_by, places_of},
    workloads::Workloads,
};
use crate::manifest::Id;

pub(super) struct Going<'a> {
    pub all: Ids<'a>,
    /// These are being deleted already, so the drain only waits for them.
    pub under_way: Ids<'a>,
    /// These go only because of `delete_claims`.
    pub claims: Ids<'a>,
}

impl<'a> Going<'a> {
    pub(super) fn new(survey: &Survey, tree: &Tree<'a>, workloads: &Workloads<'a>, kept: &Kept) -> Self {
        let progress = &survey.record.drain;
        let mut going = Self { all: Ids::new(), under_way: Ids::new(), claims: Ids::new() };
        let postponed = progress.postponed.iter().filter_map(|it| tree.find(&it.id));
        // A release that stays may have objects that do not.
        let deployed = tree.deployers.iter().flat_map(|id| tree.pruned.below(id));
        going.add(
            tree.deployers.iter().copied().chain(deployed).chain(postponed).chain(of_earlier_waves(survey, tree)),
            tree,
            kept,
        );

        if survey.options.deletes_claims {
            let of_workloads = workloads.all().filter(|it| going.has(it.id)).flat_map(|it| it.claims(tree));
            let mut claims: Ids =
                progress.claims.iter().filter_map(|it| tree.find(&it.id)).chain(of_workloads).collect();
            let is_anothers =
                |id: &Id| tree.owned.above(id).any(|owner| !going.has(owner)) || survey.record.entry(id).is_some();
            claims.retain(|id| !going.has(id) && !kept.contains_key(id) && !is_anothers(id));
            going.add(claims.clone(), tree, kept);
            going.claims = claims;
        }
        let is_under_way = |id: &&Id| tree.live(id).is_terminating() || tree.is_abandoned(id);
        going.under_way = going.all.iter().copied().filter(is_under_way).collect();
        going
    }

    pub(super) fn has(&self, id: &Id) -> bool {
        self.all.contains(id)
    }

    /// Whether the object goes only because all its owners do.
    pub(super) fn follows_its_owners(&self, id: &Id, tree: &Tree) -> bool {
        let mut owners = tree.owned.above(id).peekable();
        let is_pruned = tree.deployers.contains(id) || tree.pruned.above(id).any(|it| self.has(it));
        !is_pruned && owners.peek().is_some() && owners.all(|owner| self.has(owner))
    }

    fn add(&mut self, first: impl IntoIterator<Item = &'a Id>, tree: &Tree<'a>, kept: &Kept) {
        let mut unvisited = Vec::from_iter(first);
        while let Some(id) = unvisited.pop() {
            if !kept.contains_key(id) && self.all.insert(id) {
                unvisited.extend(tree.pruned.below(id).chain(tree.held.below(id)));
                unvisited.extend(tree.owned.below(id).filter(|it| tree.owned.above(it).all(|owner| self.has(owner))));
            }
        }
    }
}

/// Gives what an earlier wave has taken and is still there. No deployer leads to it any more, so the record does.
fn of_earlier_waves<'a>(survey: &Survey, tree: &Tree<'a>) -> Vec<&'a Id> {
    let taken: Ids = survey.record.drain.draining.iter().flat_map(|it| it.ids()).collect();
    if taken.is_empty() {
        return Vec::new();
    }
    let is_taken = |id: &&Id| {
        let live = tree.live(id);
        let had_owner = || owners_named_by(live).iter().flat_map(|it| places_of(&it.0)).any(|it| taken.contains(&it));
        (live.is_terminating() && taken.contains(id)) || (tree.is_abandoned(id) && (taken.contains(id) || had_owner()))
    };
    tree.objects.keys().filter(is_taken).collect()
}
