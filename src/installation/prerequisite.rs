//! What must run before Flux can, as it is asked for.
//!
//! Its objects are applied by the field manager of the controller that will take them over. That controller's first
//! apply then replaces ours whole, mark and all, so Git can drop any field. Under any other name our fields would stay.

use std::collections::BTreeMap;

use super::marks;
use crate::{
    flux::{deployed::HELM_RELEASE_NAME, names},
    manifest::{
        Document, Error, Id, Object, ObjectSet, Role,
        kinds::{self, Kind},
        owned,
        rendering::{self, Companion, Keys},
        text,
    },
};

pub struct Prerequisite {
    pub(super) namespace: String,
    pub(super) rendered: ObjectSet,
    pub(super) declared: BTreeMap<Id, Declared>,
    pub(super) handed_to: Deployer,
    pub(super) waits: bool,
}

pub(super) struct Declared {
    /// It has our mark, and an empty text for each companion, so its digest is the same at each rendering.
    pub document: Document,
    /// Each comes with its text in this rendering.
    pub companions: Vec<(Companion, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deployer {
    Kustomization,
    HelmRelease,
}

impl Prerequisite {
    pub fn new(documents: Vec<Document>, namespace: &str, handed_to: Deployer, waits: bool) -> Result<Self, Error> {
        let rendered = ObjectSet::new(rendering::as_installed(documents), namespace)?;
        rendered.objects().for_each(Object::remember_if_secret);
        let keys = Keys::of(rendered.objects());
        let namespaces = rendered.declared_namespaces();
        let namespaces = namespaces.map(|it| Document::made_by("manifests_wo", Role::Prerequisite, it.clone()));
        let documents = rendered.documents().cloned().chain(namespaces);
        let declared = documents.map(|it| (it.object.id(), Declared::new(it, &keys, handed_to))).collect();
        Ok(Self { namespace: namespace.to_owned(), rendered, declared, handed_to, waits })
    }

    /// Before Flux 2.4, a HelmRelease takes only the objects that already name it as their release.
    pub fn needs_helm_to_take_ownership(&self) -> bool {
        let names_no_release = |it: &Object| !it.is(kinds::CRD) && it.annotation(HELM_RELEASE_NAME).is_none();
        self.handed_to == Deployer::HelmRelease && self.rendered.objects().any(names_no_release)
    }
}

impl Declared {
    fn new(mut document: Document, keys: &Keys, handed_to: Deployer) -> Self {
        let object = &mut document.object;
        let mut companions = Vec::new();
        for companion in keys.companions_in(object) {
            if let Some(value) = object.pointer_mut(&companion.pointer) {
                companions.push((companion, text(&std::mem::replace(value, "".into())).to_owned()));
            }
        }
        // `flux build` gives these labels, by which we would take the object for one that Flux has already.
        for (group, _) in Deployer::ALL.map(Deployer::kind) {
            for part in ["name", "namespace"] {
                object.remove(&["metadata", "labels"], &format!("{group}/{part}"));
            }
        }
        object.annotate(marks::PREREQUISITE, handed_to.kind().1);
        document.role = if object.is(kinds::SECRET) { Role::Credential } else { Role::Prerequisite };
        Self { document, companions }
    }
}

impl Deployer {
    pub(super) const ALL: [Self; 2] = [Self::Kustomization, Self::HelmRelease];

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|deployer| deployer.kind().1 == kind)
    }

    /// Gives the deployer that our mark on the object names.
    pub(super) fn awaited_by(live: &Object) -> Option<Self> {
        Self::named(live.annotation(marks::PREREQUISITE)?)
    }

    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Kustomization => names::KUSTOMIZATION,
            Self::HelmRelease => names::HELM_RELEASE,
        }
    }

    pub(super) fn field_manager(self) -> &'static str {
        match self {
            Self::Kustomization => names::KUSTOMIZE,
            Self::HelmRelease => names::HELM,
        }
    }
}

/// A Secret's keys are in use, and a Job or a pod cannot be changed.
pub(super) fn is_made_once(id: &Id) -> bool {
    id.is(kinds::SECRET) || runs_once(id)
}

pub(super) fn runs_once(id: &Id) -> bool {
    id.is(("batch", "Job")) || id.is(kinds::POD)
}

pub(super) fn fingerprint(live: &Object) -> String {
    Deployer::awaited_by(live).map(|deployer| owned::fingerprint(live, deployer.field_manager())).unwrap_or_default()
}
