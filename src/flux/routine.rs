//! Flux runs each of its objects again at every interval, and says that it is reconciling for as long as that takes.
//! With many objects some run is always under way, so one that has nothing new to do must not count as ill health.

use super::{deployed, names};
use crate::manifest::{
    Object,
    health::{self, Health, current},
};

/// `was_ready` is how the last run ended, if the caller has seen that.
pub fn despite_routine_run(object: &Object, was_ready: Option<bool>) -> Health {
    // Health checks that fail take their whole timeout to say so, and until then only an earlier run can vouch for them.
    let is_checking = || deployed::is_checking_health(object);
    if is_in_routine_run(object) && was_ready.unwrap_or_else(|| !is_checking()) {
        Health::Ready
    } else {
        health::of(object)
    }
}

/// Whether a run is under way for which the spec, the revision and the requests are those of one that has succeeded.
pub fn is_in_routine_run(object: &Object) -> bool {
    let status = &object["status"];
    let is_running = current(object, "Reconciling", "True").is_some_and(|it| it["reason"] == "Progressing");
    let has_nothing_new =
        status["observedGeneration"] == object["metadata"]["generation"] && names::has_answered(object);
    if !names::is_flux_group(&object.id().group) || !is_running || !has_nothing_new || object.is_terminating() {
        return false;
    }
    // The other controllers keep `Ready` as it is until they find something to do.
    if !object.is(names::KUSTOMIZATION) {
        return current(object, "Ready", "True").is_some();
    }
    let has_failed = ["Ready", "Healthy"].iter().any(|name| current(object, name, "False").is_some())
        || status["history"][0]["lastReconciledStatus"].as_str().is_some_and(|it| it != "ReconciliationSucceeded");
    !has_failed
        && status["lastAppliedRevision"].is_string()
        && status["lastAppliedRevision"] == status["lastAttemptedRevision"]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn running(step: &str, more: &Value) -> Object {
        let mut object = Object::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "n", "apps");
        object.put(&["metadata", "generation"], 2);
        let conditions = json!([
            { "type": "Reconciling", "status": "True", "reason": "Progressing", "message": step },
            { "type": "Ready", "status": "Unknown", "reason": "Progressing" },
        ]);
        object.put(
            &["status"],
            json!({ "observedGeneration": 2, "lastAppliedRevision": "a", "lastAttemptedRevision": "a", "conditions": conditions }),
        );
        json_patch::merge(&mut object, more);
        object
    }

    #[test]
    fn only_a_run_with_nothing_new_after_one_that_succeeded_counts_as_ready() {
        let (applying, checking, same) = ("Detecting drift", "Running health checks", json!({}));
        let asked = json!({ "metadata": { "annotations": { "reconcile.fluxcd.io/requestedAt": "now" } } });
        let failed = json!({ "status": { "history": [{ "lastReconciledStatus": "HealthCheckFailed" }] } });
        for (step, more, was_ready, is_ready) in [
            (applying, &same, None, true),
            (applying, &same, Some(false), false),
            (checking, &same, None, false),
            (checking, &same, Some(true), true),
            (applying, &asked, Some(true), false),
            (applying, &failed, None, false),
            (applying, &json!({ "metadata": { "generation": 3 } }), Some(true), false),
            (applying, &json!({ "status": { "lastAttemptedRevision": "b" } }), Some(true), false),
        ] {
            let verdict = despite_routine_run(&running(step, more), was_ready);
            assert_eq!(verdict == Health::Ready, is_ready, "{step}, {more}, {was_ready:?}");
        }
    }
}
