//! One bounded, interruptible piece of work on a cluster, which can always say what it was waiting for.

mod explain;
mod export;
mod fields;
mod ready;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

pub use export::Export;
pub use fields::{Awaited, Reading, Values};
pub use ready::holding;

use crate::{
    cluster::{self, Address, Cluster, resource::NAMESPACES},
    manifest::{Id, Object},
};

pub struct Operation {
    pub cluster: Arc<Cluster>,
    timeout: Timeout,
    stop: CancellationToken,
    on_warning: Box<dyn Fn(Notice) + Send + Sync>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
pub struct Timeout {
    pub limit: Duration,
    /// The setting that raises it.
    pub setting: &'static str,
}

/// Something to tell the user: a short summary, then the facts and the remedy.
#[derive(Debug)]
pub struct Notice {
    pub summary: String,
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{}", .0.detail)]
    Stopped(Notice),
}

#[derive(Default)]
struct Progress {
    phase: String,
    /// What the phase is waiting for, and why.
    pending: BTreeMap<Id, (Address, String)>,
}

impl Error {
    pub fn refusal(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::Stopped(Notice { summary: summary.into(), detail: detail.into() })
    }

    pub fn is_unreachable(&self) -> bool {
        use cluster::Error::{Refused, Unreachable};
        // A gateway in front of a cluster that is gone answers for it.
        matches!(self, Self::Cluster(Unreachable { .. } | Refused { code: 502 | 504, .. }))
    }
}

impl Operation {
    pub fn new(
        cluster: Arc<Cluster>,
        timeout: Timeout,
        stop: CancellationToken,
        on_warning: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Self {
        let progress = Mutex::new(Progress { phase: "connecting to the cluster".into(), ..Progress::default() });
        Self { cluster, timeout, stop, on_warning: Box::new(on_warning), progress }
    }

    /// Drops `work` where it stands on a stop or a timeout, so every step of it must be safe to repeat.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let bounded = async {
            let connected = async {
                self.cluster.identity().await?;
                self.phase("reading the cluster");
                work.await
            };
            match tokio::time::timeout(self.timeout.limit, connected).await {
                Ok(result) => result,
                Err(_) => Err(self.timed_out().await),
            }
        };
        let result = self.stop.run_until_cancelled(bounded).await;
        result.unwrap_or_else(|| {
            let detail = format!("Stopped while {}. Run the same command again to finish.", self.progress().phase);
            Err(Error::refusal("Interrupted", detail))
        })
    }

    /// Whether this is the cluster with that identity. It warns if not.
    pub async fn is_on(&self, cluster: &str) -> Result<bool, Error> {
        let is_same = self.cluster.identity().await? == cluster;
        if !is_same {
            let detail = "The provider's settings no longer lead to the cluster on which this resource was made. It is \
                          planned anew here, and nothing will be removed from either cluster. If the settings are \
                          wrong, correct them before you apply.";
            self.warn("This is another cluster", detail);
        }
        Ok(is_same)
    }

    /// A missing one is made bare, and is never touched again.
    pub async fn ensure_namespace(&self, name: &str) -> Result<(), Error> {
        let address = NAMESPACES.named("", name);
        if self.cluster.get_metadata(&address).await?.is_some() {
            return Ok(());
        }
        match self.cluster.create(&address, &Object::new("v1", "Namespace", "", name)).await {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// `phase` completes the sentence "Timed out while …".
    pub fn phase(&self, phase: &str) {
        log::info!("{phase}");
        *self.progress() = Progress { phase: phase.to_owned(), ..Progress::default() };
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        (self.on_warning)(Notice { summary: summary.into(), detail: detail.into() });
    }

    pub fn waiting_for(&self, address: &Address, why: String) {
        let before = self.progress().pending.insert(address.id(), (address.clone(), why.clone()));
        if before.is_none_or(|(_, known)| known != why) {
            log::info!("waiting for {address}: {why}");
        }
    }

    pub fn done_with(&self, address: &Address) {
        if self.progress().pending.remove(&address.id()).is_some() {
            log::info!("done waiting for {address}");
        }
    }

    async fn timed_out(&self) -> Error {
        let Timeout { limit, setting } = self.timeout;
        let summary = format!(
            "Timed out after {:#} while {}",
            jiff::SignedDuration::try_from(limit).unwrap_or_default(),
            self.progress().phase
        );
        let next = format!("Run the same command again to carry on. If it only needs more time, raise {setting}.");
        Error::refusal(summary, [self.pending().await, next].join("\n\n").trim_start())
    }

    async fn pending(&self) -> String {
        let pending: Vec<_> = self.progress().pending.values().cloned().collect();
        explain::explain(&self.cluster, &pending).await
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Pauses between looks at a set of objects, short at first.
pub struct Pace(Duration);

impl Default for Pace {
    fn default() -> Self {
        Self(Duration::from_millis(20))
    }
}

impl Pace {
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = self.0.mul_f64(1.25).min(Duration::from_millis(500));
    }
}
