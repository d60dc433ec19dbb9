//! Whether the awaited objects, and all the Kustomizations and HelmReleases below them, are ready. It does no I/O.

#![forbid(clippy::disallowed_methods)]

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    flux::{deployed, names, revision},
    manifest::{Id, Object, health::Health, text},
};

/// The drawing of a tree is cut here, since nobody reads more and its first lines already name causes.
const MOST_LINES: usize = 60;

/// All that the verdict needs of one object, so that thousands take little memory.
pub(super) struct Node {
    health: Health,
    source: Option<Id>,
    revisions: Vec<String>,
    /// These are the Kustomizations and HelmReleases in its inventory.
    children: Vec<Id>,
    /// Helm keeps no inventory in older releases, so what it installs is known by its labels.
    installed_by: Option<Id>,
    /// A HelmRelease's chart is built by this HelmChart.
    chart: Option<Id>,
    /// A HelmChart was built from this revision of its source.
    built_from: String,
}

pub(super) type Nodes = BTreeMap<Id, Node>;

pub(super) struct Rules<'a> {
    pub revision: Option<&'a str>,
    pub descendants: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// This is the first object in each branch that is not ready, with the reason.
    pub causes: Vec<(Id, String)>,
    /// These show each of those branches, from its awaited object down to its cause.
    lines: Vec<String>,
    ready: usize,
}

struct Walk<'a> {
    others: &'a Nodes,
    installed: BTreeMap<&'a Id, Vec<&'a Id>>,
    descendants: bool,
    visited: BTreeSet<&'a Id>,
    verdict: Verdict,
}

/// Those that share the awaited object's source must be at its revision.
#[derive(Clone, Copy)]
struct Expected<'a> {
    source: &'a Id,
    revision: &'a str,
}

impl Node {
    pub(super) fn new(object: &Object, health: Health) -> Self {
        let inventory = deployed::inventory(object).into_iter().map(|reference| reference.id);
        let chart = names::chart_of(object).map(|reference| reference.id);
        let source = names::source_of(object).map(|reference| reference.id);
        Self {
            health,
            chart: source.clone().filter(|source| source.is(names::HELM_CHART)).or(chart),
            source,
            revisions: revision::reached(object),
            children: inventory.filter(names::deploys_workloads).collect(),
            installed_by: names::deployer_of(object, names::HELM_RELEASE)
                .filter(|_| names::deploys_workloads(&object.id())),
            built_from: text(&object["status"]["observedSourceArtifactRevision"]).to_owned(),
        }
    }

    fn unready(&self) -> Option<String> {
        match &self.health {
            Health::Ready => None,
            Health::Waiting(why) | Health::Failed(why) => Some(why.clone()),
        }
    }
}

/// `others` has every Kustomization, HelmRelease and HelmChart of the cluster.
pub(super) fn judge(awaited: &Nodes, others: &Nodes, rules: &Rules) -> Verdict {
    let mut installed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, node) in others {
        if let Some(release) = &node.installed_by {
            installed.entry(release).or_default().push(id);
        }
    }
    let mut walk = Walk {
        others,
        installed,
        descendants: rules.descendants,
        visited: awaited.keys().collect(),
        verdict: Verdict::default(),
    };
    for (id, node) in awaited {
        let why = node.unready().or_else(|| revision::shortfall(&node.revisions, rules.revision?));
        let expected = node.source.as_ref().zip(node.revisions.first()).filter(|_| id.is(names::KUSTOMIZATION));
        walk.branch(id, node, why, expected.map(|(source, revision)| Expected { source, revision }));
    }
    walk.verdict
}

impl<'a> Walk<'a> {
    /// What is below an object that is not ready is not looked at, since that object may yet change it.
    fn branch(&mut self, top: &'a Id, node: &'a Node, why: Option<String>, expected: Option<Expected>) {
        // The walk keeps its own stack, so that no depth of nesting can overflow the thread's.
        let (mut stack, mut path, mut shown) = (vec![(0, top, Some(node), why)], Vec::<&Id>::new(), 0);
        while let Some((depth, id, node, why)) = stack.pop() {
            path.truncate(depth);
            shown = shown.min(depth);
            if let Some(why) = why {
                for (level, ancestor) in path.iter().enumerate().skip(shown) {
                    self.verdict.show(level, ancestor, "ready");
                }
                shown = depth;
                self.verdict.show(depth, id, &why);
                self.verdict.causes.push((id.clone(), why));
                continue;
            }
            self.verdict.ready += 1;
            path.push(id);
            let listed = node.into_iter().flat_map(|node| &node.children);
            let children: Vec<_> = listed.chain(self.installed.get(id).into_iter().flatten().copied()).collect();
            for child in children.into_iter().rev() {
                if self.descendants && self.visited.insert(child) {
                    let node = self.others.get(child);
                    let why = node.map_or(Some("it does not exist".into()), |node| self.problem(node, expected));
                    stack.push((depth + 1, child, node, why));
                }
            }
        }
    }

