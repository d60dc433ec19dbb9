//! An import of a Flux that someone has tuned.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{documents, object},
    key_of,
};
use serde_json::{Value, json};

use crate::{
    query::with_local_releases,
    secrets::value,
    sync::{ROOT, URL},
};

const APPLIER: &str = "Deployment/flux-system/kustomize-controller";
const FETCHER: &str = "Deployment/flux-system/source-controller";
const SOURCE: &str = "GitRepository/flux-system/flux-system";
const SERVICE: &str = "Service/flux-system/source-controller";
const ACCOUNT: &str = "ServiceAccount/flux-system/source-controller";
const POLICY: &str = "NetworkPolicy/flux-system/allow-scraping";
const QUOTA: &str = "ResourceQuota/flux-system/critical-pods-flux-system";
const BINDING: &str = "ClusterRoleBinding/cluster-reconciler-flux-system";
const SETTINGS: [&str; 7] = [APPLIER, FETCHER, SERVICE, ACCOUNT, POLICY, QUOTA, BINDING];
const IMPORT: &str = "import {\nto = flux_bootstrap.this\nid = \"flux-system\"\n}\n";

fn tune(object: &mut Value) {
    let push = |list: &mut Value, item: Value| list.as_array_mut().unwrap().push(item);
    match key_of(object).as_str() {
        APPLIER => {
            object["spec"]["template"]["metadata"]["annotations"]["mesh.example/inject"] = "no".into();
            let pod = &mut object["spec"]["template"]["spec"];
            pod["nodeSelector"]["tier"] = "system".into();
            pod["terminationGracePeriodSeconds"] = 90.into();
            let manager = &mut pod["containers"][0];
            push(&mut manager["args"], json!("--no-cross-namespace-refs=true"));
            manager["args"].as_array_mut().unwrap().insert(0, json!("--concurrent=20"));
            manager["env"][1] = json!({ "name": "GOMEMLIMIT", "value": "3GiB" });
            manager["resources"]["limits"]["memory"] = "4Gi".into();
            manager["livenessProbe"]["timeoutSeconds"] = 9.into();
            pod["containers"].as_array_mut().unwrap().insert(0, json!({ "name": "logs", "image": "shipper:1" }));
        }
        FETCHER => {
            object["spec"]["template"]["metadata"]["labels"]["egress"] = "allowed".into();
            let pod = &mut object["spec"]["template"]["spec"];
            pod["tolerations"] =
                json!([{ "key": "dedicated", "operator": "Equal", "value": "flux", "effect": "NoSchedule" }]);
            pod["securityContext"]["runAsUser"] = 4711.into();
            pod.as_object_mut().unwrap().remove("priorityClassName");
            pod["volumes"][0] = json!({ "name": "data", "persistentVolumeClaim": { "claimName": "artifacts" } });
            push(&mut pod["volumes"], json!({ "name": "trust", "configMap": { "name": "trust" } }));
            push(&mut pod["containers"][0]["volumeMounts"], json!({ "name": "trust", "mountPath": "/trust" }));
            assert_eq!(pod["containers"][0]["args"][3], "--log-encoding=json");
            pod["containers"][0]["args"][3] = "--log-encoding=console".into();
        }
        SERVICE => {
            object["metadata"]["annotations"] = json!({ "cloud.example/internal": "true" });
            object["spec"]["type"] = "NodePort".into();
        }
        ACCOUNT => object["imagePullSecrets"] = json!([{ "name": "mirror" }]),
        POLICY => object["spec"]["ingress"][0]["from"][0]["namespaceSelector"] = json!({ "matchLabels": { "a": "b" } }),
        QUOTA => object["spec"]["hard"]["pods"] = "50".into(),
        BINDING => drop(object["subjects"].as_array_mut().unwrap().pop()),
        other => panic!("{other} is not tuned"),
    }
}

