//! What a drain keeps. Each scenario runs under the stand-ins, and opt-in under the real controllers.

use acceptance::{
    Cluster, eventually,
    fixtures::{config_map, deployment, helm_release, kustomization, namespace, object, policy, protected},
    throughout,
};
use serde_json::json;

use crate::{gitops::GitOps, sync::ROOT};

const DRAIN: &str = "on_destroy = \"drain\"\n";
const HOME: &str = "flux-system";

#[track_caller]
fn assert_left(gitops: &GitOps, staying: &[&str], gone: &[&str]) {
    staying.iter().for_each(|key| assert!(gitops.keeps(key), "{key} did not stay"));
    gone.iter().for_each(|key| assert!(!gitops.cluster.api.has(key), "{key} did not go"));
    gitops.cluster.assert_no_flux();
}

fn all_below_a_suspended_or_orphaning_parent_stays(gitops: GitOps) {
    let parents = [
        ("team", json!({})),
        ("unpruned", json!({ "prune": false })),
        ("orphaning", json!({ "deletionPolicy": "Orphan" })),
    ];
    let mut root = vec![deployment("default", "drained"), helm_release("default", "drained")];
    gitops.commit("drained-chart", vec![deployment("default", "of-drained-chart")]);
    for (name, spec) in parents {
        root.push(kustomization(HOME, name, spec));
        gitops.commit(name, vec![kustomization(HOME, &format!("{name}-app"), json!({}))]);
        gitops.commit(&format!("{name}-app"), vec![deployment("default", name)]);
    }
    gitops.commit("team-app", vec![deployment("default", "team"), helm_release("default", "team")]);
    gitops.commit("team-chart", vec![deployment("default", "of-team-chart")]);
    gitops.commit("apps", root);
    gitops.configure(DRAIN).apply();
    let apps = ["team", "unpruned", "orphaning"].map(|name| format!("Kustomization/{HOME}/{name}-app"));
    gitops.wait_until_deployed(&[
        &apps[0],
        &apps[1],
        &apps[2],
        "HelmRelease/default/team",
        "HelmRelease/default/drained",
    ]);
    gitops.cluster.run("flux", &["suspend", "kustomization", "team"]);

    let outcome = gitops.workspace.destroy();
    let staying = [
        "Deployment/default/team",
        "Deployment/default/of-team-chart",
        "Deployment/default/unpruned",
        "Deployment/default/orphaning",
    ];
    assert_left(&gitops, &staying, &["Deployment/default/drained", "Deployment/default/of-drained-chart"]);
    outcome.says(&[
        "- Deployment/default/drained",
        "Kustomization/flux-system/team: it is suspended",
        "Deployment/default/team: Kustomization/flux-system/team-app deployed it",
    ]);
}

fn what_would_take_a_protected_object_along_stays(gitops: GitOps) {
    let crd = crate::render::as_kubectl_reads(crate::install::WIDGETS).into_values().next().unwrap();
    let widget = protected(object("Widget/default/kept", json!({ "apiVersion": "test.example/v1" })));
    gitops.commit("widgets", vec![widget]);
    let mut root = ["shop", "archive", "empty"].map(namespace).to_vec();
    root.extend([
        protected(config_map("shop", "data")),
        config_map("shop", "drained"),
        crd,
        kustomization(HOME, "widgets", json!({})),
    ]);
    gitops.commit("apps", root);
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["Kustomization/flux-system/widgets"]);
    // This is what is left of a protected object that has gone from Git.
    gitops.cluster.api.apply(&protected(config_map("archive", "data")));

    let outcome = gitops.workspace.destroy();
    let staying = ["Namespace/shop", "ConfigMap/shop/data", "ConfigMap/archive/data", "Widget/default/kept"];
    assert_left(&gitops, &staying, &["ConfigMap/shop/drained", "Namespace/empty"]);
    outcome.says(&["Namespace/shop: it would take ConfigMap/shop/data along"]);
    assert!(gitops.cluster.api.object("Namespace/shop")["metadata"]["annotations"].is_null());
}

