//! No plan and no warning repeats free text from the configuration, since any of it may be sensitive.

mod arguments;

use std::{collections::BTreeSet, fs, os::unix::fs::symlink};

use acceptance::{
    Cluster, Outcome, Workspace,
    fixtures::{kustomization, policy},
    git_host::GitHost,
    history::releases,
    items, key_of,
    proxy::{Answer, Proxy},
};
use arguments::{MAY_BE_SHOWN, NO_FREE_TEXT, Row};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    deploy_key::KNOWN_HOSTS,
    promises::seed,
    settings::{hcl, merged},
    sync::URL,
};

const AWAITED: &str = "Kustomization/default/awaited";

struct Trial<'a> {
    cluster: &'a Cluster,
    resource: &'static str,
    base: Value,
    /// The first has the resource's state, and the second never has any.
    workspaces: [Workspace; 2],
    random: fastrand::Rng,
    markers: Vec<String>,
}

impl<'a> Trial<'a> {
    fn new(cluster: &'a Cluster, resource: &'static str, git: &str) -> Self {
        let provider = format!("kubernetes = {{ config_path = {:?} }}\n{git}", cluster.kubeconfig);
        let workspaces = [(); 2].map(|()| Workspace::with_provider("tofu", &provider));
        workspaces.iter().for_each(|workspace| fs::create_dir(workspace.folder.join("links")).unwrap());
        let random = fastrand::Rng::with_seed(seed());
        Self { cluster, resource, base: base_of(resource), workspaces, random, markers: Vec::new() }
    }

    fn try_each(&mut self, rows: Vec<Row>) {
        for (name, row) in rows {
            self.declare(&row);
            self.check(name, "create", self.workspaces[1].plan());
            self.check(name, "change", self.workspaces[0].try_apply());
            self.declare(&row);
            self.check(name, "new value", self.workspaces[0].try_apply());
            self.drift();
            self.check(name, "drift", self.workspaces[0].plan());
            self.check(name, "destroy", self.workspaces[0].run(&["plan", "-destroy"]));
            if row.to_string().contains("links/") {
                fs::remove_file(self.workspaces[0].folder.join("links").join(self.markers.last().unwrap())).unwrap();
                self.check(
                    name,
                    "an outage",
                    self.workspaces[0].plan().says(&["A refresh and a destroy work without it"]),
                );
            }
        }
        self.check("the last", "destroy", self.workspaces[0].try_destroy());
    }

    /// A marker is a word of hexadecimal letters. It fits a commit's hash too, and looks like no secret.
    fn declare(&mut self, row: &Value) {
        let marker: String = (0..8).map(|_| self.random.char('a'..='f')).collect();
        let body = hcl(&merged(self.base.clone(), row)).replace("MARK", "${var.marker}");
        for workspace in &self.workspaces {
            symlink(releases::source(false), workspace.folder.join("links").join(&marker)).unwrap();
            workspace.set_only_variables(&[("TF_VAR_marker".into(), marker.clone())]);
            workspace.write(&format!(
                "variable \"marker\" {{ sensitive = true }}\nresource {:?} \"this\" {{\n{body}}}\n",
                self.resource
            ));
        }
        if self.resource == "flux_wait" {
            make_awaited(self.cluster, &marker);
        }
        self.markers.push(marker);
    }

    /// Edits each text that has the marker, and has each object's controller quote it in a complaint.
    fn drift(&self) {
        let (api, marker) = (&self.cluster.api, self.markers.last().unwrap());
        let objects = self.workspaces[0].attribute("objects");
        let keys = objects.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        for key in keys
            .filter(|key| !key.starts_with("CustomResourceDefinition/"))
            .chain([AWAITED, "Secret/flux-system/flux-system"])
        {
            let Some(mut live) = api.get(key).filter(|live| live.to_string().contains(marker)) else { continue };
            live["metadata"] =
                json!({ "labels": live["metadata"]["labels"], "annotations": live["metadata"]["annotations"] });
            let edited = serde_json::from_str(&live.to_string().replace(marker, &format!("{marker}a"))).unwrap();
            // Some of these fields are immutable.
            drop(api.on(
                Method::PATCH,
                key,
                "?fieldManager=kubectl-edit",
                Some(("application/merge-patch+json", &edited)),
            ));
            if key.contains("Repository/") || key == AWAITED {
                set_conditions(self.cluster, key, &["Ready"], "False", marker);
            }
        }
    }

