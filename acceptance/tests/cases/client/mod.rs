//! The Kubernetes client: what it takes for gone, what its waits outlast, and the limits on what it reads.

mod absence;
mod gateway;
mod inputs;
mod requests;
mod sign_in;
mod waits;

use acceptance::{Cluster, fixtures::object, proxy::Answer};
use serde_json::json;

pub use gateway::generated;

/// This is what Go's web server sends, and so both many a gateway and the API server for a group that it does not serve.
fn plain_404() -> Answer {
    Answer::Plain(404, "404 page not found\n")
}

/// Makes a ConfigMap in `default` that has what `wait::exporting` waits for.
fn make_source(cluster: &Cluster, name: &str) {
    let body = json!({ "metadata": { "labels": { "role": "source" } }, "data": { "host": name } });
    cluster.api.apply(&object(&format!("ConfigMap/default/{name}"), body));
}

/// Gives the number of watches that the API server has open on a resource, in one namespace or on one name.
fn narrow_watches(cluster: &Cluster, resource: &str) -> usize {
    let metrics = cluster.run("kubectl", &["get", "--raw", "/metrics"]);
    let is_wanted = |line: &&str| {
        line.starts_with("apiserver_longrunning_requests{")
            && line.contains(&format!("resource={resource:?}"))
            && !line.contains("scope=\"cluster\"")
    };
    metrics.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

/// Gives the user `limited` these verbs on the ConfigMaps of `default`, and nothing outside that namespace.
fn grant_on_config_maps(cluster: &Cluster, verbs: &[&str]) -> String {
    let rule = |resource: &str, verbs: &[&str]| json!({ "apiGroups": [""], "resources": [resource], "verbs": verbs });
    let rules = [rule("configmaps", verbs), rule("namespaces", &["get"])];
    cluster.api.apply(&object("Role/default/waiter", json!({ "rules": rules })));
    cluster.run("kubectl", &["create", "rolebinding", "waiter", "--role=waiter", "--user=limited"]);
    format!("kubernetes = {}", json!({ "config_path": cluster.kubeconfig, "token": cluster.limited_token }))
}
