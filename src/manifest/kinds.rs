//! What we know of kinds without asking a cluster.

pub use super::object::Kind;
use super::{Id, Object, array, text};

pub const NAMESPACE: Kind = ("", "Namespace");
pub const SECRET: Kind = ("", "Secret");
pub const CONFIG_MAP: Kind = ("", "ConfigMap");
pub const CLAIM: Kind = ("", "PersistentVolumeClaim");
pub const SERVICE_ACCOUNT: Kind = ("", "ServiceAccount");
pub const DEPLOYMENT: Kind = ("apps", "Deployment");
pub const REPLICA_SET: Kind = ("apps", "ReplicaSet");
pub const POD: Kind = ("", "Pod");
pub const CRD: Kind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const SERVICE: Kind = ("", "Service");
pub const INGRESS: Kind = ("networking.k8s.io", "Ingress");
pub const NODE: Kind = ("", "Node");
pub const VOLUME: Kind = ("", "PersistentVolume");
pub const CSI_DRIVER: Kind = ("storage.k8s.io", "CSIDriver");
pub const SNAPSHOT_CONTENT: Kind = ("snapshot.storage.k8s.io", "VolumeSnapshotContent");
pub const DAEMON_SET: Kind = ("apps", "DaemonSet");
pub const ROLE: Kind = (RBAC, "Role");
pub const ROLE_BINDING: Kind = (RBAC, "RoleBinding");
pub const CLUSTER_ROLE: Kind = (RBAC, "ClusterRole");
pub const CLUSTER_BINDING: Kind = (RBAC, "ClusterRoleBinding");

/// These keep pods running.
pub const POD_KEEPERS: [Kind; 3] = [DEPLOYMENT, ("apps", "StatefulSet"), DAEMON_SET];
/// Through these the API server calls a Service.
pub const HOOKS: [Kind; 3] = [
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    ("apiregistration.k8s.io", "APIService"),
];

const RBAC: &str = "rbac.authorization.k8s.io";

const BUILT_IN_GROUPS: [&str; 18] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn is_built_in(id: &Id) -> bool {
    BUILT_IN_GROUPS.contains(&id.group.as_str())
}

/// Nothing for a kind that only its cluster knows.
pub fn is_namespaced(id: &Id) -> Option<bool> {
    let kind = id.kind.as_str();
    let cluster_scoped = kind.starts_with("Cluster")
        || kind.ends_with("Class")
        || is_api_hook(id)
        || matches!(
            kind,
            "Namespace"
                | "Node"
                | "PersistentVolume"
                | "CustomResourceDefinition"
                | "CertificateSigningRequest"
                | "CSIDriver"
                | "CSINode"
                | "VolumeAttachment"
                | "FlowSchema"
                | "PriorityLevelConfiguration"
                | "IPAddress"
                | "ServiceCIDR"
        );
    is_built_in(id).then_some(!cluster_scoped)
}

/// Each stage is applied once the one before it is in place, and deleted in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Definitions,
    /// Accounts, rights, quotas and configuration, which pods need when they start.
    Settings,
    Workloads,
    Custom,
    /// Last, since a webhook whose server is not up yet would refuse the rest.
    Hooks,
}

pub fn stage(id: &Id) -> Stage {
    let kind = id.kind.as_str();
    // The API server refuses a binding whose role it cannot find, unless its maker may bind anything.
    let is_definition = id.is(CRD) || kind.ends_with("Role") || kind.ends_with("Class");
    if !is_built_in(id) {
        Stage::Custom
    } else if is_api_hook(id) {
        Stage::Hooks
    } else if is_definition {
        Stage::Definitions
    } else if is_workload(id) {
        Stage::Workloads
    } else {
        Stage::Settings
    }
}

/// Whether it is one of the kinds that Flux has beside its CRDs and Deployments.
pub fn is_support(id: &Id) -> bool {
    let kinds = ["ClusterRoleBinding", "ServiceAccount", "ClusterRole", "Service", "NetworkPolicy", "ResourceQuota"];
    is_built_in(id) && kinds.contains(&id.kind.as_str())
}

/// Whether it can have the API server refuse a request: a webhook or a policy of Kubernetes, Kyverno or Gatekeeper.
pub fn is_admission_policy(id: &Id) -> bool {
    let is_kyvernos = id.group.ends_with("kyverno.io") && id.kind.ends_with("Policy");
    is_kyvernos || matches!(id.group.as_str(), "admissionregistration.k8s.io" | "constraints.gatekeeper.sh")
}

pub fn is_workload(id: &Id) -> bool {
    matches!(id.group.as_str(), "apps" | "batch") || id.is(POD) || id.is(("", "ReplicationController"))
}

fn is_api_hook(id: &Id) -> bool {
    matches!(id.group.as_str(), "admissionregistration.k8s.io" | "apiregistration.k8s.io")
}

/// A CustomResourceDefinition, read for what it defines.
#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Object);

impl<'a> Crd<'a> {
    pub fn group(self) -> &'a str {
        text(&self.0["spec"]["group"])
    }

    pub fn kind(self) -> &'a str {
        text(&self.0["spec"]["names"]["kind"])
    }

    pub fn plural(self) -> &'a str {
        text(&self.0["spec"]["names"]["plural"])
    }

    pub fn is_namespaced(self) -> bool {
        self.0["spec"]["scope"] != "Cluster"
    }

    pub fn defines(self, id: &Id) -> bool {
        self.0.is(CRD) && id.is((self.group(), self.kind()))
    }

    pub fn versions(self) -> impl Iterator<Item = &'a str> {
        array(&self.0["spec"]["versions"]).iter().map(|version| text(&version["name"]))
    }

    pub fn version(self, name: &str) -> Option<&'a serde_json::Value> {
        array(&self.0["spec"]["versions"]).iter().find(|version| version["name"] == name)
    }

    pub fn serves(self, name: &str) -> bool {
        self.version(name).is_some_and(|version| version["served"] == true)
    }

    /// Whether the preferred version's schema lists the fields of `spec`, and not this one.
    pub fn lacks_spec_field(self, field: &str) -> bool {
        let Some(version) = self.version(self.preferred_version()) else { return false };
        let fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].as_object();
        fields.is_some_and(|fields| !fields.contains_key(field))
    }

    pub fn storage_version(self) -> &'a str {
        self.versions().find(|name| self.version(name).is_some_and(|it| it["storage"] == true)).unwrap_or_default()
    }

    /// The storage version, unless that is not served.
    pub fn preferred_version(self) -> &'a str {
        [self.storage_version()].into_iter().chain(self.versions()).find(|name| self.serves(name)).unwrap_or_default()
    }
}
