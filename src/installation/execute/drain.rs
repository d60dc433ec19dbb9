//! `on_destroy = "drain"`: the running controllers remove what they deployed, one wave at a time.

use super::Executor;
use crate::{
    cluster::{
        Live, concurrently, ignore_conflict,
        resource::{CLAIMS, VOLUMES},
    },
    flux::{deployed, names},
    installation::{
        Record, marks, observe,
        observed::Observed,
        plan::{self, Wave},
        record::{Draining, Volume},
    },
    manifest::{Id, Reference},
    operation::{Error, Pace},
};

#[derive(PartialEq)]
enum Deployer {
    Stands,
    IsGone,
}

impl Executor<'_> {
    pub(super) async fn drain(self, mut observed: Observed, record: &mut Record) -> Result<(), Error> {
        self.protect_namespace(&record.namespace).await?;
        // An earlier run may have been stopped between suspending a parent and waiting for its sync.
        let suspended = observed.scan.objects.values().filter(|it| marks::is_suspended_by_us(it));
        self.wait_out_parents(suspended.filter(|live| !live.is_terminating())).await?;
        let mut pace = Pace::default();
        loop {
            self.wait_for_drained(record).await?;
            self.op.begin("draining what Flux deployed");
            observed.scan = observe::what_flux_deployed(&self.op.cluster).await?;
            // Each change is noted before it is made, so that an apply can undo it however this run ends.
            match plan::drain(record, &observed)?.next {
                Some(Wave::Suspend(parents)) => {
                    record.drain.altered.extend(parents.iter().map(|live| live.reference()));
                    self.update_inventory(record).await?;
                    self.patch_all(&parents, marks::suspension()).await?;
                    self.wait_out_parents(parents.iter()).await?;
                }
                Some(Wave::Remove { protected, deployers, draining }) => {
                    let readied = deployers.iter().filter(|live| needs_readying(live));
                    record.drain.altered.extend(protected.iter().chain(readied).map(|live| live.reference()));
                    record.drain.draining = draining;
                    self.update_inventory(record).await?;
                    self.patch_all(&protected, marks::protection()).await?;
                    concurrently(deployers.iter().map(|deployer| self.remove(deployer))).await?;
                }
                None => break,
            }
            pace.pause().await;
        }
        record.drain.is_drained = true;
        self.update_inventory(record).await
    }

    /// A sync that began before its parent was suspended could bring back a child that the drain has deleted.
    async fn wait_out_parents(self, parents: impl Iterator<Item = &Live>) -> Result<(), Error> {
        let kustomizations: Vec<_> = parents.filter(|live| live.is(names::KUSTOMIZATION)).map(Live::address).collect();
        self.wait_out_suspended(&kustomizations).await.map(drop)
    }

    async fn patch_all(self, objects: &[Live], patch: serde_json::Value) -> Result<(), Error> {
        concurrently(objects.iter().map(|live| self.writer.patch_seen(live, &patch))).await?;
        Ok(())
    }

    /// A deployer that has changed since the wave was planned is left for the next wave to judge.
    async fn remove(self, seen: &Live) -> Result<(), Error> {
        let Some(object) = self.op.cluster.get(&seen.address()).await? else { return Ok(()) };
        let live = Live::new(&seen.resource, object);
        let is_as_seen = live.meta("uid") == seen.meta("uid")
            && live["spec"] == seen["spec"]
            && deployed::is_protected(&live) == deployed::is_protected(seen)
            && deployed::inventory(&live) == deployed::inventory(seen);
        if !is_as_seen {
            return Ok(());
        }
        if needs_readying(&live) && !live.is_terminating() {
            self.writer.patch_seen(&live, &marks::readying(&live)).await?;
            return self.op.delete_and_wait(self.writer, &live).await;
        }
        match self.writer.delete_unchanged(&live).await {
            Ok(()) => self.op.wait_until_gone(&live).await,
            Err(error) => Ok(ignore_conflict(error)?),
        }
    }

    /// Flux lets go of a deployer once it has asked for the deletions, long before a load balancer or a volume is gone.
    async fn wait_for_drained(self, record: &mut Record) -> Result<(), Error> {
        self.op.begin("waiting for drained objects to go");
        let draining = &record.drain.draining;
        self.op.outlast(|| concurrently(draining.iter().map(|it| self.wait_for_inventory(it)))).await?;
        record.drain.draining.clear();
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

    /// Until such a deployer is gone Flux may go through its inventory again, and delete whatever is not protected.
    pub(super) async fn wait_for_deleted_deployers(self, record: &Record) -> Result<(), Error> {
        self.op.begin("waiting for what an earlier drain has deleted");
        let draining = &record.drain.draining;
        self.op.outlast(|| concurrently(draining.iter().map(|it| self.wait_if_deleted(&it.deployer)))).await.map(drop)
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

/// Whether Flux would delete nothing along with the deployer as it stands.
fn needs_readying(deployer: &Live) -> bool {
    marks::is_suspended_by_us(deployer) || !deployed::prunes_on_deletion(deployer)
}
