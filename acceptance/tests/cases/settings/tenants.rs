//! A tenant gets no identity but its own.

use acceptance::{Cluster, Workspace, eventually, fixtures::object, items};
use serde_json::{Value, json};

use super::{OCI, ROLE, hcl, merged};
use crate::sync::ROOT;

const REFUSAL: &str = "Tenants could use Flux's cloud identity";
const UUID: &str = "00000000-0000-4000-8000-00000000000a";

fn shared(more: Value) -> String {
    let profile = json!({ "multitenant": true, "tenant_service_account": "tenant", "shards": ["one"] });
    hcl(&merged(json!({ "wait": "none", "profile": profile, "sync": { "url": OCI, "path": "./" } }), &more))
}

fn assert_locked_down(cluster: &Cluster) {
    for (controller, flags) in [
        ("source-controller", &["service"][..]),
        ("source-controller-one", &["service"]),
        ("notification-controller", &["service"]),
        ("kustomize-controller", &["decryption-service", "kubeconfig-service"]),
        ("helm-controller", &["kubeconfig-service"]),
    ] {
        let deployment = cluster.api.object(&format!("Deployment/flux-system/{controller}"));
        let arguments = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        assert!(arguments.to_string().contains("ObjectLevelWorkloadIdentity=true"), "{controller}");
        for flag in flags {
            assert!(items(arguments).contains(&json!(format!("--default-{flag}-account=tenant"))), "{controller}");
        }
    }
}

case! {
    #[needs(releases)]
    fn a_controllers_identity_is_kept_from_tenants_and_the_root_still_has_it() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let workspace = Workspace::on(&cluster);
        workspace.release(&shared(json!({
            "profile": { "workload_identity": { "provider": "aws", "identity": ROLE } },
            "sync": { "provider": "aws", "decryption_secret": "sops" }, "secrets_wo": { "sops": { "data": { "a.agekey": "key" } } },
        }))).apply();
        workspace.assert_settled();
        assert_locked_down(&cluster);
        assert_eq!(cluster.api.object("OCIRepository/flux-system/flux-system")["spec"]["serviceAccountName"], "source-controller");
        assert_eq!(cluster.api.object(ROOT)["spec"]["decryption"]["serviceAccountName"], "kustomize-controller");

        let accepts = |namespace: &str, provider: &str| {
            let spec = json!({ "type": "oci", "url": OCI, "provider": provider });
            let name = format!("HelmRepository/{namespace}/{provider}-{}", fastrand::u32(..));
            cluster.api.try_apply(&object(&name, json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": spec })), "tenant").is_ok()
        };
        eventually("a tenant's HelmRepository is refused", || !accepts("default", "aws"));
        assert!(accepts("default", "generic") && accepts("flux-system", "aws"));

        // An identity that a patch gives counts the same.
        let annotated = json!({ "metadata": { "annotations": { "iam.gke.io/gcp-service-account": "a@b.iam.gserviceaccount.com" } } });
        let patch = json!({ "target": { "kind": "ServiceAccount", "name": "kustomize-controller" }, "patch": annotated.to_string() });
        workspace.release(&shared(json!({ "patches": [patch] }))).apply();
        assert_locked_down(&cluster);
        workspace.destroy();
        assert!(cluster.api.keys("ValidatingAdmissionPolicy", "").is_empty());
    }

    #[needs(releases)]
    fn an_identity_that_cannot_be_kept_from_tenants_is_refused() {
        let workspace = Workspace::with_provider("tofu", "kubernetes = { host = \"https://127.0.0.1:1\" }");
        let aws = json!({ "profile": { "workload_identity": { "provider": "aws", "identity": ROLE } } });
        let azure = json!({ "profile": { "workload_identity": { "provider": "azure", "identity": UUID } }, "sync": { "provider": "azure" } });
        for (arguments, cause) in [
            (merged(aws.clone(), &json!({ "version": "v2.6.4" })), "before 2.7"),
            (merged(aws, &json!({ "profile": { "feature_gates": { "ObjectLevelWorkloadIdentity": false } } })), "Take that gate out"),
            (json!({ "sync": { "provider": "aws" } }), "as its pod or its node"),
            (azure.clone(), "workload_identity.tenant_id"),
        ] {
            workspace.release(&shared(arguments)).plan().fails(&[REFUSAL, cause]);
        }
        let with_tenant = merged(azure, &json!({ "profile": { "workload_identity": { "tenant_id": UUID } } }));
        workspace.release(&shared(with_tenant)).plan().succeeds();
    }
}