fn what_is_deployed_to_another_cluster_stays(gitops: GitOps) {
    let remote = Cluster::start();
    gitops
        .cluster
        .api
        .apply(&object("Secret/default/remote", json!({ "stringData": { "value": remote.api.kubeconfig() } })));
    gitops.commit("remote", vec![deployment("default", "remote")]);
    gitops.commit(
        "apps",
        vec![kustomization("default", "remote", json!({ "kubeConfig": { "secretRef": { "name": "remote" } } }))],
    );
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["Kustomization/default/remote"]);

    let outcome = gitops.workspace.destroy();
    assert!(remote.api.has("Deployment/default/remote"));
    outcome.says(&["Kustomization/default/remote: it deploys to another cluster"]);
}

fn an_account_outlives_its_last_user(gitops: GitOps) {
    let subject = json!({ "kind": "ServiceAccount", "name": "tenant", "namespace": "default" });
    let binding = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "subjects": [subject], "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" } });
    gitops.commit(
        "accounts",
        vec![
            object("ServiceAccount/default/tenant", json!({ "apiVersion": "v1" })),
            object("RoleBinding/default/tenant", binding),
        ],
    );
    gitops.commit("leaf", vec![config_map("default", "of-leaf")]);
    gitops.commit("tenant", vec![config_map("default", "of-tenant"), kustomization("default", "leaf", json!({}))]);
    gitops.commit(
        "apps",
        vec![
            kustomization(HOME, "accounts", json!({})),
            kustomization("default", "tenant", json!({ "serviceAccountName": "tenant", "retryInterval": "2s" })),
        ],
    );
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["Kustomization/default/leaf"]);

    gitops.workspace.destroy();
    assert_left(
        &gitops,
        &[],
        &["ConfigMap/default/of-tenant", "ServiceAccount/default/tenant", "RoleBinding/default/tenant"],
    );
    let journal = gitops.cluster.world.journal();
    let position = |key: &str| journal.iter().position(|line| *line == format!("pruned {key}"));
    assert!(
        gitops.is_real || position("ConfigMap/default/of-tenant") < position("ServiceAccount/default/tenant"),
        "{journal:?}"
    );
}

fn a_parent_does_not_prune_the_release_that_installs_flux(gitops: GitOps) {
    gitops.commit("flux-chart", vec![config_map("default", "of-flux-chart")]);
    gitops.commit("apps", vec![helm_release(HOME, "flux"), config_map("default", "drained")]);
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["HelmRelease/flux-system/flux"]);
    let labels = json!({ "helm.toolkit.fluxcd.io/name": "flux", "helm.toolkit.fluxcd.io/namespace": HOME });
    gitops.cluster.api.patch("Deployment/flux-system/helm-controller", json!({ "metadata": { "labels": labels } }));

    let outcome = gitops.workspace.destroy();
    assert_left(&gitops, &["ConfigMap/default/of-flux-chart"], &["ConfigMap/default/drained"]);
    outcome.says(&["HelmRelease/flux-system/flux: it installs Flux"]);
}

/// No volume controller runs here, so the test takes its part.
fn the_volumes_of_deleted_claims_are_waited_for(gitops: GitOps) {
    let (api, claim, volume) = (&gitops.cluster.api, "PersistentVolumeClaim/default/data", "PersistentVolume/disk");
    let request = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    gitops.commit("apps", vec![object(claim, json!({ "apiVersion": "v1", "spec": request }))]);
    gitops.configure(DRAIN).apply();
    let disk = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "1Gi" }, "csi": { "driver": "disk.example", "volumeHandle": "1" },
        "persistentVolumeReclaimPolicy": "Delete", "claimRef": { "namespace": "default", "name": "data" },
    });
    api.apply(&object(volume, json!({ "spec": disk })));
    [claim, volume].iter().for_each(|key| drop(api.patch(key, json!({ "metadata": { "finalizers": null } }))));

    let mut running = gitops.workspace.start(&["destroy", "-auto-approve"]);
    eventually("the claim is gone", || !api.has(claim));
    throughout(4, "the drain waits for the volume", || {
        running.is_running() && api.has("Deployment/flux-system/helm-controller")
    });
    api.delete(volume);
    running.finish().succeeds();
}

