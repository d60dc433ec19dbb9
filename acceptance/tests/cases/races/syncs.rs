//! Flux applies a copy of itself from Git that no label has told of. That copy may then leave Git, and nothing is lost.

use acceptance::{
    Running, eventually,
    fixtures::{deployment, kustomization},
    history::releases::as_the_cli_installs,
    is_terminating, key_of,
    proxy::Flag,
    throughout,
};
use serde_json::{Value, json};

use crate::{gitops::GitOps, sync::ROOT};

const PLATFORM: &str = "Kustomization/flux-system/platform";
const WEB: &str = "Deployment/default/web";

/// Installs Flux with a workload, and commits a copy of Flux to a folder that nothing syncs yet. Gives the copy.
fn install_beside_a_copy(gitops: &GitOps) -> Vec<Value> {
    let copy = as_the_cli_installs("flux-system", gitops.is_real);
    gitops.commit("platform", [copy.clone(), vec![deployment("default", "of-platform")]].concat());
    gitops.commit("apps", vec![deployment("default", "web")]);
    gitops.configure("").apply();
    gitops.wait_until_deployed(&[ROOT]);
    copy
}

/// Has Flux sync the copy while a write of the apply is held, and then applies once more.
fn sync_the_copy_during(running: Running, (is_writing, may_go): (Flag, Flag), gitops: &GitOps) {
    is_writing.wait("the apply has looked, and writes");
    gitops.cluster.api.apply(&kustomization("flux-system", "platform", json!({ "interval": "2s" })));
    gitops.wait_until_deployed(&[PLATFORM]);
    may_go.raise();
    running.finish().succeeds();
    gitops.workspace.apply();
}

fn assert_that_the_copy_may_leave_git(gitops: &GitOps, copy: &[Value]) {
    let (api, mut keys) = (&gitops.cluster.api, copy.iter().map(key_of).collect::<Vec<_>>());
    keys.extend([WEB, ROOT].map(String::from));
    let uids = api.metas(&keys, "uid");
    gitops.commit("platform", vec![deployment("default", "other")]);
    eventually("Flux has pruned", || !api.has("Deployment/default/of-platform"));
    throughout(2, "nothing else goes", || keys.iter().all(|key| api.get(key).is_some_and(|it| !is_terminating(&it))));
    assert_eq!(api.metas(&keys, "uid"), uids);
    gitops.workspace.assert_settled();
}

fn another_kustomization_first_applies_flux_during_an_apply(gitops: GitOps) {
    let (proxy, copy) = (gitops.interpose(), install_beside_a_copy(&gitops));
    let held = proxy.hold(|seen| seen.is("PATCH", "/configmaps/flux-variables"));
    let running = gitops.configure("variables = { region = \"eu\" }").start(&["apply", "-auto-approve"]);
    sync_the_copy_during(running, held, &gitops);
    assert_that_the_copy_may_leave_git(&gitops, &copy);
}

/// The apply has seen these missing, and Flux makes them from Git, with no protection, before it can.
fn git_has_objects_that_the_cluster_lacks(gitops: GitOps) {
    let (proxy, copy) = (gitops.interpose(), install_beside_a_copy(&gitops));
    let missing =
        ["CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io", "Deployment/flux-system/helm-controller"];
    missing.iter().rev().for_each(|key| gitops.cluster.api.delete(key));
    eventually("they are gone", || !missing.iter().any(|key| gitops.cluster.api.has(key)));
    let held = proxy.hold(|seen| seen.is("PATCH", "/customresourcedefinitions/helmreleases"));
    let running = gitops.workspace.start(&["apply", "-auto-approve"]);
    sync_the_copy_during(running, held, &gitops);
    assert_that_the_copy_may_leave_git(&gitops, &copy);
}

under_both! {
    another_kustomization_applies_flux, another_kustomization_applies_flux_with_real_controllers: another_kustomization_first_applies_flux_during_an_apply;
    flux_makes_what_the_cluster_lacks, flux_makes_what_the_cluster_lacks_with_real_controllers: git_has_objects_that_the_cluster_lacks;
}
