//! Properties of reading and applying JSON 6902 and strategic merge patches.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;

use super::*;
use crate::{
    manifest::Role,
    testing::{Syntax, allocated_by, check, noise, sizes, values, within},
};

#[rustfmt::skip]
const PATCH: Syntax = Syntax {
    tokens: &[
        b"\n", b" ", b"- ", b"{", b"}", b"[", b"]", b", ", b"\n---\n", b"op: add", b"op: copy", b"op: move", b"path: ",
        b"from: ", b"value: ", b"/", b"/spec", b"/-", b"/0", b"/18446744073709551616", b"~", b"~1", b"''", b"null",
        b"spec: ", b"containers: ", b"name: a", b"kind: Deployment", b"$patch: delete", b"$patch: replace",
    ],
    brackets: &[(b"[", b"]"), (b"{a: ", b"}"), (b"/a", b""), (b"{env: [{name: a, b: ", b"}]}")],
};

const SAMPLES: &[&str] = &[
    "- {op: add, path: /spec/containers/-, value: {name: c}}\n- {op: copy, from: /spec/a, path: /spec/a/a}\n\
     - {op: move, from: /spec/containers/0, path: /spec/b}\n- {op: replace, path: /spec/c~1d, value: [1]}\n\
     - {op: test, path: /kind, value: Deployment}\n- {op: remove, path: /spec/b}\n",
    "---\nkind: Deployment\nmetadata: {name: a}\nspec:\n  a: null\n  containers:\n  - {name: b, $patch: delete}\n  \
     - name: a\n    env: [{name: b, value: c}, {$patch: replace}]\n",
    "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, $patch: replace, spec: {}}\n",
];

const FIXED_BYTES: usize = 32 << 10;
const BYTES_PER_BYTE: usize = 1 << 10;

fn deployment() -> Object {
    let mut object = Object::new("apps/v1", "Deployment", "flux", "a");
    let containers = json!([{ "name": "a", "env": [{ "name": "a" }] }, { "name": "b" }]);
    object.put(&["spec"], json!({ "a": { "b": [1, 2] }, "containers": containers }));
    object
}

fn documents(object: Object) -> Vec<Document> {
    vec![Document::made_by("a", Role::Flux, object)]
}

fn everything() -> Option<Target> {
    Some(Target::new(&Selectors::default()).unwrap())
}

fn patched(object: Object, patch: &Value) -> Result<Value, String> {
    let mut documents = documents(object);
    Patch::parse(&yaml::to_json(patch), everything())?.apply(&mut documents, &mut Copies::default())?;
    Ok(documents.pop().map(|document| document.object.0).unwrap_or_default())
}

/// Most of the operations apply, so that the later ones are reached.
fn operations() -> impl Strategy<Value = Value> {
    let there = select(&["/spec", "/spec/a", "/spec/a/b", "/spec/containers/0", "/metadata", ""][..]);
    let new = prop_oneof![
        select(&["", "/-", "/0", "/a", "/~0", "/99999999999999999999"][..]).prop_map(String::from),
        sizes(13).prop_map(|length| format!("/{}", "k".repeat(length))),
    ];
    let value = prop_oneof![
        4 => values::made_of(Just("a".to_owned())),
        1 => (94..99).prop_map(|depth| (0..depth).fold(json!(1), |inner, _| json!([inner]))),
    ];
    let op = select(&["add", "add", "copy", "copy", "replace", "move", "remove", "test"][..]);
    let operation = (op, there.clone(), there, new, value).prop_map(
        |(op, from, parent, last, value)| json!({ "op": op, "from": from, "path": format!("{parent}{last}"), "value": value }),
    );
    vec(operation, 1..4).prop_map(Value::from)
}

fn merges(words: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let value = values::made_of(select(words).prop_map(String::from));
    (value.clone(), value)
        .prop_map(|(a, env)| json!({ "spec": { "a": a, "containers": [{ "name": "a", "env": [env] }] } }))
}

