//! Moving between releases of Flux.

use acceptance::{Cluster, Workspace, proxy::Proxy, tools};
use serde_json::json;

fn at(version: &str) -> String {
    format!(
        "version = {version:?}\ncomponents_extra = [\"image-reflector-controller\", \"image-automation-controller\"]"
    )
}

case! {
    #[needs(releases)]
    fn release_by_release_every_uid_survives() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.release(&at(tools::VERSIONS[0])).apply();
        let keys = [vec![cluster.deploy_workload("flux-system")], cluster.make_every_kind("flux-system"), cluster.flux_keys()].concat();
        let uids = cluster.api.metas(&keys, "uid");
        for version in &tools::VERSIONS[1..] {
            workspace.release(&at(version)).apply();
            assert_eq!(cluster.api.metas(&keys, "uid"), uids, "{version}");
        }
        workspace.assert_settled();
        // An apply fails on an object that still has a manager of a version which is gone.
        assert_eq!(cluster.make_every_kind("flux-system").len(), 14);
        cluster.assert_nothing_pruned();
    }

    #[needs(releases)]
    fn a_jump_or_a_downgrade_that_cannot_work_changes_nothing() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.release("version = \"2.4.0\"").apply();
        cluster.deploy_workload("flux-system");
        proxy.take();
        workspace.release("version = \"2.8.8\"").plan().fails(&["OCIRepository is stored as v1beta2", "Upgrade to Flux 2.7 first"]);
        workspace.release("version = \"2.2.3\"").try_apply().fails(&["downgrade is not safe", "HelmRelease is stored as v2,"]);
        assert_eq!(proxy.take_changes(), Vec::<String>::new());

        workspace.release("version = \"2.7.5\"").apply();
        let kustomization = "Kustomization/flux-system/app";
        cluster.api.patch(kustomization, json!({ "spec": { "ignoreMissingComponents": true } }));
        workspace.release("version = \"2.6.4\"").try_apply().fails(&[&format!("{kustomization} sets spec.ignoreMissingComponents")]);
        cluster.api.patch(kustomization, json!({ "spec": { "ignoreMissingComponents": null } }));
        workspace.apply();
        cluster.assert_nothing_pruned();
    }
}
