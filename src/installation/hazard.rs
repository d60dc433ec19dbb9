//! What a change would cost the user. `plan/loss` finds it, and `describe` puts it into words.

use std::collections::BTreeSet;

use super::{
    observed::{OthersFinalizer, Outdated},
    ownership::Claim,
};
use crate::{flux::Version, manifest::Id};

#[derive(Clone)]
pub enum Hazard {
    /// A Kustomization will prune whatever its new place lacks.
    SyncMoves {
        kustomization: Id,
        from: String,
        to: String,
    },
    /// A Kustomization's source is missing, so it is not known whether its new one is in the same place.
    SyncMayMove {
        kustomization: Id,
        to: String,
    },
    /// An earlier apply left the root suspended, perhaps half way through a move.
    HeldSyncResumes {
        at: String,
    },
    ObjectsGoWithCrds(Vec<Count>),
    DeletesWorkloads(Vec<Id>),
    DeletesSecrets(Vec<Id>),
    /// These are deleted and made again, and none of them runs anything of the user's.
    Recreates(Vec<Id>),
    /// These workloads of the user's are deleted and made again.
    RecreatesWorkloads(Vec<Id>),
    /// We may not make a dry run of the change to these, so it is not known whether they would be recreated.
    MayRecreate(Vec<Id>),
    /// A change to this field of each has Flux remove what it deployed, and deploy anew.
    Redeploys(Vec<(Id, &'static str)>),
    /// This many leave the ConfigMap of variables, whose readers then deploy without them.
    LosesVariables(usize),
    /// `strict_drift` removes this field of each, which someone added by hand.
    RemovesAdditions(Vec<(Id, String)>),
    /// Another installer has set this field of each, which is not declared and so goes when the object is taken over.
    StripsFields(Vec<(Id, String)>),
    /// A chart may still have these in an API version that the new release does not serve.
    MayBeGivenOldVersions(Vec<Outdated>),
    /// Another installer has this field of each otherwise, or not at all.
    ChangesFields(Vec<(Id, String)>),
    /// This field of each, which another installer has set and which guards the cluster, goes or changes.
    LosesSecuritySettings(Vec<(Id, String)>),
    /// Flux's namespace is being deleted, and these objects hold it with finalizers that are not Flux's.
    NamespaceStillHeld(Vec<(Id, Vec<String>)>),
    /// These are removed from the objects that go with Flux's CRDs, unless their owners do that in time.
    RemovesFinalizers(Vec<OthersFinalizer>),
    /// The override drops this many files and folders. Those, or its patches, take these objects out of Git.
    OverrideDrops {
        entries: usize,
        objects: Vec<Id>,
    },
    /// Someone else has put these into the files that a commit replaces. Unless those could be built, it is not known
    /// what they do.
    LosesSettings {
        settings: Vec<String>,
        is_built: bool,
    },
    /// The files that were to leave Git stay, since someone else's objects would go with them.
    KeepsFiles(Vec<String>),
    /// These arguments are unknown, and they decide whether something is lost.
    CannotTell(BTreeSet<String>),
    /// Another resource made the installation. It also made these objects, which are not asked for and stay.
    CarriesOn {
        namespace: String,
        left: Vec<Id>,
    },
    UndeclaredControllers(Vec<Id>),
    /// The resource moves to another cluster, and the Flux that it leaves goes on managing itself from Git.
    OtherClusterSyncsFiles,
    /// The cluster has this minor release of Kubernetes, which is older than this release of Flux supports.
    KubernetesTooOld {
        flux: Version,
        kubernetes_minor: u64,
    },

    Uninstalls {
        namespace: String,
        deletes_crds: bool,
        with_crds: Vec<Count>,
        own: Vec<Id>,
        workloads: Workloads,
    },
    KeepsCrds(Vec<Count>),
    /// Flux runs on, and these of its objects are in its namespace.
    Forgets {
        namespace: String,
        in_namespace: Vec<Count>,
    },
    SharesCrds {
        neighbours: Vec<String>,
    },
    /// These are recorded or look like Flux's, but are not ours.
    NotOurs(Vec<Id>),
    /// These are ours, and stay all the same.
    Spares(Vec<(Id, Spared)>),
    /// Flux has taken these over, so they are no longer written.
    HandedOver(Vec<Id>),
    Drains {
        deployers: Vec<Id>,
        objects: Vec<Id>,
    },
    DrainKeeps(Vec<(Id, Reason)>),
    /// Flux is uninstalled between these two.
    DrainOrder {
        waves: Vec<Vec<Id>>,
        last_waves: Vec<Vec<Id>>,
    },
    WillLeave(Vec<Billable>),
    HasLeft(Vec<Billable>),
    DeletesNamespace {
        namespace: String,
        contents: Vec<Id>,
        held: Vec<(Id, Vec<String>)>,
    },
    KeepsNamespace {
        namespace: String,
        obstacle: Obstacle,
    },
    /// The namespace and the files in Git stay, since this may be what a failed create or a move has left.
    KeepsNamespaceAndFiles(String),
    /// These resources could not be read, so the other hazards may be incomplete.
    Unreadable(Vec<String>),
    OnAnotherCluster,
    /// State has lost its private part, and no Flux with a mark of this provider is there.
    Unrecognised {
        namespace: String,
    },
    LeftAlone {
        namespace: String,
        to: Claim,
    },
    HasSuccessor {
        namespace: String,
    },
    /// These pods have outlived their deletion, and can no longer act.
    PodsLinger(Vec<Id>),
    /// This is why the inventory cannot be written.
    NoInventory(String),
    /// This part of the sync is suspended, so the apply does not wait for a sync.
    SyncIsSuspended(Id),

    TakenOver {
        namespace: String,
        by: Claim,
        is_in_git: bool,
    },
    Unhealthy(Vec<(Id, String)>),
    Overridden(Vec<Override>),

    /// Something else has made these objects of a prerequisite.
    LeftAsItIs(Vec<Id>),
    PresumedPruned(Vec<Id>),
    /// These were applied for one kind of deployer, and the other has taken them over.
    TakenByAnotherKind(Vec<Id>),
    NoNodes,
}

/// What an uninstall does with the workloads that Flux deployed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workloads {
    Stay,
    AreDrained,
    /// `on_destroy` says `drain`, but this destroy is not one that the user can have meant by that.
    StayDespiteDrain,
}

/// A field of someone else's that keeps ours from having their effect.
#[derive(Clone)]
pub struct Override {
    pub object: Id,
    pub field: String,
    pub managers: String,
}

#[derive(Clone)]
pub struct Count {
    pub kind: String,
    /// There is none where we may not list the kind.
    pub number: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    DeployedByFlux,
    /// It has Flux's or Helm's switch against pruning.
    Protected,
    /// It is a CRD, and would take along objects that the teardown does not delete.
    InUse,
    /// Flux is uninstalled only to be installed again, which is no reason to stop a workload.
    ForTheNextCreate,
    /// It is the HelmChart of a deleted release, in a namespace that a lockdown has closed to that release.
    OutOfReach,
}

/// Why an object stays in a drain.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Suspended,
    Protected,
    InstallsFlux,
    DeploysToAnotherCluster,
    /// It has `prune: false` or `deletionPolicy: Orphan`.
    DoesNotPrune,
    /// It is outside our namespace, where another Flux or none reconciles it.
    NotOursToReconcile,
    /// The teardown removes it, in its own order.
    PartOfFlux,
    /// This deployer has deployed it, and stays.
    Below(Id),
    /// Deleting it would delete this object, which stays.
    WouldTake(Id),
    /// It is a Namespace, which Kubernetes cannot empty while these APIs do not answer.
    WouldHang(String),
    /// Its deletion would reach objects of these resources, which cannot be read and so may be protected.
    MayTake(String),
    /// This deployer impersonates it or has its rights through it, and is still there when it would go.
    AccountOf(Id),
    /// This object stays, and cannot work or be released without it.
    NeededBy(Id),
    /// It is part of this release, which stays for another of its objects.
    Beside(Id),
    /// A drain that did not finish has protected it.
    KeptBefore,
    /// This object has to act before it can go, and cannot do so without it.
    Deadlock(Id),
    /// It is a Secret that is needed after Flux has gone, and only Flux would have deleted it.
    OutlastsFlux,
}

