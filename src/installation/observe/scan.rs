//! Looking through every kind of object, for the two decisions that delete what is not ours: a drain, and the deletion
//! of the namespace. Lists are streamed, and only what the decision needs is kept.

use std::collections::{BTreeMap, BTreeSet};

use futures::{TryStreamExt, future::ready};

use crate::{
    cluster::{Catalog, Cluster, Error, Live, Query, Resource, concurrently},
    flux::{deployed, names},
    installation::observed::{Observed, Scan},
    manifest::{Id, Object, Reference, kinds},
};

/// These are many, and Flux seldom deploys one.
const DERIVED_KINDS: [&str; 6] = ["Event", "Endpoints", "EndpointSlice", "Lease", "ControllerRevision", "ReplicaSet"];
/// A drain needs more of these than their metadata.
const WHOLE_KINDS: [&str; 4] = ["RoleBinding", "ClusterRoleBinding", "PersistentVolume", "PersistentVolumeClaim"];

/// Finds every Kustomization and HelmRelease, what they have deployed, whatever is protected from pruning, and the
/// bindings, claims and volumes.
pub(super) async fn what_flux_deployed(cluster: &Cluster) -> Result<Scan, Error> {
    let mut deployers = BTreeMap::new();
    for kind in [names::KUSTOMIZATION, names::HELM_RELEASE] {
        let Some(resource) = resource_of(cluster, kind).await? else { continue };
        let found = cluster.list(&resource, Query::default().whole_objects()).await?;
        deployers.extend(found.into_iter().map(|object| (object.id(), Live::new(&resource, object))));
    }
    let listed: BTreeSet<Id> = deployers.values().flat_map(|it| deployed::inventory(it)).map(|it| it.id).collect();
    let listed_kinds: BTreeSet<_> = listed.iter().map(|id| (id.group.as_str(), id.kind.as_str())).collect();
    let is_listed = |resource: &Resource| listed_kinds.contains(&(resource.group(), &resource.kind));

    let mut catalog = cluster.catalog().await?;
    catalog.resources.retain(|it| is_listed(it) || !(DERIVED_KINDS.contains(&&*it.kind) || it.kind == "Pod"));
    catalog.resources.retain(|it| !names::deploys_workloads(&it.named("", "").id()));
    let is_wanted = |object: &Object| {
        listed.contains(&object.id())
            || deployed::parents(object).next().is_some()
            || deployed::is_protected(object)
            || WHOLE_KINDS.contains(&object.kind())
    };
    // What must stay cannot be told without the kinds that Flux has deployed.
    let mut scan = scan(cluster, catalog, "", &is_wanted, &is_listed).await?;
    scan.objects.extend(deployers);
    Ok(scan)
}

/// Finds what the installation's namespace holds. Flux's own kinds matter only where a neighbour keeps their CRDs.
pub(super) async fn namespace_contents(cluster: &Cluster, observed: &Observed) -> Result<Scan, Error> {
    let mut catalog = cluster.catalog().await?;
    catalog.resources.retain(|it| it.is_namespaced && it.kind != "Event");
    catalog.resources.retain(|it| !observed.neighbours.is_empty() || !names::is_flux_group(it.group()));
    scan(cluster, catalog, &observed.namespace, &|_| true, &|_| false).await
}

/// Gives the resource of Kustomizations or of HelmReleases, if the cluster has it.
pub(super) async fn resource_of(cluster: &Cluster, (group, kind): kinds::Kind) -> Result<Option<Resource>, Error> {
    let any = Reference::new(&format!("{group}/v1"), kind, "", "");
    Ok(cluster.locate(&any, "").await?.map(|address| address.resource))
}

/// A resource that is refused to us is only noted, unless it `is_required`.
async fn scan(
    cluster: &Cluster,
    catalog: Catalog,
    namespace: &str,
    is_wanted: &(dyn Fn(&Object) -> bool + Sync),
    is_required: &(dyn Fn(&Resource) -> bool + Sync),
) -> Result<Scan, Error> {
    let mut lists = Vec::new();
    for resource in &catalog.resources {
        lists.push(async move {
            let query =
                if is_required(resource) { Query::within(namespace) } else { Query::within(namespace).for_survey() };
            let query = if WHOLE_KINDS.contains(&&*resource.kind) { query.whole_objects() } else { query };
            let wanted = cluster.stream(resource, query).try_filter(|object| ready(is_wanted(object)));
            match wanted.map_ok(|object| Live::new(resource, trimmed(object))).try_collect::<Vec<_>>().await {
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

/// Drops the bulk of an object's metadata, which no decision needs.
fn trimmed(mut object: Object) -> Object {
    object.remove(&["metadata"], "managedFields");
    object.remove(&["metadata", "annotations"], "kubectl.kubernetes.io/last-applied-configuration");
    object
}
