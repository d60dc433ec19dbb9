//! Plans as their reviewer reads them. `FLUX_WRITE_SNAPSHOTS=1` rewrites those that are kept.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{object, policy},
    tools,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{install::manifests, readiness::assert_as_kept};

const KUSTOMIZE: &str = "Deployment/flux-system/kustomize-controller";
const SOURCE: &str = "GitRepository/flux-system/flux-system";
const ROOT: &str = "Kustomization/flux-system/flux-system";

fn body(version: &str, path: &str, concurrent: u8, more: &str) -> String {
    format!(
        r#"version = "{version}"
        wait = "controllers"
        sync = {{ url = "https://git.example/fleet", path = "{path}" }}
        secrets_wo = {{ sops = {{ data = {{ key = "second-marker" }} }} }}
        patches = [{{
          target = {{ kind = "Deployment", name = "kustomize-controller" }}
          patch  = <<-EOT
            - {{op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent={concurrent}}}
            - {{op: add, path: /spec/template/spec/terminationGracePeriodSeconds, value: {concurrent}0}}
          EOT
        }}]
        {more}"#
    )
}

/// Saves a plan, and gives all that `show` then says of it.
fn shown(workspace: &Workspace) -> String {
    workspace.run(&["plan", "-out=saved"]).succeeds();
    // OpenTofu lists a nested write-only argument by chance, in some runs of `show` and not in others, even if it is unset.
    let by_chance = "~ credentials_wo = (write-only attribute)\n          ~ path           =";
    workspace.run(&["show", "saved"]).succeeds().text.replace(by_chance, "~ path =")
}

fn saved_change(workspace: &Workspace) -> Value {
    let mut plan: Value = serde_json::from_str(&workspace.run(&["show", "-json", "saved"]).succeeds().text).unwrap();
    plan["resource_changes"][0]["change"].take()
}

fn kubectl_patch(cluster: &Cluster, key: &str, kind: &str, patch: Value) {
    let parts: Vec<_> = key.split('/').collect();
    let (name, patch) = (parts[parts.len() - 1], patch.to_string());
    cluster.run("kubectl", &["patch", "-n", "flux-system", parts[0], name, "--type", kind, "-p", &patch]);
}

