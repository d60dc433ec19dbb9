//! `deletion_protection`.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, deployment},
    git_host::GitHost,
    proxy::Proxy,
};
use serde_json::json;

use crate::{
    install::{WIDGETS, manifests},
    sync::{URL, commit_workload, sync},
};

const ON: &str = "deletion_protection = true\n";

case! {
    fn an_uninstall_and_a_loss_of_workloads_are_refused_until_an_apply_of_its_own() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, workload) = (proxy.workspace(), commit_workload(&cluster));
        let own = format!("manifests = {}\n", json!([deployment("default", "own").to_string()]));
        let at = |path: &str| sync(json!({ "url": URL, "path": path }));
        let whole = at("apps") + &own;
        workspace.bootstrap(&whole).apply();
        workspace.bootstrap(&format!("{whole}{ON}")).try_destroy().fails(&["deletion_protection is true in the configuration"]);
        workspace.apply();

        proxy.take();
        workspace.try_destroy().fails(&["deletion_protection refuses the uninstall"]);
        workspace.run(&["apply", "-auto-approve", "-replace=flux_bootstrap.this"]).fails(&["refuses the uninstall"]);
        workspace.bootstrap(&format!("{whole}{ON}namespace = \"other\"")).plan().fails(&["refuses the uninstall"]);
        workspace.write("").plan().fails(&["refuses the uninstall"]);
        workspace.bootstrap(&(at("apps") + ON)).plan().fails(&["would delete workloads", "Deployment/default/own"]);
        workspace.bootstrap(&(at("empty") + &own)).plan().fails(&["would delete workloads", "moves from ./apps"]);
        // What the plan cannot know, the apply refuses, and the protection outlasts that.
        workspace.folder.write("path.tf", "resource \"terraform_data\" \"path\" { input = \"empty\" }");
        workspace.bootstrap(&(at("${terraform_data.path.output}") + &own)).try_apply().fails(&["would delete workloads"]);
        workspace.plan().fails(&["would delete workloads"]);
        assert_eq!(proxy.take_changes(), Vec::<String>::new());

        // An apply that fails does not keep the protection on, if it was to change nothing else.
        let brief = format!("{whole}timeouts = {{ update = \"3s\" }}\n");
        cluster.world.run_no_controllers();
        cluster.api.delete("Deployment/flux-system/kustomize-controller");
        eventually("its pod is gone", || cluster.controller_pods().len() == 6);
        workspace.bootstrap(&format!("{brief}{ON}")).try_apply().fails(&["Timed out"]);
        workspace.bootstrap(&brief).try_apply().fails(&["Timed out"]);
        workspace.destroy();
        assert!(cluster.api.has(&workload));
    }

    #[needs(releases)]
    fn a_commit_that_would_have_flux_prune_is_refused() {
        let host = GitHost::start();
        let in_git = json!({ "resources": ["gotk-components.yaml", "gotk-sync.yaml", "notes.yaml"] });
        host.repository.commit("main", &[("flux-system/kustomization.yaml", vec![in_git.clone()]), ("flux-system/notes.yaml", vec![config_map("default", "notes")])]);
        let workspace = Workspace::with_provider("tofu", &format!("git = {}", crate::overrides::settings(&host)));
        workspace.write(&crate::git::resource("")).plan().fails(&["would have Flux prune workloads", "- notes.yaml"]);

        let cluster = Cluster::start();
        let workspace = crate::git::workspace(&cluster, &crate::overrides::settings(&host));
        cluster.world.commit("./", Vec::new());
        workspace.write(&crate::git::resource(&format!("{ON}kustomization_override = {:?}", in_git.to_string()))).apply();
        workspace.write(&crate::git::resource(ON)).plan().fails(&["deletion_protection refuses", "no longer lists 1"]);
    }

    fn protection_goes_by_what_an_object_is_and_not_by_its_name() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let namesake = |selected: &str| {
            let mut workload = deployment("default", selected);
            workload["metadata"]["name"] = "notification-controller".into();
            workload.to_string()
        };
        let database = "{apiVersion: test.example/v1, kind: Widget, metadata: {name: database}}";
        let declare = |texts: &[&str], variables: &str| {
            workspace.bootstrap(&format!("{ON}wait = \"none\"\nvariables = {{ {variables} }}\n{}", manifests(texts)))
        };
        declare(&[&namesake("one"), WIDGETS, database], "region = \"eu\"").apply();

        let refusal = "deletion_protection refuses";
        declare(&[&namesake("other"), WIDGETS, database], "region = \"eu\"").plan().fails(&[refusal, "- Deployment/default/notification-controller"]);
        declare(&[&namesake("one"), WIDGETS], "region = \"eu\"").plan().fails(&[refusal, "- Widget/flux-system/database"]);
        declare(&[&namesake("one"), WIDGETS, database], "").plan().fails(&[refusal, "deploys an empty text"]);
    }
}
