//! One Lease, held by having made it. Whoever takes an expired one over deletes it first, so its UID tells its holder.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::executor::Executor;
use crate::{
    cluster::{Address, Error, Live, ignore_conflict},
    manifest::{Object, text},
};

/// A Lease that has not been renewed for this long is taken from its holder.
pub(super) const DURATION: Duration = Duration::from_secs(30);

impl Executor<'_> {
    /// Gives nothing if another holds it.
    pub(super) async fn acquire(self, address: &Address, holder: &str) -> Result<Option<Live>, Error> {
        let mut lease = Object::new(&address.resource.api_version, "Lease", &address.namespace, &address.name);
        let spec = json!({ "holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now() });
        lease.put(&["spec"], spec);
        match self.writer.create(address, &lease).await {
            Ok(made) => Ok(Some(Live::new(&address.resource, made))),
            // Our own write conflicts too, if its reply was lost and it was sent again.
            Err(error) if error.is_conflict() => self.held_by(address, holder).await,
            Err(error) => Err(error),
        }
    }

    pub(super) async fn held_by(self, address: &Address, holder: &str) -> Result<Option<Live>, Error> {
        let lease = self.op.cluster.get(address).await?.filter(|lease| lease["spec"]["holderIdentity"] == holder);
        Ok(lease.map(|lease| Live::new(&address.resource, lease)))
    }

    /// Says whether it is still ours. The API server refuses to change a UID, so no other's Lease is renewed.
    pub(super) async fn renew(self, lease: &Live) -> Result<bool, Error> {
        let patch = json!({ "metadata": { "uid": lease.meta("uid") }, "spec": { "renewTime": now() } });
        match self.writer.patch(&lease.address(), &patch).await {
            Err(error) if error.is_final_refusal() => {
                let holder = text(&lease["spec"]["holderIdentity"]);
                if self.held_by(&lease.address(), holder).await?.is_some() { Err(error) } else { Ok(false) }
            }
            renewed => Ok(renewed?.is_some()),
        }
    }

    /// Waits until the Lease is gone, and deletes it if it stays unchanged for its whole duration. That time is taken by
    /// our own clock, so the holder's may be wrong.
    pub(super) async fn await_release(self, address: &Address) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        while let Some(lease) = cluster.outlast(|| cluster.get(address)).await? {
            self.op.waiting_for(address, format!("it is held by {}", text(&lease["spec"]["holderIdentity"])));
            let duration = lease["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
            let is_same = |now: &Object| now.meta("resourceVersion") == lease.meta("resourceVersion");
            let change = cluster.wait_until(address, |now| (!now.is_some_and(is_same)).then_some(()));
            match timeout(duration, change).await {
                Ok(changed) => changed?,
                Err(_) => {
                    self.writer.delete_unchanged(&Live::new(&address.resource, lease)).await.or_else(ignore_conflict)?
                }
            }
        }
        self.op.done_with(address);
        Ok(())
    }
}

/// A Lease takes a time only with six decimals.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
