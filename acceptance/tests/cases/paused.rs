//! `paused`, which stops the controllers for a while.

use acceptance::{
    Workspace, eventually,
    fixtures::{config_map, deployment},
};
use serde_json::json;

use crate::{gitops::GitOps, sync::ROOT};

const WEB: &str = "Deployment/default/web";

fn pause_and_resume(gitops: GitOps) {
    let (cluster, workspace) = (&gitops.cluster, &gitops.workspace);
    gitops.commit("apps", vec![deployment("default", "web")]);
    gitops.configure("").apply();
    let as_declared = || {
        [ROOT, "GitRepository/flux-system/flux-system"].map(|key| {
            let mut metadata = cluster.api.object(key)["metadata"].take();
            (metadata["generation"].take(), metadata["annotations"].take())
        })
    };
    let before = as_declared();
    gitops.configure("paused = true").apply();
    eventually("the controllers have stopped", || cluster.controller_pods().is_empty());
    assert_eq!(as_declared(), before);
    workspace.assert_settled();

    let moved = workspace.folder.read("main.tf").replace("\"apps\"", "\"other\"");
    workspace.write(&moved).plan().fails(&["This change needs Flux's controllers", ROOT]);
    workspace.bootstrap("paused = true").plan().fails(&["This change needs Flux's controllers"]);
    // An edit by hand is only drift, and must not stop the plan with which a destroy begins.
    cluster.api.patch(ROOT, json!({ "spec": { "path": "./other" } }));
    cluster.api.patch("GitRepository/flux-system/flux-system", json!({ "spec": { "ignore": "*.md" } }));
    gitops.configure("paused = true").apply();

    let importer = Workspace::on(cluster);
    importer.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
    assert_eq!(importer.attribute("paused"), true);
    importer.plan().succeeds().says(&["spec.replicas (0 -> 1)"]);

    gitops.commit("apps", vec![deployment("default", "web"), config_map("default", "meanwhile")]);
    gitops.configure("paused = false").apply();
    assert!(gitops.keeps("ConfigMap/default/meanwhile"));

    for (on_destroy, keeps) in [("uninstall", true), ("drain", false)] {
        gitops.configure("").apply();
        gitops.configure(&format!("paused = true\non_destroy = {on_destroy:?}")).apply();
        workspace.destroy();
        cluster.assert_no_flux();
        assert_eq!(gitops.keeps(WEB), keeps, "{on_destroy}");
    }
}

under_both! {
    a_paused_flux_is_untouched_resumes_and_is_destroyed, a_pause_is_alike_with_real_controllers: pause_and_resume;
}
