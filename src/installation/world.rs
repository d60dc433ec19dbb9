//! What the interpreter needs of a cluster and of Git. `real` implements it, and so does the model of the random histories.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{
    hazard::Hazard,
    observed::Observed,
    record::Record,
    refusal::Refusal,
    step::{Await, Commit, Deletion, Finalizers, Look, Patch, Put, Rehearsal},
};
use crate::{
    cluster::{Address, Live},
    manifest::{Id, Object},
    operation::Error,
};

/// Says whether an apply may go on over an object that has changed since it was seen. It is given that object, and the
/// inventory.
pub(super) type MayOverwrite<'a> = dyn Fn(&Object, Option<&Live>) -> Result<(), Refusal> + Sync + 'a;

#[derive(PartialEq)]
pub(super) enum Push {
    Made,
    BranchHasMoved,
}

/// `step.rs` says what each of these does.
#[async_trait]
pub(super) trait World: Sync {
    async fn look(&self, look: &Look<'_>, record: &Record, observed: &mut Observed) -> Result<(), Error>;

    fn begin(&self, activity: &str);

    fn tell(&self, hazard: Hazard);

    async fn take_turn(&self) -> Result<(), Error>;

    async fn share_cluster(&self);

    async fn rehearse(&self, rehearsal: &Rehearsal) -> Result<(), Error>;

    async fn lift_policies(&self, rehearsal: &Rehearsal) -> Result<(), Error>;

    async fn commit(&self, commit: &Commit) -> Result<Push, Error>;

    async fn create_namespace(&self, namespace: &Object) -> Result<(), Error>;

    /// Makes a dry run of creating the object, in which it is no error that its name is taken.
    async fn try_create(&self, put: &Put) -> Result<(), Error>;

    /// Gives the object as the cluster then has it.
    async fn apply(&self, put: &Put, may_overwrite: &MayOverwrite<'_>) -> Result<Live, Error>;

    async fn migrate(&self, crd: &Object) -> Result<(), Error>;

    async fn patch(&self, patch: &Patch) -> Result<(), Error>;

    async fn unlist(&self, kustomization: &Live, ids: &[Id]) -> Result<(), Error>;

    async fn forget_chart(&self, release: &Address) -> Result<(), Error>;

    async fn request_sync(&self, address: &Address) -> Result<(), Error>;

    async fn delete(&self, live: &Live, how: Deletion) -> Result<(), Error>;

    async fn remove_finalizers(&self, finalizers: &Finalizers) -> Result<(), Error>;

    async fn delete_crds(&self, crds: &[Live], others_finalizers: &BTreeSet<String>) -> Result<(), Error>;

    /// Gives the Kustomizations whose sync has outlasted its short time.
    async fn wait(&self, until: &Await) -> Result<Vec<Id>, Error>;
}
