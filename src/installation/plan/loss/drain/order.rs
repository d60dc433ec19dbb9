//! The order of a drain. Each step of it is one deletion: of a deployer, which Flux answers by pruning, or of an object that
//! the drain deletes itself, because no order of deployers would let it go before what it needs.

use std::collections::{BTreeMap, HashMap};

use petgraph::{
    Direction::{Incoming, Outgoing},
    acyclic::Acyclic,
    algo::kosaraju_scc,
    data::Build,
    graph::DiGraph,
    graphmap::DiGraphMap,
};

use super::{
    Survey, bill,
    going::Going,
    last,
    needs::{Needs, Strength},
    tree::{Ids, Tree, reach},
};
use crate::{
    flux::deployed,
    manifest::{Id, kinds},
};

pub(super) struct Order<'a> {
    /// The deletions of one wave need not wait for one another.
    pub waves: Vec<(Phase, Vec<&'a Id>)>,
    /// Each deletion takes these, itself among them.
    pub taken: HashMap<&'a Id, Vec<&'a Id>>,
    /// These go after Flux.
    pub postponed: Ids<'a>,
    /// Each of these cannot go before the other object has done its part, which that cannot do without it.
    pub deadlocked: BTreeMap<&'a Id, &'a Id>,
}

/// Not every need can be seen, so what bills goes as early as it may, and what might be needed as late.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Phase {
    pub is_after_flux: bool,
    concern: Concern,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Concern {
    /// A custom object may stand for the role or the storage that their controllers work with, so these come first.
    LoadBalancersAndVolumes,
    Nodes,
    OperatorsObjects,
    TheRest,
}

/// `object` has to go before `needed`, which is `through` or is needed by that.
struct Need<'a> {
    object: &'a Id,
    needed: &'a Id,
    through: &'a Id,
    strength: Strength,
}

/// Which deletion takes each object.
struct Deletions<'a, 't> {
    survey: &'t Survey<'t>,
    tree: &'t Tree<'a>,
    going: &'t Going<'a>,
    postponed: Ids<'a>,
    /// The drain deletes these itself, or has only to wait for them.
    own: Ids<'a>,
}

type Edges<'a> = BTreeMap<(&'a Id, &'a Id), Strength>;

impl<'a> Order<'a> {
    pub(super) fn new(survey: &Survey, tree: &Tree<'a>, needs: &Needs<'a, '_>, going: &Going<'a>) -> Self {
        let mut deletions = Deletions::new(survey, tree, going, last::postponed(survey, tree, needs, going));
        let needs = deletions.needs_among_them(needs);
        deletions.break_cycles(&needs);
        let mut deadlocked = BTreeMap::new();
        for need in deletions.in_cycles(&needs, Strength::Certain) {
            deadlocked.extend(deletions.tops(need.object).into_iter().map(|top| (top, need.through)));
        }
        let mut taken = HashMap::<_, Vec<_>>::new();
        for id in &going.all {
            deletions.of(id).into_iter().for_each(|deletion| taken.entry(deletion).or_default().push(*id));
        }
        let mut edges = deletions.edges(&needs, Strength::Courtesy);
        deletions.add_declared(&mut edges);
        let phases = taken.iter().map(|(id, taken)| (*id, deletions.phase(id, taken))).collect();
        Self { waves: waves(phases, edges), taken, postponed: deletions.postponed, deadlocked }
    }
}

impl<'a, 't> Deletions<'a, 't> {
    fn new(survey: &'t Survey, tree: &'t Tree<'a>, going: &'t Going<'a>, postponed: Ids<'a>) -> Self {
        let own = going.under_way.iter().copied().filter(|id| !going.follows_its_owners(id, tree)).collect();
        let mut deletions = Self { survey, tree, going, postponed: postponed.clone(), own };
        for id in going.all.iter().copied() {
            // An operator may need anything that was deployed with its object, so such an object never goes with a deployer.
            let is_operators = |top: &&Id| !kinds::is_built_in(top);
            let is_released = bill::needs_release(tree.live(id)) && deletions.tops(id).iter().any(is_operators);
            let is_beyond_flux = postponed.contains(id)
                && (tree.deployed.above(id).next().is_some() || survey.record.drain.is_postponed(id));
            if is_released || is_beyond_flux || going.claims.contains(id) || !deletions.has_taker(id) {
                deletions.take_over(id);
            }
        }
        deletions
    }

