//! How many objects each CRD has, and whose finalizers are on them. No object is kept.

use std::collections::BTreeMap;

use futures::TryStreamExt;

use crate::{
    cluster::{Cluster, Error, Live, Query, Resource, concurrently},
    flux::names,
    installation::observed::OthersFinalizer,
};

const MOST_EXAMPLES: usize = 3;

#[derive(Default)]
pub(super) struct Census {
    pub counts: BTreeMap<String, u64>,
    pub others_finalizers: Vec<OthersFinalizer>,
}

/// It takes one request for each CRD.
pub(super) async fn count(cluster: &Cluster, crds: Vec<&Live>, scope: Query) -> Result<BTreeMap<String, u64>, Error> {
    let count = |crd: &Live| {
        let (name, resource, scope) = (crd.name().to_owned(), Resource::of_crd(crd), scope.clone());
        async move { Ok::<_, Error>(unless_unreadable(cluster.count(&resource, scope).await)?.map(|count| (name, count))) }
    };
    Ok(concurrently(crds.into_iter().map(count).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}

/// It goes through the metadata of every object.
pub(super) async fn take(cluster: &Cluster, crds: Vec<&Live>) -> Result<Census, Error> {
    let surveys = crds.iter().map(|crd| async move { unless_unreadable(survey(cluster, crd).await) });
    let mut census = Census::default();
    for (crd, found) in crds.iter().zip(concurrently(surveys.collect::<Vec<_>>()).await?) {
        if let Some((count, finalizers)) = found {
            census.counts.insert(crd.name().to_owned(), count);
            census.others_finalizers.extend(finalizers);
        }
    }
    Ok(census)
}

async fn survey(cluster: &Cluster, crd: &Live) -> Result<(u64, Vec<OthersFinalizer>), Error> {
    let (resource, mut count, mut found) = (Resource::of_crd(crd), 0, BTreeMap::new());
    let mut objects = cluster.stream(&resource, Query::default());
    while let Some(object) = objects.try_next().await? {
        count += 1;
        for name in object.finalizers().filter(|name| !names::is_flux_finalizer(name)) {
            let finalizer = found.entry(name.to_owned()).or_insert_with(|| OthersFinalizer {
                name: name.to_owned(),
                crd: crd.name().to_owned(),
                number: 0,
                examples: Vec::new(),
            });
            finalizer.number += 1;
            if finalizer.examples.len() < MOST_EXAMPLES {
                finalizer.examples.push(object.id());
            }
        }
    }
    Ok((count, found.into_values().collect()))
}

/// A hazard then says that the number is unknown, and the rehearsal reports the fault if it matters.
fn unless_unreadable<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_forbidden() || error.is_not_served() => Ok(None),
        result => result.map(Some),
    }
}
