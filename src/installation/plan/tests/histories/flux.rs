//! A model of kustomize-controller and helm-controller, which act at once on every change.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    cluster::{Cause, Cluster},
    config::FLUX_FILES,
};
use crate::{
    flux::names::{HELM, KUSTOMIZE, NEVER_APPLY, NEVER_PRUNE},
    manifest::{Id, Object, owned, text},
};

/// Two deployers may undo each other's work for ever.
const MOST_ROUNDS: usize = 6;

impl Cluster {
    /// Lets Flux run until it has nothing more to do.
    pub fn settle(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let before = self.changes;
            let deployers: Vec<_> = self.objects.keys().filter(|id| controller_for(id).is_some()).cloned().collect();
            deployers.iter().for_each(|id| self.reconcile(id));
            if self.changes == before {
                return;
            }
        }
    }

    /// Gives the namespace of each running controller that watches a deployer.
    pub fn watchers(&self, deployer: &Id) -> Vec<&str> {
        let mut namespaces = Vec::new();
        for (id, live) in self.objects.iter().filter(|(id, _)| id.kind == "Deployment") {
            if Some(id.name.as_str()) == controller_for(deployer) && live["spec"]["replicas"] != 0 {
                let is_confined = !live["spec"]["template"]["spec"]["containers"][0]["args"].is_null();
                namespaces
                    .extend((!is_confined || id.namespace == deployer.namespace).then_some(id.namespace.as_str()));
            }
        }
        namespaces
    }

    /// Gives what the files of `flux_bootstrap_git`, or of the Flux CLI, hold in any folder.
    pub fn in_flux_files(&self) -> impl Iterator<Item = &Id> {
        self.git.iter().filter(|((_, name), _)| *name == FLUX_FILES).flat_map(|(_, file)| file.keys())
    }

    fn reconcile(&mut self, id: &Id) {
        let Some(deployer) = self.objects.get(id) else { return };
        let (spec, is_terminating) = (&deployer["spec"], deployer.is_terminating());
        let (is_suspended, is_blocked) = (spec["suspend"] == true, !spec["dependsOn"].is_null());
        let (prunes, has_finalizer) = (spec["prune"] != false, deployer.finalizers().next().is_some());
        let folder = self.folder_of(id, spec);
        // A path that is edited while the source is missing is still the cause of what Flux prunes once it is back.
        let last_url = self.folders.get(id).and_then(|folder| folder.split(' ').next());
        let expected = folder.clone().or_else(|| Some(format!("{} {}", last_url?, text(&spec["path"]))));
        self.folders.extend(expected.map(|folder| (id.clone(), folder)));
        self.note_what_is_stale(id);
        if self.watchers(id).is_empty() {
            return;
        }
        if is_terminating {
            let cause = self.causes[id].through(id);
            let inventory = self.inventories.remove(id).unwrap_or_default();
            inventory.keys().filter(|_| prunes && !is_suspended).for_each(|child| self.prune(id, child, &cause));
            return self.set_finalizers(id, &[]);
        }
        if !has_finalizer {
            self.set_finalizers(id, &["finalizers.fluxcd.io"]);
        }
        let Some(folder) = folder.filter(|_| !is_suspended && !is_blocked) else { return };
        let inventory = self.deploy(id, &folder);
        let entry =
            |it: &Id| json!({ "id": format!("{}_{}_{}_{}", it.namespace, it.name, it.group, it.kind), "v": "v1" });
        if self.inventories.get(id) == Some(&inventory) {
            return;
        }
        let entries: Vec<_> = inventory.keys().map(entry).collect();
        if !(self.has_old_releases && id.kind == "HelmRelease") {
            self.objects.get_mut(id).unwrap().object.put(&["status", "inventory", "entries"], entries);
        }
        for (child, stale_since) in self.inventories.insert(id.clone(), inventory).unwrap_or_default() {
            if let Some(step) = stale_since.filter(|_| prunes) {
                self.prune(id, &child, &Cause { step, through: vec![id.clone()] });
            }
        }
    }

    /// Only a root has a source, and deploys nothing without it. Any other deployer needs only its path.
    fn folder_of(&self, deployer: &Id, spec: &Value) -> Option<String> {
        let Some(name) = spec["sourceRef"]["name"].as_str() else { return Some(text(&spec["path"]).to_owned()) };
        let is_source = |id: &Id| id.kind == "GitRepository" && id.namespace == deployer.namespace && id.name == name;
        let (_, source) = self.objects.iter().find(|(id, _)| is_source(id))?;
        Some(format!("{} {}", text(&source["spec"]["url"]), text(&spec["path"])))
    }

    fn note_what_is_stale(&mut self, deployer: &Id) {
        let Some(folder) = self.folders.get(deployer) else { return };
        for (child, stale_since) in self.inventories.get_mut(deployer).into_iter().flatten() {
            let is_there = self.git.iter().any(|((it, _), file)| it == folder && file.contains_key(child));
            *stale_since = if is_there { None } else { stale_since.or(Some(self.step)) };
        }
    }

    /// Applies what differs from the folder, and gives the new inventory.
    fn deploy(&mut self, deployer: &Id, folder: &str) -> BTreeMap<Id, Option<usize>> {
        let files = self.git.iter().filter(|((it, _), _)| it == folder);
        let wanted: BTreeMap<_, _> = files.flat_map(|(_, file)| file).collect();
        let [name, namespace] = labels_of(deployer);
        let mut differing = Vec::new();
        for (id, object) in &wanted {
            let is_left = self.objects.get(id).is_some_and(|live| {
                let is_labelled = live.label(&name) == Some(&deployer.name);
                let applied = owned::applied_by(live, controller_for(deployer).unwrap()).unwrap_or(&Value::Null);
                let mut fields = applied["f:spec"].as_object().into_iter().flatten();
                let drops_a_field = fields.any(|(field, _)| object["spec"][&field["f:".len()..]].is_null());
                live.annotation(NEVER_APPLY.0).is_some() || (is_labelled && includes(live, object) && !drops_a_field)
            });
            differing.extend((!is_left).then(|| Object::clone(object)));
        }
        let inventory = wanted.into_keys().map(|id| (id.clone(), None)).collect();
        for mut object in differing {
            object.set_label(&name, &deployer.name);
            object.set_label(&namespace, &deployer.namespace);
            if deployer.kind == "HelmRelease" {
                object.annotate("meta.helm.sh/release-name", &deployer.name);
            }
            // What is rejected for want of its Namespace or its CRD is tried again in the next round.
            self.apply(controller_for(deployer).unwrap(), &object).ok();
        }
        inventory
    }

    /// A Kustomization spares what is protected, and what another has applied since. Helm spares nothing.
    fn prune(&mut self, deployer: &Id, child: &Id, cause: &Cause) {
        let Some(live) = self.objects.get(child) else { return };
        let [name, _] = labels_of(deployer);
        let is_spared = live.annotation(NEVER_PRUNE.0).is_some() || live.label(&name) != Some(&deployer.name);
        if deployer.kind == "HelmRelease" || !is_spared {
            self.delete_because(child, cause);
        }
    }
}

pub fn controller_for(id: &Id) -> Option<&'static str> {
    match id.kind.as_str() {
        "Kustomization" => Some(KUSTOMIZE),
        "HelmRelease" => Some(HELM),
        _ => None,
    }
}

fn labels_of(deployer: &Id) -> [String; 2] {
    ["name", "namespace"].map(|part| format!("{}/{part}", deployer.group))
}

fn includes(live: &Value, wanted: &Value) -> bool {
    match wanted.as_object() {
        Some(fields) => fields.iter().all(|(key, inner)| includes(&live[key], inner)),
        None => live == wanted,
    }
}
