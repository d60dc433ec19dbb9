//! The `sync` argument, read back from a source and its Kustomization.

use crate::{
    flux::sync::ROOT_INTERVAL,
    manifest::{Object, array, text},
    mask,
    terraform::Value,
};

pub(super) fn describe(source: &Object, root: &Object) -> Value {
    let (spec, applied) = (&source["spec"], &root["spec"]);
    let scheme = if spec["insecure"] == true { "http" } else { "https" };
    let address = spec["url"].as_str().unwrap_or(text(&spec["endpoint"]));
    let url = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
    let mut sync = Value::map([
        ("url", Some(without_password(&url).as_str())),
        ("bucket", spec["bucketName"].as_str()),
        ("path", applied["path"].as_str()),
        ("name", Some(root.name()).filter(|name| *name != root.namespace())),
        ("interval", spec["interval"].as_str().filter(|interval| *interval != "1m0s")),
        ("provider", spec["provider"].as_str().filter(|provider| *provider != "generic")),
        ("existing_secret", spec["secretRef"]["name"].as_str()),
        ("ignore", spec["ignore"].as_str()),
        ("proxy_secret", spec["proxySecretRef"]["name"].as_str()),
        ("region", spec["region"].as_str()),
        ("timeout", spec["timeout"].as_str().filter(|timeout| *timeout != "60s")),
        ("decryption_secret", applied["decryption"]["secretRef"]["name"].as_str()),
    ]);
    // These are in Flux's order of precedence.
    let references = ["digest", "commit", "name", "semver", "tag", "branch"];
    if let Some(field) = references.into_iter().find(|field| spec["ref"][field].is_string()) {
        sync.set(if field == "name" { "ref" } else { field }, text(&spec["ref"][field]));
    }
    let folders = array(&spec["sparseCheckout"]);
    sync.set("sparse_checkout", (!folders.is_empty()).then(|| Value::list(folders.iter().map(text))));
    // A bucket's scheme already says so.
    sync.set("insecure", (spec["insecure"] == true && spec["url"].is_string()).then_some(true));
    sync.set("verify", spec.get("verify").map(describe_verification));
    sync.set("kustomization", describe_runs(applied));
    sync.set("prune", (applied["prune"] == false).then_some(false));
    sync.set("recurse_submodules", (spec["recurseSubmodules"] == true).then_some(true));
    let substitutions = applied["postBuild"]["substitute"].as_object();
    sync.set(
        "substitutions",
        substitutions.map(|all| Value::map(all.iter().map(|(name, value)| (name.as_str(), text(value))))),
    );
    sync
}

fn describe_runs(spec: &serde_json::Value) -> Option<Value> {
    let mut runs = Value::map([
        ("interval", spec["interval"].as_str().filter(|interval| *interval != ROOT_INTERVAL)),
        ("retry_interval", spec["retryInterval"].as_str()),
        ("timeout", spec["timeout"].as_str()),
    ]);
    runs.set("wait", (spec["wait"] == true).then_some(true));
    let is_tuned = runs.entries_but(&[]).any(|(_, value)| !value.is_null());
    is_tuned.then_some(runs)
}

fn describe_verification(verify: &serde_json::Value) -> Value {
    Value::map([
        ("provider", verify["provider"].as_str().filter(|provider| *provider != "cosign")),
        ("secret", verify["secretRef"]["name"].as_str()),
        ("mode", verify["mode"].as_str().filter(|mode| *mode != "HEAD")),
    ])
}

fn without_password(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return String::new() };
    if url.query_pairs().any(|(name, _)| mask::names_a_secret(&name)) {
        url.set_query(None);
    }
    // Over HTTP a token may stand where the user does.
    let user = if url.scheme() == "ssh" { url.username().to_owned() } else { String::new() };
    url.set_password(None).and(url.set_username(&user)).map_or_else(|()| String::new(), |()| url.into())
}
