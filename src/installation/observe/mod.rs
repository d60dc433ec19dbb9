//! Every read that a decision needs. Reads that do not depend on one another are made side by side.

#![forbid(clippy::disallowed_methods)]

mod census;
mod changes;
pub(super) mod gist;
mod git;
mod outdated;
mod prerequisite;
mod scan;
mod surroundings;

use std::collections::BTreeMap;

use futures::{TryStreamExt, future::ready, try_join};

pub(super) use git::git;
pub(super) use prerequisite::{for_prerequisite, for_refresh_of_prerequisite};

use super::{
    goal::OnDestroy,
    inventory::{self, Inventory},
    leases, marks,
    observed::Observed,
    ownership,
    record::{Entry, Record},
    spec::Spec,
    step::{Look, Scan},
};
use crate::{
    cluster::{
        Cluster, Error, Live, Query, Resource, concurrently,
        resource::{ADMISSION_BINDINGS, ADMISSION_POLICIES, CLAIMS, CRDS, NAMESPACES, SECRETS},
    },
    flux::{guard, names, storage},
    manifest::{Object, Reference, kinds},
};

/// Makes the part of a look that is at the cluster.
pub(super) async fn look(
    cluster: &Cluster,
    look: &Look<'_>,
    record: &Record,
    observed: &mut Observed,
) -> Result<(), Error> {
    match look {
        Look::ForInstall(spec) => {
            // The last look is dropped first, since it holds every document as the cluster has it.
            *observed = Observed::default();
            *observed = Box::pin(for_install(cluster, spec, record)).await?;
        }
        Look::ForRemoval(mode, scan) => *observed = Box::pin(for_removal(cluster, record, *mode, *scan)).await?,
        Look::ForPrerequisite(prerequisite) => *observed = Box::pin(for_prerequisite(cluster, prerequisite)).await?,
        Look::Installation => {
            let others_finalizers = std::mem::take(observed).others_finalizers;
            *observed = Observed { others_finalizers, ..for_teardown(cluster, record, recorded(record)).await? };
            observed.counts = census::count(cluster, observed.crds_at_stake().collect(), Query::default()).await?;
        }
        Look::Flux => Box::pin(flux_again(cluster, record, observed)).await?,
        Look::Surroundings(scan) => Box::pin(surroundings_again(cluster, *scan, record, observed)).await?,
        Look::Workloads => {
            let workloads = cluster.outlast(|| surroundings::workloads(cluster, &record.namespace)).await?;
            observed.forget_workloads();
            observed.add(workloads);
        }
        Look::Objects(references) => objects_again(cluster, references.clone(), observed).await?,
        Look::Altered if record.drain.altered.is_empty() => {}
        Look::Altered => objects_again(cluster, record.drain.altered.iter().cloned().collect(), observed).await?,
        Look::Git(_) | Look::Nothing => {}
    }
    Ok(())
}

/// Whether either Lease of the installation exists. An identity that may not read them cannot take turns either.
pub(super) async fn is_anothers_turn(cluster: &Cluster, namespace: &str) -> Result<bool, Error> {
    let addresses = leases::both(namespace);
    match concurrently(addresses.iter().map(|address| cluster.get_metadata(address))).await {
        Err(error) if error.is_forbidden() => Ok(false),
        found => Ok(found?.iter().any(Option::is_some)),
    }
}

