//! Telling a field that cannot be changed from any other refusal. Only the first may lead to a deletion.

use serde_json::Value;

use crate::manifest::{array, text};

/// The API server has no code for such a field, only these words at the end of the field's own error.
const ENDINGS: [&str; 7] = [
    "field is immutable",
    "field is immutable when `immutable` is set",
    "cannot change roleRef",
    "may not change once set",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "may not be changed in an update",
];

/// Judges the `Status` of a refused write.
pub(super) fn changes_immutable_field(status: &Value) -> bool {
    // A policy or a webhook may use any words and claim any cause, but the API server begins their message itself,
    // and never with the kind.
    let kind = text(&status["details"]["kind"]);
    let is_from_validation =
        status["reason"] == "Invalid" && !kind.is_empty() && is_about(text(&status["message"]), kind);
    is_from_validation && array(&status["details"]["causes"]).iter().any(is_immutable)
}

/// Validation begins its message with `Kind "name"` or `Kind.group "name"`.
fn is_about(message: &str, kind: &str) -> bool {
    kind.starts_with(char::is_uppercase) && message.split([' ', '.']).next() == Some(kind)
}

fn is_immutable(cause: &Value) -> bool {
    let message = text(&cause["message"]);
    let ends_so = ENDINGS.iter().any(|ending| message.trim_end_matches('.').ends_with(ending));
    !text(&cause["field"]).is_empty() && (ends_so || message.starts_with("Forbidden: spec is immutable"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_api_servers_own_field_errors_count() {
        let validation = r#"Deployment.apps "a" is invalid: …"#;
        let policy = r#"deployments.apps "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: …"#;
        let webhook = r#"admission webhook "w" denied the request: Deployment.apps "a" is invalid"#;
        for (message, kind, field, cause, expected) in [
            (validation, "Deployment", "spec.selector", "Invalid value: {}: field is immutable", true),
            (validation, "Deployment", "spec", "Forbidden: spec is immutable after creation except …", true),
            (validation, "Deployment", "metadata.name", r#"Invalid value: "field is immutable": not a name"#, false),
            (policy, "deployments", "", "production's field is immutable", false),
            (webhook, "Deployment", "spec.selector", "Invalid value: {}: field is immutable", false),
        ] {
            let details = json!({ "kind": kind, "causes": [{ "field": field, "message": cause }] });
            let status = json!({ "reason": "Invalid", "message": message, "details": details });
            assert_eq!(changes_immutable_field(&status), expected, "{status}");
        }
    }
}
