//! What a wait says while it waits and when it fails, and what it must not wait for.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{deployment, flux_object, kustomization},
};
use serde_json::{Value, json};

use crate::{
    gate::{ROOT_OBJECT, wait},
    gitops::GitOps,
};

const CHILD: &str = "Kustomization/flux-system/shop";
const WEB: &str = "Deployment/default/web";

fn gate(cluster: &Cluster, more: &str) -> Workspace {
    let workspace = Workspace::on(cluster);
    workspace.write(&wait(&format!("{ROOT_OBJECT}\ndescendants = true\n{more}")));
    workspace
}

fn deploy_shop(gitops: &GitOps, workload: Value, spec: Value) {
    gitops.commit("shop", vec![workload]);
    gitops.commit("apps", vec![kustomization("flux-system", "shop", spec)]);
    gitops.configure("").apply();
    eventually("the workload is there", || gitops.cluster.api.has(WEB));
}

fn condition(name: &str, status: &str, message: &str) -> Value {
    json!({
        "type": name, "status": status, "reason": "Progressing", "message": message, "observedGeneration": 1,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    })
}

fn reconcile_asks_every_descendant(gitops: GitOps) {
    deploy_shop(&gitops, deployment("default", "web"), json!({ "interval": "1h" }));
    gitops.wait_until_deployed(&[CHILD]);
    gitops.cluster.api.delete(WEB);
    gate(&gitops.cluster, "reconcile = true").apply();
    assert!(gitops.keeps(WEB));

    let controller = "Deployment/flux-system/kustomize-controller";
    gitops.cluster.api.patch(controller, json!({ "spec": { "replicas": 0 } }));
    eventually("it has stopped", || gitops.cluster.api.keys("Pod", "app=kustomize-controller").is_empty());
    let stuck = gate(&gitops.cluster, "reconcile = true\ntimeouts = { create = \"6s\" }");
    stuck.try_apply().fails(&[&format!("its controller {controller} has no replicas")]);
}

under_both! {
    a_request_reaches_every_descendant_or_names_the_stopped_controller, a_request_is_alike_with_real_controllers: reconcile_asks_every_descendant;
}

case! {
    fn a_gate_logs_its_cause_goes_down_to_the_pod_and_ignores_routine_runs() {
        let gitops = GitOps::with_stand_ins();
        let api = &gitops.cluster.api;
        let mut workload = deployment("default", "web");
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = "missing".into();
        deploy_shop(&gitops, workload, json!({}));
        gitops.wait_until_deployed(&[CHILD]);
        gitops.cluster.world.run_no_controllers();
        api.patch("Deployment/flux-system/kustomize-controller", json!({ "spec": { "replicas": 0 } }));
        eventually("it has stopped", || api.keys("Pod", "app=kustomize-controller").is_empty());
        let run = |step: &str| {
            let conditions = [condition("Ready", "Unknown", "Reconciliation in progress"), condition("Reconciling", "True", step)];
            api.set_status(CHILD, json!({ "conditions": conditions }));
        };

        run("Running health checks for revision main with a timeout of 5m");
        let workspace = gate(&gitops.cluster, "timeouts = { create = \"4s\" }");
        workspace.set_variable("TF_LOG_PROVIDER", "info");
        let beneath = format!("Beneath {CHILD}:");
        workspace.try_apply().fails(&[&format!("waiting for {CHILD}: Reconciling=True"), &beneath, WEB, "Back-off pulling image"]);

        run("Detecting drift for revision main with a timeout of 5m");
        workspace.apply();
    }

    #[needs(controllers)]
    fn a_real_health_check_is_followed_down_to_the_pod() {
        let gitops = GitOps::with_real_controllers();
        let mut workload = deployment("default", "web");
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = "missing".into();
        deploy_shop(&gitops, workload, json!({ "wait": true, "timeout": "5m" }));
        for more in ["", "reconcile = true"] {
            let workspace = gate(&gitops.cluster, &format!("{more}\ntimeouts = {{ create = \"10s\" }}"));
            workspace.try_apply().fails(&[CHILD, WEB, "Back-off pulling image"]);
        }
    }

    #[needs(releases)]
    fn an_image_policy_that_cannot_answer_is_not_asked() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        Workspace::on(&cluster).release("version = \"2.6.4\"\ncomponents = [\"image-reflector-controller\"]").apply();
        let mut policy = flux_object("ImagePolicy", "default", "web");
        policy["apiVersion"] = "image.toolkit.fluxcd.io/v1beta2".into();
        cluster.api.apply(&policy);
        let status = json!({ "observedGeneration": 1, "conditions": [condition("Ready", "True", "Latest tag resolved")] });
        cluster.api.set_status("ImagePolicy/default/web", status);
        let object = json!({ "api_version": policy["apiVersion"], "kind": "ImagePolicy", "namespace": "default", "name": "web" });
        Workspace::on(&cluster).write(&wait(&format!("object = {object}\nreconcile = true\ntimeouts = {{ create = \"10s\" }}"))).apply();
    }

    #[needs(controllers)]
    fn a_new_value_of_a_secret_reaches_its_readers() {
        let gitops = GitOps::with_real_controllers();
        let mut settings = acceptance::fixtures::config_map("default", "settings");
        settings["data"] = json!({ "colour": "${colour}" });
        gitops.commit("shop", vec![settings]);
        let spec = json!({ "interval": "1h", "postBuild": { "substituteFrom": [{ "kind": "Secret", "name": "values" }] } });
        gitops.commit("apps", vec![kustomization("flux-system", "shop", spec)]);
        for colour in ["vermilion", "ultramarine"] {
            gitops.configure(&format!("secrets_wo = {{ values = {{ data = {{ colour = {colour:?} }} }} }}")).apply();
            eventually("the reader has it", || gitops.cluster.api.get("ConfigMap/default/settings").is_some_and(|it| it["data"]["colour"] == colour));
        }
    }

    fn a_cluster_that_is_made_again_gets_flux_in_the_same_apply() {
        let [first, second] = [(); 2].map(|()| Cluster::start());
        for (program, [old, new]) in [("tofu", [&first, &second]), ("terraform", [&second, &first])] {
            let workspace = Workspace::with_provider(program, "kubernetes = { config_path = terraform_data.cluster.output }");
            let secrets = "secrets_wo = { values = { data = { colour = \"vermilion\" } } }";
            workspace.bootstrap(secrets);
            let make = |path: &str| workspace.folder.write("cluster.tf", format!("resource \"terraform_data\" \"cluster\" {{ input = {path:?} }}"));
            make(&old.kubeconfig);
            workspace.apply();
            // Both clusters have a Flux in the second round, which that of the first round has left.
            new.api.keys("Deployment", "").iter().for_each(|key| new.api.delete(key));
            make(&new.kubeconfig);
            // A change that needs no cluster must not hide the new one.
            if program == "terraform" {
                workspace.bootstrap(&format!("{secrets}\non_destroy = \"keep_crds\""));
            }
            workspace.apply();
            assert!(new.api.has("Deployment/flux-system/source-controller"));
            assert_eq!(new.api.object("Secret/flux-system/values")["metadata"]["labels"]["reconcile.fluxcd.io/watch"], "Enabled");
            workspace.assert_settled();
            workspace.run(&["apply", "-auto-approve", "-replace=terraform_data.cluster"]).succeeds();
            workspace.assert_settled();
        }
    }

    fn a_kubeconfig_that_the_run_is_yet_to_write_is_explained() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").apply();
        workspace.set_provider("kubernetes = { config_path = \"written-later\" }");
        workspace.plan().fails(&["it does not exist", "an attribute that is unknown until then"]);
    }
}
