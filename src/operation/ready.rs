//! Waiting for objects to be ready, or to be gone.

use super::{Error, Operation, deletion_blockers};
use crate::{
    cluster::{Address, Deletion, Live, Writer, concurrently},
    manifest::{
        Object,
        health::{self, Health},
    },
};

impl Operation {
    /// Each object is given as last seen; one that was ready then costs no request.
    pub async fn wait_until_healthy<'a>(&self, objects: impl Iterator<Item = &'a Live>) -> Result<(), Error> {
        let mut waits = Vec::new();
        for seen in objects.filter(|seen| health::of(seen) != Health::Ready) {
            waits.push(async move { self.wait_until(&seen.address(), |live| health::since(seen, live)).await });
        }
        concurrently(waits).await.map(drop)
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
        let Some(ready) = self.cluster.wait_until(address, look).await? else {
            let summary = format!("{address} failed while {}", self.progress().activity);
            let next = "Waiting longer would not help. Correct the cause, and apply again.";
            return Err(Error::refusal(summary, format!("{}\n\n{next}", self.pending().await)));
        };
        self.done_with(address);
        Ok(ready)
    }

    /// Another object that has taken the name since does not count.
    pub async fn wait_until_gone(&self, seen: &Live) -> Result<(), Error> {
        self.wait_until_released(seen, "").await
    }

    /// Does as [`Self::wait_until_gone`], and adds `note` to what it says holds the object.
    pub async fn wait_until_released(&self, seen: &Live, note: &str) -> Result<(), Error> {
        let address = &seen.address();
        let is_same = |live: &&Object| live.meta("uid") == seen.meta("uid");
        // Most objects go at once, and then no right to list or to watch them is needed.
        if self.cluster.outlast(|| self.cluster.get_metadata(address)).await?.as_ref().filter(is_same).is_none() {
            return Ok(());
        }
        let look = |live: Option<&Object>| {
            let Some(live) = live.filter(is_same) else { return Some(()) };
            self.waiting_for(address, deletion_blockers(live) + note);
            None
        };
        self.cluster.wait_until(address, look).await?;
        self.done_with(address);
        Ok(())
    }

    pub async fn delete_and_wait(&self, writer: Writer<'_>, seen: &Live) -> Result<(), Error> {
        match writer.delete(seen).await? {
            Deletion::IsDone => Ok(()),
            Deletion::MayGoOn => Box::pin(self.wait_until_gone(seen)).await,
        }
    }
}
