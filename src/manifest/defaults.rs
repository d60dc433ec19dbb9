//! The values that the API server fills into the kinds that Flux is made of.

use serde_json::Value;

const DEFAULTS: [(&str, &str); 25] = [
    ("apiVersion", "v1"),
    ("divisor", "0"),
    ("dnsPolicy", "ClusterFirst"),
    ("failureThreshold", "3"),
    ("internalTrafficPolicy", "Cluster"),
    ("maxSurge", "25%"),
    ("maxUnavailable", "25%"),
    ("periodSeconds", "10"),
    ("policyTypes", "Ingress"),
    ("progressDeadlineSeconds", "600"),
    ("protocol", "TCP"),
    ("replicas", "1"),
    ("restartPolicy", "Always"),
    ("revisionHistoryLimit", "10"),
    ("schedulerName", "default-scheduler"),
    ("scheme", "HTTP"),
    ("securityContext", "{}"),
    ("sessionAffinity", "None"),
    ("strategy", "None"),
    ("successThreshold", "1"),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
    ("timeoutSeconds", "1"),
    ("type", "RollingUpdate"),
];

/// The value is written as a leaf has it.
pub fn is_default(field: &str, value: &str) -> bool {
    // The API server copies this one from `serviceAccountName`.
    field == "serviceAccount" || DEFAULTS.contains(&(field, value))
}

/// Gives a field's value with no defaults in it, or null if nothing else is left. Then a manifest and its object are equal.
pub fn without_defaults(field: &str, value: &Value) -> Value {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let stripped = fields.iter().map(|(field, value)| (field.clone(), without_defaults(field, value)));
            let left: serde_json::Map<_, _> = stripped.filter(|(_, value)| !value.is_null()).collect();
            if left.is_empty() { Value::Null } else { left.into() }
        }
        Value::Array(items) => items.iter().map(|item| without_defaults(field, item)).collect(),
        Value::String(text) if is_default(field, text) => Value::Null,
        other if is_default(field, &other.to_string()) => Value::Null,
        other => other.clone(),
    }
}
