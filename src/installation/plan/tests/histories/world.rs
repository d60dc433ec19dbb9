//! The model as the interpreter's world. Flux acts after every write, and the oracles see each write before it is made.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    sync::{Mutex, MutexGuard},
    task::Poll,
    time::Duration,
};

use acceptance::cloud::Cloud;
use async_trait::async_trait;

use super::{
    cluster::Cluster,
    config::{Config, FLUX_FILES},
    oracles,
};
use crate::{
    cluster::{self, FIELD_MANAGER, Live},
    flux::{deployed, names},
    installation::{
        Record, Spec,
        hazard::Hazard,
        inventory,
        observed::Observed,
        step::{Await, Commit, Deletion, Finalizers, Look, Patch, Put, Rehearsal, Target},
        world::{MayOverwrite, Push, World},
    },
    manifest::{Id, Object, kinds},
    operation::Error,
};

/// A run that makes more calls than this is going round in circles.
const MOST_CALLS: usize = 1000;
/// Flux has done all that it will before a pause begins, so each may as well be long.
const PAUSE: Duration = Duration::from_secs(20);

/// Each takes one safeguard out, to show that the histories notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NoLock,
    StaleLooks,
    NoBase,
}

pub struct Model(pub Mutex<Run>);

/// One run in the model. It has the cluster only while it is polled.
#[derive(Default)]
pub struct Run {
    pub cluster: Cluster,
    /// `flux_bootstrap_git` is to commit the files of this, and has committed those of the other.
    pub wanted: Option<Config>,
    pub former: Option<Config>,
    pub fault: Option<Fault>,
    /// The run is stopped when it would make one more.
    pub writes_left: usize,
    /// It is paused before the call with this number, until something has intervened.
    pub pause_at: Option<usize>,
    pub calls: usize,
    pub has_turn: bool,
    pub told: Vec<Hazard>,
    pub written: Vec<Id>,
    pub time: Duration,
    /// With a cloud, the control plane's controllers run too.
    pub cloud: Option<Cloud>,
}

impl Run {
    pub fn is_paused(&self) -> bool {
        self.pause_at == Some(self.calls)
    }

    /// Lets some time pass, and says whether anything has happened in it.
    pub fn tick(&mut self) -> bool {
        self.time += PAUSE;
        let Some(cloud) = &mut self.cloud else { return false };
        let before = (self.cluster.changes, self.cluster.deletions.len());
        let is_busy = cloud.tick(&mut self.cluster, self.time);
        self.cluster.run_controllers();
        self.cluster.settle();
        is_busy || before != (self.cluster.changes, self.cluster.deletions.len())
    }

    fn write<T>(&mut self, id: Option<&Id>, change: impl FnOnce(&mut Cluster) -> T) -> Result<T, Error> {
        assert!(self.has_turn, "a run writes before it has taken its turn");
        self.writes_left = self.writes_left.checked_sub(1).ok_or_else(failed)?;
        if let Some(id) = id {
            oracles::check_write(&self.cluster, id);
            self.written.push(id.clone());
        }
        let answer = change(&mut self.cluster);
        self.cluster.settle();
        Ok(answer)
    }

    fn same_as(&self, seen: &Object) -> Option<&Live> {
        self.cluster.objects.get(&seen.id()).filter(|live| live.meta("uid") == seen.meta("uid"))
    }

    fn delete(&mut self, seen: &Live) -> Result<(), Error> {
        if self.same_as(seen).is_none() {
            return Ok(());
        }
        oracles::check_crd_deletion(&self.cluster, &seen.id());
        self.write(Some(&seen.id()), |cluster| cluster.delete(&seen.id()))
    }

    fn remove_finalizer(&mut self, id: &Id) -> Result<(), Error> {
        if self.cluster.objects.get(id).is_none_or(|live| live.finalizers().next().is_none()) {
            return Ok(());
        }
        oracles::check_finalizer_removal(&self.cluster, id);
        self.write(Some(id), |cluster| cluster.set_finalizers(id, &[]))
    }

    /// Flux has done all that it will, so whatever is still terminating would stay so until the timeout.
    fn wait_if_deleted(&self, ids: impl IntoIterator<Item = Id>) -> Result<(), Error> {
        if ids.into_iter().any(|id| self.cluster.causes.contains_key(&id)) { Err(failed()) } else { Ok(()) }
    }
}

