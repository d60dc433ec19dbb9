//! Finding what Flux is given in an API version that the next release no longer serves.
//!
//! The stored objects are migrated. It is the files behind them that would fail, and with each file its whole sync.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use crate::{
    cluster::{Cluster, Error, Query, Resource},
    flux::{deployed, names},
    installation::{
        observed::{Observed, Outdated},
        plan::{self, CrdChange},
        record::Record,
        spec::Spec,
    },
    manifest::{Id, Reference, array, kinds::Crd, text},
};

pub(super) async fn find(
    cluster: &Cluster,
    spec: &Spec,
    record: &Record,
    observed: &Observed,
) -> Result<Vec<Outdated>, Error> {
    let mut changes = plan::crd_changes(spec, record, observed);
    changes.retain(|change| Crd(&change.live).versions().any(|version| change.stops_serving(version)));
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let is_outdated = |it: &Reference| {
        changes.iter().any(|change| Crd(change.next).defines(&it.id) && change.stops_serving(&it.version))
    };
    let mut found = Vec::new();
    for document in spec.objects.documents().filter(|it| is_outdated(&it.object.reference())) {
        let (reference, given_by) = (document.object.reference(), document.origin.to_string());
        found.push(Outdated { reference, given_by, is_certain: true });
    }

    let mut without_inventory = BTreeSet::new();
    for kind in [names::KUSTOMIZATION, names::HELM_RELEASE] {
        let Some(resource) = cluster.resource_of(kind).await? else { continue };
        let mut deployers = cluster.stream(&resource, Query::default().whole_objects());
        while let Some(deployer) = deployers.try_next().await? {
            if deployer.is(names::HELM_RELEASE) && deployer["status"]["inventory"].is_null() {
                without_inventory.insert(deployer.id());
            }
            // Our own commit brings the files of what we declare up to date.
            let is_rewritten = |it: &Reference| spec.is_in_git && spec.has(&it.id);
            for reference in
                deployed::inventory(&deployer).into_iter().filter(|it| is_outdated(it) && !is_rewritten(it))
            {
                found.push(Outdated { reference, given_by: deployer.id().to_string(), is_certain: true });
            }
        }
    }
    if !without_inventory.is_empty() {
        for change in &changes {
            found.extend(written_by_helm(cluster, change, &without_inventory).await?);
        }
    }
    Ok(found)
}

/// Before Flux 2.8 a HelmRelease has no inventory, and only Helm's field manager tells in which version it has written.
async fn written_by_helm(
    cluster: &Cluster,
    change: &CrdChange<'_>,
    releases: &BTreeSet<Id>,
) -> Result<Vec<Outdated>, Error> {
    let query = Query::default().labelled(&format!("{}/name", names::HELM_RELEASE.0));
    let mut found = Vec::new();
    for object in cluster.list(&Resource::of_crd(&change.live), query).await? {
        let Some(release) = names::deployer_of(&object, names::HELM_RELEASE).filter(|it| releases.contains(it)) else {
            continue;
        };
        let entries = array(&object["metadata"]["managedFields"]).iter();
        let helms = entries.filter(|it| it["manager"] == names::HELM && it["subresource"].is_null());
        let mut versions = helms.filter_map(|entry| Some(text(&entry["apiVersion"]).split_once('/')?.1));
        if let Some(version) = versions.find(|version| change.stops_serving(version)) {
            let reference = Reference { id: object.id(), version: version.to_owned() };
            found.push(Outdated { reference, given_by: release.to_string(), is_certain: false });
        }
    }
    Ok(found)
}
