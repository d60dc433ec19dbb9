//! Reaching the cluster, and signing in.

use acceptance::{Workspace, proxy::Proxy};
use serde_json::json;

/// A refresh of an installed Flux makes requests, so an empty plan shows that these settings work.
#[track_caller]
pub fn connects(workspace: &Workspace, settings: serde_json::Value) {
    workspace.set_provider(&format!("kubernetes = {settings}"));
    workspace.assert_settled();
}

#[track_caller]
pub fn refused(workspace: &Workspace, settings: serde_json::Value, phrases: &[&str]) -> acceptance::Outcome {
    workspace.set_provider(&format!("kubernetes = {settings}"));
    workspace.plan().fails(phrases)
}

case! {
    fn by_host_and_credentials() {
        let (cluster, workspace, _) = crate::destroy::installed("");
        let (host, ca, token) = (&cluster.api.server, &cluster.ca, &cluster.admin_token);
        let (certificate, key) = cluster.certificate(&[]);
        connects(&workspace, json!({ "host": host, "cluster_ca_certificate": ca, "token": token }));
        connects(&workspace, json!({ "host": host[8..], "insecure": true, "token": token, "username": "" }));
        connects(&workspace, json!({ "host": host, "cluster_ca_certificate": ca, "client_certificate": certificate, "client_key": key }));
        connects(&workspace, json!({ "config_path": cluster.kubeconfig, "tls_server_name": "kubernetes.test" }));

        refused(&workspace, json!({ "config_path": cluster.kubeconfig, "tls_server_name": "other.test" }), &["TLS with", "other.test"]);
        refused(&workspace, json!({ "host": host, "token": token }), &["TLS with", "cluster_ca_certificate"]).never_says(&[token]);
        refused(&workspace, json!({ "host": host, "cluster_ca_certificate": "LS0tLS1CRUdJTg==" }), &["base64decode"]);
        refused(&workspace, json!({ "config_path": cluster.kubeconfig, "token": "hunter2" }), &["Cannot sign in"]).never_says(&["hunter2"]);

        for (name, value) in [("KUBE_HOST", host), ("KUBE_CLUSTER_CA_CERT_DATA", ca), ("KUBE_TOKEN", token)] {
            workspace.set_variable(name, value);
        }
        connects(&workspace, json!(null));
    }

    fn by_kubeconfig() {
        let (cluster, workspace, _) = crate::destroy::installed("");
        let folder = &workspace.folder;
        folder.write("kube/ca.pem", &cluster.ca);
        folder.write("kube/users/token", format!("{}\n", cluster.admin_token));
        let clusters = format!(
            "\u{feff}current-context: wrong\nclusters:\n- name: real\n  cluster: {{server: '{}', certificate-authority: ca.pem}}\n\
             contexts:\n- {{name: wrong, context: {{cluster: real, user: nobody}}}}\n- {{name: right, context: {{cluster: real, user: admin}}}}\n",
            cluster.api.server
        );
        folder.write("kube/clusters", clusters.replace('\n', "\r\n"));
        folder.write("kube/users/config", "current-context: right\nusers:\n- {name: admin, user: {tokenFile: token}}\n- {name: nobody, user: {token: x}}\n");
        let paths = ["~/kube/clusters", "kube/absent", "kube/users/config"];
        connects(&workspace, json!({ "config_paths": paths, "config_context": "right" }));
        connects(&workspace, json!({ "config_paths": paths, "config_context_auth_info": "admin" }));
        refused(&workspace, json!({ "config_paths": paths }), &["Cannot sign in"]);
        refused(&workspace, json!({ "config_paths": paths, "config_context": "rihgt" }), &["no context \"rihgt\"", "\"right\""]);
        refused(&workspace, json!({ "config_path": "kube/absent" }), &["kube/absent", "does not exist"]);
        folder.write("broken", "users:\n- name: a\n  user: hunter2\n");
        refused(&workspace, json!({ "config_path": "broken" }), &["users[0].user"]).never_says(&["hunter2"]);

        workspace.set_variable("KUBE_CONFIG_PATHS", &paths.join(":"));
        workspace.set_variable("KUBE_CTX", "right");
        connects(&workspace, json!(null));
    }

    fn nothing_ambient_is_used_unasked() {
        let decoy = Proxy::alone();
        let workspace = Workspace::with_provider("tofu", "");
        workspace.set_variable("KUBECONFIG", &workspace.folder.write(".kube/config", decoy_kubeconfig(&decoy)));
        workspace.bootstrap("").try_apply().fails(&["No cluster is set", "config_path"]);
        assert!(decoy.take().is_empty());
    }

    #[needs(long_run)]
    fn a_kubeconfig_means_what_it_does_to_kubectl() {
        let (cluster, workspace, _) = crate::destroy::installed("");
        let (certificate, key) = cluster.certificate(&[]);
        let plugin = json!({ "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "false" });
        let mut config: serde_json::Value = serde_json::from_str(&cluster.kubeconfig_text()).unwrap();
        config["users"][0]["user"] = json!({
            "client-certificate": workspace.folder.write("crt", certificate), "client-key": workspace.folder.write("key", key), "exec": plugin,
        });
        let path = workspace.folder.write("kubeconfig", config.to_string());
        let kubectl = |arguments: &[&str]| cluster.run("kubectl", &[&["--kubeconfig", &path], arguments].concat());
        kubectl(&["config", "set-context", "unfinished", "--namespace=x"]);
        kubectl(&["get", "namespace", "default"]);
        connects(&workspace, json!({ "config_path": path }));
        refused(&workspace, json!({ "config_path": path, "config_context": "unfinished" }), &["\"unfinished\" names no cluster"]);

        kubectl(&["config", "set-context", "--current", "--user=absent"]);
        kubectl(&["get", "namespace", "default", "--token", &cluster.admin_token]);
        connects(&workspace, json!({ "config_path": path, "token": cluster.admin_token }));
        refused(&workspace, json!({ "config_path": path }), &["no user \"absent\""]);

        let plain = Proxy::before(&cluster);
        workspace.folder.write("kubeconfig", cluster.kubeconfig_text().replace(&cluster.api.server, &plain.url));
        kubectl(&["get", "namespace", "default"]);
        connects(&workspace, json!({ "config_path": path }));
        let seen = plain.take();
        assert!(!seen.is_empty() && seen.iter().all(|request| request.authorization.is_empty()));
    }
}

pub fn decoy_kubeconfig(decoy: &Proxy) -> String {
    let (cluster, context) = (
        json!({ "name": "d", "cluster": { "server": decoy.url } }),
        json!({ "name": "d", "context": { "cluster": "d" } }),
    );
    json!({ "current-context": "d", "clusters": [cluster], "contexts": [context] }).to_string()
}