case! {
    #[needs(releases)]
    fn a_saved_plan_tells_what_will_happen() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        // The source's path is in the plan, and must be the same on every machine.
        std::os::unix::fs::symlink(tools::releases(), workspace.folder.join("releases")).unwrap();
        let declare = |version, path, concurrent, more| workspace.bootstrap_from("releases", &body(version, path, concurrent, more));
        declare("2.7.5", "clusters/eu", 10, "").apply();

        let upgrade = shown(declare("2.8.8", "clusters/eu", 10, ""));
        assert!(upgrade.lines().count() < 150);
        assert_as_kept("plan-upgrade", &upgrade);
        assert_as_kept("plan-moved-sync", &shown(declare("2.7.5", "clusters/us", 10, "")));
        assert_as_kept("plan-patch", &shown(declare("2.7.5", "clusters/eu", 20, "")));
        let change = saved_change(&workspace);
        assert_eq!(["before", "after"].map(|side| change[side]["fields"][KUSTOMIZE]["manager --concurrent"].clone()), ["10", "20"]);

        // Neither this nor the drift that follows keeps the saved plan from being applied.
        cluster.api.patch(KUSTOMIZE, json!({ "metadata": { "labels": { "team": "platform" } } }));
        cluster.run("kubectl", &["set", "image", "-n", "flux-system", "deployment/helm-controller", "manager=other:1"]);
        workspace.run(&["apply", "saved"]).succeeds();
        workspace.run(&["plan", "-refresh-only", "-detailed-exitcode"]).succeeds();

        cluster.run("kubectl", &["set", "resources", "-n", "flux-system", "deployment/helm-controller", "--limits=memory=4Gi"]);
        let arguments = "/spec/template/spec/containers/0/args";
        kubectl_patch(&cluster, KUSTOMIZE, "json", json!([
            { "op": "remove", "path": format!("{arguments}/5") },
            { "op": "add", "path": format!("{arguments}/-"), "value": "--no-remote-bases=false" },
        ]));
        kubectl_patch(&cluster, "ClusterRole/flux-view-flux-system", "json", json!([{ "op": "add", "path": "/rules/0/verbs/-", "value": "delete" }]));
        kubectl_patch(&cluster, "Deployment/source-controller", "merge", json!({ "spec": { "replicas": 0 } }));
        kubectl_patch(&cluster, ROOT, "merge", json!({ "spec": { "path": "./clusters/test" } }));
        kubectl_patch(&cluster, "Service/webhook-receiver", "merge", json!({ "metadata": { "labels": { "app.kubernetes.io/version": "v2.0.0" } } }));
        cluster.api.patch("CustomResourceDefinition/buckets.source.toolkit.fluxcd.io", json!({ "metadata": { "labels": { "app.kubernetes.io/version": null } } }));
        assert_as_kept("plan-drift", &shown(&workspace));
        declare("2.7.5", "clusters/eu", 20, "on_destroy = \"drain\"").apply();
        workspace.assert_settled();

        cluster.deploy_workload("flux-system");
        let destroy = workspace.run(&["plan", "-destroy"]).succeeds().text;
        assert_as_kept("plan-drain", &destroy[destroy.find("Plan: ").unwrap()..]);
    }

    #[needs(releases)]
    fn each_change_reads_as_old_and_new_and_an_upgrade_has_no_list_of_digests() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let declare = |version: &str| workspace.release(&format!("version = {version:?}\ncomponents = [\"source-controller\"]"));
        declare("2.7.5").apply();
        for (old, new) in [("v2.7.5", "v2.8.8"), ("v2.8.8", "v2.9.4")] {
            let label = format!("~ \"metadata.labels[app.kubernetes.io/version]\" = {old:?} -> {new:?}");
            declare(new).apply().says(&[&label]).never_says(&[", was ", "~ objects"]);
        }
        kubectl_patch(&cluster, "Deployment/source-controller", "merge", json!({ "spec": { "replicas": 0 } }));
        let grace = |seconds: u8| json!({ "spec": { "template": { "spec": { "terminationGracePeriodSeconds": seconds } } } });
        kubectl_patch(&cluster, "Deployment/source-controller", "merge", grace(5));
        let reverted = [r#"~ "spec.replicas" = "0 (set by kubectl-patch)" -> "1""#, r#"Seconds" = "5 (set by kubectl-patch)" -> "10""#];
        workspace.apply().says(&reverted).never_says(&["-> null"]);
        workspace.run(&["plan", "-refresh-only", "-detailed-exitcode"]).succeeds();

        let with_group = |group: u8| {
            let patch = format!("- {{op: add, path: /spec/template/spec/securityContext/fsGroup, value: {group}}}");
            let patches = json!([{ "target": { "kind": "Deployment" }, "patch": patch }]);
            workspace.release(&format!("version = \"v2.9.4\"\ncomponents = [\"source-controller\"]\npatches = {patches}"))
        };
        with_group(1).apply().says(&[r#"fsGroup" = "1""#, r#"fsGroup, earlier" = "1337""#]);
        with_group(2).plan().succeeds().says(&[r#"fsGroup" = "1" -> "2""#]).never_says(&["earlier"]);
    }

    fn what_may_be_a_secret_is_in_no_plan() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap(r#"
            wait = "none"
            sync = { url = "https://git.example/fleet", path = "eu", substitutions = { a = sensitive("marker-1") } }
            manifests = [sensitive("{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {a: marker-2}}"),
                         sensitive("{apiVersion: v1, kind: ServiceAccount, metadata: {name: own, labels: {a: marker-3}}}")]
            patches = [{
              target = { kind = "Deployment" }
              patch  = sensitive("spec: {template: {spec: {containers: [{name: manager, env: [{name: DSN, value: marker-4}]}]}}}")
            }]"#);
        workspace.apply().never_says(&["marker-"]);

        kubectl_patch(&cluster, "Secret/own", "merge", json!({ "stringData": { "a": "marker-5" } }));
        kubectl_patch(&cluster, "ServiceAccount/own", "merge", json!({ "metadata": { "labels": { "a": "marker-6" } } }));
        cluster.run("kubectl", &["set", "env", "-n", "flux-system", "deployment/helm-controller", "DSN=marker-7"]);
        let named = [r#""edit of metadata.labels[(hidden)]" = "(hidden) (set by kubectl-patch)""#, "Secret/flux-system/own", r#""manager env[(hidden)].value" = "(hidden) (set by kubectl-set)"#];
        workspace.apply().says(&named).never_says(&["marker-", "bWFya2Vy"]);
    }

    fn a_misspelt_nested_name_is_pointed_out() {
        for program in ["tofu", "terraform"] {
            let workspace = Workspace::empty(program);
            workspace.require_provider();
            workspace.set_provider(r#"kubernetes = { host = "https://127.0.0.1:1", tokn = "a" }"#);
            workspace.write(r#"module "flux" { source = "./flux" }"#);
            workspace.folder.write("flux/versions.tf", workspace.folder.read("versions.tf"));
            let resource = |sync: &str| format!("resource \"flux_bootstrap\" \"this\" {{\nmanifests_source = {:?}\nsync = {{\nurl = \"https://git.example/fleet\"\n{sync}\n}}\n}}\n", *tools::EXPORT);
            workspace.folder.write("flux/main.tf", resource(r#"paht = "clusters/eu""#));
            workspace.run(&["init"]).succeeds();
            workspace.plan().succeeds().says(&[
                "flux/main.tf line 5: there is no sync.paht",
                "Did you mean path?",
                "kubernetes.tokn has no effect",
                "Flux will sync the whole repository",
                "Applies EVERYTHING (path ./) in the GitRepository flux-system at branch main, checks every 1m0s, and prunes.",
            ]);
            workspace.folder.write("flux/main.tf", resource(r#"path = "./""#));
            workspace.plan().succeeds().never_says(&["sync.paht", "the whole repository"]);
        }
    }

    fn strict_drift_removes_what_was_added_by_hand_and_nothing_else() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let (commit, notes) = ("a".repeat(40), manifests(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {a: b}}"]));
        let declare = |more: &str| workspace.bootstrap(&format!("wait = \"none\"\nsync = {{ url = \"https://git.example/fleet\", path = \"eu\" }}\n{notes}{more}"));
        declare("").apply();
        let pin = || kubectl_patch(&cluster, SOURCE, "merge", json!({ "spec": { "ref": { "commit": commit } } }));
        pin();
        let sidecar = json!({ "spec": { "template": { "spec": { "containers": [{ "name": "debug", "image": "shell" }] } } } });
        kubectl_patch(&cluster, KUSTOMIZE, "strategic", sidecar);
        kubectl_patch(&cluster, "ConfigMap/notes", "merge", json!({ "data": { "extra": "1" } }));
        cluster.run("kubectl", &["rollout", "restart", "-n", "flux-system", "deployment/kustomize-controller"]);
        cluster.run("flux", &["suspend", "kustomization", "flux-system"]);
        cluster.api.try_apply(&object(KUSTOMIZE, json!({ "metadata": { "labels": { "mesh": "on" } } })), "mesh-controller").unwrap();
        workspace.assert_settled().says(&[&format!("spec.ref.commit of {SOURCE}, set by kubectl-patch")]);

        let bounded = json!({ "spec": { "template": { "spec": { "volumes": [{ "name": "temp", "emptyDir": { "sizeLimit": "1Gi" } }] } } } });
        kubectl_patch(&cluster, KUSTOMIZE, "strategic", bounded);
        let removed = ["This removes fields that were added by hand", "containers.debug.image", "data.extra", "emptyDir.sizeLimit"];
        declare("strict_drift = true").plan().succeeds().says(&removed).never_says(&["(removed)"]);
        workspace.apply();
        workspace.assert_settled().never_says(&["overrides"]);
        let controller = cluster.api.object(KUSTOMIZE);
        let pod = &controller["spec"]["template"];
        assert_eq!(pod["spec"]["containers"].as_array().unwrap().len(), 1);
        assert_eq!(pod["spec"]["volumes"][0]["emptyDir"], json!({}));
        assert!(pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
        assert_eq!(controller["metadata"]["labels"]["mesh"], "on");
        assert_eq!(cluster.api.object(ROOT)["spec"]["suspend"], true);
        assert_eq!(cluster.api.object("ConfigMap/flux-system/notes")["data"], json!({ "a": "b" }));

        pin();
        workspace.apply().says(&[&format!(r#"- "spec.ref.commit" = "{commit} (set by kubectl-patch)" -> null"#)]);
        assert_eq!(cluster.api.object(SOURCE)["spec"]["ref"], json!({ "branch": "main" }));

        kubectl_patch(&cluster, ROOT, "merge", json!({ "spec": { "targetNamespace": "shop", "components": ["more"] } }));
        declare("strict_drift = true\ndeletion_protection = true").plan().fails(&["deletion_protection", "targetNamespace", "components"]);

        // A removal that the cluster refuses leaves the field as its author's.
        let kept = policy("kept", "UPDATE", "kustomizations", "has(oldObject.spec.components) && !has(object.spec.components)", "'no'");
        kept.iter().for_each(|object| drop(cluster.api.apply(object)));
        eventually("the policy holds", || cluster.api.on(Method::PATCH, ROOT, "?dryRun=All", Some(("application/merge-patch+json", &json!({ "spec": { "components": null } })))).is_err());
        declare("strict_drift = true").try_apply().fails(&[ROOT]);
        declare("").apply();
        assert_eq!(cluster.api.object(ROOT)["spec"]["targetNamespace"], "shop");
    }
}
