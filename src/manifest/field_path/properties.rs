//! Properties of reading a path, and of following it through an object.

use proptest::{collection::vec, prelude::*, sample::select, string::string_regex};
use serde_json::json;

use super::*;
use crate::testing::{Syntax, check, noise, within};

#[rustfmt::skip]
const PATH: Syntax = Syntax {
    tokens: &[
        b".", b"..", b"a", b".a", b"*", b"[", b"]", b"[0]", b"[?(", b")]", b"(", b")", b"@", b"$", b"{", b"}", b"'", b"\"",
        b"\\", b",", b":", b"==", b"&&", b"!", b" ", b"-9007199254740991", b"99999999999999999999", b"1e999", b"\xc3\xa9",
    ],
    brackets: &[(b"(", b")"), (b"[?(@", b")]"), (b"length(", b")"), (b"..*", b""), (b"[*,*]", b"")],
};

const SAMPLES: &[&str] = &[
    r#"{.status.conditions[?(@.type=="Ready" && @.age>1.5)].message}"#,
    r".metadata.labels['app\.example/name']",
    "..conditions[-1:]['type','message']",
    ".a[0][*][?(length(@)>0)]",
];

const BUDGET: usize = 16 << 20;

/// It is deep as well as wide, since the cost of a path can grow with either.
fn object() -> Object {
    Object(json!({
        "metadata": { "labels": { "app.example/name": "shop" } },
        "status": { "conditions": [{ "type": "Ready", "age": 2, "message": "fine" }] },
        "a": (0..16).fold(json!("end"), |inner, _| json!([inner, 1])),
    }))
}

/// Valid paths, rich in the steps that visit a value more than once.
fn paths() -> impl Strategy<Value = String> {
    let step = select(&["[0]", "[*]", "[0,0]", "[*,*,*]", "..*", "[::-1]", "[?(@!=1)]"][..]).prop_map(String::from);
    let steps = step.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 1..5).prop_map(|steps| steps.concat()),
            (select(&["@", "$"][..]), inner).prop_map(|(from, steps)| format!("[?({from}{steps})]")),
        ]
    });
    vec(steps, 1..4).prop_map(|steps| format!(".a{}", steps.concat()))
}

fn assert_followed_within_limits(bytes: &[u8]) {
    let (text, object) = (String::from_utf8_lossy(bytes), object());
    let Ok(path) = within((1 << 20) + 64 * text.len(), || text.parse::<FieldPath>()) else { return };
    let found = within(BUDGET, || path.read(&object));
    assert!(found.is_none_or(|found| (1..1 << 20).contains(&found.len())));
}

#[test]
fn noise_stays_within_limits() {
    check(1000, prop_oneof![noise(), PATH.jumbled()], |bytes| assert_followed_within_limits(&bytes));
}

#[test]
fn paths_that_branch_stay_within_limits() {
    check(200, paths(), |path| assert_followed_within_limits(path.as_bytes()));
}

#[test]
fn damaged_paths_stay_within_limits() {
    assert!(SAMPLES.iter().all(|sample| sample.parse::<FieldPath>().unwrap().read(&object()).is_some()));
    check(400, PATH.mutated(select(SAMPLES)), |bytes| assert_followed_within_limits(&bytes));
}

#[test]
fn a_path_reads_the_field_that_it_was_made_from() {
    let key = string_regex("[a-b0-1/_.,$@ '\"\\\\\\[\\]()*\u{e9}-]{0,5}[a-b0-1*]").unwrap();
    check(200, vec(key, 1..4), |keys| {
        let object = keys.iter().rev().fold(json!("found"), |inner, key| json!({ key: inner, "other": "missed" }));
        let escape = |it: char| if it.is_alphanumeric() { it.to_string() } else { format!("\\{it}") };
        let path: String = keys.iter().map(|key| format!(".{}", String::from_iter(key.chars().map(escape)))).collect();
        assert_eq!(path.parse::<FieldPath>().unwrap().read(&Object(object)).as_deref(), Some("found"), "{path}");
    });
}
