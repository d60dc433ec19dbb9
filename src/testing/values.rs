//! JSON values to test with, and measures of them that share no code with the limits.

use proptest::{collection, prelude::*};
use serde_json::{Value, json};

/// Values whose keys and strings all come from `strings`.
pub fn made_of(strings: impl Strategy<Value = String> + 'static) -> BoxedStrategy<Value> {
    let strings = strings.boxed();
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-999..999).prop_map(|whole| json!(f64::from(whole) + 0.25)),
        strings.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::btree_map(strings.clone(), inner, 0..4).prop_map(|entries| json!(entries)),
        ]
    })
    .boxed()
}

/// The number of lists and maps around the innermost value.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| 1 + depth(item)).max().unwrap_or(0),
        Value::Object(entries) => entries.values().map(|item| 1 + depth(item)).max().unwrap_or(0),
        _ => 0,
    }
}

/// The bytes of all keys and strings, and one more for each value. No form in memory is smaller.
pub fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.iter().map(|(key, item)| key.len() + size(item)).sum(),
        _ => 0,
    }
}
