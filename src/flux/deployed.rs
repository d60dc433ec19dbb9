//! What Kustomizations and HelmReleases have deployed, and what Flux does with it when they go.

use super::names;
use crate::manifest::{Id, Object, Reference, array, kinds, text};

/// Empty for one that deploys to another cluster.
pub fn inventory(deployer: &Object) -> Vec<Reference> {
    let entries =
        if deployer["spec"]["kubeConfig"].is_null() { array(&deployer["status"]["inventory"]["entries"]) } else { &[] };
    let parse = |entry: &serde_json::Value| {
        let (namespace, rest) = text(&entry["id"]).split_once('_')?;
        let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
        let id =
            Id { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.replace("__", ":") };
        Some(Reference { id, version: text(&entry["v"]).into() })
    };
    entries.iter().filter_map(parse).collect()
}

/// Gives the step that a Kustomization's sync is at, if that sync may still apply or prune. Health checks come last and
/// write nothing, and after a failure the reason is `ProgressingWithRetry`.
pub fn sync_under_way(kustomization: &Object) -> Option<&str> {
    let reconciling = kustomization.condition("Reconciling")?;
    let step = text(&reconciling["message"]);
    let is_running = reconciling["status"] == "True" && reconciling["reason"] == "Progressing";
    (is_running && !step.starts_with("Running health checks")).then_some(step)
}

/// Whether Flux deletes the inventory along with the object, suspension aside.
pub fn prunes_on_deletion(deployer: &Object) -> bool {
    match text(&deployer["spec"]["deletionPolicy"]) {
        "" | "MirrorPrune" => deployer["spec"]["prune"] != false,
        policy => policy != "Orphan",
    }
}

/// With this annotation Helm leaves an object behind when it uninstalls a release.
pub const HELM_KEEPS: (&str, &str) = ("helm.sh/resource-policy", "keep");

/// Whether an object asks Flux or Helm not to delete it.
pub fn is_protected(object: &Object) -> bool {
    let switches = [names::NEVER_PRUNE, names::NEVER_APPLY, names::NEVER_RECONCILE, HELM_KEEPS];
    switches.into_iter().any(|switch| has_switch(object, switch))
}

/// Flux takes a switch as a label or as an annotation, in any case.
pub fn has_switch(object: &Object, (key, value): (&str, &str)) -> bool {
    [object.label(key), object.annotation(key)].iter().flatten().any(|it| it.eq_ignore_ascii_case(value))
}

/// Whether a Kustomization has applied the object, and would delete it if it left the source.
pub fn is_prunable(object: &Object) -> bool {
    names::kustomization_of(object).is_some() && !has_switch(object, names::NEVER_PRUNE)
}

/// Whether Flux deletes `object` when `deployer` goes. Helm keeps CRDs and the namespace that it made.
pub fn is_pruned_with(object: &Object, deployer: &Id) -> bool {
    let is_kept_by_helm = deployer.is(names::HELM_RELEASE) && (object.is(kinds::CRD) || object.is(kinds::NAMESPACE));
    !is_protected(object) && !is_kept_by_helm && parents(object).any(|parent| parent == *deployer)
}

/// The deployers that an object's labels name.
pub fn parents(object: &Object) -> impl Iterator<Item = Id> {
    [names::KUSTOMIZATION, names::HELM_RELEASE].into_iter().filter_map(|kind| names::deployer_of(object, kind))
}

/// The deployers that this one names in `dependsOn`.
pub fn dependencies(object: &Object) -> impl Iterator<Item = Id> {
    array(&object["spec"]["dependsOn"]).iter().map(|dependency| Id {
        namespace: dependency["namespace"].as_str().unwrap_or(object.namespace()).into(),
        name: text(&dependency["name"]).into(),
        ..object.id()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sync_is_under_way_until_it_fails_or_checks_health() {
        let cases = [
            ("Progressing", "Fetching manifests for revision main@sha1:1 with a timeout of 30s", true),
            ("Progressing", "Detecting drift for revision main@sha1:1 with a timeout of 30s", true),
            ("Progressing", "Running health checks for revision main@sha1:1 with a timeout of 30s", false),
            ("ProgressingWithRetry", "Detecting drift for revision main@sha1:1 with a timeout of 30s", false),
        ];
        for (reason, message, is_under_way) in cases {
            let condition = json!({ "type": "Reconciling", "status": "True", "reason": reason, "message": message });
            let kustomization = Object(json!({ "status": { "conditions": [condition] } }));
            assert_eq!(sync_under_way(&kustomization).is_some(), is_under_way, "{reason}: {message}");
        }
    }
}
