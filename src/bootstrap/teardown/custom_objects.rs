//! Steps 3 and 4: Flux's finalizers come off every Flux object, and then the CRDs go, and the objects with them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::{TryStreamExt, future::ready};
use tokio::time::Instant;

use super::{Teardown, survey};
use crate::{
    cluster::{
        CONCURRENCY, Query, Resource, concurrently,
        resource::{CRDS, DEPLOYMENTS},
    },
    flux::{Options, names},
    manifest::Object,
    operation::{Error, holding},
    words::bullets,
};

const OTHER_FINALIZER_GRACE: Duration = Duration::from_secs(30);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(1);

impl Teardown<'_> {
    pub(super) async fn release_objects(
        &self,
        crds: &[Object],
        neighbours: &BTreeMap<String, Vec<Object>>,
    ) -> Result<(), Error> {
        if crds.is_empty() {
            return Ok(());
        }
        self.op.phase("removing Flux's finalizers");
        let mut query = Query::default();
        if !neighbours.is_empty() {
            let places = neighbours.keys().cloned().collect::<Vec<_>>().join(", ");
            let detail = format!("Flux also runs in {places}, so its CRDs and the objects that it reconciles stay.");
            self.op.warn("The CRDs are shared", detail);
            if self.any_watches_everywhere(neighbours).await? {
                query = Query::within(&self.record.namespace);
            }
        }
        let (cluster, query) = (&self.op.cluster, &query);
        let release = |crd| async move {
            let resource = &Resource::of_crd(crd);
            let objects = cluster.stream(resource, query.clone());
            let ours = objects.try_filter(|object| ready(!neighbours.contains_key(object.namespace())));
            let result = ours.try_for_each_concurrent(CONCURRENCY, |object| async move {
                cluster.remove_finalizers(resource, &object, names::is_flux_finalizer).await
            });
            self.unless_gone(crd, result.await.map_err(Error::from)).await
        };
        concurrently(crds.iter().map(release)).await.map(drop)
    }

    async fn any_watches_everywhere(&self, neighbours: &BTreeMap<String, Vec<Object>>) -> Result<bool, Error> {
        for controllers in neighbours.values() {
            let controllers = survey::whole(&self.op.cluster, &DEPLOYMENTS, controllers).await?;
            if Options::infer(&controllers).is_none_or(|(options, _)| options.watch_all_namespaces) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn delete_crds(&self, crds: &[Object]) -> Result<(), Error> {
        self.op.phase("deleting Flux's CRDs");
        self.op.cluster.delete_all(&CRDS, crds).await?;
        let delete = |crd| async move {
            let address = CRDS.of(crd);
            tokio::select! {
                gone = self.op.wait_until_gone(&address, crd) => gone,
                error = self.keep_sweeping(crd) => Err(error),
            }
        };
        concurrently(crds.iter().map(delete)).await?;
        self.op.cluster.forget_discovery().await;
        Ok(())
    }

    /// Frees the objects that hold a deleted CRD up, for as long as it is there.
    async fn keep_sweeping(&self, crd: &Object) -> Error {
        let (mut held_since, mut pause) = (HashMap::new(), BETWEEN_SWEEPS);
        loop {
            tokio::time::sleep(pause).await;
            let started = Instant::now();
            if let Err(error) = self.unless_gone(crd, self.sweep(&Resource::of_crd(crd), &mut held_since).await).await {
                return error;
            }
            // Listing many objects must not slow the server's deleting of them.
            pause = BETWEEN_SWEEPS.max(started.elapsed() * 20);
        }
    }

    async fn sweep(&self, resource: &Resource, held_since: &mut HashMap<String, Instant>) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        let held = cluster.stream(resource, Query::default()).try_filter(|it| ready(it.finalizers().next().is_some()));
        let held: Vec<_> = held.try_collect().await?;
        let (mut overdue, mut in_time) = (Vec::new(), Vec::new());
        for object in held.iter().filter(|object| object.is_terminating()) {
            let since = held_since.entry(object.meta("uid").to_owned()).or_insert_with(Instant::now);
            if since.elapsed() > OTHER_FINALIZER_GRACE { &mut overdue } else { &mut in_time }.push(object);
            self.op.waiting_for(&resource.of(object), holding(object));
        }
        // Said first, since the CRD may go, and end this work, as soon as the last one is off.
        if !overdue.is_empty() {
            let named =
                overdue.iter().map(|it| format!("{}: {}", it.id(), it.finalizers().collect::<Vec<_>>().join(", ")));
            let detail = format!(
                "{}\n\nTheir owners did not remove them within {OTHER_FINALIZER_GRACE:?}. Whatever they were to clean up may be left.",
                bullets(named)
            );
            self.op.warn("Removed finalizers that are not Flux's", detail);
        }
        concurrently(overdue.iter().map(|it| cluster.remove_finalizers(resource, it, |_| true))).await?;
        concurrently(in_time.iter().map(|it| cluster.remove_finalizers(resource, it, names::is_flux_finalizer)))
            .await?;
        Ok(())
    }

    /// A list that is answered with 404 means "nothing there" only if the CRD really is gone.
    async fn unless_gone(&self, crd: &Object, result: Result<(), Error>) -> Result<(), Error> {
        match &result {
            Err(Error::Cluster(error)) if error.is_not_found() => {
                let live = self.op.cluster.get_metadata(&CRDS.of(crd)).await?;
                if live.is_none() { Ok(()) } else { result }
            }
            _ => result,
        }
    }
}
