//! Whether Flux's CRDs can move from one release to another without stranding or damaging the objects under them.

use serde_json::Value;

use super::{Refusal, drift, refusal::StoredAs};
use crate::{
    flux::{Version, names},
    installation::{Record, Spec, observed::Observed},
    manifest::{Object, array, kinds::Crd},
};

/// One of Flux's live CRDs, and the one that is to replace it.
pub struct CrdChange<'a> {
    pub live: Object,
    pub next: &'a Object,
}

pub fn crd_changes<'a>(spec: &'a Spec, record: &Record, observed: &Observed) -> Vec<CrdChange<'a>> {
    let mut changes = Vec::new();
    for live in observed.flux_crds() {
        let Some(next) = spec.objects.get(&live.id()) else { continue };
        if !drift::is_current(next, live, record) && !is_kept_by_neighbour(&next.object, live, observed) {
            changes.push(CrdChange { live: live.object.clone(), next: &next.object });
        }
    }
    changes
}

/// Gives the namespace of the installation that last applied one of Flux's CRDs.
pub(super) fn keeper_of(live: &Object) -> Option<&str> {
    live.label(names::INSTANCE).filter(|_| names::is_flux_crd(&live.id()))
}

/// Of two installations, the newer one keeps the CRDs that they share.
pub(super) fn is_kept_by_neighbour(next: &Object, live: &Object, observed: &Observed) -> bool {
    keeper_of(live).is_some_and(|keeper| observed.neighbours.contains_key(keeper))
        && names::version_of(live) >= names::version_of(next)
}

pub(super) fn check(changes: &[CrdChange], observed: &Observed) -> Result<(), Refusal> {
    let stranding: Vec<_> = changes.iter().filter(|change| change.strands_objects()).collect();
    let crds = || stranding.iter().map(|change| Crd(&change.live));
    let stranded =
        crds().map(|crd| StoredAs { kind: crd.kind().into(), version: crd.storage_version().into() }).collect();
    if stranding.iter().any(|change| change.is_downgrade()) {
        return Err(Refusal::DowngradeStrands(stranded));
    }
    if !stranding.is_empty() {
        let through = crds().filter_map(|crd| Version::last_minor_with(crd.group(), crd.storage_version())).min();
        return Err(Refusal::SkipsRelease { stranded, through });
    }
    if !observed.lost_fields.is_empty() {
        return Err(Refusal::DowngradeDropsFields(observed.lost_fields.iter().cloned().collect()));
    }
    Ok(())
}

impl CrdChange<'_> {
    pub fn is_downgrade(&self) -> bool {
        names::version_of(self.next)
            .zip(names::version_of(&self.live))
            .is_some_and(|(to, from)| to.minor() < from.minor())
    }

    /// Whether the new CRD lacks the version in which the objects are stored.
    pub fn strands_objects(&self) -> bool {
        Crd(self.next).version(Crd(&self.live).storage_version()).is_none()
    }

    /// Whether every object must first be stored again, so that the new CRD may drop the older versions.
    pub(super) fn needs_migration(&self) -> bool {
        let drops_a_version = Crd(&self.live).versions().any(|version| Crd(self.next).version(version).is_none());
        drops_a_version || array(&self.live["status"]["storedVersions"]).len() > 1
    }

    /// The API server silently drops a field that the CRD lacks, such as one that tells Flux not to prune.
    pub fn fields_dropped_from(&self, object: &Object) -> Vec<String> {
        let version = Crd(&self.live).storage_version();
        let [old, new] = [&self.live, self.next].map(|crd| {
            Crd(crd).version(version).map_or(&Value::Null, |it| &it["schema"]["openAPIV3Schema"]["properties"]["spec"])
        });
        unknown_fields(&object["spec"], old, new, "spec")
    }
}

fn unknown_fields(value: &Value, old: &Value, new: &Value, path: &str) -> Vec<String> {
    if new.is_null() {
        return if *value == old["default"] { Vec::new() } else { vec![path.to_owned()] };
    }
    match value {
        Value::Object(entries) if new["properties"].is_object() => {
            let inside = |(key, inner): (&String, &Value)| {
                unknown_fields(inner, &old["properties"][key], &new["properties"][key], &format!("{path}.{key}"))
            };
            entries.iter().flat_map(inside).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|it| unknown_fields(it, &old["items"], &new["items"], path)).collect()
        }
        _ => Vec::new(),
    }
}
