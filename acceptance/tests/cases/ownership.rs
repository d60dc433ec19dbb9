//! What is ours goes, and nothing else does.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{FLUX, deployment, object, policy},
    key_of,
    proxy::{Answer, Proxy},
    text,
};
use serde_json::json;

use crate::{
    destroy::installed,
    install::{WIDGETS, manifests},
    stored_state::edit_private,
    sync::{ROOT, URL, sync},
};

const OWNER: &str = "terraform-provider-flux/owner";
const HELM: &str = "Deployment/flux-system/helm-controller";

fn owners(cluster: &Cluster) -> BTreeSet<String> {
    let marked = cluster.flux_keys().into_iter().filter(|key| !key.starts_with("CustomResourceDefinition/"));
    marked.map(|key| text(&cluster.api.object(&key)["metadata"]["annotations"][OWNER]).to_owned()).collect()
}

/// Holds back every write whose path has `part` in it, until the second flag is set. The first says that one came. The
/// run gets no Lease.
fn hold_writes(proxy: &Proxy, part: &'static str) -> (Arc<AtomicBool>, Arc<AtomicBool>) {
    let (has_come, may_go) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let flags = (has_come.clone(), may_go.clone());
    proxy.answer(move |seen| {
        if seen.is_about_lease() {
            return Answer::Status(403);
        }
        if seen.is_write() && seen.path.contains(part) {
            has_come.store(true, SeqCst);
            eventually("the write may go on", || may_go.load(SeqCst));
        }
        Answer::Pass
    });
    flags
}

