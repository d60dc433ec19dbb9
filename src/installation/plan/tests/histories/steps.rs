//! All that can happen in a history, and how often.

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::json;

use super::{
    cluster::Cluster,
    config::{Config, EXTRA, FLUX_FILES, Login, TOKEN, WIDGETS, file, users_object},
    terraform::Workspace,
};
use crate::{
    flux::names::NEVER_PRUNE,
    installation::{
        OnDestroy, OnNamespace,
        plan::tests::{CONTROLLER, CRD, HELM, INVENTORY, LOGIN, ROOT, TOOL, id, object},
    },
    manifest::{Object, Role},
};

const USUAL_ROOT: &str = "Kustomization/flux/flux";
const TEAM: &str = "Kustomization/flux/team";
const APP: &str = "Kustomization/shop/app";
const RELEASE: &str = "HelmRelease/default/release";
const WEB: &str = "Deployment/shop/web";
const WIDGET: &str = "Widget/default/widget";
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
pub enum Step {
    Edit(Argument),
    /// The arguments that decide the objects of this role are unknown in the plan.
    Apply(Ending, Option<Role>),
    SavePlan,
    ApplySavedPlan,
    Destroy(Ending),
    Replace(Ending),
    /// The new resource is created before the old one is destroyed. With `moved`, a rename changes nothing at all.
    RenameWithoutMoved,
    /// State goes from `flux_bootstrap_git` to `flux_bootstrap` by `moved`. The other way, it is dropped.
    ChangeResource,
    Import,
    LoseState,
    LoseRecord,
    SwitchCluster,
    RemoveFluxFromGit,
    Outside(Event),
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Finished,
    /// It ends after this many writes, and Terraform stores the record.
    Stopped(usize),
    /// It ends after this many writes, and the record is lost.
    Killed(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Version,
    Helm,
    Sync,
    SyncName,
    Url,
    Path,
    Prune,
    Manifest(&'static str),
    Variant,
    Login(Login),
    Adopt,
    OnDestroy(OnDestroy),
    KeepNamespace,
}

/// What people and other tools do to the cluster and to Git.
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
    FluxInstall,
    FluxBootstrap,
    Operator,
    Neighbour {
        is_confined: bool,
    },
}

pub fn history() -> impl Strategy<Value = Vec<Step>> {
    let apply = Step::Apply(Ending::Finished, None);
    // Most of what is of interest needs a Flux, and most edits matter only once they are applied.
    let opening = select(vec![
        vec![],
        vec![apply],
        vec![Step::Edit(Argument::OnDestroy(OnDestroy::Drain)), apply],
        vec![Step::ChangeResource, apply],
        vec![Step::ChangeResource, apply, Step::ChangeResource],
        vec![Step::Outside(Event::FluxBootstrap), Step::ChangeResource],
        vec![Step::Outside(Event::FluxBootstrap), Step::Edit(Argument::Adopt)],
    ]);
    let destroy = Step::Destroy(Ending::Finished);
    let closing =
        select(vec![vec![], vec![apply], vec![destroy], vec![apply, Step::RemoveFluxFromGit], vec![apply, destroy]]);
    (opening, vec(step(), 0..11), closing).prop_map(|(opening, middle, closing)| [opening, middle, closing].concat())
}

fn step() -> impl Strategy<Value = Step> {
    use Step::*;
    let unknown = option::weighted(0.2, select(vec![Role::Flux, Role::Sync, Role::Credential, Role::Extra]));
    let others = [SavePlan, ApplySavedPlan, RenameWithoutMoved, ChangeResource, Import, LoseState, LoseRecord];
    prop_oneof![
        12 => argument().prop_map(Edit),
        6 => (ending(), unknown).prop_map(|(ending, unknown)| Apply(ending, unknown)),
        3 => ending().prop_map(Destroy),
        1 => ending().prop_map(Replace),
        4 => select([&others[..], &[SwitchCluster, RemoveFluxFromGit]].concat()),
        10 => event().prop_map(Outside),
    ]
}

fn ending() -> impl Strategy<Value = Ending> {
    let writes = || prop_oneof![0..5_usize, 0..20_usize];
    prop_oneof![3 => Just(Ending::Finished), 1 => writes().prop_map(Ending::Stopped), 1 => writes().prop_map(Ending::Killed)]
}

fn argument() -> impl Strategy<Value = Argument> {
    use Argument::{Adopt, Helm, KeepNamespace, Manifest, Path, Prune, Sync, SyncName, Url, Variant, Version};
    let mut all = vec![Version, Helm, Sync, SyncName, Url, Path, Prune, Variant, Adopt, KeepNamespace];
    all.extend([TOOL, EXTRA, WIDGETS, TOKEN].map(Manifest));
    all.extend([Login::Value("b"), Login::Existing, Login::None].map(Argument::Login));
    all.extend(
        [OnDestroy::Uninstall, OnDestroy::KeepCrds, OnDestroy::Drain, OnDestroy::Forget].map(Argument::OnDestroy),
    );
    select(all)
}

fn event() -> impl Strategy<Value = Event> {
    use Event::*;
    let mut all = vec![MoveRoot, ScaleToZero(CONTROLLER), CommitOldFlux, FluxInstall, FluxBootstrap, Operator];
    all.extend([true, false].map(|is_confined| Neighbour { is_confined }));
    all.extend([LOGIN, TOKEN, TOOL, WIDGET, "Kustomization/flux/own", "Deployment/flux/dashboard"].map(Create));
    all.extend([CONTROLLER, HELM, CRD, USUAL_ROOT, "GitRepository/flux/flux", TEAM, LOGIN, INVENTORY].map(Delete));
    all.push(Delete("Namespace/flux"));
    all.extend([USUAL_ROOT, ROOT, TEAM, RELEASE].map(|key| Suspend(key, true)));
    all.push(Suspend(USUAL_ROOT, false));
    all.extend(["Namespace/flux", TOOL, WIDGETS, WIDGET, TEAM].map(Commit));
    all.extend([CommitProtection(WEB), CommitProtection(APP), CommitPruneFalse(TEAM)]);
    select(all)
}

pub fn cluster_with_git(name: &'static str) -> Cluster {
    let mut cluster = Cluster::new(name);
    cluster.git.extend(TREE.map(|(folder, key)| ((folder.to_owned(), key), file([users_object(key, "a")]))));
    cluster
}

impl Workspace {
    pub fn take(&mut self, step: Step) {
        let follows_an_apply = std::mem::take(&mut self.has_just_applied);
        self.begin_step();
        match step {
            Step::Edit(argument) => edit(&mut self.config, argument),
            Step::Apply(ending, unknown) => self.plan_and_apply(ending, unknown),
            Step::SavePlan => self.save_plan(),
            Step::ApplySavedPlan => self.apply_saved_plan(),
            Step::Destroy(ending) => self.plan_and_destroy(ending, follows_an_apply),
            Step::Replace(ending) => self.replace(ending),
            Step::RenameWithoutMoved => self.rename(),
            Step::ChangeResource => self.change_resource(),
            Step::Import => self.import(),
            Step::LoseState => self.state = None,
            Step::LoseRecord => self.lose_record(),
            Step::SwitchCluster => std::mem::swap(&mut self.cluster, &mut self.other_cluster),
            Step::RemoveFluxFromGit => self.remove_flux_from_git(follows_an_apply),
            Step::Outside(event) => happen(&mut self.cluster, &self.config, event),
        }
        self.end_step(step);
    }
}

fn edit(config: &mut Config, argument: Argument) {
    let other = |now: &str, [one, other]: [&'static str; 2]| if now == one { other } else { one };
    match argument {
        Argument::Version => config.version = other(config.version, ["v2.7.0", "v2.8.0"]),
        Argument::Helm => config.has_helm = !config.has_helm,
        Argument::Sync => config.has_sync = !config.has_sync,
        Argument::SyncName => config.sync_name = other(config.sync_name, ["flux", "root"]),
        Argument::Url => config.url = other(config.url, ["https://git.example/a", "https://git.example/b"]),
        Argument::Path => config.path = other(config.path, ["./a", "./b"]),
        Argument::Prune => config.prune = !config.prune,
        Argument::Manifest(key) => config.manifests = &config.manifests ^ &[key].into(),
        Argument::Variant => config.variant = other(config.variant, ["a", "b"]),
        Argument::Login(login) => config.login = login,
        Argument::Adopt => config.adopt = !config.adopt,
        Argument::OnDestroy(mode) => config.on_destroy = mode,
        Argument::KeepNamespace => {
            config.on_namespace = match config.on_namespace {
                OnNamespace::DeleteIfEmpty => OnNamespace::Delete,
                OnNamespace::Delete => OnNamespace::Keep,
                OnNamespace::Keep => OnNamespace::DeleteIfEmpty,
            }
        }
    }
}

fn happen(cluster: &mut Cluster, config: &Config, event: Event) {
    let old =
        Config { version: "v2.6.0", url: config.url, path: config.path, manifests: [].into(), ..Config::default() };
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
