//! The fields of a workload of which Kubernetes takes only one, such as a variable's `value` or its `valueFrom`.
//!
//! A server-side apply merges our field with the one that someone has put in its place, and the result is refused.

use serde_json::{Value, json};

use super::{Object, array, text};

const ACTIONS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

/// A field of the live object that cannot stand beside what is declared.
pub struct Rival {
    /// These keys and indexes lead to it in the live object.
    pub pointer: Vec<String>,
    /// These lead to it in an entry of `managedFields`.
    pub in_managed_fields: Vec<String>,
}

pub fn rivals(declared: &Object, live: &Object) -> Vec<Rival> {
    let mut found = Vec::new();
    if matches!(declared.id().group.as_str(), "apps" | "batch") {
        let spec = Rival { pointer: Vec::new(), in_managed_fields: Vec::new() }.field("spec");
        visit("spec", &spec, &declared["spec"], &live["spec"], &mut found);
    }
    found
}

/// `holder` is the name of the field that has both values, or of the list that they are items of.
fn visit(holder: &str, place: &Rival, declared: &Value, live: &Value, found: &mut Vec<Rival>) {
    for (field, value) in live.as_object().into_iter().flatten() {
        let place = place.field(field);
        match &declared[field] {
            Value::Null if is_excluded(holder, field, declared) => found.push(place),
            ours @ Value::Object(_) => visit(field, &place, ours, value, found),
            Value::Array(ours) if ["containers", "initContainers", "env", "volumes"].contains(&field.as_str()) => {
                for (index, item) in array(value).iter().enumerate() {
                    if let Some(namesake) = ours.iter().find(|it| it["name"] == item["name"]) {
                        visit(field, &place.item(index, text(&item["name"])), namesake, item, found);
                    }
                }
            }
            _ => {}
        }
    }
}

fn is_excluded(holder: &str, field: &str, declared: &Value) -> bool {
    let has_more_than_a_name = declared.as_object().is_some_and(|fields| fields.keys().any(|it| it != "name"));
    match holder {
        "env" | "valueFrom" | "volumes" => has_more_than_a_name,
        "strategy" | "updateStrategy" => declared["type"].as_str().is_some_and(|it| it != "RollingUpdate"),
        "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => {
            ACTIONS.contains(&field) && ACTIONS.iter().any(|action| !declared[action].is_null())
        }
        "seccompProfile" | "appArmorProfile" => declared["type"].as_str().is_some_and(|it| it != "Localhost"),
        _ => false,
    }
}

impl Rival {
    fn field(&self, name: &str) -> Self {
        self.then(name.to_owned(), format!("f:{name}"))
    }

    fn item(&self, index: usize, name: &str) -> Self {
        self.then(index.to_string(), format!("k:{}", json!({ "name": name })))
    }

    fn then(&self, step: String, managed_step: String) -> Self {
        Self {
            pointer: [self.pointer.clone(), vec![step]].concat(),
            in_managed_fields: [self.in_managed_fields.clone(), vec![managed_step]].concat(),
        }
    }
}
