//! Clusters that differ from a plain one. A proxy before the real API server stands in for the cloud or the gateway.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use acceptance::{
    Cluster, Workspace,
    fixtures::{namespace, object},
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::wait::exporting;

case! {
    fn a_new_cluster_gets_time_to_come_up_and_to_grant_access() {
        let cluster = Cluster::start();
        let (proxy, requests) = (Proxy::before(&cluster), AtomicUsize::new(0));
        let workspace = proxy.workspace();
        proxy.answer(|_| Answer::Status(401));
        workspace.bootstrap("timeouts = { create = \"4s\" }").try_apply().fails(&["Cannot sign in"]);
        assert!(proxy.take().len() > 1);

        // As on EKS, the identity is first unknown, and then known but without rights.
        proxy.answer(move |_| match requests.fetch_add(1, SeqCst) {
            0 => Answer::Json(404, json!("no such cluster yet")),
            1 => Answer::Status(401),
            2 => Answer::Status(403),
            _ => Answer::Pass,
        });
        workspace.bootstrap("").apply();
        assert_eq!(cluster.controller_pods().len(), 7);
    }

    fn the_administrator_of_one_namespace_can_wait_there() {
        let (cluster, other) = (Cluster::start(), Cluster::start());
        let as_tenant = |cluster: &Cluster| {
            cluster.api.apply(&object("ConfigMap/default/source", json!({ "apiVersion": "v1", "data": { "host": "db" } })));
            cluster.run("kubectl", &["create", "role", "tenant", "--verb=*", "--resource=*"]);
            cluster.run("kubectl", &["create", "rolebinding", "tenant", "--role=tenant", "--user=limited"]);
            format!("kubernetes = {}", json!({ "host": cluster.api.server, "cluster_ca_certificate": cluster.ca, "token": cluster.limited_token }))
        };
        let workspace = Workspace::with_provider("tofu", &as_tenant(&cluster));
        workspace.write(&exporting("this", "source", "target")).apply();
        assert_eq!(cluster.api.object("ConfigMap/default/target")["data"]["host"], "db");
        workspace.assert_settled();

        workspace.set_provider(&as_tenant(&other));
        workspace.plan().succeeds().says(&["This is another cluster"]);
        workspace.set_provider(&format!("kubernetes = {{ config_path = {:?} }}", cluster.kubeconfig));
        workspace.assert_settled().never_says(&["another cluster"]);
        workspace.destroy();
        assert!(!cluster.api.has("ConfigMap/default/target"));
    }

    fn an_old_cluster_behind_a_gateway_that_refuses_lists_of_metadata() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        proxy.answer(|seen| match seen.path.as_str() {
            "/version" => Answer::Json(200, json!({ "minor": "30+", "gitVersion": "v1.30.14-eks-a1b2c3" })),
            _ if seen.accept.contains("PartialObjectMetadataList") => Answer::Say(400, "unexpected type received".into()),
            _ => Answer::Pass,
        });
        let workspace = proxy.workspace();
        workspace.bootstrap("").apply().says(&["Flux v2.8.8 needs Kubernetes 1.33 or later, and the cluster has 1.30"]);
        let workload = cluster.deploy_workload("flux-system");
        workspace.destroy();
        cluster.assert_no_flux();
        assert!(cluster.api.has(&workload));
    }

    fn each_warning_of_the_api_server_is_shown_once() {
        let cluster = Cluster::start();
        cluster.api.apply(&namespace("shop"));
        let headless = |name: &str| {
            let spec = json!({ "clusterIP": "None", "externalIPs": ["192.0.2.7"] });
            object(&format!("Service/shop/{name}"), json!({ "apiVersion": "v1", "spec": spec })).to_string()
        };
        let outcome = Workspace::on(&cluster).bootstrap(&format!("manifests = {}", json!([headless("a"), headless("b")]))).apply();
        let outcome = outcome.says(&["drew warnings", "To apply Service/shop/"]).never_says(&["older than Flux supports"]);
        assert_eq!(outcome.text.matches("spec.externalIPs").count(), 1, "{}", outcome.text);
    }
}
