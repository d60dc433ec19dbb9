//! Finding Flux on a cluster with no need of its release or of a record.

use std::collections::BTreeMap;

use futures::{TryStreamExt, future::ready, try_join};

use crate::{
    cluster::{
        Cluster, Error, Live, Query, Resource, concurrently,
        resource::{ACCOUNTS, CRDS, DEPLOYMENTS, PODS, REPLICA_SETS, SUPPORT},
    },
    flux::names,
    installation::{
        marks,
        observed::{Observed, Operator},
    },
    manifest::Object,
};

/// Gives the whole of every Deployment, ReplicaSet and Pod in the namespace.
pub(super) async fn workloads(cluster: &Cluster, namespace: &str) -> Result<Vec<Live>, Error> {
    let list = |resource: &'static Resource| async move {
        let found = cluster.stream(resource, Query::within(namespace).whole_objects());
        found.map_ok(|object| Live::new(resource, object)).try_collect::<Vec<_>>().await
    };
    Ok(concurrently([&DEPLOYMENTS, &REPLICA_SETS, &PODS].map(list)).await?.into_iter().flatten().collect())
}

/// Gives the metadata of the accounts, roles and the like that have Flux's label or a mark of this provider.
pub(super) async fn support(cluster: &Cluster, namespace: &str) -> Result<Vec<Live>, Error> {
    let is_candidate = |it: &Object| it.label(names::PART_OF) == Some("flux") || marks::owner(it).is_some();
    let list = |resource: &'static Resource| async move {
        let found = cluster.stream(resource, Query::within(if resource.is_namespaced { namespace } else { "" }));
        let candidates = found.try_filter(|object| ready(is_candidate(object)));
        candidates.map_ok(|object| Live::new(resource, object)).try_collect::<Vec<_>>().await
    };
    Ok(concurrently(SUPPORT.map(list)).await?.into_iter().flatten().collect())
}

/// Gives the other namespaces in which Flux runs, each with its controllers' Deployments.
///
/// A neighbour only ever makes us delete less, so here a label and a name are enough. A pod that outlives its
/// Deployment counts too, if it could still delete workloads.
pub(super) async fn neighbours(cluster: &Cluster, namespace: &str) -> Result<BTreeMap<String, Vec<Object>>, Error> {
    let elsewhere = Query::default().with_fields(&format!("metadata.namespace!={namespace}"));
    let pruners = format!("app in ({},{})", names::KUSTOMIZE, names::HELM);
    let (deployments, pods) = try_join!(
        cluster.list(&DEPLOYMENTS, elsewhere.clone().labelled(names::PART_OF_FLUX).whole_objects()),
        cluster.list(&PODS, elsewhere.labelled(&pruners)),
    )?;
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in pods {
        // Without its account it can do nothing, and other projects have a helm-controller too.
        let app = pod.label("app").unwrap_or_default();
        let account = cluster.get_metadata(&ACCOUNTS.named(pod.namespace(), app)).await?;
        if account.is_some_and(|it| app == names::KUSTOMIZE || it.label(names::PART_OF) == Some("flux")) {
            found.entry(pod.namespace().to_owned()).or_default();
        }
    }
    for deployment in deployments.into_iter().filter(|it| names::component_of(it).is_some()) {
        found.entry(deployment.namespace().to_owned()).or_default().push(deployment);
    }
    Ok(found)
}

pub(super) fn is_operators_work(observed: &Observed) -> bool {
    observed.controllers().any(|it| it.label("app.kubernetes.io/managed-by") == Some("flux-operator"))
}

/// Gives nothing if we may not list them. The provider's least rights do not cover the operator's kinds.
pub(super) async fn flux_instances(cluster: &Cluster) -> Result<Option<Vec<Object>>, Error> {
    // This takes one round trip, where discovery takes two to learn that a group is missing.
    if cluster.get_metadata(&CRDS.named("", "fluxinstances.fluxcd.controlplane.io")).await?.is_none() {
        return Ok(Some(Vec::new()));
    }
    let Some(resource) = cluster.discover("fluxcd.controlplane.io/v1", "FluxInstance").await? else {
        return Ok(Some(Vec::new()));
    };
    match cluster.list(&resource, Query::default()).await {
        Err(error) if error.is_forbidden() => Ok(None),
        instances => instances.map(Some),
    }
}

/// The operator is here if it has a FluxInstance here, or if the controllers are its work and it still runs.
pub(super) async fn operator(
    cluster: &Cluster,
    observed: &Observed,
    instances: Option<Vec<Object>>,
) -> Result<Operator, Error> {
    let Some(instances) = instances else {
        // Then its labels must tell.
        return Ok(if is_operators_work(observed) { Operator::Here } else { Operator::Nowhere });
    };
    let operators = Query::default().labelled("app.kubernetes.io/name=flux-operator");
    let is_here = instances.iter().any(|instance| instance.namespace() == observed.namespace)
        || (is_operators_work(observed)
            && !(instances.is_empty() && cluster.list(&DEPLOYMENTS, operators).await?.is_empty()));
    Ok(if is_here {
        Operator::Here
    } else if instances.is_empty() {
        Operator::Nowhere
    } else {
        Operator::InAnotherNamespace
    })
}
