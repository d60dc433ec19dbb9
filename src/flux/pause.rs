//! Stopping Flux's controllers for a while, without removing them.

use super::controller_of;
use crate::manifest::Object;

/// A paused controller had this many replicas. It is a stored format.
const REPLICAS: &str = "terraform-provider-flux/replicas-before-pause";

/// Any object but a controller's Deployment stays as it is.
pub fn stop(object: &mut Object) {
    if controller_of(object).is_some() {
        object.annotate(REPLICAS, &object["spec"]["replicas"].as_u64().unwrap_or(1).to_string());
        object.put(&["spec", "replicas"], 0);
    }
}

/// Gives the replicas with which a controller would run again, if it is `paused` that has stopped it.
pub fn replicas_to_resume(deployment: &Object) -> Option<u64> {
    let replicas = deployment.annotation(REPLICAS)?.parse().ok();
    replicas.filter(|replicas| *replicas > 0 && deployment["spec"]["replicas"] == 0)
}
