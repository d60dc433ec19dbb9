//! Waiting on one object, by a watch that is opened again whenever it drops or expires.

use std::time::Duration;

use futures::TryStreamExt;
use serde_json::Value;

use super::{Address, Cluster, Error, Query, api::typed, resource::escape};
use crate::manifest::{Object, text};

const WATCH_SECONDS: u64 = 60;
const BEFORE_WATCHING_AGAIN: Duration = Duration::from_millis(100);

impl Cluster {
    /// Shows `judge` each state of the object, or its absence, until it gives a verdict. The caller bounds the wait.
    pub async fn watch_until<T>(
        &self,
        address: &Address,
        mut judge: impl FnMut(Option<&Object>) -> Option<T>,
    ) -> Result<T, Error> {
        let query = Query::within(&address.namespace).named(&address.name).whole_objects();
        loop {
            let (objects, list) = match self.page(&address.resource, &query, "").await {
                // The kind is not served, or no longer: there is no such object.
                Err(error) if error.is_not_found() => (Vec::new(), Value::Null),
                page => page?,
            };
            if let Some(verdict) = judge(objects.first()) {
                return Ok(verdict);
            }
            if let Some(version) = list["resourceVersion"].as_str() {
                let watch = self.follow(address, &query, version, &mut judge);
                match tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 5), watch).await {
                    Ok(Ok(Some(verdict))) => return Ok(verdict),
                    Ok(Err(error)) if matches!(error.code(), Some(401 | 403)) => return Err(error),
                    // Any lasting fault fails the list that comes next.
                    Ok(Err(error)) => log::debug!("the watch on {address} broke: {error}"),
                    Ok(Ok(None)) | Err(_) => {}
                }
            }
            tokio::time::sleep(BEFORE_WATCHING_AGAIN).await;
        }
    }

    /// Until `seen` is gone, or another object has its name. `blocked` is shown it for as long as it stays.
    pub async fn wait_until_gone(
        &self,
        address: &Address,
        seen: &Object,
        mut blocked: impl FnMut(&Object),
    ) -> Result<(), Error> {
        let is_same = |live: &&Object| live.meta("uid") == seen.meta("uid");
        if self.get_metadata(address).await?.as_ref().filter(is_same).is_none() {
            return Ok(());
        }
        self.watch_until(address, |live| live.filter(is_same).map(&mut blocked).is_none().then_some(())).await
    }

    /// Nothing if the watch ended first.
    async fn follow<T>(
        &self,
        address: &Address,
        query: &Query,
        version: &str,
        judge: &mut impl FnMut(Option<&Object>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let parameters = format!("watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}", escape(version));
        let mut events = self.connection.events(query.request("watch", &address.resource, &parameters)).await?;
        while let Some(event) = events.try_next().await? {
            let mut event = Object(event);
            let object = typed(&address.resource, event.remove(&[], "object").unwrap_or_default());
            let verdict = match text(&event["type"]) {
                "ADDED" | "MODIFIED" => judge(Some(&object)),
                "DELETED" => judge(None),
                _ => break,
            };
            if verdict.is_some() {
                return Ok(verdict);
            }
        }
        Ok(None)
    }
}
