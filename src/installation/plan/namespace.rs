//! Whether `flux_bootstrap_git` may delete its namespace, and what goes with it.

use super::{Hazard, Refusal, Teardown, hazards::unless_empty};
use crate::{
    cluster::Live,
    flux::names,
    installation::{Record, observed::Observed},
    manifest::{Id, Object, kinds},
};

/// Gives the Namespace, unless it is gone already or must stay.
pub(super) fn to_delete(
    teardown: &Teardown,
    record: &Record,
    observed: &Observed,
    hazards: &mut Vec<Hazard>,
) -> Result<Option<Live>, Refusal> {
    let namespace = record.namespace.clone();
    let Some(live) = observed.namespace_named(&namespace) else { return Ok(None) };
    let going: Vec<Id> = teardown.deleted().map(|live| live.id()).collect();
    let left: Vec<_> =
        observed.scan.objects.values().filter(|it| !going.contains(&it.id()) && !is_in_every_namespace(it)).collect();
    let ids =
        |wanted: &dyn Fn(&Live) -> bool| left.iter().filter(|it| wanted(it)).map(|it| it.id()).collect::<Vec<_>>();

    // A neighbour would answer the deletion of these by deleting their workloads.
    let neighbours_objects = ids(&|it| names::is_flux_group(&it.id().group));
    if !observed.neighbours.is_empty() && !neighbours_objects.is_empty() {
        hazards.push(Hazard::KeepsNamespace { namespace, neighbours_objects });
        return Ok(None);
    }

    let held: Vec<_> = left.iter().map(|it| (it.id(), foreign_finalizers(it))).filter(|it| !it.1.is_empty()).collect();
    let is_top_level = |it: &Live| it["metadata"]["ownerReferences"].is_null();
    if !held.is_empty() && left.iter().any(|it| kinds::is_workload(&it.id())) {
        let workloads = ids(&|it| kinds::is_workload(&it.id()) && (is_top_level(it) || !it.is(kinds::POD)));
        return Err(Refusal::NamespaceWouldHang { namespace, held, workloads });
    }
    hazards.push(Hazard::DeletesNamespace { namespace, contents: ids(&is_top_level), held });
    hazards.extend(unless_empty(observed.scan.unreadable.clone(), Hazard::Unreadable));
    Ok(Some(live.clone()))
}

fn is_in_every_namespace(object: &Object) -> bool {
    matches!((object.kind(), object.name()), ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt"))
}

/// Gives the finalizers that Kubernetes does not take off itself.
fn foreign_finalizers(object: &Object) -> Vec<String> {
    let is_built_in = |finalizer: &str| {
        let domain = finalizer.split('/').next().unwrap_or_default();
        matches!(finalizer, "orphan" | "foregroundDeletion")
            || domain == "kubernetes.io"
            || domain.ends_with(".kubernetes.io")
    };
    object.finalizers().filter(|finalizer| !is_built_in(finalizer)).map(String::from).collect()
}