    #[track_caller]
    fn check(&self, name: &str, step: &str, outcome: Outcome) {
        assert_eq!(outcome.code, Some(0), "{name} at {step}:\n{}", outcome.text);
        let shown: Vec<_> =
            outcome.text.lines().filter(|line| self.markers.iter().any(|it| line.contains(it))).collect();
        assert!(shown.is_empty(), "with {name} at {step}, the CLI showed:\n{}", shown.join("\n"));
    }
}

fn base_of(resource: &str) -> Value {
    let flux = json!({ "manifests_source": releases::source(false), "version": "v2.8.8", "components": ["source-controller", "kustomize-controller"] });
    match resource {
        "flux_bootstrap" => merged(flux, &json!({ "wait": "none", "sync": { "url": URL, "path": "eu" } })),
        "flux_bootstrap_git" => merged(flux, &json!({ "path": "eu" })),
        "flux_deploy_key" => json!({ "known_hosts": KNOWN_HOSTS }),
        "flux_prerequisite" => json!({ "manifests_wo": [], "handed_to": "Kustomization" }),
        _ => {
            json!({ "object": { "api_version": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "namespace": "default", "name": "awaited" } })
        }
    }
}

fn make_awaited(cluster: &Cluster, marker: &str) {
    let metadata = json!({ "metadata": { "labels": { "team": marker }, "annotations": { marker: "value" } } });
    let key = key_of(&cluster.api.apply(&merged(kustomization("default", "awaited", json!({})), &metadata)));
    set_conditions(cluster, &key, &["Ready", marker], "True", marker);
}

