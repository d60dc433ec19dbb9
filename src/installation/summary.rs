//! Which objects an installation has and whether they are as declared, for the attributes `objects` and `digest`.
//!
//! A plan is empty only if the summary of what is asked for equals that of what was found.

use std::collections::BTreeMap;

use super::{
    Record, Spec,
    record::{Entry, Seen, digest_of},
};
use crate::manifest::{Document, Id, Role, digest};

#[derive(Debug, PartialEq)]
pub struct Summary {
    pub objects: BTreeMap<String, String>,
    /// It stands for all that was declared, and so moves even with a change that no other attribute shows.
    pub digest: String,
}

/// One object, with the digest of what was declared.
struct Item {
    id: Id,
    role: Role,
    digest: String,
    seen: Seen,
}

impl Summary {
    /// This is what the last refresh or apply has found.
    pub fn as_found(record: &Record) -> Self {
        Self::of(record.objects.iter().map(|entry| Item::recorded(entry, entry.seen)))
    }

    /// This is what the last complete apply has left.
    pub fn as_applied(record: &Record) -> Self {
        Self::of(record.objects.iter().map(|entry| Item::recorded(entry, Seen::Applied)))
    }

    pub fn as_asked(spec: &Spec) -> Self {
        Self::of(spec.objects.documents().map(Item::declared))
    }

    fn of(sorted: impl Iterator<Item = Item>) -> Self {
        let items = keyed(sorted.map(|item| (item.id.clone(), item)));
        let digests = items.iter().map(|(key, item)| (key.as_str(), item.digest.as_str())).collect();
        let objects = items.iter().filter_map(|(key, item)| Some((key.clone(), item.standing()?.to_owned())));
        Self { objects: objects.collect(), digest: digest(&digests) }
    }
}

impl Item {
    fn recorded(entry: &Entry, seen: Seen) -> Self {
        Self { id: entry.id().clone(), role: entry.role, digest: entry.digest.clone(), seen }
    }

    fn declared(document: &Document) -> Self {
        Self { id: document.object.id(), role: document.role, digest: digest_of(document), seen: Seen::Applied }
    }

    fn standing(&self) -> Option<&str> {
        match self.seen {
            // Their changes are told field by field, where a digest for each would only lengthen the plan.
            Seen::Applied if self.role.is_fluxs() && !self.digest.is_empty() => Some("applied"),
            Seen::Applied => Some(&self.digest),
            Seen::Drifted if self.digest.is_empty() => Some("unmanaged"),
            Seen::Drifted => Some("drifted"),
            Seen::Missing => None,
        }
    }
}

/// Keys are `Kind/namespace/name`. Where two groups have that in common, the later one's kind gets its group.
pub(super) fn keyed<T>(sorted: impl Iterator<Item = (Id, T)>) -> BTreeMap<String, T> {
    let mut all = BTreeMap::new();
    for (mut id, value) in sorted {
        if all.contains_key(&id.to_string()) {
            id.kind = format!("{}.{}", id.kind, id.group);
        }
        all.insert(id.to_string(), value);
    }
    all
}
