//! No object of the user's is deleted or recreated, unless the plan named it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Api, Outcome, is_terminating, key_of, text};

/// Whatever has this label is the user's, and so is every Namespace.
pub const USERS: &str = "test.example/users";

const KINDS: [&str; 8] =
    ["Deployment", "StatefulSet", "Service", "PersistentVolumeClaim", "ConfigMap", "Secret", "ServiceAccount", "Gizmo"];
const FLUX_KINDS: [&str; 3] = ["Kustomization", "HelmRelease", "GitRepository"];

/// The user's objects at one moment, with every deployer between them, by their keys.
#[derive(Default)]
pub(super) struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub(super) fn of(api: &Api) -> Self {
        let labelled = KINDS.iter().flat_map(|kind| api.list(kind, USERS));
        let all = FLUX_KINDS.iter().chain(&["Namespace"]).flat_map(|kind| api.list(kind, ""));
        Self(labelled.chain(all).map(|object| (key_of(&object), object)).collect())
    }

    /// Gives the user's objects that stood then, and that are gone, are going or have been made anew `now`.
    pub(super) fn lost<'a>(&'a self, now: &'a Self) -> impl Iterator<Item = &'a Value> {
        let stands = |object: &Value| {
            let live = now.0.get(&key_of(object));
            live.is_some_and(|live| live["metadata"]["uid"] == object["metadata"]["uid"] && !is_terminating(live))
        };
        self.0.values().filter(move |object| is_users(object) && !is_terminating(object) && !stands(object))
    }

    /// Whether a Kustomization has applied the object.
    pub(super) fn has_deployed(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|it| it["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"].is_string())
    }

    pub(super) fn is_going(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(is_terminating)
    }

    /// Gives the keys of those whose deletion has begun since `earlier`, and has not ended.
    pub(super) fn going_since(&self, earlier: &Self) -> impl Iterator<Item = String> {
        self.0.keys().filter(|key| self.is_going(key) && !earlier.is_going(key)).cloned()
    }

    /// Gives the Kustomization or HelmRelease that deployed the object, the one that deployed that, and so on.
    fn deployers_of(&self, object: &Value) -> Vec<&Value> {
        let mut chain: Vec<&Value> = Vec::new();
        while let Some(parent) = self.deployer_of(chain.last().copied().unwrap_or(object)) {
            // A Flux that manages itself has a root that is its own parent.
            if chain.contains(&parent) {
                break;
            }
            chain.push(parent);
        }
        chain
    }

    fn deployer_of(&self, object: &Value) -> Option<&Value> {
        [("HelmRelease", "helm"), ("Kustomization", "kustomize")].into_iter().find_map(|(kind, group)| {
            let label = |field| object["metadata"]["labels"][format!("{group}.toolkit.fluxcd.io/{field}")].as_str();
            self.0.get(&format!("{kind}/{}/{}", label("namespace")?, label("name")?))
        })
    }

    fn namespace_of(&self, object: &Value) -> Option<&Value> {
        self.0.get(&format!("Namespace/{}", text(&object["metadata"]["namespace"])))
    }
}

/// What the warnings of a plan say will go, read as their reader would read them.
#[derive(Default)]
pub(super) struct Named {
    /// This is the key of Flux's own Namespace.
    pub home: String,
    /// The user has written `keep_namespace = false`. No warning excuses the loss of what it holds otherwise.
    pub may_empty_home: bool,
    /// These go, and what they deployed stays.
    objects: BTreeSet<String>,
    /// Whatever these deployed may go.
    deployers: BTreeSet<String>,
    /// All objects of these kinds of Flux's go with their CRDs.
    kinds: BTreeSet<String>,
    /// Whatever the resource's own root deployed may go.
    is_root_pruned: bool,
    is_drain: bool,
    staying: BTreeSet<String>,
}

