//! Attributes, and the rules that follow from their flags alone: checks, defaults, write-only and replacement.

use super::{Diagnostic, Path, Report, Type, Value};

pub struct Schema {
    pub version: i64,
    pub description: &'static str,
    pub attributes: Vec<Attribute>,
}

/// Says what is wrong with a string, and the remedy.
type Check = fn(&str) -> Result<(), String>;

#[derive(Default)]
pub struct Attribute {
    pub name: &'static str,
    pub description: String,
    pub kind: Kind,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    /// It is inside a sensitive attribute, and yet is not masked.
    pub is_public: bool,
    pub replaces: bool,
    pub default: Value,
    pub choices: &'static [&'static str],
    check: Option<Check>,
}

pub enum Kind {
    Plain(Type),
    Nested(Nesting, Vec<Attribute>),
}

#[derive(Clone, Copy)]
pub enum Nesting {
    Single,
    List,
    Map,
}

pub fn required() -> Attribute {
    Attribute { required: true, ..Default::default() }
}

pub fn optional() -> Attribute {
    Attribute { optional: true, ..Default::default() }
}

pub fn computed() -> Attribute {
    Attribute { computed: true, ..Default::default() }
}

impl Schema {
    pub fn of<R: Block>(version: i64, description: &'static str) -> Self {
        Self { version, description, attributes: R::attributes() }
    }

    pub(super) fn ty(&self) -> Type {
        object_type(&self.attributes)
    }

    pub(super) fn validate(&self, config: &Value, write_only_allowed: bool, report: &Report) {
        validate(&self.attributes, config, &Path::default(), write_only_allowed, report);
    }

    /// Turns the CLI's proposal into the start of a plan.
    pub fn fill_defaults(&self, planned: &mut Value, config: &Value) {
        for attribute in &self.attributes {
            if !attribute.default.is_null() && config.get(attribute.name).is_null() {
                planned.set(attribute.name, attribute.default.clone());
            }
        }
    }

    pub(super) fn erase_write_only(&self, state: &mut Value) {
        erase_write_only(&self.attributes, state);
    }

    pub(super) fn replace_for(&self, prior: &Value, planned: &Value) -> Vec<Path> {
        let differs =
            |a: &&Attribute| a.replaces && a.or_default(prior.get(a.name)) != a.or_default(planned.get(a.name));
        self.attributes.iter().filter(differs).map(|attribute| Path::default().attribute(attribute.name)).collect()
    }
}

impl Attribute {
    /// For an optional attribute that the resource fills in when it is unset.
    pub fn or_computed(self) -> Self {
        Self { computed: true, ..self }
    }

    /// Only for top-level attributes.
    pub fn default_to(self, default: impl Into<Value>) -> Self {
        Self { default: default.into(), computed: true, ..self }
    }

    pub fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    pub fn write_only(self) -> Self {
        Self { write_only: true, sensitive: true, ..self }
    }

    /// This is for a name beside a secret. To mask a namespace would garble every message that has it.
    pub fn public(self) -> Self {
        Self { is_public: true, ..self }
    }

    pub fn replaces(self) -> Self {
        Self { replaces: true, ..self }
    }

