//! Waiting for objects to be ready, or to be gone.

use super::{Error, Operation};
use crate::{
    cluster::{Address, concurrently},
    manifest::{
        Object, array,
        health::{self, Health},
        text,
    },
};

impl Operation {
    /// Each object is given as last seen; one that was ready then costs no request.
    pub async fn wait_until_healthy(&self, objects: &[(Address, Object)]) -> Result<(), Error> {
        let unready = objects.iter().filter(|(_, seen)| health::of(seen) != Health::Ready);
        concurrently(unready.map(|(address, seen)| self.wait_until(address, |live| health::since(seen, live))))
            .await
            .map(drop)
    }

    /// Gives the object as it was when `judge` found it ready.
    pub async fn wait_until(&self, address: &Address, judge: impl Fn(&Object) -> Health) -> Result<Object, Error> {
        let look = |live: Option<&Object>| {
            let (why, verdict) = match live.map(&judge) {
                Some(Health::Ready) => return Some(live.cloned()),
                Some(Health::Failed(why)) => (why, Some(None)),
                Some(Health::Waiting(why)) => (why, None),
                None => ("it does not exist".to_owned(), None),
            };
            self.waiting_for(address, why);
            verdict
        };
        let Some(ready) = self.cluster.watch_until(address, look).await? else {
            let summary = format!("{address} failed while {}", self.progress().phase);
            let next = "Waiting longer would not help. Correct the cause, and apply again.";
            return Err(Error::refusal(summary, format!("{}\n\n{next}", self.pending().await)));
        };
        self.done_with(address);
        Ok(ready)
    }

    pub async fn wait_until_gone(&self, address: &Address, seen: &Object) -> Result<(), Error> {
        self.cluster.wait_until_gone(address, seen, |live| self.waiting_for(address, holding(live))).await?;
        self.done_with(address);
        Ok(())
    }

    pub async fn delete_and_wait(&self, address: &Address, seen: &Object) -> Result<(), Error> {
        self.cluster.delete(&address.resource, seen).await?;
        self.wait_until_gone(address, seen).await
    }
}

/// Why an object that was deleted is still there.
pub fn holding(live: &Object) -> String {
    let conditions = array(&live["status"]["conditions"]).iter();
    // Only a Namespace reports what is left inside it.
    let mut reasons: Vec<_> = (conditions.filter(|it| live.kind() == "Namespace" && it["status"] == "True"))
        .map(|condition| text(&condition["message"]).to_owned())
        .collect();
    reasons.extend(live.finalizers().map(|finalizer| format!("the finalizer {finalizer} holds it")));
    if reasons.is_empty() { "it is still being deleted".into() } else { reasons.join("; ") }
}
