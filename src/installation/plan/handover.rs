//! Whose each object of a prerequisite is. Only what is ours or missing is ever written.
//!
//! Flux may take an object over and prune it between two of our looks, and that leaves no trace. So what has become of
//! one that is gone is told by the others.

use std::collections::BTreeMap;

use crate::{
    flux::{deployed, names},
    installation::{
        hazard::{Hazard, unless_empty},
        managers,
        observed::Observed,
        prerequisite::{self, Deployer},
        record::{Entry, Record, Seen, digest_of},
        summary::keyed,
    },
    manifest::{Id, Object, array, kinds, owned, rendering, text},
};

/// An object that is never written again needs no digest, and a Secret must have none.
const MADE_ONCE: &str = "made once";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Missing,
    Ours,
    /// A Job or a pod has run, and has been cleared away.
    Finished,
    Others,
    Fluxs,
    /// It is gone with all the others, from a cluster on which Flux deploys. To make a network's plugin again that Git
    /// has replaced would do more harm than to leave a deletion unrepaired.
    PresumablyPruned,
}

/// What the objects together say of the hand-over.
struct Evidence {
    has_begun: bool,
    /// Helm 3 puts Flux's labels on no custom object that it takes over, though a release takes all or nothing.
    is_by_helm_3: bool,
    may_be_over: bool,
}

/// Brings the record's entries up to date with the cluster, and gives the standing of each.
pub(super) fn update(record: &mut Record, observed: &Observed) -> (BTreeMap<Id, Standing>, Vec<Hazard>) {
    let evidence = Evidence::of(record, observed);
    let (mut standings, mut misdirected) = (BTreeMap::new(), Vec::new());
    for entry in &mut record.objects {
        let live = observed.live(entry.id()).map(|live| &live.object);
        let standing = evidence.standing(entry, live);
        if !entry.is_handed_over && live.is_some_and(is_taken_by_another_kind) {
            misdirected.push(entry.id().clone());
        }
        entry.is_handed_over = matches!(standing, Standing::Fluxs | Standing::PresumablyPruned);
        entry.is_others = standing == Standing::Others;
        entry.is_pending = standing == Standing::Missing;
        let has_drifted = |live: &Object| {
            !prerequisite::is_made_once(entry.id()) && prerequisite::fingerprint(live) != entry.fingerprint
        };
        entry.seen = match standing {
            Standing::Missing => Seen::Missing,
            Standing::Ours if live.is_some_and(has_drifted) => Seen::Drifted,
            _ => Seen::Applied,
        };
        standings.insert(entry.id().clone(), standing);
    }
    let pruned = standings.iter().filter(|(_, it)| **it == Standing::PresumablyPruned).map(|(id, _)| id.clone());
    let hazards =
        [unless_empty(pruned.collect(), Hazard::PresumedPruned), unless_empty(misdirected, Hazard::TakenByAnotherKind)];
    (standings, hazards.into_iter().flatten().collect())
}

pub(in crate::installation) fn refresh(record: &mut Record, observed: &Observed) -> Vec<Hazard> {
    update(record, observed).1
}

impl Evidence {
    /// Namespaces and CRDs often go another way than the rest, so they count only where there is nothing else.
    fn of(record: &Record, observed: &Observed) -> Self {
        let is_witness = |entry: &&Entry| !entry.id().is(kinds::NAMESPACE) && !entry.id().is(kinds::CRD);
        let mut witnesses: Vec<_> = record.objects.iter().filter(is_witness).collect();
        if witnesses.is_empty() {
            witnesses = record.objects.iter().collect();
        }
        let live: Vec<_> = witnesses.iter().filter_map(|entry| observed.live(entry.id())).collect();
        let is_left = |live: &Object| !live.is_terminating() && !rendering::is_hook(live) && !is_taken(live);
        Self {
            has_begun: witnesses.iter().any(|entry| entry.is_handed_over) || live.iter().any(|it| is_taken(it)),
            is_by_helm_3: live.iter().any(|it| is_patched_by_flux(it)),
            may_be_over: !observed.has_no_deployers && !live.iter().any(|it| is_left(it)),
        }
    }

