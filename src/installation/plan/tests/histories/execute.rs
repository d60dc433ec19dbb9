//! Taking the planners' steps on the model, in the order of `installation::execute`. Flux acts after every write.

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::Value;

use super::{cluster::Cluster, oracles};
use crate::{
    cluster::{FIELD_MANAGER, Live},
    flux::{deployed, names},
    installation::{
        Phase, Record, Spec,
        inventory::{self, Inventory},
        marks,
        observed::Observed,
        ownership,
        plan::{
            self, Deletion, Extent, Install, Leftover, Method, Protection, Teardown, Uninstall, Wave, Write, tests::id,
        },
        record::{DrainProgress, Guard},
    },
    manifest::{Id, Object, kinds},
};

/// A drain that needs more than this is going round in circles.
const MOST_WAVES: usize = 20;

pub struct Executor<'a> {
    pub cluster: &'a mut Cluster,
    /// The run is stopped when it would make one more.
    pub writes_left: usize,
}

/// The run was stopped, timed out, or had a write rejected.
pub struct Failed;

type Outcome = Result<(), Failed>;

impl Executor<'_> {
    pub fn install(
        &mut self,
        spec: &Spec,
        steps: Install,
        record: &mut Record,
        commit: impl FnOnce(&mut Cluster),
    ) -> Outcome {
        steps.protections.iter().flatten().try_for_each(|protection| self.protect(protection))?;
        if spec.is_in_git {
            self.write(commit)?;
        }
        for namespace in &steps.namespaces.missing {
            self.apply(namespace)?;
        }
        steps.namespaces.relabelled.iter().try_for_each(|(live, patch)| self.patch(live, patch))?;
        self.undo_alterations(&steps.suspended)?;
        self.store_inventory(&steps.record)?;
        *record = steps.record;
        // The model has no admission policies.
        if let Some(live) = self.cluster.objects.get(&id("Namespace/flux")).cloned() {
            self.protect(&Protection { live, switches: &[names::NEVER_PRUNE] })?;
        }
        record.guard = Guard::Annotation;
        steps.current.iter().for_each(|(document, live)| record.put_applied(document, live));

        if let Some(root) = &steps.held_root {
            let mut held = root.document.object.clone();
            held.put(&["spec", "suspend"], true);
            self.make_way(root, spec, record)?;
            self.apply(&marks::marked(&held, record))?;
        }
        let mut writes = steps.writes;
        writes.sort_by_key(|write| kinds::stage(&write.document.object.id()));
        writes.extend(steps.held_root.map(|root| Write { method: Method::Apply, ..root }));
        for write in &writes {
            self.make_way(write, spec, record)?;
            let live = self.apply(&marks::marked(&write.document.object, record))?;
            record.put_applied(write.document, &live);
        }

        if !steps.protected.is_empty() {
            record.drain.draining.iter().try_for_each(|it| self.wait_if_deleted(&it.deployer))?;
            self.undo_alterations(&steps.protected)?;
        }
        record.drain = DrainProgress::default();
        if let Some(dropped) = &steps.dropped {
            self.tear_down(&self.plan_again(dropped, record), dropped, record)?;
            record.objects.retain(|entry| spec.has(entry.id()));
        }
        self.store_inventory(record)?;
        record.former_owner = None;
        self.protect_namespace()?;
        record.phase = Phase::Complete;
        Ok(())
    }

    pub fn uninstall(
        &mut self,
        steps: Uninstall,
        observed: Observed,
        record: &mut Record,
        remove_files: impl FnOnce(&mut Cluster),
    ) -> Outcome {
        let Uninstall { record: recovered, drain, extent, mut teardown, namespace } = steps;
        *record = recovered;
        if teardown.inventory.as_ref().is_some_and(|it| ownership::is_held_by_another(it, record)) {
            self.store_inventory(record)?;
        }
        if drain.is_some() {
            self.drain(observed, record)?;
            teardown = self.plan_again(&extent, record);
        }
        self.tear_down(&teardown, &extent, record)?;
        let altered = record.drain.altered.iter().filter(|it| !names::deploys_workloads(&it.id));
        let altered: Vec<_> = altered.filter_map(|it| self.cluster.objects.get(&it.id).cloned()).collect();
        self.undo_alterations(&altered)?;
        teardown.inventory.iter().try_for_each(|live| self.delete(&live.id()))?;
        self.write(remove_files)?;
        namespace.iter().try_for_each(|deletion| self.delete_and_wait(&deletion.live.id()))
    }

    fn drain(&mut self, mut observed: Observed, record: &mut Record) -> Outcome {
        self.protect_namespace()?;
        for _ in 0..MOST_WAVES {
            record.drain.draining.iter().try_for_each(|it| self.wait_if_deleted(&it.deployer))?;
            record.drain.draining.clear();
            observed.scan = self.cluster.what_flux_deployed();
            match plan::drain(record, &observed).map_err(|_| Failed)?.next {
                Some(Wave::Suspend(parents)) => {
                    record.drain.altered.extend(parents.iter().map(|live| live.reference()));
                    self.store_inventory(record)?;
                    parents.iter().try_for_each(|live| self.patch(live, &marks::suspension()))?;
                }
                Some(Wave::Remove { protected, deployers, draining }) => {
                    let needs_readying =
                        |it: &&Live| marks::is_suspended_by_us(it) || !deployed::prunes_on_deletion(it);
                    let readied: Vec<_> = deployers.iter().filter(needs_readying).collect();
                    record.drain.altered.extend(protected.iter().chain(readied.clone()).map(|live| live.reference()));
                    record.drain.draining = draining;
                    self.store_inventory(record)?;
                    protected.iter().try_for_each(|live| self.patch(live, &marks::protection()))?;
                    readied.iter().try_for_each(|live| self.patch(live, &marks::readying(live)))?;
                    deployers.iter().try_for_each(|live| self.delete_and_wait(&live.id()))?;
                }
                None => {
                    record.drain.is_drained = true;
                    return self.store_inventory(record);
                }
            }
        }
        panic!("the drain does not end");
    }

    fn tear_down(&mut self, plan: &Teardown, extent: &Extent, record: &Record) -> Outcome {
        plan.controllers.all().chain(&plan.rights).try_for_each(|live| self.delete(&live.id()))?;
        // Flux puts a controller back at once if Git still has it, so more rounds would end in the same way.
        if plan::to_stop(self.cluster.objects.values(), record, extent, &BTreeSet::new()).all().next().is_some() {
            return Err(Failed);
        }
        let scope = &plan.finalizers;
        for id in scope.of_crds.iter().flat_map(|crd| self.cluster.contents(&crd.id())).collect::<Vec<_>>() {
            if scope.only_in.iter().all(|it| *it == id.namespace) && !scope.never_in.contains(&id.namespace) {
                self.remove_finalizer(&id)?;
            }
        }
        plan.crds.iter().try_for_each(|crd| self.delete_and_wait(&crd.id()))?;
        self.delete_leftovers(&plan.leftovers)
    }

    /// The objects of one stage go side by side, so a root is suspended as its source goes, and is deleted after it.
    fn delete_leftovers(&mut self, leftovers: &[Leftover]) -> Outcome {
        let is_deployer = |it: &Leftover| names::deploys_workloads(&it.live.id());
        let spares_workloads = |it: &Leftover| it.deletion == Deletion::WithoutItsWorkloads && is_deployer(it);
        let mut to_suspend =
            leftovers.iter().filter(|it| spares_workloads(it) && !marks::is_suspended_by_user(&it.live));
        to_suspend.try_for_each(|it| self.patch(&it.live, &marks::suspension()))?;
        let mut leftovers: Vec<_> = leftovers.iter().collect();
        leftovers.sort_by_key(|it| (Reverse(kinds::stage(&it.live.id())), is_deployer(it)));
        for leftover in leftovers {
            let id = leftover.live.id();
            self.delete(&id)?;
            if spares_workloads(leftover) && self.cluster.causes.contains_key(&id) {
                self.remove_finalizer(&id)?;
            }
            self.wait_if_deleted(&id)?;
        }
        Ok(())
    }

    fn plan_again(&self, extent: &Extent, record: &Record) -> Teardown {
        plan::teardown(record, &self.cluster.for_teardown(record), extent)
    }

    fn make_way(&mut self, write: &Write, spec: &Spec, record: &Record) -> Outcome {
        let id = write.document.object.id();
        self.wait_if_deleted(&id)?;
        if let Some(newcomer) = self.cluster.objects.get(&id).filter(|_| write.seen.is_none()) {
            plan::check_overwrite(write.document, newcomer, spec, record).map_err(|_| Failed)?;
        }
        let installers: &[&str] = if spec.is_in_git { &["flux"] } else { &["flux", names::KUSTOMIZE] };
        match write.method {
            Method::Apply => Ok(()),
            Method::TakeOver => {
                self.cluster.absorb(&id, FIELD_MANAGER, installers);
                Ok(())
            }
            Method::Recreate => self.delete_and_wait(&id),
        }
    }

    fn store_inventory(&mut self, record: &Record) -> Outcome {
        let secret = Inventory::of(record).to_secret(record);
        let stored = self.cluster.objects.get(&inventory::address("flux").id());
        if !stored.is_some_and(|it| it["data"] == secret["data"] && marks::owner(it) == marks::owner(&secret)) {
            // The work goes on without an inventory, as in a namespace that is terminating.
            self.write(|cluster| drop(cluster.apply(FIELD_MANAGER, &secret)))?;
        }
        Ok(())
    }

    fn protect_namespace(&mut self) -> Outcome {
        let protection = self.cluster.objects.get(&id("Namespace/flux")).and_then(plan::of_namespace);
        protection.iter().try_for_each(|protection| self.protect(protection))
    }

    fn protect(&mut self, protection: &Protection) -> Outcome {
        self.patch(&protection.live, &protection.patch())
    }

    fn undo_alterations(&mut self, altered: &[Live]) -> Outcome {
        altered.iter().try_for_each(|live| marks::undo(live).map_or(Ok(()), |patch| self.patch(live, &patch)))
    }

    /// Gives the object as the API server has answered, before Flux has seen it.
    fn apply(&mut self, object: &Object) -> Result<Object, Failed> {
        let id = object.id();
        oracles::check_write(self.cluster, &id);
        let applied = self.write(|it| it.apply(FIELD_MANAGER, object).map(|()| it.objects[&id].object.clone()))?;
        applied.map_err(|_| Failed)
    }

    fn patch(&mut self, live: &Live, patch: &Value) -> Outcome {
        oracles::check_write(self.cluster, &live.id());
        self.write(|cluster| cluster.patch(FIELD_MANAGER, &live.id(), patch))
    }

    fn remove_finalizer(&mut self, id: &Id) -> Outcome {
        if self.cluster.objects.get(id).is_none_or(|live| live.finalizers().next().is_none()) {
            return Ok(());
        }
        oracles::check_finalizer_removal(self.cluster, id);
        self.write(|cluster| cluster.set_finalizers(id, &[]))
    }

    fn delete(&mut self, id: &Id) -> Outcome {
        oracles::check_write(self.cluster, id);
        oracles::check_crd_deletion(self.cluster, id);
        self.write(|cluster| cluster.delete(id))
    }

    fn delete_and_wait(&mut self, id: &Id) -> Outcome {
        self.delete(id)?;
        self.wait_if_deleted(id)
    }

    /// Flux has done all that it will, so whatever is still terminating would stay so until the timeout.
    fn wait_if_deleted(&self, id: &Id) -> Outcome {
        if self.cluster.causes.contains_key(id) { Err(Failed) } else { Ok(()) }
    }

    fn write<T>(&mut self, change: impl FnOnce(&mut Cluster) -> T) -> Result<T, Failed> {
        self.writes_left = self.writes_left.checked_sub(1).ok_or(Failed)?;
        let answer = change(self.cluster);
        self.cluster.settle();
        Ok(answer)
    }
}
