//! The order of a drain.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::Tree;
use crate::{flux::deployed, manifest::Id};

/// Children go before their parent. A dependent, with all below it, goes before what it depends on, with all below
/// that. A deployer depends on those that it names in `dependsOn`, and on its `providers`.
pub(super) fn waves(tree: &Tree, mut going: BTreeSet<Id>, providers: &BTreeMap<Id, BTreeSet<Id>>) -> Vec<Vec<Id>> {
    let lineages: BTreeMap<_, _> = going.iter().map(|id| (id.clone(), lineage(id, tree))).collect();
    let mut waves = Vec::new();
    while !going.is_empty() {
        let mut needed = BTreeSet::new();
        for id in &going {
            let dependencies = deployed::dependencies(tree.deployers[id]).chain(providers[id].iter().cloned());
            // To depend on one's own ancestor says nothing about its other children.
            needed.extend(dependencies.filter(|it| going.contains(it) && !lineages[id].contains(it)));
        }
        let childless: Vec<_> =
            going.iter().filter(|id| !tree.children(id).any(|it| going.contains(it))).cloned().collect();
        let free: Vec<_> = childless.iter().filter(|id| lineages[id].is_disjoint(&needed)).cloned().collect();
        // In a cycle, any order is as good as another.
        let all = going.iter().cloned().collect();
        let wave = [free, childless].into_iter().find(|wave| !wave.is_empty()).unwrap_or(all);
        wave.iter().for_each(|id| drop(going.take(id)));
        waves.push(wave);
    }
    waves
}

/// Gives a deployer and all its ancestors.
fn lineage(id: &Id, tree: &Tree) -> BTreeSet<Id> {
    let (mut found, mut unvisited) = (BTreeSet::new(), vec![id]);
    while let Some(next) = unvisited.pop() {
        if found.insert(next.clone()) {
            unvisited.extend(tree.parents(next));
        }
    }
    found
}
