//! Two states race on one namespace, in every pair of apply and destroy. The first is held, or killed, half way.

use acceptance::{
    Cluster, Outcome, Workspace, eventually,
    fixtures::{FLUX, deployment},
    proxy::{Proxy, Seen},
    text, throughout,
};

use crate::{Generated, gitops::GitOps, sync::ROOT};

const WEB: &str = "Deployment/default/web";

pub fn cases() -> Vec<Generated> {
    let mut cases = Vec::new();
    for first in ["apply", "destroy"] {
        for second in ["apply", "destroy"] {
            for (is_killed, adjective) in [(false, "slow"), (true, "killed")] {
                let name = format!("races::two_states::a_{adjective}_{first}_and_then_{second}");
                cases.push(Generated::new(name, &[], move || race(first, second, is_killed)));
            }
        }
    }
    cases
}

fn race(first: &str, second: &str, is_killed: bool) {
    let gitops = GitOps::with_stand_ins();
    let (cluster, first_proxy, second_proxy) = (&gitops.cluster, gitops.interpose(), Proxy::before(&gitops.cluster));
    gitops.commit("apps", vec![deployment("default", "web")]);
    gitops.configure("").apply();
    gitops.wait_until_deployed(&[ROOT]);
    let uid = cluster.api.meta(WEB, "uid");

    // A destroy needs a state that has the installation, so that one is a copy, as on a second machine.
    let other = second_proxy.workspace();
    other.write(&gitops.configure("variables = { by = \"second\" }").folder.read("main.tf"));
    if second == "destroy" {
        other.folder.write("terraform.tfstate", gitops.workspace.folder.read("terraform.tfstate"));
    }
    gitops.configure("variables = { by = \"first\" }");

    let half_way = if first == "apply" { ("PATCH", "/configmaps/") } else { ("DELETE", "/customresourcedefinitions/") };
    let (is_half_way, first_may_go) = first_proxy.hold(move |seen| seen.is(half_way.0, half_way.1));
    let (second_writes, second_may_go) = second_proxy.hold(Seen::is_change);
    let running = gitops.workspace.start(&[first, "-auto-approve"]);
    is_half_way.wait("the first is half way");
    let waiting = other.start(&[second, "-auto-approve"]);
    eventually("the second has begun", || second_proxy.take().iter().any(Seen::is_write));
    throughout(2, "the second waits", || !second_writes.is_raised());

    if is_killed {
        drop(running);
        first_proxy.answer(|_| acceptance::proxy::Answer::Reset);
        cluster.shorten_leases();
    } else {
        first_may_go.raise();
        assert_true(first, running.finish(), "first", &gitops.workspace, cluster);
    }
    second_may_go.raise();
    assert_true(second, waiting.finish(), "second", &other, cluster);
    first_may_go.raise();
    assert!(gitops.keeps(WEB) && cluster.api.meta(WEB, "uid") == uid);
    cluster.assert_nothing_pruned();
    assert_eq!(cluster.leases(), Vec::<String>::new());
}

/// Judges a run by the cluster as it left it.
#[track_caller]
fn assert_true(command: &str, outcome: Outcome, by: &str, workspace: &Workspace, cluster: &Cluster) {
    outcome.succeeds();
    if command == "destroy" {
        assert_eq!([cluster.flux_keys(), cluster.controller_pods()].concat(), Vec::<String>::new());
        return assert!(!cluster.api.has("ConfigMap/flux-system/flux-variables"));
    }
    assert_eq!(text(&cluster.api.object("ConfigMap/flux-system/flux-variables")["data"]["by"]), by);
    assert!(cluster.api.list("Deployment", FLUX).iter().all(|it| it["status"]["availableReplicas"] == 1));
    workspace.assert_settled().never_says(&["taken this installation over"]);
}
