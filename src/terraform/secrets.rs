//! The last line of defence between a configuration's secrets and its diagnostics.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Attribute, Diagnostic, Kind, Nesting, Path, Schema, Value, diagnostic::Step};

/// A shorter value, such as the user name `git`, would turn up in ordinary words.
const SHORTEST_HIDDEN: usize = 8;

/// Each secret, with the top-level attribute that holds it.
#[derive(Default)]
pub(super) struct Secrets(Vec<(&'static str, String)>);

impl Secrets {
    pub(super) fn in_config(schema: &Schema, config: &Value) -> Self {
        let mut all = Vec::new();
        for attribute in &schema.attributes {
            let mut found = Vec::new();
            collect(attribute, config.get(attribute.name), &mut found);
            all.extend(found.into_iter().map(|secret| (attribute.name, secret.trim().to_owned())));
        }
        Self(all)
    }

    pub(super) fn conceal(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        for (attribute, secret) in &self.0 {
            // The CLI prints the source lines of the attribute that it is pointed at, literals and all.
            if matches!(diagnostic.path.0.first(), Some(Step::Attribute(name)) if name == attribute) {
                diagnostic.path = Path::default();
            }
            if secret.len() >= SHORTEST_HIDDEN {
                for form in [STANDARD.encode(secret), secret.clone()] {
                    diagnostic.detail = diagnostic.detail.replace(&form, "(hidden)");
                }
            }
        }
        diagnostic
    }
}

fn collect<'a>(attribute: &Attribute, value: &'a Value, found: &mut Vec<&'a str>) {
    let mut inside =
        |inner: &[Attribute], object: &'a Value| inner.iter().for_each(|it| collect(it, object.get(it.name), found));
    match &attribute.kind {
        _ if attribute.sensitive => found.extend(strings(value)),
        Kind::Plain(_) => found.extend(value.as_str().and_then(credentials_in_url)),
        Kind::Nested(Nesting::Single, inner) => inside(inner, value),
        Kind::Nested(_, inner) => children(value).into_iter().for_each(|item| inside(inner, item)),
    }
}

fn children(value: &Value) -> Vec<&Value> {
    match value {
        Value::List(items) => items.iter().collect(),
        Value::Map(entries) => entries.values().collect(),
        _ => Vec::new(),
    }
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_str().into_iter().chain(children(value).into_iter().flat_map(strings)).collect()
}

/// A token may stand where the user does, so all before the `@` counts.
fn credentials_in_url(text: &str) -> Option<&str> {
    let (user, _) = text.split_once("://").map_or(text, |(_, rest)| rest).rsplit_once('@')?;
    (user != "git" && !text.starts_with("oci://") || user.contains(':') && !user.contains('/')).then_some(user)
}
