//! What is on the cluster where the desired objects go, and whether it needs writing.

use std::collections::{BTreeMap, BTreeSet};

use super::{Desired, Record, marks, record::Entry, secrets};
use crate::{
    cluster::{Address, FIELD_MANAGER},
    flux::names,
    manifest::{Document, Id, Object, Role, owned},
};

pub(super) struct Found {
    /// Whether undoing a failed create would take away something that was there before it.
    pub had_flux: bool,
    pub missing_namespaces: Vec<String>,
    pub neighbours: BTreeSet<String>,
    pub places: BTreeMap<Id, Place>,
}

/// Where a desired object goes, and what is there now, in a version that is served now.
pub(super) struct Place {
    pub address: Address,
    pub live: Option<(Address, Object)>,
}

impl Found {
    pub(super) fn live(&self) -> impl Iterator<Item = &(Address, Object)> {
        self.places.values().filter_map(|place| place.live.as_ref())
    }

    pub(super) fn live_of(&self, document: &Document) -> Option<&Object> {
        self.places.get(&document.object.id())?.live.as_ref().map(|(_, live)| live)
    }

    /// Each of Flux's live CRDs that is to be replaced by another, with that one.
    pub(super) fn changing_crds<'a>(&'a self, desired: &'a Desired, record: &Record) -> Vec<(&'a Object, &'a Object)> {
        let crds = self.live().map(|(_, live)| live).filter(|live| names::is_flux_crd(&live.id()));
        let pairs = crds.filter_map(|live| Some((live, desired.objects.get(&live.id())?)));
        let pairs =
            pairs.filter(|(live, next)| !is_current(next, live, record)).map(|(live, next)| (live, &next.object));
        pairs.filter(|(live, next)| !is_kept_by_neighbour(next, live, &self.neighbours)).collect()
    }
}

pub(super) fn is_current(desired: &Document, live: &Object, record: &Record) -> bool {
    let is_marked = names::is_flux_crd(&live.id()) || live.annotation(marks::OWNER) == Some(&record.owner);
    let is_same = |entry: &Entry| match desired.role {
        Role::Credential => secrets::holds(live, &desired.object),
        _ => entry.fingerprint == owned::fingerprint(live, FIELD_MANAGER),
    };
    is_marked && !live.is_terminating() && record.unchanged_entry(desired).is_some_and(is_same)
}

/// Of two installations, the newer one keeps the CRDs that they share.
pub(super) fn is_kept_by_neighbour(desired: &Object, live: &Object, neighbours: &BTreeSet<String>) -> bool {
    names::is_flux_crd(&live.id())
        && live.label(names::INSTANCE).is_some_and(|instance| neighbours.contains(instance))
        && names::version_of(live) >= names::version_of(desired)
}
