//! What people and other tools do to the cluster and to Git.

use proptest::{prelude::*, sample::select};
use serde_json::json;

use super::{
    cluster::Cluster,
    config::{APPENDED, Config, FLUX_FILES, TOKEN, WIDGETS, file, users_object},
};
use crate::{
    flux::names::NEVER_PRUNE,
    installation::plan::tests::{CONTROLLER, CRD, HELM, INVENTORY, LOGIN, ROOT, TOOL, id, object},
    manifest::Object,
};

const USUAL_ROOT: &str = "Kustomization/flux/flux";
const TEAM: &str = "Kustomization/flux/team";
const APP: &str = "Kustomization/shop/app";
const RELEASE: &str = "HelmRelease/default/release";
const WEB: &str = "Deployment/shop/web";
const WIDGET: &str = "Widget/default/widget";
const OWN: &str = "Kustomization/flux/own";
const FIRST_FOLDER: &str = "https://git.example/a ./a";

/// Git starts with these objects in these folders.
const TREE: [(&str, &str); 8] = [
    (FIRST_FOLDER, "Namespace/shop"),
    (FIRST_FOLDER, TEAM),
    (FIRST_FOLDER, RELEASE),
    ("team/a", APP),
    ("app/a", WEB),
    ("release/a", "Deployment/default/chart"),
    ("extra/a", "Deployment/default/addon"),
    ("own/a", "Deployment/default/own"),
];

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Create(&'static str),
    Delete(&'static str),
    Suspend(&'static str, bool),
    MoveRoot,
    ScaleToZero(&'static str),
    /// The object is added to the sync's folder, or taken out of it.
    Commit(&'static str),
    CommitProtection(&'static str),
    CommitPruneFalse(&'static str),
    CommitOldFlux,
    /// A workload is added to Flux's own files.
    Append,
    /// A protected Widget is made in the Namespace that the sync deploys.
    KeepWidget,
    /// The provider loses the right to list Widgets, or gets it back.
    HideWidgets,
    FluxInstall,
    FluxBootstrap,
    Operator,
    Neighbour {
        is_confined: bool,
    },
}

pub fn event() -> impl Strategy<Value = Event> {
    use Event::*;
    let mut all = vec![MoveRoot, ScaleToZero(CONTROLLER), CommitOldFlux, FluxInstall, FluxBootstrap, Operator];
    all.extend([Append, KeepWidget, HideWidgets]);
    all.extend([true, false].map(|is_confined| Neighbour { is_confined }));
    all.extend([LOGIN, TOKEN, TOOL, WIDGET, OWN, "Deployment/flux/dashboard"].map(Create));
    all.extend([CONTROLLER, HELM, CRD, USUAL_ROOT, "GitRepository/flux/flux", TEAM, LOGIN, INVENTORY].map(Delete));
    all.push(Delete("Namespace/flux"));
    all.extend([USUAL_ROOT, ROOT, TEAM, RELEASE].map(|key| Suspend(key, true)));
    all.push(Suspend(USUAL_ROOT, false));
    all.extend(["Namespace/flux", TOOL, WIDGETS, WIDGET, TEAM].map(Commit));
    all.extend([CommitProtection(WEB), CommitProtection(APP), CommitPruneFalse(TEAM)]);
    select(all)
}

/// These come between two steps of a run.
pub fn intrusion() -> impl Strategy<Value = Event> {
    use Event::*;
    let mut all = vec![Append, Append, Commit(TOOL), Commit(TEAM), HideWidgets, KeepWidget];
    all.extend([true, false].map(|is_confined| Neighbour { is_confined }));
    all.extend([WIDGET, OWN, "HelmRelease/flux/own"].map(Create));
    select(all)
}

pub fn cluster_with_git(name: &'static str) -> Cluster {
    let mut cluster = Cluster::new(name);
    cluster.git.extend(TREE.map(|(folder, key)| ((folder.to_owned(), key), file([users_object(key, "a")]))));
    cluster
}

pub fn happen(cluster: &mut Cluster, config: &Config, event: Event) {
    let old =
        Config { version: "v2.6.0", url: config.url, path: config.path, manifests: [].into(), ..Config::default() };
    cluster.commits += 1;
    let mut edit_in_git = |key: &str, patch| {
        let copies = cluster.git.values_mut().filter_map(|file| file.get_mut(&id(key)));
        copies.for_each(|object| json_patch::merge(object, &patch));
    };
    match event {
        Event::CommitProtection(key) => {
            edit_in_git(key, json!({ "metadata": { "annotations": { NEVER_PRUNE.0: NEVER_PRUNE.1 } } }))
        }
        Event::CommitPruneFalse(key) => edit_in_git(key, json!({ "spec": { "prune": false } })),
        Event::Commit(key) => {
            if cluster.git.remove(&(config.folder(), key)).is_none() {
                cluster.git.insert((config.folder(), key), file([users_object(key, "a")]));
            }
        }
        Event::CommitOldFlux => drop(cluster.git.insert((old.folder(), FLUX_FILES), old.files())),
        Event::Append => {
            if let Some(files) = cluster.git.get_mut(&(config.folder(), FLUX_FILES)) {
                files.insert(id(APPENDED), users_object(APPENDED, "a"));
            }
        }
        Event::KeepWidget => {
            let mut widget = users_object("Widget/shop/kept", "a");
            widget.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
            if !cluster.objects.contains_key(&id(WIDGETS)) {
                cluster.apply("kubectl", &users_object(WIDGETS, "a")).ok();
            }
            cluster.apply("kubectl", &widget).ok();
        }
        Event::HideWidgets => cluster.hides_widgets = !cluster.hides_widgets,
        Event::Create(key) if cluster.objects.contains_key(&id(key)) => {}
        Event::Create(key) => drop(cluster.apply("kubectl", &users_object(key, "a"))),
        Event::Delete(key) => cluster.delete(&id(key)),
        Event::Suspend(key, suspend) => cluster.patch("kubectl", &id(key), &json!({ "spec": { "suspend": suspend } })),
        Event::MoveRoot => cluster.patch("kubectl", &id(USUAL_ROOT), &json!({ "spec": { "path": "./b" } })),
        Event::ScaleToZero(key) => cluster.patch("kubectl", &id(key), &json!({ "spec": { "replicas": 0 } })),
        Event::FluxInstall => install(cluster, "flux", "flux", old.components("flux")),
        Event::FluxBootstrap => {
            cluster.git.insert((old.folder(), FLUX_FILES), old.files());
            install(cluster, "flux", "flux", old.files().into_values().collect());
        }
        Event::Operator => {
            cluster.has_operator = true;
            install(cluster, "flux-operator", "flux", old.components("flux"));
        }
        Event::Neighbour { is_confined } => {
            let mut objects = old.components("other");
            for controller in objects.iter_mut().filter(|it| is_confined && it.kind() == "Deployment") {
                controller["spec"]["template"]["spec"]["containers"][0]["args"] =
                    json!(["--watch-all-namespaces=false"]);
            }
            objects.push(users_object("Kustomization/other/theirs", "a"));
            cluster.git.insert(("theirs/a".into(), "theirs"), file([users_object("Deployment/other/theirs", "a")]));
            install(cluster, "flux", "other", objects);
        }
    }
}

fn install(cluster: &mut Cluster, installer: &'static str, namespace: &str, objects: Vec<Object>) {
    for object in [object(&format!("Namespace/{namespace}"), json!({}))].into_iter().chain(objects) {
        cluster.apply(installer, &object).ok();
    }
}