    fn problem(&self, node: &Node, expected: Option<Expected>) -> Option<String> {
        // A release with a `chartRef` to a HelmChart shares whatever source that chart has.
        let builder = node.chart.as_ref().and_then(|chart| self.others.get(chart)).unwrap_or(node);
        let Some(Expected { revision, .. }) = expected.filter(|it| builder.source.as_ref() == Some(it.source)) else {
            return node.unready();
        };
        node.unready().or_else(|| match &node.chart {
            Some(chart) => self.chart_shortfall(node, chart, revision),
            None => revision::shortfall(&node.revisions, revision),
        })
    }

    /// A release knows only its chart's version, so the commit is traced through the HelmChart.
    fn chart_shortfall(&self, release: &Node, chart: &Id, revision: &str) -> Option<String> {
        match self.others.get(chart).filter(|chart| chart.built_from == revision) {
            Some(built) => built.unready().map(|why| format!("{chart}: {why}")).or_else(|| {
                revision::shortfall(&release.revisions, built.revisions.first().map_or("", String::as_str))
            }),
            None => Some(format!("{chart} has not been built from {revision} yet")),
        }
    }
}

impl Verdict {
    fn show(&mut self, depth: usize, id: &Id, state: &str) {
        if self.lines.len() < MOST_LINES {
            self.lines.push(format!("{}- {id}: {state}", "  ".repeat(depth + 1)));
        }
    }

    pub(super) fn drawn(&self) -> String {
        format!(
            "{}\n\nObjects that are ready: {}. Objects that hold the gate back: {}.",
            self.lines.join("\n"),
            self.ready,
            self.causes.len()
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(kind: (&str, &str), name: &str, fields: Value) -> (Id, Node) {
        let mut object = Object::new(&format!("{}/v1", kind.0), kind.1, "n", name);
        json_patch::merge(&mut object, &fields);
        let health = object["fails"].as_str().map_or(Health::Ready, |why| Health::Waiting(why.into()));
        (object.id(), Node::new(&object, health))
    }

    fn kustomization(name: &str, source: &str, revision: &str, children: &[&str]) -> (Id, Node) {
        let entry = |child: &&str| match child.strip_prefix("release-") {
            Some(_) => json!({ "id": format!("n_{child}_helm.toolkit.fluxcd.io_HelmRelease") }),
            None => json!({ "id": format!("n_{child}_kustomize.toolkit.fluxcd.io_Kustomization") }),
        };
        let status = json!({ "lastAppliedRevision": revision, "inventory": { "entries": children.iter().map(entry).collect::<Value>() } });
        node(
            names::KUSTOMIZATION,
            name,
            json!({ "spec": { "sourceRef": { "kind": "GitRepository", "name": source } }, "status": status }),
        )
    }

    fn verdict(root: (Id, Node), others: impl Into<Nodes>) -> Verdict {
        judge(&Nodes::from([root]), &others.into(), &Rules { revision: None, descendants: true })
    }

    #[test]
    fn each_branch_is_drawn_down_to_its_first_cause() {
        let others = [
            kustomization("apps", "fleet", "new", &["late", "elsewhere", "absent"]),
            kustomization("late", "fleet", "old", &["unseen"]),
            kustomization("elsewhere", "other", "its-own", &[]),
            kustomization("fine", "fleet", "new", &[]),
        ];
        let drawn = verdict(kustomization("root", "fleet", "new", &["root", "fine", "apps"]), others).drawn();
        let expected = "  - Kustomization/n/root: ready\n    - Kustomization/n/apps: ready\n      \
            - Kustomization/n/late: it is at old, and not at new\n      - Kustomization/n/absent: it does not exist\n\n\
            Objects that are ready: 4. Objects that hold the gate back: 2.";
        assert_eq!(drawn, expected);
    }

    #[test]
    fn a_release_from_the_same_source_must_run_the_chart_of_that_commit_and_has_children_of_its_own() {
        let causes = |built_from: &str, running: &str, child: Value| {
            let spec = json!({ "chart": { "spec": { "sourceRef": { "kind": "GitRepository", "name": "fleet" } } } });
            let labels = json!({ "helm.toolkit.fluxcd.io/name": "release-a", "helm.toolkit.fluxcd.io/namespace": "n" });
            let others = [
                node(
                    names::HELM_RELEASE,
                    "release-a",
                    json!({ "spec": spec, "status": { "helmChart": "n/a", "history": [{ "chartVersion": running }] } }),
                ),
                node(
                    names::HELM_CHART,
                    "a",
                    json!({ "spec": spec["chart"]["spec"], "status": { "observedSourceArtifactRevision": built_from, "artifact": { "revision": "2.0.0" } } }),
                ),
                node(names::KUSTOMIZATION, "child", json!({ "metadata": { "labels": labels }, "fails": child })),
            ];
            let found = verdict(kustomization("root", "fleet", "new", &["release-a"]), others).causes;
            found.into_iter().map(|(_, why)| why).collect::<String>()
        };
        assert_eq!(causes("old", "2.0.0", Value::Null), "HelmChart/n/a has not been built from new yet");
        assert_eq!(causes("new", "1.0.0", Value::Null), "it is at 1.0.0, and not at 2.0.0");
        assert_eq!(causes("new", "2.0.0", "broken".into()), "broken");
        assert_eq!(causes("new", "2.0.0", Value::Null), "");
    }
}
