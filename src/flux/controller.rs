//! Telling Flux's own parts from things that only look like them. Users put Flux's labels on their dashboards, and
//! name their tools after its controllers, so no one sign is proof.

use super::names::{self, COMPONENTS};
use crate::manifest::{Object, array, text};

/// The beginnings of the names that Flux's installers give to what is not named after a controller.
const SUPPORT_NAMES: [&str; 9] = [
    "allow-egress",
    "allow-scraping",
    "allow-webhooks",
    "cluster-reconciler",
    "crd-controller",
    "critical-pods",
    "flux-edit",
    "flux-view",
    "webhook-receiver",
];

/// The component that a whole Deployment, ReplicaSet or Pod runs, if it is one of Flux's controllers.
///
/// Each of those has a container named `manager`. Beyond that, two of its name, its labels and its image must agree,
/// since a shard has another name and a mirror may rename the image.
pub fn controller_of(workload: &Object) -> Option<&'static str> {
    let pod = if workload.kind() == "Pod" { &workload.0 } else { &workload["spec"]["template"] };
    let manager = array(&pod["spec"]["containers"]).iter().find(|container| container["name"] == "manager")?;
    let image = text(&manager["image"]).rsplit('/').next().and_then(|name| name.split([':', '@']).next());
    COMPONENTS.into_iter().find(|&component| {
        let is_named = workload.name().starts_with(component);
        let is_labelled =
            workload.label(names::COMPONENT) == Some(component) || pod["metadata"]["labels"]["app"] == component;
        let runs_image = image == Some(component);
        [is_named, is_labelled, runs_image].into_iter().filter(|sign| *sign).count() >= 2
    })
}

/// Whether an account, role, binding, Service, policy or quota has both the labels and the name that an installer
/// gives it, for the Flux in `namespace` with these controllers.
pub fn is_support(object: &Object, namespace: &str, controllers: &[&str]) -> bool {
    let is_here = object.namespace() == namespace || object.label(names::INSTANCE) == Some(namespace);
    let name = object.name();
    let is_named = COMPONENTS.contains(&name)
        || controllers.contains(&name)
        || SUPPORT_NAMES.iter().any(|it| name.starts_with(it));
    object.label(names::PART_OF) == Some("flux") && is_here && is_named
}
