//! The stand-ins must not flatter the provider. Each scenario uses Flux with no provider, and names the end state.
//! It runs under the stand-ins and, opt-in, under the real controllers, and both must reach that state.

use acceptance::{
    Api,
    fixtures::{config_map, helm_release, kustomization, namespace, object, protected},
    git_host::GitHost,
    history::{
        pool::{self, Lease},
        releases,
        settle::settle,
    },
    text,
};
use serde_json::{Value, json};

use crate::{Generated, needs};

type Scenario = fn(&Flux);

const SCENARIOS: [(&str, Scenario); 8] = [
    ("pruning", pruning),
    ("suspension", suspension),
    ("deletion_policy", deletion_policy),
    ("dependencies", dependencies),
    ("impersonation", impersonation),
    ("kube_config", kube_config),
    ("changing_the_source", changing_the_source),
    ("helm_uninstall", helm_uninstall),
];

pub fn cases() -> Vec<Generated> {
    let mut cases = Vec::new();
    for (name, scenario) in SCENARIOS {
        let name = format!("promises::stand_ins::{name}");
        let real = format!("{name}_with_real_controllers");
        cases.push(Generated::new(name, &[], move || scenario(&Flux::install(false))));
        cases.push(Generated::new(real, &[needs::controllers], move || scenario(&Flux::install(true))));
    }
    cases
}

fn pruning(flux: &Flux) {
    let ignored = annotated("ignored", "kustomize.toolkit.fluxcd.io/ssa", "Ignore");
    let with_parent = |mut objects: Vec<Value>| {
        objects.push(map("stays"));
        objects
    };
    let leaving =
        vec![map("goes"), protected(map("protected")), map("ignored"), map("handed-on"), child("child", json!({}))];
    flux.commit("main", &[("a", with_parent(leaving)), ("child", vec![map("of-child")]), ("b", vec![map("unpruned")])]);
    flux.make(&[child("a", json!({})), child("b", json!({ "prune": false }))]);
    flux.api().apply(&ignored);
    flux.patch(
        "ConfigMap/default/handed-on",
        json!({ "metadata": { "labels": { "kustomize.toolkit.fluxcd.io/name": "other" } } }),
    );
    flux.commit("main", &[("a", with_parent(Vec::new())), ("b", vec![map("new")])]);
    flux.assert_has(&["handed-on", "ignored", "new", "protected", "stays", "unpruned"]);
}

fn suspension(flux: &Flux) {
    flux.commit("main", &[("deleted", vec![map("of-deleted")]), ("resumed", vec![map("old")])]);
    flux.make(&[child("deleted", json!({})), child("resumed", json!({}))]);
    for name in ["deleted", "resumed"] {
        flux.patch(&key(name), json!({ "spec": { "suspend": true } }));
    }
    flux.commit("main", &[("resumed", vec![map("new")])]);
    flux.delete(&key("deleted"));
    flux.assert_has(&["of-deleted", "old"]);
    flux.patch(&key("resumed"), json!({ "spec": { "suspend": null } }));
    flux.assert_has(&["new", "of-deleted"]);
}

fn deletion_policy(flux: &Flux) {
    let specs = [
        ("default", json!({})),
        ("unpruned", json!({ "prune": false })),
        ("mirror", json!({ "prune": false, "deletionPolicy": "MirrorPrune" })),
        ("orphan", json!({ "deletionPolicy": "Orphan" })),
        ("delete", json!({ "prune": false, "deletionPolicy": "Delete" })),
        ("wait", json!({ "prune": false, "deletionPolicy": "WaitForTermination" })),
    ];
    flux.commit("main", &specs.clone().map(|(name, _)| (name, vec![map(name)])));
    flux.make(&specs.clone().map(|(name, spec)| child(name, spec)));
    flux.assert_has(&["default", "delete", "mirror", "orphan", "unpruned", "wait"]);
    specs.iter().for_each(|(name, _)| flux.delete(&key(name)));
    flux.assert_has(&["mirror", "orphan", "unpruned"]);
}

/// A drain relies on the last part: a dependency that cannot be met stops an apply, but not a deletion.
fn dependencies(flux: &Flux) {
    let after = |name: &str| json!({ "dependsOn": [{ "name": name }] });
    let names = ["first", "second", "after-missing", "after-broken"];
    flux.commit("main", &names.map(|name| (name, vec![map(name)])));
    flux.make(&[
        child("second", after("first")),
        child("first", json!({})),
        child("broken", json!({})),
        child("after-missing", after("missing")),
        child("after-broken", after("broken")),
    ]);
    flux.assert_has(&["first", "second"]);
    flux.patch(&key("second"), json!({ "spec": after("missing") }));
    flux.commit("main", &[("second", vec![map("new")])]);
    flux.assert_has(&["first", "second"]);
    flux.delete(&key("second"));
    flux.assert_has(&["first"]);
}

fn impersonation(flux: &Flux) {
    let names = ["allowed", "forbidden", "bereft"];
    flux.commit("main", &names.map(|name| (name, vec![map(name)])));
    for name in names {
        flux.api().apply(&object(&format!("ServiceAccount/default/{name}"), json!({})));
    }
    let subjects = ["allowed", "bereft"].map(|name| json!({ "kind": "ServiceAccount", "name": name }));
    let role = json!({ "kind": "ClusterRole", "name": "cluster-admin" });
    flux.api().apply(&object("RoleBinding/default/tenants", json!({ "subjects": subjects, "roleRef": role })));
    flux.make(&names.map(|name| child(name, json!({ "serviceAccountName": name }))));
    flux.assert_has(&["allowed", "bereft"]);
    flux.delete("ServiceAccount/default/bereft");
    names.iter().for_each(|name| flux.delete(&key(name)));
    flux.assert_has(&["bereft"]);
}

