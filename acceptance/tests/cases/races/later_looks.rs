//! What comes into the way of a run once it has begun, and what it cannot read.

use acceptance::{
    Cluster, Running, eventually,
    fixtures::{config_map, deployment, flux_object, kustomization, namespace, object, protected},
    history::releases::as_the_cli_installs,
    proxy::{Answer, Proxy},
};
use serde_json::{Value, json};

use crate::{
    gitops::GitOps,
    install::{WIDGETS, manifests},
    render::as_kubectl_reads,
};

const DRAIN: &str = "on_destroy = \"drain\"\n";
const HELD: &str = "ConfigMap/default/held";
const LATE: &str = "Deployment/default/late";

/// Starts a drain that waits for a finalizer, and has waves still to come.
fn start_a_drain_that_waits(gitops: &GitOps) -> Running {
    gitops.commit("late", vec![deployment("default", "late")]);
    gitops.commit("team", vec![config_map("default", "held")]);
    gitops.commit("apps", vec![kustomization("flux-system", "team", json!({}))]);
    gitops.configure(DRAIN).apply();
    gitops.wait_until_deployed(&["Kustomization/flux-system/team"]);
    gitops.cluster.api.patch(HELD, json!({ "metadata": { "finalizers": ["example.com/slow"] } }));
    let running = gitops.workspace.start(&["destroy", "-auto-approve"]);
    eventually("the drain waits", || !gitops.keeps(HELD));
    running
}

fn a_drain_leaves_a_neighbour_that_arrives_its_workloads(gitops: GitOps) {
    let running = start_a_drain_that_waits(&gitops);
    let confined =
        json!(as_the_cli_installs("second", gitops.is_real)).to_string().replace("namespaces=true", "namespaces=false");
    let objects: Vec<Value> = serde_json::from_str(&confined).unwrap();
    objects
        .iter()
        .filter(|it| it["kind"] != "CustomResourceDefinition")
        .for_each(|it| drop(gitops.cluster.api.apply(it)));
    let source = json!({ "url": gitops.url(), "ref": { "branch": "main" }, "interval": "1m" });
    gitops.cluster.api.apply(&object("GitRepository/second/own", json!({ "spec": source })));
    let own = json!({ "sourceRef": { "kind": "GitRepository", "name": "own" } });
    gitops.cluster.api.apply(&kustomization("second", "late", own));
    gitops.wait_until_deployed(&["Kustomization/second/late"]);
    gitops.cluster.api.patch(HELD, json!({ "metadata": { "finalizers": null } }));

    let outcome = running.finish();
    assert!(gitops.keeps(LATE) && gitops.keeps("Kustomization/second/late"));
    outcome.succeeds().says(&["Kustomization/second/late: this Flux may not be the one", "The CRDs are shared"]);
    assert!(!gitops.cluster.api.has("Deployment/flux-system/kustomize-controller"));
}

under_both! {
    a_neighbour_arrives_in_a_drain, a_neighbour_arrives_in_a_drain_with_real_controllers: a_drain_leaves_a_neighbour_that_arrives_its_workloads;
}

/// Makes the object once the run has sent a deletion that names `part`, and before that takes effect.
fn make_before_deletion(cluster: &Cluster, proxy: &Proxy, part: &'static str, object: Value) {
    let api = cluster.api.clone();
    proxy.answer(move |seen| {
        if seen.is("DELETE", part) {
            api.apply(&object);
        }
        Answer::Pass
    });
}

fn widget(key: &str) -> Value {
    object(key, json!({ "apiVersion": "test.example/v1" }))
}

case! {
    fn a_drain_stops_at_a_deployer_that_it_has_not_announced() {
        let gitops = GitOps::with_stand_ins();
        let running = start_a_drain_that_waits(&gitops);
        gitops.cluster.api.apply(&kustomization("default", "late", json!({})));
        gitops.wait_until_deployed(&["Kustomization/default/late"]);
        gitops.cluster.api.patch(HELD, json!({ "metadata": { "finalizers": null } }));
        running.finish().fails(&["would now lose more than it announced", "Kustomization/default/late", LATE]);
        assert!(gitops.keeps(LATE));
        gitops.workspace.destroy().says(&[LATE]);
        assert!(!gitops.cluster.api.has(LATE));
    }

    fn a_drain_keeps_what_would_take_an_unreadable_kind_along() {
        // The first is of an API that is down, and the second of an identity that may not list the kind.
        for (code, path) in [(503, "/apis/test.example/v1/"), (403, "/v1/widgets")] {
            let gitops = GitOps::with_stand_ins();
            let (proxy, crd) = (gitops.interpose(), as_kubectl_reads(WIDGETS).into_values().next().unwrap());
            gitops.commit("apps", vec![namespace("shop"), crd, config_map("shop", "drained")]);
            gitops.configure(DRAIN).apply();
            gitops.cluster.api.apply(&protected(widget("Widget/shop/kept")));
            proxy.answer(move |seen| if seen.path.contains(path) { Answer::Status(code) } else { Answer::Pass });
            let outcome = gitops.workspace.destroy();
            assert!(gitops.keeps("Namespace/shop") && gitops.keeps("Widget/shop/kept"), "after a {code}");
            assert!(!gitops.cluster.api.has("ConfigMap/shop/drained"));
            outcome.says(&["widgets.test.example: it may take widgets.test.example along"]);
        }
    }

    #[needs(releases)]
    fn an_update_deletes_no_object_that_was_made_under_a_crd_that_it_drops() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, notes) = (proxy.workspace(), config_map("default", "notes").to_string());
        workspace.release(&(manifests(&[WIDGETS, &notes]) + "deletion_protection = true")).apply();

        make_before_deletion(&cluster, &proxy, "/configmaps/notes", widget("Widget/default/late"));
        let outcome = workspace.release("deletion_protection = true").apply();
        assert!(cluster.api.has("Widget/default/late"));
        outcome.says(&["widgets.test.example: it has objects that are not deleted"]);

        make_before_deletion(&cluster, &proxy, "/deployments/helm-controller", flux_object("HelmRelease", "default", "late"));
        let without_helm = "components = [\"source-controller\", \"kustomize-controller\", \"notification-controller\"]";
        let outcome = workspace.release(&format!("{without_helm}\ndeletion_protection = true")).try_apply();
        assert!(cluster.api.has("HelmRelease/default/late"));
        outcome.fails(&["would now lose more than it announced", "objects of the kind HelmRelease"]);
        workspace.plan().fails(&["deletion_protection refuses", "1 HelmRelease"]);
    }
}
