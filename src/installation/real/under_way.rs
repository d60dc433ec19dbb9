//! Letting a sync that is under way end before we write what it could put back.
//!
//! Flux reads a Kustomization and its objects first, and writes them later with no precondition. So a suspension or an
//! annotation of ours holds only from its next sync on.

use std::time::Duration;

use tokio::time::timeout;

use super::executor::Executor;
use crate::{
    cluster::{Address, concurrently},
    flux::{deployed, names},
    manifest::{Id, Object},
    operation::Error,
};

/// A controller that dies leaves its status as it was, and this may be the very apply that repairs it. So the wait has
/// a bound of its own, after which we go on.
const SYNC_GRACE: Duration = Duration::from_secs(30);
/// A sync that has only just begun shows in the status within this time.
const ANSWER_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Syncs {
    HaveEnded,
    MayGoOn,
}

impl Executor<'_> {
    /// A sync shows in the status before it reads any object, so one that does not show yet will see our annotations.
    pub(super) async fn wait_out_syncs(self, kustomizations: &[Address]) -> Result<Vec<Id>, Error> {
        let each = concurrently(kustomizations.iter().map(|address| self.wait_out_sync(address))).await?;
        Ok(unended(kustomizations, each))
    }

    /// Flux may have read a Kustomization just before its suspension, and not have said so yet. It handles one object's
    /// syncs one after the other, and answers a request even for a suspended one. So its answer proves that none is left.
    pub(super) async fn wait_out_suspended(self, kustomizations: &[Address]) -> Result<Vec<Id>, Error> {
        let each = concurrently(kustomizations.iter().map(|address| self.ask_and_wait_out(address))).await?;
        Ok(unended(kustomizations, each))
    }

    async fn ask_and_wait_out(self, address: &Address) -> Result<Syncs, Error> {
        self.request_sync(address).await?;
        let answer = self.op.cluster.wait_until(address, |live| live.is_none_or(names::has_answered).then_some(()));
        match timeout(ANSWER_GRACE, answer).await {
            Ok(answered) => Ok(answered.map(|()| Syncs::HaveEnded)?),
            Err(_) => self.wait_out_sync(address).await,
        }
    }

    async fn wait_out_sync(self, address: &Address) -> Result<Syncs, Error> {
        let look = |live: Option<&Object>| match live.and_then(deployed::sync_under_way) {
            Some(step) => {
                self.op.waiting_for(address, step.to_owned());
                None
            }
            None => Some(Syncs::HaveEnded),
        };
        let cluster = &self.op.cluster;
        let syncs = loop {
            if let Ok(ended) = timeout(SYNC_GRACE, cluster.wait_until(address, look)).await {
                break ended?;
            }
            // The grace may have passed in an outage. Then nothing was seen of the sync, and the grace begins again.
            let Ok(live) = timeout(ANSWER_GRACE, cluster.outlast(|| cluster.get(address))).await else { continue };
            break look(live?.as_ref()).unwrap_or(Syncs::MayGoOn);
        };
        if syncs == Syncs::MayGoOn {
            let detail = format!(
                "For {} seconds its status has said that a sync is under way, so this run went on without it. If \
                 kustomize-controller is only slow, that sync may put back what was changed. Plan again to see.",
                SYNC_GRACE.as_secs()
            );
            self.op.warn(format!("{address} may still be syncing"), detail);
        }
        self.op.done_with(address);
        Ok(syncs)
    }
}

fn unended(kustomizations: &[Address], each: Vec<Syncs>) -> Vec<Id> {
    kustomizations
        .iter()
        .zip(each)
        .filter(|(_, syncs)| *syncs == Syncs::MayGoOn)
        .map(|(address, _)| address.id())
        .collect()
}
