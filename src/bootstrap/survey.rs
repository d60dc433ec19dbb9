//! Finding Flux on a cluster, by its labels and by our record, with no need of its release.

use std::collections::BTreeMap;

use super::{Desired, record::Entry};
use crate::{
    cluster::{
        Address, Cluster, Error, Query, Resource, concurrently,
        resource::{ACCOUNTS, CLUSTER_BINDINGS, CLUSTER_ROLES, CRDS, DEPLOYMENTS, PODS, POLICIES, QUOTAS, SERVICES},
    },
    flux::{deployed, names, sync::place},
    manifest::{Object, Reference, Role, kinds},
};

/// What Flux has beside its CRDs and Deployments.
pub(super) static SUPPORT: [&Resource; 6] =
    [&CLUSTER_BINDINGS, &ACCOUNTS, &CLUSTER_ROLES, &SERVICES, &POLICIES, &QUOTAS];

/// The metadata of an installation's objects of one resource.
pub(super) async fn labelled(cluster: &Cluster, resource: &Resource, namespace: &str) -> Result<Vec<Object>, Error> {
    let query = Query::within(if resource.is_namespaced { namespace } else { "" }).labelled(names::PART_OF_FLUX);
    let mut found = cluster.list(resource, query).await?;
    // The label alone is not enough: users put it on things of their own, and other installations have it too.
    found.retain(|object| {
        object.label(names::INSTANCE) == Some(namespace)
            || (resource.is_namespaced && names::component_of(object).is_some())
    });
    Ok(found)
}

/// Adds to `found` the entries of Flux itself, of that resource, which have lost their labels.
pub(super) async fn with_recorded(
    cluster: &Cluster,
    resource: &Resource,
    mut found: Vec<Object>,
    entries: &[Entry],
) -> Result<Vec<Object>, Error> {
    let addresses: Vec<_> = (entries.iter().filter(|entry| entry.role == Role::Flux))
        .filter(|entry| entry.id().is((resource.group(), &resource.kind)))
        .map(|entry| resource.named(&entry.id().namespace, &entry.id().name))
        .filter(|address| !found.iter().any(|object| object.id() == address.id()))
        .collect();
    found.extend(
        concurrently(addresses.iter().map(|address| cluster.get_metadata(address))).await?.into_iter().flatten(),
    );
    Ok(found)
}

pub(super) async fn controllers(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>, Error> {
    let mut found = labelled(cluster, &DEPLOYMENTS, namespace).await?;
    found.retain(|deployment| names::component_of(deployment).is_some());
    Ok(found)
}

/// The metadata of Flux's CRDs, whichever installation made them.
pub(super) async fn crds(cluster: &Cluster) -> Result<Vec<Object>, Error> {
    let mut found = cluster.list(&CRDS, Query::default().labelled(names::PART_OF_FLUX)).await?;
    found.retain(|crd| names::is_flux_crd(&crd.id()));
    Ok(found)
}

/// The whole of objects that were listed as metadata, less any that have gone since.
pub(super) async fn whole(cluster: &Cluster, resource: &Resource, listed: &[Object]) -> Result<Vec<Object>, Error> {
    let addresses: Vec<_> = listed.iter().map(|object| resource.of(object)).collect();
    Ok(concurrently(addresses.iter().map(|address| cluster.get(address))).await?.into_iter().flatten().collect())
}

/// Flux in other namespaces, with its controllers' Deployments. A pod that outlives its Deployment counts too, if it
/// could still delete workloads.
pub(super) async fn neighbours(cluster: &Cluster, namespace: &str) -> Result<BTreeMap<String, Vec<Object>>, Error> {
    let pruners = format!("app in ({},{})", names::KUSTOMIZE, names::HELM);
    let (deployments, pods) = futures::try_join!(
        cluster.list(&DEPLOYMENTS, Query::default().labelled(names::PART_OF_FLUX)),
        cluster.list(&PODS, Query::default().labelled(&pruners)),
    )?;
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.namespace() != namespace) {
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
    found.remove(namespace);
    Ok(found)
}

/// An object, if it and its kind still exist.
pub(super) async fn find(
    cluster: &Cluster,
    reference: &Reference,
    namespace: &str,
) -> Result<Option<(Address, Object)>, Error> {
    let Some(address) = cluster.locate(reference, namespace).await? else { return Ok(None) };
    Ok(cluster.get(&address).await?.map(|live| (address, live)))
}

pub(super) async fn source_of(cluster: &Cluster, kustomization: &Object) -> Result<Option<(Address, Object)>, Error> {
    let Some(source) = names::source_of(kustomization) else { return Ok(None) };
    find(cluster, &source, kustomization.namespace()).await
}

/// From where to where the root would move, if it has deployed anything and would then prune.
pub(super) async fn root_move(cluster: &Cluster, desired: &Desired) -> Result<Option<[String; 2]>, Error> {
    let [source, root] = desired.sync_documents()[..] else { return Ok(None) };
    let live = find(cluster, &root.object.reference(), &desired.namespace).await?.map(|(_, live)| live);
    let Some(live) = live.filter(|live| root.object["spec"]["prune"] == true && !deployed::inventory(live).is_empty())
    else {
        return Ok(None);
    };
    let live_source = source_of(cluster, &live).await?.map(|(_, live)| live);
    let from = place(&live_source.as_ref().unwrap_or(&source.object)["spec"], &live["spec"]);
    let to = place(&source.object["spec"], &root.object["spec"]);
    Ok((from != to).then_some([from, to]))
}

pub(super) fn is_controller(entry: &Entry) -> bool {
    entry.role == Role::Flux && entry.id().is(kinds::DEPLOYMENT)
}
