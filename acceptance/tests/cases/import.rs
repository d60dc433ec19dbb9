//! An import of a Flux that someone has tuned.

use acceptance::{Cluster, Workspace, eventually, fixtures::object};
use serde_json::{Value, json};

use crate::{
    query::with_local_releases,
    secrets::value,
    sync::{ROOT, URL},
};

const APPLIER: &str = "Deployment/flux-system/kustomize-controller";
const FETCHER: &str = "Deployment/flux-system/source-controller";
const SOURCE: &str = "GitRepository/flux-system/flux-system";
const IMPORT: &str = "import {\nto = flux_bootstrap.this\nid = \"flux-system\"\n}\n";

/// Installs Flux with its CLI, and tunes it as the patches of a `flux bootstrap` would.
fn tuned() -> Cluster {
    let cluster = Cluster::start();
    cluster.run("flux", &["install", "--components=source-controller,kustomize-controller"]);
    let export = cluster.run("flux", &["install", "--export", "--components=source-controller,kustomize-controller"]);
    for mut deployment in acceptance::fixtures::documents(&export).into_iter().filter(|it| it["kind"] == "Deployment") {
        let is_applier = acceptance::key_of(&deployment) == APPLIER;
        let pod = &mut deployment["spec"]["template"]["spec"];
        if is_applier {
            pod["nodeSelector"]["tier"] = "system".into();
            let manager = &mut pod["containers"][0];
            manager["args"]
                .as_array_mut()
                .unwrap()
                .extend([json!("--no-cross-namespace-refs=true"), json!("--concurrent=20")]);
            manager["resources"]["limits"]["memory"] = "4Gi".into();
        } else {
            pod["tolerations"] =
                json!([{ "key": "dedicated", "operator": "Equal", "value": "flux", "effect": "NoSchedule" }]);
            pod["securityContext"]["runAsUser"] = 4711.into();
            pod["volumes"].as_array_mut().unwrap().push(json!({ "name": "trust", "configMap": { "name": "trust" } }));
            pod["containers"][0]["volumeMounts"]
                .as_array_mut()
                .unwrap()
                .push(json!({ "name": "trust", "mountPath": "/trust" }));
        }
        cluster.api.try_apply(&deployment, "flux").unwrap();
    }
    cluster.world.commit("./apps", Vec::new());
    let source =
        json!({ "url": URL, "ref": { "branch": "main" }, "interval": "1m0s", "secretRef": { "name": "flux-system" } });
    let root = json!({
        "path": "./apps", "prune": true, "interval": "1h0m0s", "wait": true, "timeout": "3m0s",
        "sourceRef": { "kind": "GitRepository", "name": "flux-system" },
        "decryption": { "provider": "sops", "secretRef": { "name": "sops" } },
        "postBuild": { "substituteFrom": [{ "kind": "ConfigMap", "name": "values", "optional": true }] },
    });
    for made in [
        object(
            "Secret/flux-system/flux-system",
            json!({ "stringData": { "username": "git", "password": "the-old-token" } }),
        ),
        object("Secret/flux-system/sops", json!({ "stringData": { "age.agekey": "not used" } })),
        object(SOURCE, json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": source })),
        object(ROOT, json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "spec": root })),
    ] {
        cluster.api.try_apply(&made, "flux").unwrap();
    }
    let has_rolled_out = |key: &&str| {
        let live = cluster.api.object(key);
        live["status"]["observedGeneration"] == live["metadata"]["generation"] && live["status"]["updatedReplicas"] == 1
    };
    eventually("the tuned pods alone run", || {
        [APPLIER, FETCHER].iter().all(has_rolled_out) && cluster.controller_pods().len() == 2
    });
    cluster
}

fn settings(cluster: &Cluster) -> [Value; 4] {
    let mut specs = [APPLIER, FETCHER, SOURCE, ROOT].map(|key| cluster.api.object(key)["spec"].take());
    // The first apply gives the root the patch that guards Flux's Namespace.
    specs[3]["patches"] = Value::Null;
    specs
}

