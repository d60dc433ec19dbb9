//! Reading back, as patches, what someone has tuned in Flux's objects beyond the install options and the profile.

mod lists;
mod shipped;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Options, Profile,
    metadata::{Metadata, is_reserved},
    pause, pod,
};
use crate::manifest::{
    Document, Id, Object, Role, array,
    defaults::without_defaults,
    kinds,
    leaves::{Leaf, leaves},
    text,
};

/// These say which object it is, or what has become of it. An image is left out since a patch would keep it through
/// every upgrade.
const NO_SETTINGS: [&str; 4] = ["apiVersion", "kind", "status", "image"];
/// Labels and annotations that begin so are the notes of the tool that has installed the object.
const INSTALLERS_NOTES: [&str; 6] = [
    "app.kubernetes.io/managed-by",
    "deployment.kubernetes.io/",
    "helm.sh/chart",
    "kubectl.kubernetes.io/",
    "kubernetes.io/change-cause",
    "meta.helm.sh/",
];

/// This says whether an installer or a person has set the field of an object to which the steps lead.
pub type IsDeclared = fn(&Object, &[&str]) -> bool;

/// Gives the operations of a JSON 6902 patch for each object that needs any.
pub fn patches(
    parts: &[&Object],
    options: &Options,
    profile: &Profile,
    metadata: &Metadata,
    is_declared: IsDeclared,
) -> Vec<(Id, Vec<Value>)> {
    let shipped = parts.iter().filter_map(|part| shipped::as_shipped(part, options));
    let mut expected: Vec<_> = shipped.map(|object| Document::made_by("import", Role::Flux, object)).collect();
    profile.apply(&mut expected, options);
    let mut patches = Vec::new();
    for Document { mut object, .. } in expected.into_iter().filter(|it| !it.object.is(kinds::CLAIM)) {
        metadata.apply(&mut object);
        let Some(live) = parts.iter().find(|live| live.id() == object.id()) else { continue };
        let is_of_the_release = |leaf: &Leaf| leaf.name.iter().any(|step| shipped::VARIABLES.contains(&step.as_str()));
        let secrets = leaves(live).into_iter().filter(|leaf| leaf.may_be_secret && !is_of_the_release(leaf)).collect();
        let mut comparison = Comparison { live, secrets, is_declared, operations: Vec::new() };
        comparison.compare_fields(&Place::default(), &object, live);
        if !comparison.operations.is_empty() {
            patches.push((live.id(), comparison.operations));
        }
    }
    patches
}

struct Comparison<'a> {
    live: &'a Object,
    /// Patches are stored in state, so these are left out. The plan names them, as fields that the apply would remove.
    secrets: Vec<Leaf>,
    is_declared: IsDeclared,
    operations: Vec<Value>,
}

/// Where a field is. The two ways to it differ if a sidecar has been put before the controller's container.
#[derive(Clone, Default)]
struct Place {
    /// This is a JSON pointer into the object as it is shipped.
    path: String,
    steps_in_live: Vec<String>,
}

impl Place {
    fn of(&self, field: &str) -> Self {
        self.then(&field.replace('~', "~0").replace('/', "~1"), field)
    }

    fn then(&self, in_shipped: &str, in_live: &str) -> Self {
        let steps_in_live = [&self.steps_in_live[..], &[in_live.to_owned()]].concat();
        Self { path: format!("{}/{in_shipped}", self.path), steps_in_live }
    }
}

