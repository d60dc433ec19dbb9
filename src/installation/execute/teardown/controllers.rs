//! Steps 1 and 2: no controller may be able to act by the time that a finalizer is touched.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{Live, concurrently, resource::ACCOUNTS},
    installation::{
        Record,
        execute::Executor,
        observe,
        plan::{self, Extent, Teardown},
    },
    manifest::text,
    operation::{Error, Pace},
    words::bullets,
};

const POD_GRACE: Duration = Duration::from_secs(30);
/// The API server trusts a token for ten seconds after its account is gone.
const TOKEN_CACHE: Duration = Duration::from_secs(12);

impl Executor<'_> {
    /// Step 1. It gives the pods that have outlived their grace, and adds the UIDs of all that it deleted to `stopped`.
    pub(super) async fn stop_controllers(
        self,
        plan: &Teardown,
        extent: &Extent,
        record: &Record,
        stopped: &mut BTreeSet<String>,
    ) -> Result<Vec<Live>, Error> {
        self.op.begin("stopping Flux's controllers");
        stopped.extend(plan.controllers.uids());
        self.delete_until_stopped(extent, record, stopped, POD_GRACE).await
    }

    /// Step 2. A pod that is `lingering`, as on a dead node, is harmless once its account is gone.
    pub(super) async fn revoke_rights(
        self,
        plan: &Teardown,
        lingering: Vec<Live>,
        extent: &Extent,
        record: &Record,
        stopped: &mut BTreeSet<String>,
    ) -> Result<(), Error> {
        self.op.begin("revoking the controllers' rights");
        concurrently(plan.rights.iter().map(|live| self.op.delete_and_wait(self.writer, live))).await?;
        if lingering.is_empty() {
            return Ok(());
        }
        let pods = self.delete_until_stopped(extent, record, stopped, TOKEN_CACHE).await?;
        if pods.iter().any(|pod| !pod.is_terminating()) {
            return Err(keep_coming_back(&record.namespace));
        }
        for pod in &pods {
            let account = ACCOUNTS.named(pod.namespace(), text(&pod["spec"]["serviceAccountName"]));
            if self.op.cluster.get_metadata(&account).await?.is_some() {
                let detail = format!(
                    "{} has not stopped, and {account} is still there, so it may still act. Under a running controller \
                     the next step would delete workloads, so it was not taken. Remove its node or delete that \
                     account, and run this again.",
                    pod.id()
                );
                return Err(Error::refusal("One of Flux's controllers cannot be stopped", detail));
            }
        }
        if !pods.is_empty() {
            let detail = format!(
                "{}\n\nThese outlived their deletion by {POD_GRACE:?}, as on a dead node. Their accounts are gone, so \
                 they can no longer act. They keep the namespace from being deleted until their node returns or is \
                 removed, or until you run `kubectl delete pod --force`.",
                bullets(pods.iter().map(|pod| pod.id()))
            );
            self.op.warn("Some of Flux's pods have not stopped", detail);
        }
        Ok(())
    }

    /// Gives the pods that are left after `patience`.
    async fn delete_until_stopped(
        self,
        extent: &Extent,
        record: &Record,
        stopped: &mut BTreeSet<String>,
        patience: Duration,
    ) -> Result<Vec<Live>, Error> {
        let (cluster, started, mut pace) = (&self.op.cluster, Instant::now(), Pace::default());
        loop {
            let workloads = cluster.outlast(|| observe::workloads(cluster, &record.namespace)).await?;
            let going = plan::to_stop(workloads.iter(), record, extent, stopped);
            stopped.extend(going.uids());
            // The garbage collector would delete the last two itself, but it may be slow or stuck.
            for batch in [&going.appliers, &going.other_deployments, &going.replica_sets, &going.pods] {
                self.writer.delete_all(batch).await?;
            }
            let is_quiet = going.pods.is_empty() && going.all().all(|live| live.is_terminating());
            if is_quiet || started.elapsed() > patience {
                return Ok(going.pods);
            }
            going.pods.iter().for_each(|pod| self.op.waiting_for(&pod.address(), "it has not stopped".into()));
            pace.pause().await;
        }
    }
}

pub(super) fn keep_coming_back(namespace: &str) -> Error {
    let detail = format!(
        "Something recreates the controllers in {namespace} as they are deleted, such as an operator, Argo CD or \
         another Flux. Under a running controller the next step would delete workloads, so it was not taken. Stop \
         whatever manages them, and run this again."
    );
    Error::refusal("Flux's controllers keep coming back", detail)
}
