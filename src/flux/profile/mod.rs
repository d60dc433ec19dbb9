//! Ready-made changes to the controllers. Each is a pure change to their objects, and most can be read back from them.

mod gates;
mod identity;
mod proxy;
mod shards;
mod size;
pub mod storage;
mod tenant_identity;

use std::collections::{BTreeMap, BTreeSet};

pub use identity::{Cloud, Identity};
pub use proxy::Proxy;
pub use shards::unpatched_shards;
pub use size::Size;
pub use storage::Storage;
pub use tenant_identity::keep_identity_from_tenants;

use super::{
    Gate, Options,
    names::{self, HELM, KUSTOMIZE, SOURCE},
    pod,
};
use crate::manifest::{Document, Object, kinds};

const DEFAULT_TENANT_ACCOUNT: &str = "default";

#[derive(Default, PartialEq)]
pub struct Profile {
    pub multitenant: bool,
    pub tenant_account: Option<String>,
    pub size: Option<Size>,
    pub shards: Vec<String>,
    pub openshift: bool,
    pub storage: Option<Storage>,
    pub identity: Option<Identity>,
    pub feature_gates: BTreeMap<String, bool>,
    pub proxy: Option<Proxy>,
}

impl Profile {
    pub fn apply(&self, documents: &mut Vec<Document>, options: &Options) {
        for Document { object, .. } in documents.iter_mut() {
            if self.multitenant && object.is(names::KUSTOMIZATION) {
                // Otherwise the lockdown would take the root Kustomization's own rights.
                object.put(&["spec", "serviceAccountName"], KUSTOMIZE);
            }
            if let Some(component) = names::component_named(object).filter(|_| object.is(kinds::DEPLOYMENT)) {
                self.configure(object, component);
            }
            // A rendered file may have shards of its own, which go by other names.
            if let Some(component) = super::controller_of(object) {
                gates::set(&self.feature_gates, object, component, &options.version);
                self.proxy.iter().for_each(|proxy| proxy.apply(object, &options.cluster_domain));
            }
        }
        self.identity.iter().for_each(|identity| identity.apply(documents));
        shards::add(&self.shards, documents);
        self.storage.iter().for_each(|storage| storage.apply(documents));
    }

    pub fn account_of_tenants(&self) -> &str {
        self.tenant_account.as_deref().unwrap_or(DEFAULT_TENANT_ACCOUNT)
    }

    /// Reads back all but `size` and `openshift`, whose effects cannot be told from a patch's or the platform's.
    pub fn infer(objects: &[&Object], options: &Options) -> Self {
        let deployments = objects.iter().copied().filter(|object| object.is(kinds::DEPLOYMENT));
        let controllers: Vec<_> = deployments.clone().filter(|it| names::component_named(it).is_some()).collect();
        let account = controllers.iter().find_map(|it| pod::flag(it, "default-service-account"));
        // To read a partial lockdown as a whole one would take rights from objects that need them.
        let account = account.filter(|account| controllers.iter().all(|it| is_locked_down(it, account)));
        let shards: BTreeSet<_> = deployments.filter_map(shards::key_of).collect();
        let (identity, mut feature_gates) = (Identity::infer(objects), gates::infer(&controllers, options));
        if account.is_some() && identity.is_some() {
            feature_gates.retain(|name, is_on| !(name == Gate::OBJECT_LEVEL_IDENTITY && *is_on));
        }
        Self {
            multitenant: account.is_some(),
            tenant_account: account.filter(|name| *name != DEFAULT_TENANT_ACCOUNT).map(String::from),
            shards: shards.into_iter().map(String::from).collect(),
            storage: Storage::infer(objects),
            identity,
            feature_gates,
            proxy: Proxy::infer(&controllers, &options.cluster_domain),
            ..Self::default()
        }
    }

    fn configure(&self, deployment: &mut Object, component: &str) {
        // OpenShift assigns these itself.
        if self.openshift {
            deployment.remove(&pod::TEMPLATE_SPEC, "securityContext");
            pod::edit_manager(deployment, |container| {
                container.remove(&["securityContext"], "seccompProfile");
                container.remove(&["securityContext"], "runAsNonRoot");
            });
        }
        if let Some(size) = self.size {
            size::resize(deployment, component, size);
        }
        if self.multitenant {
            lockdown(component, self.account_of_tenants())
                .into_iter()
                .for_each(|(name, value)| pod::set_flag(deployment, name, value));
        }
    }
}

/// Gives the flags that keep a controller's tenants apart.
fn lockdown<'a>(component: &str, account: &'a str) -> Vec<(&'static str, &'a str)> {
    let (references, impersonation) = (("no-cross-namespace-refs", "true"), ("default-service-account", account));
    match component {
        SOURCE => Vec::new(),
        KUSTOMIZE => vec![references, ("no-remote-bases", "true"), impersonation],
        HELM => vec![references, impersonation],
        _ => vec![references],
    }
}

fn is_locked_down(controller: &Object, account: &str) -> bool {
    lockdown(controller.name(), account).into_iter().all(|(name, value)| pod::flag(controller, name) == Some(value))
}