impl Model {
    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.0.lock().unwrap()
    }

    async fn call(&self) -> MutexGuard<'_, Run> {
        let until_resumed = poll_fn(|context| {
            context.waker().wake_by_ref();
            if self.run().is_paused() { Poll::Pending } else { Poll::Ready(()) }
        });
        until_resumed.await;
        let mut run = self.run();
        run.calls += 1;
        assert!(run.calls < MOST_CALLS, "the run does not end");
        run
    }
}

#[async_trait]
impl World for Model {
    async fn look(&self, look: &Look<'_>, record: &Record, observed: &mut Observed) -> Result<(), Error> {
        if matches!(look, Look::Nothing) {
            return Ok(());
        }
        let mut run = self.call().await;
        let stale = (observed.neighbours.clone(), observed.counts.clone());
        run.cluster.look(look, record, observed).map_err(|()| failed())?;
        if run.fault == Some(Fault::StaleLooks) && run.has_turn {
            (observed.neighbours, observed.counts) = stale;
        }
        if matches!(look, Look::ForInstall(Spec { files: Some(_), .. }) | Look::Git(_)) {
            observed.git = Some(run.cluster.read_git(run.wanted.as_ref(), run.former.as_ref()));
        }
        if !matches!(look, Look::Workloads | Look::Objects(_) | Look::Altered | Look::Git(_)) {
            run.cluster.has_unseen_change = false;
        }
        (observed.is_anothers_turn, observed.time) = (run.cluster.is_locked && !run.has_turn, run.time);
        Ok(())
    }

    fn begin(&self, _: &str) {}

    fn tell(&self, hazard: Hazard) {
        self.run().told.push(hazard);
    }

    /// Whoever has the turn is paused until this run ends, so to wait is to time out.
    async fn take_turn(&self) -> Result<(), Error> {
        let mut run = self.call().await;
        if run.cluster.is_locked && !run.has_turn {
            return Err(failed());
        }
        (run.has_turn, run.cluster.is_locked) = (true, run.fault != Some(Fault::NoLock));
        Ok(())
    }

    async fn share_cluster(&self) {}

    /// The model has no admission and no rights.
    async fn rehearse(&self, _: &Rehearsal) -> Result<(), Error> {
        Ok(())
    }

    async fn lift_policies(&self, rehearsal: &Rehearsal) -> Result<(), Error> {
        let mut run = self.call().await;
        rehearsal.policies.iter().try_for_each(|policy| run.delete(policy))
    }

    async fn commit(&self, commit: &Commit) -> Result<Push, Error> {
        let mut run = self.call().await;
        if commit.base != Some(run.cluster.commits.to_string()) && run.fault != Some(Fault::NoBase) {
            return Ok(Push::BranchHasMoved);
        }
        let files = run.wanted.as_ref().map(Config::files).unwrap_or_default();
        run.write(None, |cluster| {
            // A commit can hold for what was seen, so nothing excuses one that does not.
            let had_unseen_change = std::mem::take(&mut cluster.has_unseen_change);
            for (folder, text) in &commit.edits {
                cluster.git.remove(&(folder.clone(), FLUX_FILES));
                cluster.git.extend(text.as_ref().map(|_| ((folder.clone(), FLUX_FILES), files.clone())));
            }
            cluster.commits += 1;
            cluster.settle();
            cluster.has_unseen_change = had_unseen_change;
            Push::Made
        })
    }

    async fn create_namespace(&self, namespace: &Object) -> Result<(), Error> {
        let mut run = self.call().await;
        if run.cluster.objects.contains_key(&namespace.id()) {
            return Ok(());
        }
        run.write(Some(&namespace.id()), |cluster| drop(cluster.apply(FIELD_MANAGER, namespace)))
    }

    async fn try_create(&self, _: &Put) -> Result<(), Error> {
        Ok(())
    }

