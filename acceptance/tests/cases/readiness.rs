//! Waits that end at the right time, and say why when they fail. `FLUX_WRITE_SNAPSHOTS=1` rewrites the messages kept.

use std::{env, fs, sync::Mutex};

use acceptance::{
    Cluster, Outcome, Workspace, eventually,
    fixtures::object,
    proxy::{Answer, Proxy},
    text, throughout, tools,
};
use serde_json::json;

use crate::{
    install::{WIDGETS, manifests},
    sync::{ROOT, URL, commit_workload, sync},
};

pub const BRIEFLY: &str = "\ntimeouts = { create = \"12s\", update = \"12s\" }\n";

/// The error, less its place in the configuration and the generated parts of pods' names.
#[track_caller]
pub fn assert_snapshot(cluster: &Cluster, name: &str, outcome: Outcome) {
    let outcome = outcome.fails(&[]);
    let mut blocks: Vec<_> = outcome.text[outcome.text.find("Error:").unwrap()..].split("\n\n").collect();
    blocks.remove(1);
    let mut message = blocks.join("\n\n");
    for pod in cluster.api.list("Pod", "") {
        message =
            message.replace(text(&pod["metadata"]["name"]), &format!("{}-…", text(&pod["metadata"]["labels"]["app"])));
    }
    assert_as_kept(name, &message);
}

#[track_caller]
pub fn assert_as_kept(name: &str, text: &str) {
    let path = tools::project().join(format!("acceptance/snapshots/{name}.txt"));
    if env::var_os("FLUX_WRITE_SNAPSHOTS").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(path).unwrap());
}

fn helm_pod(spec: &str) -> String {
    format!(
        "patches = [{{ target = {{ kind = \"Deployment\", name = \"helm-controller\" }}, patch = \"spec: {{template: {{spec: {spec}}}}}\" }}]"
    )
}

case! {
    #[needs(long_run)]
    fn a_pods_trouble_is_named_and_an_upgrade_is_not_ready_on_the_old_rollout() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").apply();
        for (name, spec) in [
            ("wrong-image", "{containers: [{name: manager, image: 'missing.example/helm-controller:v1'}]}"),
            ("unschedulable", "{nodeSelector: {pool: gpu}}"),
        ] {
            assert_snapshot(&cluster, name, workspace.bootstrap(&(helm_pod(spec) + BRIEFLY)).try_apply());
            workspace.bootstrap("").apply();
        }
        workspace.bootstrap(&(helm_pod("{containers: [{name: manager, image: crashing}]}") + BRIEFLY));
        workspace.try_apply().fails(&["CrashLoopBackOff", "OOMKilled", "kubectl logs --previous"]);
    }

    #[needs(long_run)]
    fn a_quota_is_named() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").apply();
        cluster.api.apply(&object("ResourceQuota/flux-system/tight", json!({ "spec": { "hard": { "pods": "7" } } })));
        eventually("the quota counts", || cluster.api.object("ResourceQuota/flux-system/tight")["status"]["used"].is_object());
        workspace.bootstrap(&(helm_pod("{nodeSelector: {a: b}}") + BRIEFLY)).try_apply().fails(&["exceeded quota: tight", "Raise the ResourceQuota"]);
    }

    fn a_syncs_trouble_is_named() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let with = |password, path| sync(json!({ "url": URL, "path": path, "credentials_wo": { "password": password } }));
        workspace.bootstrap(&with("right", "./")).apply();
        assert_snapshot(&cluster, "bad-credential", workspace.bootstrap(&(with("wrong-password", "./") + BRIEFLY)).try_apply());
        workspace.folder.write("wait.tf", format!(
            "resource \"flux_wait\" \"root\" {{\nobject = {{ api_version = \"kustomize.toolkit.fluxcd.io/v1\", kind = \"Kustomization\", \
             namespace = \"flux-system\", name = \"flux-system\" }}{BRIEFLY}}}"
        ));
        workspace.run(&["apply", "-auto-approve", "-target=flux_wait.root"]).fails(&["its source GitRepository/flux-system/flux-system", "authentication required"]);
        workspace.folder.write("wait.tf", "");

        // This event is of an earlier fault, and so must not be in the snapshot.
        let involved = json!({ "kind": "Kustomization", "namespace": "flux-system", "name": "flux-system", "uid": cluster.api.meta(ROOT, "uid") });
        let event = json!({ "apiVersion": "v1", "type": "Warning", "reason": "ArtifactFailed", "message": "the build failed", "involvedObject": involved });
        cluster.api.apply(&object("Event/flux-system/one", event));
        assert_snapshot(&cluster, "broken-path", workspace.bootstrap(&(with("right", "nowhere") + BRIEFLY)).try_apply());
        let workload = commit_workload(&cluster);
        workspace.bootstrap(&with("right", "apps")).apply();
        assert!(cluster.api.has(&workload));
    }

    fn manifests_are_awaited_by_a_watch_that_recovers() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let widget = |size| format!("{{apiVersion: test.example/v1, kind: Widget, metadata: {{name: w}}, spec: {{size: {size}}}}}");
        let set = |name: &str, status: &str| {
            cluster.api.patch("Widget/flux-system/w", json!({ "status": { "conditions": [{ "type": name, "status": status, "message": "too big" }] } }))
        };
        // It has no status, and never will unless we give it one.
        workspace.bootstrap(&manifests(&[WIDGETS, &widget(1)])).apply();

        set("Ready", "False");
        let expired = br#"{"type":"ERROR","object":{"code":410}}"#.iter().chain(b"\n").copied().collect();
        let faults = Mutex::new(vec![Answer::Body(expired), Answer::Body(Vec::new()), Answer::Status(410), Answer::Reset]);
        proxy.answer(move |seen| if seen.is("GET", "/widgets?watch") { faults.lock().unwrap().pop().unwrap_or(Answer::Pass) } else { Answer::Pass });
        let mut running = workspace.bootstrap(&manifests(&[WIDGETS, &widget(2)])).start(&["apply", "-auto-approve"]);
        let mut watches = 0;
        eventually("a fifth watch is open", || {
            watches += proxy.take().iter().filter(|seen| seen.is("GET", "/widgets?watch")).count();
            watches == 5
        });
        let is_quiet = || proxy.take().iter().all(|seen| seen.is_about_lease());
        throughout(2, "it waits without polling", || running.is_running() && is_quiet());
        set("Ready", "True");
        running.finish().succeeds();
        assert!(is_quiet());

        set("Stalled", "True");
        workspace.bootstrap(&manifests(&[WIDGETS, &widget(3)])).try_apply().fails(&["Widget/flux-system/w failed", "Stalled=True: too big"]);
    }
}