impl Comparison<'_> {
    fn compare_fields(&mut self, parent: &Place, shipped: &Value, found: &Value) {
        for field in keys_of(shipped, found).into_iter().filter(|field| !NO_SETTINGS.contains(field)) {
            let (place, shipped, found) = (parent.of(field), &shipped[field], &found[field]);
            match field {
                "spec" | "template" => self.compare_fields(&place, shipped, found),
                "metadata" => {
                    for map in ["labels", "annotations"] {
                        self.compare_metadata(&place.of(map), &shipped[map], &found[map]);
                    }
                }
                "containers" => self.compare_containers(&place, &shipped[0], array(found)),
                // A controller that is stopped is meant to run again.
                "replicas" if *found == 0 => {
                    self.compare(&place, field, shipped, &pause::replicas_to_resume(self.live).unwrap_or(1).into());
                }
                _ => self.compare(&place, field, shipped, found),
            }
        }
    }

    fn compare_metadata(&mut self, place: &Place, shipped: &Value, found: &Value) {
        let is_setting = |key: &&str| !is_reserved(key) && !INSTALLERS_NOTES.iter().any(|it| key.starts_with(it));
        for key in keys_of(shipped, found).into_iter().filter(is_setting) {
            self.compare(&place.of(key), "", &shipped[key], &found[key]);
        }
    }

    /// The sidecars come last, since one may move the controller's container from the first place.
    fn compare_containers(&mut self, list: &Place, shipped: &Value, found: &[Value]) {
        let manager = pod::manager_index(self.live);
        self.compare_fields(&list.then("0", &manager.to_string()), shipped, pod::manager(self.live));
        let mut position = 0;
        for (index, container) in found.iter().enumerate() {
            let place = list.then(&position.to_string(), &index.to_string());
            if index == manager {
                position += 1;
            } else if self.is_declared(&place) && !self.may_hold_secret(&place) {
                self.operations.push(add(&place.path, container));
                position += 1;
            }
        }
    }

    fn compare(&mut self, place: &Place, field: &str, shipped: &Value, found: &Value) {
        let is = without_defaults(field, found);
        match is {
            _ if is == without_defaults(field, shipped) => {}
            // What a controller or the API server has added stays through an apply, and is theirs to keep up.
            _ if shipped.is_null() && !self.is_declared(place) => {}
            Value::Null => self.operations.push(json!({ "op": "remove", "path": place.path })),
            Value::Array(_) => {
                let mut found = self.without_secrets(place, array(shipped), array(found));
                // A proxy must not lose its exemptions, even if the user had them under another name.
                let exemptions = array(shipped).iter().find(|it| name_of(it) == "NO_PROXY" && !found.contains(it));
                found.extend(exemptions.cloned());
                self.operations.extend(lists::edits(&place.path, array(shipped), &found));
            }
            // To replace a whole map would undo what a setting later changes in it.
            Value::Object(_) if shipped.as_object().is_some_and(|map| !map.is_empty()) => {
                self.compare_fields(place, shipped, found);
            }
            _ if self.may_hold_secret(place) => {}
            _ => self.operations.push(add(&place.path, found)),
        }
    }

    /// Gives a list's items, less those that may hold a secret. Where one has a namesake in `shipped`, that takes its place.
    fn without_secrets(&self, list: &Place, shipped: &[Value], found: &[Value]) -> Vec<Value> {
        let mut kept = Vec::new();
        for (index, item) in found.iter().enumerate() {
            if shipped.contains(item) || !self.may_hold_secret(&list.of(&index.to_string())) {
                kept.push(item.clone());
            } else if let Some(namesake) = shipped.iter().find(|it| name_of(it) == name_of(item)) {
                kept.push(namesake.clone());
            } else if item.as_str().is_some_and(|argument| !argument.starts_with("--")) {
                // It may be the value of the flag before it, without which the controller would not start.
                kept.pop_if(|flag| found[index - 1] == *flag && !text(flag).contains('=') && !shipped.contains(flag));
            }
        }
        kept
    }

    fn is_declared(&self, place: &Place) -> bool {
        (self.is_declared)(self.live, &place.steps_in_live.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn may_hold_secret(&self, place: &Place) -> bool {
        self.secrets.iter().any(|leaf| leaf.pointer.starts_with(&place.steps_in_live))
    }
}

/// Gives the name of an item such as a variable, or of a flag.
fn name_of(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_else(|| text(item).split('=').next().unwrap_or_default())
}

fn keys_of<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a str> {
    [one, other].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).map(String::as_str).collect()
}

/// To add also replaces what is there.
fn add(path: &str, value: &Value) -> Value {
    json!({ "op": "add", "path": path, "value": value })
}
