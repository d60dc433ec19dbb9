//! `flux_deploy_key`.

use std::process::Command;

use acceptance::{
    Cluster, Workspace,
    fixtures::object,
    forge::{Forge, forge_tool},
    process::output,
    text,
};
use serde_json::json;

use crate::secrets::value;

const SECRET: &str = "Secret/flux-system/flux-system";
pub const KNOWN_HOSTS: &str =
    "git.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f\n";

pub fn key(body: &str) -> String {
    format!("resource \"flux_deploy_key\" \"this\" {{\n{body}\n}}\n")
}

case! {
    fn a_key_is_made_once_and_changes_only_when_told() {
        let (cluster, forge) = (Cluster::start(), Forge::start(None));
        let workspace = Workspace::on(&cluster);
        let scanning = format!("scan_host = {:?}\n", forge.ssh);
        let public_key = || text(&workspace.attribute("public_key")).to_owned();
        // As OpenSSH derives it from what the Secret holds.
        let derived = || {
            let file = workspace.folder.write("identity", value(&cluster, SECRET, "identity"));
            output(Command::new("chmod").args(["600", &file]));
            output(Command::new(forge_tool("ssh-keygen")).args(["-y", "-f", &file])).trim().to_owned()
        };
        workspace.write(&key(&scanning)).apply();
        let first = public_key();
        assert!(first.starts_with("ssh-ed25519 ") && first == derived());
        assert!(!workspace.folder.read("terraform.tfstate").contains("PRIVATE"));
        let scanned = output(Command::new(forge_tool("ssh-keyscan")).args(["-q", "-p", &forge.ssh[10..], "127.0.0.1"]));
        assert_eq!(value(&cluster, SECRET, "known_hosts"), scanned);
        drop(forge);

        workspace.assert_settled();
        cluster.api.patch(SECRET, json!({ "stringData": { "known_hosts": "edited" } }));
        workspace.apply();
        assert_eq!(value(&cluster, SECRET, "known_hosts"), scanned);
        let pinned = format!("known_hosts = {scanned:?}\n");
        workspace.lose_state();
        workspace.write(&key(&pinned)).apply();
        assert_eq!(public_key(), first);

        let mut seen = vec![first];
        for (body, prefix) in [("triggers = { year = 1 }", "ssh-ed25519"), ("algorithm = \"ecdsa\"", "ecdsa-sha2-nistp384"), ("algorithm = \"rsa\"", "ssh-rsa")] {
            workspace.write(&key(&format!("{pinned}{body}"))).apply().says(&["1 changed"]);
            assert!(public_key().starts_with(prefix) && !seen.contains(&public_key()) && public_key() == derived());
            seen.push(public_key());
        }
        cluster.api.delete(SECRET);
        workspace.write(&key(&pinned)).apply().says(&["1 added"]);
        seen.push(public_key());
        workspace.run(&["apply", "-auto-approve", "-replace=flux_deploy_key.this"]).succeeds();
        assert!(!seen.contains(&public_key()));
        let identity = value(&cluster, SECRET, "identity");
        workspace.destroy();
        assert!(!cluster.api.has(SECRET) && cluster.api.has("Namespace/flux-system"));

        cluster.api.apply(&object(SECRET, json!({ "stringData": { "identity": identity, "known_hosts": scanned } })));
        workspace.write(&key(&format!("{pinned}triggers = {{ year = 1 }}"))).try_apply().fails(&["already exists", "Import it"]);
        workspace.run(&["import", "flux_deploy_key.this", "flux-system/flux-system"]).succeeds();
        workspace.apply();
        workspace.assert_settled();
        assert!(value(&cluster, SECRET, "identity") == identity && public_key() == derived());

        let heir = Workspace::on(&cluster);
        heir.write(&key(&pinned)).run(&["import", "flux_deploy_key.this", "flux-system/flux-system"]).succeeds();
        heir.apply();
        workspace.destroy();
        assert!(cluster.api.has(SECRET) && value(&cluster, SECRET, "identity") == identity);
        heir.destroy();
        assert!(!cluster.api.has(SECRET));
    }
}
