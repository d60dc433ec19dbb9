//! `flux_wait` as a gate on a commit, on many objects, and as an ephemeral resource.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{config_map, helm_release, kustomization, namespace, object},
    git_host::GitHost,
    proxy::Proxy,
    tools,
};
use serde_json::{Value, json};

use crate::sync::{ROOT, sync};

pub const ROOT_OBJECT: &str = "object = { api_version = \"kustomize.toolkit.fluxcd.io/v1\", kind = \"Kustomization\", namespace = \"flux-system\", name = \"flux-system\" }";
const BRIEFLY: &str = "timeouts = { create = \"6s\", update = \"6s\" }";

pub fn wait(body: &str) -> String {
    format!("resource \"flux_wait\" \"this\" {{\n{body}\n}}\n")
}

fn child(name: &str) -> Value {
    kustomization("flux-system", name, json!({}))
}

/// Flux looks at the source once an hour, so only the gate's own request brings a commit in.
fn gates_on_commits(cluster: &Cluster) {
    let (host, flux, workspace) = (GitHost::start(), Workspace::on(cluster), Workspace::on(cluster));
    let repository = &host.repository;
    cluster.world.fetch_from(repository);
    let commit = |files: &[(&str, Vec<Value>)]| {
        repository.commit("main", files);
        repository.head("main").unwrap()
    };
    let gate = |commit: &str, more: &str| {
        workspace.write(&wait(&format!(
            "{ROOT_OBJECT}\nrevision = {commit:?}\nreconcile = true\ndescendants = true\n{more}"
        )))
    };
    let first =
        commit(&[("root/apps.yaml", vec![child("apps")]), ("apps/one.yaml", vec![config_map("default", "one")])]);
    flux.bootstrap(&sync(json!({ "url": repository.url, "path": "root", "interval": "1h" }))).apply();

    let second = commit(&[
        ("apps/leaf.yaml", vec![child("leaf")]),
        ("leaf/two.yaml", vec![config_map("default", "two")]),
        ("leaf/release.yaml", vec![helm_release("flux-system", "web")]),
        ("web-chart/three.yaml", vec![config_map("default", "three")]),
    ]);
    gate(&second[..7], "").apply();
    assert!(cluster.api.has("ConfigMap/default/two") && cluster.api.has("ConfigMap/default/three"));

    // The branch has moved past this commit.
    gate(&first, BRIEFLY).try_apply().fails(&[
        &format!("{ROOT}: it is at main@sha1:{second}, and not at {first}"),
        "moved past",
        "has been pushed",
    ]);

    let third = commit(&[("leaf/broken.yaml", vec![child("absent")])]);
    let branch = format!(
        "- {ROOT}: ready - Kustomization/flux-system/apps: ready - Kustomization/flux-system/leaf: ready - Kustomization/flux-system/absent: Ready=False"
    );
    gate(&third, "timeouts = { update = \"12s\" }").try_apply().fails(&[
        &branch,
        "path not found",
        "hold the gate back: 1.",
    ]);
    gate(&second[..7], "").assert_settled().never_says(&["Warning"]);
}