    /// To take one object from its deployer may part it from another that must go first, as a claim from its workload.
    fn break_cycles(&mut self, needs: &[Need<'a>]) {
        loop {
            let before = self.own.len();
            for need in self.in_cycles(needs, Strength::Guess) {
                self.take_over(need.object);
            }
            if self.own.len() == before {
                return;
            }
        }
    }

    /// Has the drain delete the object itself, or the owners that it follows. It never deletes a Secret.
    fn take_over(&mut self, id: &'a Id) {
        let may = |it: &&Id| !it.is(kinds::SECRET) && !self.survey.memory.keeps_coming_back(it);
        self.own.extend(self.tops(id).into_iter().filter(may).collect::<Vec<_>>());
    }

    /// Gives the object, or its first owners if it only follows them.
    fn tops(&self, id: &'a Id) -> Ids<'a> {
        let follows = |it: &Id| self.going.follows_its_owners(it, self.tree);
        let mut found = reach([id], |it| self.tree.owned.above(it).filter(|_| follows(it)).collect());
        found.retain(|it| !follows(it));
        found
    }

    fn has_taker(&self, id: &Id) -> bool {
        let tree = self.tree;
        let mut takers = tree.pruned.above(id).chain(tree.held.above(id));
        tree.deployers.contains(id) || takers.any(|it| self.going.has(it)) || self.going.follows_its_owners(id, tree)
    }

    fn is_deletion(&self, id: &Id) -> bool {
        self.own.contains(id) || self.tree.deployers.contains(id)
    }

    /// Gives the deletions that take an object.
    fn of(&self, id: &'a Id) -> Ids<'a> {
        let (tree, goes) = (self.tree, |it: &&Id| self.going.has(it));
        let mut found = reach([id], |it| {
            let pruners: Vec<_> = tree.pruned.above(it).filter(|_| !self.postponed.contains(it)).filter(goes).collect();
            if self.is_deletion(it) {
                Vec::new()
            } else if !pruners.is_empty() {
                pruners
            } else if self.going.follows_its_owners(it, tree) {
                tree.owned.above(it).collect()
            } else {
                tree.held.above(it).filter(goes).collect()
            }
        });
        found.retain(|it| self.is_deletion(it));
        found
    }

    fn needs_among_them(&self, needs: &Needs<'a, '_>) -> Vec<Need<'a>> {
        let (mut all, mut known) = (Vec::new(), HashMap::new());
        for object in self.going.all.iter().copied() {
            for (through, strength) in needs.to_go(object).0 {
                if strength == Strength::Courtesy {
                    all.extend(self.going.has(through).then_some(Need { object, needed: through, through, strength }));
                    continue;
                }
                let tops = self.tops(object);
                let is_part_of_it = |other| self.going.has(other) && !self.tops(other).is_disjoint(&tops);
                for (needed, own) in
                    &known.entry(through).or_insert_with(|| needs.with_all_it_needs(through, self.going)).0
                {
                    let strength = strength.min(*own);
                    // The parts of one object cannot be parted. That matters only where an operator outside it rests on one.
                    let is_deadlock = strength == Strength::Certain && !is_part_of_it(through);
                    if self.going.has(needed) && (is_deadlock || !is_part_of_it(needed)) {
                        all.push(Need { object, needed, through, strength });
                    }
                }
            }
        }
        all
    }

    /// Gives the needs of this strength or more that the deletions, as they are now, cannot all meet.
    fn in_cycles<'n>(&self, needs: &'n [Need<'a>], weakest: Strength) -> Vec<&'n Need<'a>> {
        let graph = DiGraphMap::<&Id, ()>::from_edges(self.edges(needs, weakest).into_keys());
        let mut cycle_of = HashMap::new();
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            cycle_of.extend(members.into_iter().map(|member| (member, number)));
        }
        let is_in_cycle =
            |need: &&Need<'a>| self.pairs(need).iter().any(|(first, then)| cycle_of[first] == cycle_of[then]);
        needs.iter().filter(|need| need.strength >= weakest).filter(is_in_cycle).collect()
    }

    /// Gives the pairs of deletions of which a need asks that the first end before the second begins.
    fn pairs(&self, need: &Need<'a>) -> Vec<(&'a Id, &'a Id)> {
        let (firsts, thens) = (self.of(need.object), self.of(need.needed));
        let mut pairs: Vec<_> = firsts.iter().flat_map(|first| thens.iter().map(move |then| (*first, *then))).collect();
        // Kubernetes itself keeps a claim until its pods have gone, so one deletion may take both.
        pairs.retain(|(first, then)| first != then || !need.through.is(kinds::CLAIM));
        pairs.retain(|(first, then)| !self.postponed.contains(first) || self.postponed.contains(then));
        pairs
    }

    fn edges(&self, needs: &[Need<'a>], weakest: Strength) -> Edges<'a> {
        let mut edges = Edges::new();
        for need in needs.iter().filter(|need| need.strength >= weakest) {
            self.pairs(need).into_iter().for_each(|pair| strengthen(&mut edges, pair, need.strength));
        }
        for id in self.going.all.iter().filter(|id| self.is_deletion(id) && !self.postponed.contains(*id)) {
            let parents = self.tree.deployed.above(id).filter(|parent| self.going.has(parent));
            parents.for_each(|parent| strengthen(&mut edges, (id, parent), Strength::Certain));
        }
        edges
    }

    /// A dependent, with all below it, goes before what it depends on, with all below that.
    fn add_declared(&self, edges: &mut Edges<'a>) {
        let (tree, mut known) = (self.tree, HashMap::new());
        let deletions_below =
            |id| reach([id], |it| tree.deployed.below(it).filter(|it| self.is_deletion(it)).collect());
        for dependent in tree.deployers.iter().copied().filter(|id| self.going.has(id)) {
            let lineage = tree.lineage(dependent);
            let dependencies = deployed::dependencies(tree.live(dependent)).filter_map(|it| tree.find(&it));
            // To depend on one's own ancestor says nothing about its other children.
            for dependency in dependencies.filter(|it| !lineage.contains(it)) {
                let below = known.entry(dependency).or_insert_with(|| deletions_below(dependency));
                for then in below.iter().filter(|it| self.going.has(it)) {
                    strengthen(edges, (dependent, then), Strength::Declared);
                }
            }
        }
    }

    fn phase(&self, deletion: &Id, taken: &[&Id]) -> Phase {
        let concern = |id: &&Id| match bill::needs_release(self.tree.live(id)) {
            _ if id.is(kinds::NODE) => Concern::Nodes,
            true if kinds::is_built_in(id) => Concern::LoadBalancersAndVolumes,
            true => Concern::OperatorsObjects,
            false => Concern::TheRest,
        };
        let concern = taken.iter().map(concern).min().unwrap_or(Concern::TheRest);
        Phase { is_after_flux: self.postponed.contains(deletion), concern }
    }
}

fn strengthen<'a>(edges: &mut Edges<'a>, pair: (&'a Id, &'a Id), strength: Strength) {
    let known = edges.entry(pair).or_insert(strength);
    *known = strength.max(*known);
}

/// A deletion is in the phase of the first that waits for it, and within that as early as it may be.
fn waves<'a>(phases: BTreeMap<&'a Id, Phase>, edges: Edges<'a>) -> Vec<(Phase, Vec<&'a Id>)> {
    let mut graph = Acyclic::<DiGraph<&Id, ()>>::new();
    let nodes: HashMap<_, _> = phases.keys().map(|id| (*id, graph.add_node(id))).collect();
    let mut strongest_first = Vec::from_iter(edges);
    strongest_first.sort_by_key(|(_, strength)| std::cmp::Reverse(*strength));
    for ((first, then), _) in strongest_first {
        // The graph refuses an edge that would close a cycle.
        graph.try_add_edge(nodes[first], nodes[then], ()).ok();
    }

    let (sorted, graph) = (graph.nodes_iter().collect::<Vec<_>>(), graph.inner());
    let mut places: Vec<(Phase, usize)> = phases.values().map(|phase| (*phase, 0)).collect();
    for node in sorted.iter().rev() {
        for then in graph.neighbors_directed(*node, Outgoing) {
            places[node.index()] = places[node.index()].min(places[then.index()]);
        }
    }
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for node in sorted {
        for first in graph.neighbors_directed(node, Incoming) {
            let (phase, number) = places[first.index()];
            places[node.index()] = places[node.index()].max((phase, number + 1));
        }
        waves.entry(places[node.index()]).or_default().push(graph[node]);
    }
    waves.values_mut().for_each(|wave| wave.sort());
    waves.into_iter().map(|((phase, _), wave)| (phase, wave)).collect()
}
