//! What Kustomizations and HelmReleases have deployed, and what Flux does with it when they go.

use serde_json::Value;

use super::names;
use crate::manifest::{Id, Object, Reference, array, kinds, text};

/// Empty for one that deploys to another cluster.
pub fn inventory(deployer: &Object) -> Vec<Reference> {
    entries(deployer).iter().filter_map(parse_entry).collect()
}

/// Gives the entries of an inventory less these objects, or nothing if it has none of them.
pub fn inventory_without(deployer: &Object, ids: &[Id]) -> Option<Vec<Value>> {
    let is_left_out = |entry: &&Value| parse_entry(entry).is_some_and(|it| ids.contains(&it.id));
    let (left_out, others): (Vec<_>, Vec<_>) = entries(deployer).iter().partition(is_left_out);
    (!left_out.is_empty()).then(|| others.into_iter().cloned().collect())
}

fn entries(deployer: &Object) -> &[Value] {
    if deployer["spec"]["kubeConfig"].is_null() { array(&deployer["status"]["inventory"]["entries"]) } else { &[] }
}

fn parse_entry(entry: &Value) -> Option<Reference> {
    let (namespace, rest) = text(&entry["id"]).split_once('_')?;
    let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
    let id = Id { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.replace("__", ":") };
    Some(Reference { id, version: text(&entry["v"]).into() })
}

/// Gives the step that a Kustomization's sync is at, if that sync may still apply or prune. Health checks come last and
/// write nothing, and after a failure the reason is `ProgressingWithRetry`.
pub fn sync_under_way(kustomization: &Object) -> Option<&str> {
    let reconciling = kustomization.condition("Reconciling")?;
    let step = text(&reconciling["message"]);
    let is_running = reconciling["status"] == "True" && reconciling["reason"] == "Progressing";
    (is_running && !is_checking_health(kustomization)).then_some(step)
}

pub fn is_checking_health(kustomization: &Object) -> bool {
    kustomization.condition("Reconciling").is_some_and(|it| text(&it["message"]).starts_with("Running health checks"))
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
pub const HELM_RELEASE_NAME: &str = "meta.helm.sh/release-name";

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

/// Whether Flux deletes an object along with a deployer whose inventory lists it, or whose labels it has. Protection aside.
pub fn goes_with(object: &Object, deployer: &Object, is_listed: bool) -> bool {
    if deployer.is(names::KUSTOMIZATION) {
        return is_listed && names::deployer_of(object, names::KUSTOMIZATION) == Some(deployer.id());
    }
    // Helm marks what it will uninstall. That is neither the CRDs of a chart's `crds`, nor a namespace that it has made.
    let is_of_a_template = object.annotation(HELM_RELEASE_NAME).is_some();
    if object.is(kinds::CRD) || object.is(kinds::NAMESPACE) || deployer["status"]["inventory"].is_null() {
        // An operator may copy its object's labels and annotations to what it makes, but then it is its owner.
        is_of_a_template && (is_listed || object["metadata"]["ownerReferences"].is_null())
    } else {
        is_listed
    }
}

/// The deployers that an object's labels name.
pub fn parents(object: &Object) -> impl Iterator<Item = Id> {
    [names::KUSTOMIZATION, names::HELM_RELEASE].into_iter().filter_map(|kind| names::deployer_of(object, kind))
}

/// The deployers that this one names in `dependsOn`. An entry that names no kind is of the dependent's own.
pub fn dependencies(object: &Object) -> impl Iterator<Item = Id> {
    array(&object["spec"]["dependsOn"]).iter().map(|dependency| {
        let field = |name: &str, otherwise| dependency[name].as_str().unwrap_or(otherwise);
        let (api_version, kind) = (field("apiVersion", object.api_version()), field("kind", object.kind()));
        Reference::new(api_version, kind, field("namespace", object.namespace()), field("name", "")).id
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
