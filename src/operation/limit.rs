//! The deadline and the stop signal that bound all of one call's work, on a cluster or off it.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Notice;

#[derive(Clone, Copy)]
pub struct Timeout {
    pub limit: Duration,
    /// This setting raises the limit.
    pub setting: &'static str,
}

pub struct Limit {
    timeout: Timeout,
    started: Instant,
    stop: CancellationToken,
}

/// Why work was dropped before it ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Cutoff {
    Interrupted,
    TimedOut,
}

impl Limit {
    /// The time counts from now, over all the work that is bounded by this limit.
    pub fn new(timeout: Timeout, stop: CancellationToken) -> Self {
        Self { timeout, started: Instant::now(), stop }
    }

    pub(super) fn duration(&self) -> Duration {
        self.timeout.limit
    }

    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, Cutoff> {
        let timed = tokio::time::timeout_at(self.started + self.timeout.limit, work);
        self.unless_stopped(timed).await.ok_or(Cutoff::Interrupted)?.map_err(|_| Cutoff::TimedOut)
    }

    /// Ends at Ctrl-C.
    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub(super) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    /// `activity` completes the sentence "Timed out while …", and `causes` may be empty.
    pub fn describe(&self, cutoff: Cutoff, activity: &str, causes: &str) -> Notice {
        let Timeout { limit, setting } = self.timeout;
        let (summary, next) = match cutoff {
            Cutoff::Interrupted => {
                ("Interrupted".to_owned(), format!("Stopped while {activity}. Run the same command again to finish."))
            }
            Cutoff::TimedOut => (
                format!(
                    "Timed out after {:#} while {activity}",
                    jiff::SignedDuration::try_from(limit).unwrap_or_default()
                ),
                format!(
                    "Put the cause right and run the same command again. If it only needs more time, raise {setting}."
                ),
            ),
        };
        Notice::new(summary, format!("{causes}\n\n{next}").trim_start())
    }
}
