//! The pod template of a controller's Deployment. Arguments are found by flag name, never by position.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::manifest::{Document, Object, array, digest, kinds, text};

/// On a pod template: a digest of its account's annotations.
const ACCOUNT: &str = "terraform-provider-flux/account";

pub(super) const TEMPLATE_SPEC: [&str; 3] = ["spec", "template", "spec"];

pub(super) fn spec(deployment: &Object) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

pub(super) fn put(deployment: &mut Object, field: &str, value: impl Into<Value>) {
    deployment.put(&[&TEMPLATE_SPEC[..], &[field]].concat(), value);
}

/// The controller's own container, among any sidecars.
pub(super) fn manager(deployment: &Object) -> &Value {
    &spec(deployment)["containers"][manager_index(deployment)]
}

pub(super) fn edit_manager(deployment: &mut Object, edit: impl FnOnce(&mut Object)) {
    let pointer = format!("/spec/template/spec/containers/{}", manager_index(deployment));
    if let Some(slot) = deployment.pointer_mut(&pointer) {
        let mut container = Object(slot.take());
        edit(&mut container);
        *slot = container.0;
    }
}

pub(super) fn manager_index(deployment: &Object) -> usize {
    array(&spec(deployment)["containers"]).iter().position(|container| container["name"] == "manager").unwrap_or(0)
}

/// The last value of a flag; "true" for a bare one.
pub fn flag<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    flags(deployment, name).last()
}

/// Gives the value of each occurrence of a flag.
pub(super) fn flags<'a>(deployment: &'a Object, name: &str) -> impl Iterator<Item = &'a str> {
    array(&manager(deployment)["args"]).iter().filter_map(move |argument| flag_value(text(argument), name))
}

fn flag_value<'a>(argument: &'a str, name: &str) -> Option<&'a str> {
    let rest = argument.strip_prefix("--")?.strip_prefix(name)?;
    if rest.is_empty() { Some("true") } else { rest.strip_prefix('=') }
}

/// Replaces the flag where it stands, or appends it.
pub(super) fn set_flag(deployment: &mut Object, name: &str, value: &str) {
    edit_manager(deployment, |container| {
        let mut arguments = array(&container["args"]).to_vec();
        let argument = format!("--{name}={value}").into();
        match arguments.iter_mut().rfind(|it| flag_value(text(it), name).is_some()) {
            Some(slot) => *slot = argument,
            None => arguments.push(argument),
        }
        container.put(&["args"], arguments);
    });
}

pub(super) fn remove_flag(deployment: &mut Object, name: &str) {
    edit_manager(deployment, |container| {
        let mut arguments = array(&container["args"]).to_vec();
        arguments.retain(|argument| flag_value(text(argument), name).is_none());
        container.put(&["args"], arguments);
    });
}

/// Gives an environment variable's value, if it is written out.
pub(super) fn variable<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    array(&manager(deployment)["env"]).iter().find(|variable| variable["name"] == name)?["value"].as_str()
}

pub(super) fn set_variable(deployment: &mut Object, name: &str, value: &str) {
    edit_manager(deployment, |container| put_named(container.slot(&["env"]), json!({ "name": name, "value": value })));
}

/// Replaces the list's item of the same name where it stands, or appends this one.
pub(super) fn put_named(list: &mut Value, item: Value) {
    let mut items = array(list).to_vec();
    match items.iter_mut().find(|known| known["name"] == item["name"]) {
        Some(slot) => *slot = item,
        None => items.push(item),
    }
    *list = items.into();
}

/// The tag stays for those who read it, though only the digest then decides what runs.
pub fn pin_image(deployment: &mut Object, digest: &str) {
    let tagged = image(deployment).split('@').next().unwrap_or_default().to_owned();
    edit_manager(deployment, |container| container.put(&["image"], format!("{tagged}@{digest}")));
}

pub fn image(deployment: &Object) -> &str {
    text(&manager(deployment)["image"])
}

/// From each Deployment's name to its controller's image.
pub fn images<'a>(objects: impl IntoIterator<Item = &'a Object>) -> BTreeMap<String, String> {
    (objects.into_iter().filter(|object| object.is(kinds::DEPLOYMENT)))
        .map(|deployment| (deployment.name().to_owned(), image(deployment).to_owned()))
        .collect()
}

/// A cloud's webhook reads an account's annotations only when a pod is made, so a change must make new pods.
pub fn restart_with_accounts(documents: &mut [Document]) {
    let accounts: BTreeMap<_, _> = (documents.iter().map(|document| &document.object))
        .filter(|object| object.is(kinds::SERVICE_ACCOUNT) && object["metadata"]["annotations"].is_object())
        .map(|account| (account.name().to_owned(), digest(&account["metadata"]["annotations"])))
        .collect();
    for Document { object, .. } in documents.iter_mut().filter(|it| it.object.is(kinds::DEPLOYMENT)) {
        if let Some(digest) = accounts.get(text(&spec(object)["serviceAccountName"])) {
            object.put(&["spec", "template", "metadata", "annotations", ACCOUNT], digest.as_str());
        }
    }
}
