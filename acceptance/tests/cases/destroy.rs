//! The ordered destroy, and controls which show that these tests can fail.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{FLUX, deployment, flux_object, namespace},
    key_of,
    proxy::{Answer, Proxy},
    throughout, tools,
};
use serde_json::json;

const KUSTOMIZATION: &str = "Kustomization/flux-system/app";

/// A cluster with Flux and a workload; the workload's key is last.
pub fn installed(body: &str) -> (Cluster, Workspace, String) {
    let cluster = Cluster::start();
    let workspace = Workspace::on(&cluster);
    workspace.bootstrap(body).apply();
    let workload = cluster.deploy_workload("flux-system");
    (cluster, workspace, workload)
}

fn main_job(program: &str) {
    let cluster = Cluster::start();
    let workspace = Workspace::of_example(program, "quick-start");
    workspace.set_variable("TF_VAR_kubeconfig", &cluster.kubeconfig);
    workspace.set_variable("TF_VAR_manifests_source", &tools::WHOLE_EXPORT);
    workspace.apply();
    workspace.assert_settled().never_says(&["Warning"]);
    let mut workloads = Vec::new();
    for home in ["flux-system", "team-a", "team-b"] {
        if home != "flux-system" {
            cluster.api.apply(&namespace(home));
        }
        let chart = deployment("shop", &format!("chart-of-{home}"));
        workloads.extend([cluster.deploy_workload(home), key_of(&chart)]);
        cluster.world.commit(&format!("{home}-app"), vec![chart]);
        assert_eq!(cluster.make_every_kind(home).len(), 15);
    }
    eventually("every workload is deployed", || workloads.iter().all(|key| cluster.api.has(key)));
    let uids = cluster.api.metas(&workloads, "uid");
    cluster.world.pods_stop_after(Duration::from_secs(1));

    workspace.destroy();
    assert!(!cluster.api.has("Namespace/flux-system"));
    cluster.assert_no_flux();
    assert_eq!(cluster.api.metas(&workloads, "uid"), uids);

    workspace.apply();
    assert_eq!(cluster.controller_pods().len(), 7);
    assert_eq!(cluster.api.metas(&workloads, "uid"), uids);
}