pub(super) async fn for_refresh(cluster: &Cluster, record: &Record) -> Result<Observed, Error> {
    let mut observed = start(cluster, &record.namespace).await?;
    let stamped: Vec<_> = record.objects.iter().filter(|entry| entry.stamp.is_some()).collect();
    let mut others = recorded(record);
    others.retain(|reference| stamped.iter().all(|entry| entry.reference != *reference));
    let (crds, others, inventory, guard) = try_join!(
        concurrently(stamped.into_iter().map(|entry| crd_as_needed(cluster, entry)).collect::<Vec<_>>()),
        find_all(cluster, others, &record.namespace),
        inventory_secret(cluster, &record.namespace),
        namespace_guard(cluster, &record.namespace),
    )?;
    add_guard(&mut observed, guard);
    observed.add(crds.into_iter().flatten().chain(others).chain(inventory));
    add_unrecorded(cluster, record, &mut observed).await?;
    // A refresh is frequent, so it asks about the Leases only when nothing else is left, and about the operator only when
    // the controllers hint at one.
    if observed.inventory_secret().is_none() && record.objects.iter().all(|it| observed.live(it.id()).is_none()) {
        observed.is_anothers_turn = is_anothers_turn(cluster, &record.namespace).await?;
    }
    if surroundings::is_operators_work(&observed) {
        let instances = surroundings::flux_instances(cluster).await?;
        observed.operator = surroundings::operator(cluster, &observed, instances).await?;
    }
    Ok(observed)
}

pub(super) async fn for_import(cluster: &Cluster, namespace: &str) -> Result<Observed, Error> {
    let mut observed = Box::pin(installation(cluster, namespace, Vec::new())).await?;
    // These were only listed, and what was tuned in them is to be read back.
    let support = observed.objects.values().filter(|it| observed.looks_like_support(it)).map(|it| it.reference());
    objects_again(cluster, support.collect(), &mut observed).await?;
    let may_be_root = |it: &Object| marks::owner(it).is_some() || it.name() == namespace;
    let mut wanted = deployers(cluster, names::KUSTOMIZATION, Query::within(namespace), may_be_root).await?;
    wanted.extend(observed.controllers().filter_map(|it| names::kustomization_of(it)));
    let inventory = observed.inventory_secret().map(|secret| Inventory::in_secret(secret)).unwrap_or_default();
    wanted.extend(inventory.objects.into_iter().map(|item| item.reference));
    add_missing(cluster, wanted, &mut observed).await?;
    add_sources(cluster, Vec::new(), &mut observed).await?;
    let claims = observed.controllers().filter_map(|it| storage::claim_of(it));
    let claims = claims.map(|name| CLAIMS.named(namespace, name).reference()).collect();
    match add_missing(cluster, claims, &mut observed).await {
        // The least rights do not cover claims, and an import is whole without this setting.
        Err(error) if error.is_forbidden() => log::warn!("profile.storage is not read back: {error}"),
        result => result?,
    }
    Ok(observed)
}

pub(super) async fn for_install(cluster: &Cluster, spec: &Spec, record: &Record) -> Result<Observed, Error> {
    let mut wanted = recorded(record);
    wanted.extend(spec.objects.objects().map(Object::reference));
    wanted.extend(spec.objects.namespaces().into_iter().map(|name| NAMESPACES.named("", name).reference()));
    wanted.extend(spec.needed_secrets.iter().map(|it| SECRETS.named(&spec.namespace, &it.name).reference()));
    let (mut observed, addresses, kubernetes_minor) = try_join!(
        Box::pin(installation(cluster, &spec.namespace, wanted)),
        changes::addresses(cluster, &spec.objects, &spec.namespace),
        cluster.kubernetes_minor()
    )?;
    (observed.addresses, observed.kubernetes_minor) = (addresses, kubernetes_minor);
    add_unrecorded(cluster, record, &mut observed).await?;
    let mut parents: Vec<_> = observed.objects.values().filter_map(|live| names::kustomization_of(live)).collect();
    // No label leads to the root of another installer before its first sync.
    if observed.controllers().any(|live| spec.has(&live.id()) && ownership::has_other_installer(live)) {
        parents.push(names::root_of_the_cli(&spec.namespace));
    }
    add_missing(cluster, parents, &mut observed).await?;
    let next_sources = spec.objects.objects().filter(|it| it.is(names::KUSTOMIZATION)).filter_map(names::source_of);
    add_sources(cluster, next_sources.collect(), &mut observed).await?;

    let known = observed.recover(record);
    let dropped_crds = observed.of_kind(kinds::CRD).filter(|it| known.entry_of(it).is_some() && !spec.has(&it.id()));
    let (fluxs, own) = dropped_crds.partition(|crd| names::is_flux_crd(&crd.id()));
    let (dry_runs, lost_fields, outdated, census, counts) = try_join!(
        changes::dry_runs(cluster, spec, record, &observed),
        changes::lost_fields(cluster, spec, record, &observed),
        outdated::find(cluster, spec, record, &observed),
        census::take(cluster, fluxs),
        census::count(cluster, own, Query::default()),
    )?;
    let counts = counts.into_iter().chain(census.counts).collect();
    Ok(Observed { dry_runs, lost_fields, outdated, counts, others_finalizers: census.others_finalizers, ..observed })
}

