//! Following many objects of one resource by a single list and watch.

use std::{convert::Infallible, time::Duration};

use futures::TryStreamExt;

use super::{Cluster, Error, Query, Resource, api::typed, resource::escape};
use crate::manifest::{Object, text};

const WATCH_SECONDS: u64 = 300;
const BEFORE_WATCHING_AGAIN: Duration = Duration::from_millis(200);
/// Behind a gateway that refuses every watch, the lists come this far apart.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub enum Change {
    /// All that was known of the resource is void, and each of its objects is about to be put.
    ListBegins,
    ListEnds,
    Put(Object),
    Remove(Object),
}

impl Cluster {
    /// Shows `observe` each object and then each change, until the caller drops it or a request fails for good.
    pub async fn mirror(
        &self,
        resource: &Resource,
        query: &Query,
        observe: impl Fn(Change),
    ) -> Result<Infallible, Error> {
        let mut pause = BEFORE_WATCHING_AGAIN;
        loop {
            let mut version = self.list_changes(resource, query, &observe).await?;
            loop {
                let watch = self.watch_changes(resource, query, &mut version, &observe);
                let outcome = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 5), watch).await;
                tokio::time::sleep(pause).await;
                match outcome {
                    Ok(Ok(())) | Err(_) => pause = BEFORE_WATCHING_AGAIN,
                    Ok(Err(error)) if matches!(error.code(), Some(401 | 403)) => return Err(error),
                    // Any lasting fault fails the list that comes next.
                    Ok(Err(error)) => {
                        log::debug!("the watch on {resource} broke: {error}");
                        pause = LONGEST_PAUSE.min(pause * 2);
                        break;
                    }
                }
            }
        }
    }

    /// Holds one page at a time, and gives the version from which a watch may go on.
    pub async fn list_changes(
        &self,
        resource: &Resource,
        query: &Query,
        observe: impl Fn(Change),
    ) -> Result<String, Error> {
        observe(Change::ListBegins);
        let mut token = String::new();
        loop {
            let (objects, list) = self.page(resource, query, &token).await?;
            objects.into_iter().map(Change::Put).for_each(&observe);
            token = text(&list["continue"]).to_owned();
            if token.is_empty() {
                observe(Change::ListEnds);
                return Ok(text(&list["resourceVersion"]).to_owned());
            }
        }
    }

    /// It moves `version` on with each event, so that the next watch can begin where this one ends.
    async fn watch_changes(
        &self,
        resource: &Resource,
        query: &Query,
        version: &mut String,
        observe: impl Fn(Change),
    ) -> Result<(), Error> {
        let parameters = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escape(version)
        );
        let mut events = self.connection.events(query.request("watch", resource, &parameters)).await?;
        while let Some(event) = events.try_next().await? {
            let mut event = Object(event);
            let object = typed(resource, event.remove(&[], "object").unwrap_or_default());
            object.meta("resourceVersion").clone_into(version);
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => observe(Change::Put(object)),
                "DELETED" => observe(Change::Remove(object)),
                "BOOKMARK" => {}
                // The server no longer has the history since our version.
                _ => return Err(Error::Garbled { action: format!("go on watching {resource}") }),
            }
        }
        Ok(())
    }
}
