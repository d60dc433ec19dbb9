//! What keeps Flux from deleting the Namespace that it runs in, with no write to that Namespace.
//!
//! An annotation on it would do for Kustomizations, but Helm ignores that one, and whoever declares the Namespace in
//! Terraform would see it as a difference in every plan.

use serde_json::{Value, json};

use super::{
    metadata::PROVIDER_DOMAIN,
    names::{HELM, HELM_RELEASE, KUSTOMIZATION, KUSTOMIZE, NEVER_PRUNE},
};
use crate::manifest::{Object, admission, array};

/// This names the admission policy and its binding. It is a stored format.
pub fn policy_name(namespace: &str) -> String {
    format!("{PROVIDER_DOMAIN}-keep-{namespace}")
}

/// Gives a policy, and its binding, by which the API server refuses to let Flux prune or uninstall the Namespace.
///
/// A controller may impersonate any service account, so all of those are refused, but only while Flux owns the Namespace.
/// The controllers' own accounts always are, since Flux reads the labels first, and they may go before its deletion comes.
pub fn policy(namespace: &str) -> [Object; 2] {
    let has = |map: &str, key: &str| format!("(has(oldObject.metadata.{map}) && '{key}' in oldObject.metadata.{map})");
    let [of_kustomization, of_release] =
        [KUSTOMIZATION, HELM_RELEASE].map(|(group, _)| has("labels", &format!("{group}/name")));
    let has_prune_disabled = format!(
        "({} && oldObject.metadata.annotations['{}'] == '{}')",
        has("annotations", NEVER_PRUNE.0),
        NEVER_PRUNE.0,
        NEVER_PRUNE.1
    );
    let is_account = "request.userInfo.username.startsWith('system:serviceaccount:')";
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "resourceNames": [namespace],
        "operations": ["DELETE"],
    });
    let [kustomize, helm] = [KUSTOMIZE, HELM].map(|name| format!("'system:serviceaccount:{namespace}:{name}'"));
    let refused = format!(
        "request.userInfo.username in [{kustomize}, {helm}] || \
         ({is_account} && ({of_release} || ({of_kustomization} && !{has_prune_disabled})))"
    );
    let message = format!(
        "Flux runs in this Namespace, which would hang if Flux deleted it. Take Flux's labels off it, or annotate it \
         with {}: {}.",
        NEVER_PRUNE.0, NEVER_PRUNE.1
    );
    admission::refusal(&policy_name(namespace), rule, &refused, &message)
}

/// Gives the root Kustomization's patches with one more, by which it protects the Namespace if it ever applies it. It
/// then leaves the Namespace without a word, where the policy would fail its sync. Gives nothing if it has that patch.
pub fn patches_with_guard(root: &Object, namespace: &str) -> Option<Vec<Value>> {
    let mut protected = Object::new("v1", "Namespace", "", namespace);
    protected.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
    let guard = json!({
        "target": { "version": "v1", "kind": "Namespace", "name": namespace },
        "patch": protected.to_string(),
    });
    let patches = array(&root["spec"]["patches"]);
    (!patches.contains(&guard)).then(|| [patches, &[guard]].concat())
}
