//! An object as a list of single values, under the names by which a person knows them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Object, array, kinds, text};
use crate::mask;

/// A list's item is named by what it is, as in `containers`, `manager`, `args`, `--log-level`, and not by its place.
pub type Name = Vec<String>;

pub struct Leaf {
    pub name: Name,
    /// This has the same steps as `name`, but with the index of each item of a list.
    pub pointer: Vec<String>,
    pub value: String,
    /// The value is where secrets are kept, so it is not shown even if it is only a number or is from a rendered file.
    pub may_be_secret: bool,
}

/// These say which object it is, or are the API server's own.
const UNLISTED: [&[&str]; 12] = [
    &["apiVersion"],
    &["kind"],
    &["status"],
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "uid"],
    &["metadata", "generation"],
    &["metadata", "resourceVersion"],
    &["metadata", "creationTimestamp"],
    &["metadata", "managedFields"],
    &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
];

/// The API server fills these into fields that we own whole. Without them a manifest and its object read alike.
const DEFAULTS: [(&str, &str); 4] =
    [("protocol", "TCP"), ("apiVersion", "v1"), ("divisor", "0"), ("apiGroup", "rbac.authorization.k8s.io")];

pub fn leaves(object: &Object) -> Vec<Leaf> {
    let mut walk = Walk { is_crd: object.is(kinds::CRD), ..Walk::default() };
    walk.visit(object);
    walk.found
}

/// Gives a name as one text, such as `spec.ref.branch`.
pub fn dotted(name: &[String]) -> String {
    let mut text = String::new();
    for step in name {
        if !step.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') || step.parse::<usize>().is_ok() {
            text += &format!("[{step}]");
        } else if text.is_empty() {
            text += step;
        } else {
            text += &format!(".{step}");
        }
    }
    text
}

#[derive(Default)]
struct Walk {
    is_crd: bool,
    name: Name,
    pointer: Vec<String>,
    found: Vec<Leaf>,
}

impl Walk {
    fn visit(&mut self, value: &Value) {
        if UNLISTED.iter().any(|path| self.pointer == *path) {
            return;
        }
        match value {
            Value::Null => {}
            _ if self.is_crd && self.pointer == ["spec", "versions"] => self.add(&versions(array(value))),
            // An empty map can mean something, as `podSelector: {}` and `emptyDir: {}` do.
            Value::Object(fields) if fields.is_empty() => self.add("{}"),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| self.visit_child(key, key, value)),
            Value::Array(items) => self.visit_list(items),
            Value::String(text) => self.add(text),
            other => self.add(&other.to_string()),
        }
    }

    fn visit_child(&mut self, name: &str, step: impl ToString, value: &Value) {
        self.name.push(name.to_owned());
        self.pointer.push(step.to_string());
        self.visit(value);
        self.name.pop();
        self.pointer.pop();
    }

    fn visit_list(&mut self, items: &[Value]) {
        if items.is_empty() {
            return;
        }
        let named: Vec<_> = match self.name.last().map(String::as_str) {
            Some("args" | "command") => flags(items),
            Some("rules") if items.iter().all(|rule| rule["verbs"].is_array()) => items.iter().map(rule).collect(),
            Some("subjects") => items.iter().map(subject).collect(),
            _ if !items.iter().any(Value::is_object) => return self.add(&joined(items)),
            _ => items.iter().enumerate().map(item).collect(),
        };
        let mut taken = BTreeSet::new();
        for (index, (name, value)) in named.into_iter().enumerate() {
            let name = if taken.insert(name.clone()) { name } else { format!("{name} again at {index}") };
            self.visit_child(&name, index, &value);
        }
    }

    fn add(&mut self, value: &str) {
        let last = self.name.last().map_or("", String::as_str);
        let is_padding = value == "{}" && matches!(last, "strategy" | "resources");
        if is_padding || DEFAULTS.contains(&(last, value)) {
            return;
        }
        // The API server stores 1000m as 1.
        let value = value.strip_suffix("000m").filter(|_| last == "cpu").unwrap_or(value).to_owned();
        let may_be_secret = self.may_be_secret(&value) || mask::without_credentials(&value) != value;
        self.found.push(Leaf { name: self.name.clone(), pointer: self.pointer.clone(), value, may_be_secret });
    }

    fn may_be_secret(&self, value: &str) -> bool {
        let steps: Vec<_> = self.name.iter().map(String::as_str).collect();
        match steps[..] {
            ["data" | "stringData" | "binaryData", ..] => true,
            ["spec", "postBuild", "substitute", ..] | ["spec", "patches", _, "patch"] => true,
            [.., "env" | "httpHeaders", _, "value"] => true,
            [.., "args" | "command", flag] => !is_harmless_flag(flag, value),
            [.., "annotations", key] => !is_harmless_annotation(key, value),
            _ => false,
        }
    }
}

/// Some annotations hold an agent's whole configuration, with its password.
pub fn is_harmless_annotation(key: &str, value: &str) -> bool {
    !mask::names_a_secret(key) && !mask::names_a_secret(value) && !has_url_with_path(value)
}

/// A webhook's secret is often the path of its URL.
fn has_url_with_path(value: &str) -> bool {
    value.split_once("://").is_some_and(|(_, rest)| rest.trim_end_matches('/').contains('/'))
}

