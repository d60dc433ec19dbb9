//! Asking Flux to reconcile objects now, each after what it is built from.

use std::collections::BTreeSet;

use crate::{
    cluster::{Live, concurrently},
    flux::names,
    manifest::{Reference, health},
    operation::{Error, Operation},
};

/// It returns once each has answered, whether or not it is ready then.
pub(super) async fn reconcile(op: &Operation, objects: Vec<Live>) -> Result<(), Error> {
    op.begin("waiting for Flux to answer the request to reconcile");
    let sources = find_all(op, objects.iter().filter_map(|live| names::source_of(live))).await?;
    let charts = find_all(op, objects.iter().filter_map(|live| names::chart_of(live))).await?;
    // A release's source may be a HelmChart, which has a source of its own.
    let origins = find_all(op, sources.iter().filter_map(|live| names::source_of(live))).await?;
    for stage in [origins, sources, charts, objects] {
        concurrently(stage.iter().map(|live| ask(op, live))).await?;
    }
    Ok(())
}

async fn find_all(op: &Operation, references: impl Iterator<Item = Reference>) -> Result<Vec<Live>, Error> {
    let references: BTreeSet<_> = references.collect();
    let found = concurrently(references.iter().map(|reference| op.cluster.find(reference, ""))).await?;
    Ok(found.into_iter().flatten().collect())
}

async fn ask(op: &Operation, live: &Live) -> Result<(), Error> {
    // No controller would answer for these.
    if health::is_suspended(live) || health::is_static(live) || live.kind() == "ExternalArtifact" {
        return Ok(());
    }
    #[expect(clippy::disallowed_methods, reason = "this is the executor of `reconcile`")]
    let writer = op.cluster.writer();
    writer.patch(&live.address(), &names::reconcile_request(jiff::Timestamp::now())).await?;
    op.waiting_for(&live.address(), "its controller has not answered yet".into());
    // The commit that its source has just fetched may have it pruned.
    op.cluster.watch_until(&live.address(), |now| now.is_none_or(names::has_answered).then_some(())).await?;
    op.done_with(&live.address());
    Ok(())
}
