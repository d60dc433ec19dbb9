//! Properties of values in msgpack and in JSON.

use proptest::{collection, prelude::*, sample::Index, string::string_regex};

use super::*;
use crate::testing::{Syntax, check, noise, sizes, within};

#[rustfmt::skip]
const MSGPACK: Syntax = Syntax {
    tokens: &[
        b"\xc0", b"\xc1", b"\xc3", b"\x01", b"\xa1a", b"\xa1\xff", b"\x80", b"\x81", b"\x90", b"\x92", b"\xd4\0\0",
        b"\xcb\x7f\xef\xff\xff\xff\xff\xff\xff", b"\xca\x7f\xc0\0\0",
        // A list, a map, a string, bytes and an extension, each with the greatest length that it can declare.
        b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff",
        b"\xc9\xff\xff\xff\xff",
    ],
    brackets: &[(b"\x91", b""), (b"\x81\xa1a", b""), (b"\x81", b"\xc0"), (b"\xdd\xff\xff\xff\xff", b"")],
};

const JSON: Syntax = Syntax {
    tokens: &[b"{", b"}", b"[", b"]", b",", b":", b"\"", b"\"a\"", b"null", b"true", b"-1", b"1e999", b"\\ud800"],
    brackets: &[(b"[", b"]"), (b"{\"a\":", b"}")],
};

type Decoder = fn(&[u8], &Type) -> Result<Value, Error>;

fn types() -> impl Strategy<Value = Type> {
    let names = string_regex("[a-z_]{1,6}").unwrap().boxed();
    prop_oneof![Just(Type::String), Just(Type::Number), Just(Type::Bool)].prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| Type::List(item.into())),
            inner.clone().prop_map(|item| Type::Set(item.into())),
            inner.clone().prop_map(|item| Type::Map(item.into())),
            collection::btree_map(names.clone(), inner, 0..4).prop_map(Type::Object),
        ]
    })
}

fn values(ty: &Type) -> BoxedStrategy<Value> {
    let text = || collection::vec(any::<char>(), 0..40).prop_map(String::from_iter);
    let known = match ty {
        Type::String => text().prop_map(Value::String).boxed(),
        Type::Number => "-?[1-9][0-9]{0,30}(\\.[0-9]{0,5}[1-9])?".prop_map(Value::Number).boxed(),
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::List(item) | Type::Set(item) => collection::vec(values(item), 0..4).prop_map(Value::List).boxed(),
        Type::Map(item) => collection::btree_map(text(), values(item), 0..4).prop_map(Value::Map).boxed(),
        Type::Object(fields) => {
            let fields: Vec<_> = fields.iter().map(|(name, ty)| (Just(name.clone()), values(ty))).collect();
            fields.prop_map(Value::map).boxed()
        }
    };
    prop_oneof![1 => Just(Value::Null), 1 => Just(Value::Unknown), 8 => known].boxed()
}

fn typed_values() -> impl Strategy<Value = (Type, Value)> {
    types().prop_flat_map(|ty| (Just(ty.clone()), values(&ty)))
}

/// A type with some of everything, as a resource has.
fn resource() -> Type {
    let block = Type::Object([("n".into(), Type::Number), ("b".into(), Type::Bool)].into());
    Type::Object([("a".into(), Type::Map(Type::String.into())), ("l".into(), Type::List(block.into()))].into())
}

/// State holds no unknowns, so they become null.
fn stored(value: &Value) -> Json {
    match value {
        Value::Null | Value::Unknown => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Number(text) => text.parse::<i64>().map_or(json!(text), Json::from),
        Value::String(text) => json!(text),
        Value::List(items) => items.iter().map(stored).collect(),
        Value::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), stored(item))).collect(),
    }
}

fn assert_decoded_within_limits(decode: Decoder, bytes: &[u8], ty: &Type) {
    // A declared length reserves at most 64 KiB, and a map of one byte may become an object with all its attributes.
    let Ok(value) = within((96 << 10) + 1024 * bytes.len(), || decode(bytes, ty)) else { return };
    let encoded = to_msgpack(value, ty).unwrap();
    assert_eq!(to_msgpack(from_msgpack(&encoded, ty).unwrap(), ty).unwrap(), encoded);
}

#[test]
fn what_decodes_from_noise_encodes_again() {
    check(1000, (types(), prop_oneof![noise(), MSGPACK.jumbled(), JSON.jumbled()]), |(ty, bytes)| {
        assert_decoded_within_limits(from_msgpack, &bytes, &ty);
        assert_decoded_within_limits(from_json, &bytes, &ty);
    });
}

#[test]
fn values_survive_msgpack_and_a_part_of_one_is_refused() {
    check(300, (typed_values(), any::<Index>()), |((ty, value), cut)| {
        let bytes = to_msgpack(value.clone(), &ty).unwrap();
        assert_eq!(from_msgpack(&bytes, &ty).unwrap(), value);
        assert!(from_msgpack(&bytes[..cut.index(bytes.len())], &ty).is_err());
    });
}

#[test]
fn values_survive_json() {
    check(300, typed_values(), |(ty, value)| {
        let json = stored(&value);
        assert_eq!(stored(&from_json(json.to_string().as_bytes(), &ty).unwrap()), json);
    });
}

#[test]
fn damaged_msgpack_stays_within_limits() {
    let samples = values(&resource()).prop_map(|value| to_msgpack(value, &resource()).unwrap());
    check(500, MSGPACK.mutated(samples), |bytes| assert_decoded_within_limits(from_msgpack, &bytes, &resource()));
}

#[test]
fn damaged_json_stays_within_limits() {
    let samples = values(&resource()).prop_map(|value| stored(&value).to_string());
    check(500, JSON.mutated(samples), |bytes| assert_decoded_within_limits(from_json, &bytes, &resource()));
}

#[test]
fn nesting_deeper_than_the_type_is_refused() {
    let ty = Type::List(Type::Bool.into());
    check(100, sizes(14).prop_map(|depth| depth + 2), |depth| {
        assert!(from_msgpack(&[vec![0x91; depth], vec![0xc3]].concat(), &ty).is_err());
        assert!(from_json(format!("{}true{}", "[".repeat(depth), "]".repeat(depth)).as_bytes(), &ty).is_err());
    });
}
