//! The pauses between attempts, and what those attempts are failing of.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A race is won sooner than this, even among many writers. A policy may also deny a write with a conflict.
const LONGEST_RACE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The last error of all that is being tried again. A timeout ends such work before it can report that error itself.
#[derive(Clone, Default)]
pub(super) struct Faults(Arc<Mutex<HashMap<u64, Error>>>);

/// It has its error among the faults for as long as it lives.
pub struct Backoff {
    faults: Faults,
    key: u64,
    pause: Duration,
    failing_since: Option<Instant>,
}

impl Faults {
    pub(super) fn backoff(&self) -> Backoff {
        Backoff { faults: self.clone(), key: fastrand::u64(..), pause: FIRST_PAUSE, failing_since: None }
    }

    pub(super) fn current(&self) -> Vec<Error> {
        let mut known = BTreeSet::new();
        let mut all: Vec<_> = self.all().values().filter(|error| known.insert(error.to_string())).cloned().collect();
        // A long list is cut, and these only follow from the others.
        all.sort_by_key(|error| matches!(error, Error::OutOfTurn { .. }));
        all
    }

    fn all(&self) -> MutexGuard<'_, HashMap<u64, Error>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backoff {
    pub async fn pause_after(&mut self, error: Error) {
        // The pause is partly random, so that writers who have collided do not collide again.
        let pause = error.retry_after().min(LONGEST_RETRY_AFTER) + self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        log::warn!("trying again in {pause:.1?}: {error}");
        self.faults.all().insert(self.key, error);
        self.failing_since.get_or_insert_with(Instant::now);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        sleep(pause).await;
    }

    /// This is for a wait, which goes on through any fault that may pass. Any other is given back.
    pub async fn outlast(&mut self, error: Error) -> Result<(), Error> {
        if !error.is_transient() {
            return Err(error);
        }
        self.pause_after(error).await;
        Ok(())
    }

    /// This is for a write that has lost a race. The conflict is given back if it has gone on for too long.
    pub async fn give_way(&mut self, conflict: Error) -> Result<(), Error> {
        if self.failing_for() > LONGEST_RACE {
            return Err(conflict);
        }
        self.pause_after(conflict).await;
        Ok(())
    }

    pub(super) fn failing_for(&self) -> Duration {
        self.failing_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn clear_fault(&self) {
        self.faults.all().remove(&self.key);
    }
}

impl Drop for Backoff {
    fn drop(&mut self) {
        self.clear_fault();
    }
}
