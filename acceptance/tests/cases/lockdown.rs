//! Under `--no-cross-namespace-refs`, helm-controller never lets go of a deleted release whose HelmChart it once made in
//! another namespace. Neither a drain nor an update may wait for that.

use acceptance::{
    eventually,
    fixtures::{config_map, deployment, helm_release},
};

use crate::{gitops::GitOps, install::manifests};

const RELEASE: &str = "HelmRelease/default/shop";
/// The chart is beside its source, in Flux's namespace.
const CHART: &str = "HelmChart/flux-system/default-shop";
const WORKLOAD: &str = "Deployment/default/shop";
const LOCKDOWN: &str = r#"
    timeouts = { update = "90s", delete = "90s" }
    patches = [{
      target = { kind = "Deployment", name = "helm-controller" }
      patch  = "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs=true}"
    }]
"#;

fn a_drain_removes_a_release_whose_chart_is_out_of_its_reach(gitops: GitOps) {
    let drain = "on_destroy = \"drain\"\n";
    gitops.commit("shop-chart", vec![deployment("default", "shop")]);
    gitops.commit("apps", vec![helm_release("default", "shop")]);
    gitops.configure(drain).apply();
    gitops.wait_until_deployed(&[RELEASE]);
    gitops.configure(&format!("{drain}{LOCKDOWN}")).apply();

    gitops.workspace.destroy();
    assert!(!gitops.cluster.api.has(WORKLOAD));
    gitops.cluster.assert_no_flux();
}

fn an_update_removes_a_release_whose_chart_is_out_of_its_reach(gitops: GitOps) {
    let api = &gitops.cluster.api;
    let declared = manifests(&[&helm_release("default", "shop").to_string()]);
    gitops.commit("shop-chart", vec![deployment("default", "shop")]);
    gitops.commit("apps", vec![config_map("default", "root")]);
    gitops.configure(&declared).apply();
    gitops.wait_until_deployed(&[RELEASE]);
    // The release is not ready under the lockdown, so the apply cannot be the one that waits for the new controller.
    gitops.configure(&format!("wait = \"none\"\n{declared}{LOCKDOWN}")).apply();
    eventually("the controller from before the lockdown has stopped", || {
        let pods = api.list("Pod", "app=helm-controller");
        pods.iter().all(|pod| pod["spec"].to_string().contains("--no-cross-namespace-refs"))
    });

    let outcome = gitops.configure(LOCKDOWN).apply();
    assert!(!api.has(RELEASE) && !api.has(WORKLOAD));
    assert!(gitops.keeps(CHART));
    outcome.says(&[&format!("{CHART}: --no-cross-namespace-refs keeps helm-controller from deleting it")]);
    gitops.workspace.assert_settled();
}

under_both! {
    no_release_holds_a_drain, no_release_holds_a_drain_with_real_controllers: a_drain_removes_a_release_whose_chart_is_out_of_its_reach;
    no_release_holds_an_update, no_release_holds_an_update_with_real_controllers: an_update_removes_a_release_whose_chart_is_out_of_its_reach;
}
