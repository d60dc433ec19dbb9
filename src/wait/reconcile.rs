//! Asking Flux to reconcile objects now, each after what it is built from.

use std::collections::BTreeSet;

use crate::{
    cluster::{Live, concurrently},
    flux::{inputs, names},
    manifest::health,
    operation::{Error, Operation},
};

/// It returns once each has answered, whether or not it is ready then.
pub(super) async fn reconcile(op: &Operation, objects: Vec<Live>) -> Result<(), Error> {
    op.begin("waiting for Flux to answer the request to reconcile");
    let (mut stages, mut known) = (vec![objects], BTreeSet::new());
    while let Some(stage) = stages.last().filter(|stage| !stage.is_empty()) {
        let sources = stage.iter().flat_map(|live| inputs::of(live)).map(|input| input.source);
        let unseen: Vec<_> = sources.filter(|source| known.insert(source.id.clone())).collect();
        stages.push(op.cluster.find_all(unseen, "").await?);
    }
    for stage in stages.into_iter().rev() {
        concurrently(stage.iter().map(|live| ask(op, live))).await?;
    }
    Ok(())
}

async fn ask(op: &Operation, live: &Live) -> Result<(), Error> {
    // No controller would answer for these.
    if health::is_suspended(live) || health::is_static(live) || live.is(names::EXTERNAL_ARTIFACT) {
        return Ok(());
    }
    #[expect(clippy::disallowed_methods, reason = "this is the executor of `reconcile`")]
    let writer = op.cluster.writer();
    writer.patch(&live.address(), &names::reconcile_request(jiff::Timestamp::now())).await?;
    op.waiting_for(&live.address(), "its controller has not answered yet".into());
    // The commit that its source has just fetched may have it pruned.
    op.cluster.wait_until(&live.address(), |now| now.is_none_or(names::has_answered).then_some(())).await?;
    op.done_with(&live.address());
    Ok(())
}