/// Installs Flux with its CLI, and tunes it as the patches of a `flux bootstrap` would.
fn tuned() -> Cluster {
    let cluster = Cluster::start();
    cluster.run("flux", &["install", "--components=source-controller,kustomize-controller"]);
    let export = cluster.run("flux", &["install", "--export", "--components=source-controller,kustomize-controller"]);
    for mut object in documents(&export).into_iter().filter(|it| SETTINGS.contains(&key_of(it).as_str())) {
        tune(&mut object);
        cluster.api.try_apply(&object, "flux").unwrap();
    }
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    cluster.api.apply(&object("PersistentVolumeClaim/flux-system/artifacts", json!({ "spec": claim })));
    // This is no one's setting.
    let note = object(APPLIER, json!({ "metadata": { "annotations": { "scanner.example/seen": "today" } } }));
    cluster.api.try_apply(&note, "scanner").unwrap();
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

fn settings(cluster: &Cluster) -> Vec<Value> {
    let of = |key| {
        let mut live = cluster.api.object(key);
        let metadata = live["metadata"].take();
        live["metadata"] = metadata["annotations"]["cloud.example/internal"].clone();
        live["status"].take();
        // The first apply gives the root the patch that guards Flux's Namespace.
        live["spec"]["patches"].take();
        live
    };
    SETTINGS.into_iter().chain([SOURCE, ROOT]).map(of).collect()
}

fn imported_patches(cluster: &Cluster) -> Value {
    let importer = Workspace::on(cluster);
    importer.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
    importer.attribute("patches")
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
    assert!(!generated.contains("scanner"), "{generated}");
    assert_eq!(cluster.api.keys("PersistentVolumeClaim", "").len(), 1);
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

    // The patches leave room for what an argument adds later.
    let is_profile = |line: &&str| line.trim_start().starts_with("profile ");
    let generated = workspace.folder.read("generated.tf");
    let locked = generated
        .replace(generated.lines().find(is_profile).unwrap(), "profile = { multitenant = true, size = \"large\" }");
    workspace.folder.write("generated.tf", locked);
    workspace.plan().succeeds().says(&["+ \"manager --no-remote-bases\"", "limits.cpu\" = \"1\" -> \"3\""]);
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
        plan.says(&["spec.hard.pods (50 -> 1000)"]).never_says(&["RollingUpdate", "spec.wait", "spec.timeout", "substituteFrom"]);
        workspace.release(&format!("{written}deletion_protection = true")).plan().fails(&["would lose security settings"]).says(&lost);
    }

    #[needs(releases)]
    fn a_release_that_nobody_has_tuned_needs_no_patch() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let workspace = Workspace::on(&cluster);
        let images = "\"image-reflector-controller\", \"image-automation-controller\"";
        for (version, extras) in [("2.2.3", images.to_owned()), ("2.9.4", format!("{images}, \"source-watcher\""))] {
            workspace.release(&format!("version = {version:?}\ncomponents_extra = [{extras}]\nwait = \"none\"")).apply();
            assert_eq!(imported_patches(&cluster), Value::Null, "{version}");
            workspace.destroy();
        }

        // An installer that applies from the client's side owns the defaults too.
        workspace.folder.write("flux.yaml", cluster.run("flux", &["install", "--export"]));
        cluster.run("kubectl", &["apply", "-f", workspace.folder.join("flux.yaml").to_str().unwrap()]);
        assert_eq!(imported_patches(&cluster), Value::Null);
        workspace.folder.write("import.tf", IMPORT);
        workspace.release("").plan().succeeds().never_says(&["RollingUpdate", "hard.pods", "Warning"]);
    }

    fn what_was_edited_by_hand_or_applied_by_another_state_is_no_silent_loss() {
        let cluster = Cluster::start();
        let flag = "[{op: add, path: /spec/template/spec/containers/0/args/-, value: --no-remote-bases=true}]";
        let is_refused = || {
            let workspace = Workspace::on(&cluster);
            workspace.folder.write("import.tf", IMPORT);
            workspace.bootstrap("deletion_protection = true").plan().fails(&["would lose security settings", "--no-remote-bases"]);
        };
        cluster.run("flux", &["install"]);
        cluster.run("kubectl", &["patch", "-n", "flux-system", "deployment/kustomize-controller", "--type=json", "-p", flag]);
        is_refused();
        let patches = json!([{ "target": { "kind": "Deployment", "name": "kustomize-controller" }, "patch": flag }]);
        Workspace::on(&cluster).bootstrap(&format!("adopt = true\npatches = {patches}")).apply();
        is_refused();
    }

    fn a_proxy_keeps_its_exemptions_and_one_mirrored_image_moves_no_other() {
        let cluster = Cluster::start();
        cluster.run("flux", &["install"]);
        let in_flux = |arguments: &[&str]| cluster.run("kubectl", &[&["-n", "flux-system", "set"], arguments].concat());
        in_flux(&["env", "deployments", "--all", "HTTPS_PROXY=http://proxy.example:3128", "NO_PROXY=.svc,.corp"]);
        in_flux(&["image", "deployment/source-controller", "manager=mirror.example/source-controller:v1.8.9"]);
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        assert_eq!(workspace.attribute("profile")["proxy"]["no_proxy"], json!([".corp"]));
        assert_eq!([workspace.attribute("patches"), workspace.attribute("registry")], [Value::Null, Value::Null]);
        in_flux(&["env", "deployments", "--all", "NO_PROXY-", "no_proxy=.svc"]);
        assert_eq!(imported_patches(&cluster), Value::Null);
    }

    fn a_value_that_may_be_a_secret_is_not_imported() {
        let cluster = Cluster::start();
        cluster.run("flux", &["install", "--components=source-controller"]);
        let mut deployment = cluster.api.object(FETCHER);
        let manager = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        manager["env"].as_array_mut().unwrap().push(json!({ "name": "TOKEN", "value": "hunter2-in-a-variable" }));
        manager["args"].as_array_mut().unwrap().extend([json!("--token=hunter2-in-a-flag"), json!("--concurrent=9"), json!("--login"), json!("hunter2")]);
        deployment["spec"]["template"]["metadata"]["annotations"]["agent.example/checks"] = "{password: hunter2}".into();
        cluster.api.patch(FETCHER, json!({ "spec": deployment["spec"] }));
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        let state = workspace.folder.read("terraform.tfstate");
        assert!(state.contains("--concurrent=9") && !state.contains("hunter2") && !state.contains("--login"));
    }
}
