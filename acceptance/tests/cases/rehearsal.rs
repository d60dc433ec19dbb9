//! A destroy that would be blocked does not begin, and whatever is cut short says what held it.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{object, policy},
    key_of,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use crate::{
    destroy::installed,
    install::{WIDGETS, manifests},
    sync::{ROOT, URL, sync},
};

const HELM: &str = "Deployment/flux-system/helm-controller";

/// A webhook on Kustomizations whose Service does not exist.
fn dead_webhook() -> serde_json::Value {
    let rule = json!({ "apiGroups": ["kustomize.toolkit.fluxcd.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["kustomizations"] });
    let webhook = json!({
        "name": "guard.test.example", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": { "service": { "namespace": "default", "name": "gone" } },
    });
    object("ValidatingWebhookConfiguration/guard", json!({ "webhooks": [webhook] }))
}

case! {
    fn a_dead_webhook_is_named_and_the_destroy_does_not_begin() {
        let with = |interval| sync(json!({ "url": URL, "substitutions": { "a": interval } })) + "timeouts = { update = \"6s\", delete = \"30s\" }";
        let (cluster, workspace, _) = installed(&with("1"));
        let webhook = key_of(&cluster.api.apply(&dead_webhook()));
        cluster.wait_until_guarded(ROOT, true);
        let before = (cluster.flux_keys(), cluster.controller_pods());
        workspace.try_destroy().fails(&["The removal would be blocked", "guard.test.example", "Nothing was deleted"]);
        assert_eq!((cluster.flux_keys(), cluster.controller_pods()), before);
        workspace.bootstrap(&with("2")).try_apply().fails(&["Timed out after 6s", "guard.test.example"]);

        cluster.api.delete(&webhook);
        cluster.wait_until_guarded(ROOT, false);
        workspace.destroy();
        cluster.assert_no_flux();
    }

    fn a_terminating_crd_says_what_holds_it() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap(&manifests(&[WIDGETS, "{apiVersion: test.example/v1, kind: Widget, metadata: {name: held, namespace: default}}"])).apply();
        cluster.api.apply(&object("Widget/default/held", json!({ "metadata": { "finalizers": ["example.com/cloud"] } })));
        let outcome = workspace.bootstrap("timeouts = { update = \"10s\" }").try_apply();
        outcome.fails(&["- 1 Widget", "Widget/default/held: the finalizer example.com/cloud holds it"]);
    }

    fn our_own_policy_never_blocks_a_destroy_and_anothers_stops_it_at_the_start() {
        let forbidding = |name, resource| policy(name, "DELETE", resource, "true", "'not today'");
        // This value is masked in what the API server says, and with it the name of our policy.
        let named_alike = "secrets_wo = { login = { data = { username = \"ours\" } } }";
        let ours = forbidding("ours", "deployments").map(|part| part.to_string());
        let (cluster, workspace, _) = installed(&(manifests(&[&ours[0], &ours[1]]) + named_alike));
        cluster.wait_until_guarded(HELM, true);
        let before = (cluster.flux_keys(), cluster.controller_pods());
        let crd = "CustomResourceDefinition/buckets.source.toolkit.fluxcd.io";
        // The API server reports only one refusal of a request, so ours may hide the second of these.
        for (resource, guarded) in [("customresourcedefinitions", crd), ("deployments", crd)] {
            let mut theirs = forbidding("theirs", resource);
            let probe = json!({ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["customresourcedefinitions"] });
            theirs[0]["spec"]["matchConstraints"]["resourceRules"].as_array_mut().unwrap().push(probe);
            cluster.enforce(&theirs, guarded);
            workspace.try_destroy().fails(&["The removal would be blocked", "'theirs'"]);
            assert_eq!((cluster.flux_keys(), cluster.controller_pods()), before);
            assert!(cluster.api.has("ValidatingAdmissionPolicyBinding/ours"));
            cluster.lift(&theirs, guarded);
        }
        workspace.destroy();
        cluster.assert_no_flux();
        assert_eq!(cluster.api.keys("ValidatingAdmissionPolicy", ""), Vec::<String>::new());
    }

    fn a_download_obeys_timeouts_and_ctrl_c() {
        let (silent, page) = (Proxy::alone(), Proxy::alone());
        page.answer(|_| Answer::Hang);
        let workspace = silent.workspace();
        workspace.bootstrap_from(&page.url, "timeouts = { read = \"1s\" }").plan().fails(&["Timed out after 1s while fetching the manifests"]);

        let later = "resource \"terraform_data\" \"later\" { input = \"x\" }";
        workspace.folder.write("later.tf", later);
        let unknown = "manifests = [\"# ${terraform_data.later.output}\"]";
        workspace.bootstrap_from(&page.url, &format!("{unknown}\ntimeouts = {{ read = \"2s\" }}")).try_apply().fails(&["Timed out after 2s"]);

        let data_source = format!("data \"flux_install\" \"this\" {{\ntarget_path = \"a\"\nbaseurl = {:?}\n}}", page.url);
        let resource = workspace.bootstrap_from(&page.url, "").folder.read("main.tf");
        for hcl in [resource, data_source] {
            page.take();
            let running = workspace.write(&hcl).start(&["plan"]);
            eventually("the download has begun", || !page.take().is_empty());
            running.process.interrupt();
            running.finish().fails(&["Stopped while fetching the manifests"]);
        }
    }
}
