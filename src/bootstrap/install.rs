//! Create and update, which are one sequence: check, apply, prune, wait.

use std::collections::BTreeMap;

use super::{
    Record, Standing, adopt, apply, preflight,
    record::{Entry, keyed},
    take_turn, teardown, upgrade,
};
use crate::{
    cluster::concurrently,
    flux::{self, names},
    manifest::{Document, ObjectSet, Role, digest, kinds},
    operation::{Error, Operation},
};

/// An installation as it should be.
pub struct Desired {
    pub namespace: String,
    pub objects: ObjectSet,
    pub create_namespace: bool,
    pub adopt: bool,
    pub wait: Wait,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    None,
    Controllers,
}

/// `record` tells the truth at every moment, so the caller can store it whatever the outcome.
pub async fn install(op: &Operation, desired: &Desired, record: &mut Record, is_create: bool) -> Result<(), Error> {
    let turn = take_turn(op).await?;
    op.phase("checking the cluster");
    let found = preflight::check(op, desired, record, is_create).await?;
    record.cluster = op.cluster.identity().await?.to_owned();
    record.standing = match (is_create, found.had_flux) {
        (true, false) => Standing::Creating,
        (true, true) => Standing::TakingOver,
        // Until the controllers carry our mark, only this standing says that they are ours.
        (false, _) if record.standing == Standing::Found => Standing::Found,
        (false, _) => Standing::Changing,
    };
    let foreign: Vec<_> = found.live().filter(|(_, live)| adopt::is_foreign(live)).cloned().collect();
    adopt::protect(op, &desired.namespace, &foreign).await?;
    op.phase("migrating stored objects");
    concurrently(found.changing_crds(desired, record).into_iter().map(|(live, next)| upgrade::migrate(op, live, next)))
        .await?;
    let applied = apply::all(op, desired, found, record).await?;
    teardown::prune(op, record, desired).await?;
    drop(turn);
    if desired.wait != Wait::None {
        op.phase("waiting for Flux to be ready");
        op.wait_until_healthy(&applied).await?;
    }
    record.standing = Standing::Complete;
    record.rendered_by = env!("CARGO_PKG_VERSION").to_owned();
    Ok(())
}

impl Desired {
    /// In the form of the `objects` attribute.
    pub fn digests(&self) -> BTreeMap<String, String> {
        keyed(self.objects.objects().map(|object| (object.id(), digest(object))))
    }

    pub fn images(&self) -> BTreeMap<String, String> {
        flux::images(self.controllers().map(|document| &document.object))
    }

    pub(super) fn controllers(&self) -> impl Iterator<Item = &Document> {
        self.objects.documents().filter(|it| it.role == Role::Flux && it.object.is(kinds::DEPLOYMENT))
    }

    pub(super) fn runs(&self, component: &str) -> bool {
        self.controllers().any(|it| names::component_of(&it.object) == Some(component))
    }

    /// Entries that are no longer wanted.
    pub(super) fn dropped(&self, record: &Record) -> Vec<Entry> {
        record.objects.iter().filter(|entry| self.objects.get(entry.id()).is_none()).cloned().collect()
    }
}
