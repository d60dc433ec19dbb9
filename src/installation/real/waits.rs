//! The waits of a run. Each goes on through an outage, and ends with the operation's own limit unless it has a grace.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::executor::Executor;
use crate::{
    cluster::{
        Live, concurrently,
        resource::{CLAIMS, VOLUMES},
    },
    flux::{deployed, names},
    installation::{
        record::{Draining, Volume},
        step::Await,
    },
    manifest::{
        Id, Object, Reference,
        health::{self, Health},
    },
    operation::Error,
};

const NAMESPACE_GRACE: Duration = Duration::from_secs(30);
const CACHE_GRACE: Duration = Duration::from_secs(20);

#[derive(PartialEq)]
enum Deployer {
    Stands,
    IsGone,
}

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
            Await::Drained(all) => {
                drop(op.outlast(|| concurrently(all.iter().map(|it| self.wait_for_inventory(it)))).await?)
            }
            Await::Deployers(all) => {
                drop(op.outlast(|| concurrently(all.iter().map(|it| self.wait_if_deleted(it)))).await?)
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

    async fn wait_for_inventory(self, Draining { deployer, inventory, volumes }: &Draining) -> Result<(), Error> {
        if self.wait_if_deleted(deployer).await? == Deployer::Stands {
            // Its deletion was never sent, and it is met again in the next wave.
            return Ok(());
        }
        concurrently(inventory.iter().map(|reference| self.wait_if_pruned(reference, deployer))).await?;
        concurrently(volumes.iter().map(|volume| self.wait_if_unclaimed(volume))).await.map(drop)
    }

    async fn wait_if_deleted(self, deployer: &Id) -> Result<Deployer, Error> {
        match self.op.cluster.find(&Reference { id: deployer.clone(), version: "v1".into() }, "").await? {
            Some(live) if live.is_terminating() => self.op.wait_until_gone(&live).await.map(|()| Deployer::IsGone),
            Some(_) => Ok(Deployer::Stands),
            None => Ok(Deployer::IsGone),
        }
    }

    async fn wait_if_pruned(self, reference: &Reference, deployer: &Id) -> Result<(), Error> {
        match self.op.cluster.find(reference, "").await? {
            Some(live) if live.is_terminating() || deployed::is_pruned_with(&live, deployer) => {
                self.op.wait_until_gone(&live).await
            }
            _ => Ok(()),
        }
    }

    async fn wait_if_unclaimed(self, Volume { name, claim }: &Volume) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        let Some(volume) = cluster.get(&VOLUMES.named("", name)).await? else { return Ok(()) };
        let claim = cluster.get_metadata(&CLAIMS.named(&claim.namespace, &claim.name)).await?;
        if claim.is_some_and(|claim| !claim.is_terminating())
            || volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete"
        {
            return Ok(());
        }
        self.op.wait_until_gone(&Live::new(&VOLUMES, volume)).await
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
