//! Ctrl-C between the write of a key or of an export and its reply.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::object,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::{
    deploy_key::{KNOWN_HOSTS, key},
    wait::exporting,
};

/// Stops an apply once its write to the path that has `part` has taken effect.
fn interrupt_at(part: &'static str, proxy: &Proxy, workspace: &Workspace) {
    let is_written = Arc::new(AtomicBool::new(false));
    let flag = is_written.clone();
    proxy.answer(move |seen| {
        if seen.is_write() && seen.path.contains(part) { Answer::Withhold(flag.clone()) } else { Answer::Pass }
    });
    let running = workspace.start(&["apply", "-auto-approve"]);
    eventually("the write is made", || is_written.load(SeqCst));
    running.process.interrupt();
    running.finish().fails(&["Interrupted"]);
    proxy.answer(|_| Answer::Pass);
}

case! {
    fn a_key_is_recorded_before_it_is_written() {
        let (cluster, secret) = (Cluster::start(), "Secret/flux-system/flux-system");
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.write(&key(&format!("known_hosts = {KNOWN_HOSTS:?}")));
        interrupt_at("/secrets/", &proxy, &workspace);
        workspace.destroy();
        assert!(!cluster.api.has(secret));

        // A key whose state was lost is older than the create that carries on with it.
        workspace.apply();
        let public_key = workspace.attribute("public_key");
        workspace.lose_state();
        interrupt_at("/secrets/", &proxy, &workspace);
        workspace.apply();
        assert_eq!(workspace.attribute("public_key"), public_key);
    }

    fn an_export_is_recorded_before_it_is_written() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, [first, second]) = (proxy.workspace(), ["ConfigMap/default/first", "ConfigMap/default/second"]);
        let set_host = |host: &str| cluster.api.apply(&object("ConfigMap/default/source", json!({ "data": { "host": host } })));
        set_host("a");
        interrupt_at("/configmaps", &proxy, workspace.write(&exporting("this", "source", "first")));
        workspace.destroy();
        assert!(!cluster.api.has(first));

        interrupt_at("/configmaps", &proxy, &workspace);
        set_host("b");
        workspace.apply();
        assert_eq!(cluster.api.object(first)["data"]["host"], "b");

        interrupt_at("/configmaps", &proxy, workspace.write(&exporting("this", "source", "second")));
        assert!(cluster.api.has(first) && cluster.api.has(second));
        workspace.destroy();
        assert!(!cluster.api.has(first) && !cluster.api.has(second));
    }
}
