//! Moving between releases of Flux.

use acceptance::{Cluster, Workspace, eventually, fixtures::flux_object, proxy::Proxy, tools};
use serde_json::json;

fn at(version: &str) -> String {
    format!(
        "version = {version:?}\ncomponents_extra = [\"image-reflector-controller\", \"image-automation-controller\"]"
    )
}

case! {
    #[needs(releases)]
    fn a_version_that_flux_is_still_given_stops_the_upgrade_in_the_plan() {
        let cluster = Cluster::start();
        let (api, workspace) = (&cluster.api, Workspace::on(&cluster));
        let in_version = |kind: &str, name: &str, version: &str| {
            let mut object = flux_object(kind, "flux-system", name);
            let group = match kind { "Kustomization" => "kustomize", "HelmRelease" => "helm", _ => "source" };
            object["apiVersion"] = format!("{group}.toolkit.fluxcd.io/{version}").into();
            object["spec"]["suspend"] = true.into();
            object
        };
        let configure = |flux: &str, version: &str| {
            let own = in_version("HelmRepository", "own", version).to_string();
            workspace.release(&format!("version = {flux:?}\nmanifests = [{own:?}]"))
        };
        configure("2.7.5", "v1beta2").apply();
        cluster.deploy_workload("flux-system");
        let commit = |kustomization: &str, release: &str| {
            cluster.world.commit("./flux-system/app", vec![in_version("Kustomization", "child", kustomization), in_version("HelmRelease", "chart", release)]);
            eventually("Flux has applied it", || api.object("Kustomization/flux-system/app")["status"]["inventory"].to_string().contains(&format!("{release:?}")));
        };
        commit("v1beta2", "v2beta2");
        let mut of_chart = in_version("GitRepository", "of-chart", "v1beta2");
        of_chart["metadata"]["labels"] = json!({ "helm.toolkit.fluxcd.io/name": "chart", "helm.toolkit.fluxcd.io/namespace": "flux-system" });
        api.try_apply(&of_chart, "helm-controller").unwrap();
        configure("2.8.8", "v1beta2").plan().fails(&[
            "no longer serves a version that Flux is still given",
            "Kustomization/flux-system/child as v1beta2, from Kustomization/flux-system/app",
            "HelmRelease/flux-system/chart as v2beta2, from Kustomization/flux-system/app",
            "HelmRepository/flux-system/own as v1beta2, from manifests[0]",
            "flux migrate",
        ]);

        commit("v1", "v2");
        configure("2.8.8", "v1").apply().says(&["GitRepository/flux-system/of-chart as v1beta2, from HelmRelease/flux-system/chart"]);
    }

    #[needs(releases)]
    fn a_release_that_is_newer_than_the_provider_gets_a_warning() {
        let workspace = Workspace::with_provider("tofu", "");
        let archive = std::fs::read(format!("{}/download/v2.8.8/manifests.tar.gz", tools::releases())).unwrap();
        for version in ["v2.9.0", "v2.10.0"] {
            workspace.folder.write(&format!("mirror/download/{version}/manifests.tar.gz"), &archive);
            let checksums = format!("mirror/download/{version}/flux_{}_checksums.txt", &version[1..]);
            workspace.folder.write(&checksums, format!("{}  manifests.tar.gz\n", tools::sha256(&archive)));
            let listing = "data \"flux_release\" \"this\" {\nmanifests_source = \"mirror\"\n}\n";
            let export = std::fs::read_to_string(&*tools::EXPORT).unwrap().replace("v2.8.8", version);
            let rendered = workspace.folder.write("rendered.yaml", export);
            let plans = [workspace.write(listing).plan(), workspace.bootstrap_from(&rendered, "").plan()];
            assert_eq!(plans.map(|plan| plan.succeeds().has("does not know Flux 2.")), [version == "v2.10.0"; 2]);
        }
    }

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
