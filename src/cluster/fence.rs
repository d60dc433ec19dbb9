//! The time until which the holder of a Lease may write.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use super::Error;

/// It is open until it is first given a deadline. Its clones share that.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    deadline: Option<Deadline>,
    /// This is why the deadline has not been moved.
    cause: Option<String>,
}

/// It goes by two clocks, since one may be set back and the other stands still while the machine sleeps.
#[derive(Clone, Copy)]
pub struct Deadline(Instant, SystemTime);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration, SystemTime::now() + duration)
    }
}

impl Fence {
    pub fn open_until(&self, deadline: Deadline) {
        *self.state() = State { deadline: Some(deadline), cause: None };
    }

    pub fn note_failed_renewal(&self, cause: &Error) {
        self.state().cause = Some(cause.to_string());
    }

    /// Refuses the action while the fence is shut.
    pub fn pass(&self, action: String) -> Result<(), Error> {
        let State { deadline, cause } = &*self.state();
        if deadline.is_none_or(|Deadline(steady, wall)| Instant::now() < steady && SystemTime::now() < wall) {
            return Ok(());
        }
        let cause = cause.clone().unwrap_or("Check the connection to the cluster, and run again.".into());
        Err(Error::OutOfTurn { action, cause })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
