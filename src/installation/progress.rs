//! The part of the record that says how far a drain has come. It is a stored format, in state and in the inventory.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::manifest::{Id, Reference};

/// How far a drain has come, for the next destroy to go on from or for the next apply to undo.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DrainProgress {
    /// The drain has had these deleted and has not yet seen them go. No Flux object lists them any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub draining: Vec<Draining>,
    /// The drain has suspended or protected these.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub altered: BTreeSet<Reference>,
    /// The drain has itself deleted objects of these deployers.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub bypassed: BTreeSet<Reference>,
    /// These are to be deleted after Flux. Their deployers go before that.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub postponed: BTreeSet<Reference>,
    /// These are to be deleted for `delete_claims`. Their workloads go before that.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub claims: BTreeSet<Reference>,
    /// All that goes before Flux has gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_drained: bool,
}

impl DrainProgress {
    pub(super) fn is_postponed(&self, id: &Id) -> bool {
        let first = Reference { id: id.clone(), version: String::new() };
        self.postponed.range(first..).next().is_some_and(|it| it.id == *id)
    }

    /// Adds what a run that was killed has stored only on the cluster.
    pub(super) fn add(&mut self, mut other: Self) {
        let recorded: BTreeMap<_, _> = self.draining.iter().map(|it| (&it.deleted, it)).collect();
        other.draining.retain(|it| recorded.get(&it.deleted) != Some(&it));
        self.draining.extend(other.draining);
        self.altered.extend(other.altered);
        self.bypassed.extend(other.bypassed);
        self.postponed.extend(other.postponed);
        self.claims.extend(other.claims);
        self.is_drained |= other.is_drained;
    }
}

impl Draining {
    pub(super) fn ids(&self) -> impl Iterator<Item = &Id> {
        let claims = self.volumes.iter().map(|volume| &volume.claim);
        self.inventory.iter().map(|reference| &reference.id).chain(claims).chain([&self.deleted])
    }
}

/// One deletion of a drain, with what it takes along and may outlast it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Draining {
    #[serde(rename = "deployer")]
    pub deleted: Id,
    pub inventory: Vec<Reference>,
    /// These go too if their claims do. Format 2 has them here, and later ones among the inventory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Volume {
    pub name: String,
    pub claim: Id,
}
