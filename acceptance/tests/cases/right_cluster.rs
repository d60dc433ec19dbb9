//! A record names its cluster until an install on another one has passed its checks.

use acceptance::{Cluster, Workspace, fixtures::object, proxy::Proxy};
use serde_json::json;

use crate::{
    adoption::install_with_kubectl,
    deploy_key::{KNOWN_HOSTS, key},
    stored_state::{edit_state, private},
    wait::exporting,
};

/// Two clusters, and a workspace whose kubeconfig is the first one's until it is pointed elsewhere.
fn two_clusters() -> ([Cluster; 2], Workspace) {
    let clusters = [(); 2].map(|()| Cluster::start());
    let workspace = Workspace::with_provider("tofu", "kubernetes = { config_path = \"kubeconfig\" }");
    workspace.folder.write("kubeconfig", clusters[0].kubeconfig_text());
    (clusters, workspace)
}

/// Gives a proxy that sees every request to that cluster from now on.
fn point_at(workspace: &Workspace, cluster: &Cluster) -> Proxy {
    let proxy = Proxy::before(cluster);
    workspace.folder.write("kubeconfig", cluster.kubeconfig_text().replace(&cluster.api.server, &proxy.url));
    proxy
}

case! {
    fn a_refused_apply_leaves_the_record_and_the_other_cluster_whole() {
        let ([a, b], workspace) = two_clusters();
        workspace.bootstrap("").apply();
        install_with_kubectl(&b);
        let state = workspace.folder.read("terraform.tfstate");
        workspace.bootstrap("wait = \"none\"").run(&["plan", "-out=saved"]).succeeds();

        let to_b = point_at(&workspace, &b);
        for command in [&["apply", "saved"][..], &["apply", "-auto-approve"]] {
            workspace.run(command).fails(&["Flux is already installed"]);
            assert_eq!(private(&workspace.instances()[0])["cluster"], a.api.meta("Namespace/kube-system", "uid"));
        }
        let refused = workspace.folder.read("terraform.tfstate");
        workspace.destroy().says(&["Flux was left in place"]);

        // With no private part, only our mark could show that this Flux is ours.
        workspace.folder.write("terraform.tfstate", state);
        edit_state(&workspace, |instance| instance["private"] = json!(null));
        workspace.run(&["destroy", "-auto-approve", "-refresh=false"]).succeeds().says(&["Flux was left in place"]);
        assert_eq!(to_b.take_changes(), Vec::<String>::new());

        let _to_a = point_at(&workspace, &a);
        workspace.bootstrap("").folder.write("terraform.tfstate", refused);
        workspace.assert_settled();
        workspace.destroy();
        a.assert_no_flux();
    }

    fn a_key_and_an_export_are_not_written_to_another_cluster() {
        let ([a, b], workspace) = two_clusters();
        let (secret, source) = ("Secret/default/key", "ConfigMap/default/source");
        a.api.apply(&object(source, json!({ "data": { "host": "of-a" } })));
        let keyed = key(&format!("namespace = \"default\"\nname = \"key\"\nknown_hosts = {KNOWN_HOSTS:?}"));
        workspace.write(&(keyed.clone() + &exporting("this", "source", "target"))).apply();
        workspace.run(&["state", "rm", "flux_deploy_key.this"]).succeeds();
        workspace.run(&["import", "flux_deploy_key.this", "default/key"]).succeeds();
        workspace.write(&(keyed + &exporting("this", "source", "moved"))).run(&["plan", "-out=saved"]).succeeds();

        b.api.apply(&object(secret, json!({ "stringData": { "identity": "theirs" } })));
        let to_b = point_at(&workspace, &b);
        workspace.run(&["apply", "saved"]).fails(&[&format!("{secret} already exists"), "values of another cluster"]);
        workspace.run(&["apply", "-auto-approve", "-refresh-only"]).succeeds().says(&["This is another cluster"]);
        assert_eq!((workspace.instances().len(), to_b.take_changes()), (2, Vec::new()));

        let (_to_a, identity) = (point_at(&workspace, &a), a.api.object(secret)["data"]["identity"].take());
        workspace.apply();
        assert_eq!(a.api.object(secret)["data"]["identity"], identity);
        assert_eq!(a.api.object("ConfigMap/default/moved")["data"]["host"], "of-a");
    }
}
