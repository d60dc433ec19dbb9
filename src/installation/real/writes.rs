//! The writes to one object. Each holds only for what was seen.

use std::time::Duration;

use tokio::time::Instant;

use super::executor::Executor;
use crate::{
    cluster::{Address, Live, ignore_conflict},
    flux::names,
    installation::{
        observe,
        step::{Deletion, Patch, Put, Target},
        world::MayOverwrite,
    },
    manifest::Object,
    operation::Error,
};

/// With several API servers, one may learn of a new CRD a little after another calls it established.
const CRD_SPREAD: Duration = Duration::from_secs(10);

impl Executor<'_> {
    /// `namespace` is the installation's.
    pub(super) async fn apply(
        self,
        put: &Put,
        may_overwrite: &MayOverwrite<'_>,
        namespace: &str,
    ) -> Result<Live, Error> {
        let (cluster, address) = (&self.op.cluster, &put.address);
        let (started, mut backoff, mut fresh) = (Instant::now(), cluster.backoff(), None);
        loop {
            let seen = fresh.as_ref().map_or(put.seen.as_deref(), Option::as_ref);
            match self.writer.apply_over(address, &put.object, seen).await {
                Ok(live) => return Ok(Live::new(&address.resource, live)),
                Err(error) if error.is_not_served() && started.elapsed() < CRD_SPREAD => {
                    backoff.pause_after(error).await
                }
                // Our own write conflicts too, if its reply was lost and it was sent again.
                Err(error) if error.is_conflict() => {
                    backoff.give_way(error).await?;
                    let (now, inventory) =
                        futures::try_join!(cluster.get(address), observe::inventory_secret(cluster, namespace))?;
                    if let Some(now) = fresh.insert(now) {
                        may_overwrite(now, inventory.as_ref())?;
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub(super) async fn patch(self, Patch { target, edit }: &Patch) -> Result<(), Error> {
        let found;
        let seen = match target {
            Target::Seen(live) => live,
            Target::At(address) => {
                let Some(object) = self.op.cluster.get(address).await? else { return Ok(()) };
                found = Live::new(&address.resource, object);
                &found
            }
        };
        let patch = |live: &Object| if live.meta("uid") == seen.meta("uid") { edit.patch_for(live) } else { None };
        Ok(self.writer.edit_whole(seen, patch).await?)
    }

    pub(super) async fn request_sync(self, address: &Address) -> Result<(), Error> {
        self.writer.patch(address, &names::reconcile_request(jiff::Timestamp::now())).await?;
        Ok(())
    }

    pub(super) async fn delete(self, live: &Live, how: Deletion) -> Result<(), Error> {
        match how {
            Deletion::Sent => Ok(self.writer.delete(live).await.map(drop)?),
            Deletion::Awaited => self.op.delete_and_wait(self.writer, live).await,
            Deletion::AwaitedIfUnchanged => match self.writer.delete_unchanged(live).await {
                Ok(()) => Box::pin(self.op.wait_until_gone(live)).await,
                Err(error) => Ok(ignore_conflict(error)?),
            },
        }
    }
}
