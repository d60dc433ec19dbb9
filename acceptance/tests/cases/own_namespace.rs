//! The namespace that Flux runs in never hangs.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, helm_release, kustomization, namespace, object},
    git_host::GitHost,
    key_of,
    proxy::{Answer, Proxy},
    tools,
};
use serde_json::json;

use crate::{
    destroy::installed,
    git::{resource, workspace},
    gitops::GitOps,
    install::manifests,
    overrides::settings,
    render::as_kubectl_reads,
    sync::{ROOT, URL, sync},
};

const KUBERNETES: &str = "registry.terraform.io/hashicorp/kubernetes";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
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
    gitops.workspace.apply().says(&["not yet protected from Flux's pruning", "1 changed"]);
    drop_from_git(&gitops, "second", "ConfigMap/default/second");
    gitops.workspace.assert_settled();
}

/// The Namespace is declared as most users declare it, with the real Kubernetes provider.
fn make_the_namespace_in_terraform(gitops: &GitOps) -> &Workspace {
    let workspace = &gitops.workspace;
    let provider = format!("provider \"kubernetes\" {{ config_path = {:?} }}", gitops.cluster.kubeconfig);
    workspace.folder.write(
        "namespace.tf",
        provider + "\nresource \"kubernetes_namespace_v1\" \"flux\" {\nmetadata { name = \"flux-system\" }\n}\n",
    );
    let required = workspace.folder.read("versions.tf");
    workspace.folder.write(
        "versions.tf",
        required.replace("flux = {", &format!("kubernetes = {{ source = {KUBERNETES:?} }}\nflux = {{")),
    );
    workspace.run(&["init"]).succeeds();
    gitops.commit("apps", vec![config_map("default", "root")]);
    gitops.configure("namespace = kubernetes_namespace_v1.flux.id").apply();
    workspace.assert_settled();
    workspace
}

fn git_cannot_take_along_a_namespace_that_terraform_has_made(gitops: GitOps) {
    let (api, workspace) = (&gitops.cluster.api, make_the_namespace_in_terraform(&gitops));
    let is_owned_by = |group: &str| {
        api.object(NAMESPACE)["metadata"]["labels"][format!("{group}.toolkit.fluxcd.io/name")].is_string()
    };
    gitops.commit("apps", vec![namespace("flux-system"), config_map("default", "marker")]);
    eventually("the root owns it", || is_owned_by("kustomize") && api.has("ConfigMap/default/marker"));
    drop_from_git(&gitops, "apps", "ConfigMap/default/marker");
    // This takes off what Flux has left on the Namespace.
    workspace.apply();
    workspace.assert_settled();

    let is_refused =
        |key: &str| api.object(key)["status"]["conditions"].to_string().contains("Flux runs in this Namespace");
    gitops.commit("child", vec![namespace("flux-system")]);
    let child = key_of(&api.apply(&kustomization("default", "child", json!({}))));
    eventually("the child owns it", || is_owned_by("kustomize"));
    gitops.commit("child", vec![config_map("default", "of-child")]);
    eventually("its pruning is refused", || is_refused(&child) || !gitops.keeps(NAMESPACE));
    assert!(gitops.keeps(NAMESPACE));
    workspace.apply();
    workspace.assert_settled();
    workspace.destroy();
    assert!(!api.has(NAMESPACE) && api.keys("ValidatingAdmissionPolicy", "").is_empty());
}

fn a_release_cannot_uninstall_the_namespace(gitops: GitOps) {
    gitops.commit("base-chart", vec![namespace("flux-system")]);
    gitops.commit("apps", vec![helm_release("default", "base")]);
    gitops.configure("").apply();
    gitops.wait_until_deployed(&["HelmRelease/default/base"]);
    gitops.commit("apps", vec![config_map("default", "root")]);
    eventually("the release is deleted", || !gitops.keeps("HelmRelease/default/base"));
    acceptance::throughout(5, "the Namespace stays", || gitops.keeps(NAMESPACE));
}