    /// Gives the object as the API server has answered, before Flux has seen it.
    async fn apply(&self, put: &Put, may_overwrite: &MayOverwrite<'_>) -> Result<Live, Error> {
        let (mut run, id) = (self.call().await, put.object.id());
        if kinds::is_admission_policy(&id) {
            return Err(refused(&id));
        }
        let objects = &run.cluster.objects;
        if let Some(now) = objects.get(&id).filter(|now| put.seen.as_deref() != Some(&now.object)) {
            may_overwrite(now, objects.get(&inventory::address("flux").id()))?;
        }
        let applied = run.write(Some(&id), |it| it.apply(put.manager, &put.object).map(|()| it.objects[&id].clone()));
        applied?.map_err(|_| refused(&id))
    }

    /// The model stores each object in one version.
    async fn migrate(&self, _: &Object) -> Result<(), Error> {
        Ok(())
    }

    async fn patch(&self, Patch { target, edit }: &Patch) -> Result<(), Error> {
        let mut run = self.call().await;
        let live = match target {
            Target::Seen(seen) => run.same_as(seen),
            Target::At(address) => run.cluster.objects.get(&address.id()),
        };
        let Some((id, patch)) = live.and_then(|live| Some((live.id(), edit.patch_for(live)?))) else { return Ok(()) };
        if patch["metadata"]["finalizers"].is_array() {
            return run.remove_finalizer(&id);
        }
        run.write(Some(&id), |cluster| cluster.patch(FIELD_MANAGER, &id, &patch))
    }

    async fn unlist(&self, kustomization: &Live, ids: &[Id]) -> Result<(), Error> {
        let (mut run, id) = (self.call().await, kustomization.id());
        let Some(entries) = run.same_as(kustomization).and_then(|it| deployed::inventory_without(it, ids)) else {
            return Ok(());
        };
        run.write(Some(&id), |cluster| {
            cluster.objects.get_mut(&id).unwrap().object.put(&["status", "inventory", "entries"], entries);
            cluster.inventories.entry(id.clone()).or_default().retain(|child, _| !ids.contains(child));
        })
    }

    /// The model's releases have no HelmCharts.
    async fn forget_chart(&self, _: &cluster::Address) -> Result<(), Error> {
        Ok(())
    }

    /// The model's Flux needs no request.
    async fn request_sync(&self, _: &cluster::Address) -> Result<(), Error> {
        Ok(())
    }

    async fn delete(&self, live: &Live, how: Deletion) -> Result<(), Error> {
        let mut run = self.call().await;
        if how == Deletion::SentIfUnchanged && run.same_as(live).is_some_and(|now| now.object != live.object) {
            return Ok(());
        }
        run.delete(live)?;
        run.wait_if_deleted((how == Deletion::Awaited).then(|| live.id()))
    }

    async fn remove_finalizers(&self, scope: &Finalizers) -> Result<(), Error> {
        let mut run = self.call().await;
        for id in scope.of_crds.iter().flat_map(|crd| run.cluster.contents(&crd.id())).collect::<Vec<_>>() {
            if scope.only_in.iter().all(|it| *it == id.namespace) && !scope.never_in.contains(&id.namespace) {
                run.remove_finalizer(&id)?;
            }
        }
        Ok(())
    }

    async fn delete_crds(&self, crds: &[Live], _: &BTreeSet<String>) -> Result<(), Error> {
        let mut run = self.call().await;
        assert!(crds.iter().all(|crd| names::is_flux_crd(&crd.id())));
        crds.iter().try_for_each(|crd| run.delete(crd))?;
        run.wait_if_deleted(crds.iter().map(|crd| crd.id()))
    }

    /// The model has no health, and no sync of its Flux is ever under way.
    async fn wait(&self, until: &Await) -> Result<Vec<Id>, Error> {
        let awaited = match until {
            Await::Pause(..) => Vec::new(),
            Await::Gone(all) => all.iter().map(|live| live.id()).collect(),
            Await::Releases(_) if self.run().tick() => Vec::new(),
            Await::Releases(_) => return Err(failed()),
            Await::Deployers(all) => all.clone(),
            _ => return Ok(Vec::new()),
        };
        let mut run = self.run();
        run.time += PAUSE;
        run.wait_if_deleted(awaited).map(|()| Vec::new())
    }
}

/// The run was stopped, or has timed out.
fn failed() -> Error {
    Error::refusal("stopped", "")
}

fn refused(id: &Id) -> Error {
    cluster::Error::NotServed { api_version: "v1".into(), kind: id.kind.clone() }.into()
}
