//! Keeps tenants from using a controller's cloud identity.
//!
//! By default a Flux object that names a cloud and no account signs in as its controller. With the flags that are set
//! here it signs in as an account of its own namespace, which has no identity unless someone gives it one.

use serde_json::json;

use super::{Cloud, gates, identity::AZURE_TENANT};
use crate::{
    flux::{
        Feature, Gate, Version, controller_of,
        metadata::PROVIDER_DOMAIN,
        names::{self, HELM, IMAGE_AUTOMATION, IMAGE_REFLECTOR, KUSTOMIZE, NOTIFICATION, SOURCE},
        pod,
    },
    manifest::{Document, Object, Role, admission, kinds, text},
};

/// Why the controllers' identity cannot be kept from tenants.
#[derive(Debug, thiserror::Error)]
pub enum SharedIdentity {
    #[error("before {}, Flux lets any tenant use them. Raise version", Feature::DefaultAccounts.since())]
    OldRelease,
    #[error("with the gate {} off, any tenant can use them. Take that gate out", Gate::OBJECT_LEVEL_IDENTITY)]
    GateIsOff,
    #[error(
        "sync.provider has source-controller sign in as its pod or its node, which any tenant can then do too. Give it \
         an identity by profile.workload_identity"
    )]
    AmbientIdentity,
    #[error(
        "the sync then signs in by its account, which Azure needs a tenant for. Set profile.workload_identity.tenant_id"
    )]
    NoAzureTenant,
}

/// Does nothing unless a controller has a cloud identity. It comes after the patches, since one of those may give that.
/// Gives the objects that it needs beside the changed ones.
pub fn keep_identity_from_tenants(
    documents: &mut [Document],
    tenant_account: &str,
    namespace: &str,
    version: &Version,
) -> Result<Vec<Object>, SharedIdentity> {
    let accounts = || documents.iter().map(|it| &it.object).filter(|it| it.is(kinds::SERVICE_ACCOUNT));
    let has_identity =
        |account: &Object| Cloud::ALL.iter().any(|cloud| account.annotation(cloud.annotation()).is_some());
    let cloud_of_sync = documents.iter().filter(|it| it.role == Role::Sync).find_map(|it| cloud_of(&it.object));
    if cloud_of_sync.is_none() && !accounts().any(has_identity) {
        return Ok(Vec::new());
    }
    if !version.has(Feature::DefaultAccounts.since()) {
        return Err(SharedIdentity::OldRelease);
    }
    let source_has = |key| accounts().any(|account| account.name() == SOURCE && account.annotation(key).is_some());
    match cloud_of_sync {
        // Google can grant rights to the account itself, with no annotation.
        None | Some(Cloud::Gcp) => {}
        Some(cloud) if !source_has(cloud.annotation()) => return Err(SharedIdentity::AmbientIdentity),
        Some(Cloud::Azure) if !source_has(AZURE_TENANT) => return Err(SharedIdentity::NoAzureTenant),
        Some(_) => {}
    }

    for Document { object, role, .. } in documents {
        if let Some(component) = controller_of(object) {
            lock_down(object, component, tenant_account, version)?;
        } else if *role == Role::Sync && cloud_of(object).is_some() {
            put_if_absent(object, &["spec", "serviceAccountName"], SOURCE);
        } else if *role == Role::Sync && object["spec"]["decryption"].is_object() {
            put_if_absent(object, &["spec", "decryption", "serviceAccountName"], KUSTOMIZE);
        }
    }
    Ok(helm_repository_policy(namespace).into())
}

fn cloud_of(source: &Object) -> Option<Cloud> {
    Cloud::ALL.into_iter().find(|cloud| source["spec"]["provider"] == cloud.name())
}

fn lock_down(controller: &mut Object, component: &str, account: &str, version: &Version) -> Result<(), SharedIdentity> {
    if gates::of(controller).get(Gate::OBJECT_LEVEL_IDENTITY) == Some(&false) {
        return Err(SharedIdentity::GateIsOff);
    }
    gates::set(&[(Gate::OBJECT_LEVEL_IDENTITY.to_owned(), true)].into(), controller, component, version);
    let flags: &[&str] = match component {
        SOURCE | NOTIFICATION | IMAGE_REFLECTOR | IMAGE_AUTOMATION => &["default-service-account"],
        KUSTOMIZE => &["default-decryption-service-account", "default-kubeconfig-service-account"],
        HELM => &["default-kubeconfig-service-account"],
        _ => &[],
    };
    for flag in flags {
        if pod::flag(controller, flag).is_none() {
            pod::set_flag(controller, flag, account);
        }
    }
    Ok(())
}

fn put_if_absent(object: &mut Object, path: &[&str], account: &str) {
    if text(path.iter().fold(&object.0, |parent, step| &parent[step])).is_empty() {
        object.put(path, account);
    }
}

/// A HelmRepository has no account, and signs in as source-controller whatever the flags say.
fn helm_repository_policy(namespace: &str) -> [Object; 2] {
    let rule = json!({
        "apiGroups": [names::SOURCE_GROUP], "apiVersions": ["*"], "resources": ["helmrepositories"],
        "operations": ["CREATE", "UPDATE"],
    });
    // Flux must still be able to take its finalizer off one that is older than this policy.
    let refused = format!(
        "request.namespace != '{namespace}' && has(object.spec.provider) && object.spec.provider != 'generic' \
         && (oldObject == null || oldObject.spec != object.spec)"
    );
    let message = "With a cloud provider, a HelmRepository would use Flux's own identity. Use an OCIRepository.";
    admission::refusal(&format!("{PROVIDER_DOMAIN}-tenants-{namespace}"), rule, &refused, message)
}
