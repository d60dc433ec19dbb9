//! Values to and from msgpack, the wire format, and from JSON, the format of stored state.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::{Value as Json, json};

use super::{Type, Value};

/// The decoder counts two for each level, and its own limit is more than a stack is sure to hold. No schema comes
/// near this one.
const MSGPACK_DEPTH: usize = 128;

/// Never quotes the value, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a value is not valid msgpack")]
    Msgpack,
    #[error("a value is not valid JSON")]
    Json,
    #[error("a value does not have the type {0}")]
    Mismatch(String),
}

pub fn type_to_json(ty: &Type) -> Json {
    match ty {
        Type::String => json!("string"),
        Type::Number => json!("number"),
        Type::Bool => json!("bool"),
        Type::List(item) => json!(["list", type_to_json(item)]),
        Type::Set(item) => json!(["set", type_to_json(item)]),
        Type::Map(item) => json!(["map", type_to_json(item)]),
        Type::Object(fields) => {
            json!(["object", fields.iter().map(|(name, ty)| (name, type_to_json(ty))).collect::<BTreeMap<_, _>>()])
        }
    }
}

pub fn from_msgpack(mut bytes: &[u8], ty: &Type) -> Result<Value, Error> {
    let packed = rmpv::decode::read_value_with_max_depth(&mut bytes, MSGPACK_DEPTH).map_err(|_| Error::Msgpack)?;
    conform(unpack(packed)?, ty)
}

/// Attributes that the type lacks are dropped and missing ones become null, so state outlives a schema that grows.
pub fn from_json(bytes: &[u8], ty: &Type) -> Result<Value, Error> {
    conform(untyped(serde_json::from_slice(bytes).map_err(|_| Error::Json)?), ty)
}

pub fn to_msgpack(value: Value, ty: &Type) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(conform(value, ty)?)).map_err(|_| Error::Msgpack)?;
    Ok(bytes)
}

fn conform(value: Value, ty: &Type) -> Result<Value, Error> {
    Ok(match (value, ty) {
        (value @ (Value::Null | Value::Unknown), _)
        | (value @ Value::Bool(_), Type::Bool)
        | (value @ Value::String(_), Type::String) => value,
        // A number that fits no machine type travels as a string.
        (Value::Number(text) | Value::String(text), Type::Number) => Value::Number(text),
        (Value::List(items), Type::List(item) | Type::Set(item)) => {
            Value::List(items.into_iter().map(|value| conform(value, item)).collect::<Result<_, _>>()?)
        }
        (Value::Map(entries), Type::Map(item)) => Value::Map(
            entries.into_iter().map(|(key, value)| Ok((key, conform(value, item)?))).collect::<Result<_, _>>()?,
        ),
        (Value::Map(mut entries), Type::Object(fields)) => {
            let field = |(name, ty): (&String, _)| Ok((name.clone(), conform(entries.remove(name).into(), ty)?));
            Value::Map(fields.iter().map(field).collect::<Result<_, _>>()?)
        }
        _ => return Err(Error::Mismatch(type_to_json(ty).to_string())),
    })
}

fn unpack(packed: Packed) -> Result<Value, Error> {
    let text = |packed| match packed {
        Packed::String(text) => text.into_str().ok_or(Error::Msgpack),
        _ => Err(Error::Msgpack),
    };
    Ok(match packed {
        Packed::Nil => Value::Null,
        // Extension 12 is an unknown with refinements, which a provider may drop.
        Packed::Ext(..) => Value::Unknown,
        Packed::Boolean(flag) => Value::Bool(flag),
        Packed::Integer(number) => Value::Number(number.to_string()),
        Packed::F32(number) => Value::Number(number.to_string()),
        Packed::F64(number) => Value::Number(number.to_string()),
        Packed::String(_) | Packed::Binary(_) => Value::String(text(packed)?),
        Packed::Array(items) => Value::List(items.into_iter().map(unpack).collect::<Result<_, _>>()?),
        Packed::Map(entries) => Value::Map(
            entries.into_iter().map(|(key, value)| Ok((text(key)?, unpack(value)?))).collect::<Result<_, _>>()?,
        ),
    })
}

fn pack(value: Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Unknown => Packed::Ext(0, vec![0]),
        Value::Bool(flag) => flag.into(),
        Value::Number(text) => text.parse::<i64>().map_or_else(|_| text.into(), Packed::from),
        Value::String(text) => text.into(),
        Value::List(items) => Packed::Array(items.into_iter().map(pack).collect()),
        Value::Map(entries) => Packed::Map(entries.into_iter().map(|(key, value)| (key.into(), pack(value))).collect()),
    }
}

fn untyped(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => Value::Number(number.to_string()),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.into_iter().map(untyped)),
        Json::Object(entries) => Value::map(entries.into_iter().map(|(key, value)| (key, untyped(value)))),
    }
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknowns_have_the_bytes_that_the_cli_uses() {
        assert_eq!(to_msgpack(Value::Unknown, &Type::String).unwrap(), [0xd4, 0, 0]);
        assert_eq!(from_msgpack(&[0xc7, 3, 12, 0x81, 1, 0xc2], &Type::String).unwrap(), Value::Unknown);
    }

    #[test]
    fn stored_state_gains_and_loses_attributes() {
        let ty = Type::Object([("kept".into(), Type::Bool), ("new".into(), Type::String)].into());
        let state = from_json(br#"{"kept":true,"old":1}"#, &ty).unwrap();
        assert_eq!(state, Value::map([("kept", Value::Bool(true)), ("new", Value::Null)]));
    }

    #[test]
    fn deep_msgpack_is_refused_before_the_stack_runs_out() {
        assert!(matches!(from_msgpack(&[0x91; 1000], &Type::Bool), Err(Error::Msgpack)));
    }
}