case! {
    fn the_main_job_under_opentofu() {
        main_job("tofu");
    }

    fn the_main_job_under_terraform() {
        main_job("terraform");
    }

    #[needs(long_run)]
    fn control_with_finalizers_left_on_the_namespace_hangs() {
        let (cluster, workspace, workload) = installed("");
        cluster.api.keys("Deployment", FLUX).iter().for_each(|key| cluster.api.delete(key));
        eventually("the pods are gone", || cluster.controller_pods().is_empty());
        cluster.api.delete("Namespace/flux-system");
        let is_held = || cluster.api.object("Namespace/flux-system")["status"].to_string().contains("finalizers.fluxcd.io");
        eventually("the namespace says what holds it", is_held);
        throughout(5, "the namespace hangs", is_held);

        let other = Workspace::on(&cluster);
        other.bootstrap("").try_apply().fails(&["Namespace flux-system is Terminating", "finalizers.fluxcd.io"]);
        assert!(other.instances().is_empty());

        workspace.destroy();
        eventually("the namespace is gone", || !cluster.api.has("Namespace/flux-system"));
        cluster.assert_no_flux();
        assert!(cluster.api.has(&workload));
    }

    fn control_with_the_controllers_alive_the_workload_is_lost() {
        let (cluster, _workspace, workload) = installed("");
        cluster.api.patch(KUSTOMIZATION, json!({ "metadata": { "finalizers": null } }));
        eventually("the finalizer is back", || cluster.api.object(KUSTOMIZATION)["metadata"]["finalizers"].is_array());
        cluster.api.delete("CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io");
        eventually("the workload is lost", || !cluster.api.has(&workload));
    }

    fn no_finalizer_is_touched_while_a_pod_is_left_and_lists_are_paged_metadata() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        let workload = cluster.deploy_workload("flux-system");
        let mut alert = flux_object("Alert", "shop", "many");
        alert["metadata"]["finalizers"] = json!(["finalizers.fluxcd.io"]);
        alert["apiVersion"] = "notification.toolkit.fluxcd.io/v1beta3".into();
        for number in 0..520 {
            alert["metadata"]["name"] = format!("a{number}").into();
            cluster.api.apply(&alert);
        }
        cluster.world.pods_stop_after(Duration::from_secs(3));
        let (api, pods_at_first_patch) = (cluster.api.clone(), Arc::new(Mutex::new(None)));
        let (pods, conflicts) = (pods_at_first_patch.clone(), Mutex::new(0));
        proxy.answer(move |seen| {
            if seen.is("PATCH", "fluxcd.io") {
                pods.lock().unwrap().get_or_insert_with(|| api.keys("Pod", FLUX));
            }
            // A real conflict: someone edits the object between our list and our patch.
            let conflicts = &mut *conflicts.lock().unwrap();
            if seen.is("PATCH", "/kustomizations/app") && *conflicts < 2 {
                *conflicts += 1;
                api.patch(KUSTOMIZATION, json!({ "metadata": { "labels": { "edit": conflicts.to_string() } } }));
            }
            Answer::Pass
        });
        proxy.take();

        workspace.destroy();
        assert_eq!(*pods_at_first_patch.lock().unwrap(), Some(Vec::new()));
        let seen = proxy.take();
        let first_delete = seen.iter().find(|it| it.is("DELETE", "")).unwrap();
        assert!(first_delete.path.ends_with("/deployments/kustomize-controller"), "{first_delete:?}");
        assert_eq!(seen.iter().filter(|it| it.is("PATCH", "/kustomizations/app")).count(), 3);
        let lists: Vec<_> = seen.iter().filter(|it| it.is("GET", "/alerts?")).collect();
        assert!(lists.iter().all(|it| it.path.contains("limit=") && it.accept.contains("PartialObjectMetadataList")));
        assert!(lists.iter().any(|it| it.path.contains("continue=ey")), "{lists:?}");
        cluster.assert_no_flux();
        assert!(cluster.api.has(&workload));
    }

    fn a_pod_that_never_goes_loses_its_rights_and_blocks_no_longer() {
        let (cluster, workspace, workload) = installed("");
        cluster.world.pods_stop_after(Duration::MAX);
        let finalized = cluster.world.journal();
        workspace.destroy().says(&["pods have not stopped", "Pod/flux-system/kustomize-controller-"]);
        assert_eq!(cluster.controller_pods().len(), 7);
        assert_eq!(cluster.flux_keys(), Vec::<String>::new());
        assert_eq!(cluster.world.journal(), finalized);
        assert!(cluster.api.has(&workload));
    }

    fn a_controller_that_reappears_is_deleted_again() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        let workload = cluster.deploy_workload("flux-system");
        let live = cluster.api.object("Deployment/flux-system/kustomize-controller");
        let metadata = json!({ "name": "kustomize-controller", "namespace": "flux-system", "labels": live["metadata"]["labels"] });
        let again = json!({ "kind": "Deployment", "metadata": metadata, "spec": live["spec"] });
        let (api, moments) = (cluster.api.clone(), Mutex::new(vec![("DELETE", "/deployments/source-controller"), ("PATCH", "/kustomizations/")]));
        proxy.answer(move |seen| {
            for _ in moments.lock().unwrap().extract_if(.., |(method, part)| seen.is(method, part)) {
                api.apply(&again);
            }
            Answer::Pass
        });
        workspace.destroy();
        assert_eq!(proxy.take().iter().filter(|it| it.is("DELETE", "/deployments/kustomize-controller")).count(), 3);
        cluster.assert_no_flux();
        assert!(cluster.api.has(&workload));
    }

    fn another_owners_finalizer_gets_its_time_and_is_then_named() {
        let (cluster, workspace, _) = installed("");
        let [prompt, stuck] = ["prompt", "stuck"].map(|name| {
            let mut object = flux_object("GitRepository", "shop", name);
            object["metadata"]["finalizers"] = json!([format!("example.com/{name}")]);
            key_of(&cluster.api.apply(&object))
        });
        let running = workspace.start(&["destroy", "-auto-approve"]);
        eventually("its owner sees the deletion", || !cluster.api.meta(&prompt, "deletionTimestamp").is_empty());
        throughout(5, "the owner has time", || cluster.api.object(&prompt)["metadata"]["finalizers"] == json!(["example.com/prompt"]));
        cluster.api.patch(&prompt, json!({ "metadata": { "finalizers": null } }));
        let outcome = running.finish().succeeds();
        // The plan names both, since either may be removed.
        let (_, removed) = outcome.warnings().find(|(summary, _)| summary.contains("Removed finalizers")).unwrap();
        assert!(removed.contains(&format!("{stuck}: example.com/stuck")) && !removed.contains("prompt"), "{removed}");
        cluster.assert_no_flux();
    }

    #[needs(long_run)]
    fn a_list_that_fails_is_an_error_and_a_second_destroy_finishes() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        cluster.deploy_workload("flux-system");
        for code in [403, 404] {
            proxy.answer(move |seen| if seen.is("GET", "/kustomizations?") { Answer::Status(code) } else { Answer::Pass });
            workspace.try_destroy().fails(&["Cannot list kustomizations.kustomize.toolkit.fluxcd.io"]);
            assert_eq!(workspace.instances().len(), 1);
            assert_eq!(cluster.api.meta(KUSTOMIZATION, "deletionTimestamp"), "");
        }
        proxy.answer(|_| Answer::Pass);
        workspace.destroy();
        cluster.assert_no_flux();
    }

    fn destroy_succeeds_when_flux_or_its_namespace_is_already_gone() {
        let (cluster, workspace, _) = installed("");
        cluster.run("flux", &["uninstall", "--silent", "--keep-namespace"]);
        workspace.destroy();
        cluster.assert_no_flux();

        workspace.apply();
        cluster.api.delete("Namespace/flux-system");
        eventually("the namespace is gone", || !cluster.api.has("Namespace/flux-system"));
        workspace.run(&["destroy", "-auto-approve", "-refresh=false"]).succeeds();
        cluster.assert_no_flux();
        assert!(!cluster.api.has("Namespace/flux-system"));
    }

    fn what_only_looks_like_flux_is_left_alone() {
        let (cluster, workspace, _) = installed("");
        let mut dashboard = deployment("flux-system", "dashboard");
        dashboard["metadata"]["labels"] = json!({ "app.kubernetes.io/part-of": "flux" });
        let keys = [dashboard, deployment("flux-system", "source-controller-ui")].map(|it| key_of(&cluster.api.apply(&it)));
        let pods = || cluster.api.keys("Pod", "app in (dashboard,source-controller-ui)");
        eventually("they have pods", || pods().len() == 2);
        cluster.api.apply(&deployment("default", "helm-controller"));
        eventually("the namesake has a pod", || cluster.api.keys("Pod", "app=helm-controller").len() == 2);
        let before = (cluster.api.metas(&keys, "uid"), pods());
        workspace.destroy();
        assert_eq!(cluster.api.keys("CustomResourceDefinition", ""), Vec::<String>::new());
        assert_eq!((cluster.api.metas(&keys, "uid"), pods()), before);
    }

    #[needs(long_run, releases)]
    fn every_release_installs_and_uninstalls_clean() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        for version in tools::VERSIONS {
            let watcher = if version >= "v2.7" { r#", "source-watcher""# } else { "" };
            let extras = format!(r#"components_extra = ["image-reflector-controller", "image-automation-controller"{watcher}]"#);
            workspace.release(&format!("version = {version:?}\n{extras}")).apply();
            workspace.assert_settled();
            assert!(cluster.api.has("ResourceQuota/flux-system/critical-pods-flux-system"));
            let workload = cluster.deploy_workload("flux-system");
            assert!(cluster.make_every_kind("flux-system").len() >= 13);
            workspace.destroy();
            cluster.assert_no_flux();
            cluster.assert_nothing_pruned();
            cluster.api.delete(&workload);
        }
    }

    #[needs(long_run)]
    fn a_destroy_helps_to_delete_many_objects_and_needs_no_right_to() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        (0..400).for_each(|number| drop(cluster.api.apply(&flux_object("GitRepository", "default", &format!("g{number}")))));
        proxy.answer(|seen| if seen.is("DELETE", "/gitrepositories/") { Answer::Status(403) } else { Answer::Pass });
        workspace.destroy();
        cluster.assert_no_flux();
        let writes = proxy.take_changes();
        let first = |part| writes.iter().position(|write| write.starts_with("DELETE") && write.contains(part)).unwrap();
        assert!(first("/gitrepositories.source") < first("/gitrepositories/"));
    }
}
