//! The one way to wait. Each wait goes on through any fault that may pass, so its caller must bound it.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    api::ListParams,
    runtime::watcher::{self, Event, watcher},
};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Address, Cluster, Error, Query, Resource,
    backoff::Backoff,
    connection::WATCH_SECONDS,
    crowd::{Bells, Crowd},
    error::Reason,
};
use crate::manifest::Object;

/// Up to this many objects of a kind each get a watch by name. That needs the fewest rights, shows every state that the
/// object passes through, and costs nothing for the rest of the kind. More than these share one watch.
const MOST_WATCHED_ALONE: usize = 10;
/// After a watch that has lasted this long, the pauses start short again.
const STEADY: Duration = Duration::from_secs(20);

pub enum Change {
    /// All that was known of the resource is void, and each of its objects is about to be put.
    ListBegins,
    Listed(Object),
    ListEnds,
    Put(Object),
    Remove(Object),
}

impl Cluster {
    /// Shows `judge` the object, or its absence, as it is now and after each change, until it gives a verdict.
    pub async fn wait_until<T>(
        self: &Arc<Self>,
        address: &Address,
        mut judge: impl FnMut(Option<&Object>) -> Option<T>,
    ) -> Result<T, Error> {
        let (crowd, bell) = self.join_crowd(address);
        // Those who begin together have all joined by the next turn.
        tokio::task::yield_now().await;
        if Arc::strong_count(&crowd) > MOST_WATCHED_ALONE {
            let has_failed = self.shared_watch(&crowd, &address.resource);
            while !has_failed.is_cancelled() {
                if let Some(verdict) = judge(self.outlast(|| self.get(address)).await?.as_ref()) {
                    return Ok(verdict);
                }
                has_failed.run_until_cancelled(bell.notified()).await;
            }
        }
        let (query, mut listed) = (Query::within(&address.namespace).named(&address.name).whole_objects(), None);
        let observe = |change| match change {
            Change::ListBegins => listed.take().and(None),
            Change::Listed(object) => listed.replace(object).and(None),
            Change::ListEnds => judge(listed.as_ref()),
            Change::Put(object) => judge(Some(&object)),
            Change::Remove(_) => judge(None),
        };
        Box::pin(self.follow(&address.resource, &query, observe)).await
    }