fn set_conditions(cluster: &Cluster, key: &str, kinds: &[&str], status: &str, marker: &str) {
    let generation = cluster.api.object(key)["metadata"]["generation"].take();
    let revision = format!("main@sha1:{marker}");
    let condition = |kind: &&str| {
        json!({
            "type": kind, "status": status, "reason": "Tried", "message": format!("at {revision}"),
            "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let conditions: Vec<_> = kinds.iter().map(condition).collect();
    cluster.api.set_status(
        key,
        json!({ "observedGeneration": generation, "lastAppliedRevision": revision, "conditions": conditions }),
    );
}

fn try_on_flux_bootstrap(more: &Value, rows: impl FnOnce(&Cluster) -> Vec<Row>) {
    let cluster = Cluster::start();
    cluster.world.run_no_controllers();
    // A policy may quote what it is sent in a warning.
    let [quoting, mut binding] = policy("quoting", "UPDATE", "gitrepositories", "true", "'of ' + object.spec.url");
    binding["spec"]["validationActions"] = json!(["Warn"]);
    [quoting, binding].iter().for_each(|part| drop(cluster.api.apply(part)));
    let mut trial = Trial::new(&cluster, "flux_bootstrap", "");
    trial.base = merged(trial.base, more);
    trial.try_each(rows(&cluster));
}

fn rows_of_sync(cluster: &Cluster) -> Vec<Row> {
    arguments::of_sync(&cluster.ca, &acceptance::git_server::make_key(&cluster.folder, "deploy", "ed25519"))
}

/// Gives the path of each argument that holds text, with what a configuration must have to give it the marker alone.
fn text_arguments(attributes: &Value) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for (name, attribute) in attributes.as_object().unwrap() {
        let (nested, kind) = (&attribute["nested_type"], &attribute["type"]);
        if nested.is_object() {
            let inner = text_arguments(&nested["attributes"]).into_iter();
            found.extend(inner.map(|(path, value)| (format!("{name}.{path}"), json!({ name: value }))));
        } else if kind.to_string().contains("string")
            && (attribute["optional"] == true || attribute["required"] == true)
        {
            found.push((
                name.clone(),
                json!({ name: if items(kind).is_empty() { json!("a/MARK") } else { json!(["a/MARK"]) } }),
            ));
        }
    }
    found
}

case! {
    #[needs(releases)]
    fn no_plan_shows_an_option_or_a_patch() {
        try_on_flux_bootstrap(&json!({}), |_| [arguments::of_both_bootstraps(), arguments::of_patches()].concat());
    }

    #[needs(releases)]
    fn no_plan_shows_a_setting() {
        try_on_flux_bootstrap(&json!({}), |_| arguments::of_settings());
    }

    #[needs(releases)]
    fn no_plan_shows_more_of_the_sync_than_its_path_and_branch() {
        // The lighter release has no other source than Git.
        let whole = json!({ "manifests_source": *acceptance::tools::EXPORT, "components": null });
        try_on_flux_bootstrap(&whole, rows_of_sync);
    }

    #[needs(releases)]
    fn no_plan_of_flux_bootstrap_git_shows_an_argument_or_its_repository() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        cluster.world.fetch_from(&host.repository);
        let git = json!({ "url": format!("{}/alias.git", host.repository.url), "http": { "allow_insecure_http": true } });
        let mut trial = Trial::new(&cluster, "flux_bootstrap_git", &format!("git = {git}"));
        trial.markers.push("alias".into());
        trial.try_each([arguments::of_both_bootstraps(), arguments::of_git()].concat());

        let server = Proxy::alone();
        server.answer(|seen| Answer::Say(404, format!("{} is not here", seen.path)));
        let git = json!({ "url": format!("{}/alias.git", server.url), "http": { "allow_insecure_http": true } });
        trial.workspaces[1].set_provider(&format!("git = {git}"));
        trial.check("git.url", "an outage", trial.workspaces[1].plan().says(&["404", "is not here"]));
    }

    fn no_plan_of_another_resource_shows_an_argument() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        Workspace::on(&cluster).bootstrap("wait = \"none\"").apply();
        Trial::new(&cluster, "flux_deploy_key", "").try_each(arguments::of_deploy_key());
        Trial::new(&cluster, "flux_prerequisite", "").try_each(arguments::of_prerequisite());
        Trial::new(&cluster, "flux_wait", "").try_each(arguments::of_wait());
    }

    #[needs(releases)]
    fn each_argument_is_tried_or_may_be_shown_or_takes_no_free_text() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let schema: Value = serde_json::from_str(&workspace.run(&["providers", "schema", "-json"]).succeeds().text).unwrap();
        let own = [arguments::of_settings(), arguments::of_patches(), rows_of_sync(&cluster)].concat();
        for (resource, schema) in schema["provider_schemas"]["terraform.local/flux/flux"]["resource_schemas"].as_object().unwrap() {
            let rows = match resource.as_str() {
                "flux_bootstrap" => [arguments::of_both_bootstraps(), own.clone()].concat(),
                "flux_bootstrap_git" => [arguments::of_both_bootstraps(), arguments::of_git()].concat(),
                "flux_deploy_key" => arguments::of_deploy_key(),
                "flux_prerequisite" => arguments::of_prerequisite(),
                _ => arguments::of_wait(),
            };
            let tried: BTreeSet<_> = rows.iter().flat_map(|(names, _)| names.split(' ')).collect();
            for (name, alone) in text_arguments(&schema["block"]["attributes"]) {
                if tried.contains(name.as_str()) || MAY_BE_SHOWN.contains(&name.as_str()) {
                    continue;
                }
                assert!(NO_FREE_TEXT.contains(&name.as_str()), "no row gives {name} of {resource} a marker");
                let needed = match name.rsplit_once('.').map(|(parent, _)| parent) {
                    Some("profile.workload_identity") => json!({ "profile": { "workload_identity": { "provider": "aws", "identity": "a" } } }),
                    Some("export_to") => json!({ "export_to": { "namespace": "a", "name": "a" } }),
                    _ => json!({}),
                };
                let body = hcl(&merged(merged(base_of(resource), &needed), &alone));
                workspace.write(&format!("resource {resource:?} \"this\" {{\n{body}}}\n")).run(&["validate"]).fails(&[&name]);
            }
        }
    }
}