    fn standing(&self, entry: &Entry, live: Option<&Object>) -> Standing {
        match live {
            _ if entry.is_handed_over => Standing::Fluxs,
            Some(live) if is_taken(live) => Standing::Fluxs,
            // Helm deletes a hook's object, and makes its own.
            Some(live) if !is_ours(live) && rendering::is_hook(live) && self.has_begun => Standing::Fluxs,
            Some(live) if !is_ours(live) => Standing::Others,
            Some(_) if self.is_by_helm_3 && !kinds::is_built_in(entry.id()) => Standing::Fluxs,
            Some(live) if !live.is_terminating() => Standing::Ours,
            _ if entry.is_pending => Standing::Missing,
            _ if self.has_begun => Standing::Fluxs,
            _ if self.may_be_over => Standing::PresumablyPruned,
            _ if prerequisite::runs_once(entry.id()) => Standing::Finished,
            _ => Standing::Missing,
        }
    }
}

fn is_taken(live: &Object) -> bool {
    deployed::parents(live).next().is_some() || is_patched_by_flux(live)
}

/// Helm 3 patches from the client's side, while we only ever apply.
fn is_patched_by_flux(live: &Object) -> bool {
    let mut managers = array(&live["metadata"]["managedFields"]).iter();
    managers.any(|entry| entry["manager"] == names::HELM && entry["operation"] == "Update")
}

/// The mark names no resource, so that a create carries on where one that was killed has left off.
pub(super) fn is_ours(live: &Object) -> bool {
    let mut managers = array(&live["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]));
    let is_installed_by_helm = managers.any(|manager| managers::is_helm(manager) && manager != names::HELM);
    // A change of `handed_to` renames the manager before it rewrites the mark.
    let is_applied = Deployer::ALL.iter().any(|deployer| owned::applied_by(live, deployer.field_manager()).is_some());
    Deployer::awaited_by(live).is_some() && is_applied && !is_installed_by_helm && !is_taken(live)
}

fn is_taken_by_another_kind(live: &Object) -> bool {
    let is_another = |awaited: Deployer| names::deployer_of(live, awaited.kind()).is_none();
    deployed::parents(live).next().is_some() && Deployer::awaited_by(live).is_some_and(is_another)
}

/// A prerequisite as its read-only attributes show it, by the key of each object.
pub struct Holdings {
    pub taken_over: BTreeMap<String, bool>,
    /// It has only the objects that we keep.
    pub digests: BTreeMap<String, String>,
    pub others: Vec<Id>,
}

impl Holdings {
    pub fn of(record: &Record) -> Self {
        let entries = keyed(record.objects.iter().map(|entry| (entry.id().clone(), entry)));
        let digest = |entry: &Entry| match entry.seen {
            _ if entry.is_handed_over || entry.is_others => None,
            Seen::Missing => None,
            Seen::Drifted => Some("drifted".to_owned()),
            Seen::Applied if prerequisite::is_made_once(entry.id()) => Some(MADE_ONCE.to_owned()),
            Seen::Applied => Some(entry.digest.clone()),
        };
        Self {
            taken_over: entries.iter().map(|(key, entry)| (key.clone(), entry.is_handed_over)).collect(),
            digests: entries.iter().filter_map(|(key, entry)| Some((key.clone(), digest(entry)?))).collect(),
            others: record.objects.iter().filter(|entry| entry.is_others).map(|entry| entry.id().clone()).collect(),
        }
    }

    /// Gives what an apply will leave, if the cluster is as the last refresh found it.
    pub fn after(prerequisite: &prerequisite::Prerequisite, record: &Record) -> Self {
        let mut record = with_entries_of(prerequisite, record);
        for (entry, declared) in record.objects.iter_mut().zip(prerequisite.declared.values()) {
            (entry.seen, entry.digest) = (Seen::Applied, digest_of(&declared.document));
        }
        Self::of(&record)
    }
}

/// Gives the record with one entry for each declared object. One whose document was dropped is only forgotten.
pub(super) fn with_entries_of(prerequisite: &prerequisite::Prerequisite, record: &Record) -> Record {
    let mut next = record.clone();
    next.objects.clear();
    for (id, prerequisite::Declared { document, .. }) in &prerequisite.declared {
        let unapplied = Entry::unapplied(document.object.reference(), document.role, Seen::Missing);
        next.put(record.entry(id).cloned().unwrap_or(Entry { is_pending: true, ..unapplied }));
    }
    next
}
