//! All that a create or an update is decided from, and what follows from that for each document.

use std::collections::BTreeSet;

use super::{current, upgrade};
use crate::{
    cluster::{Address, Live},
    flux::names,
    installation::{
        intent::Intent,
        inventory::Inventory,
        managers::{self, is_ours},
        marks,
        observed::{DryRun, Observed},
        ownership::{self, Owner},
        record::{Entry, Record},
        spec::Spec,
    },
    manifest::{Document, Id, Object, Role, kinds},
};

pub struct Inputs<'a, 'b> {
    pub spec: &'a Spec,
    pub intent: Intent,
    /// This is the record as it holds on the observed cluster, with what only the inventory there knew.
    pub record: Record,
    pub observed: &'b Observed,
    /// These were the user's own objects in Git, and are no longer asked for.
    pub leaving_git: Vec<Id>,
    /// The inventory on the cluster lists these objects, whoever wrote it.
    in_inventory: BTreeSet<Id>,
}

/// Drops the entries whose objects are no longer asked for and yet must not be deleted.
fn without_handed_on(spec: &Spec, mut record: Record, observed: &Observed) -> Record {
    let asked_for: BTreeSet<_> = observed.addresses.values().map(Address::id).collect();
    let is_handed_on = |entry: &Entry| {
        // Writing out the namespace that a custom object was in anyway gives the same object a new ID.
        let is_renamed = observed.live(entry.id()).is_some_and(|live| asked_for.contains(&live.id()));
        let is_left = record.is_left_to_flux(entry) && spec.unknowns_about(entry.id(), entry.role).is_empty();
        is_left || spec.names_secret(entry.id()) || is_renamed
    };
    record.objects = record.objects.iter().filter(|it| spec.has(it.id()) || !is_handed_on(it)).cloned().collect();
    record
}

impl<'a, 'b> Inputs<'a, 'b> {
    pub fn new(spec: &'a Spec, intent: Intent, record: &Record, observed: &'b Observed) -> Self {
        let is_leaving = |entry: &&Entry| record.is_left_to_flux(entry) && !spec.has(entry.id());
        let leaving_git = record.objects.iter().filter(is_leaving).map(|entry| entry.id().clone()).collect();
        let record = if intent.starts_afresh() {
            record.emptied()
        } else {
            without_handed_on(spec, observed.recover(record), observed)
        };
        let listed = observed.inventory_secret().map(|secret| Inventory::in_secret(secret).objects).unwrap_or_default();
        let in_inventory = listed.iter().filter_map(|item| Some(observed.live(&item.reference.id)?.id())).collect();
        Self { spec, intent, record, observed, leaving_git, in_inventory }
    }

