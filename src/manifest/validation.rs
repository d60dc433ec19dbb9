//! What the API server would refuse in any object's names, metadata and data, so that it is refused before a write.
//!
//! Each problem ends in its remedy, and none quotes a value, which may be a secret.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Object, kinds, text};

const LONGEST_LABEL: usize = 63;
const LONGEST_SUBDOMAIN: usize = 253;
/// Kubernetes appends eleven characters to name each Job.
const LONGEST_CRON_JOB: usize = 52;
/// Kubernetes allows 256 KiB, of which Flux's annotations and ours need a little.
pub const MOST_ANNOTATION_BYTES: usize = 250 << 10;
pub const MOST_DATA_BYTES: usize = 1 << 20;

/// These built-in kinds have names of another form than a DNS subdomain, such as `system:reader`.
const FREELY_NAMED: [&str; 10] = [
    "APIService",
    "CSIDriver",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "IPAddress",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
];

pub const KEY_FORM: &str =
    "up to 63 letters, digits and inner dashes, dots and underscores, after a domain and a slash if wanted";
pub const VALUE_FORM: &str = "up to 63 letters, digits and inner dashes, dots and underscores";
pub const DATA_KEY_FORM: &str = "up to 253 letters, digits, dashes, dots and underscores, and not two dots first";

/// `has_crd` says that a CRD defines the object's kind. An aggregated API may name its objects in any way.
pub(super) fn check(object: &Object, has_crd: bool) -> Result<(), String> {
    check_names(object, has_crd)?;
    check_metadata(&object["metadata"], "metadata")?;
    if kinds::is_workload(&object.id()) {
        check_metadata(&object["spec"]["template"]["metadata"], "spec.template.metadata")?;
    }
    if object.is(kinds::SECRET) || object.is(kinds::CONFIG_MAP) {
        check_data(object)?;
    }
    if object.is(kinds::SECRET) {
        check_secret_type(object)?;
    }
    Ok(())
}

pub fn is_dns_label(name: &str) -> bool {
    is_dns_part(name) && name.len() <= LONGEST_LABEL
}

pub fn is_dns_subdomain(name: &str) -> bool {
    name.split('.').all(is_dns_part) && name.len() <= LONGEST_SUBDOMAIN
}

/// Whether it can be the key of a label, an annotation or a toleration.
pub fn is_key(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or(("none", key));
    is_dns_subdomain(domain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$").expect("it is valid"));
    VALUE.is_match(value)
}

/// Whether it can be a key of a ConfigMap or a Secret.
pub fn is_data_key(key: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    (1..=LONGEST_SUBDOMAIN).contains(&key.len()) && key.chars().all(is_allowed) && key != "." && !key.starts_with("..")
}

fn is_dns_part(part: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part
}

fn check_names(object: &Object, has_crd: bool) -> Result<(), String> {
    let id = object.id();
    if !id.namespace.is_empty() && !is_dns_label(&id.namespace) {
        return Err(format!(
            "the namespace of {id} is not valid; use up to 63 lower-case letters, digits and inner dashes"
        ));
    }
    let is_built_in = kinds::is_built_in(&id);
    let (longest, may_have_dots) = match id.kind.as_str() {
        _ if !is_built_in && !has_crd && !id.group.ends_with(".fluxcd.io") => return Ok(()),
        kind if is_built_in && FREELY_NAMED.contains(&kind) => return Ok(()),
        "Namespace" | "Service" | "StatefulSet" if is_built_in => (LONGEST_LABEL, false),
        "CronJob" if is_built_in => (LONGEST_CRON_JOB, true),
        "Job" if is_built_in => (LONGEST_LABEL, true),
        _ => (LONGEST_SUBDOMAIN, true),
    };
    if is_dns_subdomain(&id.name) && id.name.len() <= longest && (may_have_dots || !id.name.contains('.')) {
        return Ok(());
    }
    let inner = if may_have_dots { "dashes and dots" } else { "dashes" };
    Err(format!("the name of {id} is not valid; use up to {longest} lower-case letters, digits and inner {inner}"))
}

fn check_metadata(metadata: &Value, path: &str) -> Result<(), String> {
    for (key, value) in entries(&metadata["labels"]) {
        if !is_key(key) {
            return Err(format!("{path}.labels cannot have the key {key:?}; use {KEY_FORM}"));
        }
        if !is_label_value(value) {
            return Err(format!("the value of {path}.labels[{key:?}] is not valid; use {VALUE_FORM}"));
        }
    }
    // Unlike a label's, an annotation's domain may have capitals.
    if let Some((key, _)) = entries(&metadata["annotations"]).find(|(key, _)| !is_key(&key.to_ascii_lowercase())) {
        return Err(format!("{path}.annotations cannot have the key {key:?}; use {KEY_FORM}"));
    }
    let bytes: usize = entries(&metadata["annotations"]).map(|(key, value)| key.len() + value.len()).sum();
    if bytes > MOST_ANNOTATION_BYTES {
        return Err(format!("{path}.annotations are larger than {} KiB; shorten them", MOST_ANNOTATION_BYTES >> 10));
    }
    Ok(())
}

fn check_data(object: &Object) -> Result<(), String> {
    let mut bytes = 0;
    for field in ["data", "binaryData"] {
        let is_encoded = field == "binaryData" || object.is(kinds::SECRET);
        for (key, value) in entries(&object[field]) {
            if !is_data_key(key) {
                return Err(format!("{} cannot have the key {key:?}; use {DATA_KEY_FORM}", object.id()));
            }
            let digits = || value.bytes().filter(|it| !b"=\r\n".contains(it)).count();
            bytes += if is_encoded { digits() * 3 / 4 } else { value.len() };
        }
    }
    if bytes > MOST_DATA_BYTES {
        return Err(format!("{} holds more than 1 MiB; shorten its values", object.id()));
    }
    Ok(())
}

fn check_secret_type(secret: &Object) -> Result<(), String> {
    let kind = text(&secret["type"]);
    let has = |key: &str| secret["data"][key].is_string();
    let has_json = |key: &str| serde_json::from_str::<Value>(&secret.datum(key)).is_ok_and(|it| it.is_object());
    let (is_complete, needed) = match kind {
        "kubernetes.io/tls" => (has("tls.crt") && has("tls.key"), "the keys tls.crt and tls.key"),
        "kubernetes.io/basic-auth" => (has("username") || has("password"), "the key username or password"),
        "kubernetes.io/ssh-auth" => (!secret.datum("ssh-privatekey").is_empty(), "a value under ssh-privatekey"),
        "kubernetes.io/dockerconfigjson" => (has_json(".dockerconfigjson"), "JSON under .dockerconfigjson"),
        "kubernetes.io/dockercfg" => (has_json(".dockercfg"), "JSON under .dockercfg"),
        "kubernetes.io/service-account-token" => (
            secret.annotation("kubernetes.io/service-account.name").is_some(),
            "the annotation kubernetes.io/service-account.name",
        ),
        _ => return Ok(()),
    };
    if is_complete {
        Ok(())
    } else {
        Err(format!("{} is of the type {kind}, which needs {needed}; add that", secret.id()))
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &str)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
}
