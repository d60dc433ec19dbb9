//! Our types as protobuf messages.

use super::{Attribute, Diagnostic, Function, Kind, Nesting, Path, Schema, Type, Value, codec, diagnostic::Step};

pub(super) mod proto {
    #![allow(clippy::enum_variant_names)]
    tonic::include_proto!("tfplugin6");
}

pub(super) fn decode(encoded: Option<&proto::Encoded>, ty: &Type) -> Result<Value, Diagnostic> {
    Ok(match encoded {
        Some(encoded) if !encoded.msgpack.is_empty() => codec::from_msgpack(&encoded.msgpack, ty)?,
        Some(encoded) if !encoded.json.is_empty() => codec::from_json(&encoded.json, ty)?,
        _ => Value::Null,
    })
}

pub(super) fn encode(value: Value, ty: &Type) -> Result<Option<proto::Encoded>, Diagnostic> {
    Ok(Some(proto::Encoded { msgpack: codec::to_msgpack(value, ty)?, json: Vec::new() }))
}

impl From<codec::Error> for Diagnostic {
    fn from(error: codec::Error) -> Self {
        let detail = format!("{error}. If the state was edited by hand, restore it; otherwise please report this.");
        Self::error("A value does not fit the schema", detail)
    }
}

impl From<Diagnostic> for proto::Finding {
    fn from(diagnostic: Diagnostic) -> Self {
        use proto::finding::Severity;
        Self {
            severity: if diagnostic.is_error { Severity::Error } else { Severity::Warning }.into(),
            summary: diagnostic.summary,
            detail: diagnostic.detail,
            path: (!diagnostic.path.0.is_empty()).then(|| diagnostic.path.into()),
        }
    }
}

impl From<Path> for proto::Path {
    fn from(path: Path) -> Self {
        use proto::path::step::Selector;
        let selector = |step| match step {
            Step::Attribute(name) => Selector::Attribute(name),
            Step::Key(key) => Selector::Key(key),
            Step::Index(index) => Selector::Index(index as i64),
        };
        Self { steps: path.0.into_iter().map(|step| proto::path::Step { selector: Some(selector(step)) }).collect() }
    }
}

impl From<Schema> for proto::Schema {
    fn from(schema: Schema) -> Self {
        let block = proto::Block {
            attributes: schema.attributes.iter().map(|inner| attribute(inner, false)).collect(),
            description: schema.description.to_owned(),
            description_format: proto::TextFormat::Markdown.into(),
        };
        Self { version: schema.version, block: Some(block) }
    }
}

impl From<Function> for proto::Function {
    fn from(function: Function) -> Self {
        let encoded = |ty| codec::type_to_json(ty).to_string().into_bytes();
        Self {
            parameters: vec![proto::Parameter {
                name: function.parameter.0.to_owned(),
                value_type: encoded(&function.parameter.1),
            }],
            returns: Some(proto::Returns { value_type: encoded(&function.returns) }),
            summary: function.description.to_owned(),
        }
    }
}

fn attribute(source: &Attribute, inside_write_only: bool) -> proto::Attribute {
    let write_only = source.write_only || inside_write_only;
    let (value_type, nested) = match &source.kind {
        Kind::Plain(ty) => (codec::type_to_json(ty).to_string().into_bytes(), None),
        Kind::Nested(nesting, attributes) => {
            let nesting = match nesting {
                Nesting::Single => proto::nested::Nesting::Single,
                Nesting::List => proto::nested::Nesting::List,
                Nesting::Map => proto::nested::Nesting::Map,
            };
            let attributes = attributes.iter().map(|inner| attribute(inner, write_only)).collect();
            (Vec::new(), Some(proto::Nested { attributes, nesting: nesting.into() }))
        }
    };
    proto::Attribute {
        name: source.name.to_owned(),
        value_type,
        nested,
        description: source.full_description(),
        description_format: proto::TextFormat::Markdown.into(),
        required: source.required,
        optional: source.optional,
        computed: source.computed,
        sensitive: source.sensitive,
        write_only,
    }
}