pub(super) async fn for_removal(
    cluster: &Cluster,
    record: &Record,
    mode: OnDestroy,
    scan: Option<Scan>,
) -> Result<Observed, Error> {
    // Nothing on another cluster matters, and we may have no right to read it.
    if cluster.identity().await? != record.cluster {
        return start(cluster, &record.namespace).await;
    }
    let mut observed = for_teardown(cluster, record, recorded(record)).await?;
    observed.counts = count_of_own_crds(cluster, &observed).await?;
    let crds = observed.flux_crds().collect();
    let of_flux = match mode {
        // Forgetting costs only what would hold our own namespace.
        OnDestroy::Forget => census::count(cluster, crds, Query::within(&record.namespace)).await?,
        OnDestroy::KeepCrds => census::count(cluster, crds, Query::default()).await?,
        OnDestroy::Uninstall | OnDestroy::Drain => {
            let census = census::take(cluster, crds).await?;
            observed.others_finalizers = census.others_finalizers;
            census.counts
        }
    };
    observed.counts.extend(of_flux);
    add_scan(cluster, scan, record, &mut observed).await?;
    Ok(observed)
}

async fn for_teardown(cluster: &Cluster, record: &Record, wanted: Vec<Reference>) -> Result<Observed, Error> {
    let mut observed = Box::pin(installation(cluster, &record.namespace, wanted)).await?;
    add_unrecorded(cluster, record, &mut observed).await?;
    // Those that no record lists were only listed, and a teardown needs to know what each defines.
    let listed = observed.flux_crds().filter(|crd| crd["spec"].is_null()).map(|crd| crd.reference()).collect();
    observed.objects.retain(|id, crd| !id.is(kinds::CRD) || !crd["spec"].is_null());
    add_missing(cluster, listed, &mut observed).await?;
    Ok(observed)
}

async fn flux_again(cluster: &Cluster, record: &Record, observed: &mut Observed) -> Result<(), Error> {
    let mut wanted = recorded(record);
    wanted.retain(|reference| !record.is_users_built_in(&reference.id));
    let kept = observed.kept_beside_flux(record);
    *observed = for_teardown(cluster, record, wanted).await?;
    observed.counts = count_of_own_crds(cluster, observed).await?;
    observed.restore(kept);
    Ok(())
}

async fn surroundings_again(
    cluster: &Cluster,
    scan: Option<Scan>,
    record: &Record,
    observed: &mut Observed,
) -> Result<(), Error> {
    let namespace = &observed.namespace;
    // No CRD is deleted by a look that scans.
    let crds = if scan.is_some() { Vec::new() } else { observed.crds_at_stake().collect() };
    let (workloads, neighbours, inventory, instances, counts) = try_join!(
        surroundings::workloads(cluster, namespace),
        surroundings::neighbours(cluster, namespace),
        inventory_secret(cluster, namespace),
        surroundings::flux_instances(cluster),
        census::count(cluster, crds, Query::default()),
    )?;
    observed.forget_workloads();
    observed.forget_inventory();
    observed.add(workloads.into_iter().chain(inventory));
    (observed.neighbours, observed.counts) = (neighbours, counts);
    observed.operator = surroundings::operator(cluster, observed, instances).await?;
    add_scan(cluster, scan, record, observed).await
}

