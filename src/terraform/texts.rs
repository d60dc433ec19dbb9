//! The text of each argument of a configuration, found by its schema.

use super::{Attribute, Kind, Nesting, Path, Schema, Value};

impl Schema {
    /// No path has a key of a map, since that is the user's text too. Sensitive arguments are left out.
    pub fn texts(&self, config: &Value) -> Vec<(Path, String)> {
        texts(&self.attributes, config, &Path::default())
    }

    pub(super) fn remember_texts(&self, config: &Value) {
        self.texts(config).iter().for_each(|(_, text)| crate::free_text::remember(text));
    }
}

fn texts(attributes: &[Attribute], object: &Value, parent: &Path) -> Vec<(Path, String)> {
    let mut found = Vec::new();
    for attribute in attributes.iter().filter(|it| (it.required || it.optional) && !it.sensitive && !it.write_only) {
        let path = parent.attribute(attribute.name);
        match (&attribute.kind, object.get(attribute.name)) {
            (Kind::Nested(Nesting::Single, inner), value) => found.extend(texts(inner, value, &path)),
            (Kind::Nested(Nesting::List, _), Value::List(items)) => {
                found.extend(items.iter().enumerate().map(|(index, item)| (path.index(index), all_text(item))));
            }
            (_, value) => found.push((path, all_text(value))),
        }
    }
    found
}

fn all_text(value: &Value) -> String {
    match value {
        Value::List(items) => items.iter().map(|item| all_text(item) + " ").collect(),
        Value::Map(entries) => entries.iter().map(|(key, item)| format!("{key} {} ", all_text(item))).collect(),
        _ => value.as_str().unwrap_or_default().to_owned(),
    }
}
