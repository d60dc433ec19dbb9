//! The reads of a prerequisite.

use futures::try_join;

use super::{changes, find_all, start};
use crate::{
    cluster::{
        Cluster, Error, Live, Query, Resource,
        resource::{CRDS, NAMESPACES, NODES},
    },
    flux::names,
    installation::{
        observed::Observed,
        prerequisite::{Deployer, Prerequisite},
        record::Record,
    },
    manifest::Reference,
};

pub(in crate::installation) async fn for_prerequisite(
    cluster: &Cluster,
    prerequisite: &Prerequisite,
) -> Result<Observed, Error> {
    let Prerequisite { namespace, rendered, declared, .. } = prerequisite;
    let mut wanted: Vec<_> = declared.values().map(|it| it.document.object.reference()).collect();
    let namespaces = rendered.namespaces().into_iter().chain([namespace.as_str()]);
    wanted.extend(namespaces.map(|name| NAMESPACES.named("", name).reference()));
    let (mut observed, mut addresses, has_no_nodes) = try_join!(
        objects_and_flux(cluster, wanted, namespace),
        changes::addresses(cluster, rendered, namespace),
        has_none(cluster, &NODES),
    )?;
    addresses.extend(rendered.declared_namespaces().map(|it| (it.id(), NAMESPACES.of(it))));
    (observed.addresses, observed.has_no_nodes) = (addresses, has_no_nodes);
    Ok(observed)
}

pub(in crate::installation) async fn for_refresh_of_prerequisite(
    cluster: &Cluster,
    record: &Record,
) -> Result<Observed, Error> {
    let wanted = record.objects.iter().filter(|entry| !entry.is_handed_over).map(|entry| entry.reference.clone());
    objects_and_flux(cluster, wanted.collect(), &record.namespace).await
}

async fn objects_and_flux(cluster: &Cluster, wanted: Vec<Reference>, namespace: &str) -> Result<Observed, Error> {
    let mut observed = start(cluster, namespace).await?;
    let (found, crd, has_no_deployers) =
        try_join!(find_all(cluster, wanted, namespace), crd_of_releases(cluster), has_no_deployers(cluster))?;
    observed.add(crd.into_iter().chain(found));
    Ok(Observed { has_no_deployers, ..observed })
}

/// Its label tells which release of Flux would take the objects over.
async fn crd_of_releases(cluster: &Cluster) -> Result<Option<Live>, Error> {
    match cluster.get_metadata(&CRDS.named("", names::HELM_RELEASES_CRD)).await {
        Err(error) if error.is_forbidden() => Ok(None),
        found => Ok(found?.map(|crd| Live::new(&CRDS, crd))),
    }
}

async fn has_no_deployers(cluster: &Cluster) -> Result<bool, Error> {
    for deployer in Deployer::ALL {
        if let Some(resource) = cluster.resource_of(deployer.kind()).await?
            && !has_none(cluster, &resource).await?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What we may not list is taken to exist.
async fn has_none(cluster: &Cluster, resource: &Resource) -> Result<bool, Error> {
    match cluster.count(resource, Query::default()).await {
        Err(error) if error.is_forbidden() => Ok(false),
        count => Ok(count? == 0),
    }
}
