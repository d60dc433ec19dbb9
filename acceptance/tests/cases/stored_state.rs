//! State that earlier releases stored. Each file of `fixtures/` is kept as it was written, for good.
//!
//! To add a release's, run these tests with its binary as `FLUX_PROVIDER`, and its commit as `FLUX_WRITE_FIXTURES`.

use std::fs;

use acceptance::{Cluster, Outcome, Workspace, fixtures::object, git_host::GitHost, items, text, tools};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    deploy_key::{KNOWN_HOSTS, key},
    install::manifests,
    wait::exporting,
};

const OWNER: &str = "terraform-provider-flux/owner";
const INVENTORY: &str = "Secret/flux-system/terraform-provider-flux-inventory";

pub fn private(instance: &Value) -> Value {
    serde_json::from_str(&acceptance::private_state(instance)).unwrap()
}

/// Edits the first resource instance in the state file.
pub fn edit_state(workspace: &Workspace, edit: impl FnOnce(&mut Value)) {
    let mut state: Value = serde_json::from_str(&workspace.folder.read("terraform.tfstate")).unwrap();
    edit(&mut state["resources"][0]["instances"][0]);
    workspace.folder.write("terraform.tfstate", state.to_string());
}

pub fn edit_private(workspace: &Workspace, edit: impl FnOnce(&mut Value)) {
    edit_state(workspace, |instance| {
        let mut record = private(instance);
        edit(&mut record);
        instance["private"] = STANDARD.encode(record.to_string()).into();
    });
}

/// Gives the fixtures that have the address of the one resource which the workspace has just applied.
fn fixtures(workspace: &Workspace, file_name: &str) -> Vec<String> {
    let (folder, applied) = (tools::project().join("acceptance/fixtures"), workspace.folder.read("terraform.tfstate"));
    if let Ok(commit) = std::env::var("FLUX_WRITE_FIXTURES") {
        fs::write(folder.join(format!("{file_name}-{commit}.json")), &applied).unwrap();
    }
    let address = |state: &str| {
        let state: Value = serde_json::from_str(state).unwrap();
        ["type", "name"].map(|part| state["resources"][0][part].clone())
    };
    let mut all: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    all.retain(|state| address(state) == address(&applied));
    assert!(!all.is_empty());
    all
}

/// Puts the mark of the state that is now in place on the cluster, as the apply that wrote that state would have.
fn mark_as_stored(workspace: &Workspace, cluster: &Cluster) {
    let stored = workspace.instances().remove(0);
    let mark = json!({ "metadata": { "annotations": { OWNER: private(&stored)["owner"] } } });
    let keys = stored["attributes"]["objects"].as_object().unwrap().keys().map(String::as_str);
    for key in keys.filter(|key| !key.starts_with("CustomResourceDefinition/")).chain([INVENTORY]) {
        cluster.api.patch(key, mark.clone());
    }
}

/// It has a sync and a patch, whose text is sensitive.
fn synced(secret: &str) -> String {
    format!(
        r#"resource "flux_bootstrap" "synced" {{
          manifests_source = "flux.yaml"
          wait             = "controllers"
          sync             = {{ url = sensitive("https://git.example/{secret}"), path = "eu" }}
          patches = [{{
            target = {{ kind = "Deployment", name = "helm-controller" }}
            patch  = sensitive("{{metadata: {{labels: {{team: {secret}}}}}}}")
          }}]
        }}"#
    )
}

/// Puts a fixture in place, with only the cluster's identity changed, since that is new for each test. It checks that
/// every stored attribute opens as it was, and gives the stored instance.
fn open(workspace: &Workspace, cluster: &Cluster, fixture: &str) -> Value {
    workspace.folder.write("terraform.tfstate", fixture);
    edit_private(workspace, |record| record["cluster"] = cluster.api.meta("Namespace/kube-system", "uid").into());
    let stored = workspace.instances().remove(0);
    workspace.run(&["plan", "-refresh=false", "-out=saved"]).succeeds();
    let plan: Value = serde_json::from_str(&workspace.run(&["show", "-json", "saved"]).succeeds().text).unwrap();
    for (name, value) in stored["attributes"].as_object().unwrap() {
        let opened = &plan["resource_changes"][0]["change"]["before"][name];
        // The first two are made again by a refresh, with no free text. The third was a default, and no user's word.
        let is_migrated = (matches!(name.as_str(), "fields" | "sync_summary")
            && stored["attributes"]["objects"].is_object())
            || (name == "keep_namespace" && *value == false);
        assert_eq!(without_nulls(opened), if is_migrated { Value::Null } else { without_nulls(value) }, "{name}");
    }
    stored
}

/// One apply brings what an earlier release has stored up to date, and it restarts no controller.
fn apply_once(workspace: &Workspace, cluster: &Cluster) -> Outcome {
    let pods = || cluster.api.keys("Pod", "app");
    let before = pods();
    let outcome = workspace.apply();
    workspace.assert_settled().never_says(&["Warning"]);
    assert!(before.len() >= 4 && pods() == before);
    assert_eq!(private(&workspace.instances()[0])["format"], 3);
    outcome
}

/// Gives the name and the digest of each object in the record.
fn digests(instance: &Value) -> Vec<[Value; 2]> {
    items(&private(instance)["objects"]).iter().map(|entry| [entry["name"].clone(), entry["digest"].clone()]).collect()
}

/// A nested attribute that is newer than the state opens as null.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(entries) => {
            entries.iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key.clone(), without_nulls(it))).collect()
        }
        other => other.clone(),
    }
}

