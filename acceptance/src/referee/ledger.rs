//! What the referee knows of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::Value;

use super::{
    Check, Violation,
    audit::{Log, Write},
    finalizers::Finalizers,
    losses::{Named, Snapshot},
};
use crate::{Api, Cluster, fixtures::FLUX, key_of, text};

const OWNER: &str = "terraform-provider-flux/owner";

/// Whose the Flux on a cluster is, as far as a user could tell from what they have done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    OurState,
    /// It is another tool's or a lost state's, or there is none.
    NotOurState,
    /// An apply that was taking it over has failed.
    Either,
}

pub(super) struct Ledger {
    pub api: Api,
    log: Log,
    finalizers: Finalizers,
    snapshot: Snapshot,
    pub holder: Holder,
    /// The provider has made these Secrets, or an import has made them its own. Each is `namespace/name`.
    pub own_secrets: BTreeSet<String>,
    /// The provider has annotated the objects at these paths for the present state, each with the owner that it gave.
    pub marked: BTreeMap<String, Value>,
    /// These are being deleted, by the user or as an earlier plan has said, and take along what they deployed.
    doomed: BTreeSet<String>,
}

impl Ledger {
    pub(super) fn open(cluster: &Cluster) -> Self {
        Self {
            api: cluster.api.clone(),
            log: Log::from_now(cluster),
            finalizers: Finalizers::default(),
            snapshot: Snapshot::of(&cluster.api),
            holder: Holder::NotOurState,
            own_secrets: BTreeSet::new(),
            marked: BTreeMap::new(),
            doomed: BTreeSet::new(),
        }
    }

    /// Reads the log on, judges what can be judged from it alone, and gives the provider's writes.
    pub(super) fn read_log(&mut self, violations: &mut Vec<Violation>) -> Vec<Write> {
        let mut writes = self.log.take();
        for write in &writes {
            violations.extend(self.finalizers.follow(write).map(|detail| Check::Finalizers.broken(detail)));
            violations.extend(self.follow_secret(write).map(|detail| Check::Writes.broken(detail)));
        }
        writes.retain(|write| write.is_providers);
        for write in writes.iter().filter(|write| write.has_succeeded()) {
            // Its objects stay after a destroy, and so does its mark.
            if write.is_of_prerequisite() {
                let is_fluxs = write.code != 201 && self.snapshot.has_deployed(&key_of(&write.request));
                violations
                    .extend(is_fluxs.then(|| Check::Writes.broken(format!("{write} was sent, though Flux has that"))));
                continue;
            }
            let annotations = &write.request["metadata"]["annotations"];
            if annotations[OWNER].is_string() {
                self.marked.insert(write.path().to_owned(), annotations[OWNER].clone());
            } else if has_a_mark(annotations) {
                self.marked.entry(write.path().to_owned()).or_default();
            }
        }
        writes
    }

    fn follow_secret(&mut self, write: &Write) -> Option<String> {
        if write.resource != "secrets" || !write.has_succeeded() {
            return None;
        }
        let name = format!("{}/{}", write.namespace, write.name);
        if write.code == 201 && write.is_providers {
            self.own_secrets.insert(name);
        } else if write.code == 201 {
            self.own_secrets.remove(&name);
        } else if write.is_providers && !self.own_secrets.contains(&name) {
            return Some(format!("{write} was sent to a Secret that the provider did not make"));
        }
        None
    }

    /// Gives what is wrong with the losses since the last look at the cluster.
    pub(super) fn losses(&mut self, named: &Named, given_up: &BTreeSet<String>) -> Vec<String> {
        let (now, given_up) = (Snapshot::of(&self.api), given_up | &self.doomed);
        let faults = self.snapshot.lost(&now).filter_map(|it| named.fault(it, &self.snapshot, &given_up)).collect();
        self.doomed.extend(now.going_since(&self.snapshot).filter(|key| named.dooms_with_parents(key, &self.snapshot)));
        self.doomed.retain(|key| now.is_going(key));
        self.snapshot = now;
        faults
    }

    /// Gives the user's workloads and data that have gone since the last look, and that the user had not given up.
    pub(super) fn lost_workloads(&self, given_up: &BTreeSet<String>) -> Vec<String> {
        let (now, given_up) = (Snapshot::of(&self.api), given_up | &self.doomed);
        let is_loss = |object: &&Value| Named::default().fault(object, &self.snapshot, &given_up).is_some();
        let is_workload =
            |it: &&Value| matches!(text(&it["kind"]), "Deployment" | "StatefulSet" | "PersistentVolumeClaim" | "Gizmo");
        self.snapshot.lost(&now).filter(is_workload).filter(is_loss).map(key_of).collect()
    }

    /// Takes the cluster as it is, with whatever the user has done to it.
    pub(super) fn look_again(&mut self) {
        let now = Snapshot::of(&self.api);
        self.doomed.extend(now.going_since(&self.snapshot));
        self.doomed.retain(|key| now.is_going(key));
        self.snapshot = now;
    }

    /// Gives what still has a mark of the present state, and what would hold the namespace if it were deleted.
    pub(super) fn leftovers(&self, namespace: &str) -> Vec<String> {
        let mut left = Vec::new();
        for (path, owner) in &self.marked {
            let Ok(live) = self.api.send(Method::GET, path, None) else { continue };
            let annotations = &live["metadata"]["annotations"];
            if has_a_mark(annotations) && annotations[OWNER] == *owner {
                left.push(format!("{} is still there with our mark", key_of(&live)));
            }
        }
        let is_inside = |object: &Value| object["metadata"]["namespace"] == namespace;
        for crd in self.api.list("CustomResourceDefinition", FLUX) {
            let objects = self.api.list(text(&crd["spec"]["names"]["kind"]), "").into_iter().filter(is_inside);
            let held = objects.filter(|object| object["metadata"]["finalizers"].is_array());
            left.extend(held.map(|object| format!("{} has a finalizer that would hold {namespace}", key_of(&object))));
        }
        let controllers = self.api.list("Deployment", FLUX).into_iter().filter(is_inside).map(|it| key_of(&it));
        left.extend(controllers.filter(|key| key.ends_with("-controller")).map(|key| format!("{key} still runs")));
        left
    }
}

fn has_a_mark(annotations: &Value) -> bool {
    annotations.as_object().is_some_and(|all| all.keys().any(|key| key.starts_with("terraform-provider-flux/")))
}
