//! Our marks on cluster objects, and the merge patches that set and remove them. They are a stored format.

use serde_json::{Value, json};

use crate::{
    cluster::FIELD_MANAGER,
    flux::{
        deployed,
        names::{self, NEVER_PRUNE},
    },
    manifest::{Object, array, owned},
};

/// Its value is `<namespace>/<random>`: the installation, and the resource that last took it.
pub(super) const OWNER: &str = "terraform-provider-flux/owner";
/// Its value is the kind of deployer that is to take the object over.
pub(super) const PREREQUISITE: &str = "terraform-provider-flux/prerequisite";
/// A drain or a teardown, and not the user, has suspended the object.
const SUSPENDED: &str = "terraform-provider-flux/suspended-for-drain";
/// A drain, and not the user, has protected the object from pruning.
const PROTECTED: &str = "terraform-provider-flux/protected-for-drain";
/// It holds, in JSON, the [`READIED_FIELDS`] as they were before a drain changed them.
const SPEC_BEFORE: &str = "terraform-provider-flux/spec-before-drain";

const READIED_FIELDS: [&str; 3] = ["dependsOn", "prune", "deletionPolicy"];
/// No object has this name, so one that depends on it applies nothing.
const UNMET_DEPENDENCY: &str = "being-drained";

pub(super) fn owner(live: &Object) -> Option<&str> {
    live.annotation(OWNER)
}

/// Whether a field only keeps track of who looks after the object, and so is of no interest in a plan.
pub(super) fn is_bookkeeping(name: &[String]) -> bool {
    let [metadata, _, key] = name else { return name == ["metadata", "finalizers"] };
    let keys = [
        OWNER,
        names::REQUESTED_AT,
        names::FORCED_AT,
        "kustomize.toolkit.fluxcd.io/name",
        "kustomize.toolkit.fluxcd.io/namespace",
    ];
    metadata == "metadata" && keys.contains(&key.as_str())
}

/// Whether this provider itself has put the mark on the object. Whoever copies an object copies its annotations too.
pub(super) fn is_applied_by(live: &Object, mark: &str) -> bool {
    owner(live) == Some(mark) && owned::applied_by(live, FIELD_MANAGER).is_some()
}

/// Flux's CRDs get no owner, because installations share them.
pub(super) fn marked(object: &Object, mark: &str) -> Object {
    let mut object = object.clone();
    if !names::is_flux_crd(&object.id()) {
        object.annotate(OWNER, mark);
    }
    object
}

pub(super) fn is_suspended_by_user(live: &Object) -> bool {
    live["spec"]["suspend"] == true && !is_suspended_by_us(live)
}

pub(super) fn is_suspended_by_us(live: &Object) -> bool {
    // A teardown of state schema 1 may have suspended without the mark. The field's manager tells then.
    let is_our_patch = |entry: &Value| {
        entry["manager"] == FIELD_MANAGER
            && entry["operation"] == "Update"
            && !entry["fieldsV1"]["f:spec"]["f:suspend"].is_null()
    };
    live.annotation(SUSPENDED).is_some()
        || (live["spec"]["suspend"] == true && array(&live["metadata"]["managedFields"]).iter().any(is_our_patch))
}

pub(super) fn is_protected_by_us(live: &Object) -> bool {
    live.annotation(PROTECTED).is_some()
}

/// A suspended Kustomization or HelmRelease applies nothing, and deletes nothing when it is deleted.
pub(super) fn suspension() -> Value {
    json!({ "metadata": { "annotations": { SUSPENDED: "true" } }, "spec": { "suspend": true } })
}

pub(super) fn protection() -> Value {
    json!({ "metadata": { "annotations": { PROTECTED: "true", NEVER_PRUNE.0: NEVER_PRUNE.1 } } })
}

/// Gives the patch that sets Flux's switches for good, so that [`undo`] leaves them even if a drain set them first.
pub(super) fn lasting_protection(switches: &[(&str, &str)]) -> Value {
    let mut annotations: Value = switches.iter().copied().collect();
    annotations[PROTECTED] = Value::Null;
    json!({ "metadata": { "annotations": annotations } })
}

/// Gives the patch that readies a deployer to delete its inventory when it is deleted.
///
/// Flux does that only for an object that is not suspended. But resumed, it would at once apply its children again, so
/// it gets a dependency that can never be met. Deletion ignores dependencies.
pub(super) fn readying(deployer: &Object) -> Value {
    let before: Value = READIED_FIELDS.iter().map(|field| (*field, deployer["spec"][field].clone())).collect();
    let before = deployer.annotation(SPEC_BEFORE).map_or_else(|| before.to_string(), String::from);
    let mut spec = json!({ "suspend": false, "dependsOn": [{ "name": UNMET_DEPENDENCY }] });
    if !deployed::prunes_on_deletion(deployer) {
        spec["prune"] = true.into();
        spec["deletionPolicy"] = Value::Null;
    }
    json!({ "metadata": { "annotations": { SUSPENDED: "true", SPEC_BEFORE: before } }, "spec": spec })
}

/// Gives the patch that undoes whatever a drain or a teardown has changed in a whole object, if it has.
pub(super) fn undo(live: &Object) -> Option<Value> {
    // Resuming a deployer that is being deleted would have Flux delete its workloads.
    let is_pruning = live.is_terminating() && names::deploys_workloads(&live.id());
    if is_pruning || !(is_suspended_by_us(live) || is_protected_by_us(live)) {
        return None;
    }
    let mut patch =
        Object(json!({ "metadata": { "annotations": { SUSPENDED: null, SPEC_BEFORE: null, PROTECTED: null } } }));
    if is_protected_by_us(live) {
        patch.put(&["metadata", "annotations", NEVER_PRUNE.0], Value::Null);
    }
    if is_suspended_by_us(live) {
        patch.put(&["spec", "suspend"], Value::Null);
    }
    if live["spec"]["dependsOn"][0]["name"] == UNMET_DEPENDENCY {
        patch.put(&["spec", "dependsOn"], Value::Null);
    }
    let before: Value =
        live.annotation(SPEC_BEFORE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    for field in READIED_FIELDS.into_iter().filter(|field| !before[field].is_null()) {
        patch.put(&["spec", field], before[field].clone());
    }
    Some(patch.0)
}
