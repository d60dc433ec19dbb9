//! How a destroy reads.

use acceptance::{
    Cluster, Workspace,
    fixtures::{config_map, deployment},
};
use serde_json::json;

use crate::gitops::GitOps;

case! {
    fn a_destroy_says_nothing_twice_and_a_cut_list_says_where_the_rest_is() {
        let gitops = GitOps::with_stand_ins();
        gitops.commit("apps", (0..14).map(|number| deployment("default", &format!("web-{number:02}"))).collect());
        let workspace = gitops.configure("on_destroy = \"drain\"");
        workspace.apply();
        workspace.set_variable("TF_LOG_PROVIDER", "info");
        let plan = workspace.run(&["plan", "-destroy"]).succeeds();
        plan.says(&["and 4 more, which TF_LOG=info shows", "left out of a list: Deployment/default/web-13"]);
        workspace.set_only_variables(&[]);
        let outcome = workspace.destroy();
        for summary in ["Warning: This uninstalls Flux", "Warning: The drain deletes"] {
            assert_eq!(outcome.text.matches(summary).count(), 1, "{}", outcome.text);
        }
    }

    fn the_cure_of_a_stuck_namespace_names_the_finalizers_that_still_hold_it() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap("").apply();
        let mut held = config_map("flux-system", "held");
        held["metadata"]["finalizers"] = json!(["backup.example/keep"]);
        cluster.api.apply(&held);
        cluster.api.delete("Namespace/flux-system");
        workspace.destroy().says(&["The namespace is still held", "ConfigMap/flux-system/held: backup.example/keep"]);
    }
}
