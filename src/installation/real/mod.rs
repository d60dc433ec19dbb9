//! The real world: a cluster, and perhaps a branch. This is the only code that writes to either for an installation.

mod custom_objects;
mod executor;
mod lease;
mod migrate;
mod rehearsal;
mod repository;
mod turn;
mod under_way;
mod waits;
mod writes;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use tokio::time::Instant;

pub use repository::Repository;

use super::{
    files::Files,
    hazard::Hazard,
    observe,
    observed::Observed,
    record::Record,
    spec::Spec,
    step::{Await, Commit, Deletion, Finalizers, Look, Patch, Put, Rehearsal},
    world::{MayOverwrite, Push, World},
};
use crate::{
    cluster::{Address, Live, ignore_conflict, resource::NAMESPACES},
    git::Snapshot,
    manifest::{Id, Object},
    operation::{Error, Operation},
};
use executor::Executor;
use turn::Turn;

pub(super) struct RealWorld<'a> {
    op: &'a Operation,
    namespace: &'a str,
    repository: Option<&'a Repository>,
    /// The last look at Git has read this.
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    turn: Turn<'a>,
    started: Instant,
}

impl<'a> RealWorld<'a> {
    /// `doing` tells a run that waits for this one what it is, as in "a destroy".
    pub(super) fn new(op: &'a Operation, namespace: &'a str, repository: Option<&'a Repository>, doing: &str) -> Self {
        let turn = Turn::new(op, namespace, doing);
        Self { op, namespace, repository, snapshot: Mutex::default(), turn, started: Instant::now() }
    }

    /// Does the work within the operation's limit, and ends it if its turn is lost. The turn is given up however it ends.
    pub(super) async fn run(&self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        let result = self.op.run(self.turn.attend(work)).await;
        self.turn.end(result.is_ok()).await;
        result
    }

    fn executor(&self) -> Executor<'_> {
        Executor::new(self.op).behind(self.turn.fence())
    }

    async fn look_at_git(&self, files: &Files, observed: &mut Observed) -> Result<(), Error> {
        let Some(repository) = self.repository else { return Ok(()) };
        let is_first = self.snapshot().is_none();
        let snapshot = match &repository.fetched {
            Some(fetched) if is_first => fetched.clone(),
            _ => Arc::new(repository.branch.fetch().await?),
        };
        observed.git = Some(observe::git(&snapshot, files)?);
        *self.snapshot.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
        Ok(())
    }

    fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl World for RealWorld<'_> {
    async fn look(&self, look: &Look<'_>, record: &Record, observed: &mut Observed) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        let is_here = matches!(look, Look::ForInstall(_)) || cluster.identity().await? == record.cluster;
        let takes_turns = !matches!(look, Look::ForPrerequisite(_) | Look::Nothing);
        let asks_for_leases = takes_turns && is_here && !self.turn.has_been_asked_for();
        let leases = async {
            if asks_for_leases { observe::is_anothers_turn(cluster, self.namespace).await } else { Ok(false) }
        };
        let ((), is_anothers_turn) = futures::try_join!(observe::look(cluster, look, record, observed), leases)?;
        if let Look::ForInstall(Spec { files: Some(files), .. }) | &Look::Git(files) = look {
            self.look_at_git(files, observed).await?;
        }
        (observed.is_anothers_turn, observed.time) = (is_anothers_turn, self.started.elapsed());
        Ok(())
    }

    fn begin(&self, activity: &str) {
        self.op.begin(activity);
    }

    fn tell(&self, hazard: Hazard) {
        self.op.tell(hazard.into());
    }

    async fn take_turn(&self) -> Result<(), Error> {
        self.turn.take().await
    }

    async fn share_cluster(&self) {
        self.turn.share_cluster();
    }

    async fn rehearse(&self, rehearsal: &Rehearsal) -> Result<(), Error> {
        self.executor().rehearse(rehearsal, self.namespace).await
    }

    async fn lift_policies(&self, rehearsal: &Rehearsal) -> Result<(), Error> {
        self.executor().lift_policies(rehearsal).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Push, Error> {
        let judged = self.snapshot().filter(|snapshot| snapshot.commit() == commit.base);
        let Some((repository, base)) = self.repository.zip(judged) else { return Ok(Push::BranchHasMoved) };
        self.turn.confirm().await;
        let is_made = repository.branch.push(&base, &repository.message, &commit.edits).await?;
        Ok(if is_made { Push::Made } else { Push::BranchHasMoved })
    }

    async fn create_namespace(&self, namespace: &Object) -> Result<(), Error> {
        Ok(self
            .executor()
            .writer
            .create(&NAMESPACES.of(namespace), namespace)
            .await
            .map(drop)
            .or_else(ignore_conflict)?)
    }

    async fn try_create(&self, put: &Put) -> Result<(), Error> {
        Ok(self.op.cluster.dry_run().create(&put.address, &put.object).await.map(drop).or_else(ignore_conflict)?)
    }

    async fn apply(&self, put: &Put, may_overwrite: &MayOverwrite<'_>) -> Result<Live, Error> {
        self.executor().apply(put, may_overwrite, self.namespace).await
    }

    async fn migrate(&self, crd: &Object) -> Result<(), Error> {
        self.executor().migrate(crd).await
    }

    async fn patch(&self, patch: &Patch) -> Result<(), Error> {
        self.executor().patch(patch).await
    }

    async fn unlist(&self, kustomization: &Live, ids: &[Id]) -> Result<(), Error> {
        self.executor().unlist(kustomization, ids).await
    }

    async fn forget_chart(&self, release: &Address) -> Result<(), Error> {
        self.executor().forget_chart(release).await
    }

    async fn request_sync(&self, address: &Address) -> Result<(), Error> {
        self.executor().request_sync(address).await
    }

    async fn delete(&self, live: &Live, how: Deletion) -> Result<(), Error> {
        self.executor().delete(live, how).await
    }

    async fn remove_finalizers(&self, finalizers: &Finalizers) -> Result<(), Error> {
        self.executor().remove_finalizers(finalizers).await
    }

    async fn delete_crds(&self, crds: &[Live], others_finalizers: &BTreeSet<String>) -> Result<(), Error> {
        self.executor().delete_crds(crds, others_finalizers).await
    }

    async fn wait(&self, until: &Await) -> Result<Vec<Id>, Error> {
        self.executor().wait(until).await
    }
}
