//! Asking Flux to sync now, and knowing when it has.

use serde_json::json;

use super::{
    Desired, Record, Standing, apply,
    found::{Found, is_current},
    marks,
};
use crate::{
    cluster::{Address, FIELD_MANAGER},
    flux::names,
    manifest::{
        Document, Object, Role,
        health::{self, Health},
        owned,
    },
    operation::{Error, Operation},
};

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Whether this apply, or one that it finishes, writes anything that the sync depends on.
pub(super) fn is_affected(desired: &Desired, found: &Found, record: &Record) -> bool {
    let is_written =
        |document: &&Document| !found.live_of(document).is_some_and(|live| is_current(document, live, record));
    let matters = |document: &Document| {
        matches!(document.role, Role::Sync | Role::Credential) || names::is_flux_crd(&document.object.id())
    };
    record.standing != Standing::Complete || desired.objects.documents().filter(is_written).any(matters)
}

/// If a new source were applied together with a new path or `prune`, Flux could act on one without the other, and prune
/// by that. And a Flux that manages itself would undo an upgrade from the commit that it last fetched. So the
/// Kustomization is first suspended, and is left for [`resume`] to apply.
pub(super) async fn hold(
    op: &Operation,
    desired: &Desired,
    found: &mut Found,
    record: &Record,
) -> Result<Option<Address>, Error> {
    let [source, root] = desired.sync_documents()[..] else { return Ok(None) };
    let differs = |document: &Document, fields: &[&str]| {
        found
            .live_of(document)
            .is_some_and(|live| fields.iter().any(|field| live["spec"][field] != document.object["spec"][field]))
    };
    let ours = found.live_of(root).and_then(|live| owned::applied_by(live, FIELD_MANAGER));
    let is_still_held = ours.is_some_and(|fields| !fields["f:spec"]["f:suspend"].is_null())
        && found.live_of(root).is_some_and(|live| live["spec"]["suspend"] == true)
        && root.object["spec"]["suspend"] != true;
    let both_move = differs(source, &["url", "ref", "endpoint", "bucketName"]) && differs(root, &["path", "prune"]);
    let is_new = |it: &Document| it.role == Role::Flux && record.unchanged_entry(it).is_none();
    let would_revert = desired.is_in_git
        && [source, root].iter().all(|it| found.live_of(it).is_some_and(|live| live["spec"]["suspend"] != true))
        && desired.objects.documents().any(is_new);
    if !(both_move || would_revert || is_still_held) {
        return Ok(None);
    }
    let Some(place) = found.places.remove(&root.object.id()) else { return Ok(None) };
    // By our own apply, so that a run which dies here leaves drift for the next one to repair.
    let mut held = marks::marked(&root.object, record);
    held.put(&["spec", "suspend"], true);
    op.cluster
        .apply(&place.address, &held, FIELD_MANAGER)
        .await
        .map_err(|error| apply::with_origin(error.into(), root))?;
    Ok(Some(place.address))
}

pub(super) async fn resume(
    op: &Operation,
    desired: &Desired,
    root: Address,
    applied: &mut Vec<(Address, Object)>,
    record: &mut Record,
) -> Result<(), Error> {
    op.phase("waiting for the new source before the sync resumes");
    let [source, document] = desired.sync_documents()[..] else { return Ok(()) };
    if let Some((address, _)) = applied.iter().find(|(address, _)| address.id() == source.object.id()) {
        request(op, address).await?;
        op.wait_until(address, answered).await?;
    }
    let live = op.cluster.apply(&root, &marks::marked(&document.object, record), FIELD_MANAGER).await?;
    record.put(apply::entry(document, &live));
    applied.push((root, live));
    Ok(())
}

/// Sync is judged by generations and by our request, not by a revision, so a ref may move meanwhile. The
/// Kustomization is asked only once its source has answered.
pub(super) async fn run(
    op: &Operation,
    sync: &[(Address, Object)],
    is_affected: bool,
    waits: bool,
) -> Result<(), Error> {
    if !is_affected && (!waits || sync.iter().all(|(_, live)| health::of(live) == Health::Ready)) {
        return Ok(());
    }
    if let Some((address, _)) = sync.iter().find(|(_, live)| live["spec"]["suspend"] == true) {
        op.warn(
            format!("{address} is suspended"),
            "Flux does not sync until it is resumed, so this apply did not wait for that.",
        );
        return Ok(());
    }
    op.phase("waiting for Flux to sync");
    for (address, _) in sync {
        request(op, address).await?;
        if waits {
            op.wait_until(address, answered).await?;
        }
    }
    Ok(())
}

async fn request(op: &Operation, address: &Address) -> Result<(), Error> {
    let patch = json!({ "metadata": { "annotations": { REQUESTED_AT: jiff::Timestamp::now().to_string() } } });
    op.cluster.patch(address, &patch).await?;
    Ok(())
}

/// A later request by someone else answers ours too. An older verdict, even `Stalled`, is not about this one.
fn answered(live: &Object) -> Health {
    let is_answered = live.annotation(REQUESTED_AT) == live["status"]["lastHandledReconcileAt"].as_str();
    match health::of(live) {
        verdict if is_answered => verdict,
        Health::Ready => Health::Waiting("its controller has not yet answered our request to reconcile".into()),
        Health::Waiting(why) | Health::Failed(why) => Health::Waiting(why),
    }
}