case! {
    fn it_outlives_an_old_components_file() {
        an_old_components_file_cannot_take_the_namespace_along(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn it_outlives_an_old_components_file_with_real_controllers() {
        an_old_components_file_cannot_take_the_namespace_along(GitOps::with_real_controllers());
    }

    fn it_outlives_a_later_kustomization() {
        a_kustomization_that_comes_later_cannot_prune_the_namespace(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn it_outlives_a_later_kustomization_with_real_controllers() {
        a_kustomization_that_comes_later_cannot_prune_the_namespace(GitOps::with_real_controllers());
    }

    #[needs(long_run)]
    fn the_plans_of_forget_and_keep_crds_say_what_they_leave() {
        let (_cluster, workspace, _) = installed("on_destroy = \"forget\"");
        let plan = || workspace.run(&["plan", "-destroy"]).succeeds();
        plan().says(&["Flux is left running in flux-system", "- 1 Kustomization", "hangs in Terminating"]);
        workspace.bootstrap("on_destroy = \"keep_crds\"").apply();
        plan().says(&["Flux's CRDs stay", "- 1 GitRepository - 1 Kustomization"]);
    }

    fn a_namespace_that_terraform_has_made_survives_git() {
        git_cannot_take_along_a_namespace_that_terraform_has_made(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn a_namespace_that_terraform_has_made_survives_git_under_the_real_controllers() {
        git_cannot_take_along_a_namespace_that_terraform_has_made(GitOps::with_real_controllers());
    }

    fn a_controller_cannot_delete_the_namespace_just_after_it_has_lost_fluxs_labels() {
        let (cluster, _workspace, _) = installed("");
        let refuses = |account: &str| {
            let api = cluster.api.impersonating(&format!("system:serviceaccount:flux-system:{account}"));
            let answer = api.on(http::Method::DELETE, NAMESPACE, "?dryRun=All", None);
            answer.is_err_and(|refusal| format!("{refusal:?}").contains("Flux runs in this Namespace"))
        };
        eventually("the policy is in force", || refuses("kustomize-controller") && refuses("helm-controller"));
        // An account that Terraform runs as must still be able to.
        assert!(!refuses("source-controller"));
    }

    fn the_namespace_survives_a_chart() {
        a_release_cannot_uninstall_the_namespace(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn the_namespace_survives_a_chart_under_the_real_controllers() {
        a_release_cannot_uninstall_the_namespace(GitOps::with_real_controllers());
    }

    fn the_guard_keeps_the_roots_other_patches_and_falls_back_on_an_annotation() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (api, workspace) = (&cluster.api, proxy.workspace());
        api.apply(&namespace("flux-system"));
        workspace.bootstrap(&sync(json!({ "url": URL, "path": "./" }))).apply();
        let theirs = json!({ "target": { "kind": "Deployment" }, "patch": "[]" });
        api.patch(ROOT, json!({ "spec": { "patches": [theirs] } }));
        workspace.apply().says(&["not yet protected"]);
        let patches = api.object(ROOT)["spec"]["patches"].take();
        assert!(patches[0] == theirs && patches[1]["target"]["kind"] == "Namespace");
        assert!(api.object(NAMESPACE)["metadata"]["annotations"].is_null());

        // Kubernetes has no admission policies before 1.30.
        const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
        let mut listing = api.send(reqwest::Method::GET, GROUP, None).unwrap();
        listing["resources"].as_array_mut().unwrap().retain(|it| !it["name"].to_string().contains("validatingadmission"));
        proxy.answer(move |seen| match seen.path.as_str() {
            GROUP => Answer::Json(200, listing.clone()),
            path if path.contains("/validatingadmission") => Answer::Status(404),
            _ => Answer::Pass,
        });
        workspace.apply();
        assert_eq!(api.object(NAMESPACE)["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"], "disabled");
        workspace.assert_settled();
    }

    #[needs(releases)]
    fn a_flux_whose_files_leave_git_does_not_prune_itself() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        cluster.world.fetch_from(&host.repository);
        host.repository.commit("main", &[("eu/all.yaml", vec![config_map("default", "kept"), config_map("default", "marker")])]);
        let workspace = workspace(&cluster, &settings(&host));
        workspace.write(&resource("path = \"eu\"")).apply();
        let keys = cluster.flux_keys();
        let files = ["eu/flux-system/gotk-components.yaml", "eu/flux-system/gotk-sync.yaml"].map(|path| (path, Vec::new()));
        host.repository.commit("main", &[&files[..], &[("eu/all.yaml", vec![config_map("default", "kept")])]].concat());
        eventually("Flux has pruned", || !cluster.api.has("ConfigMap/default/marker"));
        acceptance::throughout(2, "all else stays", || cluster.flux_keys() == keys && cluster.api.has("ConfigMap/default/kept"));
    }

    #[needs(releases)]
    fn the_namespace_is_made_as_an_override_builds_it() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        // As on Talos, a pod is admitted only to a Namespace that has the label.
        let guard = acceptance::fixtures::policy("host-network", "CREATE", "pods", &format!("!has(namespaceObject.metadata.labels) || !('{ENFORCE}' in namespaceObject.metadata.labels)"), "'no'");
        guard.iter().for_each(|part| drop(cluster.api.apply(part)));
        let patch = object(NAMESPACE, json!({ "apiVersion": "v1", "metadata": { "labels": { ENFORCE: "privileged" }, "annotations": { "team": "platform" } } }));
        let file = json!({ "resources": ["gotk-components.yaml", "gotk-sync.yaml"], "patches": [{ "patch": patch.to_string() }] });
        let body = format!("path = \"eu\"\ntimeouts = {{ create = \"60s\" }}\nkustomization_override = {:?}", file.to_string());
        workspace(&cluster, &settings(&host)).write(&resource(&body)).apply();
        let metadata = cluster.api.object(NAMESPACE)["metadata"].take();
        assert_eq!([&metadata["labels"][ENFORCE], &metadata["annotations"]["team"]], ["privileged", "platform"]);
    }

    fn a_namespace_that_we_make_gets_the_labels_of_its_document_even_later() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let declare = |level: &str| {
            let document = object("Namespace/agents", json!({ "apiVersion": "v1", "metadata": { "labels": { ENFORCE: level } } }));
            workspace.bootstrap(&manifests(&[&document.to_string(), &config_map("agents", "notes").to_string()])).apply();
            assert_eq!(cluster.api.object("Namespace/agents")["metadata"]["labels"][ENFORCE], level);
        };
        declare("baseline");
        declare("privileged");
        workspace.destroy();
        assert!(cluster.api.has("Namespace/agents"));
    }
}
