//! One writer: a run's turn with its installation and with the cluster's CRDs.
//!
//! A run renews its Leases every 5 seconds, and writes only within 15 of asking for a renewal that succeeded. Another run
//! takes a Lease over only after 30. So one that has lost its turn has stopped writing before the next begins.

use std::{
    collections::HashMap,
    convert::Infallible,
    env,
    future::pending,
    process,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::{Notify, OwnedMutexGuard},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{executor::Executor, lease};
use crate::{
    cluster::{self, Deadline, Fence, Live, concurrently},
    free_text,
    installation::leases,
    operation::{Error, Operation},
};

const RENEWAL: Duration = Duration::from_secs(5);
const VALIDITY: Duration = Duration::from_secs(15);
/// A run that has failed or was stopped ends soon, since a Lease that it leaves only delays the next.
const HASTY_RELEASE: Duration = Duration::from_secs(3);

pub(super) struct Turn<'a> {
    op: &'a Operation,
    namespace: &'a str,
    /// This tells whoever waits for the run what it is and where it runs, and is no other run's.
    holder: String,
    fence: Fence,
    state: Mutex<State>,
    on_sharing: Notify,
}

#[derive(Default)]
struct State {
    /// The resources of one process queue here, so that each looks only once the one before it has written.
    place_in_process: Option<OwnedMutexGuard<()>>,
    has_been_asked_for: bool,
    /// A request to make a Lease may have succeeded without our hearing of it.
    is_acquiring: bool,
    renewed: Vec<Live>,
    /// This is the cluster's Lease, if its release has not succeeded yet.
    shared: Vec<Live>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(op: &'a Operation, namespace: &'a str, doing: &str) -> Self {
        let user = env::var("USER").or(env::var("USERNAME")).map_or(String::new(), |user| format!("{user}@"));
        let (host, run) = (gethostname::gethostname(), fastrand::u32(..));
        let holder =
            format!("{doing} in {namespace}, by {user}{}, process {}, run {run:08x}", host.display(), process::id());
        Self { op, namespace, holder, fence: Fence::default(), state: Mutex::default(), on_sharing: Notify::new() }
    }

    pub(super) fn fence(&self) -> &Fence {
        &self.fence
    }

    pub(super) fn has_been_asked_for(&self) -> bool {
        self.state().has_been_asked_for
    }

    /// Keeps the turn for as long as the work runs, once that has taken it.
    pub(super) async fn attend(&self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        self.queue_in_process().await?;
        let confirmed = async {
            work.await?;
            // A success counts only if no other run can have undone it yet.
            self.confirm().await;
            Ok(())
        };
        tokio::select! {
            result = confirmed => result,
            lost = self.keep_renewing() => Err(lost),
            never = self.release_once_shared() => match never {},
        }
    }

    /// The two Leases are taken together or not at all, so no two runs ever wait for each other.
    pub(super) async fn take(&self) -> Result<(), Error> {
        if std::mem::replace(&mut self.state().has_been_asked_for, true) {
            return Ok(());
        }
        let (executor, addresses) = (Executor::new(self.op), leases::both(self.namespace));
        loop {
            self.op.begin("taking its turn with the cluster");
            let deadline = Deadline::after(VALIDITY);
            self.state().is_acquiring = true;
            let outcomes = join_all(addresses.iter().map(|address| executor.acquire(address, &self.holder))).await;
            let acquired: Vec<_> = outcomes.iter().flatten().flatten().cloned().collect();
            if acquired.len() == addresses.len() {
                self.fence.open_until(deadline);
                let mut state = self.state();
                (state.renewed, state.is_acquiring) = (acquired, false);
                return Ok(());
            }
            executor.writer.delete_all(&acquired).await?;
            match outcomes.into_iter().find_map(Result::err) {
                Some(error) if is_denial(&error) => {
                    self.go_without(&error);
                    return Ok(());
                }
                Some(error) => return Err(error.into()),
                None => self.state().is_acquiring = false,
            }
            self.op.begin("waiting for another run to finish");
            concurrently(addresses.iter().map(|address| executor.await_release(address))).await?;
            // Two that have each got one of the Leases must not try again at the same moment.
            sleep(Duration::from_millis(fastrand::u64(..200))).await;
        }
    }

    /// Waits until the turn is known to be ours.
    pub(super) async fn confirm(&self) {
        let mut backoff = self.op.cluster.backoff();
        while let Err(error) = self.fence.pass("go on".into()) {
            backoff.pause_after(error).await;
        }
    }

    /// The run goes on while the Lease is released, which saves it a round trip.
    pub(super) fn share_cluster(&self) {
        let mut state = self.state();
        state.shared = state.renewed.extract_if(.., |it| it.address() == leases::of_cluster()).collect();
        self.on_sharing.notify_one();
    }

