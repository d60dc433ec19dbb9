//! The steps of a run, as data. The planner gives them in their order, and the interpreter takes them.

use std::{collections::BTreeSet, time::Duration};

use super::{
    edit::Edit, files::Files, goal::OnDestroy, hazard::Hazard, prerequisite::Prerequisite, record::Record, spec::Spec,
};
use crate::{
    cluster::{Address, FIELD_MANAGER, Live},
    git::Edits,
    manifest::{Document, Id, Object, Reference},
};

/// Where a step has a list, its items are done side by side.
pub(super) enum Step<'a> {
    /// Reads, and asks the planner. What that gives is taken before the steps that follow this one.
    Look(Look<'a>, Checkpoint<'a>),
    /// This completes the sentence "Timed out while …" for the steps that follow.
    Begin(&'static str),
    Tell(Vec<Hazard>),
    /// State gets this record, however the run ends.
    Record(Box<Record>),

    /// Waits until no other run is changing the installation or the cluster's CRDs, and keeps all others out.
    TakeTurn,
    /// Lets runs for other installations on the cluster go on, since ours has only its own left to write.
    ShareCluster,
    Rehearse(Box<Rehearsal>),
    /// Deletes our own admission policies, and puts them back if the rehearsal still fails without them.
    LiftPolicies(Box<Rehearsal>),

    /// If the branch has left the commit's base, nothing is pushed, and `if_moved` is taken.
    Commit {
        commit: Commit,
        if_moved: Vec<Step<'a>>,
    },
    CreateNamespaces(Vec<Object>),
    /// Applies the policy that guards the Namespace. If the cluster will not have it, `otherwise` is taken.
    Guard {
        policy: Vec<Put>,
        otherwise: Vec<Step<'a>>,
    },
    /// The run goes on, with a warning, if the cluster will not have the inventory.
    StoreInventory(Box<Put>),
    /// Stores every object of these CRDs in its storage version.
    Migrate(Vec<Object>),
    Apply(Vec<Write<'a>>),
    Patch(Vec<Patch>),
    /// Takes these objects out of the inventory of each Kustomization, so that Flux does not prune them.
    Unlist(Vec<(Live, Vec<Id>)>),
    /// Takes the HelmChart out of the status of a deleted HelmRelease, so that Flux does not try to delete it.
    ForgetChart(Address),
    RequestSync(Address),
    Delete(Vec<(Live, Deletion)>),
    /// The objects are streamed, so memory does not grow with their number.
    RemoveFinalizers(Finalizers),
    /// Deletes CRDs and waits for them. Of others' finalizers on their objects, only these are removed when overdue.
    DeleteCrds {
        crds: Vec<Live>,
        others_finalizers: BTreeSet<String>,
    },
    Await(Await),
}

/// What is read. All but the first three looks keep the rest of what was seen before.
pub(super) enum Look<'a> {
    /// This is all that an install depends on, in the cluster and in Git.
    ForInstall(&'a Spec),
    /// This is all that a removal depends on.
    ForRemoval(OnDestroy, Option<Scan>),
    /// These are its objects, whether Flux could have taken them over, and whether the cluster has nodes.
    ForPrerequisite(&'a Prerequisite),
    /// This is all that is recorded, all that may be part of Flux, and who else runs one.
    Installation,
    /// This is as `Installation`, less the user's objects of Kubernetes' own kinds and the counts of Flux's.
    Flux,
    /// These are the controllers, the neighbours, the operator, the inventory, and how many objects each CRD has.
    Surroundings(Option<Scan>),
    /// These are the Deployments, ReplicaSets and pods of our namespace.
    Workloads,
    /// These are read, and the inventory with them.
    Objects(Vec<Reference>),
    /// These are the objects that a drain has suspended or protected.
    Altered,
    Git(&'a Files),
    /// The planner goes on by the replies to our own writes.
    Nothing,
}

/// A look through every kind of object.
#[derive(Clone, Copy)]
pub(super) enum Scan {
    WhatFluxDeployed,
    Namespace,
}

/// Where in a run the planner is asked. `plan/steps/mod.rs` leads from each to its function.
pub(super) enum Checkpoint<'a> {
    Start,
    NamespacesDeparted(&'a Spec),
    HasTurn,
    BeforeCommit {
        files: &'a Files,
        attempt: u32,
    },

    Applied {
        spec: &'a Spec,
        asks_for_sync: bool,
    },
    BeforePruning,
    Pruned(&'a Spec),
    /// Flux applies these documents from Git too.
    Synced(Vec<&'a Document>),
    Installed,

    PrerequisiteApplied(&'a Prerequisite),
    AwaitingKinds {
        prerequisite: &'a Prerequisite,
        looks: u32,
    },
    PrerequisiteReady,

    BeforeWave {
        number: u32,
        stage: Stage,
    },
    /// It has what the wave deletes, as that was when it was planned. These HelmReleases are not to be uninstalled.
    BeforeDeletions {
        planned: Vec<Live>,
        left_installed: BTreeSet<Id>,
    },

    BeforeTeardown,
    Stopping {
        since: Duration,
    },
    RightsRevoked,
    Lingering {
        since: Duration,
    },
    /// These pods have not stopped.
    Lingered(Vec<Live>),
    BeforeFinalizers,
    /// The finalizers were removed with these neighbours in mind.
    BeforeCrds {
        neighbours: Vec<String>,
    },
    BeforeLeftovers,
    BeforeOwnCrds(Vec<Live>),
    Uninstalled(Option<&'a Files>),
    BeforeNamespace,
    /// The namespace was being deleted already.
    NamespaceReleased,
}

/// A drain has one part before Flux is uninstalled, and one after that for the nodes and the network.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    UnderFlux,
    AfterFlux,
}

pub(super) struct Commit {
    /// The edits were judged on this commit, and are made on no other.
    pub base: Option<String>,
    pub edits: Edits,
}

/// A server-side apply that holds only if the cluster still has what was seen there, or still has nothing.
pub(super) struct Put {
    pub address: Address,
    pub object: Object,
    pub seen: Option<Live>,
    pub manager: &'static str,
}

/// The apply of one document, which is then recorded.
pub(super) struct Write<'a> {
    pub document: &'a Document,
    pub preparations: Vec<Preparation>,
    pub put: Put,
    /// This undoes the preparations if the cluster refuses the object.
    pub if_refused: Option<Edit>,
    /// A write that only holds the root is not, so a run that dies after it leaves drift for the next to repair.
    pub is_recorded: bool,
}

pub(super) enum Preparation {
    AwaitGone(Live),
    /// The API server validates a new object before it finds its name taken. So a dry run of that comes first, and
    /// nothing is deleted unless its replacement is known to be valid.
    Replace(Live),
    Edit(Edit),
}

pub(super) struct Patch {
    pub target: Target,
    pub edit: Edit,
}

pub(super) enum Target {
    /// It is this very object, and not one that has taken its name since.
    Seen(Live),
    /// It is whatever is there by then.
    At(Address),
}

/// Each deletes only the very object that was seen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deletion {
    Sent,
    Awaited,
    /// Nothing is done if anything in the object has changed.
    SentIfUnchanged,
    /// A webhook may refuse it only until something else has gone, so it is sent again for a short time.
    Insisted,
}

/// The objects that lose Flux's finalizers. A neighbour, which is a Flux in another namespace, keeps its own.
#[derive(Clone, Default)]
pub(super) struct Finalizers {
    pub of_crds: Vec<Live>,
    /// Where a neighbour watches every namespace, only the objects in this one, which is ours, lose them.
    pub only_in: Option<String>,
    /// These are the neighbours' own namespaces.
    pub never_in: Vec<String>,
}

/// The writes of a removal, to be tried in dry runs. One that is refused half way would leave Flux stopped and its
/// finalizers on.
pub(super) struct Rehearsal {
    pub deleted: Vec<Live>,
    pub suspended: Vec<Live>,
    pub finalizers: Finalizers,
    /// The right to delete each of these is asked about too.
    pub named: Vec<Address>,
    /// These are our own, and go first, so their refusals do not count.
    pub policies: Vec<Live>,
}

pub(super) enum Await {
    /// The time passes. It has the pods, if any, that are being waited for.
    Pause(Duration, Vec<Address>),
    Gone(Vec<Live>),
    /// These deleted Namespaces get a short time to go.
    Departures(Vec<Live>),
    /// The cache's deleted claim gets a short time to go. A pod on a dead node holds it, which is not worth failing for.
    Cache(Live),
    Established(Vec<Address>),
    /// Each is given as last seen, and one that was ready then costs no request.
    Healthy(Vec<Live>),
    /// The object's controller has answered our request to sync, and has succeeded.
    Answer(Address),
    /// Any sync of these Kustomizations that is under way gets a short time to end.
    SyncsEnd(Vec<Address>),
    /// This is as `SyncsEnd`, for Kustomizations that we have suspended.
    LastSyncsEnd(Vec<Address>),
    /// These get a short time to go, after which the drain looks whether something else may be deleted by then.
    Releases(Vec<Release>),
    /// Those of these that have been deleted get a short time to go, so that Flux can make them again.
    Deletions(Vec<Reference>),
    /// These deployers are gone, or else were never deleted.
    Deployers(Vec<Id>),
}

/// An object that is on its way out.
pub struct Release {
    pub live: Live,
    /// One of these workloads has to act for it to go.
    pub operators: Vec<Id>,
}

impl Put {
    /// It is made by our own field manager.
    pub(super) fn new(address: Address, object: Object, seen: Option<Live>) -> Self {
        Self { address, object, seen, manager: FIELD_MANAGER }
    }
}

impl Patch {
    pub(super) fn of(live: &Live, edit: Edit) -> Self {
        Self { target: Target::Seen(live.clone()), edit }
    }

    pub(super) fn at(address: Address, edit: Edit) -> Self {
        Self { target: Target::At(address), edit }
    }
}

impl Step<'_> {
    pub(super) fn patch<'l>(objects: impl IntoIterator<Item = &'l Live>, edit: &Edit) -> Self {
        Self::Patch(objects.into_iter().map(|live| Patch::of(live, edit.clone())).collect())
    }

    pub(super) fn delete(objects: impl IntoIterator<Item = Live>, how: Deletion) -> Self {
        let is_due = |live: &Live| how != Deletion::Sent || !live.is_terminating();
        Self::Delete(objects.into_iter().filter(is_due).map(|live| (live, how)).collect())
    }
}
