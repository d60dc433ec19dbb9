//! What the waits of day zero know and say.

use acceptance::{Cluster, Workspace, eventually, fixtures::documents};
use serde_json::Value;

use super::{AGENT, POOL, cluster_with_a_node, declare, give, render};

case! {
    fn with_no_nodes_the_apply_goes_on_and_the_pods_start_later() {
        let cluster = Cluster::without_network();
        let workspace = Workspace::on(&cluster);
        give(&workspace, &render("mode=tunnel"));
        workspace.write(&declare("HelmRelease", "")).apply().says(&["The cluster has no nodes yet"]);
        assert_eq!(cluster.api.object("Deployment/net/relay")["status"]["readyReplicas"], Value::Null);
        cluster.add_node();
        eventually("the network is there", || cluster.api.object("Deployment/net/relay")["status"]["readyReplicas"] == 1);
        workspace.assert_settled();
    }

    fn a_timeout_names_the_plugins_pod_or_the_missing_network() {
        let cluster = cluster_with_a_node();
        let (workspace, short) = (Workspace::on(&cluster), "timeouts = { create = \"12s\" }");
        workspace.bootstrap(short).try_apply().fails(&["No node has a network", "cni plugin not initialized", "flux_prerequisite", "docs/guides/day-zero.md"])
            .never_says(&["toleration_keys"]);

        let workspace = Workspace::on(&cluster);
        give(&workspace, &render("image=missing"));
        workspace.write(&declare("HelmRelease", short)).try_apply().fails(&[&format!("{AGENT}: 0 of 1 pods are ready"), "container agent is in ImagePullBackOff", "Check the image's name"]);
        assert!(workspace.instances().is_empty() && cluster.api.has(AGENT));
        give(&workspace, &render("image=agent"));
        workspace.write(&declare("HelmRelease", "")).apply();
    }

    fn an_object_waits_for_the_crd_that_its_operator_makes() {
        let cluster = cluster_with_a_node();
        let workspace = Workspace::on(&cluster);
        let (crds, others): (Vec<_>, Vec<_>) = documents(&render("hasKeys=false")).into_iter().partition(|it| it["kind"] == "CustomResourceDefinition");
        let stream = |objects: &[Value]| objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>();
        let pools: Vec<_> = others.iter().filter(|it| it["kind"] == "Pool").cloned().collect();
        give(&workspace, &stream(&pools));
        workspace.write(&declare("HelmRelease", "")).try_apply().fails(&["Unknown kind", "manifests_wo[0], document 1"]);

        give(&workspace, &stream(&others));
        let running = workspace.start(&["apply", "-auto-approve"]);
        eventually("the plugin runs", || cluster.api.get(AGENT).is_some_and(|it| it["status"]["numberReady"] == 1));
        cluster.api.apply(&crds[0]);
        running.finish().succeeds();
        assert!(cluster.api.has(POOL));
        workspace.assert_settled();
    }
}
