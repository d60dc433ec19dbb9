//! Which requests are sent, and which are sent again.

use std::{
    net::{SocketAddr, TcpStream},
    sync::OnceLock,
    time::{Duration, Instant},
};

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{documents, object},
    git_server::GitServer,
    process::free_port,
    proxy::{Answer, Proxy},
    text, tools,
};
use serde_json::json;

use super::make_source;
use crate::{
    deploy_key::key,
    install::{WIDGETS, manifests},
    namespace_deletion::add_dead_api,
    wait::exporting,
};

const TARGET: &str = "ConfigMap/default/target";

/// Has the port drop every packet on another address of loopback, for as long as the result is held. The kernel does
/// that for a listener whose queue is full.
fn drop_packets(port: u16) -> impl Sized {
    let (runtime, address) = (tokio::runtime::Runtime::new().unwrap(), SocketAddr::from(([127, 0, 0, 2], port)));
    let listener = runtime.block_on(async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(address).unwrap();
        socket.listen(1).unwrap()
    });
    let queued: Vec<_> =
        std::iter::from_fn(|| TcpStream::connect_timeout(&address, Duration::from_secs(1)).ok()).collect();
    (listener, queued, runtime)
}

/// Gives fifteen exports to one ConfigMap, whose keys begin with `prefix`.
fn many_exports(prefix: &str) -> String {
    exporting("this", "source", "target")
        .replace("fields = { host", &format!("count = 15\nfields = {{ \"{prefix}${{count.index}}\""))
}

fn widget(name: &str, spec: serde_json::Value) -> serde_json::Value {
    object(&format!("Widget/default/{name}"), json!({ "apiVersion": "test.example/v1", "spec": spec }))
}

case! {
    #[needs(dynamic_linking, sshd)]
    fn a_name_whose_first_address_is_dead_is_reached_at_its_second() {
        let (cluster, git) = (Cluster::start(), GitServer::start());
        let server = cluster.api.server.replace("127.0.0.1", "kubernetes.test");
        let _dead = [server.rsplit(':').next().unwrap().parse().unwrap(), git.port].map(drop_packets);
        let workspace = Workspace::with_provider("tofu", &format!("kubernetes = {}", json!({ "config_path": cluster.kubeconfig, "host": server })));
        let resolver = tools::conda_environment(&["nss_wrapper=1.1"]).join("lib/libnss_wrapper.so");
        workspace.set_variable("LD_PRELOAD", resolver.to_str().unwrap());
        workspace.set_variable("NSS_WRAPPER_HOSTS", &workspace.folder.write("hosts", "127.0.0.2 kubernetes.test\n127.0.0.1 kubernetes.test\n"));
        workspace.write(&key(&format!("scan_host = \"kubernetes.test:{}\"\ntimeouts = {{ create = \"80s\" }}", git.port))).apply();
        assert!(text(&workspace.attribute("known_hosts")).contains("ssh-ed25519"));

        workspace.set_variable("FLUX_FORGET_UNREACHABLE", "true");
        workspace.run(&["apply", "-refresh-only", "-auto-approve"]).succeeds();
        assert_eq!(workspace.instances().len(), 1);
    }

    fn exports_of_three_states_to_one_object_all_arrive() {
        let cluster = Cluster::start();
        make_source(&cluster, "source");
        let (proxy, first_patch) = (Proxy::before(&cluster), OnceLock::new());
        // For a while every write loses its race, as it may among many more states.
        proxy.answer(move |seen| {
            let loses = seen.is("PATCH", "/target") && first_patch.get_or_init(Instant::now).elapsed() < Duration::from_secs(3);
            if loses { Answer::Status(409) } else { Answer::Pass }
        });
        let states = ["a", "b", "c"].map(|prefix| (proxy.workspace(), many_exports(prefix)));
        let all_run = |command| states.each_ref().map(|(state, hcl)| state.write(hcl).start(&[command, "-auto-approve"])).map(|running| running.finish().succeeds());
        all_run("apply");
        assert_eq!(cluster.api.object(TARGET)["data"].as_object().unwrap().len(), 45);
        all_run("destroy");
        assert!(!cluster.api.has(TARGET));
    }

    fn an_export_whose_target_goes_before_its_write_makes_it_again() {
        let cluster = Cluster::start();
        make_source(&cluster, "source");
        cluster.api.apply(&object(TARGET, json!({ "data": { "other": "key" } })));
        let (proxy, api, deleted) = (Proxy::before(&cluster), cluster.api.clone(), OnceLock::new());
        proxy.answer(move |seen| {
            if seen.is("PATCH", "/target") {
                deleted.get_or_init(|| api.delete(TARGET));
            }
            Answer::Pass
        });
        proxy.workspace().write(&exporting("this", "source", "target")).apply();
        assert_eq!(cluster.api.object(TARGET)["data"], json!({ "host": "source" }));
    }

    fn an_object_that_is_too_large_to_store_is_sent_once() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        // The first is past etcd's limit, and the second past that of the API server's client for etcd.
        for size in [1_700_000, 2_500_000] {
            workspace.folder.write("large.json", widget("large", json!({ "text": "a".repeat(size) })).to_string());
            let outcome = workspace.bootstrap(&format!("manifests = [{}, file(\"large.json\")]", json!(WIDGETS))).try_apply();
            outcome.fails(&["Widget/default/large", "too large for the cluster"]);
            assert_eq!(proxy.take().iter().filter(|seen| seen.is("PATCH", "/widgets/large")).count(), 1);
        }
    }

    fn a_drains_plan_does_not_wait_for_unrelated_apis_that_are_broken() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        workspace.bootstrap("on_destroy = \"drain\"").apply();
        let mut crd = documents(WIDGETS).remove(0);
        cluster.api.apply(&crd);
        cluster.api.apply(&widget("stored", json!({})));
        let mut newer = crd["spec"]["versions"][0].clone();
        (newer["name"], newer["storage"]) = ("v2".into(), false.into());
        crd["spec"]["versions"].as_array_mut().unwrap().push(newer);
        let webhook = json!({ "conversionReviewVersions": ["v1"], "clientConfig": { "url": format!("https://127.0.0.1:{}/", free_port()) } });
        crd["spec"]["conversion"] = json!({ "strategy": "Webhook", "webhook": webhook });
        cluster.api.apply(&crd);
        let list = || cluster.api.send(reqwest::Method::GET, "/apis/test.example/v2/widgets?limit=500", None);
        eventually("the kind cannot be listed", || matches!(list(), Err((500, _))));
        add_dead_api(&cluster);

        proxy.take();
        workspace.run(&["plan", "-destroy"]).succeeds().says(&["widgets.test.example", "metrics.k8s.io/v1beta1"]);
        let seen = proxy.take();
        for broken in ["/widgets", "/metrics.k8s.io/"] {
            assert_eq!(seen.iter().filter(|seen| seen.path.contains(broken)).count(), 2, "{broken}");
        }
    }

    fn discovery_is_not_repeated_for_each_object() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let widgets: Vec<_> = (0..100).map(|number| widget(&format!("w{number}"), json!({})).to_string()).collect();
        let workspace = proxy.workspace();
        workspace.bootstrap(&manifests(&[WIDGETS, &widgets.join("\n---\n")])).apply();
        workspace.destroy();
        let is_discovery = |path: &str| path.starts_with("/apis") && path.matches('/').count() <= 3;
        let discoveries = proxy.take().iter().filter(|seen| is_discovery(&seen.path)).count();
        assert!(discoveries < 50, "there were {discoveries}");
    }
}