fn import_without_loss(program: &str) {
    let cluster = tuned();
    let (before, pods) = (settings(&cluster), cluster.controller_pods());
    let workspace = Workspace::under(program, &cluster);
    // The generated configuration would use Flux's release page, which a dead proxy keeps the test from reaching.
    workspace.set_variable("HTTPS_PROXY", "http://127.0.0.1:1");
    workspace.write(IMPORT).run(&["plan", "-generate-config-out=generated.tf"]).succeeds();
    workspace.folder.write("generated.tf", with_local_releases(&workspace.folder.read("generated.tf")));
    workspace.apply().says(&["1 imported"]).never_says(&["another installer", ", was ", "\" -> null"]);
    workspace.assert_settled();
    assert_eq!((settings(&cluster), cluster.controller_pods()), (before, pods));

    let generated = workspace.folder.read("generated.tf");
    let rotate = |secret_name: &str| {
        let edit = |line: &str| match line.split_whitespace().next() {
            Some("existing_secret") => "credentials_wo = { password = \"the-new-token\" }".to_owned(),
            Some("credentials_wo") => String::new(),
            Some("secret_name") => format!("secret_name = {secret_name}"),
            _ => line.to_owned(),
        };
        workspace.folder.write("generated.tf", generated.lines().map(|line| edit(line) + "\n").collect::<String>());
        workspace.try_apply()
    };
    rotate("null").fails(&["already exists", "sync.secret_name"]);
    rotate("\"rotated\"").succeeds();
    assert_eq!(cluster.api.object(SOURCE)["spec"]["secretRef"]["name"], "rotated");
    assert_eq!(value(&cluster, "Secret/flux-system/rotated", "password"), "the-new-token");
}

case! {
    #[needs(releases)]
    fn the_generated_configuration_loses_nothing_under_tofu() { import_without_loss("tofu") }

    #[needs(releases)]
    fn the_generated_configuration_loses_nothing_under_terraform() { import_without_loss("terraform") }

    #[needs(releases)]
    fn a_written_configuration_is_told_what_it_drops_and_nothing_else() {
        let cluster = tuned();
        let workspace = Workspace::on(&cluster);
        workspace.folder.write("import.tf", IMPORT);
        let sync = crate::sync::sync(json!({ "url": URL, "path": "apps", "existing_secret": "flux-system" }));
        let written = format!("components = [\"source-controller\", \"kustomize-controller\"]\n{sync}");
        let lost = ["--no-cross-namespace-refs", "securityContext.runAsUser"];
        let plan = workspace.release(&written).plan().succeeds().says(&lost);
        let plan = plan.says(&["--concurrent", "spec.nodeSelector", "limits.memory (4Gi -> 1Gi)", "spec.interval (1h0m0s -> 10m0s)"]);
        plan.never_says(&["RollingUpdate", "hard.pods", "spec.wait", "spec.timeout", "substituteFrom"]);
        workspace.release(&format!("{written}deletion_protection = true")).plan().fails(&["would lose security settings"]).says(&lost);
    }

    fn a_value_that_may_be_a_secret_is_not_imported() {
        let cluster = Cluster::start();
        cluster.run("flux", &["install", "--components=source-controller"]);
        let mut deployment = cluster.api.object(FETCHER);
        let manager = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        manager["env"].as_array_mut().unwrap().push(json!({ "name": "TOKEN", "value": "hunter2-in-a-variable" }));
        manager["args"].as_array_mut().unwrap().extend([json!("--token=hunter2-in-a-flag"), json!("--concurrent=9")]);
        cluster.api.patch(FETCHER, json!({ "spec": deployment["spec"] }));
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        let state = workspace.folder.read("terraform.tfstate");
        assert!(state.contains("--concurrent=9") && !state.contains("hunter2"));
    }
}