async fn objects_again(cluster: &Cluster, references: Vec<Reference>, observed: &mut Observed) -> Result<(), Error> {
    references.iter().for_each(|reference| drop(observed.objects.remove(&reference.id)));
    observed.forget_inventory();
    let namespace = &observed.namespace;
    let (found, inventory) = try_join!(find_all(cluster, references, namespace), inventory_secret(cluster, namespace))?;
    observed.add(found.into_iter().chain(inventory));
    Ok(())
}

async fn add_scan(
    cluster: &Cluster,
    scan: Option<Scan>,
    record: &Record,
    observed: &mut Observed,
) -> Result<(), Error> {
    // The last scan is dropped first, since each may be large.
    observed.scan = Default::default();
    match scan {
        Some(Scan::WhatFluxDeployed) => {
            observed.scan = scan::what_flux_deployed(cluster, &observed.recover(record).drain).await?;
        }
        Some(Scan::Namespace) => observed.scan = scan::namespace_contents(cluster, observed).await?,
        None => {}
    }
    Ok(())
}

async fn count_of_own_crds(cluster: &Cluster, observed: &Observed) -> Result<BTreeMap<String, u64>, Error> {
    let own = observed.crds_at_stake().filter(|crd| !names::is_flux_crd(&crd.id()));
    census::count(cluster, own.collect(), Query::default()).await
}

/// Gives the Secret that holds the inventory. An identity that may not read Secrets does without one.
pub(super) async fn inventory_secret(cluster: &Cluster, namespace: &str) -> Result<Option<Live>, Error> {
    match cluster.find(&inventory::address(namespace).reference(), namespace).await {
        Err(error) if error.is_forbidden() => Ok(None),
        result => result,
    }
}

/// Gives what there is of the policy that guards the Namespace and of its binding, or nothing if we may not know.
async fn namespace_guard(cluster: &Cluster, namespace: &str) -> Result<Option<Vec<Live>>, Error> {
    let find = |resource: &'static Resource| async move {
        let found = cluster.get(&resource.named("", &guard::policy_name(namespace))).await?;
        Ok::<_, Error>(found.map(|object| Live::new(resource, object)))
    };
    match concurrently([&ADMISSION_POLICIES, &ADMISSION_BINDINGS].map(find)).await {
        Ok(found) => Ok(Some(found.into_iter().flatten().collect())),
        Err(error) if error.is_forbidden() => Ok(None),
        Err(error) => Err(error),
    }
}

fn add_guard(observed: &mut Observed, guard: Option<Vec<Live>>) {
    observed.is_guard_unreadable = guard.is_none();
    observed.add(guard.into_iter().flatten());
}

async fn find_all(cluster: &Cluster, mut wanted: Vec<Reference>, namespace: &str) -> Result<Vec<Live>, Error> {
    wanted.sort();
    wanted.dedup_by(|one, other| one.id == other.id);
    cluster.find_all(wanted, namespace).await
}

/// Gives only the metadata of a CRD that has not changed, and the whole of any other.
async fn crd_as_needed(cluster: &Cluster, entry: &Entry) -> Result<Option<Live>, Error> {
    let address = CRDS.named("", &entry.id().name);
    let crd = match cluster.get_metadata(&address).await? {
        Some(metadata) if !entry.has_stamp_of(&metadata) => cluster.get(&address).await?,
        unchanged_or_gone => unchanged_or_gone,
    };
    Ok(crd.map(|crd| Live::new(&CRDS, crd)))
}

async fn start(cluster: &Cluster, namespace: &str) -> Result<Observed, Error> {
    Ok(Observed {
        cluster: cluster.identity().await?.to_owned(),
        namespace: namespace.to_owned(),
        ..Observed::default()
    })
}