fn an_apply_undoes_a_drain_that_was_killed(gitops: GitOps) {
    let (api, held, team) = (&gitops.cluster.api, "ConfigMap/default/held", "Kustomization/flux-system/team");
    gitops.commit("leaf", vec![config_map("default", "held"), namespace("shop")]);
    gitops.commit("team", vec![kustomization(HOME, "leaf", json!({}))]);
    // It is resumed while `leaf` is still being deleted, and so makes that again only at its next interval.
    gitops.commit("apps", vec![kustomization(HOME, "team", json!({ "interval": "2s" }))]);
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["Kustomization/flux-system/leaf"]);
    api.apply(&protected(config_map("shop", "data")));
    // While this refuses one of its deletions, Flux keeps `leaf` and goes through its inventory again and again.
    let refusing = policy("refuse", "DELETE", "configmaps", "oldObject.metadata.name == 'held'", "'not yet'");
    gitops.cluster.enforce(&refusing, held);

    let running = gitops.workspace.start(&["destroy", "-auto-approve", "-lock=false"]);
    eventually("the drain is under way", || !gitops.keeps("Kustomization/flux-system/leaf"));
    drop(running);
    gitops.cluster.shorten_leases();
    let plan = gitops.workspace.run(&["plan", "-detailed-exitcode"]);
    assert_eq!(plan.says(&[ROOT, team, "suspended by a destroy that did not finish", "Namespace/shop"]).code, Some(2));

    let running = gitops.workspace.start(&["apply", "-auto-approve"]);
    eventually("the parents are resumed", || api.object(team)["spec"]["suspend"].is_null());
    throughout(4, "the Namespace stays protected", || api.object("Namespace/shop").to_string().contains("prune"));
    gitops.cluster.lift(&refusing, "ConfigMap/shop/data");
    running.finish().succeeds();
    eventually("the workload is back", || gitops.keeps("Kustomization/flux-system/leaf") && gitops.keeps(held));
    assert!(gitops.keeps("ConfigMap/shop/data"));
    for key in [ROOT, team, "Namespace/shop"] {
        let live = api.object(key);
        assert!(
            live["spec"]["suspend"].is_null() && !live["metadata"]["annotations"].to_string().contains("drain"),
            "{live}"
        );
    }
    gitops.workspace.assert_settled();
}

under_both! {
    all_below_a_kept_parent_is_kept, all_below_a_kept_parent_is_kept_with_real_controllers: all_below_a_suspended_or_orphaning_parent_stays;
    #[needs(long_run)]
    namespaces_and_crds_stay_for_what_is_protected, namespaces_and_crds_stay_for_what_is_protected_with_real_controllers: what_would_take_a_protected_object_along_stays;
    #[needs(long_run)]
    another_cluster_is_not_drained, another_cluster_is_not_drained_with_real_controllers: what_is_deployed_to_another_cluster_stays;
    #[needs(long_run)]
    accounts_go_last, accounts_go_last_with_real_controllers: an_account_outlives_its_last_user;
    #[needs(long_run)]
    fluxs_own_release_stays, fluxs_own_release_stays_with_real_controllers: a_parent_does_not_prune_the_release_that_installs_flux;
    volumes_are_waited_for, volumes_are_waited_for_with_real_controllers: the_volumes_of_deleted_claims_are_waited_for;
    a_killed_drain_is_undone, a_killed_drain_is_undone_with_real_controllers: an_apply_undoes_a_drain_that_was_killed;
}
