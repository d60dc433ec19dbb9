//! What a destroy deletes.
//!
//! If the Flux on this cluster is still ours, a destroy deletes these, and nothing else:
//!
//! - Flux's controllers in our namespace, whoever made them, with their ReplicaSets, pods and accounts;
//! - Flux's CRDs, and so every Flux object, unless `keep_crds` is set or another Flux shares them;
//! - every object that is ours, which is one that has our mark or that an import recorded, unless `spare` keeps it;
//! - with `on_destroy = "drain"`, what Flux deployed, less what `drain` finds must stay;
//! - for `flux_bootstrap_git`, its namespace, if `namespace_deletion` finds nothing against that.
//!
//! [`destroy`] decides which of those apply, and [`fate`] judges one object. An update removes what it no longer asks
//! for by the same [`teardown`], with a smaller [`Extent`].

use super::{
    Decision, Drain, Extent, Hazard, NamespaceDeletion, OnNamespace, Refusal, Spared, Stopping, Workloads, controllers,
    drain, hazards, namespace_deletion, spare,
};
use crate::{
    cluster::Live,
    flux::{Options, names},
    installation::{
        Record, marks,
        observed::Observed,
        ownership::{self, Claim, Owner},
    },
    manifest::{Id, Object, Role, kinds},
};

