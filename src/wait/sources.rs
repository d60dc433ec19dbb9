//! Whether a source gives what its spec, and each source behind it, now says. It does no I/O.
//!
//! Whatever is built from a source stays ready on its last artifact, so its own status shows nothing of this.

#![forbid(clippy::disallowed_methods)]

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::node::{Artifact, Node, Nodes};
use crate::{
    flux::{names, revision},
    manifest::Id,
};

/// No real chain is nearly so long, and a circle ends here too.
const LONGEST_CHAIN: usize = 32;

pub(super) struct Sources<'a> {
    nodes: &'a Nodes,
    /// Many objects share a source, so each is judged once.
    judged: BTreeMap<&'a Id, Option<String>>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(nodes: &'a Nodes) -> Self {
        Self { nodes, judged: BTreeMap::new() }
    }

    /// Says which source is not up to date and why, if one is. It looks furthest upstream first.
    pub(super) fn problem_behind(&mut self, node: &'a Node) -> Option<String> {
        self.problem_of_inputs(node, 0)
    }

    /// Says how a Kustomization or a HelmRelease falls short of its source's artifact, if it does.
    pub(super) fn shortfall(&self, id: &Id, deployer: &Node) -> Option<String> {
        // An index of charts has a revision too, which says nothing of any one of them.
        let source = deployer.source().filter(|source| !source.is(names::HELM_REPOSITORY))?;
        let revision = self.artifact_of(source)?.revision.as_str();
        // A release knows a chart from a registry by its digest alone.
        let wanted = if id.is(names::HELM_RELEASE) { revision.rsplit('@').next()? } else { revision };
        revision::shortfall(&deployer.revisions, wanted)
    }

    fn problem_of_inputs(&mut self, node: &'a Node, depth: usize) -> Option<String> {
        node.inputs.iter().find_map(|input| self.problem(&input.source.id, depth + 1))
    }

    fn problem(&mut self, id: &'a Id, depth: usize) -> Option<String> {
        if let Some(known) = self.judged.get(id) {
            return known.clone();
        }
        let problem = match self.nodes.get(id) {
            None => Some(format!("{id} does not exist")),
            Some(_) if depth > LONGEST_CHAIN => Some(format!("{id} is built from itself, or through too many sources")),
            Some(node) => self.problem_of_inputs(node, depth).or_else(|| self.own_problem(id, node)),
        };
        self.judged.insert(id, problem.clone());
        problem
    }

    fn own_problem(&self, id: &Id, node: &Node) -> Option<String> {
        if let Some(why) = node.unready() {
            return Some(format!("{id}: {why}"));
        }
        let source = node.source()?;
        if id.is(names::HELM_CHART) {
            let revision = &self.artifact_of(source)?.revision;
            (node.built_from != *revision).then(|| format!("{id} has not been built from {revision} yet"))
        } else if id.is(names::EXTERNAL_ARTIFACT) {
            let is_current = self.is_cut_from_present_sources(node, self.nodes.get(source)?);
            (!is_current).then(|| format!("{source} has not cut {id} from the present artifacts of its sources yet"))
        } else {
            None
        }
    }

    /// A commit that changes nothing in an artifact leaves its revision as it was, and wakes nothing that is built from
    /// it. So only the generator's status shows that the commit has been looked at.
    fn is_cut_from_present_sources(&self, external: &Node, generator: &Node) -> bool {
        let (mut parts, mut names_every_source) = (Vec::new(), true);
        for input in &generator.inputs {
            let Some(Artifact { revision, digest, url }) = self.artifact_of(&input.source.id) else { return false };
            parts.push(format!("{}=[digest={digest},revision={revision},url={url}]", input.alias));
            names_every_source &= external.revisions.contains(revision);
        }
        parts.sort();
        // source-watcher digests the sources in this way.
        let has_seen_them = generator.built_from == format!("sha256:{}", hex::encode(Sha256::digest(parts.join("|"))));
        let is_its_output = external.artifact.as_ref().is_some_and(|it| generator.outputs.contains(&it.digest));
        // An artifact that names its origins needs no digest, which a source's new URL alone would change.
        names_every_source || (has_seen_them && is_its_output)
    }

    fn artifact_of(&self, id: &Id) -> Option<&'a Artifact> {
        self.nodes.get(id)?.artifact.as_ref()
    }
}
