//! Secrets that others quote back at us, and secrets that users put where they do not belong.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use acceptance::{
    Cluster,
    fixtures::policy,
    proxy::{Answer, Proxy},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::sync::sync;

const SECRET: &str = "Secret/flux-system/login";
const OLD: &str = "the-0ld-value-of-the-secret";
const NEW: &str = "the-n3w-value-of-the-secret";
const TOKEN: &str = "q7Zk2Lm9Xw4Rt8Vb1Nc6";

/// A plan reaches no cluster before there is state, but an import does.
const IMPORT: [&str; 3] = ["import", "flux_bootstrap.this", "flux-system"];

case! {
    fn a_secret_that_a_policy_or_a_webhook_quotes_is_hidden() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let with = |value: &str| workspace.bootstrap(&format!("secrets_wo = {{ login = {{ data = {{ password = {value:?} }} }} }}"));
        let encoded = [OLD, NEW].map(|value| STANDARD.encode(value));
        let forms = [OLD, NEW, &encoded[0], &encoded[1]];
        with(OLD).apply();

        for operation in ["UPDATE", "DELETE"] {
            let quoting = policy("quote", operation, "secrets", "oldObject.metadata.name == 'login'", "'it was ' + oldObject.data.password");
            cluster.enforce(&quoting, SECRET);
            let outcome = if operation == "UPDATE" { with(NEW).try_apply() } else { with(OLD).try_destroy() };
            outcome.fails(&["it was (hidden)"]).never_says(&forms);
            cluster.lift(&quoting, SECRET);
        }

        let has_failed = AtomicBool::new(false);
        proxy.answer(move |seen| {
            let fails = seen.is("PATCH", "/secrets/login") && !has_failed.swap(true, SeqCst);
            if fails { Answer::Say(500, format!("failed calling webhook: {OLD} to {}", seen.body)) } else { Answer::Pass }
        });
        workspace.set_variable("TF_LOG", "warn");
        with(NEW).apply().says(&["failed calling webhook: (hidden) to"]).never_says(&forms);
    }

    fn a_token_that_the_server_or_a_plugin_quotes_is_hidden() {
        let server = Proxy::alone();
        server.answer(|seen| Answer::Say(401, format!("{} has expired", &seen.authorization["Bearer ".len()..])));
        let workspace = server.workspace();
        workspace.bootstrap("");
        let issuing = format!(r#"printf '{{"status":{{"token":"{TOKEN}"}}}}'"#);
        let plugin = |name: &str, script: &str| {
            let arguments = [workspace.folder.write(name, script)];
            let exec = json!({ "api_version": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments, "env": { "VAULT_LOGIN": OLD } });
            json!({ "host": server.url, "exec": exec })
        };
        for settings in [
            json!({ "host": server.url, "token": TOKEN }),
            plugin("issues", &issuing),
            plugin("quotes-its-own", &format!("{issuing}; echo '{TOKEN} has expired' >&2; exit 1")),
            plugin("quotes-ours", "echo \"$VAULT_LOGIN has expired\" >&2; exit 1"),
        ] {
            workspace.set_provider(&format!("kubernetes = {settings}"));
            workspace.run(&IMPORT).fails(&["(hidden) has expired"]).never_says(&[TOKEN, OLD]);
        }
    }

    fn a_files_content_in_place_of_its_path_is_not_printed() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        workspace.bootstrap("").folder.write("variables.tf", "variable \"path\" { sensitive = true }");
        workspace.set_provider("kubernetes = { config_path = var.path }");
        let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{TOKEN}\n-----END OPENSSH PRIVATE KEY-----\n");
        for content in [key, format!("users:\n- user:\n    token: {TOKEN}\n"), TOKEN.to_owned(), TOKEN.repeat(400)] {
            workspace.set_variable("TF_VAR_path", &content);
            workspace.run(&IMPORT).fails(&["config_path", "not shown"]).never_says(&[TOKEN]);
        }
        for field in ["tokenFile", "client-key"] {
            let users = json!({ "users": [{ "name": "u", "user": { field: TOKEN } }] });
            let settings = json!({ "config_path": workspace.folder.write("kubeconfig", users.to_string()), "host": server.url, "config_context_auth_info": "u" });
            workspace.set_provider(&format!("kubernetes = {settings}"));
            workspace.run(&IMPORT).fails(&["not shown"]).never_says(&[TOKEN]);
        }
    }

    fn a_token_in_a_url_draws_a_warning() {
        let workspace = Proxy::alone().workspace();
        let validate = |url: String| workspace.bootstrap(&sync(json!({ "url": url }))).run(&["validate"]).succeeds();
        for url in [format!("https://{TOKEN}@git.example/fleet"), format!("https://git.example/fleet?private_token={TOKEN}")] {
            validate(url).says(&["A URL seems to hold a credential", "sync.url"]).never_says(&[TOKEN]);
        }
        validate("https://platform@git.example/fleet".into()).never_says(&["Warning"]);
    }
}
