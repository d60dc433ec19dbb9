//! The time until which the holder of a Lease may write.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant, SystemTime},
};

/// It is open until it is first given a deadline. Its clones share that.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Deadline>>>);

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
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(deadline);
    }

    pub fn is_open(&self) -> bool {
        let deadline = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        deadline.is_none_or(|Deadline(steady, wall)| Instant::now() < steady && SystemTime::now() < wall)
    }
}
