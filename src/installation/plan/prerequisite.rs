//! What the apply of a prerequisite writes, and what refuses it.

use std::collections::{BTreeMap, BTreeSet};

use super::handover::{self, Standing};
use crate::{
    cluster::{Live, resource::CRDS},
    flux::{Version, names},
    installation::{
        edit::Edit,
        hazard::{Hazard, unless_empty},
        observed::Observed,
        prerequisite::{Declared, Deployer, Prerequisite, is_made_once},
        record::{Phase, Record, Seen},
        refusal::{Decision, Refusal},
        step::{Preparation, Put, Write},
    },
    manifest::{Document, Id, Object, kinds, rendering, text},
};

pub(in crate::installation) struct Changes<'a> {
    pub(super) record: Record,
    /// These are missing, and no document declares them.
    pub(super) namespaces: Vec<Object>,
    pub(super) writes: Vec<Write<'a>>,
    /// These are due too, but the cluster does not serve their kinds yet.
    pub(super) unserved: Vec<&'a Document>,
}

pub(in crate::installation) fn judge_prerequisite<'a>(
    prerequisite: &'a Prerequisite,
    record: &Record,
    observed: &Observed,
) -> Decision<Changes<'a>> {
    let known = if record.cluster == observed.cluster { record.clone() } else { record.emptied() };
    let mut record = handover::with_entries_of(prerequisite, &known);
    (record.cluster, record.phase) = (observed.cluster.clone(), Phase::Changing);
    let (standings, mut hazards) = handover::update(&mut record, observed);
    let others = standings.iter().filter(|(_, standing)| **standing == Standing::Others).map(|(id, _)| id.clone());
    hazards.extend(unless_empty(others.collect(), Hazard::LeftAsItIs));

    let mut changes = Changes { record, namespaces: Vec::new(), writes: Vec::new(), unserved: Vec::new() };
    add_writes(&mut changes, prerequisite, &standings, observed);
    let outcome = add_namespaces(&mut changes, prerequisite, observed)
        .and_then(|()| check_kinds(&changes, prerequisite))
        .and_then(|()| check_helm(&changes, prerequisite, observed));
    Decision { hazards, outcome: outcome.map(|()| changes) }
}

/// Judges an object that has changed between our look at it and our write. What is made once can only be our own
/// write, whose reply was lost.
pub(super) fn check_overwrite(write: &Write, now: &Object) -> Result<(), Refusal> {
    let has_other_keys = now.is(kinds::SECRET) && now.data() != write.put.object.data();
    if handover::is_ours(now) && !has_other_keys { Ok(()) } else { Err(Refusal::ChangedHands(now.id())) }
}

pub(super) fn unknown_kind(document: &Document) -> Refusal {
    Refusal::UnknownKind { reference: document.object.reference(), origin: document.origin.clone() }
}

fn add_writes<'a>(
    changes: &mut Changes<'a>,
    prerequisite: &'a Prerequisite,
    standings: &BTreeMap<Id, Standing>,
    observed: &Observed,
) {
    let is_missing = |object: &Object| standings.get(&object.id()) == Some(&Standing::Missing);
    let makes_keys = prerequisite.rendered.objects().any(|it| rendering::has_certificate(it) && is_missing(it));
    for (id, declared) in &prerequisite.declared {
        let (document, live) = (&declared.document, observed.live(id));
        let object = with_companions(declared, live.filter(|_| !makes_keys), observed);
        let is_due = match (standings.get(id), live) {
            (Some(Standing::Missing), _) => true,
            (Some(Standing::Ours), Some(live)) if !is_made_once(id) => {
                let is_as_applied = changes.record.unchanged_entry(document).is_some_and(|it| it.seen == Seen::Applied);
                let mut pointers = declared.companions.iter().map(|(companion, _)| &companion.pointer);
                !is_as_applied || pointers.any(|pointer| live.pointer(pointer) != object.pointer(pointer))
            }
            _ => false,
        };
        match observed.addresses.get(id) {
            Some(address) if is_due => {
                let manager = prerequisite.handed_to.field_manager();
                let put = Put { address: address.clone(), object, seen: live.cloned(), manager };
                changes.writes.push(write(document, put));
            }
            None if is_due => changes.unserved.push(document),
            _ => {}
        }
    }
}

