//! Having the API server itself refuse a request, which Kubernetes can do from 1.30.

use serde_json::{Value, json};

use super::Object;

pub const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// Gives a policy and its binding, which refuse each request that fits `rule` and for which the CEL `condition` holds.
pub fn refusal(name: &str, rule: Value, condition: &str, message: &str) -> [Object; 2] {
    let validation = json!({ "expression": format!("!({condition})"), "message": message, "reason": "Forbidden" });
    let mut policy = Object::new(API_VERSION, "ValidatingAdmissionPolicy", "", name);
    policy.put(&["spec"], json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] }));
    let mut binding = Object::new(API_VERSION, "ValidatingAdmissionPolicyBinding", "", name);
    binding.put(&["spec"], json!({ "policyName": name, "validationActions": ["Deny"] }));
    [policy, binding]
}
