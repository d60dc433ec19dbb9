//! Write-only values, and Secrets that are not ours.

use std::process::Command;

use acceptance::{
    Cluster, Workspace,
    fixtures::{namespace, object},
    process::output,
    proxy::{Answer, Proxy},
    text, tools,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sync::{ROOT, URL, sync};

const OWN: &str = "Secret/flux-system/flux-system";
const MARKER: &str = "MARKERxMARKERxMARKER";

fn with_password(password: &str) -> String {
    sync(json!({ "url": URL, "credentials_wo": { "password": password } }))
}

pub fn value(cluster: &Cluster, secret: &str, key: &str) -> String {
    String::from_utf8(STANDARD.decode(text(&cluster.api.object(secret)["data"][key])).unwrap()).unwrap()
}

#[track_caller]
fn assert_no_marker(place: &str, content: &str) {
    let hash: String = Sha256::digest(MARKER).iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    // In base64 it has three forms, by where it begins.
    let encoded = (0..3).map(|shift| STANDARD.encode(&MARKER[shift..shift + 15]));
    encoded.chain([MARKER.to_owned(), hash]).for_each(|form| assert!(!content.contains(&form), "{form} is in {place}"));
}

case! {
    fn no_secret_reaches_state_a_plan_a_log_or_an_error() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, (certificate, key)) = (proxy.workspace(), cluster.certificate(&[]));
        let key = format!("{key}{MARKER}\n");
        output(Command::new(acceptance::forge::forge_tool("ssh-keygen")).args(["-q", "-t", "ed25519", "-a1", "-N", MARKER, "-f"]).arg(workspace.folder.join("ssh")));
        let hosts = format!("git.example {}", workspace.folder.read("ssh.pub"));
        workspace.set_variable("TF_LOG", "trace");
        workspace.folder.write("variables.tf", "variable \"secret\" {\n type = any\n ephemeral = true\n}\n");
        let own = json!({ "sops": { "data": { "age.agekey": MARKER } } });
        for (public, credentials) in [
            (json!({ "url": URL }), json!({ "username": MARKER, "password": MARKER, "tls_certificate": certificate, "tls_key": key })),
            (json!({ "url": URL }), json!({ "bearer_token": MARKER })),
            (json!({ "url": URL }), json!({ "github_app": { "id": MARKER, "installation_id": MARKER, "private_key": key } })),
            (json!({ "url": "git@git.example:fleet", "known_hosts": hosts }), json!({ "ssh_private_key": workspace.folder.read("ssh"), "ssh_passphrase": MARKER })),
            (json!({ "url": "store.example", "bucket": "b" }), json!({ "access_key": MARKER, "secret_key": MARKER })),
        ] {
            workspace.folder.write("terraform.tfvars.json", json!({ "secret": { "own": own, "sync": credentials } }).to_string());
            workspace.bootstrap(&format!("secrets_wo = var.secret.own\nsync = merge({public}, {{ credentials_wo = var.secret.sync }})"));
            assert_no_marker("the plan's log", &workspace.run(&["plan", "-out=saved"]).succeeds().text);
            assert_no_marker("the plan's JSON", &workspace.run(&["show", "-json", "saved"]).succeeds().text);
            assert_no_marker("the saved plan", &acceptance::unzipped(&workspace.folder.join("saved")));
            assert_no_marker("the apply's log", &workspace.run(&["apply", "saved"]).succeeds().text);
            assert_no_marker("state", &workspace.folder.read("terraform.tfstate"));
            assert_no_marker("private state", &acceptance::private_state(&workspace.instances()[0]));
            assert!(cluster.api.object(OWN)["data"].as_object().unwrap().values().any(|it| *it == STANDARD.encode(MARKER)));
        }

        // Literals this time, which the CLI would quote from the source if an error pointed at them.
        workspace.set_variable("TF_LOG", "");
        let both = sync(json!({ "url": URL, "branch": "a", "tag": "b", "credentials_wo": { "password": MARKER } }));
        assert_no_marker("an error", &workspace.bootstrap(&both).plan().fails(&["sync.branch", "sync.tag"]).text);
        let in_url = sync(json!({ "url": format!("https://u:{MARKER}@git.example/r") }));
        assert_no_marker("an error", &workspace.bootstrap(&in_url).plan().fails(&["sync.url", "credentials_wo"]).text);
        proxy.answer(|seen| if seen.is("PATCH", "/secrets/") { Answer::Quote(422) } else { Answer::Pass });
        assert_no_marker("an error", &workspace.bootstrap(&with_password(MARKER)).try_apply().fails(&[OWN, "(hidden)"]).text);
    }

    fn a_changed_deleted_or_edited_secret_shows_in_the_plan_and_nothing_else_writes() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let own = "secrets_wo = { sops = { data = { \"age.agekey\" = \"k\" } } }\n";
        workspace.bootstrap(&(with_password("first") + own)).apply();
        let order: Vec<_> = proxy.take_changes();
        let position = |part| order.iter().position(|write| write.contains(part)).unwrap();
        assert!(position("/secrets/sops") < position("/deployments/"));
        (0..10).for_each(|_| drop(workspace.apply().says(&["0 added, 0 changed, 0 destroyed"])));
        assert_eq!(proxy.take_changes(), Vec::<String>::new());

        let uid = cluster.api.meta(OWN, "uid");
        let handled = || cluster.api.object(ROOT)["status"]["lastHandledReconcileAt"].take();
        let before = handled();
        let repairs = || {
            workspace.apply().says(&[OWN, "1 changed"]).never_says(&["Secret/flux-system/sops"]);
            assert_eq!(value(&cluster, OWN, "password"), "second");
        };
        workspace.bootstrap(&(with_password("second") + own));
        repairs();
        assert!(handled() != before && cluster.api.meta(OWN, "uid") == uid);
        cluster.api.patch(OWN, json!({ "stringData": { "password": "edited" } }));
        repairs();
        cluster.api.delete(OWN);
        repairs();
        workspace.bootstrap(&sync(json!({ "url": URL, "credentials_wo": { "bearer_token": "t" } }))).apply().says(&["This deletes Secrets", "- Secret/flux-system/sops"]);
        assert_eq!(cluster.api.object(OWN)["data"], json!({ "bearerToken": "dA==" }));
        assert!(!cluster.api.has("Secret/flux-system/sops"));
        workspace.bootstrap(&sync(json!({ "url": URL, "existing_secret": "flux-system" }))).plan().succeeds().never_says(&["This deletes Secrets"]);
        workspace.bootstrap(&with_password("")).plan().succeeds().says(&["This deletes Secrets", &format!("- {OWN}")]);
        workspace.destroy();
        assert!(!cluster.api.has(OWN));
    }

    fn a_secret_that_is_not_ours_is_checked_and_never_written() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let existing = |url: &str, name: &str| sync(json!({ "url": url, "existing_secret": name }));
        let theirs = "Secret/flux-system/theirs";
        workspace.bootstrap(&existing(URL, "theirs")).try_apply().fails(&[&format!("{theirs} does not exist"), "sync.existing_secret"]);
        workspace.bootstrap(&sync(json!({ "url": URL, "decryption_secret": "sops" }))).try_apply().fails(&["sync.decryption_secret"]);
        cluster.api.apply(&namespace("flux-system"));
        let data: Value = json!({ "stringData": { "identity": "k", "bearerToken": "t" } });
        cluster.api.apply(&object(theirs, data));
        workspace.bootstrap(&existing("git@git.example:fleet", "theirs")).try_apply().fails(&["lacks known_hosts"]);
        let overwriting = sync(json!({ "url": URL, "name": "theirs", "credentials_wo": { "password": "p" } }));
        workspace.bootstrap(&overwriting).try_apply().fails(&[&format!("{theirs} already exists")]);
        workspace.bootstrap("secrets_wo = { theirs = { data = {} } }").try_apply().fails(&[&format!("{theirs} already exists")]);

        workspace.bootstrap(&with_password("mine")).apply();
        let versions = cluster.api.metas(&[theirs, OWN], "resourceVersion");
        workspace.bootstrap(&existing(URL, "flux-system")).apply();
        workspace.bootstrap(&existing(URL, "theirs")).apply();
        workspace.destroy();
        assert_eq!(cluster.api.metas(&[theirs, OWN], "resourceVersion"), versions);
    }

    #[needs(long_run)]
    fn on_the_oldest_clis_only_write_only_arguments_fail() {
        let cluster = Cluster::start();
        for program in ["tofu", "terraform"] {
            let workspace = Workspace::under(tools::OLDEST_CLIS.join(program).to_str().unwrap(), &cluster);
            workspace.bootstrap(&with_password(MARKER)).plan().fails(&["sync.credentials_wo is write-only", "1.11"]).never_says(&[MARKER]);
            workspace.bootstrap(&sync(json!({ "url": URL }))).apply();
            workspace.assert_settled();
            workspace.destroy();
            cluster.assert_no_flux();
        }
    }
}