/// A Secret is made once, so what was made together with its keys is taken from the cluster wherever that has it.
fn with_companions(declared: &Declared, live: Option<&Live>, observed: &Observed) -> Object {
    let mut object = declared.document.object.clone();
    for (companion, rendered) in &declared.companions {
        let in_use = match &companion.copy_of {
            Some(datum) => observed.live(&datum.secret).map(|secret| datum.in_secret(secret)),
            None => live.and_then(|live| live.pointer(&companion.pointer)).map(|value| text(value).to_owned()),
        };
        if let Some(value) = object.pointer_mut(&companion.pointer) {
            *value = in_use.filter(|text| !text.is_empty()).unwrap_or(rendered.clone()).into();
        }
    }
    object
}

fn write(document: &Document, mut put: Put) -> Write<'_> {
    let mut preparations = Vec::new();
    if let Some(departing) = put.seen.take_if(|live| live.is_terminating()) {
        preparations.push(Preparation::AwaitGone(departing));
    }
    let former = put.seen.as_deref().and_then(Deployer::awaited_by).map(Deployer::field_manager);
    if let Some(from) = former.filter(|former| *former != put.manager) {
        preparations.push(Preparation::Edit(Edit::RenameManager { from, to: put.manager }));
    }
    Write { document, preparations, put, if_refused: None, is_recorded: true }
}

/// `helm template` gives no Namespace for the one that it is told to render into.
fn add_namespaces(changes: &mut Changes, prerequisite: &Prerequisite, observed: &Observed) -> Result<(), Refusal> {
    let names: BTreeSet<_> = changes.writes.iter().map(|write| write.put.address.namespace.as_str()).collect();
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        let namespace = prerequisite.rendered.built_namespace(name);
        let is_written = changes.writes.iter().any(|write| write.put.object.id() == namespace.id());
        match observed.namespace_named(name) {
            _ if is_written => {}
            Some(live) if live.is_terminating() => return Err(Refusal::NamespaceTerminating(live.object.clone())),
            Some(_) => {}
            None => changes.namespaces.push(namespace),
        }
    }
    Ok(())
}

/// An operator may make its own CRDs once it runs, as those of Cilium and Calico do.
fn check_kinds(changes: &Changes, prerequisite: &Prerequisite) -> Result<(), Refusal> {
    let has_workloads = prerequisite.declared.keys().any(kinds::is_workload);
    let is_hopeless =
        |id: Id| !has_workloads || kinds::is_built_in(&id) || prerequisite.rendered.crd_for(&id).is_some();
    changes.unserved.iter().find(|it| is_hopeless(it.object.id())).map_or(Ok(()), |it| Err(unknown_kind(it)))
}

fn check_helm(changes: &Changes, prerequisite: &Prerequisite, observed: &Observed) -> Result<(), Refusal> {
    let version = observed.live(&CRDS.named("", names::HELM_RELEASES_CRD).id()).and_then(|crd| Version::of(crd));
    let makes_objects = changes.writes.iter().any(|write| write.put.seen.is_none());
    match version {
        Some(version) if makes_objects && prerequisite.needs_helm_to_take_ownership() => check_flux(&version),
        _ => Ok(()),
    }
}

/// Refuses a release of Flux whose HelmReleases cannot take a prerequisite over.
pub(in crate::installation) fn check_flux(version: &Version) -> Result<(), Refusal> {
    if version.takes_objects_into_releases() { Ok(()) } else { Err(Refusal::HelmTakesNothingOver(version.clone())) }
}
