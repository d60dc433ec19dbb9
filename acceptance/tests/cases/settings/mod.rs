//! The settings of a production install.

mod effects;
mod real;
mod refusals;
mod tenants;

use acceptance::{
    Cluster, Workspace,
    tools::{self, VERSIONS},
};
use serde_json::{Value, json};

use crate::sync::URL;

const ROLE: &str = "arn:aws:iam::111122223333:role/flux";
const OCI: &str = "oci://registry.example/fleet";

/// Gives the body of a resource with these arguments.
pub fn hcl(arguments: &Value) -> String {
    arguments.as_object().unwrap().iter().map(|(name, value)| format!("{name} = {value}\n")).collect()
}

pub fn merged(mut base: Value, more: &Value) -> Value {
    for (name, value) in more.as_object().unwrap() {
        let is_nested = base[name].is_object() && value.is_object();
        base[name] = if is_nested { merged(base[name].take(), value) } else { value.clone() };
    }
    base
}

fn digest() -> String {
    format!("sha256:{}", "ab".repeat(32))
}

/// Gives the settings that go with one kind of source, each with the first minor release that has it.
fn settings(source: &str) -> Vec<(u64, Value)> {
    let secrets = json!({ "keys": { "data": { "a.asc": "public" } }, "proxy": { "data": { "address": "http://proxy.example" } } });
    let mut all =
        vec![(0, json!({ "secrets_wo": secrets, "sync": { "path": "./eu", "ignore": "*.md\n", "timeout": "90s" } }))];
    all.extend(match source {
        "git" => vec![
            (0, json!({ "sync": { "url": URL, "ref": "refs/tags/v1" } })),
            (1, json!({ "sync": { "verify": { "secret": "keys", "mode": "TagAndHEAD" }, "proxy_secret": "proxy" } })),
            (6, json!({ "sync": { "sparse_checkout": ["eu", "apps/web"] } })),
            (7, json!({ "variables": { "region": "eu", "empty": "" } })),
            (0, json!({ "common_metadata": { "labels": { "example.com/team": "a" }, "annotations": { "note": "yes: no" } } })),
            (0, json!({ "image_digests": { "source-controller": digest() } })),
            (0, json!({ "profile": { "shards": ["one"], "multitenant": true, "tenant_service_account": "tenant" } })),
            (0, json!({ "profile": { "storage": { "class": "fast", "size": "10Gi" } } })),
            (7, json!({ "profile": { "workload_identity": { "provider": "aws", "identity": ROLE } } })),
            (0, json!({ "profile": { "proxy": { "https": "http://proxy.example:3128", "no_proxy": [".corp", "$(HOME)"] } } })),
            (0, json!({ "profile": { "feature_gates": { "CacheSecretsAndConfigMaps": true } } })),
            (6, json!({ "profile": { "feature_gates": { "DisableChartDigestTracking": false } } })),
        ],
        "oci" => vec![
            (0, json!({ "sync": { "url": OCI, "insecure": true, "timeout": "1h", "verify": { "secret": "keys" } } })),
            (3, json!({ "sync": { "verify": { "provider": "notation", "secret": "keys" } } })),
            (4, json!({ "sync": { "proxy_secret": "proxy" } })),
        ],
        _ => vec![
            (0, json!({ "sync": { "url": "store.example", "bucket": "b", "region": "eu-west-1", "insecure": true } })),
            (4, json!({ "sync": { "proxy_secret": "proxy" } })),
        ],
    });
    all
}

fn try_each_setting_on(version: &str, sources: &[&str]) {
    let cluster = Cluster::start();
    cluster.world.run_no_controllers();
    let (workspace, minor) = (Workspace::on(&cluster), version.split('.').nth(1).unwrap().parse::<u64>().unwrap());
    for source in sources {
        let (had, lacked): (Vec<_>, Vec<_>) = settings(source).into_iter().partition(|(first, _)| *first <= minor);
        let base = json!({ "version": version, "wait": "controllers" });
        let all = had.iter().fold(base, |all, (_, setting)| merged(all, setting));
        workspace.release(&hcl(&all)).apply();
        workspace.assert_settled();
        for (first, setting) in lacked {
            let needs = format!("it needs Flux 2.{first} or later, but version is {version}");
            // An older release has the identity, but cannot keep it from the tenants that these settings have too.
            let needs = if setting["profile"]["workload_identity"].is_object() { "before 2.7" } else { &needs };
            workspace.release(&hcl(&merged(all.clone(), &setting))).plan().fails(&[needs]);
        }
    }
}

case! {
    #[needs(releases)]
    fn each_is_accepted_or_refused_by_the_oldest_release() {
        try_each_setting_on(VERSIONS[0], &["git"]);
    }

    #[needs(long_run, releases)]
    fn each_is_accepted_or_refused_by_every_release_with_every_source() {
        VERSIONS.into_iter().for_each(|version| try_each_setting_on(version, &["git", "oci", "bucket"]));
    }

    #[needs(releases)]
    fn a_release_that_is_known_only_at_the_apply_is_checked_before_any_write() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let archive = format!("{}/download/v2.4.0/manifests.tar.gz", tools::releases());
        workspace.folder.write("later.tf", format!("resource \"terraform_data\" \"later\" {{ input = {archive:?} }}"));
        workspace.bootstrap_from("${terraform_data.later.output}", "variables = { a = 1 }").try_apply().fails(&["variables: it needs Flux 2.7"]);
        assert!(!cluster.api.has("Namespace/flux-system"));
    }
}
