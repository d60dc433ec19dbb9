//! `on_destroy`: `keep_crds`, `forget` and `drain`.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{deployment, flux_object, namespace, object},
    throughout,
};
use serde_json::{Value, json};

use crate::{
    destroy::installed,
    sync::{URL, commit_workload, sync},
};

const OPERATOR: &str = "Deployment/default/operator";
const BALANCER: &str = "ConfigMap/default/balancer";

/// The root deploys two Kustomizations and Flux's own Namespace. One holds an operator; the other depends on it, and
/// holds something that only that operator could release.
pub fn layered_repository() -> [(&'static str, Vec<Value>); 3] {
    let child = |name: &str, depends_on: Value| {
        let mut child = flux_object("Kustomization", "flux-system", name);
        child["apiVersion"] = "kustomize.toolkit.fluxcd.io/v1".into();
        child["spec"] = json!({ "interval": "2s", "prune": true, "path": format!("./{name}"), "dependsOn": depends_on,
                                "sourceRef": { "kind": "GitRepository", "name": "flux-system" } });
        child
    };
    let balancer = object(BALANCER, json!({ "apiVersion": "v1", "metadata": { "finalizers": ["example.com/cloud"] } }));
    let kept = object(
        "ConfigMap/default/kept",
        json!({ "apiVersion": "v1", "metadata": { "annotations": { "kustomize.toolkit.fluxcd.io/prune": "disabled" } } }),
    );
    [
        ("./infra", vec![deployment("default", "operator")]),
        ("./shop", vec![balancer, kept]),
        (
            "./apps",
            vec![namespace("flux-system"), child("infra", json!([])), child("shop", json!([{ "name": "infra" }]))],
        ),
    ]
}

pub fn drains_in_order(cluster: &Cluster, workspace: &Workspace) {
    let is_deployed = |name| {
        cluster
            .api
            .get(&format!("Kustomization/flux-system/{name}"))
            .is_some_and(|it| it["status"]["inventory"].is_object())
    };
    eventually("all is deployed", || is_deployed("infra") && is_deployed("shop"));
    let (patient, pods) = (workspace.folder.read("main.tf"), cluster.controller_pods());
    workspace.write(&patient.replace("on_destroy", "timeouts = { delete = \"15s\" }\non_destroy")).apply();
    workspace
        .try_destroy()
        .fails(&["are DELETED first", &format!("{BALANCER}: the finalizer example.com/cloud holds it")]);
    assert!(cluster.api.has(OPERATOR) && cluster.controller_pods() == pods);

    // The Kustomization that listed the balancer is gone by now, and must not come back.
    // An apply would undo the drain, so the longer timeout is put in state by hand.
    workspace.write(&patient.replace("on_destroy", "timeouts = { delete = \"5m\" }\non_destroy"));
    workspace
        .folder
        .write("terraform.tfstate", workspace.folder.read("terraform.tfstate").replace("\"15s\"", "\"5m\""));
    let mut running = workspace.start(&["destroy", "-auto-approve"]);
    throughout(6, "the operator outlives its dependent", || {
        running.is_running() && cluster.api.has(OPERATOR) && !is_deployed("shop")
    });
    cluster.api.patch(BALANCER, json!({ "metadata": { "finalizers": null } }));
    running.finish().succeeds();
    assert!(!cluster.api.has(OPERATOR) && !cluster.api.has(BALANCER) && cluster.api.has("ConfigMap/default/kept"));
    assert_eq!(cluster.api.meta("Namespace/flux-system", "deletionTimestamp"), "");
    cluster.assert_no_flux();
}

case! {
    fn keep_crds_keeps_the_users_objects_and_forget_touches_nothing() {
        let (cluster, workspace, workload) = installed(&(sync(json!({ "url": URL })) + "on_destroy = \"keep_crds\""));
        let keys = ["Kustomization/flux-system/app", &workload];
        let uids = cluster.api.metas(&keys, "uid");
        workspace.destroy();
        assert!(cluster.flux_keys().iter().all(|key| key.starts_with("CustomResourceDefinition/")));
        assert_eq!(cluster.api.keys("Kustomization", ""), [keys[0]]);
        assert!(cluster.api.object(keys[0])["metadata"]["finalizers"].is_null());

        workspace.bootstrap("on_destroy = \"forget\"").apply();
        let all = cluster.flux_keys();
        workspace.set_provider("kubernetes = { config_path = \"gone\" }");
        workspace.run(&["destroy", "-auto-approve", "-refresh=false"]).succeeds().says(&["Cannot tell what the destroy would"]);
        assert_eq!((cluster.flux_keys(), cluster.api.metas(&keys, "uid")), (all, uids));
    }

    fn drain_removes_a_dependent_before_its_operator() {
        let cluster = Cluster::start();
        layered_repository().into_iter().for_each(|(path, objects)| cluster.world.commit(path, objects));
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap(&(sync(json!({ "url": URL, "path": "apps" })) + "on_destroy = \"drain\"")).apply();
        cluster.world.commit("default-chart", vec![deployment("default", "of-chart")]);
        cluster.api.apply(&flux_object("HelmRelease", "default", "chart"));
        eventually("the chart is installed", || cluster.api.object("HelmRelease/default/chart")["status"]["inventory"].is_object());
        drains_in_order(&cluster, &workspace);
        assert!(!cluster.api.has("Deployment/default/of-chart"));
    }

    fn a_failed_create_is_never_drained() {
        let cluster = Cluster::start();
        let (workspace, workload) = (Workspace::on(&cluster), commit_workload(&cluster));
        let mut failing = deployment("default", "missing");
        failing["spec"]["progressDeadlineSeconds"] = 1.into();
        let extra = crate::install::manifests(&[&failing.to_string()]);
        workspace.bootstrap(&(sync(json!({ "url": URL, "path": "apps" })) + &extra + "on_destroy = \"drain\"")).try_apply().fails(&["ProgressDeadlineExceeded"]);
        // The next apply replaces it, which is a destroy too.
        workspace.try_apply().fails(&["Destruction complete", "ProgressDeadlineExceeded"]).never_says(&["already exists"]);
        cluster.assert_nothing_pruned();
        workspace.destroy();
        assert!(cluster.api.has(&workload));
        cluster.assert_no_flux();
    }
}
