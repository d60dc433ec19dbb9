//! What may be stored of the reason why an object is not ready.
//!
//! A controller's message may quote what the controller was given. This process may never have seen those secrets, since
//! the CLI reads a data source whether or not it shows us any resource. So the object itself has to tell.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    free_text,
    manifest::{Object, array, health},
    mask::{self, HIDDEN},
};

/// A controller gives these reasons before it has read a Secret, or about nothing but the names of objects.
const REASONS_WITHOUT_VALUES: [&str; 4] =
    ["(ArtifactFailed)", "(DependencyNotReady)", "(HealthCheckFailed)", "(SourceNotReady)"];

static LOGIN_IN_URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(https?://)[^/\s]+@").expect("it is valid"));

pub(super) fn fit_for_state(object: &Object, why: &str) -> String {
    let (reason, message) = why.split_at(health::without_message(why).len());
    if reads_secrets(object) && !message.is_empty() && !REASONS_WITHOUT_VALUES.iter().any(|it| reason.ends_with(it)) {
        return format!("{reason}: its message may quote a Secret, so read it with `flux get` or `kubectl describe`");
    }
    let message = mask::masked_quotation(&LOGIN_IN_URL.replace_all(message, format!("${{1}}{HIDDEN}@")));
    let message: String = message.split_inclusive([' ', '\'', '"']).map(mask::without_credentials).collect();
    // The Kustomization that has applied the object may have put a secret into these.
    let values = ["values", "postBuild", "patches", "postRenderers"].map(|it| texts_in(&object["spec"][it])).join(" ");
    format!("{reason}{}", free_text::hidden_in(&free_text::without_words_of(&values, &message)))
}

fn reads_secrets(object: &Object) -> bool {
    let spec = &object["spec"];
    let mut references = array(&spec["postBuild"]["substituteFrom"]).iter().chain(array(&spec["valuesFrom"]));
    spec["decryption"].is_object() || references.any(|reference| reference["kind"] == "Secret")
}

fn texts_in(value: &Value) -> String {
    match value {
        Value::Object(fields) => fields.values().map(texts_in).collect::<Vec<_>>().join(" "),
        Value::Array(items) => items.iter().map(texts_in).collect::<Vec<_>>().join(" "),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Bool(_) | Value::Null => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_stored_without_what_may_be_a_secret() {
        let secret = json!([{ "kind": "Secret", "name": "values" }]);
        let refused = "Ready=False (ReconciliationFailed): Invalid value: \"zebrafish\"";
        for (spec, why) in [
            (json!({ "postBuild": { "substituteFrom": secret } }), refused),
            (json!({ "valuesFrom": secret }), refused),
            (json!({ "decryption": { "provider": "sops" } }), refused),
            (json!({ "values": { "users": [{ "password": "zebrafish" }] } }), refused),
            (json!({ "patches": [{ "patch": "value: zebrafish" }] }), refused),
            (json!({}), "Ready=False (Failed): Get \"http://zebrafish@charts.example/index.yaml\""),
        ] {
            let stored = fit_for_state(&Object(json!({ "spec": spec })), why);
            assert!(stored.starts_with("Ready=False (") && !stored.contains("zebrafish"), "{stored}");
        }
        let with_pin = Object(json!({ "spec": { "values": { "pin": 471100 } } }));
        assert_eq!(fit_for_state(&with_pin, "Ready=False (Failed): 471100"), "Ready=False (Failed): (hidden)");
        let missing = "Ready=False (ArtifactFailed): kustomization path not found";
        assert_eq!(fit_for_state(&Object(json!({ "spec": { "valuesFrom": secret } })), missing), missing);
        assert_eq!(fit_for_state(&Object(json!({})), refused), refused);
    }
}
