//! What Kustomizations and HelmReleases have deployed, and the order in which it can be taken away.

use std::collections::{BTreeMap, BTreeSet};

use super::names;
use crate::manifest::{Id, Object, Reference, array, kinds, text};

/// Empty for one that deploys to another cluster.
pub fn inventory(deployer: &Object) -> Vec<Reference> {
    let entries =
        if deployer["spec"]["kubeConfig"].is_null() { array(&deployer["status"]["inventory"]["entries"]) } else { &[] };
    let parse = |entry: &serde_json::Value| {
        let (namespace, rest) = text(&entry["id"]).split_once('_')?;
        let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
        let id =
            Id { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.replace("__", ":") };
        Some(Reference { id, version: text(&entry["v"]).into() })
    };
    entries.iter().filter_map(parse).collect()
}

/// Whether Flux deletes the inventory along with the object, suspension aside.
pub fn prunes_on_deletion(deployer: &Object) -> bool {
    match text(&deployer["spec"]["deletionPolicy"]) {
        "" | "MirrorPrune" => deployer["spec"]["prune"] != false,
        policy => policy != "Orphan",
    }
}

/// Whether an object asks Flux or Helm not to delete it.
pub fn is_protected(object: &Object) -> bool {
    let switches = [
        names::NEVER_PRUNE,
        names::NEVER_APPLY,
        ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
        ("helm.sh/resource-policy", "keep"),
    ];
    switches.iter().any(|(key, value)| {
        [object.label(key), object.annotation(key)].iter().flatten().any(|it| it.eq_ignore_ascii_case(value))
    })
}

/// Whether Flux deletes `object` when `deployer` goes. Helm keeps CRDs and the namespace that it made.
pub fn is_pruned_with(object: &Object, deployer: &Id) -> bool {
    let is_kept_by_helm = deployer.is(names::HELM_RELEASE) && (object.is(kinds::CRD) || object.is(kinds::NAMESPACE));
    !is_protected(object) && !is_kept_by_helm && parents(object).any(|parent| parent == *deployer)
}

/// The deployers that an object's labels name.
pub fn parents(object: &Object) -> impl Iterator<Item = Id> {
    [names::KUSTOMIZATION, names::HELM_RELEASE].into_iter().filter_map(|kind| names::deployer_of(object, kind))
}

/// Those of `remaining` that can go now. Children go before their parent; and a dependent, with all below it, goes
/// before what it depends on, with all below that.
pub fn next_to_remove(remaining: &[Object]) -> Vec<&Object> {
    let by_id: BTreeMap<_, _> = remaining.iter().map(|object| (object.id(), object)).collect();
    let lineage = |object: &Object| {
        let (mut found, mut next) = (BTreeSet::new(), vec![object.id()]);
        while let Some(id) = next.pop() {
            let above = by_id.get(&id).map(|it| parents(it)).filter(|_| found.insert(id));
            next.extend(above.into_iter().flatten());
        }
        found
    };
    let (mut with_children, mut needed) = (BTreeSet::new(), BTreeSet::new());
    for object in remaining {
        let own = lineage(object);
        with_children.extend(parents(object).filter(|parent| *parent != object.id()));
        // To depend on one's own ancestor says nothing about its other children.
        needed.extend(dependencies(object).filter(|dependency| !own.contains(dependency)));
    }
    let childless: Vec<_> = remaining.iter().filter(|object| !with_children.contains(&object.id())).collect();
    let free: Vec<_> = childless.iter().copied().filter(|object| lineage(object).is_disjoint(&needed)).collect();
    // In a cycle, any order is as good as another.
    [free, childless, remaining.iter().collect()].into_iter().find(|wave| !wave.is_empty()).unwrap_or_default()
}

fn dependencies(object: &Object) -> impl Iterator<Item = Id> {
    array(&object["spec"]["dependsOn"]).iter().map(|dependency| Id {
        namespace: dependency["namespace"].as_str().unwrap_or(object.namespace()).into(),
        name: text(&dependency["name"]).into(),
        ..object.id()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each is `name parent dependency`, with `-` for none.
    fn waves(lines: &[&str]) -> String {
        let make = |line: &&str| {
            let [name, parent, dependency] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let mut object = Object::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux", name);
            object.set_label("kustomize.toolkit.fluxcd.io/name", parent);
            object.set_label("kustomize.toolkit.fluxcd.io/namespace", "flux");
            object.put(&["spec", "dependsOn"], json!([{ "name": dependency }]));
            object
        };
        let (mut remaining, mut waves) = (lines.iter().map(make).collect::<Vec<_>>(), Vec::new());
        while !remaining.is_empty() {
            let wave: Vec<_> = next_to_remove(&remaining).iter().map(|it| it.name().to_owned()).collect();
            remaining.retain(|object| !wave.iter().any(|name| name == object.name()));
            waves.push(wave.join("+"));
        }
        waves.join(" ")
    }

    #[test]
    fn dependents_and_children_go_first() {
        let tree =
            ["root root -", "infra root root", "operator infra -", "apps root infra", "shop apps -", "alone root -"];
        assert_eq!(waves(&tree), "shop+alone apps operator infra root");
        assert_eq!(waves(&["a - b", "b - a", "c - a"]), "c a+b");
    }
}
