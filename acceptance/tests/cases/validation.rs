//! What Git or Kubernetes would refuse half way through an apply is refused at validate.

use acceptance::{Cluster, Workspace, fixtures::object, key_of};
use reqwest::Method;
use serde_json::{Value, json};

use crate::install::manifests;

fn resource(kind: &str, body: &str) -> String {
    format!("resource {kind:?} \"this\" {{\n{body}\n}}\n")
}

/// Gives objects with whether Kubernetes takes them.
fn objects() -> Vec<(Value, bool)> {
    let core = |key: &str, mut body: Value| {
        body["apiVersion"] = "v1".into();
        object(key, body)
    };
    let map = |body: Value| core("ConfigMap/default/a", body);
    let secret = |kind: &str, data: Value| core("Secret/default/a", json!({ "type": kind, "stringData": data }));
    let service = |name: &str| core(&format!("Service/default/{name}"), json!({ "spec": { "clusterIP": "None" } }));
    vec![
        (core("ConfigMap/default/a.b", json!({})), true),
        (core("ConfigMap/default/Notes", json!({})), false),
        (core("ConfigMap/Default/a", json!({})), false),
        (object("ClusterRole/Team:Reader", json!({ "apiVersion": "rbac.authorization.k8s.io/v1" })), true),
        (service(&"a".repeat(63)), true),
        (service(&"a".repeat(64)), false),
        (service("a.b"), false),
        (map(json!({ "data": { ".a_B-1": "" } })), true),
        (map(json!({ "data": { "..a": "" } })), false),
        (map(json!({ "data": { "a": "x".repeat(1 << 20) } })), true),
        (map(json!({ "data": { "a": "x".repeat((1 << 20) + 1) } })), false),
        (
            map(json!({ "metadata": { "labels": { "a.example/B": "" }, "annotations": { "A.example/b": "c d" } } })),
            true,
        ),
        (map(json!({ "metadata": { "labels": { "a": "b c" } } })), false),
        (map(json!({ "metadata": { "labels": { "A.example/b": "c" } } })), false),
        (map(json!({ "metadata": { "annotations": { "a/b/c": "d" } } })), false),
        (secret("Opaque", json!({ "a": "x".repeat(1 << 20) })), true),
        (secret("kubernetes.io/tls", json!({ "tls.crt": "", "tls.key": "" })), true),
        (secret("kubernetes.io/tls", json!({ "tls.crt": "" })), false),
        (secret("kubernetes.io/dockerconfigjson", json!({ ".dockerconfigjson": "{}" })), true),
        (secret("kubernetes.io/dockerconfigjson", json!({ ".dockerconfigjson": "user:password" })), false),
    ]
}

case! {
    fn an_author_or_a_name_that_git_would_refuse_fails_validation() {
        let workspace = Workspace::with_provider("tofu", "");
        let validate = |name: &str, value: &str, body: &str| {
            workspace.set_provider(&format!("git = {}", json!({ "url": "https://git.example/fleet", name: value })));
            workspace.write(&resource("flux_bootstrap_git", body)).run(&["validate"])
        };
        for (name, value) in [
            ("author_name", "Flux\nBot"),
            ("author_name", "Flux <a@b>"),
            ("author_name", " . "),
            ("author_email", "<a@b>"),
            ("commit_message_appendix", "a\0b"),
            ("branch", "HEAD"),
            ("branch", &"b".repeat(251)),
        ] {
            validate(name, value, "").fails(&[&format!("Invalid git.{name}")]);
        }
        for path in ["eu/GIT~1", ".git./eu", ".gitmodules", &"p".repeat(256)] {
            validate("branch", "main", &format!("path = {path:?}")).fails(&["Invalid path"]);
        }
        validate("author_name", "Zoë O'Neil (CI)\n", "path = \".github/eu\"").succeeds();
    }

    fn an_argument_that_kubernetes_would_refuse_fails_validation() {
        let workspace = Workspace::with_provider("tofu", "");
        workspace.folder.write("variables.tf", "variable \"unknown\" { ephemeral = true }");
        let shard = |length: usize, more: &str| format!("profile = {{ shards = [{:?}] }}\n{more}", "s".repeat(length));
        let export = "object = { api_version = \"v1\", kind = \"Node\", name = \"a\" }\nexport_to = { kind = \"Secret\", namespace = \"a\", name = \"a\" }";
        for (kind, body, phrase) in [
            ("flux_bootstrap", "secrets_wo = { a = { data = { \"a b\" = var.unknown } } }", "cannot have the key \"a b\""),
            ("flux_bootstrap", "secrets_wo = { a = { type = \"kubernetes.io/tls\", data = { a = \"b\" } } }", "needs the keys tls.crt"),
            ("flux_bootstrap", "secrets_wo = { terraform-provider-flux-inventory = { data = {} } }", "the provider's own"),
            ("flux_bootstrap", "toleration_keys = [\"dedicated=flux:NoSchedule\"]", "is not a taint's key"),
            ("flux_bootstrap", "registry = \"mirror.example/flux\\n\"", "Invalid registry"),
            ("flux_bootstrap", "sync = { url = \"https://git.example/a\", branch = \"a b\" }", "Invalid sync.branch"),
            ("flux_bootstrap", &shard(43, ""), "longer than 63"),
            ("flux_bootstrap", &shard(36, "components_extra = [\"image-automation-controller\"]"), "longer than 63"),
            ("flux_bootstrap_git", "image_pull_secret = \"flux-system\"\nregistry_credentials = \"a:b\"", "has the same name"),
            ("flux_bootstrap_git", "interval = \"500ms\"", "less than a second"),
            ("flux_wait", &format!("{export}\nfields = {{ \"..\" = \".a\" }}"), "cannot be a key"),
        ] {
            workspace.write(&resource(kind, body)).run(&["validate"]).fails(&[phrase]);
        }
        let typed = "secrets_wo = { a = { type = \"kubernetes.io/tls\", data = { \"tls.crt\" = \"a\", \"tls.key\" = var.unknown } } }";
        workspace.write(&resource("flux_bootstrap", &shard(42, typed))).run(&["validate"]).succeeds();
    }

    fn validate_refuses_an_object_if_and_only_if_the_api_server_does() {
        let (cluster, workspace) = (Cluster::start(), Workspace::with_provider("tofu", ""));
        for (object, is_valid) in objects() {
            let body = Some(("application/apply-patch+yaml", &object));
            let applied = cluster.api.on(Method::PATCH, &key_of(&object), "?fieldManager=test&dryRun=All", body);
            let validated = workspace.write(&resource("flux_bootstrap", &manifests(&[&object.to_string()]))).run(&["validate"]);
            assert_eq!([applied.is_ok(), validated.code == Some(0)], [is_valid; 2], "{:.300}", object.to_string());
        }
    }
}
