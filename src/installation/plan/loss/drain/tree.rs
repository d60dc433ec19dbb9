//! Which Kustomization or HelmRelease has deployed what.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::{Live, resource::CLAIMS},
    flux::{deployed, names},
    installation::{observed::Scan, record::Volume},
    manifest::{Id, text},
};

pub(super) struct Tree<'a> {
    pub objects: &'a BTreeMap<Id, Live>,
    pub deployers: BTreeMap<Id, &'a Live>,
    /// These are the RoleBindings and the ClusterRoleBindings.
    pub bindings: Vec<&'a Live>,
    /// These volumes are bound, and are deleted when their claims are.
    pub volumes: Vec<Volume>,
    children: BTreeMap<Id, BTreeSet<Id>>,
    parents: BTreeMap<Id, BTreeSet<Id>>,
}

impl<'a> Tree<'a> {
    /// An object is a deployer's child by its inventory or by its own labels. Either may be missing or out of date.
    pub(super) fn new(scan: &'a Scan) -> Self {
        let objects = &scan.objects;
        let deployers: BTreeMap<_, _> = objects
            .iter()
            .filter(|(id, _)| names::deploys_workloads(id))
            .map(|(id, live)| (id.clone(), live))
            .collect();
        let mut links = Vec::new();
        for (id, deployer) in &deployers {
            links.extend(deployed::inventory(deployer).into_iter().map(|child| (id.clone(), child.id)));
        }
        for (id, object) in objects {
            links.extend(deployed::parents(object).map(|parent| (parent, id.clone())));
        }
        links
            .retain(|(parent, child)| parent != child && deployers.contains_key(parent) && objects.contains_key(child));

        let (mut children, mut parents) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (parent, child) in links {
            children.entry(parent.clone()).or_default().insert(child.clone());
            parents.entry(child).or_default().insert(parent);
        }
        let bindings = objects.values().filter(|it| it.kind().ends_with("RoleBinding")).collect();
        Self { objects, deployers, bindings, volumes: volumes(objects), children, parents }
    }

    pub(super) fn children(&self, deployer: &Id) -> impl Iterator<Item = &Id> + use<'_> {
        self.children.get(deployer).into_iter().flatten()
    }

    pub(super) fn parents(&self, object: &Id) -> impl Iterator<Item = &Id> + use<'_> {
        self.parents.get(object).into_iter().flatten()
    }
}

fn volumes(objects: &BTreeMap<Id, Live>) -> Vec<Volume> {
    let mut volumes = Vec::new();
    for volume in objects.values().filter(|it| it["spec"]["persistentVolumeReclaimPolicy"] == "Delete") {
        let reference = &volume["spec"]["claimRef"];
        let claim = CLAIMS.named(text(&reference["namespace"]), text(&reference["name"])).id();
        if objects.contains_key(&claim) {
            volumes.push(Volume { name: volume.name().to_owned(), claim });
        }
    }
    volumes
}
