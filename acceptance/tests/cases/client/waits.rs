//! A wait that has reached the cluster goes on until its own timeout, and starves nothing else.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

use acceptance::{
    Cluster, Running, Workspace, eventually,
    fixtures::{kustomization, namespace},
    holds_by, key_of,
    proxy::{Answer, Proxy},
    throughout,
};
use serde_json::json;

use super::{grant_on_config_maps, make_source, narrow_watches};
use crate::{gate::wait, install::manifests, wait::exporting};

const SELECTED: &str = "object = { api_version = \"v1\", kind = \"ConfigMap\", namespace = \"default\", label_selector = \"role=source\" }";

/// Starts this many waits, each for the ConfigMap `source-<number>`, and a gate on all of those.
fn start_waits(workspace: &Workspace, count: usize) -> Running {
    let each = (0..count)
        .map(|number| exporting(&format!("w{number}"), &format!("source-{number}"), &format!("target-{number}")));
    workspace.write(&(each.collect::<String>() + &wait(&format!("{SELECTED}\nat_least = {count}"))));
    workspace.set_variable("TF_LOG_PROVIDER", "info");
    let running = workspace.start(&["apply", "-auto-approve", "-parallelism=200"]);
    eventually("all are waiting", || running.printed().matches("it does not exist").count() >= count);
    running
}

fn finish_waits(cluster: &Cluster, running: Running, count: usize) {
    (0..count).for_each(|number| make_source(cluster, &format!("source-{number}")));
    running.finish().succeeds();
    (0..count).for_each(|number| assert!(cluster.api.has(&format!("ConfigMap/default/target-{number}"))));
}

