//! The waits of a run. Each goes on through an outage, and ends with the operation's own limit unless it has a grace.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::executor::Executor;
use crate::{
    cluster::{Live, concurrently},
    flux::names,
    installation::step::{Await, Release},
    manifest::{
        Id, Object, Reference,
        health::{self, Health},
    },
    operation::Error,
    words::some_of,
};

pub(super) const RELEASE_GRACE: Duration = Duration::from_secs(15);
const DELETION_GRACE: Duration = Duration::from_secs(60);
const NAMESPACE_GRACE: Duration = Duration::from_secs(30);
const CACHE_GRACE: Duration = Duration::from_secs(20);

impl Executor<'_> {
    pub(super) async fn wait(self, until: &Await) -> Result<Vec<Id>, Error> {
        let op = self.op;
        match until {
            Await::Pause(duration, pods) => {
                pods.iter().for_each(|pod| op.waiting_for(pod, "it has not stopped".into()));
                sleep(*duration).await;
            }
            Await::Gone(all) => self.wait_until_gone(all).await?,
            Await::Departures(all) => timeout(NAMESPACE_GRACE, self.wait_until_gone(all)).await.unwrap_or(Ok(()))?,
            Await::Cache(claim) => self.wait_for_cache(claim).await?,
            Await::Established(crds) => {
                concurrently(crds.iter().map(|crd| op.wait_until(crd, health::of))).await?;
                op.cluster.forget_discovery().await;
            }
            Await::Healthy(all) => op.wait_until_healthy(all.iter()).await?,
            Await::Answer(address) => drop(op.wait_until(address, answered).await?),
            Await::SyncsEnd(all) => return self.wait_out_syncs(all).await,
            Await::LastSyncsEnd(all) => return self.wait_out_suspended(all).await,
            Await::Releases(all) => {
                let releases = concurrently(all.iter().map(|it| self.wait_for_release(it)));
                timeout(RELEASE_GRACE, releases).await.unwrap_or(Ok(Vec::new()))?;
            }
            Await::Deletions(all) => drop(concurrently(all.iter().map(|it| self.wait_for_deletion(it))).await?),
            Await::Deployers(all) => {
                let any_version = |id: &Id| Reference { id: id.clone(), version: "v1".into() };
                concurrently(all.iter().map(|id| self.wait_if_deleted(any_version(id)))).await?;
            }
        }
        Ok(Vec::new())
    }

    async fn wait_until_gone(self, objects: &[Live]) -> Result<(), Error> {
        concurrently(objects.iter().map(|live| self.op.wait_until_gone(live))).await.map(drop)
    }

    async fn wait_for_cache(self, claim: &Live) -> Result<(), Error> {
        if let Ok(gone) = timeout(CACHE_GRACE, self.op.wait_until_gone(claim)).await {
            return gone;
        }
        let detail = format!("{} is deleted, and Kubernetes removes it once no pod uses it.", claim.id());
        self.op.warn("The cache's volume is still in use", detail);
        Ok(())
    }

    async fn wait_for_release(self, Release { live, operators }: &Release) -> Result<(), Error> {
        let who = match &operators[..] {
            [] => String::new(),
            [only] => format!("; {only} has to act"),
            several => format!("; one of these has to act: {}", some_of(several)),
        };
        self.op.wait_until_released(live, &who).await
    }

    async fn wait_for_deletion(self, reference: &Reference) -> Result<(), Error> {
        if let Ok(gone) = timeout(DELETION_GRACE, self.wait_if_deleted(reference.clone())).await {
            return gone;
        }
        let detail = "A drain has deleted it, and its operator has not released it yet. Once it has gone, its Kustomization \
                      makes it again at its next sync. A HelmRelease does so after `flux reconcile helmrelease --force`.";
        self.op.warn(format!("{} is still being deleted", reference.id), detail);
        Ok(())
    }

    async fn wait_if_deleted(self, reference: Reference) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        match cluster.outlast(|| cluster.find(&reference, "")).await? {
            Some(live) if live.is_terminating() => self.op.wait_until_gone(&live).await,
            _ => Ok(()),
        }
    }
}

/// An older verdict, even `Stalled`, is not about our request.
fn answered(live: &Object) -> Health {
    match health::of(live) {
        verdict if names::has_answered(live) => verdict,
        Health::Ready => Health::Waiting("its controller has not yet answered our request to reconcile".into()),
        Health::Waiting(why) | Health::Failed(why) => Health::Waiting(why),
    }
}
