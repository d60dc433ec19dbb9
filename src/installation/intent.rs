//! What a run is for. The CLI asks only for a create, an update or a delete, and each of those has several meanings.

use super::{
    goal::{Goal, OnDestroy},
    record::{Phase, Record},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Create,
    Update,
    /// The settings lead to another cluster than the record's, or did so in an update that has not finished.
    Move {
        is_resumed: bool,
    },
    /// Flux is uninstalled only to be installed again in the same place.
    Replace,
    /// Another resource of the same run installs Flux in the same namespace.
    HandOver,
    /// Terraform destroys what a run has left, though nobody may have asked for anything to go.
    CleanUp {
        after: Mishap,
        is_followed_by_create: bool,
    },
    Destroy,
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The resource is tainted, so no apply can change its state.
    FailedCreate,
    /// State still has the old arguments, and so names files in Git that the other cluster may sync.
    UnfinishedMove,
    /// State has lost its private part, and so may be that of a failed create.
    LostRecord,
}

impl Intent {
    /// `cluster` is the identity of the cluster that the settings lead to.
    pub fn find(goal: Goal, record: &Record, cluster: &str) -> Self {
        match goal {
            Goal::Create(_) => Self::Create,
            Goal::Update(_) | Goal::Prerequisite(_) if record.is_blank() => Self::Create,
            Goal::Update(_) | Goal::Prerequisite(_) if record.cluster != cluster => Self::Move { is_resumed: false },
            Goal::Update(_) if record.is_moving => Self::Move { is_resumed: true },
            Goal::Update(_) | Goal::Prerequisite(_) => Self::Update,
            Goal::Remove(..) if record.foresight.has_successor => Self::HandOver,
            Goal::Remove(removal, _) if removal.mode == OnDestroy::Forget => Self::Forget,
            Goal::Remove(..) => match Mishap::of(record) {
                Some(after) => {
                    // With no refresh the CLI does not plan a tainted resource's replacement, and only a destroy is
                    // known for what it is.
                    let may_be_tainted = after != Mishap::UnfinishedMove && !record.foresight.is_final;
                    Self::CleanUp { after, is_followed_by_create: record.foresight.is_replaced || may_be_tainted }
                }
                None if record.foresight.is_replaced => Self::Replace,
                None => Self::Destroy,
            },
        }
    }

    /// Whether nothing on the cluster is the record's yet.
    pub(super) fn starts_afresh(self) -> bool {
        matches!(self, Self::Create | Self::Move { is_resumed: false })
    }

    pub(super) fn is_followed_by_create(self) -> bool {
        matches!(self, Self::Replace | Self::CleanUp { is_followed_by_create: true, .. })
    }

    /// Whether the files that the last apply committed may leave Git. After a move they are another cluster's, and after
    /// a mishap they may be older than it.
    pub fn removes_former_files(self) -> bool {
        matches!(self, Self::Update | Self::Replace | Self::Destroy)
    }

    /// No apply can change the state of a failed create, so nothing that it says may stand in the way of its removal.
    pub(super) fn removes_failed_create(self) -> bool {
        matches!(self, Self::CleanUp { after: Mishap::FailedCreate, .. })
    }
}

impl Mishap {
    pub fn of(record: &Record) -> Option<Self> {
        if record.is_moving {
            Some(Self::UnfinishedMove)
        } else if record.phase == Phase::Creating {
            Some(Self::FailedCreate)
        } else if record.was_recognised {
            Some(Self::LostRecord)
        } else {
            None
        }
    }
}
