//! Workload identity: what each cloud's webhook or metadata server looks for on an account and on its pods.

use std::collections::BTreeSet;

use crate::{
    flux::{controller_of, names, pod},
    manifest::{Document, Object, kinds, text},
};

/// Azure's webhook passes over a pod that lacks this label.
const AZURE_OPT_IN: &str = "azure.workload.identity/use";
pub(super) const AZURE_TENANT: &str = "azure.workload.identity/tenant-id";

#[derive(Clone, Copy, PartialEq)]
pub enum Cloud {
    Aws,
    Azure,
    Gcp,
}

#[derive(PartialEq)]
pub struct Identity {
    pub cloud: Cloud,
    /// This is a role's ARN, a client ID or a service account's address.
    pub name: String,
    pub azure_tenant: Option<String>,
    pub controllers: BTreeSet<String>,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Azure, Self::Gcp];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::Gcp => "gcp",
        }
    }

    /// Gives the annotation by which an account names its identity.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Aws => "eks.amazonaws.com/role-arn",
            Self::Azure => "azure.workload.identity/client-id",
            Self::Gcp => "iam.gke.io/gcp-service-account",
        }
    }
}

impl Identity {
    pub(super) fn apply(&self, documents: &mut [Document]) {
        let mut accounts = BTreeSet::new();
        for Document { object, .. } in documents.iter_mut() {
            if controller_of(object).is_some_and(|component| self.controllers.contains(component)) {
                accounts.insert(text(&pod::spec(object)["serviceAccountName"]).to_owned());
                if self.cloud == Cloud::Azure {
                    object.put(&["spec", "template", "metadata", "labels", AZURE_OPT_IN], "true");
                }
            }
        }
        for Document { object, .. } in documents {
            if object.is(kinds::SERVICE_ACCOUNT) && accounts.contains(object.name()) {
                object.annotate(self.cloud.annotation(), &self.name);
                self.azure_tenant.iter().for_each(|tenant| object.annotate(AZURE_TENANT, tenant));
                if self.cloud == Cloud::Azure {
                    object.set_label(AZURE_OPT_IN, "true");
                }
            }
        }
    }

    /// Where the controllers have several identities, it gives that of the first.
    pub(super) fn infer(objects: &[&Object]) -> Option<Self> {
        let account = |name| objects.iter().find(|it| it.is(kinds::SERVICE_ACCOUNT) && it.name() == name);
        let accounts: Vec<_> = names::COMPONENTS.into_iter().filter_map(account).collect();
        let (cloud, name) = accounts.iter().find_map(|account| {
            Cloud::ALL.into_iter().find_map(|cloud| Some((cloud, account.annotation(cloud.annotation())?)))
        })?;
        let sharing = accounts.iter().filter(|account| account.annotation(cloud.annotation()) == Some(name));
        let azure_tenant = sharing.clone().find_map(|account| account.annotation(AZURE_TENANT)).map(String::from);
        Some(Self {
            cloud,
            name: name.to_owned(),
            azure_tenant,
            controllers: sharing.map(|it| it.name().to_owned()).collect(),
        })
    }
}
