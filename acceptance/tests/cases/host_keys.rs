//! A host's keys that were trusted once stay pinned.

use acceptance::{Cluster, Workspace, git_server::GitServer};
use serde_json::Value;

use crate::{
    deploy_key::key,
    git::{provider, resource, workspace},
    secrets::value,
};

const SECRET: &str = "Secret/flux-system/flux-system";
const CHANGED: &str = "The Git host's key has changed";

case! {
    #[needs(releases, sshd)]
    fn a_git_host_with_a_new_key_gets_no_push_until_that_key_is_accepted() {
        let (cluster, mut server) = (Cluster::start(), GitServer::start());
        let mut unpinned = server.settings();
        unpinned["ssh"]["known_hosts"] = Value::Null;
        let workspace = workspace(&cluster, &unpinned);
        let declare = |more: &str| workspace.write(&resource(&format!("path = \"eu\"\n{more}")));
        declare("").apply();
        workspace.assert_settled();
        let (trusted, old) = (value(&cluster, SECRET, "known_hosts"), server.fingerprint());

        server.change_host_keys();
        let refusal = [CHANGED, &old, &server.fingerprint(), "git.ssh.known_hosts"];
        workspace.try_apply().fails(&refusal);
        declare("log_level = \"debug\"").try_apply().fails(&refusal);
        // A new state learns the keys from the Secret, and a lost Secret gets them from state.
        crate::git::workspace(&cluster, &unpinned).write(&resource("path = \"eu\"")).try_apply().fails(&refusal);
        assert_eq!(value(&cluster, SECRET, "known_hosts"), trusted);
        cluster.api.delete(SECRET);
        workspace.try_apply().fails(&refusal);
        workspace.run(&["apply", "-auto-approve", "-replace=flux_bootstrap_git.this"]).fails(&refusal);
        assert!(server.commits() == 1 && !cluster.api.has(SECRET));

        workspace.set_provider(&provider(&cluster, &server.settings()));
        workspace.apply();
        workspace.set_provider(&provider(&cluster, &unpinned));
        workspace.assert_settled();
        assert_eq!((value(&cluster, SECRET, "known_hosts"), server.commits()), (server.known_hosts.clone(), 2));

        server.change_host_keys();
        workspace.try_destroy().fails(&[CHANGED]);
        workspace.try_destroy().fails(&[CHANGED]);
        assert_eq!(server.commits(), 2);
    }

    #[needs(sshd)]
    fn a_deploy_key_trusts_no_second_scan() {
        let (cluster, mut server) = (Cluster::start(), GitServer::start());
        let workspace = Workspace::on(&cluster);
        workspace.write(&key(&format!("scan_host = \"127.0.0.1:{}\"", server.port))).apply();
        let (trusted, old) = (value(&cluster, SECRET, "known_hosts"), server.fingerprint());
        server.change_host_keys();
        let refusal = [CHANGED, &old, &server.fingerprint(), "in place of scan_host"];

        cluster.api.delete(SECRET);
        workspace.apply();
        let after_lost_state = Workspace::on(&cluster);
        after_lost_state.write(&workspace.folder.read("main.tf")).try_apply().fails(&refusal);
        assert_eq!(value(&cluster, SECRET, "known_hosts"), trusted);
        workspace.run(&["apply", "-auto-approve", "-replace=flux_deploy_key.this"]).fails(&refusal);
        assert!(cluster.api.has(SECRET));

        workspace.write(&key(&format!("known_hosts = {:?}", server.known_hosts))).apply();
        assert_eq!(value(&cluster, SECRET, "known_hosts"), server.known_hosts);
    }
}
