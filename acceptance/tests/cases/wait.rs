//! `flux_wait`.

use acceptance::{
    Cluster, Workspace,
    fixtures::{namespace, object},
    throughout,
};
use serde_json::json;

use crate::{install::WIDGETS, readiness::assert_snapshot, secrets::value};

const DATABASE: &str = "DBInstance/shop/orders";
const TARGET: &str = "ConfigMap/default/database";

pub fn install_database_crd(cluster: &Cluster) {
    let crd = WIDGETS
        .replace("test.example", "rds.services.k8s.aws")
        .replace("Widget", "DBInstance")
        .replace("widgets", "dbinstances");
    cluster
        .run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", crd.replace("name: v1", "name: v1alpha1"))]);
}

pub fn database(synced: &str, address: &str) -> serde_json::Value {
    let conditions = json!([{ "type": "ACK.ResourceSynced", "status": synced }]);
    object(
        DATABASE,
        json!({ "apiVersion": "rds.services.k8s.aws/v1alpha1", "status": { "conditions": conditions, "endpoint": { "address": address } } }),
    )
}

fn wait(api_version: &str, key: &str, body: &str) -> String {
    let [kind, namespace, name] = key.split('/').collect::<Vec<_>>()[..] else { panic!() };
    let object = json!({ "api_version": api_version, "kind": kind, "namespace": namespace, "name": name });
    format!("resource \"flux_wait\" \"this\" {{\nobject = {object}\n{body}\n}}\n")
}

/// A resource that exports the key `host` of one ConfigMap in `default` to another.
pub fn exporting(name: &str, source: &str, target: &str) -> String {
    let body =
        format!("fields = {{ host = \".data.host\" }}\nexport_to = {{ kind = \"ConfigMap\", name = {target:?} }}");
    wait("v1", &format!("ConfigMap/default/{source}"), &body).replace("\"this\"", &format!("{name:?}"))
}

const SOON: &str = "\ntimeouts = { create = \"6s\" }";

