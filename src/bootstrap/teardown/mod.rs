//! Removing Flux, or part of it, in the one order that loses no workload and hangs no namespace.
//!
//! A live controller answers the deletion of a Kustomization or a HelmRelease by deleting its workloads, and puts
//! back any finalizer that we take off. A stopped one leaves its finalizers on for ever. Each step finds its work
//! on the cluster, so a teardown can be run again from wherever it stopped.

mod controllers;
mod custom_objects;
mod leftovers;
mod rights;

use std::collections::BTreeSet;

use super::{
    Desired, Record, Standing, drain,
    marks::{self, Claim},
    record::Entry,
    survey, take_turn,
};
use crate::{
    cluster::{
        Resource,
        resource::{CRDS, DEPLOYMENTS, NAMESPACES},
    },
    flux::names,
    manifest::Object,
    operation::{Error, Operation},
};

/// How often the controllers may come back before we conclude that something else manages them.
const MOST_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum OnDestroy {
    Uninstall,
    KeepCrds,
    Drain,
}

struct Teardown<'a> {
    op: &'a Operation,
    record: &'a Record,
    /// The entries to remove.
    entries: &'a [Entry],
    /// With `None`, all of Flux goes. Otherwise only the entries, and any shards of these components.
    components: Option<BTreeSet<&'static str>>,
    keep_crds: bool,
}

/// False if the installation turned out not to be ours to remove.
pub async fn uninstall(op: &Operation, record: &mut Record, mode: OnDestroy) -> Result<bool, Error> {
    // After a failed create, or with no record to say that it was not one, nobody has asked for workloads to go.
    let drains = mode == OnDestroy::Drain && record.standing != Standing::Creating && !record.is_blank();
    if record.is_blank() && super::import(op, record).await?.is_none() {
        return Ok(false);
    }
    let _turn = take_turn(op).await?;
    if let Some(reason) = reason_to_leave_alone(op, record).await? {
        op.warn("Flux was left in place", format!("{reason} The resource is only removed from state."));
        return Ok(false);
    }
    record.forget_left_to_flux(|_| true);
    Teardown::whole(op, record, mode).check_rights().await?;
    if drains {
        drain::drain(op, record).await?;
    }
    Teardown::whole(op, record, mode).run().await?;
    Ok(true)
}

/// Only for `flux_bootstrap_git`, whose users expect it.
pub async fn delete_namespace(op: &Operation, name: &str) -> Result<(), Error> {
    op.phase("deleting the namespace");
    let address = NAMESPACES.named("", name);
    let Some(live) = op.cluster.get_metadata(&address).await? else { return Ok(()) };
    op.delete_and_wait(&address, &live).await
}

/// Removes what an update no longer wants.
pub(super) async fn prune(op: &Operation, record: &mut Record, desired: &Desired) -> Result<(), Error> {
    let entries = desired.dropped(record);
    if entries.is_empty() {
        return Ok(());
    }
    let was_dropped = |component| entries.iter().any(|it| survey::is_controller(it) && it.id().name == component);
    let components = names::COMPONENTS.into_iter().filter(|it| was_dropped(*it) && !desired.runs(it)).collect();
    let teardown = Teardown { op, record, entries: &entries, components: Some(components), keep_crds: false };
    teardown.check_rights().await?;
    teardown.run().await?;
    record.objects.retain(|entry| desired.objects.get(entry.id()).is_some());
    Ok(())
}

async fn reason_to_leave_alone(op: &Operation, record: &Record) -> Result<Option<String>, Error> {
    let namespace = &record.namespace;
    if record.cluster != op.cluster.identity().await? {
        return Ok(Some(
            "The provider's settings lead to another cluster than the one that it was installed on.".into(),
        ));
    }
    Ok(match marks::claim(&survey::controllers(&op.cluster, namespace).await?, record) {
        Claim::Nobody | Claim::Ours => None,
        Claim::OtherResource => Some(format!("Another resource has taken over the installation in {namespace}.")),
        Claim::OtherTool => Some(format!("Another tool has since installed its own Flux in {namespace}.")),
    })
}

impl<'a> Teardown<'a> {
    fn whole(op: &'a Operation, record: &'a Record, mode: OnDestroy) -> Self {
        Self { op, record, entries: &record.objects, components: None, keep_crds: mode == OnDestroy::KeepCrds }
    }

    async fn run(&self) -> Result<(), Error> {
        for _ in 0..MOST_ROUNDS {
            self.stop_controllers().await?;
            let crds = survey::whole(&self.op.cluster, &CRDS, &self.find_crds().await?).await?;
            let neighbours = survey::neighbours(&self.op.cluster, &self.record.namespace).await?;
            self.release_objects(&crds, &neighbours).await?;
            if self.find(&DEPLOYMENTS).await?.iter().any(|controller| !controller.is_terminating()) {
                continue;
            }
            if neighbours.is_empty() && !self.keep_crds {
                self.delete_crds(&crds).await?;
            }
            return self.delete_leftovers().await;
        }
        Err(self.controllers_return())
    }

    /// The metadata of the objects of one resource that are to go.
    async fn find(&self, resource: &Resource) -> Result<Vec<Object>, Error> {
        let mut found = survey::labelled(&self.op.cluster, resource, &self.record.namespace).await?;
        if let Some(components) = &self.components {
            found.retain(|it| {
                resource.is_namespaced && names::component_of(it).is_some_and(|it| components.contains(it))
            });
            found.retain(|it| self.record.entry(&it.id()).is_none());
        }
        Ok(survey::with_recorded(&self.op.cluster, resource, found, self.entries).await?)
    }

    async fn find_crds(&self) -> Result<Vec<Object>, Error> {
        let labelled = if self.components.is_none() { survey::crds(&self.op.cluster).await? } else { Vec::new() };
        let mut found = survey::with_recorded(&self.op.cluster, &CRDS, labelled, self.entries).await?;
        found.retain(|crd| names::is_flux_crd(&crd.id()));
        Ok(found)
    }

    fn controllers_return(&self) -> Error {
        let detail = format!(
            "Something recreates the controllers in {} as they are deleted, such as an operator, Argo CD or another \
             Flux. Under a running controller the next step would delete workloads, so it was not taken. Stop \
             whatever manages them, and run this again.",
            self.record.namespace
        );
        Error::refusal("Flux's controllers keep coming back", detail)
    }
}
