//! The verdict on an object, and how one condition leads to it.

use Health::{Ready, Waiting};
use serde_json::Value;

use crate::manifest::{Object, array, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Not ready yet, and why.
    Waiting(String),
    /// Waiting longer is pointless.
    Failed(String),
}

pub(super) fn awaited(object: &Object, name: &str, status: &str) -> Health {
    let all = array(&object["status"]["conditions"]);
    let Some(condition) = all.iter().find(|condition| text(&condition["type"]).eq_ignore_ascii_case(name)) else {
        let others: Vec<_> = all.iter().map(|condition| text(&condition["type"])).collect();
        let only = if others.is_empty() { String::new() } else { format!(", only {}", others.join(", ")) };
        return Waiting(format!("it has no {name} condition{only}"));
    };
    match () {
        () if is_stale(object, condition) => {
            Waiting(format!("{} is from an older generation", text(&condition["type"])))
        }
        () if text(&condition["status"]).eq_ignore_ascii_case(status) => Ready,
        () => Waiting(describe(condition)),
    }
}

pub fn current<'a>(object: &'a Object, name: &str, status: &str) -> Option<&'a Value> {
    object.condition(name).filter(|condition| condition["status"] == status && !is_stale(object, condition))
}

pub(super) fn is_stale(object: &Object, condition: &Value) -> bool {
    let generations = condition["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, generation)| observed > 0 && observed < generation)
}

/// As in `Ready=False (Reason): message`.
pub fn describe(condition: &Value) -> String {
    let mut line = format!("{}={}", text(&condition["type"]), text(&condition["status"]));
    if let Some(reason) = condition["reason"].as_str().filter(|reason| !reason.is_empty()) {
        line += &format!(" ({reason})");
    }
    if let Some(message) = condition["message"].as_str().filter(|message| !message.is_empty()) {
        line += &format!(": {message}");
    }
    line
}

/// A controller's message often quotes the object's fields, such as its URL. Like all else that is the object's own
/// text, it follows the first colon or comma of a reason.
pub fn without_message(why: &str) -> &str {
    why.split_once([':', ',']).map_or(why, |(reason, _)| reason)
}
