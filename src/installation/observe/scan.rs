//! Looking through every kind of object, for the two decisions that delete what is not ours: a drain, and the deletion
//! of the namespace. Lists are streamed, and only what the decision needs is kept.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;

use super::gist;
use crate::{
    cluster::{Catalog, Cluster, Error, Live, Query, Resource, concurrently},
    flux::{deployed, names},
    installation::{
        observed::{Observed, Scan},
        progress::DrainProgress,
    },
    manifest::kinds,
};

/// These are many, and Flux seldom deploys one. None of them outlasts what it is about.
const DERIVED_KINDS: [&str; 6] =
    ["Event", "Endpoints", "EndpointSlice", "Lease", "ControllerRevision", "VolumeAttachment"];
/// A custom kind with no more objects than this may be an operator's settings, which refer to its credentials.
const FEW: usize = 100;

/// Finds every object, with what a drain has to know of it.
pub(super) async fn what_flux_deployed(cluster: &Cluster, progress: &DrainProgress) -> Result<Scan, Error> {
    let mut deployers = BTreeMap::new();
    for kind in [names::KUSTOMIZATION, names::HELM_RELEASE] {
        let Some(resource) = cluster.resource_of(kind).await? else { continue };
        let found = match list(cluster, &resource, Query::default().whole_objects()).await {
            Err(Error::NotServed { .. }) => continue,
            found => found?,
        };
        deployers.extend(found.into_iter().map(|live| (live.id(), live)));
    }
    let listed = deployers.values().flat_map(|it| deployed::inventory(it)).map(|it| it.id);
    let recorded = progress.draining.iter().flat_map(|it| it.ids()).chain(progress.postponed.iter().map(|it| &it.id));
    let known_kinds: BTreeSet<_> = listed.chain(recorded.cloned()).map(|id| (id.group, id.kind)).collect();
    let is_known = |it: &Resource| known_kinds.contains(&(it.group().to_owned(), it.kind.to_string()));

    let mut catalog = cluster.catalog().await?;
    catalog.resources.retain(|it| is_known(it) || !DERIVED_KINDS.contains(&&*it.kind));
    catalog.resources.retain(|it| !names::deploys_workloads(&it.named("", "").id()));
    // What must stay, and what has gone, cannot be told without the kinds that Flux has deployed.
    let mut scan = scan(catalog, &is_known, |resource, query| for_a_drain(cluster, resource, query)).await?;
    scan.objects.extend(deployers);
    Ok(scan)
}

async fn for_a_drain(cluster: &Cluster, resource: Resource, query: Query) -> Result<Vec<Live>, Error> {
    let kind = resource.named("", "").id();
    if !gist::needs_more_than_metadata(&kind) {
        let found = list(cluster, &resource, query.clone()).await?;
        let is_operators = !kinds::is_built_in(&kind) && !names::is_flux_group(&kind.group);
        let may_refer = (1..=FEW).contains(&found.len()) || found.iter().any(|it| it.finalizers().next().is_some());
        if !(is_operators && may_refer) {
            return Ok(found);
        }
    }
    list(cluster, &resource, query.whole_objects()).await
}

async fn list(cluster: &Cluster, resource: &Resource, query: Query) -> Result<Vec<Live>, Error> {
    cluster.stream(resource, query).map_ok(|object| Live::new(resource, gist::of(object))).try_collect().await
}

/// Finds what the installation's namespace holds. Flux's own kinds matter only where a neighbour keeps their CRDs.
pub(super) async fn namespace_contents(cluster: &Cluster, observed: &Observed) -> Result<Scan, Error> {
    let mut catalog = cluster.catalog().await?;
    catalog.resources.retain(|it| it.is_namespaced && it.kind != "Event");
    catalog.resources.retain(|it| !observed.neighbours.is_empty() || !names::is_flux_group(it.group()));
    let read = |resource: Resource, query: Query| async move {
        let query = query.in_namespace(&observed.namespace);
        let found = cluster.stream(&resource, query).map_ok(|it| Live::new(&resource, gist::without_bookkeeping(it)));
        found.try_collect().await
    };
    scan(catalog, &|_| false, read).await
}

/// A resource that is refused to us is only noted, unless it `is_required`.
async fn scan<Reading: Future<Output = Result<Vec<Live>, Error>> + Send>(
    catalog: Catalog,
    is_required: &(dyn Fn(&Resource) -> bool + Sync),
    read: impl Fn(Resource, Query) -> Reading,
) -> Result<Scan, Error> {
    let mut lists = Vec::new();
    for resource in &catalog.resources {
        let query = if is_required(resource) { Query::default() } else { Query::default().for_survey() };
        let reading = read(resource.clone(), query);
        lists.push(async move {
            match reading.await {
                Ok(found) => Ok(Ok(found)),
                // Its CRD has gone since the catalog was made.
                Err(Error::NotServed { .. }) => Ok(Ok(Vec::new())),
                Err(error) if error.is_answer() && !is_required(resource) => Ok(Err(error)),
                Err(error) => Err(error),
            }
        });
    }
    let mut scan = Scan { unavailable: catalog.unavailable.clone(), ..Scan::default() };
    for (resource, found) in catalog.resources.iter().zip(concurrently(lists).await?) {
        match found {
            Ok(found) => scan.objects.extend(found.into_iter().map(|live| (live.id(), live))),
            Err(error) if error.is_forbidden() => scan.unreadable.push(resource.clone()),
            Err(_) => scan.unavailable.push(resource.to_string()),
        }
    }
    Ok(scan)
}
