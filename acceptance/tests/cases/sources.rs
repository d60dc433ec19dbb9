//! Each kind of source, on each release: the real API server takes it with strict validation, or the plan names the
//! release that it needs.

use acceptance::{Cluster, Workspace, tools::VERSIONS};
use serde_json::{Value, json};

use crate::sync::{URL, sync};

/// Each comes with the first minor release that has all its fields.
fn sources(cluster: &Cluster) -> Vec<(u64, Value)> {
    let ((certificate, key), ca) = (cluster.certificate(&[]), &cluster.ca);
    let (oci, store) = ("oci://registry.example/fleet", "https://store.example");
    let mutual = json!({ "tls_certificate": certificate, "tls_key": key });
    let app = |installation: &str| json!({ "github_app": { "id": "1", installation: "2", "private_key": key } });
    vec![
        (
            0,
            json!({ "url": URL, "semver": ">1", "recurse_submodules": true, "ca_certificate": ca, "credentials_wo": { "bearer_token": "t" } }),
        ),
        (0, json!({ "url": oci, "ca_certificate": ca, "credentials_wo": mutual })),
        (0, json!({ "url": oci, "provider": "aws" })),
        (
            0,
            json!({ "url": "http://store.example", "bucket": "b", "credentials_wo": { "access_key": "a", "secret_key": "s" } }),
        ),
        (0, json!({ "url": store, "bucket": "b", "provider": "azure" })),
        (0, json!({ "url": store, "bucket": "b", "provider": "gcp" })),
        (4, json!({ "url": store, "bucket": "b", "ca_certificate": ca })),
        (4, json!({ "url": URL, "provider": "azure" })),
        (5, json!({ "url": URL, "credentials_wo": app("installation_id") })),
        (6, json!({ "url": URL, "credentials_wo": mutual })),
        (8, json!({ "url": URL, "credentials_wo": app("installation_owner") })),
        (9, json!({ "url": URL, "provider": "aws" })),
    ]
}

fn try_each_source_on(version: &str) {
    let cluster = Cluster::start();
    cluster.world.run_no_controllers();
    let (workspace, minor) = (Workspace::on(&cluster), version.split('.').nth(1).unwrap().parse::<u64>().unwrap());
    for (first_minor, source) in sources(&cluster) {
        workspace.release(&format!("version = {version:?}\nwait = \"none\"\n{}", sync(source)));
        if first_minor <= minor {
            workspace.apply();
        } else {
            workspace.plan().fails(&[&format!("2.{first_minor}")]);
        }
    }
}

case! {
    #[needs(long_run, releases)]
    fn each_source_is_accepted_or_refused_by_its_version_on_each_release() {
        VERSIONS.into_iter().for_each(try_each_source_on);
    }
}
