//! Credentials that change, or fail for a moment, while a run goes on.

use std::fs;

use acceptance::{
    Cluster, Running, Workspace, eventually,
    proxy::{Answer, Proxy},
    throughout,
};
use serde_json::{Value, json};

use super::make_source;
use crate::wait::exporting;

fn start_waiting(workspace: &Workspace, settings: Value) -> Running {
    workspace.set_provider(&format!("kubernetes = {settings}"));
    workspace.write(&exporting("this", "source", "target")).set_variable("TF_LOG_PROVIDER", "info");
    let running = workspace.start(&["apply", "-auto-approve"]);
    eventually("it is waiting", || running.printed().contains("it does not exist"));
    running
}

fn kubeconfig_with(cluster: &Cluster, workspace: &Workspace, user: Value) -> String {
    let mut config: Value = serde_json::from_str(&cluster.kubeconfig_text()).unwrap();
    config["users"][0]["user"] = user;
    workspace.folder.write("kubeconfig", config.to_string())
}

/// With no watch a wait keeps asking, and so keeps needing credentials. Only `token` is taken.
fn accept_only(proxy: &Proxy, token: &'static str) {
    proxy.answer(move |seen| match seen.authorization == format!("Bearer {token}") {
        false => Answer::Status(401),
        true if seen.is_watch() => Answer::Reset,
        true => Answer::PassAsAdmin,
    });
}

case! {
    fn a_plugin_that_has_failed_is_run_again() {
        let cluster = Cluster::start();
        let (proxy, workspace) = (Proxy::before(&cluster), Workspace::on(&cluster));
        let folder = &workspace.folder;
        let script = r#"token=$(cat issued) || { echo run >> failures; exit 1; }; printf '{"status":{"token":"%s"}}' "$token""#;
        let exec = json!({ "api_version": "client.authentication.k8s.io/v1", "command": "sh", "args": [folder.write("plugin", script)] });
        folder.write("issued", "first-token");
        accept_only(&proxy, "first-token");
        let running = start_waiting(&workspace, json!({ "host": proxy.url, "exec": exec }));

        fs::remove_file(folder.join("issued")).unwrap();
        accept_only(&proxy, "second-token");
        eventually("a renewal fails", || !folder.read("failures").is_empty());
        folder.write("issued", "second-token");
        make_source(&cluster, "source");
        running.finish().succeeds();
    }

    fn the_last_token_serves_while_its_file_is_empty_or_missing() {
        let cluster = Cluster::start();
        let (proxy, workspace) = (Proxy::before(&cluster), Workspace::on(&cluster));
        let token = workspace.folder.write("token", "first-token\n");
        let kubeconfig = kubeconfig_with(&cluster, &workspace, json!({ "tokenFile": token }));
        accept_only(&proxy, "first-token");
        let mut running = start_waiting(&workspace, json!({ "config_path": kubeconfig, "host": proxy.url }));

        fs::write(&token, "").unwrap();
        throughout(9, "the wait goes on", || running.is_running());
        fs::remove_file(&token).unwrap();
        make_source(&cluster, "source");
        running.finish().succeeds().says(&["cannot renew the credentials", "it is empty"]);
        assert!(proxy.take().iter().all(|seen| seen.authorization == "Bearer first-token"));
    }

    fn a_client_certificate_is_read_again_when_its_files_change() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let issue = |user: &str| {
            cluster.run("kubectl", &["create", "clusterrolebinding", user, "--clusterrole=cluster-admin", "--user", user]);
            let (certificate, key) = cluster.certificate_of(user);
            json!({ "client-certificate": workspace.folder.write("crt", certificate), "client-key": workspace.folder.write("key", key) })
        };
        let mut running = start_waiting(&workspace, json!({ "config_path": kubeconfig_with(&cluster, &workspace, issue("first")) }));

        issue("second");
        cluster.api.delete("ClusterRoleBinding/first");
        throughout(6, "the wait goes on", || running.is_running());
        make_source(&cluster, "source");
        running.finish().succeeds();
    }
}
