//! From a cluster with no network to one that Git rules.

use acceptance::{
    eventually,
    fixtures::{documents, helm_release, kustomization},
    items, key_of, tools,
};
use serde_json::{Value, json};

use super::{
    AGENT, HOOK, LEGACY, POOL, SETTINGS, chart_arguments, cluster_with_a_node, declare, give, render,
    rendered_by_the_helm_provider, with_helm,
};
use crate::gitops::GitOps;

const TAKEN: [&str; 4] = [AGENT, SETTINGS, LEGACY, POOL];
const AFTER_THE_PLUGIN: &str = "depends_on = [flux_prerequisite.network]\n";

case! {
    fn a_kustomization_takes_the_plugin_over() { hand_over("tofu", "Kustomization", false) }

    fn a_release_takes_the_plugin_over() { hand_over("terraform", "HelmRelease", false) }

    #[needs(controllers)]
    fn a_kustomization_takes_the_plugin_over_with_real_controllers() { hand_over("terraform", "Kustomization", true) }

    #[needs(controllers)]
    fn a_release_takes_the_plugin_over_with_real_controllers() { hand_over("tofu", "HelmRelease", true) }

    fn a_helm_release_moves_with_no_restart() { move_from_helm(false) }

    #[needs(controllers)]
    fn a_helm_release_moves_with_no_restart_with_real_controllers() { move_from_helm(true) }

    #[needs(releases)]
    fn a_flux_that_cannot_take_it_over_is_refused_in_the_plan() {
        let workspace = acceptance::Workspace::with_provider("tofu", "");
        give(&workspace, &render("hasKeys=false"));
        for (handed_to, version, is_refused) in [("HelmRelease", "v2.2.3", true), ("HelmRelease", "v2.4.0", false), ("Kustomization", "v2.2.3", false)] {
            workspace.folder.write("network.tf", declare(handed_to, ""));
            let plan = workspace.release(&format!("version = {version:?}\n{AFTER_THE_PLUGIN}")).plan();
            if is_refused {
                plan.fails(&["A HelmRelease of Flux v2.2.3 cannot take a prerequisite over", "Use Flux 2.4 or later"]);
            } else {
                plan.succeeds();
            }
        }
    }
}

fn start(program: &str, has_real_controllers: bool) -> GitOps {
    let mut gitops = GitOps::on(cluster_with_a_node(), has_real_controllers);
    gitops.workspace = with_helm(program, &gitops.cluster);
    gitops
}

/// Gives the chart's lasting objects, as Git has them.
fn in_git() -> Vec<Value> {
    let rendered = documents(&render("hasKeys=false")).into_iter();
    let mut objects: Vec<_> =
        rendered.flat_map(|it| if it["kind"] == "List" { items(&it["items"]).to_vec() } else { vec![it] }).collect();
    for object in objects.iter_mut().filter(|it| it["kind"] == "ConfigMap") {
        object["metadata"]["namespace"] = "net".into();
    }
    objects.retain(|object| TAKEN.contains(&key_of(object).as_str()));
    objects
}

/// Commits the plugin and its deployer.
fn commit(gitops: &GitOps, kind: &str, objects: Vec<Value>) {
    let mut deployer = kustomization("flux-system", "network", json!({}));
    if kind == "HelmRelease" {
        deployer = helm_release("flux-system", "network");
        let spec = &mut deployer["spec"];
        (spec["releaseName"], spec["targetNamespace"], spec["storageNamespace"]) =
            ("network".into(), "net".into(), "net".into());
        spec["chart"]["spec"]["reconcileStrategy"] = "Revision".into();
    }
    let folder = if kind == "HelmRelease" { "network-chart" } else { "network" };
    gitops
        .git
        .repository
        .commit("main", &[(&format!("{folder}/all.yaml"), objects), ("apps/all.yaml", vec![deployer])]);
}

