//! The writes to one object. Each holds only for what was seen.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{executor::Executor, waits::RELEASE_GRACE};
use crate::{
    cluster::{Address, Live, ignore_conflict},
    flux::{deployed, names},
    installation::{
        observe,
        step::{Deletion, Patch, Put, Target},
        world::MayOverwrite,
    },
    manifest::{Id, Object},
    operation::Error,
};

/// With several API servers, one may learn of a new CRD a little after another calls it established.
const CRD_SPREAD: Duration = Duration::from_secs(10);
const BETWEEN_REFUSALS: Duration = Duration::from_secs(2);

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
            match self.writer.applying_as(put.manager).apply_over(address, &put.object, seen).await {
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

    pub(super) async fn unlist(self, kustomization: &Live, ids: &[Id]) -> Result<(), Error> {
        let (address, mut backoff) = (&kustomization.address(), self.op.cluster.backoff());
        while let Some(live) = self.op.cluster.get(address).await? {
            let Some(entries) = deployed::inventory_without(&live, ids) else { break };
            let metadata = json!({ "resourceVersion": live.meta("resourceVersion") });
            let patch = json!({ "metadata": metadata, "status": { "inventory": { "entries": entries } } });
            match self.writer.patch_status(address, &patch).await {
                Err(error) if error.is_conflict() => backoff.give_way(error).await?,
                result => return Ok(result?),
            }
        }
        Ok(())
    }

    pub(super) async fn forget_chart(self, release: &Address) -> Result<(), Error> {
        Ok(self.writer.patch_status(release, &json!({ "status": { "helmChart": null } })).await?)
    }

    pub(super) async fn request_sync(self, address: &Address) -> Result<(), Error> {
        self.writer.patch(address, &names::reconcile_request(jiff::Timestamp::now())).await?;
        Ok(())
    }

    pub(super) async fn delete(self, live: &Live, how: Deletion) -> Result<(), Error> {
        match how {
            Deletion::Sent => Ok(self.writer.delete(live).await.map(drop)?),
            Deletion::Awaited => self.op.delete_and_wait(self.writer, live).await,
            Deletion::SentIfUnchanged => Ok(self.writer.delete_unchanged(live).await.or_else(ignore_conflict)?),
            Deletion::Insisted => timeout(RELEASE_GRACE, Box::pin(self.insist(live))).await.unwrap_or(Ok(())),
        }
    }

    async fn insist(self, live: &Live) -> Result<(), Error> {
        let address = &live.address();
        let stands = |now: Object| now.meta("uid") == live.meta("uid") && !now.is_terminating();
        loop {
            let why = match self.writer.delete(live).await {
                Err(error) if error.is_answer() => error.without_remedy(),
                Err(error) => return Err(error.into()),
                // A webhook that answers with a conflict looks like another object under the same name.
                Ok(_) if self.op.cluster.get_metadata(address).await?.is_some_and(stands) => {
                    "its deletion is refused with a conflict, as by a webhook while it is in use".into()
                }
                Ok(_) => break,
            };
            self.op.waiting_for(address, why);
            sleep(BETWEEN_REFUSALS).await;
        }
        self.op.done_with(address);
        Ok(())
    }
}
