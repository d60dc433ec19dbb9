//! A destroy deletes a namespace only if that costs nothing unasked, and can finish.

use std::time::Duration;

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, deployment, flux_object, namespace, object},
    git_host::GitHost,
    is_terminating, key_of,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::{
    git::{resource, workspace},
    install::WIDGETS,
    overrides::settings,
    stored_state::edit_state,
    sync::{URL, sync},
};

const NAMESPACE: &str = "Namespace/flux-system";
const STAYS: &str = "The namespace flux-system stays";
const DELETE_ALL: &str = "keep_namespace = false";

fn in_git(more: &str) -> (Cluster, GitHost, Workspace) {
    let (cluster, host) = (Cluster::start(), GitHost::start());
    let workspace = workspace(&cluster, &settings(&host));
    declare(&workspace, more).apply();
    (cluster, host, workspace)
}

fn declare<'a>(workspace: &'a Workspace, more: &str) -> &'a Workspace {
    workspace.write(&resource(&format!("path = \"eu\"\ntimeouts = {{ delete = \"90s\" }}\n{more}")))
}

fn stands(cluster: &Cluster, key: &str) -> bool {
    cluster.api.get(key).is_some_and(|live| !is_terminating(&live))
}

/// This is what a metrics server that is down leaves.
pub fn add_dead_api(cluster: &Cluster) {
    let spec = json!({
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": { "namespace": "kube-system", "name": "absent" }, "insecureSkipTLSVerify": true,
    });
    let key = key_of(&cluster.api.apply(&object("APIService/v1beta1.metrics.k8s.io", json!({ "spec": spec }))));
    eventually("it is known to be down", || cluster.api.object(&key)["status"]["conditions"][0]["status"] == "False");
}

case! {
    #[needs(releases)]
    fn a_namespace_with_a_users_objects_goes_only_if_that_is_written_and_applied() {
        let (cluster, _host, workspace) = in_git("");
        let key = key_of(&cluster.api.apply(&object("Secret/flux-system/sops-age", json!({ "stringData": { "age.agekey": "only-copy" } }))));
        let workload = key_of(&cluster.api.apply(&deployment("flux-system", "dashboard")));
        // Schema 1 has this in state whether or not it was written.
        edit_state(&workspace, |instance| {
            (instance["schema_version"], instance["attributes"]["keep_namespace"]) = (1.into(), false.into());
        });
        workspace.destroy().says(&[STAYS, &format!("- {workload} - {key} It holds these")]);
        assert!([NAMESPACE, &key, &workload].iter().all(|it| stands(&cluster, it)));
        cluster.assert_no_flux();

        declare(&workspace, DELETE_ALL).apply();
        declare(&workspace, "").try_destroy().fails(&["keep_namespace is unset in the configuration, but false in state"]);
        declare(&workspace, DELETE_ALL).destroy().says(&[&format!("goes too: - {workload} - {key}")]);
        assert!(!cluster.api.has(NAMESPACE));
    }

    #[needs(releases)]
    fn what_arrives_in_the_namespace_during_the_destroy_keeps_it_and_fluxs_leases_do_not() {
        let (cluster, host, workspace) = in_git("");
        cluster.api.apply(&object("Lease/flux-system/helm-controller-leader-election", json!({})));
        let (proxy, api, late) = (Proxy::before(&cluster), cluster.api.clone(), object("Lease/flux-system/theirs", json!({})));
        let key = key_of(&late);
        proxy.answer(move |seen| {
            if seen.is("DELETE", "-inventory") {
                api.apply(&late);
            }
            Answer::Pass
        });
        let connection = json!({ "host": proxy.url, "token": cluster.admin_token });
        workspace.set_provider(&format!("kubernetes = {connection}\ngit = {}", settings(&host)));
        workspace.destroy().says(&["The namespace goes with Flux", STAYS, &format!("- {key} It holds these")]).never_says(&["Lease/flux-system/helm"]);
        assert!(stands(&cluster, NAMESPACE));
    }

    #[needs(releases)]
    fn no_namespace_is_deleted_while_an_api_is_down() {
        let (cluster, _host, workspace) = in_git(DELETE_ALL);
        add_dead_api(&cluster);
        workspace.destroy().says(&[STAYS, "- metrics.k8s.io/v1beta1"]);
        assert!(stands(&cluster, NAMESPACE));

        let drained = Workspace::on(&cluster);
        cluster.world.commit("./apps", vec![namespace("shop"), config_map("shop", "notes")]);
        drained.bootstrap(&(sync(json!({ "url": URL, "path": "apps" })) + "on_destroy = \"drain\"\ntimeouts = { delete = \"60s\" }")).apply();
        drained.destroy().says(&["Namespace/shop: it would hang in Terminating, since metrics.k8s.io/v1beta1"]);
        assert!(stands(&cluster, "Namespace/shop") && !cluster.api.has("ConfigMap/shop/notes"));
    }

    #[needs(releases)]
    fn a_namespace_with_pods_on_a_dead_node_stays() {
        let (cluster, _host, workspace) = in_git("");
        cluster.world.pods_stop_after(Duration::MAX);
        workspace.destroy().says(&[STAYS, "These have not stopped"]);
        assert!(stands(&cluster, NAMESPACE));
    }

    #[needs(releases)]
    fn a_namespace_that_would_hang_on_a_finalizer_stops_the_destroy_before_it_begins() {
        let (cluster, _host, workspace) = in_git(DELETE_ALL);
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", WIDGETS)]);
        let finalizers = json!({ "metadata": { "finalizers": ["finalizers.tf.contrib.fluxcd.io"] } });
        let held = key_of(&cluster.api.apply(&object("Widget/flux-system/stack", finalizers)));
        let controller = key_of(&cluster.api.apply(&deployment("flux-system", "tofu-runner")));
        let keys = cluster.flux_keys();
        workspace.try_destroy().fails(&["could hang", &format!("{held}: finalizers.tf.contrib.fluxcd.io"), &controller]);
        assert_eq!(cluster.flux_keys(), keys);

        cluster.api.patch(&held, json!({ "metadata": { "finalizers": null } }));
        workspace.run(&["plan", "-destroy"]).succeeds().says(&[&format!("goes too: - {controller} - {held}")]);
    }

    #[needs(long_run, releases)]
    fn a_namespace_with_a_neighbours_objects_stays() {
        let (cluster, _host, workspace) = in_git(DELETE_ALL);
        Workspace::on(&cluster).release("namespace = \"neighbour\"").apply();
        let workload = cluster.deploy_workload("flux-system");
        cluster.api.apply(&flux_object("GitRepository", "flux-system", "spare"));
        let outcome = workspace.destroy();
        assert!(cluster.api.has("Kustomization/flux-system/app") && cluster.api.has(&workload));
        outcome.says(&[STAYS, "- Kustomization/flux-system/app"]);
    }
}
