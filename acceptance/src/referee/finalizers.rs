//! No finalizer of Flux's is removed while a controller could still act on its object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::audit::Write;
use crate::{fixtures::reconciles, key_of, text};

/// What the audit log has told so far of the controllers, and of the provider's writes to Flux's objects.
#[derive(Default)]
pub(super) struct Finalizers {
    /// These pods have started, and the kubelet has not yet ended them. Deleting a pod does not stop it.
    running: BTreeMap<String, Value>,
    deleted_accounts: BTreeSet<String>,
    suspended: BTreeSet<String>,
    deleted: BTreeSet<String>,
}

impl Finalizers {
    /// Takes the next write of the log, and says what is wrong with it.
    pub(super) fn follow(&mut self, write: &Write) -> Option<String> {
        let name = format!("{}/{}", write.namespace, write.name);
        match (write.resource.as_str(), write.verb.as_str()) {
            ("pods", "patch") if write.response["status"]["phase"] == "Running" => {
                self.running.insert(name, write.response.clone());
            }
            ("pods", "delete") if !write.is_providers && write.uri.ends_with("gracePeriodSeconds=0") => {
                self.running.remove(&name);
            }
            ("serviceaccounts", "delete") if write.has_succeeded() => drop(self.deleted_accounts.insert(name)),
            ("serviceaccounts", _) if write.has_succeeded() => drop(self.deleted_accounts.remove(&name)),
            _ if write.is_providers && write.has_succeeded() && write.group.ends_with(".fluxcd.io") => {
                return self.follow_flux_object(write);
            }
            _ => {}
        }
        None
    }

    fn follow_flux_object(&mut self, write: &Write) -> Option<String> {
        let path = write.path().to_owned();
        if write.verb == "delete" {
            self.deleted.insert(path);
            return None;
        }
        if removes_finalizer(&write.request) {
            // A controller can neither put a finalizer back on a deleted object, nor prune for a suspended one.
            let deploys = matches!(write.resource.as_str(), "kustomizations" | "helmreleases");
            if self.deleted.contains(&path) && (!deploys || self.suspended.contains(&path)) {
                return None;
            }
            let pod = self.running.values().find(|pod| self.could_act(pod, write))?;
            return Some(format!("{write} removed a finalizer while {} ran", key_of(pod)));
        }
        self.deleted.remove(&path);
        if write.request["spec"]["suspend"] == true {
            self.suspended.insert(path);
        } else {
            self.suspended.remove(&path);
        }
        None
    }

    fn could_act(&self, pod: &Value, write: &Write) -> bool {
        let account = format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["spec"]["serviceAccountName"]));
        reconciles(pod, &write.group, &write.namespace) && !self.deleted_accounts.contains(&account)
    }
}

/// The request is a merge patch, or else a JSON patch.
fn removes_finalizer(request: &Value) -> bool {
    match request["metadata"].get("finalizers") {
        Some(finalizers) => !finalizers.to_string().contains("fluxcd.io"),
        None => request.is_array() && request.to_string().contains("/metadata/finalizers"),
    }
}