case! {
    fn a_gate_opens_once_a_commit_is_applied_all_the_way_down() {
        gates_on_commits(&Cluster::start());
    }

    #[needs(controllers)]
    fn a_gate_opens_alike_under_the_real_controllers() {
        let cluster = Cluster::start();
        cluster.world.run_real_controllers();
        gates_on_commits(&cluster);
    }

    fn a_selector_waits_for_enough_objects_in_all_namespaces_by_one_watch() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let make = |place: &str, name: &str, tier: &str| {
            let mut map = config_map(place, name);
            map["metadata"]["labels"] = json!({ "tier": tier });
            cluster.api.apply(&map);
        };
        cluster.api.apply(&namespace("shop"));
        (0..20).for_each(|number| make("default", &format!("web-{number}"), "web"));
        make("default", "other", "db");
        let selecting = "object = { api_version = \"v1\", kind = \"ConfigMap\", label_selector = \"tier in (web)\" }\nat_least = 21";
        workspace.write(&wait(&format!("{selecting}\ntimeouts = {{ create = \"2s\" }}"))).try_apply().fails(&["20 match tier in (web), and at_least is 21"]);
        proxy.take();
        let running = workspace.write(&wait(selecting)).start(&["apply", "-auto-approve"]);
        eventually("it watches", || proxy.take().iter().any(|seen| seen.path.contains("watch=true")));
        make("shop", "last", "web");
        running.finish().succeeds();
        assert_eq!(proxy.take().len(), 1);
        workspace.assert_settled();
    }

    fn a_gate_that_cannot_work_fails_validation() {
        let workspace = Workspace::with_provider("tofu", "");
        let map = |more: &str| format!("object = {{ api_version = \"v1\", kind = \"ConfigMap\", {more} }}");
        for (body, phrase) in [
            (map("namespace = \"a\""), "needs a name or a label_selector"),
            (map("name = \"a\", label_selector = \"a=b\""), "object.label_selector"),
            (map("label_selector = \"a b\""), "is not a selector"),
            (map("label_selector = \"a\"") + "\nfields = { a = \".a\" }", "fields"),
            (map("label_selector = \"a\"") + "\nat_least = 1.5", "a fraction"),
            (map("name = \"a\"") + "\ndescendants = true", "descendants: it needs object to be a Kustomization"),
            (map("name = \"a\"") + "\nrevision = \"2d54164\"", "revision: it needs object to be a source"),
            (format!("{ROOT_OBJECT}\nrevision = \"\""), "revision: it is empty"),
        ] {
            workspace.write(&wait(&body)).run(&["validate"]).fails(&[phrase]);
        }
    }

    fn an_ephemeral_wait_hands_a_secret_on_and_stores_none_of_it() {
        let cluster = Cluster::start();
        cluster.api.apply(&object("Secret/default/source", json!({ "stringData": { "token": "ephemeral-marker" } })));
        let ephemeral = |name: &str| {
            let object = json!({ "api_version": "v1", "kind": "Secret", "namespace": "default", "name": name });
            format!("ephemeral \"flux_wait\" \"token\" {{\nobject = {object}\nfields = {{ token = \".data.token\" }}\n}}")
        };
        for cli in ["tofu", "terraform"] {
            // The cluster is not known until apply, as when the same run makes it.
            let workspace = Workspace::with_provider(cli, "kubernetes = { config_path = terraform_data.cluster.output.path }");
            workspace.folder.write("cluster.tf", format!("resource \"terraform_data\" \"cluster\" {{ input = {{ path = {:?}, secret = \"source\" }} }}", cluster.kubeconfig));
            workspace.folder.write("token.tf", ephemeral("source"));
            workspace.bootstrap("wait = \"none\"\nsecrets_wo = { copy = { data = { token = ephemeral.flux_wait.token.sensitive_values.token } } }");
            workspace.plan().fails(&["take one of its arguments"]);
            workspace.folder.write("token.tf", ephemeral("${terraform_data.cluster.output.secret}"));
            workspace.apply().never_says(&["ephemeral-marker"]);
            assert_eq!(crate::secrets::value(&cluster, "Secret/flux-system/copy", "token"), "ephemeral-marker");
            workspace.assert_settled();
            assert!(!workspace.folder.read("terraform.tfstate").contains("ephemeral-marker"));
            workspace.destroy();
        }
    }

    fn the_promotion_example_reaches_production_only_through_staging() {
        let (clusters, host) = ([(); 2].map(|()| Cluster::start()), GitHost::start());
        let (workspace, repository) = (Workspace::of_example("terraform", "promotion"), &host.repository);
        clusters.iter().for_each(|cluster| cluster.world.fetch_from(repository));
        let kubeconfigs = json!({ "staging": clusters[0].kubeconfig, "production": clusters[1].kubeconfig });
        let promote = |files: &[(&str, Vec<Value>)]| {
            repository.commit("main", files);
            let variables = json!({
                "kubeconfigs": kubeconfigs, "url": repository.url, "commit": repository.head("main"),
                "manifests_source": *tools::EXPORT, "gate_timeout": "15s",
            });
            workspace.folder.write("terraform.tfvars.json", variables.to_string());
            workspace.try_apply()
        };
        let releases = || clusters.each_ref().map(|cluster| cluster.api.has("ConfigMap/default/second"));
        let apps = ["clusters/staging/apps.yaml", "clusters/production/apps.yaml"].map(|path| (path, vec![child("apps")]));
        promote(&[&apps[..], &[("apps/first.yaml", vec![config_map("default", "first")])]].concat()).succeeds();
        promote(&[("apps/second.yaml", vec![config_map("default", "second"), child("absent")])]).fails(&["Kustomization/flux-system/absent"]);
        assert_eq!(releases(), [true, false]);
        promote(&[("apps/second.yaml", vec![config_map("default", "second")])]).succeeds();
        assert_eq!(releases(), [true, true]);
    }

    fn a_wait_neither_passes_early_nor_misleads() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let suspended = kustomization("flux-system", "paused", json!({ "suspend": true }));
        let installed = sync(json!({ "url": crate::sync::URL })) + &format!("manifests = {}", json!([suspended.to_string()]));
        workspace.bootstrap(&format!("{installed}\ntimeouts = {{ create = \"60s\" }}")).apply();
        workspace.assert_settled().says(&["Kustomization/flux-system/paused: it is suspended"]);

        let handled = || cluster.api.object(ROOT)["status"]["lastHandledReconcileAt"].take();
        let before = handled();
        cluster.api.delete("Deployment/flux-system/kustomize-controller");
        eventually("its pod is gone", || cluster.controller_pods().len() == 6);
        workspace.apply();
        assert_ne!(handled(), before);

        // Flux has written its new condition, and not yet the rest of its status.
        let (reader, paused) = (Workspace::on(&cluster), "Kustomization/flux-system/paused");
        let ready = json!({ "type": "Ready", "status": "True", "reason": "Done", "message": "Applied revision: main@sha1:new", "lastTransitionTime": "2026-01-01T00:00:00Z" });
        cluster.api.set_status(paused, json!({ "observedGeneration": 1, "conditions": [ready], "lastAppliedRevision": "main@sha1:old" }));
        let awaited = ROOT_OBJECT.replace("name = \"flux-system", "name = \"paused") + "\nfields = { revision = \".status.lastAppliedRevision\" }";
        reader.write(&wait(&format!("{awaited}\ntimeouts = {{ create = \"2s\" }}"))).try_apply().fails(&["Timed out"]);
        cluster.api.set_status(paused, json!({ "lastAppliedRevision": "main@sha1:new" }));
        reader.write(&wait(&awaited)).apply();
        assert_eq!(reader.attribute("values")["revision"], "main@sha1:new");

        cluster.run("kubectl", &["create", "clusterrole", "namespaces", "--verb=get", "--resource=namespaces"]);
        cluster.run("kubectl", &["create", "clusterrolebinding", "namespaces", "--clusterrole=namespaces", "--user=limited"]);
        reader.set_provider(&format!("kubernetes = {{ config_path = {:?}, token = {:?} }}", cluster.kubeconfig, cluster.limited_token));
        reader.assert_settled().says(&["Cannot read Kustomization/flux-system/paused", "forbidden"]).never_says(&["not ready"]);
    }
}