/// An object that may stand for something outside the cluster.
#[derive(Clone)]
pub struct Billable {
    pub id: Id,
    pub cost: Cost,
}

#[derive(Clone)]
pub enum Cost {
    LoadBalancer {
        addresses: Vec<String>,
    },
    Volume {
        handle: Option<String>,
        claim: Option<String>,
    },
    /// These are neither Flux's nor the control plane's.
    Finalizers(Vec<String>),
}

/// Why the namespace stays, though the arguments do not say `Keep`.
#[derive(Clone)]
pub enum Obstacle {
    /// It holds these, which nobody has asked to lose.
    Contents(Vec<Id>),
    /// It may hold objects of these resources, which we may not list.
    Unreadable(Vec<String>),
    /// A neighbour would answer the deletion of these by deleting their workloads.
    NeighboursObjects(Vec<Id>),
    /// Kubernetes cannot empty a namespace while these APIs do not answer.
    Unavailable(Vec<String>),
    /// These pods have outlived their deletion, as on a dead node, and the namespace would wait for them.
    LingeringPods(Vec<Id>),
}

impl Hazard {
    /// Whether a change with this hazard may delete what runs, holds data or guards those, so that `deletion_protection`
    /// refuses it.
    /// Every variant is named, so that a new one does not compile until it has been judged.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(super) fn deletes_workloads(&self) -> bool {
        match self {
            Self::SyncMoves { .. }
            | Self::SyncMayMove { .. }
            | Self::ObjectsGoWithCrds(_)
            | Self::DeletesWorkloads(_)
            | Self::RecreatesWorkloads(_)
            | Self::Redeploys(_)
            | Self::LosesVariables(_)
            | Self::OverrideDrops { .. }
            | Self::LosesSecuritySettings(_)
            | Self::Uninstalls { .. }
            | Self::Drains { .. }
            | Self::DeletesNamespace { .. } => true,
            Self::LosesSettings { is_built, .. } => !is_built,
            // The apply knows what the plan could not tell, and judges that.
            Self::MayRecreate(_) | Self::CannotTell(_) | Self::Unreadable(_) => false,
            // The apply that held the root was judged for its move, and only an apply can end the hold.
            Self::HeldSyncResumes { .. } => false,
            // These delete nothing that runs. A removed field that Flux would prune for is among `Redeploys`.
            Self::DeletesSecrets(_) | Self::Recreates(_) | Self::RemovesAdditions(_) | Self::StripsFields(_) => false,
            // The objects that have them are among those that go with a CRD.
            Self::RemovesFinalizers(_) => false,
            // These tell of what stays or of what was found.
            Self::CarriesOn { .. }
            | Self::UndeclaredControllers(_)
            | Self::OtherClusterSyncsFiles
            | Self::KubernetesTooOld { .. }
            | Self::MayBeGivenOldVersions(_)
            | Self::ChangesFields(_)
            | Self::NamespaceStillHeld(_)
            | Self::KeepsCrds(_)
            | Self::Forgets { .. }
            | Self::SharesCrds { .. }
            | Self::NotOurs(_)
            | Self::Spares(_)
            | Self::HandedOver(_)
            | Self::DrainKeeps(_)
            | Self::DrainOrder { .. }
            | Self::WillLeave(_)
            | Self::HasLeft(_)
            | Self::KeepsNamespace { .. }
            | Self::KeepsNamespaceAndFiles(_)
            | Self::OnAnotherCluster
            | Self::Unrecognised { .. }
            | Self::LeftAlone { .. }
            | Self::HasSuccessor { .. }
            | Self::KeepsFiles(_)
            | Self::PodsLinger(_)
            | Self::NoInventory(_)
            | Self::SyncIsSuspended(_)
            | Self::TakenOver { .. }
            | Self::Unhealthy(_)
            | Self::Overridden(_)
            | Self::LeftAsItIs(_)
            | Self::PresumedPruned(_)
            | Self::TakenByAnotherKind(_)
            | Self::NoNodes => false,
        }
    }
}

pub(super) fn unless_empty<T>(items: Vec<T>, hazard: fn(Vec<T>) -> Hazard) -> Option<Hazard> {
    (!items.is_empty()).then(|| hazard(items))
}
