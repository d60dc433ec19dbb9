//! The reasons for which a run is refused, or stops at a later look. `describe` puts them into words.

use super::{
    hazard::{Billable, Hazard},
    observed::Outdated,
    ownership::Claim,
};
use crate::{
    flux::Version,
    manifest::{Id, Object, Origin, Reference},
};

/// The hazards hold even where the outcome is a refusal, since that may be gone by the time of the apply.
pub struct Decision<T> {
    pub hazards: Vec<Hazard>,
    pub outcome: Result<T, Refusal>,
}

pub enum Refusal {
    Operator {
        is_in_git: bool,
    },
    TakenOver {
        namespace: String,
        is_in_git: bool,
    },
    InstalledByOtherTool {
        namespace: String,
    },
    NamespaceTerminating(Object),
    NamespaceMissing(String),
    UnknownKind {
        reference: Reference,
        origin: Origin,
    },
    ForeignSecret {
        id: Id,
        origin: Origin,
    },
    ForeignObject {
        id: Id,
        origin: Origin,
    },
    /// Flux has taken the object over between our look at it and our write.
    HandedOverMeanwhile(Id),
    /// An empty text, as of a variable that was never set, would take the place of one of this Secret's values.
    EmptiesSecret(Id),
    /// The sync's source would accept an artifact that anyone at all has signed.
    TrustsAnySigner(Id),
    /// The CRD would be deleted under its running controller.
    CrdWithoutItsController {
        crd: &'static str,
        component: &'static str,
    },
    /// A create would move a sync that has deployed something.
    SyncsElsewhere {
        from: String,
        to: String,
    },
    /// A create would change this field of the source, and so perhaps leave out files that a sync has deployed.
    SyncsMore {
        field: &'static str,
    },
    SecretMissing {
        attribute: &'static str,
        id: Id,
    },
    /// Any one of these sets of keys would do.
    SecretLacksKeys {
        attribute: &'static str,
        id: Id,
        choices: Vec<Vec<&'static str>>,
    },
    /// Objects are stored in versions that the new release lacks. The minor release to pass through may be known.
    SkipsRelease {
        stranded: Vec<StoredAs>,
        through: Option<u64>,
    },
    /// The controllers are paused, and this object's change or removal needs them.
    NeedsControllers(Id),
    /// Each would fail the whole sync that it is part of.
    StillGivenOldVersions(Vec<Outdated>),
    DowngradeStrands(Vec<StoredAs>),
    DowngradeDropsFields(Vec<(Id, String)>),
    /// The object would have to be recreated, which could lose data or an address.
    Immutable {
        id: Id,
        error: String,
    },
    ProtectedFromUninstall {
        namespace: String,
    },
    /// Each of these would cost workloads.
    ProtectedFrom(Vec<Hazard>),
    CannotDrainWithout(&'static str),
    /// `fail_on_leftovers` is set, and these load balancers and volumes stay, or their resources cannot be read.
    Leftovers {
        left: Vec<Billable>,
        unread: Vec<String>,
        has_begun: bool,
    },
    /// These objects' finalizers may belong to one of these workloads, which would go first.
    NamespaceWouldHang {
        namespace: String,
        held: Vec<(Id, Vec<String>)>,
        workloads: Vec<Id>,
    },
    /// A `flux_wait` exports this key to an object that declares it too.
    KeyIsExported {
        id: Id,
        key: String,
    },
    /// Someone else has put these into the files that a commit would replace. Each names a file, and its object.
    PrunesOthersObjects(Vec<String>),
    /// Someone else has set this field of each in those files, and it decides what Flux deploys or prunes.
    DropsOthersFields(Vec<(Id, &'static str)>),
    /// A HelmRelease of this Flux fails on an object that no release has made.
    HelmTakesNothingOver(Version),
    /// Something else has made or taken an object of a prerequisite between our look at it and our write.
    ChangedHands(Id),

    /// A later look shows these losses, of which the first did not tell.
    Unannounced(Vec<Loss>),
    TakenOverMeanwhile {
        namespace: String,
        by: Claim,
    },
    /// The objects were built from these files, which have changed in Git since.
    InputsChanged(Vec<String>),
    /// The branch has moved under this many attempts to push.
    BranchKeepsMoving(u32),
    ControllersKeepComingBack {
        namespace: String,
    },
    CannotStop {
        pod: Id,
        account: Id,
    },
}

/// One thing that a hazard says will be lost.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Object(Id),
    /// Flux may prune what it has deployed through this object.
    DeployedBy(Id),
    ObjectsOfKind(String),
    /// Flux's CRDs go, and with them whatever objects they have by then.
    FluxObjects,
    Field(Id, String),
    Finalizer(String),
    Variables,
    /// The override no longer lists some files.
    ListedFiles,
    Setting(String),
}

pub struct StoredAs {
    pub kind: String,
    pub version: String,
}

/// What the plan of an update makes of a refusal. A destroy begins with such a plan, so few may fail it.
#[derive(Debug, PartialEq)]
pub enum Urgency {
    /// Only an edit of the configuration cures it.
    FailsThePlan,
    WarnsInThePlan,
    /// Another resource of the same run may make what is missing.
    WaitsForTheApply,
}

impl Refusal {
    pub fn urgency(&self) -> Urgency {
        match self {
            Self::CrdWithoutItsController { .. }
            | Self::ProtectedFrom(_)
            | Self::SkipsRelease { .. }
            | Self::NeedsControllers(_)
            | Self::StillGivenOldVersions(_)
            | Self::DowngradeStrands(_)
            | Self::DowngradeDropsFields(_) => Urgency::FailsThePlan,
            Self::NamespaceMissing(_)
            | Self::UnknownKind { .. }
            | Self::SecretMissing { .. }
            | Self::SecretLacksKeys { .. } => Urgency::WaitsForTheApply,
            Self::Operator { .. }
            | Self::TakenOver { .. }
            | Self::InstalledByOtherTool { .. }
            | Self::NamespaceTerminating(_)
            | Self::ForeignSecret { .. }
            | Self::ForeignObject { .. }
            | Self::HandedOverMeanwhile(_)
            | Self::EmptiesSecret(_)
            | Self::TrustsAnySigner(_)
            | Self::SyncsElsewhere { .. }
            | Self::SyncsMore { .. }
            | Self::Immutable { .. }
            | Self::ProtectedFromUninstall { .. }
            | Self::CannotDrainWithout(_)
            | Self::Leftovers { .. }
            | Self::NamespaceWouldHang { .. }
            | Self::KeyIsExported { .. }
            | Self::PrunesOthersObjects(_)
            | Self::HelmTakesNothingOver(_)
            | Self::ChangedHands(_)
            | Self::DropsOthersFields(_) => Urgency::WarnsInThePlan,
            // No plan looks twice.
            Self::Unannounced(_)
            | Self::TakenOverMeanwhile { .. }
            | Self::InputsChanged(_)
            | Self::BranchKeepsMoving(_)
            | Self::ControllersKeepComingBack { .. }
            | Self::CannotStop { .. } => Urgency::WaitsForTheApply,
        }
    }
}
