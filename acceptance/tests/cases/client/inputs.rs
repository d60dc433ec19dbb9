//! Files and programs that never end.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use acceptance::{Workspace, eventually, process::output, proxy::Proxy};
use serde_json::{Value, json};

use crate::gate::wait;

const ANY_OBJECT: &str = "object = { api_version = \"v1\", kind = \"Namespace\", name = \"default\" }\n";

/// Gives settings in which each file that leads to a cluster is, in turn, the one at `path`.
fn each_file_at(path: &str, server: &Proxy, workspace: &Workspace) -> Vec<Value> {
    let with = |name: &str, cluster: Value, user: Value| {
        let config =
            json!({ "clusters": [{ "name": "c", "cluster": cluster }], "users": [{ "name": "u", "user": user }] });
        let path = workspace.folder.write(name, config.to_string());
        json!({ "config_path": path, "host": server.url, "config_context_cluster": "c", "config_context_auth_info": "u" })
    };
    vec![
        json!({ "config_path": path }),
        with("token", json!({}), json!({ "tokenFile": path })),
        with("authority", json!({ "certificate-authority": path }), json!({})),
        with("certificate", json!({}), json!({ "client-certificate": path, "client-key": path })),
    ]
}

fn pipe_with_no_writer(workspace: &Workspace) -> String {
    let path = workspace.folder.join("pipe").display().to_string();
    output(Command::new("mkfifo").arg(&path));
    path
}

case! {
    fn a_file_with_no_end_is_refused_at_its_limit() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        workspace.write(&wait(ANY_OBJECT));
        for settings in each_file_at("/dev/zero", &server, &workspace) {
            workspace.set_provider(&format!("kubernetes = {settings}"));
            workspace.try_apply().fails(&["/dev/zero", "it is larger than"]);
        }
        let git = json!({ "url": format!("{}/fleet", server.url), "http": { "allow_insecure_http": true }, "gpg_key_ring": "/dev/zero" });
        workspace.set_provider(&format!("git = {git}"));
        let resource = format!("resource \"flux_bootstrap_git\" \"this\" {{ manifests_source = {:?} }}", *acceptance::tools::EXPORT);
        workspace.write(&resource).plan().fails(&["gpg_key_ring", "it is larger than"]);
        assert!(server.take().is_empty());
    }

    fn a_pipe_with_no_writer_obeys_the_timeout_and_ctrl_c() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        workspace.write(&wait(&format!("{ANY_OBJECT}timeouts = {{ create = \"2s\" }}")));
        for settings in each_file_at(&pipe_with_no_writer(&workspace), &server, &workspace) {
            workspace.set_provider(&format!("kubernetes = {settings}"));
            workspace.try_apply().fails(&["Timed out after 2s while connecting to the cluster"]);
        }
        workspace.set_variable("TF_LOG", "debug");
        let running = workspace.write(&wait(ANY_OBJECT)).start(&["apply", "-auto-approve"]);
        eventually("it has begun", || running.printed().contains("Still creating"));
        running.process.interrupt();
        running.finish().fails(&["Interrupted"]).never_says(&["plugin failed to exit gracefully"]);
    }

    fn a_program_that_never_stops_printing_is_refused_at_its_limit() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        for script in ["exec yes", "exec yes >&2"] {
            let exec = json!({ "api_version": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script] });
            workspace.set_provider(&format!("kubernetes = {}", json!({ "host": server.url, "exec": exec })));
            workspace.write(&wait(ANY_OBJECT)).try_apply().fails(&["printed more than 4 MiB", "Check its command"]);
        }

        let helper = workspace.folder.write("docker-credential-endless", "#!/bin/sh\nexec yes");
        fs::set_permissions(helper, PermissionsExt::from_mode(0o700)).unwrap();
        workspace.folder.write(".docker/config.json", json!({ "credsStore": "endless" }).to_string());
        workspace.set_variable("PATH", &format!("{}:/usr/bin:/bin", workspace.folder.display()));
        let source = format!("{}/flux", server.url.replace("http://", "oci://"));
        workspace.bootstrap_from(&source, "").plan().fails(&["docker-credential-endless printed more than 4 MiB"]);
    }
}
