//! Typed access to values. One `attributes!` entry gives an attribute its schema, its documentation and its reader.

use std::{collections::BTreeMap, fmt::Display, ops::Deref};

use super::{Attribute, Diagnostic, Kind, Nesting, Path, Type, Value};

/// Declares a struct of [`Field`]s and its schema: `/// description` then `name: Shape = optional(),`.
macro_rules! attributes {
    ($(#[$meta:meta])* $visibility:vis struct $block:ident {
        $($(#[doc = $doc:literal])* $name:ident: $shape:ty = $attribute:expr,)*
    }) => {
        $(#[$meta])*
        #[allow(dead_code, reason = "computed attributes are declared here, but only ever written")]
        $visibility struct $block {
            $($(#[doc = $doc])* pub $name: $crate::terraform::Field<$shape>,)*
        }

        impl $crate::terraform::Block for $block {
            fn attributes() -> Vec<$crate::terraform::Attribute> {
                vec![$($attribute.declare(
                    stringify!($name),
                    concat!($($doc),*),
                    <$shape as $crate::terraform::Shape>::kind(),
                )),*]
            }

            fn read_at(object: &$crate::terraform::Value, path: &$crate::terraform::Path) -> Self {
                Self { $($name: $crate::terraform::Field::of(
                    &$attribute.declare(stringify!($name), "", Default::default()),
                    object,
                    path,
                )),* }
            }
        }
    };
}

pub(crate) use attributes;

use super::Block;

/// A Rust type that an attribute can have.
pub trait Shape: Sized {
    fn kind() -> Kind;
    /// Nothing for a null or an unknown.
    fn from_value(value: &Value, path: &Path) -> Option<Self>;
}

/// A value that knows where in the configuration it stands.
pub struct Field<T> {
    known: Option<T>,
    path: Path,
    is_set: bool,
    was_written: bool,
    is_wholly_known: bool,
}

impl<T: Shape> Field<T> {
    pub fn of(attribute: &Attribute, object: &Value, parent: &Path) -> Self {
        let given = object.get(attribute.name);
        let is_set = !matches!(given, Value::Null | Value::Unknown) && given.as_str() != Some("");
        Self {
            is_set,
            was_written: !given.is_null(),
            ..Self::new(attribute.or_default(given), parent.attribute(attribute.name))
        }
    }

    fn new(value: &Value, path: Path) -> Self {
        let known = T::from_value(value, &path);
        Self {
            is_set: known.is_some(),
            was_written: !value.is_null(),
            known,
            path,
            is_wholly_known: value.is_wholly_known(),
        }
    }
}

impl<T> Field<T> {
    /// The value or its default; nothing while it is unknown.
    pub fn get(&self) -> Option<&T> {
        self.known.as_ref()
    }

    /// Whether the user gave a value, and it is known.
    pub fn is_set(&self) -> bool {
        self.is_set
    }

    /// Whether it is certain that the user gave none.
    pub fn is_unset(&self) -> bool {
        !self.is_set && self.is_wholly_known
    }

    /// Whether it is in the configuration at all, even as an empty string.
    pub fn was_written(&self) -> bool {
        self.was_written
    }

    pub fn is_wholly_known(&self) -> bool {
        self.is_wholly_known
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn error(&self, summary: &str, detail: impl Display) -> Diagnostic {
        Diagnostic::error(summary, format!("{}: {detail}", self.path)).at(&self.path)
    }
}

impl Field<String> {
    pub fn text(&self) -> Option<&str> {
        self.known.as_deref()
    }

    pub fn owned(&self) -> Option<String> {
        self.known.clone()
    }

    /// For an attribute that is required or has a default, once it is known.
    pub fn value(&self) -> String {
        self.owned().unwrap_or_default()
    }
}

impl Field<bool> {
    pub fn is_true(&self) -> bool {
        self.known == Some(true)
    }
}

impl<T, C: Deref<Target = [Field<T>]>> Field<C> {
    pub fn items<'a>(&'a self) -> impl Iterator<Item = &'a Field<T>>
    where
        T: 'a,
    {
        self.known.iter().flat_map(|items| items.iter())
    }
}

impl<C: Deref<Target = [Field<String>]>> Field<C> {
    /// Without nulls and empty strings.
    pub fn strings(&self) -> Vec<String> {
        self.items().filter_map(Field::owned).filter(|text| !text.is_empty()).collect()
    }
}

impl<T> Field<Map<T>> {
    /// Gives the keys of the entries that are not null, even where their values are unknown.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.known.iter().flatten().filter(|(_, field)| field.was_written).map(|(key, _)| key.as_str())
    }

    /// Without nulls.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &T)> {
        self.known.iter().flatten().filter_map(|(key, field)| Some((key, field.get()?)))
    }
}

impl Field<Map<String>> {
    /// Gives the size of the known keys and values, as Kubernetes counts it.
    pub fn bytes(&self) -> usize {
        self.entries().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.entries().map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

pub type List<T> = Vec<Field<T>>;
pub type Map<T> = BTreeMap<String, Field<T>>;
pub struct Set<T>(List<T>);

impl<T> Deref for Set<T> {
    type Target = [Field<T>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Shape for String {
    fn kind() -> Kind {
        Kind::Plain(Type::String)
    }

    fn from_value(value: &Value, _: &Path) -> Option<Self> {
        value.as_str().map(str::to_owned)
    }
}

impl Shape for bool {
    fn kind() -> Kind {
        Kind::Plain(Type::Bool)
    }

    fn from_value(value: &Value, _: &Path) -> Option<Self> {
        if let Value::Bool(flag) = value { Some(*flag) } else { None }
    }
}

impl Shape for f64 {
    fn kind() -> Kind {
        Kind::Plain(Type::Number)
    }

    fn from_value(value: &Value, _: &Path) -> Option<Self> {
        if let Value::Number(text) = value { text.parse().ok() } else { None }
    }
}

impl<R: Block> Shape for R {
    fn kind() -> Kind {
        Kind::Nested(Nesting::Single, R::attributes())
    }

    fn from_value(value: &Value, path: &Path) -> Option<Self> {
        matches!(value, Value::Map(_)).then(|| R::read_at(value, path))
    }
}

impl<T: Shape> Shape for List<T> {
    fn kind() -> Kind {
        collection_of(T::kind(), Nesting::List, Type::List)
    }

    fn from_value(value: &Value, path: &Path) -> Option<Self> {
        let Value::List(items) = value else { return None };
        Some(items.iter().enumerate().map(|(index, item)| Field::new(item, path.index(index))).collect())
    }
}

impl<T: Shape> Shape for Set<T> {
    fn kind() -> Kind {
        Kind::Plain(Type::Set(T::kind().ty().into()))
    }

    fn from_value(value: &Value, path: &Path) -> Option<Self> {
        let Value::List(items) = value else { return None };
        Some(Self(items.iter().map(|item| Field::new(item, path.clone())).collect()))
    }
}

impl<T: Shape> Shape for Map<T> {
    fn kind() -> Kind {
        collection_of(T::kind(), Nesting::Map, Type::Map)
    }

    fn from_value(value: &Value, path: &Path) -> Option<Self> {
        let Value::Map(entries) = value else { return None };
        Some(entries.iter().map(|(key, item)| (key.clone(), Field::new(item, path.key(key)))).collect())
    }
}

fn collection_of(item: Kind, nesting: Nesting, plain: fn(Box<Type>) -> Type) -> Kind {
    match item {
        Kind::Nested(Nesting::Single, attributes) => Kind::Nested(nesting, attributes),
        other => Kind::Plain(plain(other.ty().into())),
    }
}
