//! The namespace that Flux runs in never hangs.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, deployment, flux_object, kustomization, namespace, object},
    git_server::GitServer,
    key_of, tools,
};
use serde_json::json;

use crate::{
    destroy::installed,
    git::{resource, workspace},
    gitops::GitOps,
    install::WIDGETS,
    render::as_kubectl_reads,
};

const NAMESPACE: &str = "Namespace/flux-system";

/// Commits `folder` without the Namespace, and waits until Flux has pruned it.
fn drop_from_git(gitops: &GitOps, folder: &str, marker: &str) {
    gitops.commit(folder, vec![config_map("default", &format!("after-{folder}"))]);
    eventually("Flux has pruned", || !gitops.cluster.api.has(marker));
    acceptance::throughout(2, "the Namespace stays", || gitops.keeps(NAMESPACE));
}

fn an_old_components_file_cannot_take_the_namespace_along(gitops: GitOps) {
    gitops.cluster.api.apply(&namespace("flux-system"));
    let mut files: Vec<_> =
        as_kubectl_reads(&std::fs::read_to_string(&*tools::EXPORT).unwrap()).into_values().collect();
    files.push(config_map("default", "marker"));
    gitops.commit("apps", files);
    gitops.configure("").apply();
    let keys = gitops.cluster.flux_keys();
    drop_from_git(&gitops, "apps", "ConfigMap/default/marker");
    assert_eq!(gitops.cluster.flux_keys(), keys);
    gitops.workspace.assert_settled();
}

fn a_kustomization_that_comes_later_cannot_prune_the_namespace(gitops: GitOps) {
    let api = &gitops.cluster.api;
    gitops.commit("apps", vec![config_map("default", "root")]);
    gitops.configure("").apply();
    let comes_to_own_it = |name: &str| {
        gitops.commit(name, vec![namespace("flux-system"), config_map("default", name)]);
        gitops.wait_until_deployed(&[&key_of(&api.apply(&kustomization("default", name, json!({}))))]);
    };
    // One that the provider made needs no further apply.
    comes_to_own_it("first");
    drop_from_git(&gitops, "first", "ConfigMap/default/first");

    api.patch(NAMESPACE, json!({ "metadata": { "annotations": null } }));
    comes_to_own_it("second");
    gitops.workspace.apply().says(&["Flux could prune its own Namespace", "1 changed"]);
    drop_from_git(&gitops, "second", "ConfigMap/default/second");
    gitops.workspace.assert_settled();
}

fn in_git() -> (Cluster, GitServer, Workspace) {
    let (cluster, server) = (Cluster::start(), GitServer::start());
    let workspace = workspace(&cluster, &server.settings());
    workspace.write(&resource("path = \"eu\"")).apply();
    (cluster, server, workspace)
}

case! {
    fn s13_an_old_components_file() {
        an_old_components_file_cannot_take_the_namespace_along(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn s13_an_old_components_file_with_real_controllers() {
        an_old_components_file_cannot_take_the_namespace_along(GitOps::with_real_controllers());
    }

    fn s13_a_later_kustomization() {
        a_kustomization_that_comes_later_cannot_prune_the_namespace(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn s13_a_later_kustomization_with_real_controllers() {
        a_kustomization_that_comes_later_cannot_prune_the_namespace(GitOps::with_real_controllers());
    }

    #[needs(long_run)]
    fn s14_the_plans_of_forget_and_keep_crds_say_what_they_leave() {
        let (_cluster, workspace, _) = installed("on_destroy = \"forget\"");
        let plan = || workspace.run(&["plan", "-destroy"]).succeeds();
        plan().says(&["Flux is left running in flux-system", "- 1 Kustomization", "hangs in Terminating"]);
        workspace.bootstrap("on_destroy = \"keep_crds\"").apply();
        plan().says(&["Flux's CRDs stay", "- 1 GitRepository - 1 Kustomization"]);
    }

    #[needs(releases, sshd)]
    fn s6_a_namespace_that_would_hang_stops_the_destroy_before_it_begins() {
        let (cluster, _server, workspace) = in_git();
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", WIDGETS)]);
        let finalizers = json!({ "metadata": { "finalizers": ["finalizers.tf.contrib.fluxcd.io"] } });
        let held = key_of(&cluster.api.apply(&object("Widget/flux-system/stack", finalizers)));
        let controller = key_of(&cluster.api.apply(&deployment("flux-system", "tofu-runner")));
        workspace.write(&resource("path = \"eu\"\ntimeouts = { delete = \"40s\" }")).apply();
        let keys = cluster.flux_keys();
        workspace.try_destroy().fails(&["could hang", &format!("{held}: finalizers.tf.contrib.fluxcd.io"), &controller]);
        assert_eq!(cluster.flux_keys(), keys);

        cluster.api.patch(&held, json!({ "metadata": { "finalizers": null } }));
        workspace.run(&["plan", "-destroy"]).succeeds().says(&[&format!("it holds: - {controller} - {held}")]);
    }

    #[needs(long_run, releases, sshd)]
    fn s6_a_namespace_with_a_neighbours_objects_stays() {
        let (cluster, _server, workspace) = in_git();
        Workspace::on(&cluster).release("namespace = \"neighbour\"").apply();
        let workload = cluster.deploy_workload("flux-system");
        cluster.api.apply(&flux_object("GitRepository", "flux-system", "spare"));
        let outcome = workspace.destroy();
        assert!(cluster.api.has("Kustomization/flux-system/app") && cluster.api.has(&workload));
        outcome.says(&["The namespace flux-system stays", "- Kustomization/flux-system/app"]);
    }
}
