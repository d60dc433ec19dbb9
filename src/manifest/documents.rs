//! From text to objects, each checked and marked with where it came from.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Copies, Object, Vocabulary, limits,
    yaml::{self, Dialect},
};

/// Kubernetes allows 253 characters for a group, and 63 each for a version and a kind.
const LONGEST_TYPE: usize = 400;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// An attribute or a file.
    pub source: String,
    /// The document's number and first line, unless we made the object.
    pub place: Option<(usize, usize)>,
    pub is_patched: bool,
}

#[derive(Clone)]
pub struct Document {
    pub object: Object,
    pub origin: Origin,
    pub role: Role,
    /// This says which of the object's text a plan may repeat.
    pub vocabulary: Arc<Vocabulary>,
}

/// What an object is for. Stored in state under these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Part of Flux itself.
    Flux,
    /// The source or the root Kustomization.
    Sync,
    /// A Secret with write-only values, of which no digest may be made.
    Credential,
    /// The user's own.
    Extra,
    /// It has to run before Flux can, and is handed over to Flux later.
    Prerequisite,
}

impl Role {
    /// Whether the object is Flux or its sync, which are the two that an installer commits to Git.
    pub fn is_fluxs(self) -> bool {
        matches!(self, Role::Flux | Role::Sync)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {problem}.")]
pub struct Error {
    pub origin: Origin,
    pub problem: String,
}

pub fn read_file(source: &str, bytes: &[u8], role: Role) -> Result<Vec<Document>, Error> {
    read_documents(source, &yaml::decode(bytes).map_err(|error| Error::in_text(source, error))?, role)
}

/// Lists are unpacked and empty documents skipped. Namespaces are still among the result.
pub fn read_documents(source: &str, text: &str, role: Role) -> Result<Vec<Document>, Error> {
    read_documents_within(source, text, role, Dialect::default(), &mut Copies::default())
}

/// For one of several texts that are kept together, and so share the limit on what their aliases copy.
pub fn read_documents_within(
    source: &str,
    text: &str,
    role: Role,
    dialect: Dialect,
    copies: &mut Copies,
) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    for parsed in yaml::parse_within(text, dialect, copies).map_err(|error| Error::in_text(source, error))? {
        let origin = Origin { source: source.to_owned(), place: Some((parsed.number, parsed.line)), is_patched: false };
        let mut objects = Vec::new();
        collect(Object(parsed.value), &mut objects)
            .and_then(|()| limits::check_count(documents.len() + objects.len()))
            .map_err(|problem| Error { origin: origin.clone(), problem })?;
        documents.extend(objects.into_iter().map(|object| Document {
            object,
            origin: origin.clone(),
            role,
            vocabulary: Arc::default(),
        }));
    }
    Ok(documents)
}

fn collect(mut object: Object, objects: &mut Vec<Object>) -> Result<(), String> {
    let is_list = object.kind().ends_with("List") && (object["items"].is_array() || object.name().is_empty());
    if !is_list {
        check(&object)?;
        objects.push(object);
        return Ok(());
    }
    // Each item may get a copy of these.
    if object.api_version().len() + object.kind().len() > LONGEST_TYPE {
        return Err("apiVersion and kind are too long to name a type; correct them".into());
    }
    let items = match object.remove(&[], "items") {
        Some(Value::Array(items)) => items,
        Some(Value::Null) | None => Vec::new(),
        Some(_) => return Err("`items` must be a list".into()),
    };
    for (index, item) in items.into_iter().enumerate() {
        let mut item = Object(item);
        // The items of a typed list, such as a ConfigMapList, may leave their kind out.
        if item.is_object() && item.kind().is_empty() && item.api_version().is_empty() {
            item.put(&["apiVersion"], object.api_version());
            item.put(&["kind"], object.kind().trim_end_matches("List"));
        }
        collect(item, objects).map_err(|problem| format!("in items[{index}], {problem}"))?;
    }
    Ok(())
}

pub(super) fn check(object: &Object) -> Result<(), String> {
    if !object.is_object() {
        return Err("this is not a Kubernetes object; give YAML text with apiVersion, kind and metadata.name".into());
    }
    let metadata = &object["metadata"];
    for (field, value) in
        [("kind", &object["kind"]), ("apiVersion", &object["apiVersion"]), ("metadata.name", &metadata["name"])]
    {
        match value {
            Value::String(text) if !text.is_empty() => {}
            Value::String(_) | Value::Null => return Err(format!("the object has no {field}; add one")),
            _ => return Err(format!("{field} must be a string; put it in quotes")),
        }
    }
    if !matches!(metadata["namespace"], Value::Null | Value::String(_)) {
        return Err("metadata.namespace must be a string; put it in quotes".into());
    }
    // These become parts of a URL.
    let reference = object.reference();
    for (field, part) in [
        ("metadata.name", &reference.id.name),
        ("metadata.namespace", &reference.id.namespace),
        ("apiVersion", &reference.id.group),
        ("apiVersion", &reference.version),
    ] {
        if part == "." || part == ".." || part.contains(['/', '%']) {
            return Err(format!("{field} cannot have {part:?} in it; use letters, digits, dashes and dots"));
        }
    }
    for field in ["labels", "annotations"] {
        match &metadata[field] {
            Value::Null => {}
            Value::Object(entries) => {
                if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
                    return Err(format!("metadata.{field}[{key:?}] must be a string; put it in quotes"));
                }
            }
            _ => return Err(format!("metadata.{field} must be a map")),
        }
    }
    Ok(())
}

impl Document {
    /// An object that an attribute asks for.
    pub fn made_by(source: &str, role: Role, object: Object) -> Self {
        let origin = Origin { source: source.to_owned(), ..Origin::default() };
        Self { object, role, origin, vocabulary: Arc::default() }
    }

    pub fn error(&self, problem: String) -> Error {
        Error { origin: self.origin.clone(), problem }
    }
}

impl Error {
    fn in_text(source: &str, error: yaml::Error) -> Self {
        let origin = Origin { source: source.to_owned(), place: Some((error.document, error.line)), is_patched: false };
        Self { origin, problem: error.problem }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        self.place.map_or(Ok(()), |(document, line)| write!(f, ", document {document}, line {line}"))?;
        f.write_str(if self.is_patched { ", as changed by patches" } else { "" })
    }
}
