//! What goes after Flux itself: the nodes and the network, without which Flux could neither prune nor stop, and all that
//! these need in order to go.

use super::{
    Survey, bill,
    going::Going,
    needs::Needs,
    tree::{Ids, Tree, reach},
};
use crate::{
    flux::{deployed, names},
    manifest::{Id, kinds},
};

pub(super) fn postponed<'a>(survey: &Survey, tree: &Tree<'a>, needs: &Needs<'a, '_>, going: &Going<'a>) -> Ids<'a> {
    let recorded = survey.record.drain.postponed.iter().filter_map(|it| tree.find(&it.id));
    let first = tree.of_kind(kinds::NODE).chain(needs.network.iter().copied()).chain(recorded);
    let may_wait = |id: &&Id| going.has(id) && !tree.deployers.contains(id);
    let (mut operating, mut deployers) = (Ids::new(), Ids::new());
    reach(first.filter(may_wait), |id| {
        let mut more: Vec<_> = tree.held.above(id).chain(tree.owned.above(id)).collect();
        let taken = tree.held.below(id).chain(tree.owned.below(id));
        more.extend(taken.filter(|it| !tree.pruned.above(it).any(|deployer| going.has(deployer))));
        for needed in needs.to_go(id).in_earnest().filter(|it| operating.insert(it)) {
            more.extend(needs.with_all_it_needs(needed, going).in_earnest());
        }
        for deployer in tree.pruned.above(id).filter(|it| deployers.insert(it)) {
            // Helm cannot be told to leave one object of a release.
            more.extend(tree.pruned.below(deployer).filter(|_| deployer.is(names::HELM_RELEASE)));
            more.extend(declared_for(deployer, tree));
        }
        more.retain(may_wait);
        more
    })
}

/// Gives the operators' objects that a deployer depends on by `dependsOn`. One may be the role with which the nodes'
/// operator signs in to its cloud, of which nothing else on the cluster tells.
fn declared_for<'a>(deployer: &'a Id, tree: &Tree<'a>) -> Vec<&'a Id> {
    let lineage = tree.lineage(deployer);
    let dependencies = |id: &'a Id| deployed::dependencies(tree.live(id)).filter_map(|it| tree.find(&it)).collect();
    let declared = reach(lineage.iter().copied(), dependencies);
    let below = reach(declared.difference(&lineage).copied(), |it| tree.pruned.below(it).collect());
    below.into_iter().filter(|id| !kinds::is_built_in(id) && bill::needs_release(tree.live(id))).collect()
}
