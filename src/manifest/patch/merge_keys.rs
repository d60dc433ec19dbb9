//! Which lists a strategic merge patches item by item, and by which fields it tells their items apart.

use super::Rules;
use crate::manifest::{Id, kinds};

#[derive(Clone, Copy)]
pub(super) struct MergeKey {
    pub field: &'static str,
    /// Two items may share the first field if they differ in this one, as a port does for TCP and for UDP.
    pub second_field: Option<&'static str>,
}

/// Gives nothing for a list that is replaced whole, as every list of a custom kind is.
pub(super) fn merge_key(id: &Id, list: &str, rules: Rules) -> Option<MergeKey> {
    if !kinds::is_built_in(id) {
        return None;
    }
    let is_kustomize = rules == Rules::Kustomize;
    let (field, second_field) = match (id.kind.as_str(), list) {
        ("ServiceAccount", "imagePullSecrets") => return None,
        ("ServiceAccount", "secrets") => ("name", None),
        ("Service", "ports") => ("port", Some("protocol")),
        ("Deployment", "ports") => ("containerPort", Some("protocol")),
        (_, "ports") if is_kustomize && kinds::is_workload(id) => ("containerPort", Some("protocol")),
        (_, "webhooks" | "ephemeralContainers") if is_kustomize => ("name", None),
        // kustomize goes by the schema of Kubernetes 1.21, which has neither.
        (_, "schedulingGates" | "resourceClaims") if !is_kustomize => ("name", None),
        (_, "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets") => ("name", None),
        (_, "volumeMounts") => ("mountPath", None),
        (_, "volumeDevices") => ("devicePath", None),
        (_, "hostAliases") => ("ip", None),
        (_, "topologySpreadConstraints") => ("topologyKey", Some("whenUnsatisfiable")),
        _ => return None,
    };
    Some(MergeKey { field, second_field: second_field.filter(|_| is_kustomize) })
}