fn kube_config(flux: &Flux) {
    let remote = pool::lease();
    flux.api().apply(&object("Secret/default/remote", json!({ "stringData": { "value": remote.api.kubeconfig() } })));
    flux.commit("main", &[("remote", vec![map("far")])]);
    flux.make(&[child("remote", json!({ "kubeConfig": { "secretRef": { "name": "remote" } } }))]);
    assert_eq!((deployed(flux.api()), deployed(&remote.api)), (vec![], vec!["far".to_owned()]));
    flux.delete(&key("remote"));
    assert_eq!(deployed(&remote.api), Vec::<String>::new());
}

fn changing_the_source(flux: &Flux) {
    let (source, move_to) =
        ("GitRepository/flux-system/flux-system", |branch| json!({ "spec": { "ref": { "branch": branch } } }));
    flux.commit("main", &[("a", vec![map("both"), map("main")])]);
    flux.commit("next", &[("a", vec![map("both"), map("next")]), ("b", vec![map("b")])]);
    flux.make(&[child("a", json!({}))]);
    flux.patch(source, move_to("next"));
    flux.assert_has(&["both", "next"]);
    // A source that fails keeps its last artifact, and a new path is taken from that.
    flux.patch(source, move_to("missing"));
    flux.patch(&key("a"), json!({ "spec": { "path": "./missing" } }));
    flux.assert_has(&["both", "next"]);
    flux.patch(&key("a"), json!({ "spec": { "path": "./b" } }));
    flux.assert_has(&["b"]);
    flux.delete(source);
    flux.assert_has(&["b"]);
    flux.delete(&key("a"));
    flux.assert_has(&[]);
}

fn helm_uninstall(flux: &Flux) {
    let chart = vec![map("plain"), protected(map("protected")), annotated("kept", "helm.sh/resource-policy", "keep")];
    flux.commit("main", &[("a-chart", chart), ("b-chart", vec![map("of-suspended")])]);
    flux.make(&[helm_release("default", "a"), helm_release("default", "b")]);
    flux.assert_has(&["kept", "of-suspended", "plain", "protected"]);
    flux.patch("HelmRelease/default/b", json!({ "spec": { "suspend": true } }));
    flux.delete("HelmRelease/default/a");
    flux.delete("HelmRelease/default/b");
    flux.assert_has(&["kept", "of-suspended"]);
}

/// After each of its changes, Flux has done all that it will do.
struct Flux {
    cluster: Lease,
    git: GitHost,
}

impl Flux {
    fn install(has_real_controllers: bool) -> Self {
        let flux = Self { cluster: pool::lease(), git: GitHost::start() };
        flux.cluster.world.fetch_from(&flux.git.repository);
        if has_real_controllers {
            flux.cluster.world.run_real_controllers();
        }
        flux.git.repository.commit("main", &[("unused/all.yaml", vec![namespace("unused")])]);
        flux.make(&releases::as_the_cli_installs("flux-system", has_real_controllers));
        flux.make(&releases::sync_of_the_cli(&flux.git.repository.url)[..1]);
        flux
    }

    fn api(&self) -> &Api {
        &self.cluster.api
    }

    fn commit(&self, branch: &str, folders: &[(&str, Vec<Value>)]) {
        let paths: Vec<_> = folders.iter().map(|(folder, _)| format!("{folder}/all.yaml")).collect();
        let files: Vec<_> =
            paths.iter().zip(folders).map(|(path, (_, objects))| (path.as_str(), objects.clone())).collect();
        self.git.repository.commit(branch, &files);
        assert!(settle(self.api()));
    }

    fn make(&self, objects: &[Value]) {
        objects.iter().for_each(|object| drop(self.api().apply(object)));
        assert!(settle(self.api()));
    }

    fn patch(&self, key: &str, patch: Value) {
        self.api().patch(key, patch);
        assert!(settle(self.api()));
    }

    fn delete(&self, key: &str) {
        self.api().delete(key);
        assert!(settle(self.api()) && !self.api().has(key), "{key} did not go");
    }

    #[track_caller]
    fn assert_has(&self, names: &[&str]) {
        assert_eq!(deployed(self.api()), names);
    }
}

/// Gives the names of the ConfigMaps in `default`, in order.
fn deployed(api: &Api) -> Vec<String> {
    let here = api.list("ConfigMap", "").into_iter().filter(|it| it["metadata"]["namespace"] == "default");
    here.map(|it| text(&it["metadata"]["name"]).to_owned()).collect()
}

fn map(name: &str) -> Value {
    config_map("default", name)
}

fn annotated(name: &str, key: &str, value: &str) -> Value {
    let mut object = map(name);
    object["metadata"]["annotations"] = json!({ key: value });
    object
}

fn child(name: &str, spec: Value) -> Value {
    kustomization("default", name, spec)
}

fn key(name: &str) -> String {
    format!("Kustomization/default/{name}")
}
