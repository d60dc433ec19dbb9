//! Create and update: namespaces, sources, `manifests`, and creates that fail.

use std::{fs, thread};

use acceptance::{
    Cluster, Workspace,
    fixtures::{namespace, object},
    process::Folder,
    proxy::{Answer, Proxy},
    tools,
};
use serde_json::json;

pub const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example}
spec:
  group: test.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

pub fn manifests(texts: &[&str]) -> String {
    format!("manifests = {}\n", json!(texts))
}

/// Fails the wait within seconds, with no timeout that a busy machine could hit first.
pub const BROKEN_IMAGES: &str = r#"
    registry = "missing.example/flux"
    patches  = [{ target = { kind = "Deployment" }, patch = "spec: {progressDeadlineSeconds: 1}" }]
"#;

case! {
    #[needs(releases)]
    fn a_namespace_made_beforehand_is_never_written() {
        let cluster = Cluster::start();
        let mut own = namespace("flux-system");
        own["metadata"]["labels"] = json!({ "team": "platform" });
        cluster.api.apply(&own);
        cluster.api.apply(&object("Secret/flux-system/flux-system", json!({ "stringData": { "key": "mine" } })));
        let versions = || cluster.api.metas(&["Namespace/flux-system", "Secret/flux-system/flux-system"], "resourceVersion");
        let before = versions();
        let workspace = Workspace::on(&cluster);
        let document = manifests(&["{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, labels: {a: b}}}"]);
        workspace.release(&format!("{document}version = \"2.7.5\"")).apply();
        assert_eq!(versions(), before);
        workspace.release(&format!("{document}version = \"v2.8.8\"")).apply().says(&["0 added, 1 changed, 0 destroyed"]);
        assert_eq!(workspace.attribute("images")["source-controller"], "ghcr.io/fluxcd/source-controller:v1.8.5");
        assert_eq!(versions(), before);
        workspace.destroy();
        assert_eq!(versions(), before);
    }

    fn manifests_come_and_go_with_flux_but_their_namespaces_stay() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let widget = "{apiVersion: test.example/v1, kind: Widget, metadata: {name: w, namespace: tools}}";
        let notes = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\ndata:\n  text: |\n    ---\n    kind: Namespace\n";
        let unused = "{apiVersion: v1, kind: Namespace, metadata: {name: unused}}";
        let body = manifests(&[widget, notes, WIDGETS, unused]);

        workspace.bootstrap(&format!("{body}create_namespace = false")).try_apply().fails(&["Namespace flux-system does not exist"]);
        assert!(workspace.instances().is_empty() && cluster.flux_keys().is_empty());

        workspace.bootstrap(&body).apply();
        workspace.assert_settled();
        assert!(cluster.api.has("Widget/tools/w") && !cluster.api.has("Namespace/unused"));
        assert_eq!(cluster.api.object("ConfigMap/flux-system/notes")["data"]["text"], "---\nkind: Namespace\n");
        assert_eq!(cluster.api.object("Namespace/tools")["metadata"]["labels"], json!({ "kubernetes.io/metadata.name": "tools" }));
        assert!(!workspace.attribute("objects").to_string().contains("\"Namespace/"));

        workspace.bootstrap(&manifests(&[WIDGETS])).run(&["apply", "-auto-approve", "-replace=flux_bootstrap.this"]).succeeds();
        assert!(!cluster.api.has("ConfigMap/flux-system/notes"));
        workspace.destroy();
        assert!(!cluster.api.has("CustomResourceDefinition/widgets.test.example") && !cluster.api.has("ConfigMap/flux-system/notes"));
        assert!(cluster.api.metas(&["Namespace/tools", "Namespace/flux-system"], "deletionTimestamp").values().all(String::is_empty));
    }

    fn what_something_else_made_is_not_applied_over() {
        let cluster = Cluster::start();
        let keys = ["Secret/default/theirs", "ConfigMap/default/theirs"];
        keys.iter().for_each(|key| drop(cluster.api.apply(&object(key, json!({})))));
        let before = cluster.api.metas(&keys, "resourceVersion");
        let workspace = Workspace::on(&cluster);
        let document = |kind| manifests(&[&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: theirs, namespace: default}}}}")]);
        workspace.bootstrap(&document("ConfigMap")).try_apply().fails(&["ConfigMap/default/theirs already exists", "adopt = true"]);
        workspace.bootstrap(&(document("Secret") + "adopt = true")).try_apply().fails(&["Secret/default/theirs already exists"]);
        workspace.bootstrap(&document("Gadget")).try_apply().fails(&["manifests[0], document 1, line 1", "does not serve Gadget"]);
        assert_eq!(cluster.api.metas(&keys, "resourceVersion"), before);
        assert!(!cluster.api.has("Namespace/flux-system"));
    }

    #[needs(releases, long_run)]
    fn a_failed_create_leaves_state_only_if_there_was_no_flux() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.release(BROKEN_IMAGES).try_apply().fails(&["ProgressDeadlineExceeded"]);
        assert_eq!(workspace.instances()[0]["status"], "tainted");
        workspace.destroy();
        cluster.assert_no_flux();

        workspace.release("").apply();
        let keys = [cluster.flux_keys(), vec![cluster.deploy_workload("flux-system")]].concat();
        let uids = cluster.api.metas(&keys, "uid");
        workspace.lose_state();
        workspace.release(BROKEN_IMAGES).try_apply().fails(&["ProgressDeadlineExceeded"]);
        assert!(workspace.instances().is_empty());
        workspace.release("").apply().says(&["Carrying on with an existing installation"]);
        assert_eq!(cluster.api.metas(&keys, "uid"), uids);
    }

    #[needs(releases)]
    fn wait_none_does_not_wait() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.release("registry = \"missing.example/flux\"\nwait = \"none\"").apply();
        workspace.assert_settled().says(&["Flux is not healthy", "Deployment/flux-system/helm-controller"]);
    }

    #[needs(releases, long_run)]
    fn a_download_is_cached_safely_and_destroy_needs_none() {
        let (cluster, cache) = (Cluster::start(), Folder::temporary());
        let page = Proxy::serving_folder(tools::releases());
        let new_workspace = || {
            let workspace = Workspace::on(&cluster);
            workspace.set_variable("FLUX_CACHE_DIR", cache.to_str().unwrap());
            workspace.bootstrap_from(&page.url, "");
            workspace
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| new_workspace().plan().succeeds()))));
        let entries: Vec<_> = fs::read_dir(cache.join("releases")).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(entries.len(), 1);

        let workspace = new_workspace();
        page.take();
        workspace.plan().succeeds();
        assert_eq!(page.take().len(), 0);
        fs::write(&entries[0], &fs::read(&entries[0]).unwrap()[..5000]).unwrap();
        workspace.apply();
        assert_eq!(page.take().len(), 2);
        assert_eq!(workspace.attribute("version"), "v2.8.8");

        fs::remove_file(&entries[0]).unwrap();
        page.answer(|_| Answer::Status(503));
        workspace.assert_settled();
        workspace.destroy();
        assert_eq!(page.take().len(), 0);
        cluster.assert_no_flux();
    }

    #[needs(releases, long_run)]
    fn a_tarball_is_a_source_and_may_be_gone_by_destroy() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let tarball = workspace.folder.write("flux.tgz", fs::read(format!("{}/download/v2.6.4/manifests.tar.gz", tools::releases())).unwrap());
        workspace.bootstrap_from(&tarball, "").plan().fails(&["holds Flux 2.6, not v2.8.8", "Set version"]);
        workspace.bootstrap_from(&tarball, "version = \"2.6.4\"").apply();
        assert_eq!(workspace.attribute("images")["source-controller"], "ghcr.io/fluxcd/source-controller:v1.6.2");
        fs::remove_file(&tarball).unwrap();
        workspace.assert_settled().says(&["manifests_source: ", "(hidden) does not exist"]);
        workspace.bootstrap_from(&tarball, "version = \"2.6.4\"\nlog_level = \"debug\"").try_apply().fails(&["flux.tgz does not exist"]);
        workspace.destroy();
        cluster.assert_no_flux();
    }
}
