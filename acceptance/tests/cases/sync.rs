//! The source and the root Kustomization.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{deployment, object},
    key_of,
    process::output,
    proxy::Proxy,
    tools::command,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::render::{applied, as_kubectl_reads, assert_same};

pub const URL: &str = "https://git.example/team/fleet";
pub const ROOT: &str = "Kustomization/flux-system/flux-system";

pub fn sync(arguments: Value) -> String {
    format!("sync = {arguments}\n")
}

/// Has `./apps` hold a workload, and gives its key.
pub fn commit_workload(cluster: &Cluster) -> String {
    let workload = deployment("default", "web");
    cluster.world.commit("./apps", vec![workload.clone()]);
    key_of(&workload)
}

/// Secrets with their values in plain text, and a registry's login parsed.
fn readable(mut object: Value) -> Value {
    let encoded = object.as_object_mut().unwrap().remove("data").unwrap_or_default();
    for (key, value) in encoded.as_object().into_iter().flatten() {
        object["stringData"][key] =
            String::from_utf8(STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap().into();
    }
    if let Some(login) = object.pointer_mut("/stringData/.dockerconfigjson") {
        *login = serde_json::from_str(login.as_str().unwrap()).unwrap();
    }
    object
}

case! {
    #[needs(long_run)]
    fn objects_and_secrets_equal_those_of_flux_create() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, (certificate, key)) = (proxy.workspace(), cluster.certificate(&[]));
        [("ca", &cluster.ca), ("crt", &certificate), ("key", &key)].iter().for_each(|(name, pem)| drop(workspace.folder.write(name, pem)));
        let app = json!({ "id": 1, "installation_id": 2, "private_key": key, "base_url": "https://hub.example/api" });
        let cases = [
            (json!({ "url": URL, "path": "apps/eu/", "semver": ">1", "interval": "5m0s", "recurse_submodules": true }), vec![
                format!("source git @ --url {URL} --tag-semver >1 --interval 5m --recurse-submodules"),
                "kustomization @ --source GitRepository/@ --path ./apps/eu --prune --interval 10m".into(),
            ]),
            (json!({ "url": URL, "ca_certificate": cluster.ca, "credentials_wo": { "username": "u", "password": "cGFzcw==" } }), vec![
                format!("source git @ --url {URL} --branch main --secret-ref @"),
                format!("secret git @ --url {URL} -u u -p cGFzcw== --ca-crt-file ca"),
            ]),
            (json!({ "url": URL, "tag": "v1", "credentials_wo": { "bearer_token": "t" } }), vec![
                format!("source git @ --url {URL} --tag v1 --secret-ref @"),
                format!("secret git @ --url {URL} --bearer-token t"),
            ]),
            (json!({ "url": URL, "credentials_wo": { "github_app": app } }), vec![
                format!("source git @ --url {URL} --branch main --secret-ref @ --provider github"),
                "secret githubapp @ --app-id 1 --app-installation-id 2 --app-private-key key --app-base-url https://hub.example/api".into(),
            ]),
            (json!({ "url": "oci://registry.example:5000/fleet", "ca_certificate": cluster.ca,
                     "credentials_wo": { "username": "u", "password": "p", "tls_certificate": certificate, "tls_key": key } }), vec![
                "source oci @ --url oci://registry.example:5000/fleet --tag latest --secret-ref @ --cert-ref @-tls".into(),
                "secret oci @ --url registry.example:5000 -u u -p p".into(),
                "secret tls @-tls --tls-crt-file crt --tls-key-file key --ca-crt-file ca".into(),
            ]),
            (json!({ "url": "http://store.example:9000", "bucket": "fleet", "credentials_wo": { "access_key": "a", "secret_key": "s" } }), vec![
                "source bucket @ --endpoint store.example:9000 --bucket-name fleet --insecure --secret-ref @".into(),
            ]),
        ];
        for (number, (mut arguments, commands)) in cases.into_iter().enumerate() {
            let name = format!("case-{number}");
            arguments["name"] = name.as_str().into();
            workspace.bootstrap(&(sync(arguments) + "wait = \"none\"")).apply();
            let export = |line: &String| output(command("flux").current_dir(&*workspace.folder).arg("create").args(line.replace('@', &name).split(' ')).arg("--export"));
            let theirs = as_kubectl_reads(&commands.iter().map(export).collect::<String>());
            let ours = applied(&proxy).into_iter().filter(|(key, _)| theirs.contains_key(key)).map(|(key, it)| (key, readable(it))).collect();
            assert_same(&ours, &theirs.into_iter().map(|(key, it)| (key, readable(it))).collect());
        }
    }

    fn a_sync_changes_in_place_and_never_costs_a_workload() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let (workspace, workload) = (proxy.workspace(), commit_workload(&cluster));
        workspace.bootstrap(&sync(json!({ "url": URL, "path": "apps" }))).apply();
        let uids = cluster.api.metas(&[ROOT, &workload], "uid");

        cluster.world.commit("./moved", vec![deployment("default", "web")]);
        proxy.take();
        let moved = json!({ "url": "https://git.example/other", "path": "moved", "substitutions": { "region": "eu" } });
        workspace.bootstrap(&sync(moved)).apply().says(&["Flux may prune workloads", "from ./apps on main to ./moved on main of another source"]);
        let applies = proxy.take().into_iter().filter(|it| it.is("PATCH", "force=true"));
        let bodies = applies.map(|it| serde_json::from_str::<serde_json::Value>(&it.body).unwrap());
        let mut order: Vec<_> = bodies.map(|it| json!([it["kind"], it["spec"]["suspend"]])).collect();
        // A write that meets a conflict is sent again, as the resume is once Flux has answered our request.
        order.dedup();
        assert_eq!(json!(order), json!([["Kustomization", true], ["GitRepository", null], ["Kustomization", null]]));
        assert_eq!(cluster.api.object(ROOT)["spec"]["postBuild"], json!({ "substitute": { "region": "eu" } }));

        workspace.bootstrap(&sync(json!({ "url": "oci://registry.example/fleet", "path": "moved" }))).apply();
        assert!(!cluster.api.has("GitRepository/flux-system/flux-system"));
        assert_eq!(cluster.api.metas(&[ROOT, &workload], "uid"), uids);

        // The old Kustomization alone lists this one, so only its suspension keeps it from being pruned.
        workspace.bootstrap(&sync(json!({ "url": URL, "name": "renamed" }))).apply();
        assert!(!cluster.api.has(ROOT));
        workspace.bootstrap(&sync(json!({ "url": URL, "name": "renamed", "path": "apps" }))).apply();
        workspace.bootstrap("").apply();
        assert_eq!(cluster.api.keys("Kustomization", ""), Vec::<String>::new());
        assert_eq!(cluster.api.meta(&workload, "uid"), uids[&workload]);
        cluster.assert_nothing_pruned();
    }

    fn a_new_path_is_never_built_from_the_old_source_or_set_by_a_create() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        commit_workload(&cluster);
        workspace.bootstrap(&sync(json!({ "url": URL, "path": "apps" }))).apply();
        let other = Workspace::on(&cluster);
        other.bootstrap(&sync(json!({ "url": URL }))).try_apply().fails(&["It syncs ./apps"]);
        other.bootstrap(&sync(json!({ "url": "https://git.example/other", "path": "apps" }))).try_apply().fails(&["syncs another place"]);
        let unreachable = sync(json!({ "url": "https://git.example/other", "credentials_wo": { "password": "wrong-password" } }));
        for _ in 0..2 {
            workspace.bootstrap(&(unreachable.clone() + crate::readiness::BRIEFLY)).try_apply().fails(&["waiting for the new source"]);
            assert_eq!(cluster.api.object(ROOT)["spec"]["suspend"], true);
        }
        cluster.assert_nothing_pruned();
    }

    fn a_new_source_is_not_written_before_pruning_is_off() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap(&sync(json!({ "url": URL }))).apply();
        let moved = sync(json!({ "url": "https://git.example/other", "prune": false }));
        let refused = r#"patches = [{ target = { kind = "Kustomization" }, patch = "spec: {timeout: 5}" }]"#;
        let outcome = workspace.bootstrap(&(moved.clone() + refused)).try_apply();
        assert_eq!(cluster.api.object("GitRepository/flux-system/flux-system")["spec"]["url"], URL);
        outcome.fails(&["The cluster refused Kustomization", "sync, as changed by patches"]);
        workspace.bootstrap(&sync(json!({ "url": URL, "branch": "other" }))).plan().succeeds().says(&["Flux may prune workloads", "on main to"]);
        workspace.bootstrap(&sync(json!({ "url": URL, "branch": "main" }))).plan().succeeds().never_says(&["Flux may prune workloads"]);
        workspace.bootstrap(&moved).apply().never_says(&["Flux may prune workloads"]);
        assert!(cluster.api.object(ROOT)["spec"]["suspend"].is_null());
    }

    fn a_sync_with_a_custom_name_is_imported() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        cluster.api.apply(&acceptance::fixtures::namespace("flux-system"));
        cluster.api.apply(&object("Secret/flux-system/login", json!({ "stringData": { "bearerToken": "t" } })));
        let arguments = json!({ "url": URL, "name": "fleet", "tag": "v1", "path": "./", "existing_secret": "login" });
        workspace.bootstrap(&sync(arguments.clone())).apply();
        workspace.lose_state();
        workspace.run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        let mut imported = workspace.attribute("sync");
        imported.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        assert_eq!(imported, arguments);
        workspace.apply();
        workspace.assert_settled();
    }

    fn a_changed_substitution_is_reconciled() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let handled = || cluster.api.object(ROOT)["status"]["lastHandledReconcileAt"].take();
        let with = |region| sync(json!({ "url": URL, "substitutions": { "region": region } })) + "wait = \"controllers\"";
        workspace.bootstrap(&with("eu")).apply();
        eventually("the first request is answered", || handled().is_string());
        let first = handled();
        workspace.bootstrap(&with("us")).apply();
        eventually("the second request is answered", || handled() != first);
    }

    #[needs(releases)]
    fn a_generic_git_source_is_accepted_by_a_flux_that_has_no_such_field() {
        let cluster = Cluster::start();
        let generic = sync(json!({ "url": URL, "provider": "generic" }));
        Workspace::on(&cluster).release(&format!("version = \"v2.2.3\"\nwait = \"none\"\n{generic}")).apply();
        assert_eq!(cluster.api.object("GitRepository/flux-system/flux-system")["spec"]["url"], URL);
    }
}
