//! What a run is asked to do.

use super::{files::Files, prerequisite::Prerequisite, spec::Spec};

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Create(&'a Spec),
    Update(&'a Spec),
    /// It has the files to take out of Git, if there are any.
    Remove(Removal, Option<&'a Files>),
    /// No goal removes one, since nothing of it is ever deleted.
    Prerequisite(&'a Prerequisite),
}

/// What the resource's arguments ask of a destroy.
#[derive(Clone, Copy)]
pub struct Removal {
    pub mode: OnDestroy,
    pub namespace: OnNamespace,
    pub is_protected: bool,
    pub drain: DrainOptions,
}

#[derive(Clone, Copy, Default)]
pub struct DrainOptions {
    pub deletes_claims: bool,
    pub fails_on_leftovers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDestroy {
    Uninstall,
    KeepCrds,
    Drain,
    Forget,
}

/// What the resource's arguments ask a destroy to do with Flux's namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnNamespace {
    Keep,
    /// It goes only if it holds nothing but what we and Kubernetes have made.
    DeleteIfEmpty,
    Delete,
}
