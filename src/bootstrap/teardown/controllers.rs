//! Steps 1 and 2: no controller may be able to act by the time a finalizer is touched.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{Teardown, survey};
use crate::{
    cluster::{
        Query, concurrently,
        resource::{DEPLOYMENTS, PODS, REPLICA_SETS},
    },
    flux::names,
    manifest::{Object, array, text},
    operation::{Error, Pace},
    words::bullets,
};

const POD_GRACE: Duration = Duration::from_secs(30);
/// The API server trusts a token for ten seconds after its account is gone.
const TOKEN_CACHE: Duration = Duration::from_secs(12);

impl Teardown<'_> {
    pub(super) async fn stop_controllers(&self) -> Result<(), Error> {
        let mut known = self.expected_controllers();
        let mut pods = self.delete_until_stopped(&mut known, POD_GRACE).await?;
        self.delete_support().await?;
        if pods.is_empty() {
            return Ok(());
        }
        pods = self.delete_until_stopped(&mut known, TOKEN_CACHE).await?;
        // A controller that had its rights until now may have made new ones.
        if self.delete_support().await? || pods.iter().any(|pod| !pod.is_terminating()) {
            return Err(self.controllers_return());
        }
        if !pods.is_empty() {
            let detail = format!(
                "{}\n\nThese outlived their deletion by {POD_GRACE:?}, as on a dead node. Their accounts are gone, so \
                 they can no longer act. They keep the namespace from being deleted until their node returns or is \
                 removed, or until you run `kubectl delete pod --force`.",
                bullets(pods.iter().map(Object::id))
            );
            self.op.warn("Some of Flux's pods have not stopped", detail);
        }
        Ok(())
    }

    /// By name, so that a second run still finds the pods of Deployments that the first one deleted.
    fn expected_controllers(&self) -> BTreeSet<String> {
        let components = self.components.clone().unwrap_or(names::COMPONENTS.into());
        let recorded = self.entries.iter().filter(|entry| survey::is_controller(entry));
        components.into_iter().map(String::from).chain(recorded.map(|entry| entry.id().name.clone())).collect()
    }

    /// Gives the pods that are left after `patience`.
    async fn delete_until_stopped(
        &self,
        known: &mut BTreeSet<String>,
        patience: Duration,
    ) -> Result<Vec<Object>, Error> {
        let (cluster, namespace) = (&self.op.cluster, &self.record.namespace);
        let (started, mut pace) = (Instant::now(), Pace::default());
        self.op.phase("stopping Flux's controllers");
        loop {
            let (deployments, all) = futures::try_join!(self.find(&DEPLOYMENTS), async {
                Ok(cluster.list(&DEPLOYMENTS, Query::within(namespace)).await?)
            })?;
            // A Deployment that only shares a controller's name is someone's workload.
            known.retain(|name| {
                !all.iter()
                    .any(|deployment| deployment.name() == name && deployment.label(names::PART_OF) != Some("flux"))
            });
            known.extend(deployments.iter().map(|deployment| deployment.name().to_owned()));
            // It is the one that could apply the others again.
            let (first, rest): (Vec<_>, Vec<_>) =
                deployments.iter().cloned().partition(|it| names::component_of(it) == Some(names::KUSTOMIZE));
            cluster.delete_all(&DEPLOYMENTS, &first).await?;
            cluster.delete_all(&DEPLOYMENTS, &rest).await?;

            // The garbage collector would do the rest, but it may be slow or stuck.
            let is_ours = |set: &str| set.rsplit_once('-').is_some_and(|(deployment, _)| known.contains(deployment));
            let mut sets = cluster.list(&REPLICA_SETS, Query::within(namespace)).await?;
            sets.retain(|set| is_ours(set.name()) && set.label("pod-template-hash").is_some());
            cluster.delete_all(&REPLICA_SETS, &sets).await?;
            let mut pods = cluster.list(&PODS, Query::within(namespace)).await?;
            pods.retain(|pod| replica_set_of(pod).is_some_and(is_ours));
            cluster.delete_all(&PODS, &pods).await?;

            let is_quiet = pods.is_empty() && deployments.iter().chain(&sets).all(Object::is_terminating);
            if is_quiet || started.elapsed() > patience {
                return Ok(pods);
            }
            pods.iter().for_each(|pod| self.op.waiting_for(&PODS.of(pod), "it has not stopped".into()));
            pace.pause().await;
        }
    }

    /// True if there was anything to delete.
    async fn delete_support(&self) -> Result<bool, Error> {
        self.op.phase("revoking the controllers' rights");
        let deleted = concurrently(survey::SUPPORT.iter().map(|resource| async move {
            let found = self.find(resource).await?;
            let delete = |object| async move { self.op.delete_and_wait(&resource.of(object), object).await };
            concurrently(found.iter().map(delete)).await
        }));
        Ok(deleted.await?.iter().any(|objects| !objects.is_empty()))
    }
}

/// From the pod's name where its owner has let go of it.
fn replica_set_of(pod: &Object) -> Option<&str> {
    match array(&pod["metadata"]["ownerReferences"]) {
        [] => pod.label("pod-template-hash").and(pod.meta("generateName").strip_suffix('-')),
        owners => owners.iter().find(|owner| owner["kind"] == "ReplicaSet").map(|owner| text(&owner["name"])),
    }
}
