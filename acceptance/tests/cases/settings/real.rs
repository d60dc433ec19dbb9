//! The settings under the real controllers. Opt-in.

use std::process::Command;

use acceptance::{
    Cluster, eventually,
    fixtures::{config_map, kustomization},
    forge::{PASSWORD, USER, forge_tool},
    items,
    process::{Folder, output},
    text,
};
use serde_json::{Value, json};

use super::{ROLE, hcl, merged};
use crate::real_controllers::start;

const SOURCE: &str = "GitRepository/flux-system/flux-system";

fn arguments(cluster: &Cluster, url: &str, more: Value) -> String {
    let login = json!({ "username": USER, "password": PASSWORD });
    let sync =
        json!({ "url": url, "path": "apps", "interval": "1h", "ca_certificate": cluster.ca, "credentials_wo": login });
    hcl(&merged(json!({ "version": "v2.9.4", "sync": sync, "timeouts": { "update": "40s" } }), &more))
}

fn files_of_artifact(cluster: &Cluster) -> Vec<String> {
    let url = cluster.api.object(SOURCE)["status"]["artifact"]["url"].take();
    let bytes = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(text(&url))
        .send()
        .unwrap()
        .bytes()
        .unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&*bytes));
    let files = archive.entries().unwrap().map(Result::unwrap).filter(|entry| entry.header().entry_type().is_file());
    files.map(|entry| entry.path().unwrap().display().to_string()).collect()
}

case! {
    #[needs(controllers, releases)]
    fn the_controllers_start_with_every_gate_and_flag() {
        let (cluster, _forge, workspace, url) = start();
        // The error lists all that the provider knows.
        let refusal = workspace.release("profile = { feature_gates = { Unknown = true } }").run(&["validate", "-json"]).text;
        let detail = serde_json::from_str::<Value>(&refusal).unwrap()["diagnostics"][0]["detail"].take();
        let names: Vec<_> = text(&detail).rsplit(": ").next().unwrap().trim_end_matches('.').split(", ").collect();
        assert!(names.len() > 20);
        for is_on in [true, false] {
            // OOMWatch reads the pod's cgroup, and these controllers run in no pod.
            let gates: Value = names.iter().map(|name| (*name, is_on && *name != "OOMWatch")).collect();
            let profile = json!({
                "feature_gates": gates, "multitenant": is_on, "tenant_service_account": is_on.then_some("tenant"), "size": "large",
                "workload_identity": { "provider": "aws", "identity": ROLE }, "storage": { "size": "1Gi" },
            });
            let extra = ["image-reflector-controller", "image-automation-controller"];
            workspace.release(&arguments(&cluster, &url, json!({ "profile": profile, "components_extra": extra }))).apply();
            // The sync has shown that the other two run.
            let release = cluster.api.apply(&acceptance::fixtures::helm_release("flux-system", &format!("probe-{is_on}")));
            eventually("helm-controller answers", || cluster.api.object(&acceptance::key_of(&release))["metadata"]["finalizers"].is_array());
        }
    }

    #[needs(controllers, releases)]
    fn a_child_gets_a_changed_variable_and_a_sparse_checkout_holds_only_its_folders() {
        let (cluster, forge, workspace, url) = start();
        let reader = json!({ "interval": "1h", "postBuild": { "substituteFrom": [{ "kind": "ConfigMap", "name": "flux-variables" }] } });
        forge.commit("apps/child.yaml", &kustomization("flux-system", "child", reader));
        forge.commit("child/map.yaml", &merged(config_map("default", "map"), &json!({ "data": { "region": "${region}" } })));
        forge.commit("other/map.yaml", &config_map("default", "other"));
        for region in ["eu", "us"] {
            let more = json!({ "variables": { "region": region }, "sync": { "sparse_checkout": ["./apps/", "child"], "ref": "refs/heads/main" } });
            workspace.release(&arguments(&cluster, &url, more)).apply();
            eventually("the child has the variable", || cluster.api.get("ConfigMap/default/map").is_some_and(|it| it["data"]["region"] == region));
        }
        assert_eq!(files_of_artifact(&cluster), ["apps/child.yaml", "apps/web.yaml", "child/map.yaml"]);
    }

    #[needs(controllers, releases)]
    fn verify_lets_a_signed_commit_through_and_stops_an_unsigned_one() {
        let ((cluster, forge, workspace, url), folder) = (start(), Folder::temporary());
        let key = folder.join("key").display().to_string();
        output(Command::new(forge_tool("ssh-keygen")).args(["-q", "-t", "ed25519", "-N", "", "-f", &key]));
        let git = |arguments: &[&str]| {
            let settings = ["user.name=a", "user.email=a@example.com", "gpg.format=ssh", &format!("user.signingKey={key}"), &format!("gpg.ssh.program={}", forge_tool("ssh-keygen").display())];
            let mut git = Command::new(forge_tool("git"));
            git.env_clear().env("GIT_SSL_CAINFO", folder.write("ca", &cluster.ca)).current_dir(&*folder);
            output(git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments))
        };
        git(&["clone", &url.replace("://", &format!("://{USER}:{PASSWORD}@")), "clone"]);
        git(&["-C", "clone", "commit", "--allow-empty", "--gpg-sign", "--message=signed"]);
        git(&["-C", "clone", "push"]);
        let more = json!({ "secrets_wo": { "keys": { "data": { "a.sshpub": folder.read("key.pub") } } }, "sync": { "interval": "2s", "verify": { "secret": "keys" } } });
        workspace.release(&arguments(&cluster, &url, more)).apply();
        let signed = cluster.api.object(SOURCE)["status"]["artifact"]["revision"].take();
        assert!(cluster.api.has("Deployment/default/web"));

        forge.commit("apps/map.yaml", &config_map("default", "unsigned"));
        eventually("the commit is refused", || {
            items(&cluster.api.object(SOURCE)["status"]["conditions"]).iter().any(|it| it["type"] == "SourceVerified" && it["status"] == "False")
        });
        assert_eq!(cluster.api.object(SOURCE)["status"]["artifact"]["revision"], signed);
        assert!(!cluster.api.has("ConfigMap/default/unsigned"));
    }
}
