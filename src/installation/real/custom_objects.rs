//! Flux's finalizers come off every Flux object, and then the CRDs go, and the objects with them. The
//! objects are streamed, so memory does not grow with their number.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    future::pending,
    time::Duration,
};

use futures::{TryStreamExt, future::ready};
use tokio::time::Instant;

use super::executor::{Executor, scope_of};
use crate::{
    cluster::{self, CONCURRENCY, Live, Query, Resource, concurrently},
    flux::names,
    installation::step::Finalizers,
    manifest::Object,
    operation::{Error, deletion_blockers},
    words::bullets,
};

const OTHER_FINALIZER_GRACE: Duration = Duration::from_secs(30);
/// The API server begins with these, and has deleted them by the time that we could.
const LEFT_TO_THE_SERVER: usize = 100;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(1);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(30);

impl Executor<'_> {
    pub(super) async fn remove_finalizers(self, finalizers: &Finalizers) -> Result<(), Error> {
        let release = |crd| async move {
            let resource = &Resource::of_crd(crd);
            let objects = self.op.cluster.stream(resource, scope_of(finalizers));
            let ours =
                objects.try_filter(|object| ready(!finalizers.never_in.iter().any(|it| it == object.namespace())));
            let released = ours.try_for_each_concurrent(CONCURRENCY, |object| async move {
                self.writer.remove_finalizers(resource, &object, names::is_flux_finalizer).await
            });
            self.unless_gone(crd, released.await).await
        };
        concurrently(finalizers.of_crds.iter().map(|crd: &Live| release(&crd.object))).await.map(drop)
    }

    pub(super) async fn delete_crds(self, crds: &[Live], planned: &BTreeSet<String>) -> Result<(), Error> {
        self.writer.delete_all(crds).await?;
        concurrently(crds.iter().map(|crd| self.sweep_until_gone(crd, planned))).await?;
        self.op.cluster.forget_discovery().await;
        Ok(())
    }

    async fn sweep_until_gone(self, crd: &Live, planned: &BTreeSet<String>) -> Result<(), Error> {
        tokio::select! {
            gone = self.op.wait_until_gone(crd) => gone,
            error = self.keep_sweeping(crd, planned) => Err(error),
            never = self.help_to_delete(crd) => match never {},
        }
    }

    /// The API server deletes a deleted CRD's objects one at a time, so many go sooner if we delete them side by side.
    /// Nothing depends on this: what a policy or a missing right refuses to us, the server still does.
    async fn help_to_delete(self, crd: &Live) -> Infallible {
        if let Err(error) = self.delete_objects_of(crd).await {
            log::info!("leaving the objects of {} to the API server: {error}", crd.name());
        }
        pending().await
    }

    async fn delete_objects_of(self, crd: &Live) -> Result<(), cluster::Error> {
        let (cluster, resource) = (&self.op.cluster, &Resource::of_crd(crd));
        let mut objects = cluster.stream(resource, Query::default());
        for _ in 0..LEFT_TO_THE_SERVER {
            if objects.try_next().await?.is_none() {
                return Ok(());
            }
        }
        // A list is of one moment. If the deleted CRD has outlasted that, none of these belongs to a new one.
        let now = cluster.get_metadata(&crd.address()).await?;
        if !now.is_some_and(|now| now.meta("uid") == crd.meta("uid") && now.is_terminating()) {
            return Ok(());
        }
        let delete = |object| async move { self.writer.delete(&Live::new(resource, object)).await.map(drop) };
        objects.try_for_each_concurrent(CONCURRENCY, delete).await
    }

    /// Frees the objects that hold a deleted CRD up, for as long as it is there. Of others' finalizers it removes only
    /// those that are `planned`.
    async fn keep_sweeping(self, crd: &Object, planned: &BTreeSet<String>) -> Error {
        let (mut held_since, mut pause) = (HashMap::new(), BETWEEN_SWEEPS);
        loop {
            tokio::time::sleep(pause).await;
            let started = Instant::now();
            let swept = self.sweep(&Resource::of_crd(crd), planned, &mut held_since).await;
            match self.unless_gone(crd, swept).await {
                Ok(()) => {}
                Err(Error::Cluster(error)) if error.is_transient() => {
                    log::warn!("sweeping again later: {error}");
                    // The finalizers' owners could not act either, so their time begins again.
                    held_since.clear();
                    continue;
                }
                Err(error) => return error,
            }
            // Listing many objects must not slow the server's deleting of them.
            pause = (started.elapsed() * 20).clamp(BETWEEN_SWEEPS, LONGEST_BETWEEN_SWEEPS);
        }
    }

    async fn sweep(
        self,
        resource: &Resource,
        planned: &BTreeSet<String>,
        held_since: &mut HashMap<String, Instant>,
    ) -> Result<(), cluster::Error> {
        let is_held = |object: &Object| object.is_terminating() && object.finalizers().next().is_some();
        let objects = self.op.cluster.stream(resource, Query::default());
        let held: Vec<_> = objects.try_filter(|object| ready(is_held(object))).try_collect().await?;
        let (mut overdue, mut in_time) = (Vec::new(), Vec::new());
        for object in &held {
            self.op.waiting_for(&resource.of(object), deletion_blockers(object));
            let since = held_since.entry(object.meta("uid").to_owned()).or_insert_with(Instant::now);
            if since.elapsed() > OTHER_FINALIZER_GRACE && object.finalizers().any(|it| planned.contains(it)) {
                overdue.push(object);
            } else {
                in_time.push(object);
            }
        }
        // This is said first, since the CRD may go, and end this work, as soon as the last one is off.
        if !overdue.is_empty() {
            let removed =
                |it: &Object| it.finalizers().filter(|it| planned.contains(*it)).collect::<Vec<_>>().join(", ");
            let named = overdue.iter().map(|it| format!("{}: {}", it.id(), removed(it)));
            let detail = format!(
                "{}\n\nTheir owners did not remove them within {OTHER_FINALIZER_GRACE:?}. Whatever they were to clean \
                 up may be left.",
                bullets(named)
            );
            self.op.warn("Removed finalizers that are not Flux's", detail);
        }
        let is_due = |finalizer: &str| names::is_flux_finalizer(finalizer) || planned.contains(finalizer);
        concurrently(overdue.iter().map(|it| self.writer.remove_finalizers(resource, it, is_due))).await?;
        concurrently(in_time.iter().map(|it| self.writer.remove_finalizers(resource, it, names::is_flux_finalizer)))
            .await?;
        Ok(())
    }

    /// A CRD that serves no version may still have objects, so only one that is gone has none.
    async fn unless_gone(self, crd: &Object, result: Result<(), cluster::Error>) -> Result<(), Error> {
        let address = cluster::resource::CRDS.of(crd);
        match result {
            Err(error) if error.is_not_served() && self.op.cluster.get_metadata(&address).await?.is_none() => Ok(()),
            result => Ok(result?),
        }
    }
}
