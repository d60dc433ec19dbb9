//! The operations that turn a list as it is shipped into the list that was found.
//!
//! They touch only the items that differ. To replace the list would undo whatever an argument or a later release adds to
//! it, such as the flags of `profile.multitenant`.

use serde_json::{Value, json};

use super::add;
use crate::manifest::defaults::without_defaults;

pub(super) fn edits(path: &str, shipped: &[Value], found: &[Value]) -> Vec<Value> {
    let is_same = |one: &Value, other: &Value| without_defaults("", one) == without_defaults("", other);
    // Both have indexes: of the shipped items that go, and of the found ones that were shipped.
    let (mut gone, mut kept) = (Vec::new(), Vec::<usize>::new());
    for (index, item) in shipped.iter().enumerate() {
        let start = kept.last().map_or(0, |last| last + 1);
        match (start..found.len()).find(|position| is_same(item, &found[*position])) {
            Some(position) => kept.push(position),
            None => gone.push(index),
        }
    }
    let checks: Option<Vec<_>> =
        gone.iter().rev().map(|index| removal(&format!("{path}/{index}"), &shipped[*index])).collect();
    let Some(removals) = checks.filter(|_| !shipped.is_empty()) else {
        return Vec::from_iter((!found.is_empty() || !shipped.is_empty()).then(|| add(path, &json!(found))));
    };
    let insertion = |index: usize| {
        let is_last = kept.last().is_none_or(|last| index > *last);
        add(&format!("{path}/{}", if is_last { "-".into() } else { index.to_string() }), &found[index])
    };
    let insertions = (0..found.len()).filter(|index| !kept.contains(index)).map(insertion);
    removals.into_iter().flatten().chain(insertions).collect()
}

/// The test makes the patch fail if another item has come into that place. An item with no name cannot be told so.
fn removal(path: &str, item: &Value) -> Option<[Value; 2]> {
    let test = match item {
        Value::String(_) => json!({ "op": "test", "path": path, "value": item }),
        _ => json!({ "op": "test", "path": format!("{path}/name"), "value": item.get("name")? }),
    };
    Some([test, json!({ "op": "remove", "path": path })])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edits_give_the_found_list_and_keep_what_is_appended_later() {
        let list = |letters: &str| letters.chars().map(|letter| json!(letter.to_string())).collect::<Vec<_>>();
        for (found, with_another_shipped) in
            [("abc", "abcz"), ("abcx", "abczx"), ("xabc", "xabcz"), ("axc", "axcz"), ("cab", "cabz"), ("", "z")]
        {
            let patch: json_patch::Patch =
                serde_json::from_value(json!(edits("/l", &list("abc"), &list(found)))).unwrap();
            for (shipped, expected) in [("abc", found), ("abcz", with_another_shipped)] {
                let mut document = json!({ "l": list(shipped) });
                json_patch::patch(&mut document, &patch).unwrap();
                assert_eq!(document["l"], json!(list(expected)), "{found} over {shipped}");
            }
        }
    }
}
