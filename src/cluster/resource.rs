//! Where objects live in the API.

use std::{borrow::Cow, fmt, ops::Deref};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
};
use serde_json::json;

use super::Error;
use crate::manifest::{Id, Object, Reference, admission, kinds::Crd};

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub is_namespaced: bool,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub static NAMESPACES: Resource = Resource::built_in("v1", "Namespace", "namespaces", false);
pub static NODES: Resource = Resource::built_in("v1", "Node", "nodes", false);
pub static PODS: Resource = Resource::built_in("v1", "Pod", "pods", true);
pub static SECRETS: Resource = Resource::built_in("v1", "Secret", "secrets", true);
pub static CONFIG_MAPS: Resource = Resource::built_in("v1", "ConfigMap", "configmaps", true);
pub static EVENTS: Resource = Resource::built_in("v1", "Event", "events", true);
pub static SERVICES: Resource = Resource::built_in("v1", "Service", "services", true);
pub static ACCOUNTS: Resource = Resource::built_in("v1", "ServiceAccount", "serviceaccounts", true);
pub static QUOTAS: Resource = Resource::built_in("v1", "ResourceQuota", "resourcequotas", true);
pub static VOLUMES: Resource = Resource::built_in("v1", "PersistentVolume", "persistentvolumes", false);
pub static CLAIMS: Resource = Resource::built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
pub static LEASES: Resource = Resource::built_in("coordination.k8s.io/v1", "Lease", "leases", true);
pub static DEPLOYMENTS: Resource = Resource::built_in("apps/v1", "Deployment", "deployments", true);
pub static REPLICA_SETS: Resource = Resource::built_in("apps/v1", "ReplicaSet", "replicasets", true);
pub static POLICIES: Resource = Resource::built_in("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true);
pub static CLUSTER_ROLES: Resource = Resource::built_in(RBAC, "ClusterRole", "clusterroles", false);
pub static CLUSTER_BINDINGS: Resource = Resource::built_in(RBAC, "ClusterRoleBinding", "clusterrolebindings", false);
pub static CRDS: Resource =
    Resource::built_in("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
pub static ADMISSION_POLICIES: Resource =
    Resource::built_in(admission::API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false);
pub static ADMISSION_BINDINGS: Resource = Resource::built_in(
    admission::API_VERSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    false,
);

pub(super) static ACCESS_REVIEWS: Resource =
    Resource::built_in("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);

/// These are what Flux has beside its CRDs and Deployments.
pub static SUPPORT: [&Resource; 6] = [&CLUSTER_BINDINGS, &ACCOUNTS, &CLUSTER_ROLES, &SERVICES, &POLICIES, &QUOTAS];

/// These need no discovery.
pub(super) static WELL_KNOWN: [&Resource; 11] = [
    &NAMESPACES,
    &SECRETS,
    &CONFIG_MAPS,
    &SERVICES,
    &ACCOUNTS,
    &QUOTAS,
    &DEPLOYMENTS,
    &POLICIES,
    &CLUSTER_ROLES,
    &CLUSTER_BINDINGS,
    &CRDS,
];

/// One object's place.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
}

/// An object as the cluster gave it, whole or as metadata, with the resource that serves it.
#[derive(Clone)]
pub struct Live {
    pub resource: Resource,
    pub object: Object,
}

impl Live {
    pub fn new(resource: &Resource, object: Object) -> Self {
        Self { resource: resource.clone(), object }
    }

    /// A CRD is named after its resource's plural and group.
    pub fn is_defined_by(&self, crd: &Object) -> bool {
        crd.name() == self.resource.to_string()
    }

    pub fn address(&self) -> Address {
        self.resource.of(&self.object)
    }
}

impl Deref for Live {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl Resource {
    /// This stands for every resource, in a question about rights.
    pub const ANY: Self = Self::built_in("*/*", "", "*", true);

    const fn built_in(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        is_namespaced: bool,
    ) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            is_namespaced,
        }
    }

    pub fn defined_by(crd: Crd, version: &str) -> Self {
        Self {
            api_version: format!("{}/{version}", crd.group()).into(),
            kind: crd.kind().to_owned().into(),
            plural: crd.plural().to_owned().into(),
            is_namespaced: crd.is_namespaced(),
        }
    }

    /// In the version that the CRD prefers.
    pub fn of_crd(crd: &Object) -> Self {
        Self::defined_by(Crd(crd), Crd(crd).preferred_version())
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn named(&self, namespace: &str, name: &str) -> Address {
        let namespace = if self.is_namespaced { namespace } else { "" };
        Address { resource: self.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(&self, object: &Object) -> Address {
        self.named(object.namespace(), object.name())
    }

    /// With no namespace, it is that of all namespaces.
    pub(super) fn api(&self, client: Client, namespace: &str) -> Api<DynamicObject> {
        let resource = ApiResource {
            group: self.group().to_owned(),
            version: self.api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            api_version: self.api_version.to_string(),
            kind: self.kind.to_string(),
            plural: self.plural.to_string(),
        };
        Api::all_with(client, &resource).constrain(if self.is_namespaced { namespace } else { "" })
    }

    /// Items of a list, and replies that carry only metadata, do not say what they are. kube takes any JSON object for
    /// one, so what has no name is refused here.
    pub(super) fn object(&self, found: DynamicObject) -> Result<Object, Error> {
        if found.metadata.name.is_none() {
            return Err(Error::Garbled { action: format!("read {self}") });
        }
        let mut object = Object(found.data);
        object.put(&["apiVersion"], &*self.api_version);
        object.put(&["kind"], &*self.kind);
        object.put(&["metadata"], json!(found.metadata));
        // We read each Secret before we change it, so a policy that quotes its former values has them hidden too.
        object.remember_if_secret();
        Ok(object)
    }
}

impl Address {
    pub fn reference(&self) -> Reference {
        Reference::new(&self.resource.api_version, &self.resource.kind, &self.namespace, &self.name)
    }

    pub fn id(&self) -> Id {
        self.reference().id
    }
}

pub(super) fn escape(part: &str) -> String {
    url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20")
}

/// As RBAC rules name it.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}.{}", self.plural, self.group()).trim_end_matches('.'))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}
