//! What a destroy deletes.
//!
//! [`destroy`] decides whether Flux is ours to remove at all, and [`teardown`] then gives every object its fate. An
//! object is deleted only if one of these holds:
//!
//! - `ownership` says that it is ours;
//! - it is one of Flux's controllers, which must stop whoever made them, or the account that one runs as;
//! - it is one of Flux's CRDs, which carry no mark, and no other Flux shares it. Its objects go with it.
//!
//! Two settings ask for more, and each has a planner of its own: `drain` has Flux delete what it deployed, and
//! `namespace` deletes the namespace of a `flux_bootstrap_git`.

use std::collections::BTreeSet;

use super::{Decision, Drain, Hazard, Refusal, Stopping, Workloads, drain, hazards, namespace, to_stop};
use crate::{
    cluster::Live,
    flux::{Options, names},
    installation::{
        Phase, Record, Spec, marks,
        observed::Observed,
        ownership::{self, Claim, Owner},
        record::Entry,
    },
    manifest::{Id, Role, kinds},
};

/// What the resource's arguments ask of a destroy.
#[derive(Clone, Copy)]
pub struct Removal {
    pub mode: OnDestroy,
    pub deletes_namespace: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnDestroy {
    Uninstall,
    KeepCrds,
    Drain,
    Forget,
}

pub enum Destroy {
    /// The resource is only removed from state.
    Nothing,
    Uninstall(Box<Uninstall>),
}

/// The parts of an uninstall, in the order in which they run.
pub struct Uninstall {
    /// This is the record with whatever only the inventory knew.
    pub record: Record,
    pub drain: Option<Drain>,
    pub extent: Extent,
    pub teardown: Teardown,
    pub namespace: Option<Live>,
}

/// How much of the installation a teardown removes.
pub enum Extent {
    Everything,
    AllButCrds,
    /// An update no longer asks for these objects. Every shard of these components stops too.
    Dropped {
        ids: BTreeSet<Id>,
        components: BTreeSet<&'static str>,
    },
}

/// The steps of a teardown. No other order both keeps the workloads and frees the namespaces.
#[derive(Default)]
pub struct Teardown {
    /// Step 0 deletes our own admission policies, so that they cannot refuse the rest.
    pub policies: Vec<Live>,
    /// Step 1 deletes the controllers, and waits for their pods.
    pub controllers: Stopping,
    /// Step 2 deletes their accounts, roles, Services, network policies and quota.
    pub rights: Vec<Live>,
    /// Step 3 removes Flux's finalizers from the objects of these CRDs.
    pub released: Vec<Live>,
    /// Where a neighbour watches every namespace, step 3 keeps to this one, which is ours.
    pub releases_only_in: Option<String>,
    /// Step 3 skips these namespaces, which are the neighbours' own.
    pub neighbours: BTreeSet<String>,
    /// Step 4 deletes these CRDs, and so their objects.
    pub crds: Vec<Live>,
    /// Step 5 deletes whatever else is ours.
    pub leftovers: Vec<Leftover>,
    /// The inventory goes last, so that it lists the rest until they are gone.
    pub inventory: Option<Live>,
    /// These are recorded or look like Flux's, but they are not ours and they stay.
    pub spared: Vec<Id>,
}

pub struct Leftover {
    pub live: Live,
    pub deletion: Deletion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    Plain,
    /// It is suspended first and has Flux's finalizer taken off, so that no running Flux deletes what it deployed.
    SparingWorkloads,
}

pub fn destroy(record: &Record, observed: &Observed, removal: Removal) -> Decision<Destroy> {
    if let Some(reason) = reason_to_do_nothing(record, observed, removal) {
        return Decision { hazards: vec![reason], steps: Ok(Destroy::Nothing) };
    }
    let mut hazards = Vec::new();
    let steps = uninstall(observed.recover(record), observed, removal, &mut hazards);
    Decision { hazards, steps: steps.map(|uninstall| Destroy::Uninstall(uninstall.into())) }
}

fn reason_to_do_nothing(record: &Record, observed: &Observed, removal: Removal) -> Option<Hazard> {
    let namespace = record.namespace.clone();
    if record.is_blank() {
        return Some(Hazard::Unrecognised { namespace });
    }
    if record.cluster != observed.cluster {
        return Some(Hazard::OnAnotherCluster);
    }
    if removal.mode == OnDestroy::Forget {
        return Some(Hazard::Forgets { namespace, in_namespace: hazards::counts(observed.flux_crds(), observed) });
    }
    match ownership::claim(observed, record) {
        Claim::Ours | Claim::Nobody => None,
        claim => Some(Hazard::LeftAlone { namespace, to: claim }),
    }
}

fn uninstall(
    record: Record,
    observed: &Observed,
    removal: Removal,
    hazards: &mut Vec<Hazard>,
) -> Result<Uninstall, Refusal> {
    let workloads = fate_of_workloads(&record, removal);
    let extent = if removal.mode == OnDestroy::KeepCrds { Extent::AllButCrds } else { Extent::Everything };
    let teardown = teardown(&record, observed, &extent);
    hazards.extend(hazards::of_uninstall(&teardown, observed, removal, workloads));

    let mut uninstall = Uninstall { record, drain: None, extent, teardown, namespace: None };
    // A destroy that is run again after its drain has finished may find the controllers gone.
    let has_drained = uninstall.record.drain.is_drained && observed.controllers().next().is_none();
    if workloads == Workloads::AreDrained && !has_drained {
        let drain = drain(&uninstall.record, observed)?;
        hazards.extend(drain.hazards(observed));
        uninstall.drain = Some(drain);
    }
    // The namespace of a failed create may be older than it.
    if removal.deletes_namespace && uninstall.record.phase != Phase::Creating {
        uninstall.namespace = namespace::to_delete(&uninstall.teardown, &uninstall.record, observed, hazards)?;
    }
    Ok(uninstall)
}

fn fate_of_workloads(record: &Record, removal: Removal) -> Workloads {
    // Terraform destroys what a failed create leaves, though nobody has asked for anything to go. State that has lost
    // its private part may be of such a create. And a replacement is meant to bring Flux back.
    let is_in_doubt = record.phase == Phase::Creating || record.was_recognised || record.foresight.is_replaced;
    match removal.mode {
        OnDestroy::Drain if is_in_doubt => Workloads::StayDespiteDrain,
        OnDestroy::Drain => Workloads::AreDrained,
        _ => Workloads::Stay,
    }
}

pub fn teardown(record: &Record, observed: &Observed, extent: &Extent) -> Teardown {
    let watch_everywhere = |controllers| Options::infer(controllers).is_none_or(|(it, _)| it.watch_all_namespaces);
    let mut plan = Teardown {
        controllers: to_stop(observed.objects.values(), record, extent, &BTreeSet::new()),
        neighbours: observed.neighbours.keys().cloned().collect(),
        releases_only_in: observed.neighbours.values().any(watch_everywhere).then(|| record.namespace.clone()),
        ..Teardown::default()
    };
    plan.released = observed.flux_crds().filter(|crd| extent.covers(crd, record)).cloned().collect();
    if plan.neighbours.is_empty() && !matches!(extent, Extent::AllButCrds) {
        plan.crds = plan.released.clone();
    }
    for live in observed.objects.values().filter(|live| extent.covers(live, record)) {
        match fate(live, &plan, record, observed, extent) {
            Fate::Unaffected => {}
            Fate::Spared => plan.spared.push(live.id()),
            Fate::Policy => plan.policies.push(live.clone()),
            Fate::Right => plan.rights.push(live.clone()),
            Fate::Leftover(deletion) => plan.leftovers.push(Leftover { live: live.clone(), deletion }),
            Fate::Inventory => plan.inventory = Some(live.clone()),
        }
    }
    plan
}

enum Fate {
    /// It has nothing to do with this teardown, or steps 1 and 4 already see to it.
    Unaffected,
    Spared,
    Policy,
    Right,
    Leftover(Deletion),
    Inventory,
}

fn fate(live: &Live, plan: &Teardown, record: &Record, observed: &Observed, extent: &Extent) -> Fate {
    let (id, role) = (live.id(), record.entry_of(live).map(|entry| entry.role));
    let goes_with_its_crd = plan.crds.iter().any(|crd| crd.name() == live.resource.to_string());
    if id.is(kinds::NAMESPACE) || names::is_flux_crd(&id) || goes_with_its_crd || plan.controllers.includes(live) {
        return Fate::Unaffected;
    }
    if observed.inventory_secret().is_some_and(|inventory| inventory.id() == id) {
        let is_ours = marks::owner(live).is_some_and(|mark| record.has_mark(mark));
        return if is_ours { Fate::Inventory } else { Fate::Unaffected };
    }

    let owner = ownership::owner_of(live, record);
    if owner != Owner::Us {
        let looks_like_fluxs = observed.looks_like_support(live);
        if looks_like_fluxs && plan.controllers.run_as(live) {
            return Fate::Right;
        }
        let might_be_missed = owner != Owner::Shared && (role.is_some() || looks_like_fluxs);
        return if might_be_missed { Fate::Spared } else { Fate::Unaffected };
    }

    // Dropping a HelmRelease from `manifests` means that it should be uninstalled, and the plan has said so.
    let is_dropped_from_manifests = matches!(extent, Extent::Dropped { .. }) && role == Some(Role::Extra);
    if kinds::is_admission_policy(&id) {
        Fate::Policy
    } else if kinds::is_support(&id) && role == Some(Role::Flux) {
        Fate::Right
    } else if names::is_flux_group(&id.group) && !is_dropped_from_manifests {
        Fate::Leftover(Deletion::SparingWorkloads)
    } else {
        Fate::Leftover(Deletion::Plain)
    }
}

impl Teardown {
    /// Gives every object that the teardown itself deletes.
    pub fn deleted(&self) -> impl Iterator<Item = &Live> {
        let leftovers = self.leftovers.iter().map(|leftover| &leftover.live);
        let first = self.policies.iter().chain(self.controllers.all()).chain(&self.rights);
        first.chain(&self.crds).chain(leftovers).chain(&self.inventory)
    }
}

impl Extent {
    pub(super) fn dropped(entries: &[&Entry], spec: &Spec) -> Self {
        let is_dropped = |component: &str| entries.iter().any(|it| it.is_controller() && it.id().name == component);
        Self::Dropped {
            ids: entries.iter().map(|entry| entry.id().clone()).collect(),
            components: names::COMPONENTS.into_iter().filter(|it| is_dropped(it) && !spec.runs(it)).collect(),
        }
    }

    pub(super) fn covers(&self, live: &Live, record: &Record) -> bool {
        match self {
            Self::Everything | Self::AllButCrds => true,
            Self::Dropped { ids, .. } => record.entry_of(live).is_some_and(|entry| ids.contains(entry.id())),
        }
    }
}
