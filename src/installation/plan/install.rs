//! What a create or an update writes.

use std::collections::BTreeSet;

use super::{
    CrdChange, Decision, Extent, Hazard, Namespaces, Protection, Refusal, checks, drift, edits, hazards, moves,
    namespaces, protect, upgrade,
};
use crate::{
    cluster::{Address, FIELD_MANAGER, Live},
    flux::names,
    installation::{
        Phase, Record, Spec,
        inventory::Inventory,
        marks,
        observed::{DryRun, Observed},
        ownership::{self, Owner},
        record::{Entry, Seen},
    },
    manifest::{Document, Id, Object, Role, health, kinds, owned},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Create,
    Update,
}

/// The steps of an install, in the order in which they are taken.
pub struct Install<'a> {
    /// Each batch is annotated so that Flux does not prune it, one batch after the other.
    pub protections: Vec<Vec<Protection>>,
    /// These Kustomizations apply what we take over, and a sync of theirs may not have seen the annotations.
    pub former_appliers: Vec<Address>,
    pub namespaces: Namespaces,
    /// A destroy that did not finish has suspended these, and they are resumed.
    pub suspended: Vec<Live>,
    /// This is the inventory as it was seen. Once it has been replaced, so is the record.
    pub inventory: Option<Live>,
    pub record: Record,
    pub migrations: Vec<CrdChange<'a>>,
    /// The root Kustomization is suspended before the other writes, and applied only after them.
    pub held_root: Option<Write<'a>>,
    pub writes: Vec<Write<'a>>,
    /// These are already as they should be.
    pub current: Vec<(&'a Document, Live)>,
    /// A drain that did not finish has protected these from pruning. That ends once no deployer is still being deleted.
    pub protected: Vec<Live>,
    /// What is no longer asked for is removed, in the order of a destroy.
    pub dropped: Option<Extent>,
    /// Flux is asked to sync now, since the sync depends on something that is written.
    pub asks_for_sync: bool,
}

pub struct Write<'a> {
    pub document: &'a Document,
    pub address: Address,
    pub seen: Option<Live>,
    pub method: Method,
    /// The fields that were added by hand become ours first, so that the apply removes them.
    pub removes_additions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Apply,
    /// The fields of the object's earlier installer become ours first, so that the apply removes those it lacks.
    TakeOver,
    /// The object is deleted first, because an immutable field changes.
    Recreate,
}

/// All that the parts of this planner decide from.
pub(super) struct Situation<'a, 'b> {
    pub spec: &'a Spec,
    pub record: &'b Record,
    pub observed: &'b Observed,
    pub action: Action,
    /// The inventory on the cluster lists these objects, whoever wrote it.
    in_inventory: BTreeSet<Id>,
}

pub fn install<'a>(spec: &'a Spec, record: &Record, observed: &Observed, action: Action) -> Decision<Install<'a>> {
    let leaves_a_cluster = action == Action::Update && !record.is_blank() && record.cluster != observed.cluster;
    // The same apply may have replaced the cluster. On another cluster nothing is ours, so this is a create there.
    let (record, action) = if action == Action::Update && record.cluster == observed.cluster {
        (without_handed_on(spec, observed.recover(record), observed), Action::Update)
    } else {
        let mut emptied = record.emptied();
        emptied.is_moving = leaves_a_cluster;
        (emptied, Action::Create)
    };
    let listed = observed.inventory_secret().map(|secret| Inventory::in_secret(secret).objects).unwrap_or_default();
    let in_inventory = listed.iter().filter_map(|item| Some(observed.live(&item.reference.id)?.id())).collect();
    let situation = Situation { spec, record: &record, observed, action, in_inventory };
    let mut hazards = hazards::of_install(&situation);
    hazards.extend((leaves_a_cluster && spec.is_in_git).then_some(Hazard::OtherClusterSyncsFiles));
    if spec.is_protected && hazards.iter().any(Hazard::deletes_workloads) {
        let (losses, others) = hazards.into_iter().partition(Hazard::deletes_workloads);
        return Decision { hazards: others, steps: Err(Refusal::ProtectedFrom(losses)) };
    }
    Decision { hazards, steps: checks::check(&situation).map(|()| situation.steps()) }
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

