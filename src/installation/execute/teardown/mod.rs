//! Removing Flux, or part of it, in the one order that loses no workload and hangs no namespace.
//!
//! A live controller answers the deletion of a Kustomization or a HelmRelease by deleting its workloads, and puts
//! back any finalizer that we take off. A stopped one leaves its finalizers on for ever. The plan comes from what is on
//! the cluster, so a teardown can be run again from wherever it stopped.

mod controllers;
mod custom_objects;
mod leftovers;

use std::collections::BTreeSet;

use super::{Executor, rehearsal::Beside};
use crate::{
    installation::{
        Record, observe,
        observed::Observed,
        ownership,
        plan::{self, Extent, Hazard, NamespaceDeletion, Teardown, Uninstall},
    },
    operation::Error,
};

/// The controllers may come back this often before we conclude that something else manages them.
const MOST_ROUNDS: usize = 3;

impl Executor<'_> {
    pub async fn uninstall(
        self,
        uninstall: Uninstall,
        observed: Observed,
        record: &mut Record,
        remove_files: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let Uninstall { record: recovered, drain, extent, mut teardown, namespace } = uninstall;
        let drained = drain.iter().flat_map(|drain| drain.waves.iter().flatten()).collect();
        let beside = Beside { drained, namespace: namespace.as_ref().map(|deletion| &deletion.live) };
        self.clear_the_way(&teardown, &beside, &record.namespace).await?;
        *record = recovered;
        // A takeover that failed early may have left its inventory. Once our controllers are gone, a destroy that is
        // run again would take that for another resource's claim.
        if teardown.inventory.as_ref().is_some_and(|it| ownership::is_held_by_another(it, record)) {
            self.store_inventory(record, teardown.inventory.clone()).await?;
        }
        if drain.is_some() {
            self.drain(observed, record).await?;
            teardown = self.plan_again(&extent, record).await?;
        }
        let teardown = self.tear_down(teardown, &extent, record).await?;

        // No controller is left to prune what a drain protected, so it can be as its user had it.
        let altered = record.drain.altered.iter().cloned().collect();
        self.undo_alterations(&observe::find_all(&self.op.cluster, altered, "").await?).await?;
        self.writer.delete_all(teardown.inventory.as_slice()).await?;
        remove_files.await?;
        match namespace {
            Some(deletion) => self.delete_namespace(&deletion).await,
            None => Ok(()),
        }
    }

    async fn delete_namespace(self, deletion: &NamespaceDeletion) -> Result<(), Error> {
        self.op.begin("deleting the namespace");
        let observed = observe::for_namespace_deletion(&self.op.cluster, deletion.live.name()).await?;
        let Some(obstacle) = deletion.obstacle_after_teardown(&observed) else {
            return self.op.delete_and_wait(self.writer, &deletion.live).await;
        };
        self.op.tell(Hazard::KeepsNamespace { namespace: observed.namespace, obstacle }.into());
        Ok(())
    }

    /// Removes what an update no longer asks for.
    pub(super) async fn prune(self, dropped: &Extent, record: &Record) -> Result<(), Error> {
        let teardown = self.plan_again(dropped, record).await?;
        self.clear_the_way(&teardown, &Beside::default(), &record.namespace).await?;
        self.tear_down(teardown, dropped, record).await.map(drop)
    }

    /// Takes steps 1 to 5, and gives the plan by which it finished.
    async fn tear_down(self, mut plan: Teardown, extent: &Extent, record: &Record) -> Result<Teardown, Error> {
        let mut stopped = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            let lingering = self.stop_controllers(&plan, extent, record, &mut stopped).await?;
            self.revoke_rights(&plan, lingering, extent, record, &mut stopped).await?;
            self.remove_finalizers(&plan).await?;
            if self.is_still_safe(&plan, extent, record, &stopped).await? {
                self.delete_crds(&plan.crds).await?;
                self.delete_leftovers(&plan.leftovers).await?;
                return Ok(plan);
            }
            plan = self.plan_again(extent, record).await?;
        }
        Err(controllers::keep_coming_back(&record.namespace))
    }

    /// Deleting a CRD under a controller that has come back, or under a new neighbour, would delete workloads.
    async fn is_still_safe(
        self,
        plan: &Teardown,
        extent: &Extent,
        record: &Record,
        stopped: &BTreeSet<String>,
    ) -> Result<bool, Error> {
        let (cluster, namespace) = (&self.op.cluster, &record.namespace);
        let (workloads, neighbours) =
            futures::try_join!(observe::workloads(cluster, namespace), observe::neighbours(cluster, namespace))?;
        let has_returned =
            plan::to_stop(workloads.iter(), record, extent, stopped).all().any(|live| !live.is_terminating());
        Ok(!has_returned && neighbours.keys().eq(&plan.finalizers.never_in))
    }

    async fn plan_again(self, extent: &Extent, record: &Record) -> Result<Teardown, Error> {
        self.op.begin("reading the cluster");
        let observed = observe::for_teardown(&self.op.cluster, record).await?;
        Ok(plan::teardown(record, &observed, extent))
    }
}
