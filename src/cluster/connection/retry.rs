//! When to send a request again. Every request of ours is safe to repeat.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

use super::{Error, Reply, Request};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub(super) struct Policy {
    failing_since: Option<Instant>,
    retries: u32,
    /// All the requests of a connection share these.
    pub faults: Arc<Faults>,
}

/// The last error of each request that is being tried again, by its action. A timeout ends such a request before it
/// can report that error itself.
#[derive(Default)]
pub(super) struct Faults(Mutex<BTreeMap<String, (Instant, Error)>>);

impl Faults {
    pub(super) fn since(&self, since: Instant) -> Vec<Error> {
        self.all().values().filter(|(time, _)| *time >= since).map(|(_, error)| error.clone()).collect()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, (Instant, Error)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl tower::retry::Policy<Request, Reply, Error> for Policy {
    type Future = Sleep;

    fn retry(&mut self, request: &mut Request, result: &mut Result<Reply, Error>) -> Option<Sleep> {
        self.faults.all().remove(&request.action);
        let error = result.as_ref().err()?;
        let delay = self.delay(error, request, Instant::now())?;
        self.faults.all().insert(request.action.clone(), (Instant::now(), error.clone()));
        log::warn!("trying again in {delay:.1?}: {error}");
        Some(sleep(delay))
    }

    fn clone_request(&mut self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

impl Policy {
    fn delay(&mut self, error: &Error, request: &Request, now: Instant) -> Option<Duration> {
        let patience = Duration::from_secs(match error.code() {
            _ if !error.is_transient() => return None,
            None => 20,
            Some(500..) if request.is_probe => 10,
            // A webhook or a control plane that is still starting.
            Some(500..) => 60,
            Some(_) => 300,
        });
        let backoff =
            (FIRST_DELAY * 2_u32.pow(self.retries.min(10))).min(LONGEST_DELAY).mul_f64(0.5 + fastrand::f64() / 2.0);
        let asked = if let Error::Refused { retry_after, .. } = error { *retry_after } else { None };
        let delay = asked.unwrap_or_default().min(patience) + backoff;
        self.retries += 1;
        // The last attempt is left a second, so that its error is the cluster's and not our deadline.
        let limit = request
            .deadline
            .map_or(*self.failing_since.get_or_insert(now) + patience, |at| at - Duration::from_secs(1));
        (now + delay < limit).then_some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::error::Reason;

    fn refused(code: u16, message: &str, retry_after: Option<Duration>) -> Error {
        Error::Refused { action: String::new(), code, message: message.into(), reason: Reason::Other, retry_after }
    }

    fn request() -> Request {
        Request::new(http::Method::GET, String::new(), String::new())
    }

    fn total_wait(error: &Error) -> u64 {
        let (mut policy, start, mut waited) = (Policy::default(), Instant::now(), Duration::ZERO);
        while let Some(delay) = policy.delay(error, &request(), start + waited) {
            waited += delay;
        }
        waited.as_secs()
    }

    #[test]
    fn patience_depends_on_the_fault() {
        assert!((17..20).contains(&total_wait(&Error::Unreachable { server: String::new(), cause: String::new() })));
        assert!((57..60).contains(&total_wait(&refused(500, "failed calling webhook", None))));
        assert!((297..300).contains(&total_wait(&refused(429, "", None))));
        for code in [400, 401, 403, 404, 409, 422] {
            assert_eq!(Policy::default().delay(&refused(code, "", None), &request(), Instant::now()), None);
        }
        assert!(!refused(500, "failed to create typed patch object", None).is_transient());
    }

    #[test]
    fn retry_after_is_honoured() {
        let asked = Duration::from_secs(7);
        assert!(Policy::default().delay(&refused(429, "", Some(asked)), &request(), Instant::now()).unwrap() >= asked);
    }
}
