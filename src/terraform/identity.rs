//! A resource's identity: the arguments that say which one it is. It always follows from state, and is never read back.

use super::{
    Diagnostic, Schema, Type, Value, codec,
    wire::{decode, encode, proto},
};

/// A string argument that is part of an identity. The parts that are set, joined by slashes, are the ID of an import.
pub struct IdentityPart {
    pub name: &'static str,
    pub description: &'static str,
    pub is_required: bool,
}

pub(super) fn schema(parts: &[IdentityPart]) -> proto::IdentitySchema {
    let part = |part: &IdentityPart| proto::identity_schema::Part {
        name: part.name.to_owned(),
        value_type: codec::type_to_json(&Type::String).to_string().into_bytes(),
        required: part.is_required,
        optional: !part.is_required,
        description: part.description.to_owned(),
    };
    // State from before identities counts as version 0, so with any other the CLI would ask to upgrade what is not there.
    proto::IdentitySchema { version: 0, parts: parts.iter().map(part).collect() }
}

/// Gives nothing for a type that has no identity, for a resource that is gone, and while any part is unknown.
pub(super) fn of(
    parts: &[IdentityPart],
    schema: &Schema,
    state: &Value,
) -> Result<Option<proto::Identity>, Diagnostic> {
    let attributes = schema.attributes.iter().filter(|it| parts.iter().any(|part| part.name == it.name));
    let identity = Value::map(attributes.map(|it| (it.name, it.or_default(state.get(it.name)).clone())));
    if parts.is_empty() || state.is_null() || !identity.is_wholly_known() {
        return Ok(None);
    }
    Ok(Some(proto::Identity { value: encode(identity, &ty(parts))? }))
}

pub(super) fn import_id(parts: &[IdentityPart], identity: &proto::Identity) -> Result<String, Diagnostic> {
    let identity = decode(identity.value.as_ref(), &ty(parts))?;
    let mut texts = Vec::new();
    for part in parts {
        let text = identity.get(part.name).as_str().filter(|text| !text.is_empty());
        // Either would have one part read as another.
        if part.is_required && text.is_none_or(|text| text.contains('/')) {
            let detail = format!("{}: it is empty or has a slash. Give the name alone.", part.name);
            return Err(Diagnostic::error("Invalid identity", detail));
        }
        texts.extend(text);
    }
    Ok(texts.join("/"))
}

fn ty(parts: &[IdentityPart]) -> Type {
    Type::Object(parts.iter().map(|part| (part.name.to_owned(), Type::String)).collect())
}
