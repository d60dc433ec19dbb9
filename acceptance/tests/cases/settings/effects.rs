//! What each setting does to the objects, and that it can be read back and undone.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{FLUX, config_map, kustomization, object},
    items, text,
};
use serde_json::{Value, json};

use super::{OCI, ROLE, digest, hcl, merged, settings};
use crate::{
    adoption::install_with_kubectl,
    sync::{ROOT, URL, commit_workload},
};

const CLAIM: &str = "PersistentVolumeClaim";

fn pod(cluster: &Cluster, controller: &str) -> Value {
    cluster.api.object(&format!("Deployment/flux-system/{controller}"))["spec"]["template"].take()
}

fn pods_of(cluster: &Cluster, controller: &str) -> Vec<String> {
    cluster.api.keys("Pod", &format!("app={controller}"))
}

/// Leaves out the nulls, as a configuration does.
fn as_written(value: &Value) -> Value {
    let Some(entries) = value.as_object() else { return value.clone() };
    entries.iter().filter(|(_, inner)| !inner.is_null()).map(|(name, inner)| (name, as_written(inner))).collect()
}

case! {
    #[needs(releases)]
    fn all_reach_the_shards_are_read_back_and_are_undone_on_the_newest_release() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let workspace = Workspace::on(&cluster);
        let plain = json!({ "version": "v2.9.4", "wait": "controllers", "sync": { "url": URL, "path": "./eu" } });
        workspace.release(&hcl(&plain)).apply();
        let (digest_before, plain_pod) = (workspace.attribute("digest"), pod(&cluster, "source-controller"));

        let all = settings("git").iter().fold(plain.clone(), |all, (_, setting)| merged(all, setting));
        workspace.release(&hcl(&all)).apply().says(&["GitRepository/flux-system/flux-system gets a new sparseCheckout", "gets a new ignore"]);
        workspace.assert_settled();
        let mut claims = Vec::new();
        for name in ["source-controller", "source-controller-one"] {
            let (pod, selector) = (pod(&cluster, name), &cluster.api.object(&format!("Deployment/flux-system/{name}"))["spec"]["selector"]);
            let manager = &pod["spec"]["containers"][0];
            assert!(text(&manager["image"]).ends_with(&format!("@{}", digest())));
            assert!(items(&manager["args"]).contains(&json!("--feature-gates=CacheSecretsAndConfigMaps=true,ObjectLevelWorkloadIdentity=true")));
            let exempt = text(&items(&manager["env"]).iter().find(|it| it["name"] == "NO_PROXY").unwrap()["value"]);
            assert!(exempt.starts_with("$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,.cluster.local.,") && exempt.ends_with(",.corp,$$(HOME)"));
            assert_eq!((&pod["metadata"]["labels"]["example.com/team"], selector), (&json!("a"), &json!({ "matchLabels": { "app": name } })));
            assert!(pod["spec"]["volumes"][0]["emptyDir"].is_null());
            claims.push(format!("{CLAIM}/flux-system/{}", text(&pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"])));
        }
        assert_eq!(cluster.api.keys(CLAIM, FLUX), claims);
        assert!(items(&pod(&cluster, "helm-controller-one")["spec"]["containers"][0]["args"]).contains(&json!("--default-service-account=tenant")));
        for key in workspace.attribute("objects").as_object().unwrap().keys().filter(|key| !key.starts_with("Secret/")) {
            assert_eq!(cluster.api.object(key)["metadata"]["annotations"]["note"], "yes: no", "{key}");
        }

        let importer = Workspace::on(&cluster);
        importer.release("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        for name in ["variables", "common_metadata", "image_digests", "profile", "sync"] {
            assert_eq!(as_written(&importer.attribute(name)), all[name], "{name}");
        }

        workspace.release(&hcl(&plain)).apply().says(&["This removes variables", "loses 2 of its keys"]);
        assert_eq!((workspace.attribute("digest"), pod(&cluster, "source-controller")), (digest_before, plain_pod));
        assert!(cluster.api.keys(CLAIM, "").is_empty() && !cluster.api.has("ConfigMap/flux-system/flux-variables"));
    }

    fn a_new_identity_restarts_only_its_pods_and_the_cache_is_no_loss() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let declare = |profile: Value| workspace.bootstrap(&hcl(&json!({ "profile": profile, "deletion_protection": true })));
        let account = || cluster.api.object("ServiceAccount/flux-system/source-controller")["metadata"].take();
        declare(json!({ "workload_identity": { "provider": "aws", "identity": ROLE }, "storage": { "size": "2Gi" } })).apply();
        assert_eq!(account()["annotations"]["eks.amazonaws.com/role-arn"], ROLE);
        let (claims, source, helm) = (cluster.api.keys(CLAIM, ""), pods_of(&cluster, "source-controller"), pods_of(&cluster, "helm-controller"));

        let address = "flux@example.iam.gserviceaccount.com";
        declare(json!({ "workload_identity": { "provider": "gcp", "identity": address }, "storage": { "size": "2Gi" } })).apply();
        assert_eq!(account()["annotations"]["iam.gke.io/gcp-service-account"], address);
        assert!(account()["annotations"]["eks.amazonaws.com/role-arn"].is_null());
        assert_ne!(pods_of(&cluster, "source-controller"), source);
        assert_eq!((pods_of(&cluster, "helm-controller"), &cluster.api.keys(CLAIM, "")), (helm, &claims));

        // Neither a smaller size nor another class is a change that Kubernetes would make to a claim.
        let azure = json!({ "provider": "azure", "identity": "00000000-0000-4000-8000-00000000000a" });
        declare(json!({ "workload_identity": azure, "storage": { "size": "1Gi", "class": "slow" } })).apply().never_says(&["Warning"]);
        assert_eq!(pod(&cluster, "source-controller")["metadata"]["labels"]["azure.workload.identity/use"], "true");
        assert_eq!(cluster.api.list(CLAIM, "").iter().map(|it| it["spec"]["storageClassName"].clone()).collect::<Vec<_>>(), ["slow"]);

        workspace.bootstrap(&hcl(&json!({ "profile": { "storage": { "size": "1Gi" } } }))).apply();
        workspace.destroy();
        assert!(cluster.api.keys(CLAIM, "").is_empty());
    }

    fn a_tenants_secret_follows_its_metadata_and_others_objects_are_refused() {
        let cluster = Cluster::start();
        let (workspace, secret) = (Workspace::on(&cluster), "Secret/tenant-one/pull");
        let declare = |more: Value| {
            let entry = merged(json!({ "data": { "a": "tenants-marker" }, "namespace": "tenant-one" }), &more);
            workspace.bootstrap(&hcl(&json!({ "wait": "none", "secrets_wo": { "pull": entry } })))
        };
        declare(json!({ "labels": { "team": "a" }, "annotations": { "reflect": "true" } })).apply();
        cluster.api.patch(secret, json!({ "metadata": { "labels": { "others": "stays" } } }));
        workspace.assert_settled();
        declare(json!({ "labels": { "team": "b" } })).apply().never_says(&["tenants-marker"]);
        let metadata = cluster.api.object(secret)["metadata"].take();
        assert_eq!((&metadata["labels"], &metadata["annotations"]["reflect"]), (&json!({ "team": "b", "others": "stays", "reconcile.fluxcd.io/watch": "Enabled" }), &Value::Null));

        declare(json!({ "namespace": "tenant-two" })).apply().says(&[&format!("- {secret}")]);
        assert!(!cluster.api.has(secret) && cluster.api.has("Secret/tenant-two/pull") && cluster.api.has("Namespace/tenant-one"));

        cluster.api.apply(&config_map("flux-system", "flux-variables"));
        workspace.bootstrap("variables = { a = 1 }").try_apply().fails(&["ConfigMap/flux-system/flux-variables", "adopt"]);
        workspace.destroy();
        assert!(cluster.api.has("ConfigMap/flux-system/flux-variables") && !cluster.api.has("Secret/tenant-two/pull"));
    }

    #[needs(long_run, releases)]
    fn an_upgrade_under_an_old_digest_is_pointed_out() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let declare = |version| workspace.release(&hcl(&json!({ "version": version, "image_digests": { "helm-controller": digest() } })));
        declare("2.7.5").apply().never_says(&["Warning"]);
        declare("2.8.8").plan().succeeds().says(&["Pinned controllers stay on their old images", "- helm-controller Each"]);
    }

    fn a_takeover_neither_narrows_the_source_nor_weakens_its_verification() {
        let cluster = Cluster::start();
        install_with_kubectl(&cluster);
        let (source, signer) = ("OCIRepository/flux-system/flux-system", json!([{ "issuer": "a", "subject": "b" }]));
        let spec = json!({ "url": OCI, "interval": "1m", "verify": { "provider": "cosign", "matchOIDCIdentity": signer } });
        let root = json!({ "path": "./apps", "sourceRef": { "kind": "OCIRepository", "name": "flux-system" } });
        let workload = commit_workload(&cluster);
        for made in [object(source, json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": spec })), kustomization("flux-system", "flux-system", root)] {
            eventually("its CRD is served", || cluster.api.try_apply(&made, "flux").is_ok());
        }
        eventually("the workload is deployed", || cluster.api.object(ROOT)["status"]["inventory"].is_object());
        // Only kustomize-controller is locked down.
        let flags = ["--no-cross-namespace-refs=true", "--default-service-account=default"].map(|flag| json!({ "op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": flag }));
        cluster.run("kubectl", &["patch", "-n", "flux-system", "deployment/kustomize-controller", "--type=json", "-p", &json!(flags).to_string()]);
        let importer = Workspace::on(&cluster);
        importer.bootstrap("").run(&["import", "flux_bootstrap.this", "flux-system"]).succeeds();
        assert_eq!(importer.attribute("profile"), Value::Null);

        let (workspace, adoption) = (Workspace::on(&cluster), json!({ "adopt": true, "sync": { "url": OCI, "path": "apps", "verify": {} } }));
        let narrowed = merged(adoption.clone(), &json!({ "sync": { "ignore": "/apps" } }));
        workspace.bootstrap(&hcl(&narrowed)).try_apply().fails(&["With the new ignore", "Nothing was changed"]);
        workspace.bootstrap(&hcl(&adoption)).apply();
        assert_eq!(cluster.api.object(source)["spec"]["verify"]["matchOIDCIdentity"], signer);
        assert!(cluster.api.has(&workload));
    }

    fn a_verification_that_anyone_passes_and_an_emptied_secret_are_refused() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        let declare = |key: &str, more: Value| {
            let base = json!({ "wait": "none", "sync": { "url": OCI, "path": "./" }, "secrets_wo": { "sops": { "data": { "key": key } } } });
            workspace.bootstrap(&hcl(&merged(base, &more)))
        };
        let keyless = json!({ "sync": { "verify": {} } });
        declare("only-key", keyless.clone()).try_apply().fails(&["Any signature would do", "matchOIDCIdentity"]);
        let signer = json!({ "spec": { "verify": { "matchOIDCIdentity": [{ "issuer": "a", "subject": "b" }] } } });
        let patches = json!({ "patches": [{ "target": { "kind": "OCIRepository" }, "patch": signer.to_string() }] });
        declare("only-key", merged(keyless.clone(), &patches)).apply();
        declare("only-key", keyless).try_apply().fails(&["Any signature would do"]);

        declare("", json!({})).try_apply().fails(&["This would empty a value of Secret/flux-system/sops"]);
        assert_eq!(crate::secrets::value(&cluster, "Secret/flux-system/sops", "key"), "only-key");
    }
}
