//! Conditions of custom kinds that do not follow the `Ready` and `Stalled` convention.

use super::{Health, awaited, current, describe};
use crate::manifest::Object;

struct Convention {
    /// The kind that it is for; any, if empty.
    kind: &'static str,
    /// The condition that must be true, where the object has it.
    ready: &'static str,
    /// In groups that end with this, the object must have it.
    required_in: Option<&'static str>,
    /// A condition and the status that means failure.
    failed: (&'static str, &'static str),
}

const CONVENTIONS: [Convention; 2] = [
    // Its controller may be set to write no status at all.
    Convention { kind: "SealedSecret", ready: "Synced", required_in: None, failed: ("Synced", "False") },
    Convention {
        kind: "",
        ready: "ACK.ResourceSynced",
        required_in: Some(".services.k8s.aws"),
        failed: ("ACK.Terminal", "True"),
    },
];

fn conventions(object: &Object) -> impl Iterator<Item = &'static Convention> {
    CONVENTIONS.iter().filter(|convention| convention.kind.is_empty() || convention.kind == object.kind())
}

pub(super) fn failure(object: &Object) -> Option<Health> {
    conventions(object).find_map(|it| current(object, it.failed.0, it.failed.1)).map(|it| Health::Failed(describe(it)))
}

/// Nothing if no convention holds the object back.
pub(super) fn unready(object: &Object) -> Option<Health> {
    let group = object.id().group;
    let applies = |it: &&Convention| {
        object.condition(it.ready).is_some() || it.required_in.is_some_and(|end| group.ends_with(end))
    };
    conventions(object)
        .filter(applies)
        .map(|it| awaited(object, it.ready, "True"))
        .find(|verdict| *verdict != Health::Ready)
}
