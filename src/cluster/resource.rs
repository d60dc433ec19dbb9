//! Where objects live in the API.

use std::{borrow::Cow, fmt, ops::Deref};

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
pub static PODS: Resource = Resource::built_in("v1", "Pod", "pods", true);
pub static SECRETS: Resource = Resource::built_in("v1", "Secret", "secrets", true);
pub static CONFIG_MAPS: Resource = Resource::built_in("v1", "ConfigMap", "configmaps", true);
pub static EVENTS: Resource = Resource::built_in("v1", "Event", "events", true);
pub static SERVICES: Resource = Resource::built_in("v1", "Service", "services", true);
pub static ACCOUNTS: Resource = Resource::built_in("v1", "ServiceAccount", "serviceaccounts", true);
pub static QUOTAS: Resource = Resource::built_in("v1", "ResourceQuota", "resourcequotas", true);
pub static VOLUMES: Resource = Resource::built_in("v1", "PersistentVolume", "persistentvolumes", false);
pub static CLAIMS: Resource = Resource::built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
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

    pub(super) const fn built_in(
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

    /// With no namespace, the path of all namespaces.
    pub(super) fn path(&self, namespace: &str) -> String {
        let root = group_version_path(&self.api_version);
        match namespace {
            _ if namespace.is_empty() || !self.is_namespaced => format!("{root}/{}", self.plural),
            _ => format!("{root}/namespaces/{}/{}", escape(namespace), self.plural),
        }
    }
}

impl Address {
    pub fn reference(&self) -> Reference {
        Reference::new(&self.resource.api_version, &self.resource.kind, &self.namespace, &self.name)
    }

    pub fn id(&self) -> Id {
        self.reference().id
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.resource.path(&self.namespace), escape(&self.name))
    }
}

pub(super) fn group_version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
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