    async fn release_once_shared(&self) -> Infallible {
        self.on_sharing.notified().await;
        let shared = self.state().shared.clone();
        match Executor::new(self.op).writer.delete_all(&shared).await {
            Ok(()) => self.state().shared.clear(),
            Err(error) => log::warn!("releasing the cluster's Lease at the end instead: {error}"),
        }
        self.state().place_in_process = None;
        pending().await
    }

    /// This comes after the operation's own limit, and so has one of its own.
    pub(super) async fn end(&self, has_succeeded: bool) {
        let stop = async {
            if has_succeeded {
                timeout(lease::DURATION, self.op.limit.stopped()).await.ok();
            }
            sleep(HASTY_RELEASE).await;
        };
        let problem = tokio::select! {
            released = self.release() => released.err().map(|error| free_text::hidden_in(&error.to_string())),
            () = stop => Some("The cluster did not answer in time.".to_owned()),
        };
        if let Some(problem) = problem {
            let detail = format!(
                "{problem}\n\nThe next run waits {} seconds for {}, and then removes it.",
                lease::DURATION.as_secs(),
                leases::of_installation(self.namespace)
            );
            self.op.warn("Cannot release the Lease of this run", detail);
        }
        self.state().place_in_process = None;
    }

    async fn release(&self) -> Result<(), cluster::Error> {
        let executor = Executor::new(self.op);
        let (mut held, is_acquiring) = {
            let state = self.state();
            ([&state.renewed[..], &state.shared].concat(), state.is_acquiring)
        };
        if is_acquiring {
            let addresses = leases::both(self.namespace);
            let found = concurrently(addresses.iter().map(|address| executor.held_by(address, &self.holder))).await?;
            held.extend(found.into_iter().flatten());
        }
        executor.writer.delete_all(&held).await
    }

    async fn queue_in_process(&self) -> Result<(), Error> {
        type Queues = Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>;
        static QUEUES: LazyLock<Queues> = LazyLock::new(Mutex::default);
        let identity = self.op.cluster.identity().await?.to_owned();
        let queue = QUEUES.lock().unwrap_or_else(PoisonError::into_inner).entry(identity).or_default().clone();
        self.op.begin("waiting for another resource to finish with this cluster");
        let place = queue.lock_owned().await;
        self.state().place_in_process = Some(place);
        Ok(())
    }

    /// Ends only if the turn is lost. While a renewal fails, the fence shuts by itself.
    async fn keep_renewing(&self) -> Error {
        let (executor, mut next) = (Executor::new(self.op), Instant::now() + RENEWAL);
        loop {
            sleep_until(next).await;
            next = Instant::now() + RENEWAL;
            let (held, deadline) = (self.state().renewed.clone(), Deadline::after(VALIDITY));
            if held.is_empty() {
                continue;
            }
            // The renewals must outlive the timeout, since the cluster forgets why a request fails once it is dropped.
            let mut renewals = concurrently(held.iter().map(|lease| executor.renew(lease)));
            match timeout(VALIDITY, &mut renewals).await {
                Ok(Ok(are_ours)) => {
                    // The cluster's Lease may have been released meanwhile.
                    let is_needed = |lease: &Live| self.state().renewed.iter().any(|it| it.id() == lease.id());
                    match held.iter().zip(are_ours).find(|(lease, is_ours)| !is_ours && is_needed(lease)) {
                        Some((lease, _)) => return lost(lease),
                        None => self.fence.open_until(deadline),
                    }
                }
                Ok(Err(error)) if error.is_final_refusal() => return error.into(),
                Ok(Err(error)) => {
                    log::warn!("renewing the Leases again later: {error}");
                    self.fence.note_failed_renewal(&error);
                }
                Err(_) => {
                    log::warn!("renewing the Leases again, since the cluster has not answered");
                    let mut faults = self.op.cluster.faults().into_iter();
                    let cause = faults.find(|it| !matches!(it, cluster::Error::OutOfTurn { .. }));
                    cause.inspect(|cause| self.fence.note_failed_renewal(cause));
                }
            }
        }
    }

    fn go_without(&self, denial: &cluster::Error) {
        self.state().is_acquiring = false;
        let detail = format!(
            "{}\n\nThe work goes on, but nothing keeps another run from changing this Flux at the same time. To have \
             runs take turns, grant get, list, watch, create, patch and delete on leases in the namespace default.",
            free_text::hidden_in(&denial.without_remedy())
        );
        self.op.warn("Cannot keep other runs out", detail);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the cluster will not let us have a Lease. A dead webhook counts, since this run may be the one to remove it.
fn is_denial(error: &cluster::Error) -> bool {
    let is_by_webhook = error.is_answer() && error.to_string().contains("failed calling webhook");
    is_by_webhook || (error.is_final_refusal() && error.code() != Some(401))
}

fn lost(lease: &Live) -> Error {
    let detail = format!(
        "{} is no longer this run's: it could not be renewed for {} seconds, or someone has deleted it. Another run may be \
         changing this Flux, so this one has stopped. Plan again.",
        lease.id(),
        lease::DURATION.as_secs()
    );
    Error::refusal("This run has lost its turn", detail)
}
