//! Until Flux has an object, it is kept as declared.

use acceptance::{
    Cluster, Workspace,
    fixtures::{config_map, documents, namespace, object, policy},
    items, private_state,
    proxy::Proxy,
    text, unzipped,
};
use serde_json::json;

use super::{AGENT, HOOK, KEYS, LEGACY, POOL, SETTINGS, cluster_with_a_node, declare, give, render};

const WEBHOOK: &str = "ValidatingWebhookConfiguration/network";
const RELAY: &str = "Deployment/net/relay";

case! {
    fn drift_is_repaired_and_fresh_keys_are_no_change() {
        let cluster = cluster_with_a_node();
        let (api, proxy) = (&cluster.api, Proxy::before(&cluster));
        let workspace = proxy.workspace();
        let render_anew = |values| give(&workspace, &render(values));
        let has_matching_keys = || api.object(WEBHOOK)["webhooks"][0]["clientConfig"]["caBundle"] == api.object(KEYS)["data"]["ca.crt"];
        render_anew("mode=tunnel");
        workspace.write(&declare("HelmRelease", "")).apply().never_says(&["Warning"]);
        assert_eq!(api.keys("ConfigMap", "").into_iter().filter(|key| key.contains("/at-")).collect::<Vec<_>>(), [HOOK]);
        assert_eq!((api.object(RELAY)["status"]["readyReplicas"].as_u64(), workspace.attribute("objects")[POOL].as_bool()), (Some(1), Some(false)));
        let (keys, pods) = (api.object(KEYS), api.keys("Pod", ""));
        render_anew("mode=tunnel");
        workspace.assert_settled();

        api.patch(SETTINGS, json!({ "data": { "mode": "edited" } }));
        [LEGACY, WEBHOOK].into_iter().for_each(|key| api.delete(key));
        proxy.take();
        workspace.apply().says(&[&format!("{SETTINGS:?} = \"drifted\" ->"), &format!("+ {LEGACY:?}")]);
        assert_eq!(proxy.take_changes().len(), 3);
        assert!(api.object(SETTINGS)["data"]["mode"] == "tunnel" && api.has(LEGACY) && has_matching_keys());

        // A new deployer has every object written again, and takes all the fields of the old one.
        let template = api.object(RELAY)["spec"]["template"].take();
        render_anew("mode=native");
        workspace.write(&declare("Kustomization", "")).apply();
        let settings = api.object(SETTINGS);
        let managers: Vec<_> = items(&settings["metadata"]["managedFields"]).iter().map(|it| text(&it["manager"])).collect();
        assert_eq!((text(&settings["data"]["mode"]), managers), ("native", vec!["kustomize-controller"]));
        assert!(api.object(KEYS) == keys && has_matching_keys() && api.object(RELAY)["spec"]["template"] == template);
        assert_eq!(api.keys("Pod", ""), pods);

        api.delete(KEYS);
        workspace.apply();
        assert!(api.object(KEYS)["data"] != keys["data"] && has_matching_keys() && api.object(RELAY)["spec"]["template"] != template);

        proxy.take();
        render_anew("mode=native,hasKeys=false");
        workspace.apply().says(&[&format!("- {KEYS:?}")]);
        workspace.assert_settled();
        workspace.destroy();
        assert_eq!(proxy.take_changes(), [""; 0]);
        assert!([KEYS, AGENT, WEBHOOK].iter().all(|key| api.has(key)));
    }

    fn what_something_else_has_made_is_untouched() {
        let cluster = Cluster::start();
        let (api, workspace) = (&cluster.api, Workspace::on(&cluster));
        api.apply(&namespace("net"));
        let others = [api.apply(&config_map("net", "settings")), api.apply(&object(KEYS, json!({})))];
        let mut declared = namespace("own");
        declared["metadata"]["labels"] = json!({ "pod-security.kubernetes.io/enforce": "privileged" });
        give(&workspace, &format!("{}\n---\n{declared}", render("mode=tunnel")));
        workspace.write(&declare("Kustomization", "wait = false"));
        let said = ["Some objects are left as they are", &format!("- {SETTINGS} - {KEYS} Something else")];
        workspace.plan().succeeds().says(&said);
        workspace.apply();
        workspace.assert_settled().says(&said);
        assert_eq!([api.object(SETTINGS), api.object(KEYS)], others);

        api.delete(SETTINGS);
        api.patch("Namespace/own", json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "baseline" } } }));
        workspace.apply();
        assert_eq!(api.object(SETTINGS)["data"]["mode"], "tunnel");
        assert_eq!(api.object("Namespace/own")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
    }

    fn no_key_is_in_state_a_plan_a_log_or_an_error() {
        let cluster = Cluster::start();
        let (workspace, rendering) = (Workspace::under("terraform", &cluster), render("mode=tunnel"));
        let secret = documents(&rendering).into_iter().find(|it| it["kind"] == "Secret").unwrap();
        give(&workspace, &rendering);
        workspace.set_variable("TF_LOG_PROVIDER", "trace");
        workspace.set_variable("TF_LOG_PATH", "provider.log");
        let [quoting, mut binding] = policy("quoting", "CREATE", "secrets", "true", "'it has ' + object.data['ca.key']");
        [&quoting, &binding].into_iter().for_each(|part| drop(cluster.api.apply(part)));
        let is_refused = || cluster.api.try_apply(&object(&format!("Secret/default/probe-{}", fastrand::u32(..)), json!({ "data": { "ca.key": "" } })), "test").is_err();
        acceptance::eventually("the policy is in force", is_refused);
        let mut seen = workspace.write(&declare("HelmRelease", "wait = false")).try_apply().fails(&["it has (hidden)"]).text;
        assert!(workspace.instances().is_empty() && cluster.api.has(SETTINGS));

        binding["spec"]["validationActions"] = json!(["Warn"]);
        cluster.api.apply(&binding);
        acceptance::eventually("the policy only warns", || !is_refused());
        seen += &workspace.run(&["plan", "-out=saved"]).succeeds().never_says(&["left as they are"]).text;
        seen += &workspace.run(&["apply", "saved"]).succeeds().text;
        seen += &[unzipped(&workspace.folder.join("saved")), private_state(&workspace.instances()[0])].concat();
        seen += &["terraform.tfstate", "provider.log"].map(|file| workspace.folder.read(file)).concat();
        assert_eq!(cluster.api.object(KEYS)["data"], secret["data"]);
        assert!(seen.contains("applying webhooks") && !seen.contains(&text(&secret["data"]["ca.key"])[100..140]) && !seen.contains("PRIVATE KEY"));
    }

    fn it_works_in_a_fleet_and_starts_again_on_a_cluster_that_the_apply_replaces() {
        let clusters = [(); 3].map(|()| Cluster::start());
        let workspace = Workspace::with_provider("tofu", "clusters = { for name, it in terraform_data.cluster : name => { config_path = it.output } }");
        give(&workspace, &render("hasKeys=false"));
        let configure = |second: &Cluster| {
            let paths = json!({ "eu": clusters[0].kubeconfig, "us": second.kubeconfig });
            let made = format!("resource \"terraform_data\" \"cluster\" {{\nfor_each = {paths}\ninput = each.value\ntriggers_replace = each.value\n}}\n");
            workspace.write(&(made + &declare("HelmRelease", "for_each = toset([\"eu\", \"us\"])\ncluster = each.key\nwait = false")))
        };
        configure(&clusters[1]).apply();
        workspace.assert_settled();
        assert_eq!(clusters.each_ref().map(|it| it.api.has(AGENT)), [true, true, false]);

        let labels = json!({ "helm.toolkit.fluxcd.io/name": "network", "helm.toolkit.fluxcd.io/namespace": "flux-system" });
        clusters[1].api.patch(AGENT, json!({ "metadata": { "labels": labels } }));
        workspace.apply();
        configure(&clusters[2]).apply().says(&["This is another cluster"]);
        workspace.assert_settled();
        assert!(clusters.iter().all(|it| it.api.has(AGENT)));
    }

    fn bad_manifests_fail_at_validate_and_quote_nothing() {
        let workspace = Workspace::with_provider("tofu", "");
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: hunter2-hunter2}}";
        for (second, problem) in [
            ("kind: ConfigMap", "manifests_wo[1], document 1, line 1: the object has no apiVersion"),
            (&secret.replace("hunter2-", ""), "Secret/default/a is already in manifests_wo[0]"),
        ] {
            let hcl = format!("resource \"flux_prerequisite\" \"a\" {{\nhanded_to = \"HelmRelease\"\nmanifests_wo = {}\n}}\n", json!([secret, second]));
            workspace.write(&hcl).run(&["validate"]).fails(&[problem]).never_says(&["hunter2"]);
        }
    }
}
