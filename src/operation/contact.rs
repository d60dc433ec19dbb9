//! The first contact with the cluster, and telling it from another.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Error, Operation};
use crate::cluster;

/// A cloud reports a new cluster, or a new right on it, as ready some minutes before it is.
const LONGEST_START: Duration = Duration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// An identity that begins so goes on with the name and the UID of a namespace. Any other is the UID of `kube-system`.
/// It is stored in state, so its form must not change.
const BY_NAMESPACE: &str = "namespace/";

impl Operation {
    /// This is for an apply, which may have made the cluster or our access to it a moment ago. It takes no more than
    /// half of the timeout, so that the run ends in the cluster's own error.
    pub fn allowing_time_to_start(self) -> Self {
        Self { time_to_start: LONGEST_START.min(self.limit.duration() / 2), ..self }
    }

    /// This is for work that needs rights only in one namespace, and so may lack the right to read `kube-system`.
    pub fn confined_to(self, namespace: &str) -> Self {
        Self { own_namespace: (!namespace.is_empty()).then(|| namespace.to_owned()), ..self }
    }

    pub(super) async fn connect(&self) -> Result<(), Error> {
        let (deadline, mut pause) = (Instant::now() + self.time_to_start, FIRST_PAUSE);
        if !self.time_to_start.is_zero() {
            self.cluster.forget_first_failure().await;
        }
        loop {
            match self.identity().await {
                Err(error) if may_be_starting(&error) && Instant::now() + pause < deadline => {
                    log::warn!("the cluster may still be starting, so trying again in {pause:?}: {error}");
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    self.cluster.forget_first_failure().await;
                }
                result => return Ok(result.map(drop)?),
            }
        }
    }

    /// Gives what a resource stores in order to know its cluster again.
    pub async fn identity(&self) -> Result<String, cluster::Error> {
        match (self.cluster.identity().await, &self.own_namespace) {
            (Err(error), Some(namespace)) if error.code() == Some(403) => {
                self.identity_by(namespace).await?.ok_or(error)
            }
            (identity, _) => identity.map(String::from),
        }
    }

    /// Whether this is the cluster with that identity, judged in the way in which that one was made.
    pub async fn has_identity(&self, stored: &str) -> Result<bool, cluster::Error> {
        if stored.is_empty() {
            return Ok(false);
        }
        let Some((namespace, _)) = stored.strip_prefix(BY_NAMESPACE).and_then(|rest| rest.split_once('/')) else {
            return Ok(self.cluster.identity().await? == stored);
        };
        Ok(self.identity_by(namespace).await?.is_some_and(|identity| identity == stored))
    }

    /// Whether this is the cluster with that identity. It warns if not.
    pub async fn is_on(&self, cluster: &str) -> Result<bool, Error> {
        let is_same = self.has_identity(cluster).await?;
        if !is_same {
            let detail = "The provider's settings no longer lead to the cluster on which this resource was made. An \
                          apply makes it anew here, and removes nothing from either cluster; until then, state still \
                          names the other cluster. If the settings are wrong, correct them before you apply.";
            self.warn("This is another cluster", detail);
        }
        Ok(is_same)
    }

    async fn identity_by(&self, namespace: &str) -> Result<Option<String>, cluster::Error> {
        Ok(self.cluster.uid_of_namespace(namespace).await?.map(|uid| format!("{BY_NAMESPACE}{namespace}/{uid}")))
    }
}

fn may_be_starting(error: &cluster::Error) -> bool {
    error.is_unreachable() || matches!(error.code(), Some(401 | 403 | 429 | 500..))
}
