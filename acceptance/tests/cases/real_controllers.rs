//! With the real source-, kustomize- and helm-controller, and a real Git server. Opt-in.

use std::process::Command;

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{deployment, object},
    forge::{Forge, PASSWORD, USER, forge_tool},
    process::output,
    text,
    tools::command,
};
use serde_json::json;

use crate::{deploy_key::key, render::as_kubectl_reads, secrets::value, sync::sync};

const WORKLOAD: &str = "Deployment/default/web";

/// The last is the repository's HTTPS URL.
pub fn start() -> (Cluster, Forge, Workspace, String) {
    let cluster = Cluster::start();
    cluster.world.run_real_controllers();
    let (forge, workspace) = (Forge::start(Some(&cluster)), Workspace::on(&cluster));
    let url = forge.make_repository();
    forge.commit("apps/web.yaml", &deployment("default", "web"));
    (cluster, forge, workspace, url)
}

pub fn over_https(cluster: &Cluster, url: &str, password: &str) -> String {
    let credentials = json!({ "username": USER, "password": password });
    sync(
        json!({ "url": url, "path": "apps", "interval": "2s", "ca_certificate": cluster.ca, "credentials_wo": credentials, "substitutions": { "region": "eu" } }),
    )
}

case! {
    #[needs(controllers)]
    fn a_commit_arrives_over_https_and_destroy_leaves_the_workload() {
        let (cluster, forge, workspace, url) = start();
        workspace.bootstrap(&over_https(&cluster, &url, PASSWORD)).apply();
        let uid = cluster.api.meta(WORKLOAD, "uid");
        forge.commit("apps/map.yaml", &object("ConfigMap/default/map", json!({ "apiVersion": "v1", "data": { "region": "${region}" } })));
        eventually("the commit arrives", || cluster.api.get("ConfigMap/default/map").is_some_and(|it| it["data"]["region"] == "eu"));
        workspace.assert_settled();

        workspace.bootstrap(&(over_https(&cluster, &url, "not-the-password") + "timeouts = { update = \"10s\" }"));
        workspace.try_apply().fails(&["GitRepository/flux-system/flux-system", "authentication required"]);
        workspace.bootstrap("").apply();
        workspace.bootstrap(&over_https(&cluster, &url, PASSWORD)).apply();
        cluster.world.pods_stop_after(std::time::Duration::from_secs(2));
        workspace.destroy();
        cluster.assert_no_flux();
        assert_eq!(cluster.api.meta(WORKLOAD, "uid"), uid);
    }

    #[needs(controllers)]
    fn drain_removes_a_dependent_before_its_operator() {
        let (cluster, forge, workspace, url) = start();
        for (path, objects) in crate::on_destroy::layered_repository() {
            objects.iter().enumerate().for_each(|(number, object)| forge.commit(&format!("{}/{number}.yaml", &path[2..]), object));
        }
        workspace.bootstrap(&(over_https(&cluster, &url, PASSWORD) + "on_destroy = \"drain\"")).apply();
        crate::on_destroy::drains_in_order(&cluster, &workspace);
        assert!(!cluster.api.has(WORKLOAD));
    }

    #[needs(controllers, releases)]
    fn a_flux_that_manages_itself_from_our_commit_shows_no_drift() {
        let (cluster, _forge, workspace, url) = start();
        let git = json!({ "url": url, "http": { "username": USER, "password": PASSWORD, "certificate_authority": cluster.ca } });
        workspace.set_provider(&crate::git::provider(&cluster, &git));
        workspace.write(&crate::git::resource("path = \"apps\"\nversion = \"v2.8.8\"")).apply();
        let uid = cluster.api.meta(WORKLOAD, "uid");
        workspace.assert_settled();
        workspace.write(&crate::git::resource("path = \"apps\"\nversion = \"v2.9.4\"")).apply();
        workspace.assert_settled();
        workspace.destroy();
        cluster.assert_no_flux();
        assert_eq!(cluster.api.meta(WORKLOAD, "uid"), uid);
    }

    #[needs(controllers)]
    fn a_commit_arrives_over_ssh() {
        let (cluster, forge, workspace, _) = start();
        workspace.folder.write("key.tf", key(&format!("name = \"deploy\"\nscan_host = {:?}", forge.ssh)));
        workspace.apply();
        forge.add_deploy_key(text(&workspace.attribute("public_key")));
        let url = format!("ssh://git@{}/{USER}/fleet.git", forge.ssh);
        workspace.bootstrap(&sync(json!({ "url": url, "path": "apps", "existing_secret": "deploy" }))).apply();
        let uid = cluster.api.meta(WORKLOAD, "uid");

        // The same key once more, now encrypted and write-only; and the Secret that the CLI would make of it.
        let file = workspace.folder.write("identity", value(&cluster, "Secret/flux-system/deploy", "identity"));
        output(Command::new("chmod").args(["600", &file]));
        output(Command::new(forge_tool("ssh-keygen")).args(["-p", "-N", "passphrase", "-f", &file]));
        let exported = output(command("flux").args(["create", "secret", "git", "own", "--export", "--password=passphrase", "--url", &url, "--private-key-file", &file]));
        let theirs = as_kubectl_reads(&exported)["Secret/flux-system/own"]["stringData"].clone();
        let credentials = json!({ "ssh_private_key": workspace.folder.read("identity"), "ssh_passphrase": "passphrase" });
        workspace.bootstrap(&sync(json!({ "url": url, "path": "apps", "known_hosts": theirs["known_hosts"], "credentials_wo": credentials }))).apply();
        for (key, expected) in theirs.as_object().unwrap() {
            assert_eq!(value(&cluster, "Secret/flux-system/flux-system", key), *expected, "{key}");
        }
        workspace.destroy();
        assert_eq!(cluster.api.meta(WORKLOAD, "uid"), uid);
    }

    #[needs(controllers, releases)]
    fn an_override_with_a_shard_and_a_lockdown_comes_and_goes_with_no_drift() {
        let (cluster, forge, workspace, url) = start();
        let git = json!({ "url": url, "http": { "username": USER, "password": PASSWORD, "certificate_authority": cluster.ca } });
        workspace.set_provider(&crate::git::provider(&cluster, &git));
        forge.commit("eu/flux-system/shard/kustomization.yaml", &crate::guides::shard_folder());
        let with_override = format!("path = \"eu\"\nkustomization_override = {:?}", crate::guides::sharding_and_tenancy().to_string());
        workspace.write(&crate::git::resource(&with_override)).apply();
        assert_eq!(cluster.api.object("Deployment/flux-system/helm-controller-one")["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"], "flux-system");
        workspace.assert_settled();
        workspace.write(&crate::git::resource("path = \"eu\"")).apply();
        assert!(cluster.api.object(crate::sync::ROOT)["spec"]["serviceAccountName"].is_null());
        assert!(!cluster.api.has("Deployment/flux-system/helm-controller-one"));
        workspace.assert_settled();
        workspace.destroy();
        cluster.assert_no_flux();
    }
}
