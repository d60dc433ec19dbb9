//! An installation as it should be.

use std::collections::BTreeMap;

use super::record::{Entry, Record, digest_of, keyed};
use crate::{
    flux::{self, names},
    manifest::{Document, ObjectSet, Role, kinds},
};

pub struct Desired {
    pub namespace: String,
    pub objects: ObjectSet,
    pub create_namespace: bool,
    pub adopt: bool,
    /// Flux applies these same objects from Git, and is meant to.
    pub is_in_git: bool,
    pub wait: Wait,
    pub needed_secrets: Vec<NeededSecret>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    None,
    Controllers,
    Sync,
}

/// A Secret in the installation's namespace that must be there, but is never written unless it is also desired.
pub struct NeededSecret {
    pub attribute: &'static str,
    pub name: String,
    /// It must have all the keys of one of these sets, if there are any.
    pub keys: &'static [&'static [&'static str]],
}

impl Desired {
    /// In the form of the `objects` attribute.
    pub fn digests(&self) -> BTreeMap<String, String> {
        keyed(self.objects.documents().map(|document| (document.object.id(), digest_of(document))))
    }

    pub fn images(&self) -> BTreeMap<String, String> {
        flux::images(self.controllers().map(|document| &document.object))
    }

    pub(super) fn controllers(&self) -> impl Iterator<Item = &Document> {
        self.objects.documents().filter(|it| it.role == Role::Flux && it.object.is(kinds::DEPLOYMENT))
    }

    /// The source, then the root Kustomization.
    pub(super) fn sync_documents(&self) -> Vec<&Document> {
        let mut documents: Vec<_> = self.objects.documents().filter(|it| it.role == Role::Sync).collect();
        documents.sort_by_key(|document| document.object.is(names::KUSTOMIZATION));
        documents
    }

    pub(super) fn runs(&self, component: &str) -> bool {
        self.controllers().any(|it| names::component_of(&it.object) == Some(component))
    }

    /// Entries that are no longer wanted.
    pub(super) fn dropped(&self, record: &Record) -> Vec<Entry> {
        let unwanted = record.objects.iter().filter(|entry| self.objects.get(entry.id()).is_none());
        unwanted.filter(|entry| !record.is_left_to_flux(entry)).cloned().collect()
    }
}