fn assert_applied_within_limits(bytes: &[u8], has_target: bool) {
    let text = String::from_utf8_lossy(bytes);
    let target = if has_target { everything() } else { None };
    let budget = FIXED_BYTES + BYTES_PER_BYTE * text.len();
    // What aliases copy has a limit, and properties, of its own.
    let mut aliased = Copies::default();
    let is_yaml = yaml::parse_within(&text, Dialect::default(), &mut aliased).is_ok();
    let Ok(patch) = within(budget + 4 * aliased.bytes(), || Patch::parse(&text, target)) else { return };
    assert!(is_yaml);

    let (mut documents, mut copies) = (documents(deployment()), Copies::default());
    let (outcome, allocated) = allocated_by(|| patch.apply(&mut documents, &mut copies));
    assert!(allocated <= budget + 4 * copies.bytes(), "{allocated} bytes were allocated");
    assert!(outcome.is_err() || copies.bytes() <= 32 << 20);
    for Document { object, .. } in &documents {
        assert!(values::depth(object) <= 100);
        assert!(values::size(object) <= values::size(&deployment()) + copies.bytes(), "some growth was not counted");
    }
}

#[test]
fn noise_stays_within_limits() {
    check(1000, (prop_oneof![noise(), PATCH.jumbled()], any::<bool>()), |(bytes, has_target)| {
        assert_applied_within_limits(&bytes, has_target)
    });
}

#[test]
fn operations_stay_within_limits() {
    check(200, operations(), |patch| assert_applied_within_limits(patch.to_string().as_bytes(), true));
}

#[test]
fn merges_stay_within_limits() {
    let words = &["a", "b", "name", "env", "$patch", "$patch", "delete", "replace", "merge"];
    check(200, merges(words), |patch| assert_applied_within_limits(patch.to_string().as_bytes(), true));
}

#[test]
fn damaged_patches_stay_within_limits() {
    for sample in SAMPLES {
        let patch = Patch::parse(sample, everything()).unwrap();
        assert_eq!(patch.apply(&mut documents(deployment()), &mut Copies::default()).map(drop), Ok(()));
    }
    check(400, (PATCH.mutated(select(SAMPLES)), any::<bool>()), |(bytes, has_target)| {
        assert_applied_within_limits(&bytes, has_target)
    });
}

#[test]
fn a_patch_of_many_documents_stays_within_limits() {
    check(8, sizes(8), |count| {
        assert_applied_within_limits("---\n{kind: Deployment, metadata: {name: a}}\n".repeat(count).as_bytes(), false)
    });
}

#[test]
fn what_is_added_can_be_found_and_removed() {
    let key = prop::string::string_regex("x[a/~01-]{0,6}").unwrap();
    check(200, (key, values::made_of(Just("a".to_owned()))), |(key, value)| {
        let path = format!("/spec/{}", key.replace('~', "~0").replace('/', "~1"));
        let added = patched(deployment(), &json!([{ "op": "add", "path": path, "value": value }])).unwrap();
        assert_eq!(added["spec"].get(&key), Some(&value));
        assert_eq!(patched(Object(added), &json!([{ "op": "remove", "path": path }])), Ok(deployment().0));
    });
}

/// A custom kind has no merge keys, so a merge without directives is a JSON merge patch that also checks shapes.
#[test]
fn a_merge_into_a_custom_kind_agrees_with_rfc_7386() {
    check(200, merges(&["a", "b", "name"]), |patch| {
        let mut object = deployment();
        object.put(&["apiVersion"], "example.com/v1");
        let mut expected = object.0.clone();
        json_patch::merge(&mut expected, &patch);
        match patched(object, &patch) {
            Ok(merged) => assert_eq!(merged, expected),
            Err(problem) => assert!(problem.ends_with(" there"), "{problem}"),
        }
    });
}
