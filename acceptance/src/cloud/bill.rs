//! The referee of a drain. It knows only what the operators have charged for, the cluster, and what the run has said.

use serde_json::Value;

use super::{
    Cloud, Plane, Snapshot,
    parts::{GUARD, NETWORK, OPERATORS},
    snapshot,
};
use crate::{is_terminating, key_of, text};

impl Cloud {
    /// Notes what is wrong at this moment, whatever comes of it.
    pub(super) fn watch(&mut self, now: &Snapshot) {
        let has_gone = |key: &str| self.seen.contains_key(key) && !now.contains_key(key);
        let runs_flux = now.keys().any(|key| key.starts_with("Deployment/") && key.ends_with("/kustomize-controller"));
        let mut faults = Vec::new();
        for key in self.seen.keys().filter(|key| has_gone(key)) {
            if self.bill.contains_key(key) {
                faults.push(format!("{key} has lost its finalizer before it was released"));
            }
            if runs_flux && (key == NETWORK || key.starts_with("Node/")) {
                faults.push(format!("{key} has gone while Flux ran"));
            }
        }
        if has_gone(&format!("Deployment/{OPERATORS}/guard")) && now.contains_key(GUARD) {
            faults.push(format!("{GUARD} has outlived its server, and refuses every deletion"));
        }
        for (key, _) in self.seen.iter().filter(|(_, object)| is_protected(object)) {
            if now.get(key).is_none_or(is_terminating) {
                faults.push(format!("{key} was deleted, though it is protected"));
            }
        }
        faults.retain(|fault| !self.faults.contains(fault));
        self.faults.extend(faults);
        for (key, object) in now {
            self.seen.entry(key.clone()).or_insert_with(|| object.clone());
        }
    }

    /// Gives all that is wrong once a destroy has succeeded. `planned` and `reported` are the texts in which its plan and
    /// its end say what stays. `may_stay` says whether the layout gives an object any cause to.
    pub fn judge(
        &mut self,
        plane: &dyn Plane,
        planned: &str,
        reported: &str,
        may_stay: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let now = snapshot(plane);
        self.watch(&now);
        let mut faults = self.faults.clone();
        faults.extend(
            now.values()
                .filter(|it| is_terminating(it) && it["kind"] != "Pod")
                .map(|it| format!("{} is still held", key_of(it))),
        );
        for key in self.bill.keys() {
            let Some(live) = now.get(key) else { continue };
            let handle = live["spec"]["csi"]["volumeHandle"].as_str();
            let address = handle.unwrap_or(text(&live["status"]["loadBalancer"]["ingress"][0]["hostname"]));
            for (when, said) in [("plan", planned), ("end of the run", reported)] {
                if !said.contains(&format!("{key}:")) || !said.contains(address) {
                    faults.push(format!("{key} still costs money, and the {when} has not named it"));
                }
            }
            if !self.can_be_operated(live, &now) {
                faults.push(format!("{key} stays, and its operator does not work"));
            }
            if !may_stay(key) {
                faults.push(format!("{key} stays for no cause"));
            }
        }
        let named = reported.split_whitespace().filter_map(|word| word.strip_suffix(':'));
        let gone = named.filter(|key| self.seen.contains_key(*key) && !now.contains_key(*key));
        faults.extend(gone.map(|key| format!("{key} has gone, and the end of the run says that it is left")));
        faults
    }
}

/// Flux's own objects are protected too, and so is what a drain needs for a while.
fn is_protected(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"].as_object();
    object["metadata"]["labels"]["app.kubernetes.io/part-of"] != "flux"
        && annotations.is_some_and(|all| {
            all.contains_key("kustomize.toolkit.fluxcd.io/prune")
                && !all.keys().any(|key| key.starts_with("terraform-provider-flux/"))
        })
}
