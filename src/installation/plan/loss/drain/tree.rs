//! What takes what along: a deployer its children, an owner what it owns, and a Namespace or a CRD what it holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::observed::Scan,
    manifest::{Id, Reference, array, kinds, text},
};

pub(super) type Ids<'a> = BTreeSet<&'a Id>;

pub(super) struct Tree<'a> {
    pub objects: &'a BTreeMap<Id, Live>,
    pub deployers: Ids<'a>,
    /// These lead from a deployer to all that its inventory lists or that has its labels. Either may be out of date.
    pub deployed: Links<'a>,
    /// These lead from a deployer to those of its children that Flux deletes with it.
    pub pruned: Links<'a>,
    /// These lead from an owner to what it owns, and from a claim to the volume that is deleted with it.
    pub owned: Links<'a>,
    /// These lead from a Namespace or a CRD to its objects.
    pub held: Links<'a>,
}

#[derive(Default)]
pub(super) struct Links<'a> {
    down: HashMap<&'a Id, Vec<&'a Id>>,
    up: HashMap<&'a Id, Vec<&'a Id>>,
}

impl<'a> Links<'a> {
    pub(super) fn below(&self, id: &Id) -> impl Iterator<Item = &'a Id> + use<'a, '_> {
        self.down.get(id).into_iter().flatten().copied()
    }

    pub(super) fn above(&self, id: &Id) -> impl Iterator<Item = &'a Id> + use<'a, '_> {
        self.up.get(id).into_iter().flatten().copied()
    }

    fn add(&mut self, above: &'a Id, below: &'a Id) {
        let known = self.up.entry(below).or_default();
        if above != below && !known.contains(&above) {
            known.push(above);
            self.down.entry(above).or_default().push(below);
        }
    }
}

impl<'a> Tree<'a> {
    pub(super) fn new(scan: &'a Scan) -> Self {
        let objects = &scan.objects;
        let deployers = objects.keys().filter(|id| names::deploys_workloads(id)).collect();
        let (deployed, pruned, owned, held) = Default::default();
        let mut tree = Self { objects, deployers, deployed, pruned, owned, held };
        for deployer in tree.deployers.clone() {
            for listed in deployed::inventory(&objects[deployer]) {
                tree.add_child(deployer, &listed.id, true);
            }
        }
        let by_name = |kind| tree.of_kind(kind).map(|id| (id.name.as_str(), id)).collect::<HashMap<_, _>>();
        let (namespaces, crds) = (by_name(kinds::NAMESPACE), by_name(kinds::CRD));
        for (id, live) in objects {
            for parent in deployed::parents(live) {
                tree.find(&parent).inspect(|parent| tree.add_child(parent, id, false));
            }
            for (owner, uid) in owners_named_by(live) {
                let found = places_of(&owner).iter().find_map(|place| tree.find(place));
                let is_same = |found: &&Id| uid.is_empty() || objects[*found].meta("uid") == uid;
                found.filter(is_same).inspect(|owner| tree.owned.add(owner, id));
            }
            let crd = if kinds::is_built_in(id) { None } else { crds.get(live.resource.to_string().as_str()) };
            for holder in namespaces.get(id.namespace.as_str()).into_iter().chain(crd) {
                tree.held.add(holder, id);
            }
        }
        tree
    }

    pub(super) fn find(&self, id: &Id) -> Option<&'a Id> {
        self.objects.get_key_value(id).map(|(id, _)| id)
    }

    pub(super) fn named(&self, (group, kind): kinds::Kind, namespace: &str, name: &str) -> Option<&'a Id> {
        self.find(&Id { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.into() })
    }

    pub(super) fn of_kind(&self, kind: kinds::Kind) -> impl Iterator<Item = &'a Id> + use<'a> {
        let first = Id { kind: kind.1.into(), group: kind.0.into(), namespace: String::new(), name: String::new() };
        self.objects.range(first..).map(|(id, _)| id).take_while(move |id| id.is(kind))
    }

    pub(super) fn crds_of_group(&self, group: &str) -> impl Iterator<Item = &'a Id> {
        self.of_kind(kinds::CRD).filter(move |crd| crd.name.split_once('.').is_some_and(|(_, own)| own == group))
    }

    pub(super) fn live(&self, id: &Id) -> &'a Live {
        &self.objects[id]
    }

    /// Whether the object names owners, and all of them are gone. Kubernetes then deletes it too.
    pub(super) fn is_abandoned(&self, id: &Id) -> bool {
        self.owned.above(id).next().is_none() && !owners_named_by(self.live(id)).is_empty()
    }

    /// Gives a deployer and all its ancestors.
    pub(super) fn lineage(&self, id: &'a Id) -> Ids<'a> {
        reach([id], |it| self.deployed.above(it).collect())
    }

    fn add_child(&mut self, deployer: &'a Id, child: &Id, is_listed: bool) {
        let Some(child) = self.find(child) else { return };
        self.deployed.add(deployer, child);
        if deployed::goes_with(self.live(child), self.live(deployer), is_listed) {
            self.pruned.add(deployer, child);
        }
    }
}

/// Gives the first objects, and all to which `next` leads from them.
pub(super) fn reach<'a>(
    first: impl IntoIterator<Item = &'a Id>,
    mut next: impl FnMut(&'a Id) -> Vec<&'a Id>,
) -> Ids<'a> {
    let (mut found, mut unvisited) = (Ids::new(), Vec::from_iter(first));
    while let Some(id) = unvisited.pop() {
        if found.insert(id) {
            unvisited.extend(next(id));
        }
    }
    found
}

/// Gives each owner with its UID. A claim counts as the owner of a volume that is deleted with it, and so does a snapshot.
pub(super) fn owners_named_by(live: &Live) -> Vec<(Id, &str)> {
    let spec = &live["spec"];
    let owner = |api_version, kind, reference: &'_ Value| {
        let namespace = reference["namespace"].as_str().unwrap_or(live.namespace());
        Reference::new(api_version, kind, namespace, text(&reference["name"])).id
    };
    let references = array(&live["metadata"]["ownerReferences"]).iter();
    let mut owners: Vec<_> =
        references.map(|it| (owner(text(&it["apiVersion"]), text(&it["kind"]), it), text(&it["uid"]))).collect();
    if spec["persistentVolumeReclaimPolicy"] == "Delete" && spec["claimRef"].is_object() {
        owners.push((owner("v1", kinds::CLAIM.1, &spec["claimRef"]), text(&spec["claimRef"]["uid"])));
    }
    if live.is(kinds::SNAPSHOT_CONTENT) && spec["deletionPolicy"] == "Delete" {
        let snapshot = &spec["volumeSnapshotRef"];
        owners.push((owner(live.api_version(), "VolumeSnapshot", snapshot), text(&snapshot["uid"])));
    }
    owners
}

/// An owner is in the namespace of what it owns, or in none.
pub(super) fn places_of(owner: &Id) -> [Id; 2] {
    [owner.clone(), Id { namespace: String::new(), ..owner.clone() }]
}
