//! Create and update, which are one sequence: protect, commit, apply, prune, wait.

use super::{Executor, under_way::Syncs};
use crate::{
    cluster::{Live, concurrently},
    flux::{names, storage},
    installation::{
        Phase, Record, Spec, Wait,
        inventory::Inventory,
        marks,
        plan::{Install, Protection},
        record::{DrainProgress, THIS_BUILD},
    },
    manifest::{Document, Role, health},
    operation::Error,
};

/// Every object that is asked for, as the cluster had it once it was applied.
pub struct Applied<'a> {
    pub(super) objects: Vec<(&'a Document, Live)>,
    asks_for_sync: bool,
    /// These had begun before our writes, and so could put back what was there.
    earlier_syncs: Syncs,
}

impl Applied<'_> {
    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = &Live> {
        self.objects.iter().filter(move |(document, _)| document.role == role).map(|(_, live)| live)
    }
}

impl Executor<'_> {
    /// Makes the writes of an install. [`Self::finish_install`] then waits, which needs no turn with the cluster.
    pub async fn install<'a>(
        self,
        spec: &'a Spec,
        steps: Install<'a>,
        record: &mut Record,
        commit: impl Future<Output = Result<(), Error>>,
    ) -> Result<Applied<'a>, Error> {
        self.op.begin("protecting Flux from its own pruning");
        for batch in &steps.protections {
            concurrently(batch.iter().map(|protection| self.protect(protection))).await?;
        }
        let of_former_appliers = self.wait_out_syncs(&steps.former_appliers).await?;
        commit.await?;
        self.op.begin("preparing the cluster");
        self.prepare_namespaces(&steps.namespaces).await?;
        self.undo_alterations(&steps.suspended).await?;
        self.store_inventory(&steps.record, steps.inventory.clone()).await?;
        *record = steps.record;
        record.guard = self.guard_namespace(&spec.namespace, &steps.namespaces.policy).await?;
        for (document, live) in &steps.current {
            record.put_applied(document, live);
        }

        self.op.begin("migrating stored objects");
        concurrently(steps.migrations.iter().map(|change| self.migrate(&change.live))).await?;
        let held_root = match steps.held_root {
            Some(root) => Some(self.hold(root, spec, record).await?),
            None => None,
        };
        let held = held_root.as_ref().and_then(|root| root.seen.as_ref()).map(Live::address);
        let of_held_root = self.wait_out_suspended(held.as_slice()).await?;
        let earlier_syncs = Syncs::all_of(&[of_former_appliers, of_held_root]);
        let mut applied = Applied { objects: steps.current, asks_for_sync: steps.asks_for_sync, earlier_syncs };
        self.apply_in_stages(&steps.writes, spec, record, &mut applied).await?;
        if let Some(root) = held_root {
            self.resume(root, spec, record, &mut applied).await?;
        }
        if steps.namespaces.patches_root
            && let Some(root) = applied.with_role(Role::Sync).find(|live| live.is(names::KUSTOMIZATION))
        {
            self.guard_by_root(root, &spec.namespace).await?;
        }

        let listed = Inventory::of(record);
        if !steps.protected.is_empty() {
            self.wait_for_deleted_deployers(record).await?;
            self.undo_alterations(&steps.protected).await?;
        }
        record.drain = DrainProgress::default();
        if let Some(dropped) = &steps.dropped {
            self.check_inventory_is_ours(record).await?;
            self.prune(dropped, record).await?;
            record.objects.retain(|entry| spec.has(entry.id()));
        }
        if Inventory::of(record) != listed {
            self.update_inventory(record).await?;
        }
        record.former_owner = None;
        Ok(applied)
    }

    pub async fn finish_install(self, spec: &Spec, applied: Applied<'_>, record: &mut Record) -> Result<(), Error> {
        let waits = spec.wait != Wait::None;
        if waits {
            self.op.begin("waiting for Flux's controllers");
            // No pod is ready before its claim is bound, and the pod says more about why it is not.
            self.op.wait_until_healthy(applied.with_role(Role::Flux).filter(|live| !storage::is_cache(live))).await?;
        }
        let synced = self.sync(&applied, applied.asks_for_sync, spec.wait).await;
        // A sync may have applied the Namespace even if it then failed.
        futures::try_join!(self.protect_namespace(&spec.namespace), self.check_inventory_is_ours(record))?;
        synced?;
        // What a late sync has put back must show as drift, and not be recorded as what we asked for.
        if spec.is_in_git && applied.earlier_syncs == Syncs::HaveEnded {
            self.record_as_synced(&applied, record).await?;
        }
        // The user's objects come last, since they may need what the sync deploys. Those in Git are Flux's to judge.
        if waits && !spec.is_in_git {
            self.op.begin("waiting for the objects of manifests");
            // Flux never reports on one that is declared as suspended.
            self.op
                .wait_until_healthy(applied.with_role(Role::Extra).filter(|live| !health::is_suspended(live)))
                .await?;
        }
        record.phase = Phase::Complete;
        record.is_moving = false;
        record.rendered_by = THIS_BUILD.to_owned();
        Ok(())
    }

    /// A field that has left our files stays on its object until Flux has synced them, since Flux owns it too. Had we
    /// recorded only what our apply left, its going would look like drift.
    async fn record_as_synced(self, applied: &Applied<'_>, record: &mut Record) -> Result<(), Error> {
        let shared: Vec<_> =
            applied.objects.iter().filter(|(_, live)| names::kustomization_of(live).is_some()).collect();
        let addresses: Vec<_> = shared.iter().map(|(_, live)| live.address()).collect();
        let synced = concurrently(addresses.iter().map(|address| self.op.cluster.get(address))).await?;
        for ((document, _), live) in shared.into_iter().zip(synced) {
            if let Some(live) = live {
                record.put_applied(document, &live);
            }
        }
        Ok(())
    }

    pub(super) async fn undo_alterations(self, altered: &[Live]) -> Result<(), Error> {
        let mut undoing = Vec::new();
        for (live, patch) in altered.iter().filter_map(|live| Some((live, marks::undo(live)?))) {
            // Its deletion may have begun since, and then resuming it would cost its workloads.
            undoing.push(
                self.writer.edit(&live.resource, live, move |now| (!now.is_terminating()).then(|| patch.clone())),
            );
        }
        concurrently(undoing).await?;
        Ok(())
    }

    pub(super) async fn protect(self, protection: &Protection) -> Result<(), Error> {
        Ok(self.writer.patch_seen(&protection.live, &protection.patch()).await?)
    }
}
