//! What `installation::observe` would read from the model. It shows a planner no object that the real one would not.

use std::collections::BTreeMap;

use serde_json::json;

use super::cluster::Cluster;
use crate::{
    cluster::Live,
    flux::{deployed, names},
    installation::{
        OnDestroy, OnNamespace, Record, Removal, Spec,
        inventory::{self, Inventory},
        marks,
        observed::{DryRun, Observed, Operator, Scan},
        plan::{
            self, Workloads,
            tests::{id, live},
        },
    },
    manifest::{Id, Object, kinds},
};

impl Cluster {
    pub fn for_refresh(&self, record: &Record) -> Observed {
        let operator = if self.has_operator { Operator::Here } else { Operator::Nowhere };
        let mut observed =
            Observed { cluster: self.name.into(), namespace: "flux".into(), operator, ..Observed::default() };
        self.add(&mut observed, [id("Namespace/flux"), inventory::address("flux").id()]);
        let Inventory { objects, drain } = observed.inventory_of(record);
        let recorded = record.objects.iter().map(|entry| entry.reference.clone()).chain(record.drain.altered.clone());
        let listed = objects.into_iter().map(|item| item.reference).chain(drain.altered);
        self.add(&mut observed, recorded.chain(listed).map(|reference| reference.id));
        if !record.drain.draining.is_empty() || observed.objects.values().any(|it| marks::is_suspended_by_us(it)) {
            observed.objects.extend(self.select(|_, live| marks::is_suspended_by_us(live)));
        }
        observed
    }

    pub fn for_teardown(&self, record: &Record) -> Observed {
        let mut observed = self.for_refresh(record);
        observed.objects.extend(self.select(|id, _| {
            let is_candidate = id.namespace == "flux" && (id.is(kinds::DEPLOYMENT) || kinds::is_support(id));
            (is_candidate || names::is_flux_crd(id)) && !observed.objects.contains_key(id)
        }));
        let elsewhere = self.select(|id, it| id.namespace != "flux" && id.is(kinds::DEPLOYMENT) && is_fluxs(it));
        for (id, controller) in elsewhere {
            observed.neighbours.entry(id.namespace).or_default().push(controller.object);
        }
        self.count(&mut observed, |_| true);
        observed
    }

    pub fn for_import(&self, blank: &Record) -> Observed {
        let mut observed = self.for_teardown(blank);
        let may_be_root =
            |id: &Id, it: &Live| id.is(names::KUSTOMIZATION) && (marks::owner(it).is_some() || id.name == "flux");
        observed.objects.extend(self.select(may_be_root));
        let parents: Vec<_> = observed.controllers().filter_map(|it| names::kustomization_of(it)).collect();
        let inventory = observed.inventory_secret().map(|secret| Inventory::in_secret(secret)).unwrap_or_default();
        let listed = inventory.objects.into_iter().map(|item| item.reference);
        self.add(&mut observed, listed.chain(parents).map(|reference| reference.id));
        self.add_sources(&mut observed);
        observed
    }

    pub fn for_install(&self, spec: &Spec, record: &Record) -> Observed {
        let mut observed = self.for_teardown(record);
        self.add(&mut observed, spec.objects.objects().map(Object::id));
        self.add(&mut observed, spec.objects.namespaces().iter().map(|name| id(&format!("Namespace/{name}"))));
        self.add(&mut observed, spec.needed_secrets.iter().map(|it| id(&format!("Secret/flux/{}", it.name))));
        let parents: Vec<_> = observed.objects.values().filter_map(|it| names::kustomization_of(it)).collect();
        self.add(&mut observed, parents.into_iter().map(|parent| parent.id));
        self.add_sources(&mut observed);
        for object in spec.objects.objects() {
            observed.addresses.insert(object.id(), live(&object.id().to_string(), json!({})).address());
            if self.meets_immutable_field(object) {
                observed.dry_runs.insert(object.id(), DryRun::MetImmutableField(String::new()));
            }
        }
        observed
    }

    pub fn for_destroy(&self, record: &Record, removal: Removal) -> Observed {
        let mut observed = self.for_teardown(record);
        if removal.mode == OnDestroy::Forget {
            self.count(&mut observed, |id| id.namespace == "flux");
        }
        if plan::fate_of_workloads(record, removal) == Workloads::AreDrained {
            observed.scan = self.what_flux_deployed();
        } else if removal.namespace != OnNamespace::Keep {
            let matters = |id: &Id| !observed.neighbours.is_empty() || !names::is_flux_group(&id.group);
            observed.scan.objects = self.select(|id, _| id.namespace == "flux" && matters(id));
        }
        observed
    }

    pub fn what_flux_deployed(&self) -> Scan {
        let objects = self.select(|id, live| {
            let is_listed = self.inventories.values().any(|inventory| inventory.contains_key(id));
            let is_labelled = deployed::parents(live).next().is_some();
            names::deploys_workloads(id) || is_listed || is_labelled || deployed::is_protected(live)
        });
        Scan { objects, ..Scan::default() }
    }

    fn select(&self, is_wanted: impl Fn(&Id, &Live) -> bool) -> BTreeMap<Id, Live> {
        let wanted = self.objects.iter().filter(|(id, live)| is_wanted(id, live));
        wanted.map(|(id, live)| (id.clone(), live.clone())).collect()
    }

    fn add(&self, observed: &mut Observed, ids: impl IntoIterator<Item = Id>) {
        for id in ids {
            if let Some(live) = self.objects.get(&id) {
                observed.objects.entry(id).or_insert_with(|| live.clone());
            }
        }
    }

    fn add_sources(&self, observed: &mut Observed) {
        let sources: Vec<_> = observed.of_kind(names::KUSTOMIZATION).filter_map(|it| names::source_of(it)).collect();
        self.add(observed, sources.into_iter().map(|source| source.id));
    }

    fn count(&self, observed: &mut Observed, is_in_scope: fn(&Id) -> bool) {
        for crd in observed.objects.keys().filter(|id| id.is(kinds::CRD)) {
            observed.counts.insert(crd.name.clone(), self.contents(crd).into_iter().filter(is_in_scope).count() as u64);
        }
    }
}

fn is_fluxs(live: &Live) -> bool {
    live.label(names::PART_OF) == Some("flux")
}
