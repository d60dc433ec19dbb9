//! The part of the record that is also kept on the cluster, in a Secret. It is a stored format.
//!
//! Terraform stores a record only when a call returns, so a run that is killed would forget what it had made. The
//! inventory is written before the objects are. It is also what two runs that install at once compete for. It is a
//! Secret because the provider's least rights cover those, and it holds only names.

use serde::{Deserialize, Serialize};

use super::{Record, marks, progress::DrainProgress, record::Entry};
use crate::{
    cluster::{Address, resource::SECRETS},
    manifest::{INVENTORY_SECRET, Object, Reference, Role},
};

const KEY: &str = "inventory.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Inventory {
    pub objects: Vec<Item>,
    #[serde(flatten)]
    pub drain: DrainProgress,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Item {
    #[serde(flatten)]
    pub reference: Reference,
    pub role: Role,
}

pub(super) fn address(namespace: &str) -> Address {
    SECRETS.named(namespace, INVENTORY_SECRET)
}

impl Inventory {
    pub(super) fn of(record: &Record) -> Self {
        let ours = record.objects.iter().filter(|entry| !record.is_left_to_flux(entry));
        let item = |entry: &Entry| Item { reference: entry.reference.clone(), role: entry.role };
        Self { objects: ours.map(item).collect(), drain: record.drain.clone() }
    }

    /// A damaged inventory reads as an empty one, and the next apply writes it anew.
    pub(super) fn in_secret(secret: &Object) -> Self {
        serde_json::from_str(&secret.datum(KEY)).unwrap_or_default()
    }

    pub(super) fn to_secret(&self, record: &Record) -> Object {
        let mut secret = Object::new("v1", "Secret", &record.namespace, INVENTORY_SECRET);
        secret.put_datum(KEY, &serde_json::json!(self).to_string());
        marks::marked(&secret, &record.owner)
    }
}
