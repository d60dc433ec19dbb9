//! Faults between the provider and the API server, and runs that are cut short.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use acceptance::{
    Cluster, Workspace, eventually,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::{
    install::manifests,
    sync::{URL, commit_workload, sync},
};

fn configure<'a>(workspace: &'a Workspace, version: &str) -> &'a Workspace {
    let notes = manifests(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}"]);
    let extra = if version == "2.7.5" { "components_extra = [\"image-reflector-controller\"]" } else { "" };
    workspace.release(&format!(
        "version = {version:?}\n{extra}\n{notes}{}",
        sync(json!({ "url": URL, "path": "apps", "credentials_wo": { "password": version } }))
    ))
}

const CREATE: &[(&str, &str)] = &[
    ("POST", "/api/v1/namespaces"),
    ("PATCH", "/secrets/terraform-provider-flux-inventory"),
    ("PATCH", "/customresourcedefinitions/"),
    ("PATCH", "/secrets/flux-system"),
    ("PATCH", "/deployments/"),
    ("PATCH", "/kustomizations/"),
];
const UPDATE: &[(&str, &str)] = &[
    ("PATCH", "/kustomizations/"),
    ("PATCH", "/customresourcedefinitions/"),
    ("PATCH", "/deployments/"),
    ("DELETE", "/deployments/"),
    ("DELETE", "/customresourcedefinitions/"),
    ("PATCH", "/gitrepositories/"),
];
const DESTROY: &[(&str, &str)] = &[
    ("DELETE", "/deployments/"),
    ("DELETE", "/clusterrolebindings/"),
    ("PATCH", "/kustomizations/"),
    ("DELETE", "/customresourcedefinitions/"),
    ("DELETE", "/configmaps/"),
];

/// Cuts one run short at each phase in turn, and then lets the next one finish.
fn cut_short_at_every_phase(kill: bool) {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster);
    let (workspace, workload) = (proxy.workspace(), commit_workload(&cluster));
    let mut uid = None;
    for (version, command, phases) in
        [("2.7.5", "apply", CREATE), ("2.8.8", "apply", UPDATE), ("2.8.8", "destroy", DESTROY)]
    {
        let start = || configure(&workspace, version).start(&[command, "-auto-approve", "-lock=false"]);
        for (method, part) in phases {
            // Ctrl-C taints a create, so each next run first uninstalls; the namespace alone is made only once.
            let reached = Arc::new(AtomicBool::new(false));
            let flag = reached.clone();
            proxy.answer(
                move |seen| if seen.is(method, part) && !flag.swap(true, SeqCst) { Answer::Hang } else { Answer::Pass },
            );
            let mut running = start();
            eventually("the phase is reached", || reached.load(SeqCst) || !running.is_running());
            assert!(reached.load(SeqCst), "{command} never got to {method} {part}:\n{}", running.printed());
            if !kill {
                running.process.interrupt();
                running.finish().fails(&["Interrupted"]);
            } else {
                drop(running);
                cluster.shorten_leases();
            }
        }
        start().finish().succeeds();
        assert_eq!(*uid.get_or_insert_with(|| cluster.api.meta(&workload, "uid")), cluster.api.meta(&workload, "uid"));
        if command == "apply" {
            workspace.assert_settled();
        }
    }
    cluster.assert_no_flux();
    cluster.assert_nothing_pruned();
    assert!(!cluster.api.has("ConfigMap/flux-system/notes") && !cluster.api.has("Secret/flux-system/flux-system"));
}

case! {
    #[needs(long_run, releases)]
    fn all_converges_when_a_fifth_of_requests_fail_and_the_api_server_restarts() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, workload) = (proxy.workspace(), commit_workload(&cluster));
        let (random, writes) = (Mutex::new(fastrand::Rng::with_seed(6)), Arc::new(AtomicUsize::new(0)));
        let counted = writes.clone();
        proxy.answer(move |seen| {
            counted.fetch_add(seen.is_write().into(), SeqCst);
            match random.lock().unwrap().u8(..20) {
                0 => Answer::Status(429),
                1 => Answer::Status(500),
                2 => Answer::Reset,
                3 => Answer::LoseReply,
                _ => Answer::Pass,
            }
        });
        let mut uid = None;
        for (version, command) in [("2.7.5", "apply"), ("2.8.8", "apply"), ("2.8.8", "destroy")] {
            writes.store(0, SeqCst);
            let running = configure(&workspace, version).start(&[command, "-auto-approve"]);
            eventually("it is under way", || writes.load(SeqCst) > 8);
            cluster.restart_api_server();
            running.finish().succeeds();
            assert_eq!(*uid.get_or_insert_with(|| cluster.api.meta(&workload, "uid")), cluster.api.meta(&workload, "uid"));
        }
        cluster.assert_no_flux();
    }

    #[needs(releases)]
    fn ctrl_c_at_every_phase() {
        cut_short_at_every_phase(false);
    }

    #[needs(releases)]
    fn sigkill_at_every_phase() {
        cut_short_at_every_phase(true);
    }

    fn unreachable_is_an_error_and_means_gone_only_if_told() {
        let (cluster, workspace, _) = crate::destroy::installed("");
        let (silent, forgetful) = (Proxy::alone(), Workspace::on(&cluster));
        silent.answer(|_| Answer::Hang);
        let hanging = silent.workspace();
        for other in [&forgetful, &hanging] {
            other.bootstrap("").folder.write("terraform.tfstate", workspace.folder.read("terraform.tfstate"));
        }
        forgetful.set_variable("FLUX_FORGET_UNREACHABLE", "true");
        cluster.stop_api_server();
        thread::scope(|scope| {
            for workspace in [workspace, hanging] {
                scope.spawn(move || {
                    workspace.try_destroy().fails(&["The cluster is unreachable", "FLUX_FORGET_UNREACHABLE"]);
                    assert_eq!(workspace.instances().len(), 1);
                });
            }
            forgetful.destroy();
        });
    }

    #[needs(long_run)]
    fn only_a_cluster_that_never_answers_is_forgotten() {
        let (cluster, installed, _) = crate::destroy::installed("");
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("").folder.write("terraform.tfstate", installed.folder.read("terraform.tfstate"));
        workspace.set_variable("FLUX_FORGET_UNREACHABLE", "true");
        let refresh = || workspace.run(&["apply", "-refresh-only", "-auto-approve"]);
        let from_gateway = |code| Answer::Json(code, json!({ "type": "error" }));

        proxy.answer(move |seen| if seen.path.contains("/deployments") { from_gateway(504) } else { Answer::Pass });
        refresh().fails(&["504"]);
        proxy.answer(|_| Answer::Status(404));
        refresh().fails(&["injected fault"]);
        assert_eq!(workspace.instances().len(), 1);

        proxy.answer(move |_| from_gateway(404));
        refresh().succeeds().says(&["Forgetting an unreachable cluster"]);
        assert!(workspace.instances().is_empty());
    }

    #[needs(long_run)]
    fn a_write_that_loses_a_race_for_a_quota_is_sent_again() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let refused = Mutex::new(HashSet::new());
        proxy.answer(move |seen| {
            let is_counted = seen.is_write() && !seen.path.contains("/resourcequotas");
            if is_counted && refused.lock().unwrap().insert((seen.method.clone(), seen.path.clone())) {
                return Answer::Json(409, json!({ "kind": "Status", "reason": "Conflict", "details": { "kind": "resourcequotas" } }));
            }
            Answer::Pass
        });
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply();
        workspace.destroy();
        cluster.assert_no_flux();
    }
}