    /// Of a string, or of each string in a collection.
    pub fn one_of(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    /// Of a string, or of each string in a collection.
    pub fn check(self, check: Check) -> Self {
        Self { check: Some(check), ..self }
    }

    pub fn declare(self, name: &'static str, doc: &str, kind: Kind) -> Self {
        Self { name: name.trim_start_matches("r#"), description: doc.trim().to_owned(), kind, ..self }
    }

    /// With what the flags say and the protocol has no field for.
    pub(super) fn full_description(&self) -> String {
        let quoted = |items: Vec<&str>| items.iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ");
        let default = match &self.default {
            Value::Bool(flag) => vec![if *flag { "true" } else { "false" }],
            Value::String(text) | Value::Number(text) => vec![text.as_str()],
            Value::List(items) => items.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let notes = [
            (!self.choices.is_empty()).then(|| format!(" The choices are {}.", quoted(self.choices.to_vec()))),
            (!default.is_empty()).then(|| format!(" The default is {}.", quoted(default))),
            self.replaces.then(|| " A change replaces the resource.".to_owned()),
        ];
        notes.into_iter().flatten().fold(self.description.clone(), |text, note| text + &note)
    }

    /// An empty string counts as unset, because modules pass it for that.
    pub fn or_default<'a>(&'a self, value: &'a Value) -> &'a Value {
        if value.is_null() || value.as_str() == Some("") { &self.default } else { value }
    }

    fn validate_plain(&self, value: &Value, path: &Path, report: &Report) {
        let invalid = |problem: String| {
            report.add(Diagnostic::error(format!("Invalid {path}"), format!("{path}: {problem}")).at(path));
        };
        match value {
            Value::String(text) if text.is_empty() && self.required => invalid("it is empty. Give it a value.".into()),
            Value::String(text) if text.is_empty() => {}
            Value::String(text) if !self.choices.is_empty() && !self.choices.contains(&text.as_str()) => {
                invalid(format!("{text:?} is unknown. Use one of: {}.", self.choices.join(", ")));
            }
            Value::String(text) => self.check.map_or(Ok(()), |check| check(text)).unwrap_or_else(invalid),
            Value::List(items) => {
                let given = items.iter().filter(|item| item.as_str() != Some(""));
                given.for_each(|item| self.validate_plain(item, path, report));
            }
            _ => {}
        }
    }
}

impl Kind {
    pub(super) fn ty(&self) -> Type {
        match self {
            Self::Plain(ty) => ty.clone(),
            Self::Nested(Nesting::Single, attributes) => object_type(attributes),
            Self::Nested(Nesting::List, attributes) => Type::List(object_type(attributes).into()),
            Self::Nested(Nesting::Map, attributes) => Type::Map(object_type(attributes).into()),
        }
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self::Plain(Type::String)
    }
}

fn object_type(attributes: &[Attribute]) -> Type {
    Type::Object(attributes.iter().map(|attribute| (attribute.name.to_owned(), attribute.kind.ty())).collect())
}

fn validate(attributes: &[Attribute], object: &Value, parent: &Path, write_only_allowed: bool, report: &Report) {
    let Value::Map(_) = object else { return };
    for attribute in attributes {
        let (value, path) = (object.get(attribute.name), parent.attribute(attribute.name));
        // An unknown may turn out null, and is checked again once it is known.
        if attribute.write_only && !write_only_allowed && !matches!(value, Value::Null | Value::Unknown) {
            let detail = format!(
                "{path} is write-only, which needs Terraform or OpenTofu 1.11 or later. \
                 Upgrade the CLI, or make what it is for in some other way."
            );
            report.add(Diagnostic::error("This CLI cannot keep the value out of state", detail).at(&path));
            continue;
        }
        let nested = |inner, value, path: Path| validate(inner, value, &path, write_only_allowed, report);
        match (&attribute.kind, value) {
            (Kind::Plain(_), _) => attribute.validate_plain(value, &path, report),
            (Kind::Nested(Nesting::Single, inner), _) => nested(inner, value, path),
            (Kind::Nested(_, inner), Value::List(items)) => {
                items.iter().enumerate().for_each(|(index, item)| nested(inner, item, path.index(index)));
            }
            (Kind::Nested(_, inner), Value::Map(items)) => {
                items.iter().for_each(|(key, item)| nested(inner, item, path.key(key)));
            }
            _ => {}
        }
    }
}

fn erase_write_only(attributes: &[Attribute], object: &mut Value) {
    let Value::Map(entries) = object else { return };
    for attribute in attributes {
        match (entries.get_mut(attribute.name), &attribute.kind) {
            (Some(value), _) if attribute.write_only => *value = Value::Null,
            (Some(value), Kind::Nested(Nesting::Single, inner)) => erase_write_only(inner, value),
            (Some(Value::List(items)), Kind::Nested(_, inner)) => {
                items.iter_mut().for_each(|item| erase_write_only(inner, item));
            }
            (Some(Value::Map(items)), Kind::Nested(_, inner)) => {
                items.values_mut().for_each(|item| erase_write_only(inner, item));
            }
            _ => {}
        }
    }
}

/// An object with named attributes.
pub trait Block: Sized {
    fn attributes() -> Vec<Attribute>;
    fn read_at(object: &Value, path: &Path) -> Self;

    fn read(object: &Value) -> Self {
        Self::read_at(object, &Path::default())
    }
}
