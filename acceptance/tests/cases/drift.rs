//! Plans that are short and true.

use std::fs;

use acceptance::{
    Cluster, Workspace,
    fixtures::{deployment, flux_object},
    proxy::{Answer, Proxy},
    tools,
};
use serde_json::json;

use crate::install::manifests;

const HELM: &str = "Deployment/flux-system/helm-controller";
const SOURCE: &str = "Deployment/flux-system/source-controller";
const POLICY: &str = "NetworkPolicy/flux-system/allow-egress";
const CRD: &str = "CustomResourceDefinition/buckets.source.toolkit.fluxcd.io";

case! {
    fn edits_and_deletions_are_named_and_only_those_are_written() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let quantity = r#"patches = [{ target = { kind = "Deployment" }, patch = "spec: {template: {spec: {containers: [{name: manager, resources: {limits: {cpu: 2.0, memory: 2048Mi}}}]}}}" }]"#;
        workspace.bootstrap(quantity).apply();
        let sidecar = json!({ "kind": "Deployment", "metadata": { "name": "source-controller", "namespace": "flux-system", "labels": { "mesh": "on" } },
            "spec": { "template": { "spec": { "containers": [{ "name": "sidecar", "image": "proxy" }] } } } });
        cluster.api.apply(&sidecar);
        proxy.take();
        workspace.assert_settled();
        assert_eq!(proxy.take_changes(), Vec::<String>::new());

        cluster.run("kubectl", &["set", "image", "-n", "flux-system", "deployment/helm-controller", "manager=other:1"]);
        cluster.api.delete(POLICY);
        cluster.api.patch(CRD, json!({ "metadata": { "labels": { "app.kubernetes.io/version": null } } }));
        let plan = workspace.plan().succeeds().says(&[&format!("\"{HELM}\" = \"drifted\" ->"), &format!("+ \"{POLICY}\""), CRD, "\"other:1\" ->"]);
        plan.never_says(&[SOURCE]);
        workspace.apply();
        assert_eq!(proxy.take_changes().len(), 3);
        assert!(cluster.api.has(POLICY) && cluster.api.object(HELM).to_string().contains("ghcr.io/fluxcd/helm-controller"));
        assert!(cluster.api.object(SOURCE).to_string().contains("sidecar"));
        workspace.assert_settled();
    }

    fn a_field_that_was_put_in_the_place_of_ours_goes() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").apply();
        let before = cluster.api.object(SOURCE)["spec"].take();
        let mut edited = before.clone();
        edited["strategy"] = json!({ "type": "RollingUpdate" });
        let pod = &mut edited["template"]["spec"];
        pod["volumes"][0] = json!({ "name": "data", "persistentVolumeClaim": { "claimName": "cache" } });
        pod["containers"][0]["env"][2] = json!({ "name": "GOMEMLIMIT", "value": "800MiB" });
        pod["containers"][0]["livenessProbe"] = json!({ "tcpSocket": { "port": 9440 } });
        let patch = json!([{ "op": "replace", "path": "/spec", "value": edited }]).to_string();
        cluster.run("kubectl", &["patch", "-n", "flux-system", "deployment/source-controller", "--type=json", "-p", &patch]);
        workspace.apply().says(&["volumes.data.persistentVolumeClaim.claimName", "livenessProbe.tcpSocket.port"]);
        assert_eq!(cluster.api.object(SOURCE)["spec"], before);
        workspace.assert_settled();

        // A volume of the user's own workload may hold its data.
        let (mut tool, key) = (deployment("default", "tool"), "Deployment/default/tool");
        tool["spec"]["template"]["spec"]["volumes"] = json!([{ "name": "data", "emptyDir": {} }]);
        workspace.bootstrap(&manifests(&[&tool.to_string()])).apply();
        let volumes = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "kept" } }]);
        cluster.api.patch(key, json!({ "spec": { "template": { "spec": { "volumes": volumes } } } }));
        workspace.try_apply().fails(&[key, "volume"]);
        assert_eq!(cluster.api.object(key)["spec"]["template"]["spec"]["volumes"], volumes);
    }

    #[needs(releases)]
    fn plans_and_state_are_short() {
        let cluster = Cluster::start();
        // Terraform indents its state, and OpenTofu does not.
        let workspace = Workspace::under("terraform", &cluster);
        workspace.release("version = \"2.7.5\"").apply();
        let size = workspace.folder.read("terraform.tfstate").len();
        assert!(size < 20_000, "{size}");
        workspace.release("").assert_settled();
        workspace.release("version = \"\"").apply();
        workspace.assert_settled();
        let images = "\"ghcr.io/fluxcd/source-controller:v1.7.4\" -> \"ghcr.io/fluxcd/source-controller:v1.8.5\"";
        assert!(workspace.release("version = \"2.8.8\"").plan().succeeds().says(&[images]).never_says(&["secrets_wo"]).text.lines().count() < 150);

        cluster.deploy_workload("flux-system");
        (0..3).for_each(|number| drop(cluster.api.apply(&flux_object("GitRepository", "shop", &format!("r{number}")))));
        workspace.run(&["plan", "-destroy"]).succeeds().says(&["- 4 GitRepository - 1 Kustomization", "workloads that Flux deployed stay"]);
    }

    fn a_saved_plan_applies_elsewhere_unless_its_source_has_changed() {
        let cluster = Cluster::start();
        let (export, [here, there]) = (fs::read_to_string(&*tools::EXPORT).unwrap(), [(); 2].map(|()| Workspace::on(&cluster)));
        for workspace in [&here, &there] {
            workspace.folder.write("flux.yaml", &export);
            workspace.bootstrap_from("flux.yaml", "");
        }
        here.run(&["plan", "-out", there.folder.join("saved").to_str().unwrap()]).succeeds();
        there.folder.write("flux.yaml", export.replace("--log-level=info", "--log-level=debug"));
        there.run(&["apply", "saved"]).fails(&["source_sha256"]);
        assert_eq!(cluster.flux_keys(), Vec::<String>::new());
        there.lose_state();
        there.folder.write("flux.yaml", &export);
        there.run(&["apply", "saved"]).succeeds();

        there.bootstrap_from("flux.yaml", "wait = \"none\"").run(&["plan", "-out=saved"]).succeeds();
        there.folder.write("flux.yaml", export.replace("--log-level=info", "--log-level=debug"));
        there.run(&["apply", "saved"]).fails(&["The source has changed", "plan again"]);
    }

    #[needs(releases, long_run)]
    fn an_update_that_fails_half_way_tells_the_truth_and_is_finished_by_the_next() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.release("version = \"2.7.5\"").apply();
        proxy.answer(|seen| if seen.is("PATCH", "/deployments/helm-controller") { Answer::Status(422) } else { Answer::Pass });
        workspace.release("version = \"2.8.8\"").try_apply().fails(&[HELM]);
        assert_eq!(workspace.attribute("version"), "2.7.5");
        for key in [HELM, SOURCE] {
            let image = &cluster.api.object(key)["spec"]["template"]["spec"]["containers"][0]["image"];
            assert_eq!(&workspace.attribute("images")[key.rsplit('/').next().unwrap()], image);
        }
        // A warning may name a controller that is still rolling out, but only a change has its key in quotes.
        workspace.plan().succeeds().says(&[&format!("{HELM:?}")]).never_says(&[&format!("{SOURCE:?}")]);
        proxy.answer(|_| Answer::Pass);
        proxy.take();
        workspace.apply();
        assert_eq!(proxy.take_changes().len(), 1);
        workspace.assert_settled();
    }

    #[needs(releases)]
    fn a_dropped_component_or_document_is_pruned_in_the_safe_order() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.release(&manifests(&[&deployment("default", "tool").to_string()])).apply();
        let workload = cluster.deploy_workload("flux-system");
        cluster.world.pods_stop_after(std::time::Duration::from_secs(1));
        let kept = [workload.as_str(), "GitRepository/flux-system/app", SOURCE];
        let uids = cluster.api.metas(&kept, "uid");

        workspace.release(r#"patches = [{ target = { name = "kustomizations.*" }, patch = "$patch: delete" }]"#);
        workspace.plan().fails(&["This would delete Flux's workloads"]);
        workspace.release(r#"components = ["source-controller", "helm-controller"]"#);
        workspace.apply().says(&["- 1 Kustomization", "This deletes workloads", "- Deployment/default/tool"]);
        assert!(!cluster.flux_keys().iter().any(|key| key.contains("kustomize") || key.contains("notification")));
        assert!(!cluster.api.has("Deployment/default/tool"));
        assert_eq!(cluster.api.metas(&kept, "uid"), uids);
        assert!(cluster.api.object(kept[1])["metadata"]["finalizers"].is_array());
        workspace.assert_settled();
    }

    fn writing_out_the_namespace_that_an_object_is_in_does_not_prune_it() {
        let cluster = Cluster::start();
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", crate::install::WIDGETS)]);
        let workspace = Workspace::on(&cluster);
        let uids = ["", ", namespace: flux-system"].map(|namespace| {
            workspace.bootstrap(&manifests(&[&format!("{{apiVersion: test.example/v1, kind: Widget, metadata: {{name: w{namespace}}}}}")])).apply();
            cluster.api.meta("Widget/flux-system/w", "uid")
        });
        assert_eq!(uids[0], uids[1]);
        workspace.assert_settled();
    }

    fn an_immutable_field_recreates_only_what_holds_no_data() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let body = |role_kind: &str, role: &str, class: &str| {
            let binding = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: b}}, roleRef: {{kind: {role_kind}, name: {role}}}}}");
            let claim = format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}");
            manifests(&[&binding, &claim]) + "wait = \"none\""
        };
        let (binding, claim) = ("RoleBinding/flux-system/b", "PersistentVolumeClaim/flux-system/data");
        workspace.bootstrap(&body("ClusterRole", "view", "slow")).apply();
        workspace.bootstrap(&body("ClusterRole", "edit", "slow")).apply();
        assert_eq!(cluster.api.object(binding)["roleRef"]["name"], "edit");
        let uids = cluster.api.metas(&[binding, claim], "uid");
        workspace.bootstrap(&body("Nonsense", "edit", "slow")).try_apply().fails(&["roleRef.kind"]);
        workspace.bootstrap(&body("ClusterRole", "edit", "fast")).try_apply().fails(&[&format!("{claim} cannot be changed in place")]);
        assert_eq!(cluster.api.metas(&[binding, claim], "uid"), uids);
    }

    fn a_refresh_fetches_only_the_crds_that_have_changed() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, crd) = (proxy.workspace(), "CustomResourceDefinition/buckets.source.toolkit.fluxcd.io");
        let fetched = || {
            let whole = proxy.take().into_iter().filter(|it| it.is("GET", "/customresourcedefinitions/") && !it.accept.contains("Metadata"));
            whole.map(|it| it.path.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        workspace.bootstrap("wait = \"none\"").apply();
        fetched();
        workspace.assert_settled();
        assert_eq!(fetched(), [""; 0]);

        cluster.api.patch(crd, json!({ "metadata": { "labels": { "team": "a" } } }));
        workspace.assert_settled();
        assert_eq!(fetched(), ["buckets.source.toolkit.fluxcd.io"]);
        workspace.apply();
        cluster.run("kubectl", &["patch", crd, "--type=json", "-p", r#"[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/required"}]"#]);
        workspace.apply().says(&[&format!("{crd:?} = \"drifted\"")]);
    }
}
