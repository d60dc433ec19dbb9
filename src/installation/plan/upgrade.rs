//! Whether Flux's CRDs can move from one release to another without stranding or damaging the objects under them.

use serde_json::{Value, json};

use super::current;
use crate::{
    flux::{Version, names},
    installation::{
        observed::Observed,
        record::Record,
        refusal::{Refusal, StoredAs},
        spec::Spec,
    },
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
        if !current::is_current(next, live, record) && !is_kept_by_neighbour(&next.object, live, observed) {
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
        && Version::of(live) >= Version::of(next)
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
    let outdated: Vec<_> = observed.outdated.iter().filter(|it| it.is_certain).cloned().collect();
    if !outdated.is_empty() {
        return Err(Refusal::StillGivenOldVersions(outdated));
    }
    Ok(())
}

impl CrdChange<'_> {
    pub fn stops_serving(&self, version: &str) -> bool {
        Crd(&self.live).serves(version) && !Crd(self.next).serves(version)
    }

    pub fn is_downgrade(&self) -> bool {
        Version::of(self.next).zip(Version::of(&self.live)).is_some_and(|(to, from)| to.minor() < from.minor())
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
        let [old, new] = [&self.live, self.next]
            .map(|crd| Crd(crd).version(version).map_or(&Value::Null, |it| &it["schema"]["openAPIV3Schema"]));
        pruned_fields(&json!({ "spec": object["spec"] }), old, new, &[])
    }
}

/// Gives the fields in `value` for which the `new` schema has no place. One that has its `old` default is no loss,
/// since nobody set it.
fn pruned_fields(value: &Value, old: &Value, new: &Value, path: &[&str]) -> Vec<String> {
    let keeps_unknown_fields = new["x-kubernetes-preserve-unknown-fields"] == true;
    let mut pruned = Vec::new();
    match value {
        Value::Object(entries) => {
            for (key, inner) in entries {
                let (old, new, path) = (schema_of(key, old), schema_of(key, new), [path, &[key]].concat());
                if !new.is_null() {
                    pruned.extend(pruned_fields(inner, old, new, &path));
                } else if !keeps_unknown_fields && *inner != old["default"] {
                    pruned.push(path.join("."));
                }
            }
        }
        Value::Array(items) if !keeps_unknown_fields => {
            pruned.extend(items.iter().flat_map(|item| pruned_fields(item, &old["items"], &new["items"], path)));
        }
        _ => {}
    }
    pruned
}

/// A key that its parent's schema does not name has the schema of a map's values, or none.
fn schema_of<'a>(key: &str, parent: &'a Value) -> &'a Value {
    parent["properties"].get(key).unwrap_or(&parent["additionalProperties"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(schema: &Value) -> Object {
        let version = json!({ "name": "v1", "storage": true, "schema": { "openAPIV3Schema": schema } });
        Object(json!({ "spec": { "versions": [version] } }))
    }

    fn with_spec(spec: Value) -> Value {
        json!({ "properties": { "spec": spec } })
    }

    #[test]
    fn a_downgrade_drops_the_fields_that_the_api_server_would_prune() {
        let open = json!({ "x-kubernetes-preserve-unknown-fields": true });
        let only_a = json!({ "properties": { "a": {} } });
        let with_x = |x: Value| with_spec(json!({ "properties": { "x": x } }));
        let (map, list) = (json!({ "x": { "k": { "a": 1, "b": 2 } } }), json!([{ "a": 1, "b": 2 }]));
        let open_but_for_x = json!({ "x-kubernetes-preserve-unknown-fields": true, "properties": { "x": only_a } });
        let old = with_spec(json!({ "properties": { "b": { "default": "usual" } } }));
        for (spec, schema, expected) in [
            (json!({ "a": 1, "b": 2 }), with_spec(only_a.clone()), vec!["spec.b"]),
            (json!({ "a": 1, "b": "usual" }), with_spec(only_a.clone()), vec![]),
            (json!({ "a": 1 }), open.clone(), vec![]),
            (json!({ "x": { "b": 1 }, "y": 2 }), with_spec(open_but_for_x), vec!["spec.x.b"]),
            (json!({ "x": list }), with_x(json!({ "items": only_a })), vec!["spec.x.b"]),
            (json!({ "x": list }), with_x(open.clone()), vec![]),
            (map.clone(), with_x(json!({ "additionalProperties": only_a })), vec!["spec.x.k.b"]),
            (map.clone(), with_x(json!({ "type": "object" })), vec!["spec.x.k"]),
            (map.clone(), with_x(open.clone()), vec![]),
        ] {
            let change = CrdChange { live: crd(&old), next: &crd(&schema) };
            assert_eq!(change.fields_dropped_from(&Object(json!({ "spec": spec }))), expected, "{spec} under {schema}");
        }
    }
}