/// What the resource's arguments ask of a destroy.
#[derive(Clone, Copy)]
pub struct Removal {
    pub mode: OnDestroy,
    pub namespace: OnNamespace,
    pub is_protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDestroy {
    Uninstall,
    KeepCrds,
    Drain,
    Forget,
}

pub enum Destroy {
    /// The resource is only removed from state, because `forget` says so or because this Flux is not ours.
    Nothing,
    Uninstall(Box<Uninstall>),
}

/// The parts of an uninstall, in the order in which they run.
pub struct Uninstall {
    /// This is the record with whatever only the inventory on the cluster knew.
    pub record: Record,
    pub drain: Option<Drain>,
    pub extent: Extent,
    pub teardown: Teardown,
    pub namespace: Option<NamespaceDeletion>,
}

/// The steps of a teardown. No other order both keeps the workloads and frees the namespaces.
#[derive(Default)]
pub struct Teardown {
    /// Step 0 deletes our own admission policies, so that they cannot refuse the rest.
    pub policies: Vec<Live>,
    /// Step 1 deletes the controllers, and waits for their pods.
    pub controllers: Stopping,
    /// Step 2 deletes their accounts, roles, Services, network policies and quota, and the Namespace's guard.
    pub rights: Vec<Live>,
    /// Step 3 takes Flux's finalizers off its objects.
    pub finalizers: Finalizers,
    /// Step 4 deletes these CRDs, and so all their objects.
    pub crds: Vec<Live>,
    /// Step 5 deletes whatever else is ours.
    pub leftovers: Vec<Leftover>,
    /// The inventory is deleted last, so that it lists the rest until they are gone.
    pub inventory: Option<Live>,
    /// These stay, with a warning: they are recorded or look like Flux's, but are not ours.
    pub not_ours: Vec<Id>,
    /// These are ours, and stay all the same.
    pub spared: Vec<(Id, Spared)>,
}

/// The objects that lose Flux's finalizers. A neighbour, which is a Flux in another namespace, keeps its own.
#[derive(Default)]
pub struct Finalizers {
    pub of_crds: Vec<Live>,
    /// Where a neighbour watches every namespace, only the objects in this one, which is ours, lose them.
    pub only_in: Option<String>,
    /// These are the neighbours' own namespaces.
    pub never_in: Vec<String>,
}

pub struct Leftover {
    pub live: Live,
    pub deletion: Deletion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    Plain,
    /// It is suspended first and has Flux's finalizer taken off, so that no running Flux deletes what it deployed.
    WithoutItsWorkloads,
}

pub fn destroy(record: &Record, observed: &Observed, removal: Removal) -> Decision<Destroy> {
    if let Some(reason) = reason_to_do_nothing(record, observed, removal) {
        return Decision { hazards: vec![reason], steps: Ok(Destroy::Nothing) };
    }
    let mut hazards = Vec::new();
    let steps = check_unprotected(record, removal)
        .and_then(|()| uninstall(observed.recover(record), observed, removal, &mut hazards));
    Decision { hazards, steps: steps.map(|uninstall| Destroy::Uninstall(uninstall.into())) }
}

/// What a failed create has left is exempt, since no apply could turn its protection off.
pub fn check_unprotected(record: &Record, removal: Removal) -> Result<(), Refusal> {
    if removal.is_protected && removal.mode != OnDestroy::Forget && !record.is_failed_create() {
        return Err(Refusal::ProtectedFromUninstall { namespace: record.namespace.clone() });
    }
    Ok(())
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
    let extent = if removal.mode == OnDestroy::KeepCrds { Extent::AllButCrds } else { Extent::Everything };
    let teardown = teardown(&record, observed, &extent);
    let workloads = fate_of_workloads(&record, removal);
    hazards.extend(hazards::of_uninstall(&teardown, observed, removal, workloads));

    // A destroy that is run again may find that the first one drained everything and then stopped the controllers.
    let is_past_the_drain = record.drain.is_drained && observed.controllers().next().is_none();
    let mut draining = None;
    if workloads == Workloads::AreDrained && !is_past_the_drain {
        let drain = drain(&record, observed)?;
        hazards.extend(drain.hazards(observed));
        draining = Some(drain);
    }

    let mut namespace = None;
    if removal.namespace != OnNamespace::Keep && record.may_be_failed_create() {
        hazards.push(Hazard::KeepsNamespaceAndFiles(record.namespace.clone()));
    } else if removal.namespace != OnNamespace::Keep {
        namespace = namespace_deletion::to_delete(removal.namespace, &teardown, observed, hazards)?;
    }
    Ok(Uninstall { record, drain: draining, extent, teardown, namespace })
}

pub fn fate_of_workloads(record: &Record, removal: Removal) -> Workloads {
    if removal.mode != OnDestroy::Drain {
        Workloads::Stay
    } else if record.may_be_failed_create() || record.foresight.is_replaced {
        // Terraform destroys these two in order to install Flux again in the same place, and not to be rid of it.
        Workloads::StayDespiteDrain
    } else {
        Workloads::AreDrained
    }
}

/// The candidates are `observed.objects`: all that is recorded, Flux's CRDs, the Deployments, ReplicaSets and pods of
/// our namespace, and the accounts, roles and the like that have Flux's label or our mark.
pub fn teardown(record: &Record, observed: &Observed, extent: &Extent) -> Teardown {
    let controllers = controllers::at_first_look(observed, record, extent);
    // An update stops no controller that it does not know of, so it must leave that one its CRD and its finalizers.
    let is_released = |crd: &&Live| extent.covers(crd, record) && !controllers.leaves_pruner_of(crd, observed);
    let flux_crds: Vec<_> = observed.flux_crds().filter(is_released).cloned().collect();
    let crds_stay = matches!(extent, Extent::AllButCrds) || !observed.neighbours.is_empty();
    let mut plan = Teardown {
        controllers,
        crds: if crds_stay { Vec::new() } else { flux_crds.clone() },
        finalizers: Finalizers {
            of_crds: flux_crds,
            only_in: observed.neighbours.values().any(|it| may_watch_everywhere(it)).then(|| record.namespace.clone()),
            never_in: observed.neighbours.keys().cloned().collect(),
        },
        ..Teardown::default()
    };
    for live in observed.objects.values().filter(|live| extent.covers(live, record)) {
        match fate(live, &plan, record, observed, extent) {
            Fate::Stays | Fate::GoesInStep1Or4 => {}
            Fate::StaysWithWarning => plan.not_ours.push(live.id()),
            Fate::IsSpared(reason) => plan.spared.push((live.id(), reason)),
            Fate::GoesInStep0 => plan.policies.push(live.clone()),
            Fate::GoesInStep2 => plan.rights.push(live.clone()),
            Fate::GoesInStep5(deletion) => plan.leftovers.push(Leftover { live: live.clone(), deletion }),
            Fate::GoesLast => plan.inventory = Some(live.clone()),
        }
    }
    spare::crds_in_use(&mut plan, observed);
    plan
}

enum Fate {
    Stays,
    StaysWithWarning,
    IsSpared(Spared),
    GoesInStep0,
    /// It is a controller, a CRD, or an object of such a CRD. [`teardown`] has chosen those already.
    GoesInStep1Or4,
    GoesInStep2,
    GoesInStep5(Deletion),
    GoesLast,
}

fn fate(live: &Live, plan: &Teardown, record: &Record, observed: &Observed, extent: &Extent) -> Fate {
    let (id, role) = (live.id(), record.entry_of(live).map(|entry| entry.role));
    if plan.controllers.includes(live) || plan.crds.iter().any(|crd| crd.id() == id || live.is_defined_by(crd)) {
        return Fate::GoesInStep1Or4;
    }
    if id.is(kinds::NAMESPACE) || names::is_flux_crd(&id) {
        return Fate::Stays;
    }
    if observed.is_inventory(live) && marks::owner(live).is_some() {
        return Fate::GoesLast;
    }
    // The guard is needed for as long as a controller could prune the Namespace.
    let is_controllers_account = observed.looks_like_support(live) && plan.controllers.run_as(live);
    if is_controllers_account || observed.is_guard(live) {
        return Fate::GoesInStep2;
    }

    // Whatever else goes must be ours.
    match ownership::owner_of(live, record) {
        Owner::Us => {}
        Owner::Shared => return Fate::Stays,
        // It keeps the mark of a lost state, since nothing is written to what Flux has taken over.
        _ if record.entry_of(live).is_some_and(|entry| entry.is_handed_over) => {
            return Fate::IsSpared(Spared::DeployedByFlux);
        }
        Owner::OtherResource | Owner::Stranger => {
            let seems_ours = role.is_some() || observed.looks_like_support(live);
            return if seems_ours { Fate::StaysWithWarning } else { Fate::Stays };
        }
    }
    if let Some(reason) = role.and_then(|role| spare::reason(live, role, record, extent)) {
        Fate::IsSpared(reason)
    } else if kinds::is_admission_policy(&id) {
        Fate::GoesInStep0
    } else if kinds::is_support(&id) && role == Some(Role::Flux) {
        Fate::GoesInStep2
    } else if names::is_flux_group(&id.group) && !extent.is_meant_to_take_workloads(role) {
        Fate::GoesInStep5(Deletion::WithoutItsWorkloads)
    } else {
        Fate::GoesInStep5(Deletion::Plain)
    }
}

fn may_watch_everywhere(controllers: &[Object]) -> bool {
    match Options::infer(controllers) {
        Some((options, _)) => options.watch_all_namespaces,
        // Only its pods are left, so there is no telling.
        None => true,
    }
}

impl Teardown {
    /// Gives the objects for which the teardown sends a deletion. Those that go with a CRD are not among them.
    pub fn deleted(&self) -> impl Iterator<Item = &Live> {
        let leftovers = self.leftovers.iter().map(|leftover| &leftover.live);
        let first = self.policies.iter().chain(self.controllers.all()).chain(&self.rights);
        first.chain(&self.crds).chain(leftovers).chain(&self.inventory)
    }
}