case! {
    fn many_objects_of_a_kind_share_a_watch() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let objects: Vec<_> = (0..150).map(|number| kustomization(&format!("team-{}", number % 30), &format!("k{number}"), json!({}))).collect();
        (0..30).for_each(|number| drop(cluster.api.apply(&namespace(&format!("team-{number}")))));
        let texts: Vec<_> = objects.iter().map(ToString::to_string).collect();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap(&manifests(&texts.iter().map(String::as_str).collect::<Vec<_>>())).set_variable("TF_LOG_PROVIDER", "info");
        let running = workspace.start(&["apply", "-auto-approve"]);
        eventually("it waits for them", || running.printed().matches("waiting for Kustomization/team-").count() >= 100);
        throughout(2, "none has a watch of its own", || narrow_watches(&cluster, "kustomizations") == 0);

        let ready = json!({ "type": "Ready", "status": "True", "reason": "Done", "message": "done", "lastTransitionTime": "2026-01-01T00:00:00Z" });
        objects.iter().for_each(|object| cluster.api.set_status(&key_of(object), json!({ "observedGeneration": 1, "conditions": [ready] })));
        running.finish().succeeds();
    }

    fn more_watches_than_a_connection_takes_starve_nothing() {
        let cluster = Cluster::start();
        // This identity may not watch the whole kind, so each wait has a watch of its own.
        let provider = grant_on_config_maps(&cluster, &["get", "list", "watch", "create"]);
        let workspace = Workspace::with_provider("tofu", &provider);
        let running = start_waits(&workspace, 110);
        let soon = || Instant::now() + Duration::from_secs(45);
        assert!(holds_by(soon(), || narrow_watches(&cluster, "configmaps") >= 110), "some watches are queued");
        finish_waits(&cluster, running, 110);
    }

    fn waits_outlast_an_outage_and_restarts_of_the_api_server() {
        let cluster = Cluster::start();
        // The rights are in a RoleBinding, which a starting API server may read after the cluster's own.
        let workspace = Workspace::with_provider("tofu", &grant_on_config_maps(&cluster, &["get", "list", "watch", "create"]));
        let (others, each) = (Workspace::on(&cluster), |number| exporting(&format!("c{number}"), &format!("source-{number}"), &format!("copy-{number}")));
        workspace.write(&(0..5).map(each).collect::<String>()).set_variable("TF_LOG_PROVIDER", "info");
        let (mut confined, mut running) = (workspace.start(&["apply", "-auto-approve"]), start_waits(&others, 20));
        eventually("all are waiting", || confined.printed().matches("it does not exist").count() >= 5);

        cluster.stop_api_server();
        throughout(25, "the waits go on", || running.is_running() && confined.is_running());
        cluster.restart_api_server();
        cluster.restart_api_server();
        finish_waits(&cluster, running, 20);
        confined.finish().succeeds();
    }

    fn waits_outlast_the_403s_of_an_api_server_that_has_not_read_its_roles() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        // With no watch the waits keep asking, and so meet what follows.
        proxy.answer(|seen| if seen.is_watch() { Answer::Reset } else { Answer::Pass });
        let mut running = start_waits(&workspace, 3);
        proxy.answer(|_| Answer::Status(403));
        throughout(6, "the waits go on", || running.is_running());
        // It has read the roles that all users have, but not yet ours.
        proxy.answer(|seen| match seen.path.as_str() {
            "/api" => Answer::Pass,
            "/readyz" => Answer::Plain(500, "[-]informer-sync failed"),
            _ => Answer::Status(403),
        });
        throughout(6, "the waits go on", || running.is_running());
        proxy.answer(|_| Answer::Pass);
        finish_waits(&cluster, running, 3);
    }

    fn a_right_that_is_really_missing_ends_a_wait_with_its_remedy() {
        let cluster = Cluster::start();
        let workspace = Workspace::with_provider("tofu", &grant_on_config_maps(&cluster, &["get", "list"]));
        let remedy = ["Cannot watch configmaps in namespace default", "Grant that right to the provider's identity"];
        workspace.write(&exporting("this", "source", "target")).try_apply().fails(&remedy).never_says(&["Timed out"]);
    }

    fn a_gate_gets_past_a_410_between_two_pages() {
        let cluster = Cluster::start();
        (0..120).for_each(|number| make_source(&cluster, &format!("source-{number}")));
        let (proxy, is_compacted) = (Proxy::before(&cluster), AtomicBool::new(false));
        proxy.answer(move |seen| {
            let is_later_page = seen.path.contains("continue=e");
            if is_later_page && !is_compacted.fetch_xor(true, SeqCst) { Answer::Status(410) } else { Answer::Pass }
        });
        proxy.workspace().write(&wait(&format!("{SELECTED}\nat_least = 120"))).apply();
        assert!(proxy.take().iter().filter(|seen| seen.path.contains("continue=e")).count() >= 4);
    }

    fn behind_a_gateway_that_passes_no_watch_a_wait_polls_and_backs_off() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let ways: [fn() -> Answer; 4] = [|| Answer::BreakOff, || Answer::Plain(400, "no streams"), || Answer::Plain(403, "no streams"), || Answer::Body(Vec::new())];
        for (number, answer) in ways.into_iter().enumerate() {
            proxy.answer(move |seen| if seen.is_watch() { answer() } else { Answer::Pass });
            let (workspace, source, mut watches) = (proxy.workspace(), format!("source-{number}"), 0);
            let running = workspace.write(&exporting("this", &source, &source.replace("source", "target"))).start(&["apply", "-auto-approve"]);
            let mut count = || {
                watches += proxy.take().iter().filter(|seen| seen.is_watch()).count();
                watches
            };
            eventually("it tries to watch", || count() > 0);
            throughout(5, "it tries only now and then", || count() < 25);
            make_source(&cluster, &source);
            running.finish().succeeds();
        }
    }

    fn many_waits_end_though_their_kind_cannot_be_listed_in_all_namespaces() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        proxy.answer(|seen| if seen.path.starts_with("/api/v1/configmaps") { Answer::Status(500) } else { Answer::Pass });
        let workspace = proxy.workspace();
        finish_waits(&cluster, start_waits(&workspace, 30), 30);
    }

    fn a_missing_right_is_told_though_discovery_is_closed_and_the_api_server_is_never_ready() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        proxy.answer(|seen| match seen.path.as_str() {
            "/readyz" => Answer::Plain(500, "[-]kms-providers failed"),
            path if path == "/api" || path.contains("/configmaps") => Answer::Status(403),
            _ => Answer::Pass,
        });
        let outcome = proxy.workspace().write(&exporting("this", "source", "target")).try_apply();
        outcome.fails(&["Grant that right to the provider's identity"]).never_says(&["Timed out"]);
    }
}