impl<'a> Situation<'a, '_> {
    pub(super) fn live_of(&self, document: &Document) -> Option<&Live> {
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
            Role::Extra => was_ours && !self.spec.is_in_git && !self.comes_from_an_override(live),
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
        if !next["type"].is_null() && drift::secret_type(next) != drift::secret_type(live) {
            return Some("The type of a Secret is immutable.");
        }
        let loses_type = next["type"].is_null() && drift::secret_type(live) != "Opaque" && is_ours(live, &["f:type"]);
        let is_frozen = live["immutable"] == true
            && (!drift::holds(live, next) || (next["immutable"] != true && is_ours(live, &["f:immutable"])));
        (loses_type || is_frozen).then_some("The Secret, or its type, is immutable.")
    }

    /// Whether an earlier apply suspended the root, and stopped before it could resume it.
    pub(super) fn is_still_held(&self) -> bool {
        let Some((root, live)) = self.spec.root().and_then(|root| Some((root, self.live_of(root)?))) else {
            return false;
        };
        live["spec"]["suspend"] == true
            && is_ours(live, &["f:spec", "f:suspend"])
            && root.object["spec"]["suspend"] != true
    }

    fn steps(&self) -> Install<'a> {
        let (mut writes, mut current) = (Vec::new(), Vec::new());
        for document in self.documents() {
            match self.live_of(document) {
                Some(live) if self.needs_no_write(document, live) => current.push((document, live.clone())),
                _ => writes.extend(self.write(document)),
            }
        }
        let asks_for_sync = self.record.phase != Phase::Complete || writes.iter().any(|it| affects_sync(it.document));
        let held_root = self.spec.root().filter(|_| self.must_hold_root()).and_then(|root| self.write(root));
        if let Some(held) = &held_root {
            let id = held.document.object.id();
            writes.retain(|write| write.document.object.id() != id);
            current.retain(|(document, _)| document.object.id() != id);
        }
        let mut migrations = upgrade::crd_changes(self.spec, self.record, self.observed);
        migrations.retain(CrdChange::needs_migration);
        let dropped: Vec<_> = self.dropped().collect();
        let protections = protect::of_install(self);
        let altered = self.altered_after(&protections);
        let (protected, suspended) = altered.into_iter().partition(|live| marks::is_protected_by_us(live));
        Install {
            protections,
            former_appliers: protect::former_appliers(self),
            namespaces: namespaces::of_install(self),
            suspended,
            protected,
            inventory: self.observed.inventory_secret().cloned(),
            record: self.next_record(),
            migrations,
            held_root,
            writes,
            current,
            dropped: (!dropped.is_empty()).then(|| Extent::dropped(&dropped, self.spec)),
            asks_for_sync,
        }
    }

    /// Gives what a destroy that did not finish has changed. A protection that the install needs too is not undone.
    fn altered_after(&self, protections: &[Vec<Protection>]) -> Vec<Live> {
        let mut altered: Vec<_> =
            self.observed.objects.values().filter(|it| marks::undo(it).is_some()).cloned().collect();
        for live in &mut altered {
            if let Some(protection) = protections.iter().flatten().find(|it| it.live.id() == live.id()) {
                json_patch::merge(&mut live.object, &protection.patch());
            }
        }
        altered.retain(|live| marks::undo(live).is_some());
        altered
    }

    fn removes_additions(&self, live: &Object) -> bool {
        self.spec.is_strict && !edits::added_by_hand(live).is_empty()
    }

    pub(super) fn needs_no_write(&self, document: &Document, live: &Object) -> bool {
        (drift::is_current(document, live, self.record) && !self.removes_additions(live))
            || upgrade::is_kept_by_neighbour(&document.object, live, self.observed)
    }

    /// Gives nothing for an unknown kind, which the checks have refused.
    fn write(&self, document: &'a Document) -> Option<Write<'a>> {
        let address = self.observed.addresses.get(&document.object.id())?.clone();
        let seen = self.live_of(document);
        let method = if self.immutable_field(document).is_some() {
            Method::Recreate
        } else if seen
            .is_some_and(|live| self.is_adopted(live) || protect::is_taken_from_git(live, self.spec, self.record))
        {
            Method::TakeOver
        } else {
            Method::Apply
        };
        let removes_additions = seen.is_some_and(|live| self.removes_additions(live));
        Some(Write { document, address, seen: seen.cloned(), method, removes_additions })
    }

    pub(super) fn is_adopted(&self, live: &Object) -> bool {
        let is_imported = self.record.entry_of(live).is_some_and(Entry::is_imported);
        (self.spec.adopt || is_imported) && ownership::has_other_installer(live)
    }

    /// If a new source were applied together with a new path or `prune`, Flux could act on one without the other, and
    /// prune by that. And a Flux that manages itself would undo an upgrade or a move from the commit that it last
    /// fetched.
    fn must_hold_root(&self) -> bool {
        let Some((source, root)) = self.spec.source().zip(self.spec.root()) else { return false };
        let differs = |document: &Document, fields: &[&str]| {
            let live = self.live_of(document);
            live.is_some_and(|live| fields.iter().any(|field| live["spec"][field] != document.object["spec"][field]))
        };
        let content = ["url", "ref", "endpoint", "bucketName", "sparseCheckout", "ignore"];
        let source_moves = differs(source, &content) || moves::may_move(root, self);
        let both_move = source_moves && differs(root, &["path", "prune"]);

        let is_new = |document: &Document| self.record.unchanged_entry(document).is_none();
        let flux_changes = self.spec.objects.documents().any(|it| it.role == Role::Flux && is_new(it))
            || self.dropped().any(|entry| entry.role == Role::Flux);
        let outdates_git = flux_changes || source_moves || is_new(source) || differs(root, &["path"]);
        let is_running = |document| self.live_of(document).is_some_and(|live| live["spec"]["suspend"] != true);
        // The root is resumed once its source has answered, which a suspended source never does.
        let source_answers = is_running(source) && !health::is_suspended(&source.object);
        let would_revert = self.spec.is_in_git && is_running(root) && source_answers && outdates_git;
        both_move || would_revert || self.is_still_held()
    }

    /// Each object is recorded before it is written, so that a write whose reply never comes is still cleaned up.
    fn next_record(&self) -> Record {
        let mut record = self.record.clone();
        record.cluster = self.observed.cluster.clone();
        record.version = self.spec.version.clone();
        record.is_in_git = self.spec.is_in_git;
        record.is_strict = self.spec.is_strict;
        record.drain.is_drained = false;
        record.was_recognised = false;
        record.phase = match self.action {
            Action::Create if self.has_flux_already() => Phase::TakingOver,
            Action::Create => Phase::Creating,
            // Until the objects carry our mark, only this phase says that they are ours.
            Action::Update if record.phase == Phase::Found => Phase::Found,
            Action::Update => Phase::Changing,
        };
        self.handed_over().for_each(|document| record.put_handed_over(document));
        for document in self.documents() {
            if record.entry(&document.object.id()).is_none() {
                let entry = Entry::unapplied(document.object.reference(), document.role, Seen::Missing);
                record.put(Entry { is_pending: true, ..entry });
            }
        }
        record
    }

    /// Whether undoing a failed create would take away something that was there before it.
    fn has_flux_already(&self) -> bool {
        let observed = self.observed;
        let has_unshared_crds = observed.flux_crds().next().is_some() && observed.neighbours.is_empty();
        // What a failed create has left to this one is no older than that create.
        let is_taken_over = |document: &Document| match (document.role, self.live_of(document)) {
            (Role::Flux, _) | (_, None) => false,
            (Role::Extra, Some(live)) => self.owner_of(live) != Owner::OtherResource,
            (Role::Sync | Role::Credential, Some(_)) => true,
        };
        let takes_over = self.documents().any(is_taken_over);
        observed.controllers().next().is_some() || has_unshared_crds || takes_over
    }

    pub(super) fn owner_of(&self, live: &Object) -> Owner {
        ownership::owner_of(live, self.record)
    }
}

fn affects_sync(document: &Document) -> bool {
    // The sync's status says nothing of a controller that has only just been started.
    let runs_sync = document.role == Role::Flux
        && document.object.is(kinds::DEPLOYMENT)
        && matches!(names::component_of(&document.object), Some(names::SOURCE | names::KUSTOMIZE));
    runs_sync || matches!(document.role, Role::Sync | Role::Credential) || names::is_flux_crd(&document.object.id())
}

/// Whether our last apply set the field at this path of `managedFields`.
pub(super) fn is_ours(live: &Object, path: &[&str]) -> bool {
    owned::applied_by(live, FIELD_MANAGER)
        .is_some_and(|fields| !path.iter().fold(fields, |it, step| &it[step]).is_null())
}
