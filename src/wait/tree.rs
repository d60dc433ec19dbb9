//! Whether the awaited objects, and all the Kustomizations and HelmReleases below them, are ready. It does no I/O.

#![forbid(clippy::disallowed_methods)]

use std::collections::{BTreeMap, BTreeSet};

use super::{
    node::{Node, Nodes},
    sources::Sources,
};
use crate::{
    flux::{names, revision},
    manifest::Id,
};

/// The drawing of a tree is cut here, since nobody reads more and its first lines already name causes.
const MOST_LINES: usize = 60;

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
    sources: Sources<'a>,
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

/// `others` has every Kustomization, HelmRelease and source of the cluster.
pub(super) fn judge(awaited: &Nodes, others: &Nodes, rules: &Rules) -> Verdict {
    let mut installed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, node) in others {
        if let Some(release) = &node.installed_by {
            installed.entry(release).or_default().push(id);
        }
    }
    let mut walk = Walk {
        others,
        sources: Sources::new(others),
        installed,
        descendants: rules.descendants,
        visited: awaited.keys().collect(),
        verdict: Verdict::default(),
    };
    for (id, node) in awaited {
        let why = node.unready().or_else(|| revision::shortfall(&node.revisions, rules.revision?));
        let expected = node.source().zip(node.revisions.first()).filter(|_| id.is(names::KUSTOMIZATION));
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
                    let why = node.map_or(Some("it does not exist".into()), |node| self.problem(child, node, expected));
                    stack.push((depth + 1, child, node, why));
                }
            }
        }
    }

    fn problem(&mut self, id: &Id, node: &'a Node, expected: Option<Expected>) -> Option<String> {
        let problem = node.unready().or_else(|| self.sources.problem_behind(node));
        match expected {
            _ if problem.is_some() => problem,
            // The source may have moved on since, and a Kustomization that is still at the awaited commit will do.
            Some(Expected { source, revision }) if node.source() == Some(source) => {
                revision::shortfall(&node.revisions, revision)
            }
            _ => self.sources.shortfall(id, node),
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
    use crate::manifest::{Object, health::Health};

    fn git(name: &str, revision: &str) -> (Id, Node) {
        let artifact = json!({ "revision": revision, "digest": "sha256:1", "url": "http://source/1.tar.gz" });
        node(names::SOURCES[0], name, json!({ "status": { "artifact": artifact } }))
    }

    fn causes(children: &[&str], others: impl Into<Nodes>) -> String {
        let found = verdict(kustomization("root", "fleet", "new", children), others).causes;
        found.into_iter().map(|(_, why)| why).collect()
    }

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
            git("fleet", "new"),
            git("other", "its-own"),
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
                git("fleet", "new"),
            ];
            causes(&["release-a"], others)
        };
        assert_eq!(causes("old", "2.0.0", Value::Null), "HelmChart/n/a has not been built from new yet");
        assert_eq!(causes("new", "1.0.0", Value::Null), "it is at 1.0.0, and not at 2.0.0");
        assert_eq!(causes("new", "2.0.0", "broken".into()), "broken");
        assert_eq!(causes("new", "2.0.0", Value::Null), "");
    }

    #[test]
    fn a_child_with_a_source_of_its_own_must_be_at_what_that_gives_now() {
        let failing = node(names::SOURCES[0], "team", json!({ "fails": "no such branch" }));
        let including = |name| {
            node(names::SOURCES[0], "team", json!({ "spec": { "include": [{ "repository": { "name": name } }] } }))
        };
        for (source, expected) in [
            (git("team", "first"), ""),
            (git("team", "second"), "it is at first, and not at second"),
            (failing, "GitRepository/n/team: no such branch"),
            (git("renamed", "first"), "GitRepository/n/team does not exist"),
            (including("absent"), "GitRepository/n/absent does not exist"),
            (including("team"), "GitRepository/n/team is built from itself, or through too many sources"),
        ] {
            assert_eq!(causes(&["child"], [kustomization("child", "team", "first", &[]), source]), expected);
        }
    }

    #[test]
    fn a_release_from_a_registry_must_run_the_digest_that_its_source_has() {
        for (running, expected) in [("sha256:2", ""), ("sha256:1", "it is at 1.0.0, and not at sha256:2")] {
            let spec = json!({ "chartRef": { "kind": "OCIRepository", "name": "chart" } });
            let status = json!({ "history": [{ "chartVersion": "1.0.0", "ociDigest": running }] });
            let others = [
                node(names::HELM_RELEASE, "release-a", json!({ "spec": spec, "status": status })),
                node(names::SOURCES[1], "chart", json!({ "status": { "artifact": { "revision": "1.0.0@sha256:2" } } })),
            ];
            assert_eq!(causes(&["release-a"], others), expected);
        }
    }
}