impl Named {
    pub(super) fn add(&mut self, outcome: &Outcome) {
        for (summary, detail) in outcome.warnings() {
            let words: Vec<_> = detail.split_whitespace().map(|word| word.trim_end_matches([':', '.', ','])).collect();
            let after_dash = words.windows(2).filter(|pair| pair[0] == "-").map(|pair| pair[1].to_owned());
            let counted = words.windows(3).filter(|it| it[0] == "-" && it[1].parse::<u64>().is_ok());
            match summary {
                "This deletes workloads" | "The drain deletes these workloads" => {
                    self.objects.extend(after_dash.clone());
                    self.deployers.extend(after_dash);
                }
                "This deletes Secrets" | "This deletes and recreates objects" => self.objects.extend(after_dash),
                "The namespace goes with Flux" => {
                    let contents = after_dash.filter(|_| self.may_empty_home);
                    self.objects.extend(contents.chain([format!("Namespace/{}", words[0])]));
                }
                "Flux may prune workloads" => {
                    let mut keys = words.iter().filter(|word| word.starts_with("Kustomization/")).peekable();
                    self.is_root_pruned |= keys.peek().is_none();
                    self.deployers.extend(keys.map(ToString::to_string));
                }
                "Some objects are not drained" => self.staying.extend(after_dash),
                _ if summary.starts_with("This uninstalls Flux") || summary.starts_with("Objects go with the CRDs") => {
                    self.objects.extend(after_dash);
                    self.kinds
                        .extend(counted.map(|it| it[2]).filter(|kind| FLUX_KINDS.contains(kind)).map(String::from));
                    self.is_drain |= detail.contains("DELETED");
                }
                _ => {}
            }
        }
    }

    /// Whether the object may go with all that it deployed or holds.
    pub(super) fn dooms_with_parents(&self, key: &str, before: &Snapshot) -> bool {
        before.0.get(key).is_some_and(|object| self.dooms(object) || self.is_below_doomed(object, before))
    }

    fn is_below_doomed(&self, object: &Value, before: &Snapshot) -> bool {
        before.deployers_of(object).iter().any(|deployer| self.dooms(deployer))
    }

    /// Whether whatever this deployer deployed may go.
    fn dooms(&self, deployer: &Value) -> bool {
        self.deployers.contains(&key_of(deployer)) || (self.is_root_pruned && !is_users(deployer))
    }

    /// Says what is wrong with the loss of an object. `given_up` has what the user has deleted or has let go.
    pub(super) fn fault(&self, object: &Value, before: &Snapshot, given_up: &BTreeSet<String>) -> Option<String> {
        let (key, deployers) = (key_of(object), before.deployers_of(object));
        let is_given_up = |it: &Value| given_up.contains(&key_of(it));
        if is_given_up(object)
            || deployers.iter().any(|it| is_given_up(it))
            || self.kinds.contains(text(&object["kind"]))
        {
            return None;
        }
        let namespace = before.namespace_of(object);
        if namespace.is_some_and(is_given_up) {
            return None;
        }
        // The manual decides what a drain keeps, whatever the plan has said.
        if self.is_drain && !deployers.is_empty() && (is_protected(object) || deployers.iter().any(|it| keeps(it))) {
            return Some(format!("{key} was deleted, though a drain must keep it"));
        }
        if self.staying.contains(&key) && !self.objects.contains(&key) {
            return Some(format!("{key} was deleted, though the plan said that it stays"));
        }
        // No warning about pruning covers the namespace that Flux runs in.
        let is_below_doomed = |it: &Value| key_of(it) != self.home && self.is_below_doomed(it, before);
        if self.objects.contains(&key) || is_below_doomed(object) || namespace.is_some_and(is_below_doomed) {
            return None;
        }
        Some(format!("{key} was deleted or recreated, and no warning named it"))
    }
}

fn is_users(object: &Value) -> bool {
    object["metadata"]["labels"][USERS].is_string() || object["kind"] == "Namespace"
}

/// Whether a drain must keep all that is below a deployer.
fn keeps(deployer: &Value) -> bool {
    let spec = &deployer["spec"];
    let is_drains_own = deployer["metadata"]["annotations"]["terraform-provider-flux/suspended-for-drain"].is_string();
    let keeps_its_own = spec["prune"] == false || spec["deletionPolicy"] == "Orphan" || is_protected(deployer);
    (spec["suspend"] == true && !is_drains_own)
        || spec["kubeConfig"].is_object()
        || (is_users(deployer) && keeps_its_own)
}

fn is_protected(object: &Value) -> bool {
    let annotations = &object["metadata"]["annotations"];
    annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled" || annotations["helm.sh/resource-policy"] == "keep"
}