case! {
    #[needs(long_run)]
    fn a_flux_that_the_operator_or_the_cli_has_taken_over_is_left_alone() {
        let (cluster, workspace, _) = installed("");
        let (state, keys) = (workspace.folder.read("terraform.tfstate"), cluster.flux_keys());
        let crd = WIDGETS.replace("test.example", "fluxcd.controlplane.io").replace("Widget", "FluxInstance").replace("widgets", "fluxinstances");
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", crd)]);
        let instance = key_of(&cluster.api.apply(&object("FluxInstance/flux-system/flux", json!({}))));
        cluster.api.patch(HELM, json!({ "metadata": { "labels": { "app.kubernetes.io/managed-by": "flux-operator" } } }));
        workspace.destroy().says(&["The Flux Operator has taken over"]);
        assert_eq!(cluster.flux_keys(), keys);

        cluster.api.delete(&instance);
        cluster.run("flux", &["install", "--log-level=debug"]);
        workspace.folder.write("terraform.tfstate", &state);
        workspace.destroy().says(&["Another tool has taken over"]);
        assert!(keys.iter().all(|key| cluster.api.has(key)));

        workspace.bootstrap("adopt = true").folder.write("terraform.tfstate", &state);
        workspace.apply();
        workspace.destroy();
        assert!(!cluster.api.has(HELM));
    }

    fn labels_names_and_copied_marks_prove_nothing() {
        let (cluster, workspace, _) = installed("");
        let labels = json!({ "app.kubernetes.io/part-of": "flux", "app.kubernetes.io/instance": "flux-system" });
        let mut bare_set = deployment("flux-system", "source-controller-cache");
        bare_set["kind"] = "ReplicaSet".into();
        let mut copy = deployment("flux-system", "copy");
        copy["metadata"]["annotations"] = json!({ OWNER: owners(&cluster).first() });
        let lookalikes = [
            deployment("flux-system", "dashboard"),
            deployment("flux-system", "helm-controller-exporter"),
            object("ServiceAccount/flux-system/dashboard", json!({})),
            object("ClusterRole/dashboard", json!({})),
            bare_set,
            copy,
        ];
        let mut keys = Vec::new();
        for mut lookalike in lookalikes {
            lookalike["metadata"]["labels"] = labels.clone();
            keys.push(key_of(&cluster.api.apply(&lookalike)));
        }
        let pods = || cluster.api.keys("Pod", "app in (dashboard,helm-controller-exporter,source-controller-cache,copy)");
        eventually("they have pods", || pods().len() == 4);
        let (uids, pods_before) = (cluster.api.metas(&keys, "uid"), pods());
        workspace.destroy();
        assert_eq!((cluster.api.metas(&keys, "uid"), pods()), (uids.clone(), pods_before));

        // Nor does an import record them.
        workspace.apply();
        workspace.lose_state();
        workspace.run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        workspace.apply();
        workspace.destroy();
        assert_eq!(cluster.api.metas(&keys, "uid"), uids);
        assert_eq!(cluster.api.keys("CustomResourceDefinition", FLUX), Vec::<String>::new());
    }

    #[needs(long_run)]
    fn a_policys_words_recreate_nothing_and_a_recreation_is_in_the_plan() {
        let (cluster, tool) = (Cluster::start(), "Deployment/default/tool");
        let workspace = Workspace::on(&cluster);
        let with = |edit: fn(&mut serde_json::Value)| {
            let mut object = deployment("default", "tool");
            edit(&mut object);
            workspace.bootstrap(&manifests(&[&object.to_string()]))
        };
        with(|_| ()).apply();
        let uid = cluster.api.meta(tool, "uid");
        let freeze = policy("freeze", "UPDATE", "deployments", "object.metadata.name == 'tool'", "'production is immutable this week'");
        cluster.enforce(&freeze, tool);
        with(|it| it["spec"]["replicas"] = 2.into()).try_apply().fails(&["immutable this week"]);
        assert_eq!(cluster.api.meta(tool, "uid"), uid);

        cluster.lift(&freeze, tool);
        with(|it| {
            it["spec"]["selector"]["matchLabels"]["tier"] = "a".into();
            it["spec"]["template"]["metadata"]["labels"]["tier"] = "a".into();
        });
        workspace.plan().succeeds().says(&["This deletes and recreates objects", &format!("- {tool}")]);
        workspace.apply();
        assert_ne!(cluster.api.meta(tool, "uid"), uid);
    }

    #[needs(long_run)]
    fn of_two_creates_at_once_that_cannot_take_turns_one_owns_everything() {
        let cluster = Cluster::start();
        // The first is overtaken before it has written anything, and then when it has written half.
        for part in ["/namespaces", "/deployments/"] {
            let proxy = Proxy::before(&cluster);
            let (overtaken, other) = (proxy.workspace(), Workspace::on(&cluster));
            let (has_come, may_go) = hold_writes(&proxy, part);
            let running = overtaken.bootstrap("").start(&["apply", "-auto-approve"]);
            eventually("the first is under way", || has_come.load(SeqCst));
            other.bootstrap("").apply();
            let winner = owners(&cluster);
            may_go.store(true, SeqCst);
            running.finish().fails(&["Another resource has taken this installation over"]);
            overtaken.destroy();
            assert_eq!((owners(&cluster), winner.len()), (winner, 1));
            other.assert_settled();
            other.destroy();
            cluster.assert_no_flux();
        }
    }

    fn the_inventory_of_a_failed_takeover_does_not_end_our_destroy() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (ours, other) = (proxy.workspace(), proxy.workspace());
        ours.bootstrap("").apply();
        proxy.answer(|seen| if seen.is_write() && seen.path.contains("/customresourcedefinitions/") { Answer::Status(422) } else { Answer::Pass });
        other.bootstrap("").try_apply().fails(&["The cluster refused"]);
        ours.try_destroy().fails(&["Cannot delete CustomResourceDefinition"]);
        proxy.answer(|_| Answer::Pass);
        ours.destroy();
        assert_eq!(cluster.api.keys("CustomResourceDefinition", FLUX), Vec::<String>::new());
    }

    fn a_successor_counts_only_in_the_run_that_saw_it() {
        let (cluster, workspace, _) = installed("");
        edit_private(&workspace, |record| record["has_successor"] = true.into());
        workspace.run(&["destroy", "-auto-approve", "-refresh=false"]).succeeds();
        cluster.assert_no_flux();
    }

    fn what_a_killed_update_made_is_still_ours() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, before) = (proxy.workspace(), sync(json!({ "url": URL })));
        workspace.bootstrap(&before).apply();
        let added = ["Secret/flux-system/added", "ClusterRole/added", "Kustomization/flux-system/renamed"];
        let role = manifests(&["{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: added}}"]);
        let after = sync(json!({ "url": URL, "name": "renamed" })) + &role + "secrets_wo = { added = { data = { a = \"b\" } } }";
        for command in ["apply", "destroy"] {
            let hangs = Mutex::new(true);
            proxy.answer(move |seen| {
                let is_last = seen.is("PATCH", "/kustomizations/renamed") && std::mem::take(&mut *hangs.lock().unwrap());
                if is_last { Answer::Hang } else { Answer::Pass }
            });
            let running = workspace.bootstrap(&after).start(&["apply", "-auto-approve", "-lock=false"]);
            eventually("all has been added", || added.iter().all(|key| cluster.api.has(key)));
            drop(running);
            cluster.shorten_leases();
            workspace.bootstrap(&before).run(&[command, "-auto-approve"]).succeeds();
            assert_eq!(added.map(|key| cluster.api.has(key)), [false; 3], "after the {command}");
            assert_eq!(cluster.api.has(ROOT), command == "apply");
        }
        cluster.assert_no_flux();
    }
}