case! {
    fn the_state_of_flux_bootstrap_opens_whole() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.folder.write("flux.yaml", fs::read(&*tools::WHOLE_EXPORT).unwrap());
        let (body, notes) = (manifests(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}"]), "ConfigMap/flux-system/notes");
        workspace.bootstrap_from("flux.yaml", &body).apply();
        for fixture in fixtures(&workspace, "flux_bootstrap") {
            // This puts the stored owner on the cluster. After that the stored digests must hold as they are.
            open(&workspace, &cluster, &fixture);
            workspace.bootstrap_from("flux.yaml", &format!("{body}adopt = true")).apply();
            workspace.bootstrap_from("flux.yaml", &body);
            let stored = open(&workspace, &cluster, &fixture);
            apply_once(&workspace, &cluster);
            assert_eq!(digests(&workspace.instances()[0]), digests(&stored));
            assert_eq!(cluster.api.object(notes)["metadata"]["annotations"][OWNER], private(&stored)["owner"]);
        }

        edit_state(&workspace, |instance| instance["private"] = Value::Null);
        workspace.destroy();
        cluster.assert_no_flux();
        assert!(!cluster.api.has(notes));
    }

    fn the_state_of_a_patched_flux_with_a_sync_opens_whole() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.folder.write("flux.yaml", fs::read(&*tools::WHOLE_EXPORT).unwrap());
        cluster.world.commit("./eu", Vec::new());
        workspace.write(&synced("former-marker")).apply();
        workspace.write(&synced("present-marker")).apply();
        for fixture in fixtures(&workspace, "flux_bootstrap-synced") {
            open(&workspace, &cluster, &fixture);
            mark_as_stored(&workspace, &cluster);
            // The fixture has both markers in its `fields`, and in its record.
            workspace.write(&synced("next-marker"));
            for arguments in [&["plan"][..], &["plan", "-refresh=false"], &["plan", "-refresh-only"], &["plan", "-destroy"]] {
                workspace.run(arguments).succeeds().never_says(&["-marker"]);
            }
            apply_once(workspace.write(&synced("present-marker")), &cluster).never_says(&["-marker"]);
            assert!(!private(&workspace.instances()[0]).to_string().contains("-marker"));
        }
        workspace.destroy();
        cluster.assert_no_flux();
    }

    #[needs(releases)]
    fn the_state_of_flux_bootstrap_git_opens_whole() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        let login = json!({ "username": "team", "password": "not-checked", "allow_insecure_http": true });
        let workspace = crate::git::workspace(&cluster, &json!({ "url": host.repository.url, "http": login }));
        std::os::unix::fs::symlink(tools::releases(), workspace.folder.join("releases")).unwrap();
        workspace.write(&crate::git::resource("path = \"eu\"").replace(tools::releases(), "releases")).apply();
        for fixture in fixtures(&workspace, "flux_bootstrap_git") {
            let stored = open(&workspace, &cluster, &fixture);
            mark_as_stored(&workspace, &cluster);
            apply_once(&workspace, &cluster);
            // The Git server's address is new for each test too, so the file of the source differs, and no other.
            let mut changed = stored["attributes"]["repository_files"].as_object().unwrap().clone();
            changed.retain(|path, meaning| workspace.attribute("repository_files")[path] != *meaning);
            assert!(changed.keys().all(|path| path.ends_with("gotk-sync.yaml")), "{changed:?}");
            assert_eq!(private(&workspace.instances()[0])["owner"], private(&stored)["owner"]);
        }
        // Each fixture has keep_namespace = false, which nobody wrote.
        let key = acceptance::key_of(&cluster.api.apply(&object("Secret/flux-system/sops-age", json!({}))));
        open(&workspace, &cluster, &fixtures(&workspace, "flux_bootstrap_git")[0]);
        mark_as_stored(&workspace, &cluster);
        workspace.destroy().says(&["The namespace flux-system stays"]);
        cluster.assert_no_flux();
        assert!(cluster.api.has(&key));
    }

    fn the_state_of_flux_deploy_key_and_flux_wait_opens_whole() {
        let (cluster, secret, target) = (Cluster::start(), "Secret/flux-system/flux-system", "ConfigMap/default/target");
        let workspace = Workspace::on(&cluster);
        workspace.write(&key(&format!("known_hosts = {KNOWN_HOSTS:?}\ntriggers = {{ year = 1 }}"))).apply();
        let data = cluster.api.object(secret)["data"].take();
        for fixture in fixtures(&workspace, "flux_deploy_key") {
            let annotations = json!({ "terraform-provider-flux/deploy-key": private(&open(&workspace, &cluster, &fixture))["owner"] });
            cluster.api.apply(&object(secret, json!({ "metadata": { "annotations": annotations }, "data": data })));
            workspace.assert_settled();
            workspace.destroy();
            assert!(!cluster.api.has(secret));
        }

        cluster.api.apply(&object("ConfigMap/default/source", json!({ "data": { "host": "one" } })));
        workspace.write(&exporting("this", "source", "target")).apply();
        let all = fixtures(&workspace, "flux_wait");
        workspace.destroy();
        for fixture in all {
            let manager = format!("terraform-provider-flux/{}", text(&private(&open(&workspace, &cluster, &fixture))["owner"]));
            let exported = json!({ "metadata": { "annotations": { "terraform-provider-flux/exported": "true" } }, "data": { "host": "one" } });
            cluster.api.try_apply(&object(target, exported), &manager).unwrap();
            workspace.assert_settled();
            workspace.destroy();
            assert!(!cluster.api.has(target));
        }
    }
}