fn hand_over(program: &str, kind: &str, has_real_controllers: bool) {
    let gitops = start(program, has_real_controllers);
    let (api, workspace) = (&gitops.cluster.api, &gitops.workspace);
    let drains = kind == "HelmRelease";
    workspace.folder.write("network.tf", rendered_by_the_helm_provider(kind));
    gitops.commit("apps", vec![acceptance::fixtures::config_map("default", "synced")]);
    let on_destroy = if drains { "on_destroy = \"drain\"\n" } else { "" };
    gitops.configure(&format!("{AFTER_THE_PLUGIN}{on_destroy}")).apply();
    assert!(api.has("ConfigMap/default/synced"));
    let (uids, pods) = (api.metas(&TAKEN, "uid"), api.keys("Pod", "app=agent"));
    assert_eq!(pods.len(), 1);

    // No plan or refresh comes between the hand-over and the pruning.
    let mut objects = in_git();
    commit(&gitops, kind, objects.clone());
    gitops.wait_until_deployed(&[&format!("{kind}/flux-system/network")]);
    assert_eq!(api.metas(&TAKEN, "uid"), uids);
    objects.retain(|object| key_of(object) != LEGACY);
    objects.iter_mut().find(|it| key_of(it) == SETTINGS).unwrap()["data"] = json!({ "mode": "native" });
    commit(&gitops, kind, objects);
    let git_rules = || !api.has(LEGACY) && api.object(SETTINGS)["data"] == json!({ "mode": "native" });
    eventually("Git has changed a field, dropped another and pruned an object", git_rules);

    workspace.assert_settled().never_says(&["Warning"]);
    workspace.apply();
    assert!(git_rules());
    let state = workspace.instances().into_iter().find(|it| it["attributes"]["handed_to"] == kind).unwrap();
    assert!(TAKEN.iter().all(|key| state["attributes"]["objects"][key] == true), "{state}");
    assert_eq!((api.meta(AGENT, "uid"), api.keys("Pod", "app=agent")), (uids[AGENT].clone(), pods));
    assert_eq!(api.list("ControllerRevision", "").len(), 1, "the DaemonSet has rolled out again");

    // Only a drain deletes anything, and only what Flux has deployed.
    workspace.destroy();
    assert_eq!([AGENT, SETTINGS, POOL].map(|key| gitops.keeps(key)), [!drains; 3]);
    assert!(
        [HOOK, "Namespace/net", "CustomResourceDefinition/pools.network.example"].iter().all(|key| gitops.keeps(key))
    );
}

/// These are the steps of the guide.
fn move_from_helm(has_real_controllers: bool) {
    let gitops = start("terraform", has_real_controllers);
    let (api, workspace) = (&gitops.cluster.api, &gitops.workspace);
    let release =
        format!("resource \"helm_release\" \"network\" {{\n{}\ncreate_namespace = true\n}}\n", chart_arguments());
    workspace.write(&release).apply();
    let (uids, pods) = (api.metas(&TAKEN, "uid"), api.keys("Pod", "app=agent"));

    let guide = std::fs::read_to_string(tools::project().join("docs/guides/day-zero.md")).unwrap();
    let removed = guide.split("```").find(|block| block.contains("removed {")).unwrap().trim_start_matches("hcl");
    workspace
        .folder
        .write("network.tf", rendered_by_the_helm_provider("HelmRelease") + &removed.replace("cilium", "network"));
    let mut objects = in_git();
    commit(&gitops, "HelmRelease", objects.clone());
    gitops.configure(AFTER_THE_PLUGIN).plan().succeeds().says(&["Some objects are left as they are", AGENT]);
    workspace.apply();
    gitops.wait_until_deployed(&["HelmRelease/flux-system/network"]);
    assert_eq!((api.metas(&TAKEN, "uid"), api.keys("Pod", "app=agent")), (uids, pods));
    workspace.assert_settled();

    // The stand-in has no Helm, which alone knows what the release had before.
    if has_real_controllers {
        objects.iter_mut().find(|it| key_of(it) == SETTINGS).unwrap()["data"] = json!({ "mode": "native" });
        commit(&gitops, "HelmRelease", objects);
        eventually("Git has dropped a field", || api.object(SETTINGS)["data"] == json!({ "mode": "native" }));
    }
}
