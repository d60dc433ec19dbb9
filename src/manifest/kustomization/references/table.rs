//! The fields in which kustomize takes a value for the name of another object. It knows none in a custom kind.

/// A path, and the kind that it names.
type Reference = (&'static str, &'static str);

const IN_CONTAINERS: [Reference; 4] = [
    ("env/valueFrom/configMapKeyRef/name", "ConfigMap"),
    ("env/valueFrom/secretKeyRef/name", "Secret"),
    ("envFrom/configMapRef/name", "ConfigMap"),
    ("envFrom/secretRef/name", "Secret"),
];
const POD_SETTINGS: [Reference; 5] = [
    ("volumes/configMap/name", "ConfigMap"),
    ("volumes/projected/sources/configMap/name", "ConfigMap"),
    ("volumes/secret/secretName", "Secret"),
    ("volumes/projected/sources/secret/name", "Secret"),
    ("imagePullSecrets/name", "Secret"),
];
const POD_NEEDS: [Reference; 3] = [
    ("serviceAccountName", "ServiceAccount"),
    ("volumes/persistentVolumeClaim/claimName", "PersistentVolumeClaim"),
    ("priorityClassName", "PriorityClass"),
];

pub(super) fn references_in(kind: &str) -> Vec<(String, &'static str)> {
    let mut all: Vec<_> = outside_pods(kind).iter().map(|(path, named)| (path.to_string(), *named)).collect();
    let pod = match kind {
        "Pod" => "spec",
        "PodTemplate" => "template/spec",
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" | "ReplicationController" => {
            "spec/template/spec"
        }
        "CronJob" => "spec/jobTemplate/spec/template/spec",
        _ => return all,
    };
    // These two gaps are kustomize's own.
    if kind != "ReplicationController" {
        for list in ["containers", "initContainers"] {
            all.extend(IN_CONTAINERS.map(|(path, named)| (format!("{pod}/{list}/{path}"), named)));
        }
        all.extend(POD_SETTINGS.map(|(path, named)| (format!("{pod}/{path}"), named)));
    }
    if kind != "ReplicaSet" && kind != "PodTemplate" {
        all.extend(POD_NEEDS.map(|(path, named)| (format!("{pod}/{path}"), named)));
    }
    all
}

fn outside_pods(kind: &str) -> &'static [Reference] {
    match kind {
        "RoleBinding" => &[("subjects", "ServiceAccount"), ("roleRef/name", "Role"), ("roleRef/name", "ClusterRole")],
        "ClusterRoleBinding" => &[("subjects", "ServiceAccount"), ("roleRef/name", "ClusterRole")],
        "Role" => &[("rules/resourceNames", "ConfigMap"), ("rules/resourceNames", "Secret")],
        "ClusterRole" => &[
            ("rules/resourceNames", "ConfigMap"),
            ("rules/resourceNames", "Secret"),
            ("rules/resourceNames", "PersistentVolume"),
        ],
        "ServiceAccount" => &[("imagePullSecrets/name", "Secret")],
        "StatefulSet" => {
            &[("spec/serviceName", "Service"), ("spec/volumeClaimTemplates/spec/storageClassName", "StorageClass")]
        }
        "HorizontalPodAutoscaler" => &[
            ("spec/scaleTargetRef/name", "Deployment"),
            ("spec/scaleTargetRef/name", "StatefulSet"),
            ("spec/scaleTargetRef/name", "ReplicaSet"),
            ("spec/scaleTargetRef/name", "ReplicationController"),
        ],
        "Ingress" => &[
            ("spec/rules/http/paths/backend/service/name", "Service"),
            ("spec/defaultBackend/service/name", "Service"),
            ("spec/tls/secretName", "Secret"),
            ("metadata/annotations/ingress.kubernetes.io~auth-secret", "Secret"),
            ("metadata/annotations/nginx.ingress.kubernetes.io~auth-secret", "Secret"),
            ("metadata/annotations/nginx.ingress.kubernetes.io~auth-tls-secret", "Secret"),
            ("metadata/annotations/nginx.ingress.kubernetes.io~fastcgi-params-configmap", "ConfigMap"),
        ],
        "PersistentVolumeClaim" => {
            &[("spec/volumeName", "PersistentVolume"), ("spec/storageClassName", "StorageClass")]
        }
        "PersistentVolume" => &[("spec/storageClassName", "StorageClass"), ("spec/azureFile/secretName", "Secret")],
        "StorageClass" => &[
            ("parameters/secretName", "Secret"),
            ("parameters/adminSecretName", "Secret"),
            ("parameters/userSecretName", "Secret"),
            ("parameters/secretRef", "Secret"),
        ],
        // Only Knative's kind of this name has the field.
        "Service" => &[("spec/template/spec/containers/env/valueFrom/secretKeyRef/name", "Secret")],
        "APIService" => &[("spec/service/name", "Service")],
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => {
            &[("webhooks/clientConfig/service", "Service")]
        }
        "ValidatingAdmissionPolicyBinding" => &[("spec/policyName", "ValidatingAdmissionPolicy")],
        _ => &[],
    }
}
