//! Small inputs that would cost much, and text that must arrive as it was written.

use acceptance::{Cluster, Workspace, fixtures::config_map, proxy::Proxy};
use serde_json::{Value, json};

use crate::{
    install::manifests,
    sync::{ROOT, URL, sync},
};

fn patches(all: impl IntoIterator<Item = (Value, Value)>) -> String {
    let all: Vec<_> =
        all.into_iter().map(|(target, patch)| json!({ "target": target, "patch": patch.to_string() })).collect();
    format!("patches = {}\n", json!(all))
}

case! {
    fn copies_and_documents_past_a_limit_are_refused() {
        let workspace = Proxy::alone().workspace();
        let target = json!({ "kind": "Deployment", "name": "helm-controller" });
        let doubling = |step| json!({ "op": "copy", "from": "/spec", "path": format!("/spec/c{step}") });
        let level = |n| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
        let aliases = |name: &str, levels| {
            format!("apiVersion: v1\nkind: A\nmetadata: {{name: {name}}}\nspec:\n  a0: &a0 {{a: 1}}\n{}", (1..=levels).map(level).collect::<String>())
        };
        let each_within_the_limit: Vec<_> = (0..5).map(|number| aliases(&format!("a{number}"), 4)).collect();
        let items: Vec<_> = (0..10_001).map(|number| json!({ "metadata": { "name": format!("m{number}") } })).collect();
        for (body, problem) in [
            (patches([(target.clone(), (0..12).map(doubling).collect())]), "the patches add more than 32 MiB"),
            (patches((0..12).map(|step| (target.clone(), json!([doubling(step)])))), "the patches add more than 32 MiB"),
            (manifests(&[&aliases("a", 5)]), "aliases expand to more than 32 MiB"),
            (manifests(&each_within_the_limit.iter().map(String::as_str).collect::<Vec<_>>()), "aliases expand to more than 32 MiB"),
            (manifests(&[&json!({ "apiVersion": "v1", "kind": "ConfigMapList", "items": items }).to_string()]), "more than 10000 documents"),
        ] {
            workspace.bootstrap(&body).plan().fails(&[problem]);
        }
    }

    fn a_regular_expression_past_its_limit_is_refused() {
        let workspace = Proxy::alone().workspace();
        let plan = |name: &str| workspace.bootstrap(&patches([(json!({ "name": name }), json!({ "metadata": { "labels": { "a": "b" } } }))])).plan();
        plan("(.{1,90}){1,90}").fails(&["patches[0]", "regular expression in it is too large"]);
        plan(r"\w{1,63}-controller").succeeds();
        plan(&(0..100).map(|number| format!("source-controller|controller-{number}")).collect::<Vec<_>>().join("|")).succeeds();
    }

    fn many_documents_of_one_kind_are_read_by_a_list_unless_most_of_that_kind_are_others() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        let ours: Vec<_> = (0..100).map(|number| config_map("default", &format!("map-{number}")).to_string()).collect();
        workspace.bootstrap(&manifests(&[&ours.join("\n---\n")])).apply();
        let reads_of_a_plan = || {
            proxy.take();
            workspace.assert_settled();
            proxy.take().iter().filter(|seen| seen.is("GET", "/configmaps/map-")).count()
        };
        assert_eq!(reads_of_a_plan(), 0);

        cluster.api.delete("ConfigMap/default/map-7");
        workspace.apply();
        assert!(cluster.api.has("ConfigMap/default/map-7"));

        (0..101).for_each(|number| drop(cluster.api.apply(&config_map("default", &format!("other-{number}")))));
        assert_eq!(reads_of_a_plan(), 100);
    }

    fn every_character_arrives_as_it_was_written() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let awkward = ['\u{85}', '\u{2028}', '\u{2029}', '\u{1}', '\u{1b}', '\u{7f}', '\u{9f}', '\u{feff}', '\u{ffff}', '\t', '\u{1f680}'];
        let values: Value = awkward.iter().map(|it| (format!("u{:x}", u32::from(*it)), format!("a {it} b{it}"))).collect();
        workspace.folder.write("values.json", values.to_string());
        workspace.bootstrap(&sync(json!({ "url": URL, "substitutions": "${jsondecode(file(\"values.json\"))}" })).replace("\\\"", "\"")).apply();
        assert_eq!(cluster.api.object(ROOT)["spec"]["postBuild"]["substitute"], values);
        workspace.assert_settled();
    }
}
