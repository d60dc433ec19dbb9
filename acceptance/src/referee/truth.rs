//! After an apply that succeeds, the cluster is as state says that it is.

use serde_json::Value;

use crate::{Api, items, text};

/// A history adds this label to a controller, as `kubectl label` would.
pub const BY_HAND: &str = "by-hand";

/// Gives each way in which a controller differs from `fields`, or from what `strict_drift` promises.
pub(super) fn untruths(api: &Api, state: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (key, lines) in state["fields"].as_object().into_iter().flatten() {
        let Some(controller) = lines.get("manager image").and_then(|_| api.get(key)) else { continue };
        let manager = &controller["spec"]["template"]["spec"]["containers"][0];
        let mut live = vec![("manager image".to_owned(), text(&manager["image"]))];
        for (index, argument) in items(&manager["args"]).iter().map(text).enumerate() {
            let (flag, value) = argument.split_once('=').unwrap_or((argument, "true"));
            let name = format!("manager {flag}");
            let is_repeated = live.iter().any(|(earlier, _)| *earlier == name);
            live.push((if is_repeated { format!("{name} again at {index}") } else { name }, value));
        }
        for (name, value) in live.iter().filter(|(name, value)| !stands_for(text(&lines[name]), value, state)) {
            found.push(format!("{key} has {name} = {value}, but state says {}", lines[name]));
        }
        if state["strict_drift"] == true && controller["metadata"]["labels"][BY_HAND].is_string() {
            found.push(format!("{key} still has a label that was added by hand"));
        }
    }
    found
}

/// Free text is pointed to, and then some word of it must be in that argument.
fn stands_for(line: &str, value: &str, state: &Value) -> bool {
    let Some(pointer) = line.strip_prefix("(from ") else { return line == value };
    let argument = state[pointer.split(['.', '[', ',', ')']).next().unwrap()].to_string();
    value.split(|it: char| !it.is_alphanumeric()).any(|word| word.len() > 3 && argument.contains(word))
}
