//! Identities, and the list resource.

use acceptance::{Cluster, Workspace, process::free_port, tools};
use serde_json::json;

use crate::deploy_key::KNOWN_HOSTS;

/// A generated configuration names no source, and so would use Flux's release page.
pub fn with_local_releases(generated: &str) -> String {
    let source = format!("manifests_source = {:?}", tools::releases());
    let lines = generated.lines().map(|line| if line.contains("manifests_source") { source.as_str() } else { line });
    lines.collect::<Vec<_>>().join("\n") + "\n"
}

case! {
    #[needs(releases)]
    fn a_query_lists_every_flux_of_a_fleet_and_what_it_writes_applies() {
        let [east, west] = [(); 2].map(|()| Cluster::start());
        east.run("flux", &["install", "--components=source-controller"]);
        west.run("flux", &["install", "--components=source-controller", "--namespace=gitops"]);
        let pods = [&east, &west].map(Cluster::controller_pods);
        let at = |cluster: &Cluster| json!({ "config_path": cluster.kubeconfig });
        let down = json!({ "host": format!("https://127.0.0.1:{}", free_port()), "token": "never-sent" });
        let clusters = json!({ "east": at(&east), "west": at(&west), "down": down });
        let workspace = Workspace::with_provider("terraform", &format!("kubernetes = {}\nclusters = {clusters}", at(&east)));
        let query = |config: &str, options: &[&str]| {
            workspace.folder.write("all.tfquery.hcl", format!("list \"flux_bootstrap\" \"all\" {{\nprovider = flux\n{config}\n}}\n"));
            workspace.run(&[&["query"], options].concat())
        };
        query("config { clusters = [\"west\"] }", &[]).succeeds().says(&["west/gitops"]).never_says(&["east"]);
        query("config { clusters = [\"north\"] }", &[]).fails(&["Unknown cluster"]);
        query("", &["-generate-config-out=generated.tf"]).succeeds().says(&["east/flux-system", "west/gitops", "The cluster down is left out"]);

        workspace.folder.write("generated.tf", with_local_releases(&workspace.folder.read("generated.tf")));
        workspace.apply().says(&["2 imported, 0 added, 2 changed, 0 destroyed"]);
        workspace.assert_settled();
        assert_eq!([&east, &west].map(Cluster::controller_pods), pods);
        let identities: Vec<_> = workspace.instances().iter().map(|it| it["identity"].clone()).collect();
        assert_eq!(identities, [json!({ "cluster": "east", "namespace": "flux-system" }), json!({ "cluster": "west", "namespace": "gitops" })]);
    }

    fn a_key_keeps_its_identity_and_is_imported_by_it() {
        let cluster = Cluster::start();
        let workspace = Workspace::under("terraform", &cluster);
        let key = format!("resource \"flux_deploy_key\" \"this\" {{\nname = \"fleet\"\nknown_hosts = {KNOWN_HOSTS:?}\n}}\n");
        workspace.write(&key).apply();
        let identity = json!({ "cluster": null, "namespace": "flux-system", "name": "fleet" });
        let public_key = workspace.attribute("public_key");
        assert_eq!(workspace.instances()[0]["identity"], identity);

        workspace.lose_state();
        let import = |name: &str| format!("import {{\nto = flux_deploy_key.this\nidentity = {{ namespace = \"flux-system\", name = {name:?} }}\n}}\n{key}");
        workspace.write(&import("flux-system/fleet")).plan().fails(&["name: it is empty or has a slash"]);
        workspace.write(&import("fleet")).apply().says(&["1 imported"]);
        assert_eq!((&workspace.instances()[0]["identity"], workspace.attribute("public_key")), (&identity, public_key));
    }
}
