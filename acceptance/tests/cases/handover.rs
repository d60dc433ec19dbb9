//! What Flux has taken over from `manifests` or `secrets_wo` is Flux's, and what is protected stays.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, deployment, helm_release, object, protected},
    key_of,
};
use serde_json::{Value, json};

use crate::{
    gitops::GitOps,
    install::{BROKEN_IMAGES, WIDGETS, manifests},
};

const TAKEN_OVER: &str = "Flux has taken objects over";
const CRD: &str = "CustomResourceDefinition/widgets.test.example";

/// No controller of the test cluster runs a DaemonSet, so an apply of one must not wait.
fn daemon_set(image: &str) -> Value {
    let mut agent = deployment("default", "agent");
    agent["kind"] = "DaemonSet".into();
    agent["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    agent
}

fn image_of(cluster: &Cluster, key: &str) -> Value {
    cluster.api.object(key)["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

fn declared(objects: &[Value]) -> String {
    let texts: Vec<_> = objects.iter().map(Value::to_string).collect();
    format!("wait = \"none\"\nmanifests = {}\n", json!(texts))
}

fn what_a_kustomization_has_taken_over_is_neither_reverted_nor_deleted(gitops: GitOps) {
    let (cluster, workspace, agent) = (&gitops.cluster, &gitops.workspace, key_of(&daemon_set("")));
    let (notes, login) = (config_map("default", "notes"), "Secret/flux-system/login");
    let secret = "secrets_wo = { login = { data = { password = \"from-terraform\" } } }\n";
    let whole = declared(&[daemon_set("agent:1"), notes.clone()]) + secret;
    gitops.commit("apps", vec![config_map("default", "root")]);
    gitops.configure(&whole).apply();
    let keys = [agent.as_str(), "ConfigMap/default/notes", login];
    let uids = cluster.api.metas(&keys, "uid");

    let commit = |image: &str| {
        let in_git = object(login, json!({ "apiVersion": "v1", "data": { "password": "ZnJvbS1naXQ=" } }));
        gitops.commit("apps", vec![daemon_set(image), notes.clone(), in_git]);
        eventually("Flux has applied them", || {
            let is_labelled = |key: &&str| {
                cluster.api.object(key)["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"].is_string()
            };
            keys.iter().all(is_labelled) && image_of(cluster, &agent) == image
        });
    };
    commit("agent:1");
    workspace.assert_settled().says(&[TAKEN_OVER, &format!("- {agent}"), &format!("- {login}")]);
    commit("agent:2");
    gitops.configure(&format!("{whole}strict_drift = true")).apply();
    workspace.assert_settled().never_says(&[TAKEN_OVER]);
    assert_eq!(crate::secrets::value(cluster, login, "password"), "from-git");

    // Neither a change, nor lost state, nor a dropped document reaches them.
    gitops.configure(&(declared(&[daemon_set("agent:3"), notes.clone()]) + secret)).apply().says(&[TAKEN_OVER]);
    workspace.lose_state();
    workspace.apply();
    gitops.configure(&(declared(&[daemon_set("agent:3")]) + secret)).apply().says(&["notes: Flux has taken it over"]);
    workspace.destroy().says(&[&format!("{agent}: Flux has taken it over")]);
    assert_eq!((image_of(cluster, &agent), cluster.api.metas(&keys, "uid")), ("agent:2".into(), uids));
}

fn what_a_release_has_taken_over_stays_until_it_is_taken_back(gitops: GitOps) {
    let (cluster, key) = (&gitops.cluster, "ConfigMap/default/notes");
    let notes = |author: &str| object(key, json!({ "apiVersion": "v1", "data": { "author": author } }));
    gitops.commit("apps", vec![config_map("default", "root")]);
    gitops.configure(&declared(&[notes("terraform")])).apply();
    gitops.commit("notes-chart", vec![notes("helm")]);
    gitops.commit("apps", vec![helm_release("default", "notes")]);
    gitops.wait_until_deployed(&["HelmRelease/default/notes"]);
    gitops.workspace.apply().says(&[TAKEN_OVER, "No changes"]);
    assert_eq!(cluster.api.object(key)["data"]["author"], "helm");

    cluster.api.patch(key, json!({ "metadata": { "annotations": { "kustomize.toolkit.fluxcd.io/ssa": "Ignore" } } }));
    gitops.workspace.apply();
    assert_eq!(cluster.api.object(key)["data"]["author"], "terraform");
}

case! {
    fn a_kustomization_takes_objects_over() {
        what_a_kustomization_has_taken_over_is_neither_reverted_nor_deleted(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn a_kustomization_takes_objects_over_under_the_real_controllers() {
        what_a_kustomization_has_taken_over_is_neither_reverted_nor_deleted(GitOps::with_real_controllers());
    }

    fn a_release_takes_an_object_over() {
        what_a_release_has_taken_over_stays_until_it_is_taken_back(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn a_release_takes_an_object_over_under_the_real_controllers() {
        what_a_release_has_taken_over_stays_until_it_is_taken_back(GitOps::with_real_controllers());
    }

    fn a_protected_object_and_a_crd_with_others_objects_stay() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let mut kept_by_helm = config_map("default", "kept");
        kept_by_helm["metadata"]["annotations"] = json!({ "helm.sh/resource-policy": "keep" });
        let (agent, plain) = (protected(daemon_set("agent:1")), config_map("default", "plain"));
        let widgets = acceptance::fixtures::documents(WIDGETS).remove(0);
        workspace.bootstrap(&declared(&[agent.clone(), kept_by_helm.clone(), plain.clone(), widgets.clone()])).apply();
        let theirs = key_of(&cluster.api.apply(&object("Widget/default/theirs", json!({}))));
        let uids = cluster.api.metas(&[key_of(&agent), key_of(&kept_by_helm), CRD.into(), theirs], "uid");

        let mut reselected = agent.clone();
        reselected["spec"]["selector"]["matchLabels"]["app"] = "other".into();
        reselected["spec"]["template"]["metadata"]["labels"]["app"] = "other".into();
        workspace.bootstrap(&declared(&[reselected, plain.clone(), widgets.clone()])).try_apply().fails(&["cannot be changed in place"]);
        workspace.bootstrap(&declared(&[agent, plain.clone(), widgets])).apply().says(&["kept: it is protected from pruning"]);
        workspace.destroy().says(&["agent: it is protected from pruning", &format!("{CRD}: it has objects that are not deleted")]);
        assert_eq!(cluster.api.metas(&Vec::from_iter(uids.keys()), "uid"), uids);
        assert!(!cluster.api.has(&key_of(&plain)));
    }

    #[needs(releases)]
    fn a_failed_create_and_a_replacement_leave_the_workloads_to_the_create_that_follows() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let (tool, widget) = (deployment("default", "tool").to_string(), "{apiVersion: test.example/v1, kind: Widget, metadata: {name: own}}");
        let (kept, dropped) = (manifests(&[&tool, WIDGETS, widget]), config_map("default", "dropped"));
        workspace.release(&(manifests(&[&tool, WIDGETS, widget, &dropped.to_string()]) + BROKEN_IMAGES)).try_apply().fails(&["failed while"]);
        let keys = ["Deployment/default/tool", CRD, "Widget/flux-system/own"];
        let uids = cluster.api.metas(&keys, "uid");

        workspace.release(&format!("{kept}{BROKEN_IMAGES}")).try_apply().fails(&["failed while"]);
        assert!(workspace.instances().len() == 1 && !cluster.api.has(&key_of(&dropped)));
        assert_eq!(cluster.api.metas(&keys, "uid"), uids);
        workspace.release(&kept).run(&["apply", "-auto-approve", "-refresh=false"]).succeeds();
        assert_eq!(cluster.api.metas(&keys, "uid"), uids);
        workspace.run(&["apply", "-auto-approve", "-replace=flux_bootstrap.this"]).succeeds();
        assert_eq!(cluster.api.metas(&keys, "uid"), uids);
        workspace.destroy();
        assert!(!cluster.api.has(keys[0]) && !cluster.api.has(CRD));
    }
}
