//! The data source `flux_status`.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, flux_object, kustomization},
    proxy::Proxy,
};
use serde_json::json;

use crate::gitops::GitOps;

const CHECK: &str = r#"check "flux" {
  data "flux_status" "this" {}
  assert {
    condition     = data.flux_status.this.ready
    error_message = join("\n", data.flux_status.this.not_ready)
  }
}"#;

fn reading(arguments: &str) -> String {
    format!("data \"flux_status\" \"this\" {{\n{arguments}\n}}\noutput \"status\" {{ value = data.flux_status.this }}")
}

fn a_check_names_what_fails(gitops: GitOps) {
    let (api, child) = (&gitops.cluster.api, "Kustomization/flux-system/shop");
    gitops.commit("apps", vec![kustomization("flux-system", "shop", json!({ "retryInterval": "2s" }))]);
    gitops.configure("").apply();
    let says = |words: &str| api.object(child)["status"]["conditions"].to_string().contains(words);
    eventually("the child has failed", || says("path not found"));
    let checks = ["tofu", "terraform"].map(|program| Workspace::under(program, &gitops.cluster));
    for workspace in &checks {
        // A retry hides the cause for as long as it runs.
        let names_it =
            || workspace.write(CHECK).plan().succeeds().has(&format!("{child}: Ready=False (ArtifactFailed)"));
        eventually("the check names the child and its cause", names_it);
    }
    gitops.commit("shop", vec![config_map("default", "shop")]);
    gitops.wait_until_deployed(&[child]);
    checks.iter().for_each(|workspace| drop(workspace.apply().never_says(&["Warning"])));

    checks[0].write(&reading("")).apply();
    let status = checks[0].output("status");
    let expected = json!({ "ready": true, "suspended": false, "revision": format!("main@sha1:{}", gitops.head()) });
    assert_eq!((&status["objects"][child], &status["version"]), (&expected, &gitops.workspace.attribute("version")));

    api.delete("Deployment/flux-system/kustomize-controller");
    checks[0].write(CHECK).plan().succeeds().says(&[&format!("{child}: kustomize-controller is not installed")]);
}

under_both! {
    a_check_names_what_fails_and_passes_once_it_is_mended, a_check_is_alike_with_real_controllers: a_check_names_what_fails;
}

case! {
    fn no_flux_is_no_error_and_a_thousand_objects_take_few_requests() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.write(&reading("")).apply();
        let status = workspace.output("status");
        assert_eq!((&status["ready"], &status["version"]), (&json!(false), &json!(null)));
        assert!(status["not_ready"].to_string().contains("Flux is not installed"), "{status}");

        Workspace::on(&cluster).bootstrap("").apply();
        for number in 0..1000 {
            let mut source = flux_object("GitRepository", "default", &format!("source-{number}"));
            source["metadata"]["labels"] = json!({ "hundred": (number / 100).to_string() });
            cluster.api.apply(&source);
        }
        let failure = json!({
            "type": "Ready", "status": "False", "reason": "GitOperationFailed", "lastTransitionTime": "2026-01-01T00:00:00Z",
            "message": "unable to clone https://user:hunter2-in-a-url@git.example/fleet", "observedGeneration": 1,
        });
        cluster.api.set_status("GitRepository/default/source-0", json!({ "conditions": [failure] }));
        proxy.take();
        workspace.apply().never_says(&["hunter2"]);
        let requests = proxy.take().len();
        assert!(requests < 50, "{requests}");
        let unready = || workspace.output("status")["not_ready"].as_array().unwrap().len();
        assert_eq!(unready(), 1000);
        let state = workspace.folder.read("terraform.tfstate");
        assert!(state.contains("GitOperationFailed") && !state.contains("hunter2"));

        for (arguments, expected) in [("label_selector = \"hundred=3\"", 100), ("namespace = \"flux-system\"", 0)] {
            workspace.write(&reading(arguments)).apply();
            assert_eq!(unready(), expected, "{arguments}");
        }
    }
}