    pub(super) fn live_of(&self, document: &Document) -> Option<&'b Live> {
        self.observed.live(&document.object.id())
    }

    /// Gives the documents that are ours to apply.
    pub(super) fn documents(&self) -> impl Iterator<Item = &'a Document> {
        self.spec.objects.documents().filter(|document| !self.is_handed_over(document))
    }

    pub(super) fn handed_over(&self) -> impl Iterator<Item = &'a Document> {
        self.spec.objects.documents().filter(|document| self.is_handed_over(document))
    }

    /// Whether Flux has taken over an object that we, or an earlier resource in our place, have made for the user.
    fn is_handed_over(&self, document: &Document) -> bool {
        let Some(live) = self.live_of(document).filter(|live| ownership::is_deployed_by_flux(live)) else {
            return false;
        };
        let was_ours = match self.owner_of(live) {
            Owner::OtherResource => true,
            _ => marks::owner(live).is_some_and(|mark| self.record.has_mark(mark)) || self.was_applied(live),
        };
        match document.role {
            Role::Flux | Role::Sync => false,
            Role::Credential => was_ours,
            Role::Extra | Role::Prerequisite => was_ours && !self.spec.is_in_git && !self.comes_from_an_override(live),
        }
    }

    fn was_applied(&self, live: &Object) -> bool {
        self.record.entry_of(live).is_some_and(|entry| !entry.digest.is_empty())
    }

    /// `flux_bootstrap_git` marks the other objects of its override, and leaves them out of its inventory. One that
    /// moves from there to `manifests` is about to leave Git, so it is taken from Flux.
    fn comes_from_an_override(&self, live: &Object) -> bool {
        if marks::owner(live).is_none_or(|mark| mark == self.record.owner) {
            return self.record.is_in_git;
        }
        let inventory = self.observed.inventory_secret().filter(|secret| marks::owner(secret) == marks::owner(live));
        inventory.is_some() && !self.in_inventory.contains(&live.id())
    }

    pub(super) fn dropped(&self) -> impl Iterator<Item = &Entry> {
        self.record.objects.iter().filter(|entry| !self.spec.has(entry.id()))
    }

    pub(super) fn needed_namespaces(&self) -> BTreeSet<&'a str> {
        let mut needed = self.spec.objects.namespaces();
        needed.insert(&self.spec.namespace);
        needed
    }

    /// Says why a change cannot be made in place, if it cannot.
    pub(super) fn immutable_field(&self, document: &Document) -> Option<&str> {
        let (next, live) = (&document.object, self.live_of(document).filter(|live| !live.is_terminating())?);
        if !next.is(kinds::SECRET) {
            let Some(DryRun::MetImmutableField(error)) = self.observed.dry_runs.get(&next.id()) else { return None };
            return Some(error);
        }
        if !next["type"].is_null() && current::secret_type(next) != current::secret_type(live) {
            return Some("The type of a Secret is immutable.");
        }
        let loses_type = next["type"].is_null() && current::secret_type(live) != "Opaque" && is_ours(live, &["f:type"]);
        let is_frozen = live["immutable"] == true
            && (!current::holds(live, next) || (next["immutable"] != true && is_ours(live, &["f:immutable"])));
        (loses_type || is_frozen).then_some("The Secret, or its type, is immutable.")
    }

    /// Whether our own apply has suspended the root, which is not asked for now.
    pub(super) fn resumes_root(&self) -> bool {
        let Some((root, live)) = self.spec.root().and_then(|root| Some((root, self.live_of(root)?))) else {
            return false;
        };
        live["spec"]["suspend"] == true
            && is_ours(live, &["f:spec", "f:suspend"])
            && root.object["spec"]["suspend"] != true
    }

    pub(super) fn removes_additions(&self, live: &Object) -> bool {
        self.spec.is_strict && !managers::added_by_hand(live).is_empty()
    }

    pub(super) fn needs_no_write(&self, document: &Document, live: &Object) -> bool {
        (current::is_current(document, live, &self.record) && !self.removes_additions(live))
            || upgrade::is_kept_by_neighbour(&document.object, live, self.observed)
    }

    /// Whether the fields of the object's earlier installer become ours.
    pub(super) fn takes_over(&self, document: &Document, live: &Object) -> bool {
        let is_replaced = live.is_terminating() || self.immutable_field(document).is_some();
        !is_replaced && (self.is_adopted(live) || self.is_taken_from_git(live))
    }

    /// Whether Flux applies from Git an object that is to be ours alone. A mark does not show that one is ours already,
    /// since `flux_bootstrap_git` marks what it leaves to Flux too.
    pub(super) fn is_taken_from_git(&self, live: &Object) -> bool {
        let is_fluxs = self.spec.objects.get(&live.id()).is_some_and(|document| document.role.is_fluxs());
        let is_already_ours = marks::owner(live).is_some() && self.owner_of(live) == Owner::Us;
        !self.spec.is_in_git && names::kustomization_of(live).is_some() && (is_fluxs || !is_already_ours)
    }

    pub(super) fn is_adopted(&self, live: &Object) -> bool {
        (self.spec.adopt || self.is_imported(live)) && ownership::has_other_installer(live)
    }

    /// Whether an import has recorded the object, and no apply has written it since.
    pub(super) fn is_imported(&self, live: &Object) -> bool {
        self.record.entry_of(live).is_some_and(Entry::is_imported)
    }

    pub(super) fn owner_of(&self, live: &Object) -> Owner {
        ownership::owner_of(live, &self.record)
    }
}
