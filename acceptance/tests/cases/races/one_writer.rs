//! One run at a time changes an installation.

use std::time::{Duration, Instant};

use acceptance::{
    Cluster, Running, Workspace, eventually,
    fixtures::{FLUX, LEASE, deployment, object},
    proxy::{Answer, Flag, Proxy, Seen},
    throughout,
};
use serde_json::json;

use crate::{gitops::GitOps, sync::ROOT};

const WEB: &str = "Deployment/default/web";

fn is_crd_deletion(seen: &Seen) -> bool {
    seen.is("DELETE", "/customresourcedefinitions/")
}

/// Installs Flux with a workload, and gives another state whose configuration is the same but for its protection.
fn with_a_second_state(gitops: &GitOps) -> Workspace {
    gitops.commit("apps", vec![deployment("default", "web")]);
    let second = Workspace::on(&gitops.cluster);
    second.write(&gitops.configure("deletion_protection = true").folder.read("main.tf"));
    gitops.configure("").apply();
    gitops.wait_until_deployed(&[ROOT]);
    second
}

fn an_apply_waits_for_a_destroy(gitops: GitOps) {
    let (proxy, second) = (gitops.interpose(), with_a_second_state(&gitops));
    let (api, uid) = (&gitops.cluster.api, gitops.cluster.api.meta(WEB, "uid"));
    let (is_throttled, may_delete) = (Flag::default(), Flag::default());
    let flags = (is_throttled.clone(), may_delete.clone());
    proxy.answer(move |seen| {
        if is_crd_deletion(seen) && !flags.1.is_raised() {
            flags.0.raise();
            return Answer::Status(429);
        }
        Answer::Pass
    });
    let destroying = gitops.workspace.start(&["destroy", "-auto-approve"]);
    is_throttled.wait("the deletions of the CRDs are being sent again");
    let mut applying = second.start(&["apply", "-auto-approve"]);
    // An apply that did not wait would be done by then.
    acceptance::holds_by(Instant::now() + Duration::from_secs(15), || !applying.is_running());
    may_delete.raise();
    destroying.finish().succeeds();
    applying.finish().succeeds();
    assert!(gitops.keeps(WEB) && api.meta(WEB, "uid") == uid);
    second.assert_settled().never_says(&["Warning"]);
}

under_both! {
    an_apply_waits_while_a_destroy_retries, an_apply_waits_while_a_destroy_retries_with_real_controllers: an_apply_waits_for_a_destroy;
}

/// Installs Flux, and starts a destroy that gets a 429 for each deletion of a CRD. `for_leases` answers its renewals.
fn start_a_throttled_destroy(proxy: &Proxy, workspace: &Workspace, for_leases: fn() -> Answer) -> Running {
    workspace.bootstrap("").apply();
    let is_throttled = Flag::default();
    let flag = is_throttled.clone();
    proxy.answer(move |seen| {
        if is_crd_deletion(seen) {
            flag.raise();
            return Answer::Status(429);
        }
        if flag.is_raised() && seen.is("PATCH", "/leases/") { for_leases() } else { Answer::Pass }
    });
    let running = workspace.start(&["destroy", "-auto-approve"]);
    is_throttled.wait("the destroy has come to the CRDs");
    running
}

case! {
    fn an_apply_waits_while_the_pods_of_a_destroy_stop() {
        let gitops = GitOps::with_stand_ins();
        let (second, cluster) = (with_a_second_state(&gitops), &gitops.cluster);
        cluster.world.pods_stop_after(Duration::from_secs(12));
        let destroying = gitops.workspace.start(&["destroy", "-auto-approve"]);
        eventually("the controllers are deleted", || cluster.api.keys("Deployment", FLUX).is_empty());
        second.apply();
        destroying.finish().succeeds();
        second.assert_settled();
        assert!(gitops.keeps(WEB) && cluster.leases().is_empty());
    }

    fn a_run_says_for_whom_it_waits_and_a_killed_one_is_outwaited() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (first, second) = (proxy.workspace(), Workspace::on(&cluster));
        first.set_variable("USER", "pipeline");
        let destroying = start_a_throttled_destroy(&proxy, &first, || Answer::Pass);
        let impatient = second.bootstrap("timeouts = { create = \"5s\" }").try_apply();
        impatient.fails(&["while waiting for another run to finish", "held by a destroy in flux-system, by pipeline@"]);
        assert!(second.instances().is_empty() && cluster.api.keys("Deployment", FLUX).is_empty());

        drop(destroying);
        second.bootstrap("timeouts = { create = \"75s\" }").apply();
        assert_eq!(cluster.leases(), Vec::<String>::new());
    }

    fn a_run_that_has_lost_its_turn_writes_no_more() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let running = start_a_throttled_destroy(&proxy, &workspace, || Answer::Stall);
        // It cannot renew its Leases, and so cannot know that they are still its own.
        throughout(17, "the destroy waits", || !cluster.leases().is_empty());
        proxy.take();
        throughout(6, "no deletion is sent", || !proxy.take().iter().any(is_crd_deletion));

        let theirs = format!("{LEASE}.flux-system");
        cluster.api.delete(&theirs);
        cluster.api.apply(&object(&theirs, json!({ "spec": { "holderIdentity": "another run" } })));
        proxy.answer(|_| Answer::Pass);
        running.finish().fails(&["This run has lost its turn"]);
        assert!(!proxy.take().iter().any(is_crd_deletion));
        assert_eq!(cluster.leases(), [theirs]);
    }

    fn the_leases_of_a_destroy_that_was_killed_at_its_end_go_with_the_next() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        proxy.answer(|seen| if seen.is("DELETE", "/leases/") { Answer::Stall } else { Answer::Pass });
        proxy.take();
        let running = workspace.start(&["destroy", "-auto-approve", "-lock=false"]);
        eventually("the destroy is done", || proxy.take().iter().any(|seen| seen.is("DELETE", "/leases/")));
        drop(running);
        cluster.shorten_leases();
        proxy.answer(|_| Answer::Pass);
        workspace.destroy();
        cluster.assert_no_flux();
    }

    fn a_plan_needs_no_lease_and_a_run_that_gets_none_says_so() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        proxy.answer(|seen| if seen.is_about_lease() { Answer::Status(403) } else { Answer::Pass });
        workspace.bootstrap("").apply().says(&["Cannot keep other runs out", "on leases in the namespace default"]);
        proxy.take();
        workspace.bootstrap("variables = { region = \"eu\" }").plan().succeeds();
        workspace.run(&["plan", "-destroy"]).succeeds();
        assert!(!proxy.take().iter().any(Seen::is_about_lease));
        workspace.destroy().says(&["Cannot keep other runs out"]);
        cluster.assert_no_flux();
    }
}
