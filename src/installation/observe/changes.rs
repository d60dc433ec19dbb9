//! Asking the cluster what it would make of the objects that are asked for.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;

use crate::{
    cluster::{Address, Cluster, Error, Query, Resource, concurrently},
    installation::{
        marks,
        observed::{DryRun, Observed},
        plan,
        record::Record,
        spec::Spec,
    },
    manifest::{
        Document, Id, ObjectSet,
        kinds::{self, Crd},
    },
};

/// Gives where each object goes, by the CRDs that come with it or else by those that the cluster has.
pub(super) async fn addresses(
    cluster: &Cluster,
    objects: &ObjectSet,
    namespace: &str,
) -> Result<BTreeMap<Id, Address>, Error> {
    let mut addresses = BTreeMap::new();
    for reference in objects.objects().map(|object| object.reference()) {
        let resource = match objects.crd_for(&reference.id) {
            Some(crd) => crd.serves(&reference.version).then(|| Resource::defined_by(crd, &reference.version)),
            None => cluster.discover(&reference.api_version(), &reference.id.kind).await?,
        };
        let id = reference.id;
        let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
        addresses.extend(resource.map(|resource| (id.clone(), resource.named(namespace, &id.name))));
    }
    Ok(addresses)
}

/// Tries each change to a built-in object in a dry run, to learn which of them meet an immutable field.
///
/// A Secret is left out, so that a plan sends no secret value anywhere. The planner knows its few rules itself.
pub(super) async fn dry_runs(
    cluster: &Cluster,
    spec: &Spec,
    record: &Record,
    observed: &Observed,
) -> Result<BTreeMap<Id, DryRun>, Error> {
    let is_tried = |document: &&Document| {
        let id = document.object.id();
        let changes = observed.live(&id).is_some_and(|live| !plan::is_current(document, live, record));
        changes && kinds::is_built_in(&id) && !id.is(kinds::CRD) && !id.is(kinds::SECRET)
    };
    let mut tries = Vec::new();
    for document in spec.objects.documents().filter(is_tried) {
        let Some(address) = observed.addresses.get(&document.object.id()) else { continue };
        tries.push(async move {
            match cluster.dry_run().apply(address, &marks::marked(&document.object, &record.owner)).await {
                Err(error) if error.is_immutable_field() => {
                    Ok(Some((document.object.id(), DryRun::MetImmutableField(error.to_string()))))
                }
                Err(error) if error.is_forbidden() => Ok(Some((document.object.id(), DryRun::Forbidden))),
                Err(error) if !error.is_answer() => Err(error),
                // The apply reports any other refusal itself, unless its earlier writes have removed the cause.
                _ => Ok(None),
            }
        });
    }
    Ok(concurrently(tries).await?.into_iter().flatten().collect())
}

/// Gives the fields that a downgrade would have the API server drop without a word.
pub(super) async fn lost_fields(
    cluster: &Cluster,
    spec: &Spec,
    record: &Record,
    observed: &Observed,
) -> Result<BTreeSet<(Id, String)>, Error> {
    let mut lost = BTreeSet::new();
    for change in plan::crd_changes(spec, record, observed) {
        if !change.is_downgrade() || change.strands_objects() {
            continue;
        }
        let resource = Resource::defined_by(Crd(&change.live), Crd(&change.live).storage_version());
        let mut objects = cluster.stream(&resource, Query::default().whole_objects());
        while let Some(object) = objects.try_next().await? {
            lost.extend(change.fields_dropped_from(&object).into_iter().map(|field| (object.id(), field)));
        }
    }
    Ok(lost)
}