case! {
    fn two_exports_cannot_share_a_key() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        for name in ["a", "b"] {
            cluster.api.apply(&object(&format!("ConfigMap/default/{name}"), json!({ "data": { "host": name } })));
        }
        let both = exporting("a", "a", "target") + &exporting("b", "b", "target");
        for _ in 0..2 {
            workspace.write(&both).try_apply().fails(&["already has the key \"host\"", "Another flux_wait exports it"]);
            assert_eq!(cluster.api.object("ConfigMap/default/target")["data"], workspace.attribute("values"));
        }
        let winner = acceptance::text(&workspace.attribute("values")["host"]).to_owned();
        workspace.lose_state();
        workspace.write(&exporting("renamed", &winner, "target")).apply().says(&["is now this export's"]);
        workspace.destroy();
        assert!(!cluster.api.has("ConfigMap/default/target"));
    }

    fn many_exports_to_one_object_share_one_field_manager() {
        let cluster = Cluster::start();
        cluster.api.apply(&object("ConfigMap/default/source", json!({ "data": { "host": "a" } })));
        let workspace = Workspace::on(&cluster);
        workspace.write(&exporting("this", "source", "target").replace("fields = { host", "count = 30\nfields = { \"k${count.index}\"")).apply();
        let target = cluster.api.object("ConfigMap/default/target");
        assert_eq!((target["data"].as_object().unwrap().len(), target["metadata"]["managedFields"].as_array().unwrap().len()), (30, 1));
        workspace.destroy();
        assert!(!cluster.api.has("ConfigMap/default/target"));
    }

    fn applied_ready_and_exported_are_three_states() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        cluster.api.apply(&object(TARGET, json!({ "data": { "other": "kept" } })));
        let data = || cluster.api.object(TARGET)["data"].take();
        let body = r#"fields = { host = ".status.endpoint.address" }
                      export_to = { kind = "ConfigMap", namespace = "default", name = "database" }"#;
        workspace.folder.write("outputs.tf", "output \"host\" { value = flux_wait.this.values[\"host\"] }");
        let mut running = workspace.write(&wait("rds.services.k8s.aws/v1alpha1", DATABASE, body)).start(&["apply", "-auto-approve"]);
        let mut holds = |what| throughout(2, what, || running.is_running() && data() == json!({ "other": "kept" }));
        holds("it waits for the CRD");
        install_database_crd(&cluster);
        cluster.api.apply(&namespace("shop"));
        cluster.api.apply(&database("False", "early.example"));
        holds("it waits for the condition");
        cluster.api.apply(&database("True", ""));
        holds("it waits for the field");
        cluster.api.apply(&database("True", "one.example"));
        running.finish().succeeds();
        assert_eq!((workspace.output("host"), data()), (json!("one.example"), json!({ "other": "kept", "host": "one.example" })));
        workspace.assert_settled();

        cluster.api.apply(&database("True", "two.example"));
        workspace.apply().says(&["\"host\" = \"one.example\" -> \"two.example\""]);
        cluster.api.patch(TARGET, json!({ "data": { "host": "edited" } }));
        workspace.apply().says(&["\"edited\" -> \"two.example\""]);
        assert_eq!(data()["host"], "two.example");

        cluster.api.delete("CustomResourceDefinition/dbinstances.rds.services.k8s.aws");
        acceptance::eventually("the database is gone", || !cluster.api.has(DATABASE));
        workspace.assert_settled().says(&[&format!("{DATABASE} is not ready")]);
        workspace.destroy();
        assert_eq!(data(), json!({ "other": "kept" }));
    }

    fn a_missing_status_or_field_is_reported_for_what_it_is() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let closed = WIDGETS.replace("Widget", "Gadget").replace("widgets", "gadgets").replace(", x-kubernetes-preserve-unknown-fields: true", "");
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crds.yaml", format!("{WIDGETS}---{closed}"))]);
        for (name, key, body) in [
            ("no-status-written", "Widget/default/a", "condition = \"Synced\""),
            ("no-status-schema", "Gadget/default/a", "condition = \"Synced\""),
            ("empty-field", "Widget/default/a", "fields = { host = \".status.host\" }"),
        ] {
            cluster.api.apply(&object(key, json!({})));
            assert_snapshot(&cluster, name, workspace.write(&wait("test.example/v1", key, &format!("{body}{SOON}"))).try_apply());
        }
        workspace.write(&wait("v1", "Deployment/default/a", SOON)).try_apply().fails(&["v1 has no kind Deployment"]);
        assert!(workspace.instances().is_empty());
    }

    fn a_secrets_fields_are_sensitive_and_never_go_in_a_config_map() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        cluster.api.apply(&object("Secret/default/login", json!({ "stringData": { "db.password": "hunter2" } })));
        cluster.api.apply(&object("Secret/default/theirs", json!({ "stringData": { "password": "hunter2" } })));
        let to = |kind: &str, name: &str| {
            let body = format!("fields = {{ password = \".data.db\\\\.password\" }}\nexport_to = {{ kind = {kind:?}, name = {name:?} }}");
            workspace.write(&wait("v1", "Secret/default/login", &body)).try_apply()
        };
        to("ConfigMap", "copy").fails(&["export_to.kind", "object.kind is Secret"]);
        to("Secret", "theirs").fails(&["already has the key \"password\""]).never_says(&["hunter2"]);
        to("Secret", "copy").succeeds().never_says(&["hunter2"]);
        assert_eq!(value(&cluster, "Secret/default/copy", "password"), "hunter2");
        assert_eq!((workspace.attribute("values"), workspace.attribute("sensitive_values")), (json!({}), json!({ "password": "hunter2" })));
        cluster.api.patch("Secret/default/login", json!({ "stringData": { "db.password": "hunter3" } }));
        to("Secret", "copy").succeeds().says(&["\"outdated\" -> \"current\""]).never_says(&["hunter"]);
        to("Secret", "moved").succeeds();
        assert!(!cluster.api.has("Secret/default/copy") && value(&cluster, "Secret/default/moved", "password") == "hunter3");

        // Bytes that are not text arrive as they are, also when only the export is repaired.
        cluster.api.patch("Secret/default/login", json!({ "data": { "db.password": "//4A" } }));
        for _ in 0..2 {
            to("Secret", "moved").succeeds().says(&["1 changed"]);
            assert_eq!(cluster.api.object("Secret/default/moved")["data"]["password"], "//4A");
            workspace.assert_settled();
            cluster.api.patch("Secret/default/moved", json!({ "stringData": { "password": "edited" } }));
        }
    }
}
