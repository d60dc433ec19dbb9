//! What discovery has found so far.

use std::{collections::HashMap, sync::Arc};

use tokio::{sync::Mutex, time::Instant};

use super::{Error, Resource};

#[derive(Default)]
pub(super) struct Discovered {
    pub api_versions: Latest<Vec<String>>,
    pub resources: Mutex<HashMap<String, Arc<Latest<Vec<Resource>>>>>,
}

/// The last answer to a question, with the time at which it was asked. Those who ask together share a request.
#[derive(Default)]
pub(super) struct Latest<T>(pub Mutex<(Option<Instant>, T)>);

impl<T: Clone> Latest<T> {
    pub(super) async fn asked_since(
        &self,
        since: Instant,
        ask: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut latest = self.0.lock().await;
        if latest.0 < Some(since) {
            *latest = (Some(Instant::now()), ask.await?);
        }
        Ok(latest.1.clone())
    }
}