/// A token is a long word with digits.
fn is_harmless_flag(flag: &str, value: &str) -> bool {
    let has_path = has_url_with_path(value);
    let is_token = |word: &str| word.len() >= 12 && word.contains(|it: char| it.is_ascii_digit());
    let has_token = value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_token);
    flag.starts_with("--") && !mask::names_a_secret(flag) && !flag.contains("header") && !has_path && !has_token
}

/// Gives each flag with its value. Any other argument goes by its place.
fn flags(arguments: &[Value]) -> Vec<(String, Value)> {
    let flag = |(index, argument): (usize, &Value)| {
        let (name, value) = text(argument).split_once('=').unwrap_or((text(argument), "true"));
        let is_flag = name.starts_with("--") && !name.contains(char::is_whitespace);
        if is_flag { (name.to_owned(), value.into()) } else { (index.to_string(), argument.clone()) }
    };
    arguments.iter().enumerate().map(flag).collect()
}

/// Gives what an RBAC rule is about, with its verbs.
fn rule(rule: &Value) -> (String, Value) {
    let mut name = joined(&[array(&rule["resources"]), array(&rule["nonResourceURLs"])].concat());
    for (word, field) in [("in", "apiGroups"), ("named", "resourceNames")] {
        if array(&rule[field]).iter().any(|it| it != "") {
            name += &format!(" {word} {}", joined(array(&rule[field])));
        }
    }
    (name, rule["verbs"].clone())
}

fn subject(subject: &Value) -> (String, Value) {
    let name = format!("{}/{}", text(&subject["namespace"]), text(&subject["name"]));
    (name.trim_start_matches('/').to_owned(), subject["kind"].clone())
}

/// An item goes by its name, if it has one and more.
fn item((index, item): (usize, &Value)) -> (String, Value) {
    let mut rest = item.as_object().cloned().unwrap_or_default();
    match rest.remove("name") {
        Some(Value::String(name)) if !rest.is_empty() => (name, rest.into()),
        _ => (index.to_string(), item.clone()),
    }
}

fn joined(items: &[Value]) -> String {
    let word = |item: &Value| item.as_str().filter(|it| !it.is_empty()).map_or_else(|| item.to_string(), String::from);
    items.iter().map(word).collect::<Vec<_>>().join(", ")
}

/// A CRD has thousands of values, so its versions are summed up.
fn versions(versions: &[Value]) -> String {
    let version = |it: &Value| format!("{} with {} fields", text(&it["name"]), count_fields(&it["schema"]));
    versions.iter().filter(|it| it["served"] == true).map(version).collect::<Vec<_>>().join(", ")
}

fn count_fields(schema: &Value) -> usize {
    let Value::Object(entries) = schema else { return 0 };
    let own = schema["properties"].as_object().map_or(0, |properties| properties.len());
    own + entries.values().map(count_fields).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(object: Value) -> Vec<String> {
        leaves(&Object(object)).iter().map(|leaf| format!("{} = {}", dotted(&leaf.name), leaf.value)).collect()
    }

    #[test]
    fn items_go_by_what_they_are() {
        let object = json!({
            "containers": [{ "name": "manager", "args": ["--level=a=b", "--on", "--level=c"], "cpu": "2000m" }],
            "rules": [{ "apiGroups": ["", "apps"], "resources": ["pods"], "verbs": ["get", "list"] }],
            "subjects": [{ "kind": "ServiceAccount", "namespace": "a", "name": "b" }],
            "tolerations": [{ "key": "gpu" }],
        });
        let expected = [
            "containers.manager.args[--level] = a=b",
            "containers.manager.args[--on] = true",
            "containers.manager.args[--level again at 2] = c",
            "containers.manager.cpu = 2",
            "rules[pods in \"\", apps] = get, list",
            "subjects[a/b] = ServiceAccount",
            "tolerations[0].key = gpu",
        ];
        assert_eq!(lines(object), expected);
    }

    #[test]
    fn what_may_be_a_secret_is_marked() {
        for object in [
            json!({ "data": { "a": "hunter2" } }),
            json!({ "env": [{ "name": "DSN", "value": "hunter2" }] }),
            json!({ "args": ["--api-token=hunter2"] }),
            json!({ "args": ["--login", "hunter2"] }),
            json!({ "args": ["-phunter2"] }),
            json!({ "args": ["--events-addr=https://hooks.example/hunter2"] }),
            json!({ "args": ["--otel-headers=Authorization=hunter2"] }),
            json!({ "args": ["--id=hunter2hunter2"] }),
            json!({ "command": ["sh", "-c", "login hunter2"] }),
            json!({ "args": ["--proxy=http://team:hunter2@proxy.example"] }),
            json!({ "spec": { "url": "https://git.example/fleet?private_token=hunter2" } }),
            json!({ "spec": { "note": "use ghp_hunter2hunter2hunter2 here" } }),
            json!({ "spec": { "postBuild": { "substitute": { "a": "hunter2" } } } }),
            json!({ "metadata": { "annotations": { "example.com/password": "hunter2" } } }),
            json!({ "metadata": { "annotations": { "agent.example/checks": "{\"password\": \"hunter2\"}" } } }),
            json!({ "metadata": { "annotations": { "chat.example/hook": "https://hooks.example/hunter2" } } }),
        ] {
            let found = leaves(&Object(object.clone()));
            assert!(found.iter().find(|leaf| leaf.value.contains("hunter2")).unwrap().may_be_secret, "{object}");
        }
    }
}
