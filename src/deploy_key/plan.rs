//! Whether a key's Secret is ours to write or to delete, and whether its key stays.

#![forbid(clippy::disallowed_methods)]

use super::record::{KeyRecord, OWNER, StoredKey};
use crate::{cluster::Address, operation::Error};

pub struct Wanted<'a> {
    /// Without one, a key that is there keeps its own, and a new key gets the default.
    pub algorithm: Option<&'a str>,
    pub known_hosts: &'a str,
    /// The resource's `triggers` have changed.
    pub is_triggered: bool,
    /// The plan has told other resources that this is the public key.
    pub promised: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub(super) enum KeySource {
    Stored,
    New,
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    Foreign,
    TakenOver,
    /// The key that the plan promised is not there, as where the settings now lead to another cluster.
    NotAsPlanned,
    ChangedMeanwhile,
}

pub(super) fn write(
    wanted: &Wanted,
    record: &KeyRecord,
    cluster: &str,
    stored: Option<&StoredKey>,
) -> Result<KeySource, Refusal> {
    // On any other cluster than the record's this is a create. A create carries on with a key whose state was lost.
    let is_update = record.cluster == cluster;
    if let Some(stored) = stored.filter(|_| !(is_update && record.is_imported)) {
        match stored.secret.annotation(OWNER) {
            None => return Err(Refusal::Foreign),
            Some(owner) if is_update && owner != record.owner => return Err(Refusal::TakenOver),
            Some(_) => {}
        }
    }
    let key = stored.and_then(|stored| stored.key.as_ref());
    let kept = key
        .filter(|key| !(is_update && wanted.is_triggered) && wanted.algorithm.is_none_or(|it| it == key.algorithm()));
    if wanted.promised.is_some_and(|promised| kept.is_none_or(|key| key.public_line() != promised)) {
        return Err(Refusal::NotAsPlanned);
    }
    Ok(if kept.is_some() { KeySource::Stored } else { KeySource::New })
}

pub(super) fn is_ours(stored: &StoredKey, record: &KeyRecord, cluster: &str) -> bool {
    record.cluster == cluster && stored.secret.annotation(OWNER) == Some(&record.owner)
}

impl Refusal {
    pub(super) fn about(&self, address: &Address) -> Error {
        let (problem, detail) = match self {
            Self::Foreign => (
                "already exists",
                "Something else made it, and this provider never overwrites such a Secret. Import it, or choose another name.",
            ),
            Self::TakenOver => (
                "belongs to another resource",
                "That one has taken it over, and nothing was changed. Remove this resource, or import the key again.",
            ),
            Self::NotAsPlanned => (
                "does not hold the planned key",
                "The Secret, or the cluster that the settings lead to, has changed since the plan. Nothing was changed. Plan again.",
            ),
            Self::ChangedMeanwhile => {
                ("changed while it was being written", "Something else wrote it first. Plan again.")
            }
        };
        Error::refusal(format!("{address} {problem}"), detail)
    }
}
