//! Taking over objects that another tool applied, and that Flux itself may be applying from Git.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Desired, marks, survey};
use crate::{
    cluster::{
        Address, FIELD_MANAGER, Query, concurrently,
        resource::{CRDS, DEPLOYMENTS, NAMESPACES},
    },
    flux::names::{self, NEVER_PRUNE},
    manifest::{Object, Role, array, kinds, text},
    operation::{Error, Operation},
};

/// The managers of installers. Those of edits by hand, such as `kubectl-annotate`, keep their fields.
const INSTALLERS: [&str; 8] = [
    "flux",
    "flux-operator",
    "helm",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-last-applied",
    "before-first-apply",
];

pub(super) async fn refuse_operator(op: &Operation, controllers: &[Object]) -> Result<(), Error> {
    let instances = match op.cluster.discover("fluxcd.controlplane.io/v1", "FluxInstance").await? {
        Some(resource) => op.cluster.list(&resource, Query::default()).await?,
        None => Vec::new(),
    };
    let is_its_work = controllers.iter().any(|it| it.label("app.kubernetes.io/managed-by") == Some("flux-operator"));
    let operators = Query::default().labelled("app.kubernetes.io/name=flux-operator");
    if instances.is_empty() && (!is_its_work || op.cluster.list(&DEPLOYMENTS, operators).await?.is_empty()) {
        return Ok(());
    }
    let detail = "It would undo our changes, and deleting its FluxInstance while it runs uninstalls Flux. Nothing was \
                  changed. To hand Flux over:\n  1. Delete the flux-operator Deployment, and wait for its pod to go.\n  \
                  2. Remove the FluxInstance's finalizer, and then delete the FluxInstance.\n  3. Apply with adopt = true.";
    Err(Error::refusal("The Flux Operator manages this cluster", detail))
}

/// Before anything else is written. Flux then does not revert what we take over, and when the old files leave Git
/// it prunes neither that, nor its Namespace, its CRDs, or the root Kustomization with all its workloads.
pub(super) async fn protect(
    op: &Operation,
    namespace: &str,
    taken: &[(Address, Object)],
    switches: &[(&str, &str)],
) -> Result<(), Error> {
    let parents: BTreeSet<_> = taken.iter().filter_map(|(_, live)| names::kustomization_of(live)).collect();
    if parents.is_empty() {
        return Ok(());
    }
    op.phase("protecting Flux from its own pruning");
    let mut exposed = Vec::new();
    for parent in parents {
        let Some((address, parent)) = survey::find(&op.cluster, &parent, namespace).await? else { continue };
        exposed.extend(survey::source_of(&op.cluster, &parent).await?);
        exposed.push((address, parent));
    }
    annotate(op, &exposed, &[NEVER_PRUNE]).await?;
    protect_installation(op, namespace).await?;
    annotate(op, taken, switches).await
}

/// Keeps any Kustomization from pruning Flux or its Namespace. This is our only write to an existing Namespace.
pub(super) async fn protect_installation(op: &Operation, namespace: &str) -> Result<(), Error> {
    let (own, mut exposed) = (NAMESPACES.named("", namespace), Vec::new());
    exposed.extend(op.cluster.get_metadata(&own).await?.map(|live| (own, live)));
    exposed.extend(survey::crds(&op.cluster).await?.into_iter().map(|crd| (CRDS.of(&crd), crd)));
    for resource in survey::SUPPORT.into_iter().chain([&DEPLOYMENTS]) {
        exposed.extend(
            survey::labelled(&op.cluster, resource, namespace).await?.into_iter().map(|it| (resource.of(&it), it)),
        );
    }
    annotate(op, &exposed, &[NEVER_PRUNE]).await
}

async fn annotate(op: &Operation, objects: &[(Address, Object)], switches: &[(&str, &str)]) -> Result<(), Error> {
    let annotations: serde_json::Map<_, _> =
        switches.iter().map(|(key, value)| (key.to_string(), json!(value))).collect();
    let patch = json!({ "metadata": { "annotations": annotations } });
    let lacks = |live: &Object| switches.iter().any(|(key, value)| live.annotation(key) != Some(value));
    let exposed = objects.iter().filter(|(_, live)| names::kustomization_of(live).is_some() && lacks(live));
    concurrently(exposed.map(|(address, _)| op.cluster.patch(address, &patch))).await?;
    Ok(())
}

/// Makes the installers' fields ours, so that the next apply removes those that it does not declare.
pub(super) async fn absorb_managers(
    op: &Operation,
    address: &Address,
    desired: &Object,
    is_in_git: bool,
) -> Result<(), Error> {
    let is_installer = |entry: &Value| is_installer(entry) && !(is_in_git && entry["manager"] == names::KUSTOMIZE);
    let Some(live) = &op.cluster.get_metadata(address).await? else { return Ok(()) };
    let absorb = |live: &Object| {
        let (old, mut kept): (Vec<_>, Vec<_>) =
            array(&live["metadata"]["managedFields"]).iter().cloned().partition(is_installer);
        old.iter().find(|entry| entry["manager"] != FIELD_MANAGER)?;
        let mut fields = Object(json!({}));
        old.iter().for_each(|entry| json_patch::merge(&mut fields, &entry["fieldsV1"]));
        fields.remove(&["f:metadata"], "f:finalizers");
        fields.remove(&["f:spec", "f:postBuild"], "f:substituteFrom");
        // What we have no argument for stays: dropping a Kustomization's targetNamespace would move its workloads.
        if !kinds::is_built_in(&desired.id())
            && let Some(spec) = fields.get_mut("f:spec").and_then(Value::as_object_mut)
        {
            spec.retain(|field, _| !desired["spec"][field.trim_start_matches("f:")].is_null());
        }
        kept.push(json!({
            "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live.api_version(), "fieldsType": "FieldsV1", "fieldsV1": fields,
        }));
        Some(json!({ "metadata": { "managedFields": kept } }))
    };
    Ok(op.cluster.edit(&address.resource, live, absorb).await?)
}

fn is_installer(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    let is_applier = entry["operation"] == "Apply" && [FIELD_MANAGER, names::KUSTOMIZE].contains(&manager);
    entry["subresource"].is_null()
        && (is_applier || INSTALLERS.contains(&manager) || manager.starts_with("terraform-provider-kubectl"))
}

/// An object of `manifests` that is already ours may be in Git too, because its user is handing it to Flux.
pub(super) fn is_taken_from_git(live: &Object, desired: &Desired) -> bool {
    let is_extra =
        desired.objects.get(&live.id()).is_none_or(|document| matches!(document.role, Role::Extra | Role::Credential));
    !desired.is_in_git && names::kustomization_of(live).is_some() && (is_foreign(live) || !is_extra)
}

pub(super) fn is_foreign(live: &Object) -> bool {
    live.annotation(marks::OWNER).is_none()
}
