//! What `installation::observe` would read from the model. It shows a planner no object that the real one would not.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    cluster::Cluster,
    config::{Config, EXTRA, FLUX_FILES, TOKEN, WIDGETS},
};
use crate::{
    cluster::Live,
    flux::{contents::Contents, names},
    git::Edits,
    installation::{
        OnDestroy, Record, Spec,
        inventory::{self, Inventory},
        marks,
        observe::gist,
        observed::{self, DryRun, Git, Observed, Operator, Rewrite},
        plan::tests::{TOOL, id, live},
        step::{Look, Scan},
    },
    manifest::{Document, Id, Object, Role, kinds},
};

impl Cluster {
    /// It fails where the real one would.
    pub fn look(&self, look: &Look, record: &Record, observed: &mut Observed) -> Result<(), ()> {
        let read_again = |observed: &mut Observed, ids: Vec<Id>| {
            ids.iter().for_each(|id| drop(observed.objects.remove(id)));
            observed.forget_inventory();
            self.add(observed, ids.into_iter().chain([inventory::address("flux").id()]));
        };
        match look {
            Look::ForInstall(spec) => *observed = self.for_install(spec, record),
            Look::ForRemoval(mode, scan) => *observed = self.for_removal(record, *mode, *scan)?,
            Look::ForPrerequisite(prerequisite) => {
                *observed = self.for_prerequisite(prerequisite.declared.keys().cloned());
                let address = |id: &Id| (id.clone(), live(&id.to_string(), json!({})).address());
                observed.addresses = prerequisite.declared.keys().map(address).collect();
                self.add(observed, prerequisite.rendered.namespaces().iter().map(|it| id(&format!("Namespace/{it}"))));
            }
            Look::Installation => *observed = self.for_teardown(record),
            Look::Flux => {
                let kept = observed.kept_beside_flux(record);
                *observed = self.for_teardown(record);
                observed.objects.retain(|id, _| !record.is_users_built_in(id));
                observed.restore(kept);
            }
            Look::Surroundings(scan) => {
                self.look(&Look::Workloads, record, observed)?;
                read_again(observed, Vec::new());
                let Observed { neighbours, operator, .. } = self.for_teardown(record);
                (observed.neighbours, observed.operator) = (neighbours, operator);
                self.count(observed, |_| true);
                observed.scan = self.scan(*scan, observed)?;
            }
            Look::Workloads => {
                observed.forget_workloads();
                observed.objects.extend(self.select(|id, _| id.namespace == "flux" && id.is(kinds::DEPLOYMENT)));
            }
            Look::Objects(references) => read_again(observed, references.iter().map(|it| it.id.clone()).collect()),
            Look::Altered => read_again(observed, record.drain.altered.iter().map(|it| it.id.clone()).collect()),
            Look::Git(_) | Look::Nothing => {}
        }
        Ok(())
    }

    /// An edit names the folder whose files for Flux it writes or removes.
    pub fn read_git(&self, wanted: Option<&Config>, former: Option<&Config>) -> Git {
        let rewrite = |folder: String, next: Option<BTreeMap<Id, Object>>| {
            let now = self.git.get(&(folder.clone(), FLUX_FILES));
            (now != next.as_ref()).then(|| Rewrite {
                edits: Edits::from([(folder, next.as_ref().map(|_| String::new()))]),
                before: contents(now.cloned().unwrap_or_default()),
                as_last_written: contents(former.map(Config::files).unwrap_or_default()),
                after: contents(next.unwrap_or_default()),
                kustomization: now.map(|_| json!({})),
                is_built: true,
                is_sealed: false,
            })
        };
        // Another URL is another repository.
        let is_left = |former: &&Config| wanted.is_none_or(|it| it.url == former.url && it.path != former.path);
        Git {
            commit: Some(self.commits.to_string()),
            writing: wanted.and_then(|config| rewrite(config.folder(), Some(config.files()))),
            removal: former.filter(is_left).and_then(|config| rewrite(config.folder(), None)),
            changed_inputs: Vec::new(),
        }
    }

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

    pub fn for_prerequisite(&self, ids: impl IntoIterator<Item = Id>) -> Observed {
        let has_no_deployers = !self.objects.keys().any(names::deploys_workloads);
        let mut observed = Observed { cluster: self.name.into(), has_no_deployers, ..Observed::default() };
        self.add(&mut observed, ids);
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

    pub fn for_removal(&self, record: &Record, mode: OnDestroy, scan: Option<Scan>) -> Result<Observed, ()> {
        let mut observed = self.for_teardown(record);
        if mode == OnDestroy::Forget {
            self.count(&mut observed, |id| id.namespace == "flux");
        }
        Ok(Observed { scan: self.scan(scan, &observed)?, ..observed })
    }

    fn scan(&self, scan: Option<Scan>, observed: &Observed) -> Result<observed::Scan, ()> {
        let is_listed = |id: &Id| self.inventories.values().any(|inventory| inventory.contains_key(id));
        let mut objects = match scan {
            None => return Ok(observed::Scan::default()),
            Some(Scan::Namespace) => self.select(|id, _| {
                id.namespace == "flux" && (!observed.neighbours.is_empty() || !names::is_flux_group(&id.group))
            }),
            Some(Scan::WhatFluxDeployed) => {
                let gist = |live: &Live| Live::new(&live.resource, gist::of(live.object.clone()));
                self.objects.iter().map(|(id, live)| (id.clone(), gist(live))).collect()
            }
        };
        let mut unreadable = Vec::new();
        if self.hides_widgets {
            if objects.keys().any(|id| id.kind == "Widget" && is_listed(id)) {
                return Err(());
            }
            objects.retain(|id, _| id.kind != "Widget");
            unreadable.push(live("Widget/any/any", json!({})).resource);
        }
        Ok(observed::Scan { objects, unreadable, unavailable: Vec::new() })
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
        if self.hides_widgets {
            observed.counts.remove(&id(WIDGETS).name);
        }
    }
}

/// The objects of `manifests` stand for those that an override lists. Any other is in one of Flux's own files.
fn contents(file: BTreeMap<Id, Object>) -> Contents {
    let role = |it: &Id| if [TOOL, EXTRA, WIDGETS, TOKEN].map(id).contains(it) { Role::Extra } else { Role::Flux };
    let objects = file.into_iter().map(|(id, object)| (id.clone(), Document::made_by("git", role(&id), object)));
    Contents { objects: objects.collect(), ..Contents::default() }
}

fn is_fluxs(live: &Live) -> bool {
    live.label(names::PART_OF) == Some("flux")
}