    /// Repeats `attempt` until it ends in anything but a fault that may pass.
    pub async fn outlast<T, F: Future<Output = Result<T, Error>>>(&self, attempt: impl Fn() -> F) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Err(error) => backoff.outlast(error).await?,
                success => return success,
            }
        }
    }

    /// Shows `observe` each object and then each change, until it gives a verdict.
    ///
    /// After any fault it pauses and lists again. So it gets past a 410, and polls where a gateway refuses watches.
    pub async fn follow<T>(
        &self,
        resource: &Resource,
        query: &Query,
        mut observe: impl FnMut(Change) -> Option<T>,
    ) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            let started = Instant::now();
            let error = match self.list_and_watch(resource, query, &mut observe, &backoff).await? {
                Ok(verdict) => return Ok(verdict),
                Err(error) => error,
            };
            if started.elapsed() > STEADY {
                backoff = self.backoff();
            }
            backoff.pause_after(error).await;
        }
    }

    /// The inner error is one after which to list again.
    async fn list_and_watch<T>(
        &self,
        resource: &Resource,
        query: &Query,
        observe: &mut impl FnMut(Change) -> Option<T>,
        backoff: &Backoff,
    ) -> Result<Result<T, Error>, Error> {
        let ListParams { label_selector, field_selector, limit: page_size, .. } = query.first_page();
        let config = watcher::Config { label_selector, field_selector, page_size, ..Default::default() };
        let api = resource.api(self.connection().await?.client.clone(), &query.namespace);
        let (mut events, mut purpose) =
            (watcher(api, config.timeout(WATCH_SECONDS)).boxed(), query.purpose("list", resource));
        loop {
            let change = match purpose.attend(events.next()).await.expect("a watcher never ends") {
                Ok(Event::Init) => Ok(Change::ListBegins),
                Ok(Event::InitApply(found)) => resource.object(found).map(Change::Listed),
                Ok(Event::InitDone) => {
                    backoff.clear_fault();
                    purpose = query.purpose("watch", resource);
                    Ok(Change::ListEnds)
                }
                Ok(Event::Apply(found)) => resource.object(found).map(Change::Put),
                Ok(Event::Delete(found)) => resource.object(found).map(Change::Remove),
                Err(watcher::Error::InitialListFailed(error)) => {
                    return match self.explained(purpose.failure(error), resource).await {
                        // A kind that is gone has no objects, and may come again.
                        gone @ Error::NotServed { .. } => Ok(observe(Change::ListEnds).ok_or(gone)),
                        error if error.is_transient() => Ok(Err(error)),
                        error => Err(error),
                    };
                }
                Err(watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error)) => {
                    Err(purpose.failure(error))
                }
                Err(watcher::Error::WatchError(status)) => Err(purpose.failure(kube::Error::Api(status))),
                Err(watcher::Error::NoResourceVersion) => Err(Error::Garbled { action: purpose.action.clone() }),
            };
            match change.map(&mut *observe) {
                Ok(None) => {}
                Ok(Some(verdict)) => return Ok(Ok(verdict)),
                // Any other lasting fault fails the list that comes next.
                Err(error) if error.is_forbidden() && !error.has_reason(Reason::Gateway) => return Err(error),
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    fn join_crowd(&self, address: &Address) -> (Arc<Crowd>, Arc<Notify>) {
        let mut waiters = locked(&self.waiters);
        let known = waiters.entry(address.resource.to_string()).or_default();
        let (crowd, bell) = (known.upgrade().unwrap_or_default(), Arc::default());
        *known = Arc::downgrade(&crowd);
        let key = (address.namespace.clone(), address.name.clone());
        locked(&crowd.bells).entry(key).or_default().push(Arc::downgrade(&bell));
        (crowd, bell)
    }

    /// Starts the crowd's watch, on the metadata of the whole kind, unless it runs. The token is cancelled if it fails,
    /// as for an identity with rights in one namespace. Each waiter then watches alone, and so meets its own error.
    fn shared_watch(self: &Arc<Self>, crowd: &Crowd, resource: &Resource) -> CancellationToken {
        let start = || {
            let (cluster, resource, bells) = (self.clone(), resource.clone(), crowd.bells.clone());
            let end = CancellationToken::new();
            tokio::spawn(end.clone().run_until_cancelled_owned({
                let when_done = end.clone().drop_guard();
                async move {
                    let (query, mut is_listing) = (Query::default().for_survey(), false);
                    let ring = |change| ring(&bells, change, &mut is_listing);
                    let Err(error) = cluster.follow(&resource, &query, ring).await;
                    log::info!("watching each of {resource} by its name: {error}");
                    drop(when_done);
                }
            }));
            (end.clone(), end.drop_guard())
        };
        locked(&crowd.watch).get_or_insert_with(start).0.clone()
    }
}

fn ring(bells: &Bells, change: Change, is_listing: &mut bool) -> Option<Infallible> {
    let ring_each = |bells: &Vec<Weak<Notify>>| bells.iter().filter_map(Weak::upgrade).for_each(|it| it.notify_one());
    match change {
        // The last list has failed, as it may for ever. Each object may be readable all the same.
        Change::ListBegins if *is_listing => locked(bells).values().for_each(ring_each),
        Change::ListBegins => *is_listing = true,
        Change::Listed(_) => {}
        // Any object may have changed or gone while nothing watched.
        Change::ListEnds => {
            *is_listing = false;
            locked(bells).values().for_each(ring_each);
        }
        Change::Put(object) | Change::Remove(object) => {
            locked(bells).get(&(object.namespace().to_owned(), object.name().to_owned())).map(ring_each);
        }
    }
    None
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
