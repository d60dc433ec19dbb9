//! One bounded, interruptible piece of work on a cluster, which can always say what it was waiting for.

mod beneath;
mod contact;
mod explain;
mod limit;
mod namespace;
mod network;
mod notice;
mod ready;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use beneath::{controllers, deletion_blockers};
pub use limit::{Cutoff, Limit, Timeout};
pub use notice::{Error, Notice};

use crate::{
    cluster::{Address, Cluster},
    manifest::Id,
    words::{all_bullets, bullets},
};

pub struct Operation {
    pub cluster: Arc<Cluster>,
    pub limit: Limit,
    on_warning: Box<dyn Fn(Notice) + Send + Sync>,
    progress: Mutex<Progress>,
    /// For this long, a cluster that does not answer or does not accept us is asked again.
    time_to_start: Duration,
    /// This identifies the cluster to one who may not read `kube-system`.
    own_namespace: Option<String>,
}

#[derive(Default)]
struct Progress {
    activity: String,
    /// These are the objects that the activity is waiting for, each with the reason.
    pending: BTreeMap<Id, (Address, String)>,
    /// Work on too many objects to list each as pending says here what it waits for.
    overview: String,
    /// The overview names these as its causes, and what is beneath them is looked for only if the time runs out.
    culprits: Vec<Address>,
}

impl Operation {
    pub fn new(cluster: Arc<Cluster>, limit: Limit, on_warning: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        let progress = Mutex::new(Progress { activity: "connecting to the cluster".into(), ..Progress::default() });
        Self {
            cluster,
            limit,
            on_warning: Box::new(on_warning),
            progress,
            time_to_start: Duration::ZERO,
            own_namespace: None,
        }
    }

    /// Drops `work` where it stands on a stop or a timeout, so every step of it must be safe to repeat.
    pub fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> impl Future<Output = Result<T, Error>> {
        // Each future that wraps the work would otherwise hold a copy of it, and together they overflow the stack.
        self.run_boxed(Box::pin(work))
    }

    async fn run_boxed<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let mut connected = Box::pin(async {
            self.connect().await?;
            self.begin("reading the cluster");
            work.await
        });
        let outcome = self.limit.bound(&mut connected).await;
        // These are known only while the work that has met them lives.
        let faults = bullets(self.cluster.faults());
        drop(connected);
        let warnings = self.cluster.take_warnings();
        if !warnings.is_empty() {
            self.warn("Requests to the cluster drew warnings", all_bullets(warnings));
        }
        let cutoff = match outcome {
            Ok(result) => return result,
            Err(cutoff) => cutoff,
        };
        let pending = match cutoff {
            Cutoff::TimedOut => self.limit.unless_stopped(self.pending()).await.unwrap_or_default(),
            Cutoff::Interrupted => String::new(),
        };
        let causes = format!("{faults}\n{pending}");
        let activity = self.progress().activity.clone();
        Err(Error::Stopped(self.limit.describe(cutoff, &activity, causes.trim_matches('\n'))))
    }

    /// This is for the requests that a wait makes beside its watch. They too go on through any fault that may pass.
    pub async fn outlast<T, F: Future<Output = Result<T, Error>>>(&self, attempt: impl Fn() -> F) -> Result<T, Error> {
        let mut backoff = self.cluster.backoff();
        loop {
            match attempt().await {
                Err(Error::Cluster(error)) => backoff.outlast(error).await?,
                result => return result,
            }
        }
    }

    /// `activity` completes the sentence "Timed out while …".
    pub fn begin(&self, activity: &str) {
        log::info!("{activity}");
        *self.progress() = Progress { activity: activity.to_owned(), ..Progress::default() };
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.tell(Notice::new(summary, detail));
    }

    pub fn tell(&self, warning: Notice) {
        (self.on_warning)(warning);
    }

    pub fn waiting_for(&self, address: &Address, why: String) {
        let before = self.progress().pending.insert(address.id(), (address.clone(), why.clone()));
        if before.is_none_or(|(_, known)| known != why) {
            log::info!("waiting for {address}: {why}");
        }
    }

    pub fn held_back_by(&self, overview: String, culprits: Vec<Address>) {
        let mut progress = self.progress();
        (progress.overview, progress.culprits) = (overview, culprits);
    }

    pub fn done_with(&self, address: &Address) {
        if self.progress().pending.remove(&address.id()).is_some() {
            log::info!("done waiting for {address}");
        }
    }

    async fn pending(&self) -> String {
        let pending: Vec<_> = self.progress().pending.values().cloned().collect();
        let (overview, culprits) = {
            let progress = self.progress();
            (progress.overview.clone(), progress.culprits.clone())
        };
        explain::explain(&self.cluster, &overview, &culprits, &pending).await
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