/// Reads whatever may be part of the Flux in a namespace, who else runs a Flux, and the `wanted` objects.
async fn installation(cluster: &Cluster, namespace: &str, mut wanted: Vec<Reference>) -> Result<Observed, Error> {
    let mut observed = start(cluster, namespace).await?;
    wanted.push(NAMESPACES.named("", namespace).reference());
    let (support, crds, workloads, inventory, guard, wanted, neighbours, instances) = try_join!(
        surroundings::support(cluster, namespace),
        cluster.list(&CRDS, Query::default().labelled(names::PART_OF_FLUX)),
        surroundings::workloads(cluster, namespace),
        inventory_secret(cluster, namespace),
        namespace_guard(cluster, namespace),
        find_all(cluster, wanted, namespace),
        surroundings::neighbours(cluster, namespace),
        surroundings::flux_instances(cluster),
    )?;
    let crds = crds.into_iter().filter(|crd| names::is_flux_crd(&crd.id())).map(|crd| Live::new(&CRDS, crd));
    // Whole objects come last, so that they take the place of those that were only listed.
    observed.add(support.into_iter().chain(crds).chain(workloads).chain(inventory).chain(wanted));
    add_guard(&mut observed, guard);
    observed.neighbours = neighbours;
    observed.operator = surroundings::operator(cluster, &observed, instances).await?;
    Ok(observed)
}

fn recorded(record: &Record) -> Vec<Reference> {
    let entries = record.objects.iter().map(|entry| entry.reference.clone());
    entries.chain([NAMESPACES.named("", &record.namespace).reference()]).collect()
}

/// Adds what only the inventory lists, and what a stopped drain has changed.
async fn add_unrecorded(cluster: &Cluster, record: &Record, observed: &mut Observed) -> Result<(), Error> {
    let inventory = observed.inventory_of(record);
    let unrecorded =
        inventory.objects.into_iter().map(|item| item.reference).filter(|it| record.entry(&it.id).is_none());
    let mut wanted: Vec<_> = unrecorded.chain(inventory.drain.altered).chain(record.drain.altered.clone()).collect();
    // Not every drain has a list of what it suspended, so any sign of one leads to a look at all deployers.
    if !record.drain.draining.is_empty() || observed.objects.values().any(|live| marks::is_suspended_by_us(live)) {
        for kind in [names::KUSTOMIZATION, names::HELM_RELEASE] {
            wanted.extend(deployers(cluster, kind, Query::default(), marks::is_suspended_by_us).await?);
        }
    }
    observed.add(find_all(cluster, wanted, &record.namespace).await?);
    Ok(())
}

/// Adds the source of each Kustomization that has been seen, and `more`.
async fn add_sources(cluster: &Cluster, mut more: Vec<Reference>, observed: &mut Observed) -> Result<(), Error> {
    more.extend(observed.of_kind(names::KUSTOMIZATION).filter_map(|it| names::source_of(it)));
    add_missing(cluster, more, observed).await
}

async fn add_missing(cluster: &Cluster, mut wanted: Vec<Reference>, observed: &mut Observed) -> Result<(), Error> {
    wanted.retain(|reference| observed.live(&reference.id).is_none());
    let found = find_all(cluster, wanted, &observed.namespace).await?;
    observed.add(found);
    Ok(())
}

/// Gives the deployers of one kind whose metadata is of interest. It holds one page of the others at a time.
async fn deployers(
    cluster: &Cluster,
    kind: kinds::Kind,
    query: Query,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<Reference>, Error> {
    let Some(resource) = cluster.resource_of(kind).await? else { return Ok(Vec::new()) };
    cluster
        .stream(&resource, query)
        .try_filter(|it| ready(is_wanted(it)))
        .map_ok(|it| it.reference())
        .try_collect()
        .await
}
