//! Plans that say what will be lost, by what is on the cluster.

use acceptance::{
    Cluster, Workspace,
    fixtures::deployment,
    git_server::GitServer,
    proxy::{Answer, Proxy},
    tools,
};
use serde_json::json;

use crate::{
    install::manifests,
    stored_state::edit_state,
    sync::{ROOT, URL, commit_workload, sync},
};

const PRUNES: &str = "Flux may prune workloads";
const CANNOT_TELL: &str = "Cannot tell all that this change would delete";

fn at(path: &str) -> String {
    sync(json!({ "url": URL, "path": path }))
}

/// A cluster whose root has deployed a workload. The workload's key is last.
fn syncing(more: &str) -> (Cluster, Workspace, String) {
    let cluster = Cluster::start();
    let (workspace, workload) = (Workspace::on(&cluster), commit_workload(&cluster));
    workspace.bootstrap(&(at("apps") + more)).apply();
    (cluster, workspace, workload)
}

case! {
    #[needs(long_run)]
    fn a_move_is_judged_from_where_the_root_really_is() {
        let (cluster, workspace, _) = syncing("");
        cluster.api.patch(ROOT, json!({ "spec": { "path": "./by-hand" } }));
        workspace.plan().succeeds().says(&[PRUNES, "from ./by-hand on main to ./apps on main,"]);
        workspace.bootstrap(&at("by-hand")).plan().succeeds().never_says(&[PRUNES]);
    }

    #[needs(long_run)]
    fn an_unknown_value_hides_only_the_hazards_that_depend_on_it() {
        let tool = manifests(&[&deployment("default", "tool").to_string()]);
        let (_cluster, workspace, _) = syncing(&format!("{tool}secrets_wo = {{ sops = {{ data = {{ a = \"b\" }} }} }}"));
        workspace.folder.write("later.tf", "resource \"terraform_data\" \"later\" { input = \"x\" }");
        let later = "${terraform_data.later.output}";
        let losses = ["- Deployment/default/tool", "- Secret/flux-system/sops"];

        workspace.bootstrap(&sync(json!({ "url": URL, "path": "other", "substitutions": { "region": later } })));
        workspace.plan().succeeds().says(&[PRUNES]).says(&losses).never_says(&[CANNOT_TELL]);
        workspace.bootstrap(&sync(json!({ "url": URL, "path": later })));
        workspace.plan().succeeds().says(&[CANNOT_TELL, "- sync.path"]).says(&losses).never_says(&[PRUNES]);
        workspace.bootstrap(&(at("other") + &manifests(&[later]) + &format!("version = {later:?}")));
        workspace.plan().succeeds().says(&[CANNOT_TELL, "- manifests - version", PRUNES, losses[1]]).never_says(&["This deletes workloads"]);
    }

    fn a_replacement_is_never_drained() {
        let (cluster, workspace, workload) = syncing("on_destroy = \"drain\"");
        let uid = cluster.api.meta(&workload, "uid");
        let told = ["This uninstalls Flux", "A replacement, a failed create"];
        let outcome = workspace.run(&["apply", "-auto-approve", "-replace=flux_bootstrap.this"]).succeeds();
        cluster.assert_nothing_pruned();
        outcome.says(&told);
        workspace.run(&["taint", "flux_bootstrap.this"]).succeeds();
        workspace.run(&["plan", "-out=saved"]).succeeds().says(&told);
        workspace.run(&["apply", "saved"]).succeeds();
        assert_eq!(cluster.api.meta(&workload, "uid"), uid);

        workspace.destroy();
        assert!(!cluster.api.has(&workload));
    }

    fn a_destroy_is_refused_while_on_destroy_is_changed_but_not_applied() {
        let (cluster, workspace, workload) = syncing("on_destroy = \"drain\"");
        let (keys, why) = (cluster.flux_keys(), ["on_destroy is forget in the configuration, but drain in state"]);
        workspace.bootstrap(&(at("apps") + "on_destroy = \"forget\""));
        workspace.try_destroy().fails(&why);
        workspace.run(&["apply", "-auto-approve", "-replace=flux_bootstrap.this"]).fails(&why);
        let terraform = Workspace::under("terraform", &cluster);
        terraform.write(&workspace.folder.read("main.tf")).folder.write("terraform.tfstate", workspace.folder.read("terraform.tfstate"));
        terraform.try_destroy().fails(&why);
        assert!(cluster.api.has(&workload) && cluster.flux_keys() == keys);

        workspace.bootstrap(&(at("apps") + "on_destroy = \"drain\"")).destroy();
        assert!(!cluster.api.has(&workload));
    }

    #[needs(releases, sshd)]
    fn a_migration_that_is_not_applied_yet_is_never_no_changes() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        let workspace = crate::git::workspace(&cluster, &server.settings());
        std::os::unix::fs::symlink(tools::releases(), workspace.folder.join("releases")).unwrap();
        workspace.write(&crate::git::resource("path = \"eu\"").replace(tools::releases(), "releases")).apply();
        // This is what the official provider's state lacks.
        edit_state(&workspace, |instance| {
            (instance["private"], instance["attributes"]["objects"], instance["attributes"]["images"]) = (json!(null), json!(null), json!(null));
        });
        std::fs::remove_file(workspace.folder.join("releases")).unwrap();
        workspace.plan().succeeds().says(&["Cannot get Flux's manifests", "1 to change"]);
        workspace.destroy();
        cluster.assert_no_flux();
    }

    #[needs(long_run)]
    fn a_root_that_a_stopped_teardown_suspended_is_resumed() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        commit_workload(&cluster);
        proxy.answer(|seen| if seen.is("DELETE", "/kustomizations/") { Answer::Status(403) } else { Answer::Pass });
        // Each stops between the root's suspension and its deletion.
        for mode in ["keep_crds", "drain"] {
            cluster.world.commit("./apps", vec![acceptance::fixtures::kustomization("default", "child", json!({ "suspend": true }))]);
            workspace.bootstrap(&format!("{}on_destroy = {mode:?}", sync(json!({ "url": URL, "path": "apps", "prune": false })))).apply();
            let spec = cluster.api.object(ROOT)["spec"].take();
            workspace.try_destroy().fails(&["Cannot delete Kustomization"]);
            assert_ne!(cluster.api.object(ROOT)["spec"], spec);
            workspace.plan().succeeds().says(&["suspended by a destroy that did not finish"]);
            workspace.apply();
            assert_eq!(cluster.api.object(ROOT)["spec"], spec);
            workspace.assert_settled();
        }
    }
}
