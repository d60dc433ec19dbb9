//! Step 5: whatever else the resource made, in the reverse of the order in which it was applied.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Entry, Teardown, marks, survey};
use crate::{
    bootstrap::Standing,
    cluster::{Address, concurrently},
    flux::names,
    manifest::{Object, Role, kinds},
    operation::Error,
};

impl Teardown<'_> {
    pub(super) async fn delete_leftovers(&self) -> Result<(), Error> {
        self.op.phase("deleting the remaining objects");
        let entries = || self.entries.iter().filter(|entry| !names::is_flux_crd(entry.id()));
        let stages: BTreeSet<_> = entries().map(|entry| kinds::stage(entry.id())).collect();
        for stage in stages.into_iter().rev() {
            concurrently(entries().filter(|entry| kinds::stage(entry.id()) == stage).map(|entry| self.delete(entry)))
                .await?;
        }
        Ok(())
    }

    async fn delete(&self, entry: &Entry) -> Result<(), Error> {
        let Some((address, live)) = survey::find(&self.op.cluster, &entry.reference, &self.record.namespace).await?
        else {
            return Ok(());
        };
        let is_ours = match live.annotation(marks::OWNER) {
            Some(owner) => self.record.has_mark(owner),
            None => self.record.standing == Standing::Found && entry.digest.is_empty() && !live.is(kinds::SECRET),
        };
        if !is_ours {
            self.op.warn(format!("{address} was left in place"), "Something else has made it, or has taken it over.");
            return Ok(());
        }
        let is_destroy = self.components.is_none();
        // Dropping a HelmRelease from `manifests` means that it should be uninstalled, and the plan has said so.
        if names::is_flux_group(&entry.id().group) && (is_destroy || entry.role != Role::Extra) {
            return self.delete_sparing_workloads(&address, &live).await;
        }
        self.op.delete_and_wait(&address, &live).await
    }

    /// Safe under a running controller, ours or a neighbour's: none prunes or uninstalls for a suspended object.
    async fn delete_sparing_workloads(&self, address: &Address, live: &Object) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        if names::deploys_workloads(&address.id()) {
            cluster.patch(address, &json!({ "spec": { "suspend": true } })).await?;
        }
        cluster.delete(&address.resource, live).await?;
        if let Some(held) = cluster.get_metadata(address).await? {
            cluster.remove_finalizers(&address.resource, &held, names::is_flux_finalizer).await?;
        }
        self.op.wait_until_gone(address, live).await
    }
}
