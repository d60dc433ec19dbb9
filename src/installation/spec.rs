//! What is asked for, by either resource.

use std::collections::BTreeMap;

use super::files::Files;
use crate::{
    flux::{self, names},
    manifest::{Document, Id, ObjectSet, Role, kinds},
};

pub struct Spec {
    pub namespace: String,
    /// In a plan these are only the objects that are known so far.
    pub objects: ObjectSet,
    /// This is the version of Flux, if its manifests say.
    pub version: Option<String>,
    pub create_namespace: bool,
    pub adopt: bool,
    /// Flux applies these same objects from Git, and is meant to.
    pub is_in_git: bool,
    /// These are committed. A plan that cannot build them has none, even where Flux is in Git.
    pub files: Option<Files>,
    /// A change that would delete workloads is refused.
    pub is_protected: bool,
    /// A field that was added by hand is removed.
    pub is_strict: bool,
    /// The controllers have no replicas, so nothing answers for Flux's objects.
    pub is_paused: bool,
    pub wait: Wait,
    pub needed_secrets: Vec<NeededSecret>,
    pub knowledge: Knowledge,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    None,
    Controllers,
    Sync,
}

/// A Secret in the installation's namespace that must be there, but is never written unless it is also asked for.
pub struct NeededSecret {
    pub attribute: &'static str,
    pub name: String,
    /// It must have all the keys of one of these sets, if there are any.
    pub keys: &'static [&'static [&'static str]],
}

pub enum Knowledge {
    Whole,
    /// Some arguments are known only after apply. Those of them that a hazard may depend on are listed.
    Partial(Vec<Unknown>),
}

/// An argument whose value is known only after apply.
pub struct Unknown {
    pub attribute: String,
    pub decides: Part,
}

/// The part of an installation that depends on an unknown value.
#[derive(PartialEq)]
pub enum Part {
    /// It decides which objects of this role there are. For the sync, it decides what the sync deploys.
    Role(Role),
    /// It decides whether there is this one object.
    Object(Id),
    /// It decides whether there is a Secret of this name, and in which namespace.
    Secret(String),
}

impl Spec {
    pub fn images(&self) -> BTreeMap<String, String> {
        flux::images(self.controllers().map(|document| &document.object))
    }

    pub(super) fn is_wholly_known(&self) -> bool {
        matches!(self.knowledge, Knowledge::Whole)
    }

    pub(super) fn has(&self, id: &Id) -> bool {
        self.objects.get(id).is_some()
    }

    pub(super) fn runs(&self, component: &str) -> bool {
        self.controllers().any(|it| names::component_of(&it.object) == Some(component))
    }

    /// Gives the root Kustomization.
    pub(super) fn root(&self) -> Option<&Document> {
        self.objects.documents().find(|it| it.role == Role::Sync && it.object.is(names::KUSTOMIZATION))
    }

    /// Gives the root Kustomization's source.
    pub(super) fn source(&self) -> Option<&Document> {
        self.objects.documents().find(|it| it.role == Role::Sync && !it.object.is(names::KUSTOMIZATION))
    }

    /// Whether the configuration refers to this Secret by its name.
    pub(super) fn names_secret(&self, id: &Id) -> bool {
        id.is(kinds::SECRET)
            && id.namespace == self.namespace
            && self.needed_secrets.iter().any(|it| it.name == id.name)
    }

    /// Gives the unknown arguments that decide what becomes of an object.
    pub(super) fn unknowns_about(&self, id: &Id, role: Role) -> Vec<&str> {
        let mut parts = vec![Part::Role(role), Part::Object(id.clone())];
        parts.extend((role == Role::Credential).then(|| Part::Secret(id.name.clone())));
        let Knowledge::Partial(unknowns) = &self.knowledge else { return Vec::new() };
        unknowns.iter().filter(|it| parts.contains(&it.decides)).map(|it| it.attribute.as_str()).collect()
    }

    fn controllers(&self) -> impl Iterator<Item = &Document> {
        self.objects.documents().filter(|it| it.role == Role::Flux && it.object.is(kinds::DEPLOYMENT))
    }
}
