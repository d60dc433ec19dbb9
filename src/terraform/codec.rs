//! Values to and from msgpack, the wire format, and from JSON, the format of stored state.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::{Value as Json, json};

use super::{Type, Value};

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
    conform(unpack(rmpv::decode::read_value(&mut bytes).map_err(|_| Error::Msgpack)?)?, ty)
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
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;

    fn types() -> impl Strategy<Value = Type> {
        prop_oneof![Just(Type::String), Just(Type::Number), Just(Type::Bool)].prop_recursive(3, 12, 4, |inner| {
            prop_oneof![
                inner.clone().prop_map(|item| Type::List(item.into())),
                inner.clone().prop_map(|item| Type::Set(item.into())),
                inner.clone().prop_map(|item| Type::Map(item.into())),
                collection::btree_map("[a-z_]{1,6}", inner, 0..4).prop_map(Type::Object),
            ]
        })
    }

    fn values(ty: &Type) -> BoxedStrategy<Value> {
        let known = match ty {
            Type::String => ".*".prop_map(Value::String).boxed(),
            Type::Number => "-?[1-9][0-9]{0,30}(\\.[0-9]{0,5}[1-9])?".prop_map(Value::Number).boxed(),
            Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
            Type::List(item) | Type::Set(item) => collection::vec(values(item), 0..4).prop_map(Value::List).boxed(),
            Type::Map(item) => collection::btree_map(".*", values(item), 0..4).prop_map(Value::Map).boxed(),
            Type::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, ty)| (Just(name.clone()), values(ty))).collect();
                fields.prop_map(Value::map).boxed()
            }
        };
        prop_oneof![1 => Just(Value::Null), 1 => Just(Value::Unknown), 8 => known].boxed()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn values_survive_msgpack((ty, value) in types().prop_flat_map(|ty| (Just(ty.clone()), values(&ty)))) {
            prop_assert_eq!(from_msgpack(&to_msgpack(value.clone(), &ty)?, &ty)?, value);
        }

        #[test]
        fn what_decodes_from_noise_encodes_again(ty in types(), noise in collection::vec(any::<u8>(), 0..24)) {
            if let Ok(value) = from_msgpack(&noise, &ty) {
                prop_assert!(to_msgpack(value, &ty).is_ok());
            }
        }
    }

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
}
