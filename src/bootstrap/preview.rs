//! What a plan says beyond its diff: a change that cannot work, and what of the user's would go with one.

use super::{Desired, OnDestroy, Record, Standing, found, preflight, secrets, survey, upgrade};
use crate::{
    cluster::{Resource, concurrently, resource::CRDS},
    flux::names,
    manifest::{Id, Object, Role, kinds},
    operation::{Error, Operation},
    words::bullets,
};

pub async fn preview_update(op: &Operation, desired: &Desired, record: &Record) -> Result<(), Error> {
    let crds = desired.objects.documents().filter(|it| names::is_flux_crd(&it.object.id()));
    let next: Vec<_> = crds.filter(|it| record.unchanged_entry(it).is_none()).map(|it| it.object.clone()).collect();
    if desired.is_in_git
        && let Some([from, to]) = survey::root_move(&op.cluster, desired).await?
    {
        let detail = format!(
            "The sync moves from {from} to {to}, and Flux will delete whatever the new place lacks. Commit the \
             workloads there first."
        );
        op.warn("Flux may prune workloads", detail);
    }
    let dropped = desired.dropped(record);
    if next.is_empty() && dropped.is_empty() {
        return Ok(());
    }
    preflight::check_pruned_crds(desired, record)?;
    let neighbours = survey::neighbours(&op.cluster, &record.namespace).await?.into_keys().collect();
    let live = survey::whole(&op.cluster, &CRDS, &next).await?;
    let pairs = live.iter().filter_map(|live| Some((live, next.iter().find(|it| it.name() == live.name())?)));
    let pairs: Vec<_> = pairs.filter(|(live, next)| !found::is_kept_by_neighbour(next, live, &neighbours)).collect();
    upgrade::check(op, &pairs).await?;

    let goes = |id| neighbours.is_empty() || !names::is_flux_crd(id);
    let crds = dropped.iter().map(|entry| entry.id()).filter(|id| id.is(kinds::CRD) && goes(id));
    let crds: Vec<_> = crds.map(|id| Object::new("", "", "", &id.name)).collect();
    let counts = count_objects(op, &crds).await?;
    if !counts.is_empty() {
        op.warn(
            "Objects go with the CRDs that this removes",
            format!("{counts}\n\nWhat Flux deployed for them stays, and is no longer reconciled."),
        );
    }
    let extras = dropped.iter().filter(|entry| entry.role == Role::Extra).map(|entry| entry.id());
    let workloads = bullets(extras.filter(|id| names::deploys_workloads(id) || holds_work_or_data(id)));
    if !workloads.is_empty() {
        let detail = format!(
            "{workloads}\n\nThese have left `manifests`. Flux removes what a Kustomization or a HelmRelease deployed; \
             to keep that, first apply it with spec.suspend set."
        );
        op.warn("This deletes workloads", detail);
    }
    let credentials = dropped.iter().filter(|entry| entry.role == Role::Credential).map(|entry| entry.id());
    let credentials = bullets(credentials.filter(|id| !secrets::is_named(desired, id)));
    if !credentials.is_empty() {
        let detail = format!(
            "{credentials}\n\nThe configuration no longer has values for these. If that is not meant, look for an \
             empty variable or a misspelt name."
        );
        op.warn("This deletes Secrets", detail);
    }
    Ok(())
}

pub async fn preview_destroy(op: &Operation, record: &Record, mode: OnDestroy) -> Result<(), Error> {
    let neighbours = survey::neighbours(&op.cluster, &record.namespace).await?;
    let extras = || {
        record
            .objects
            .iter()
            .filter(|entry| entry.role == Role::Extra && !record.is_left_to_flux(entry))
            .map(|entry| entry.id())
    };
    let mut crds: Vec<_> =
        extras().filter(|id| id.is(kinds::CRD)).map(|id| Object::new("", "", "", &id.name)).collect();
    if neighbours.is_empty() && mode != OnDestroy::KeepCrds {
        crds.extend(survey::crds(&op.cluster).await?);
    }
    let mut parts = Vec::new();
    for (lead, list) in [
        ("These objects go with their CRDs:", count_objects(op, &crds).await?),
        ("These go because they are in `manifests`:", bullets(extras().filter(|id| holds_work_or_data(id)))),
    ] {
        parts.extend((!list.is_empty()).then(|| format!("{lead}\n{list}")));
    }
    let drains = mode == OnDestroy::Drain && record.standing != Standing::Creating;
    if !parts.is_empty() || drains {
        parts.push(match drains {
            true => "on_destroy is \"drain\": the workloads that Flux deployed are DELETED first.".into(),
            false => "The workloads that Flux deployed stay.".into(),
        });
        parts.push("If the resource is only being renamed, add a `moved` block.".into());
        op.warn(format!("This uninstalls Flux from {}", record.namespace), parts.join("\n\n"));
    }
    Ok(())
}

fn holds_work_or_data(id: &Id) -> bool {
    kinds::is_workload(id) || id.kind.starts_with("PersistentVolume")
}

/// A line for each kind that has objects. No list is cut, and no object is fetched.
async fn count_objects(op: &Operation, crds: &[Object]) -> Result<String, Error> {
    let crds = survey::whole(&op.cluster, &CRDS, crds).await?;
    let resources: Vec<_> = crds.iter().map(Resource::of_crd).collect();
    let counts = concurrently(resources.iter().map(|resource| op.cluster.count(resource))).await?;
    let lines = resources
        .iter()
        .zip(counts)
        .filter(|(_, count)| *count > 0)
        .map(|(it, count)| format!("  - {count} {}", it.kind));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
