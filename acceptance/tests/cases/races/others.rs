//! What is another's on our objects, and what a plan says of it.

use acceptance::{
    Cluster, Workspace,
    fixtures::{flux_object, object},
    git_host::GitHost,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::{
    adoption::install_with_kubectl,
    git,
    overrides::settings,
    sync::{ROOT, URL, commit_workload, sync},
    wait::exporting,
};

case! {
    fn a_key_cannot_be_both_a_variable_and_an_export() {
        let (cluster, variables) = (Cluster::start(), "ConfigMap/flux-system/flux-variables");
        cluster.api.apply(&object("ConfigMap/default/source", json!({ "data": { "host": "exported" } })));
        let (flux, export) = (Workspace::on(&cluster), Workspace::on(&cluster));
        export.write(&exporting("this", "source", "flux-variables").replace("kind = \"ConfigMap\",", "kind = \"ConfigMap\", namespace = \"flux-system\","));
        flux.bootstrap("variables = { region = \"eu\" }").apply();
        export.apply();
        flux.bootstrap("variables = { region = \"eu\", host = \"declared\" }");
        flux.try_apply().fails(&["A flux_wait exports a key of", "\"host\""]);
        assert_eq!(cluster.api.object(variables)["data"]["host"], "exported");

        export.destroy();
        flux.apply();
        export.try_apply().fails(&["already has the key \"host\"", "A flux_bootstrap declares it"]);
        assert_eq!(cluster.api.object(variables)["data"]["host"], "declared");
    }

    #[needs(releases)]
    fn the_loser_of_two_resources_in_git_gets_a_remedy_that_works() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        let [loser, winner] = [(); 2].map(|()| git::workspace(&cluster, &settings(&host)));
        [&loser, &winner].iter().for_each(|it| drop(it.write(&git::resource("path = \"eu\"")).apply()));
        loser.assert_settled().says(&["has taken this installation over", "apply with -replace"]).never_says(&["adopt"]);
        let pods = cluster.controller_pods();
        loser.run(&["apply", "-auto-approve", "-replace=flux_bootstrap_git.this"]).succeeds();
        winner.assert_settled().says(&["has taken this installation over"]);
        assert_eq!(cluster.controller_pods(), pods);
    }

    fn a_plan_names_the_fields_of_another_installer_that_go() {
        let (cluster, controller) = (Cluster::start(), "Deployment/flux-system/source-controller");
        install_with_kubectl(&cluster);
        cluster.run("kubectl", &["-n", "flux-system", "set", "env", "deployment/source-controller", "TUNED=1", "--field-manager", "helm"]);
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        let plan = workspace.plan().succeeds();
        let (_, detail) = plan.warnings().find(|(summary, _)| summary.contains("fields that another installer set")).unwrap();
        let named: Vec<_> = detail.split("  - ").skip(1).collect();
        // The name of a variable is free text, which no warning repeats.
        let is_the_variable = |it: &&str| it.contains("manager.env[(hidden)]") && it.contains(controller);
        assert!(!named.is_empty() && named.iter().all(is_the_variable), "{detail}");
        workspace.apply();
        assert!(!cluster.api.object(controller)["spec"].to_string().contains("TUNED"));
    }

    fn only_the_finalizers_of_others_that_the_plan_names_are_removed() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("timeouts = { delete = \"50s\" }").apply();
        let held = |name: &str| {
            let mut alert = flux_object("Alert", "default", name);
            alert["metadata"]["finalizers"] = json!([format!("example.com/{name}")]);
            alert
        };
        cluster.api.apply(&held("early"));
        let named = ["This may remove finalizers that are not Flux's", "example.com/early, on Alert/default/early"];
        workspace.run(&["plan", "-destroy"]).succeeds().says(&named);

        let (api, late) = (cluster.api.clone(), held("late"));
        proxy.answer(move |seen| {
            if seen.is("DELETE", "/deployments/kustomize-controller") {
                api.apply(&late);
            }
            Answer::Pass
        });
        workspace.try_destroy().fails(&["Timed out", "the finalizer example.com/late holds it"]);
        assert!(!cluster.api.has("Alert/default/early") && cluster.api.has("Alert/default/late"));
    }

    fn to_drop_ones_own_suspension_of_the_root_is_no_unfinished_apply() {
        let cluster = Cluster::start();
        let (workspace, synced) = (Workspace::on(&cluster), sync(json!({ "url": URL, "path": "apps" })));
        commit_workload(&cluster);
        let patch = json!([{ "target": { "kind": "Kustomization" }, "patch": "- {op: add, path: /spec/suspend, value: true}" }]);
        workspace.bootstrap(&format!("{synced}patches = {patch}")).apply();
        workspace.bootstrap(&synced).apply().never_says(&["did not finish"]);
        assert!(cluster.api.object(ROOT)["spec"]["suspend"].is_null());
    }
}
