//! Create and update, which are one sequence: check, apply, prune, wait.

use super::{
    Desired, Record, Standing, Wait, adopt, apply, preflight, reconcile, secrets, survey, take_turn, teardown, upgrade,
};
use crate::{
    cluster::{Address, concurrently},
    flux::names,
    manifest::{Document, Object, Role, kinds},
    operation::{Error, Operation},
};

/// `record` tells the truth at every moment, so the caller can store it whatever the outcome.
pub async fn install(op: &Operation, desired: &Desired, record: &mut Record, is_create: bool) -> Result<(), Error> {
    let turn = take_turn(op).await?;
    op.phase("checking the cluster");
    // The same apply may have replaced the cluster, which no plan could know. Nothing here is ours to prune.
    let is_create = is_create || (!record.is_blank() && !op.is_on(&record.cluster).await?);
    if is_create {
        *record = Record::new(&desired.namespace);
    }
    record.forget_left_to_flux(|id| desired.objects.get(id).is_none());
    let mut found = preflight::check(op, desired, record, is_create).await?;
    let affects_sync = reconcile::is_affected(desired, &found, record);
    record.cluster = op.cluster.identity().await?.to_owned();
    record.is_in_git = desired.is_in_git;
    record.standing = match (is_create, found.had_flux) {
        (true, false) => Standing::Creating,
        (true, true) => Standing::TakingOver,
        // Until the controllers carry our mark, only this standing says that they are ours.
        (false, _) if record.standing == Standing::Found => Standing::Found,
        (false, _) => Standing::Changing,
    };
    let taken: Vec<_> = found.live().filter(|(_, live)| adopt::is_taken_from_git(live, desired)).cloned().collect();
    adopt::protect(op, &desired.namespace, &taken, &[names::NEVER_PRUNE, names::NEVER_APPLY]).await?;
    op.phase("migrating stored objects");
    concurrently(found.changing_crds(desired, record).into_iter().map(|(live, next)| upgrade::migrate(op, live, next)))
        .await?;
    secrets::hand_over(desired, record);

    let held = reconcile::hold(op, desired, &mut found, record).await?;
    let mut applied = apply::all(op, desired, found, record).await?;
    if let Some(root) = held {
        reconcile::resume(op, desired, root, &mut applied, record).await?;
    }
    forget_aliases(op, desired, &applied, record).await?;
    teardown::prune(op, record, desired).await?;
    record.former_owner = None;
    drop(turn);

    let mut take =
        |document: &Document| applied.extract_if(.., |(address, _)| address.id() == document.object.id()).next();
    let sync: Vec<_> = desired.sync_documents().into_iter().filter_map(&mut take).collect();
    // The user's objects come last, since they may need what the sync deploys.
    let is_flux = |live: &Object| desired.objects.get(&live.id()).is_some_and(|document| document.role == Role::Flux);
    let (flux, extras): (Vec<_>, Vec<_>) =
        applied.into_iter().filter(|_| desired.wait != Wait::None).partition(|(_, live)| is_flux(live));
    op.phase("waiting for Flux's controllers");
    op.wait_until_healthy(&flux).await?;
    reconcile::run(op, &sync, affects_sync, desired.wait == Wait::Sync).await?;
    op.phase("waiting for the objects of manifests");
    op.wait_until_healthy(if desired.is_in_git { &[] } else { &extras }).await?;
    record.standing = Standing::Complete;
    record.rendered_by = env!("CARGO_PKG_VERSION").to_owned();
    Ok(())
}

/// For an installation that is in Git. A commit that drops objects, or moves the files, would have the running Flux
/// prune its own parts in no safe order, so they are protected and left for us to remove.
pub async fn prepare_for_commit(
    op: &Operation,
    desired: &Desired,
    record: &Record,
    is_create: bool,
) -> Result<(), Error> {
    op.phase("checking the cluster");
    let found = preflight::check(op, desired, record, is_create).await?;
    if !desired.dropped(record).is_empty() || survey::root_move(&op.cluster, desired).await?.is_some() {
        let own: Vec<_> = found.live().filter(|(_, live)| live.is(kinds::DEPLOYMENT)).cloned().collect();
        adopt::protect(op, &desired.namespace, &own, &[names::NEVER_PRUNE]).await?;
    }
    Ok(())
}

/// The scope of a custom kind is known only to its cluster, so writing out the namespace that an object was in anyway
/// gives it a new ID. Pruning the old one would delete the very object that was just applied.
async fn forget_aliases(
    op: &Operation,
    desired: &Desired,
    applied: &[(Address, Object)],
    record: &mut Record,
) -> Result<(), Error> {
    for dropped in desired.dropped(record).iter().filter(|entry| entry.role == Role::Extra) {
        let place = op.cluster.locate(&dropped.reference, &desired.namespace).await?;
        if place.is_some_and(|place| applied.iter().any(|(address, _)| address.id() == place.id())) {
            record.objects.retain(|entry| entry.id() != dropped.id());
        }
    }
    Ok(())
}
