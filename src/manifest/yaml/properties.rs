//! Properties of the way from bytes to objects: decoding, YAML and JSON, scalars, lists and the limits.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;

use super::*;
use crate::{
    manifest::{Role, documents, read_documents_within},
    testing::{Syntax, allocated_by, check, noise, sizes, values, within},
};

#[rustfmt::skip]
const YAML: Syntax = Syntax {
    tokens: &[
        b"\n", b"\r", b" ", b"\n  ", b"\t", b"a", b"a: ", b"- ", b"? ", b":", b",", b"[", b"]", b"{", b"}", b"'", b"\"",
        b"#", b"|", b">+9", b"&a ", b"*a", b"<<: ", b"!", b"!!binary ", b"!!int ", b"\n---\n", b"\n...\n", b"%YAML 1.1\n",
        b"%TAG ! a\n", b"\\", b"\\UFFFFFFFF", b"\\ud800", b"0x", b"1e999", b"-170141183460469231731687303715884105728",
        b"\0", b"\xc3\xa9", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"kind: List\n", b"items: ",
    ],
    brackets: &[(b"[", b"]"), (b"{\"a\":", b"}"), (b"- ", b""), (b"? ", b""), (b"&a [", b"]"), (b"{<<: ", b"}")],
};

const SAMPLES: &[&str] = &[
    "apiVersion: v1\nkind: ConfigMap\nmetadata: &meta\n  name: a\n  labels: {b: 'c'}\ndata:\n  <<: *meta\n  \
     text: |\n    one\n    two\n  bytes: !!binary aGk=\n---\n# Empty.\n---\n\
     {apiVersion: v1, kind: Pod, metadata: {name: \"b\\n\"}, spec: [0644, yes, 1.5e3, ~]}\n",
    "apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n- kind: List\n  items:\n  \
     - {apiVersion: v1, kind: Pod, metadata: {name: b, namespace: c}}\n",
    r#"{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"\u00e9"}}]}
       {"apiVersion":"v1","kind":"Pod","metadata":{"name":"b"},"spec":[1,-2.5,null,true]}"#,
];

/// A map of one entry is three bytes of text and a whole node of a B-tree.
const BYTES_PER_SEPARATOR: usize = 1 << 10;
const BYTES_PER_BYTE: usize = 32;
const FIXED_BYTES: usize = 16 << 10;
const MOST_COPIED_BYTES: usize = 32 << 20;

fn strings() -> impl Strategy<Value = String> {
    let patterns = [
        ".{0,12}",
        "[-+.0-9_exob:]{0,6}",
        "[ \\n\\t\\ra#:|>'\"-]{0,8}",
        "[a-z ]{60,120}",
        "(?i)(y|n|yes|no|on|off|true|null|~|<<|---|\\.inf|\\.nan)",
    ];
    prop::strategy::Union::new(patterns.map(|pattern| prop::string::string_regex(pattern).unwrap()))
}

/// Flow-style YAML with the anchors, aliases, tags and merges that `to_string` never writes.
fn flow_texts() -> impl Strategy<Value = String> {
    let leaf = select(&["a", "1", "~", "'b'", "*a", "*b", "!!str 1", "!!binary aGk=", "{<<: *a}"][..]);
    let node = leaf.prop_map(String::from).prop_recursive(5, 32, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(", "))),
            inner.clone().prop_map(|item| format!("&a {{c: {item} }}")),
            inner.clone().prop_map(|item| format!("&b [{item}]")),
            (inner.clone(), inner).prop_map(|(key, item)| format!("{{{key} : {item} }}")),
        ]
    });
    vec(node.prop_map(|node| format!("---\n- &a {{a: 1}}\n- &b [*a]\n- {node}\n")), 1..3).prop_map(|all| all.concat())
}

/// Texts that state something long once and then use it many times.
fn amplifiers() -> impl Strategy<Value = String> {
    let forms = [
        ("- &a LONG\n", "- *a\n"),
        ("- &a {? LONG : 1}\n", "- <<: *a\n"),
        ("%TAG ! LONG\n---\n", "- !a b\n"),
        ("%TAG ! LONG\n---\n", "- !a []\n"),
        ("apiVersion: v1\nkind: LONGList\nitems:\n", "- metadata: {name: a}\n"),
    ];
    (select(forms.to_vec()), sizes(5), sizes(5))
        .prop_map(|((head, item), kib, uses)| head.replace("LONG", &"x".repeat(kib << 11)) + &item.repeat(uses * 64))
}

fn assert_read_within_limits(bytes: &[u8]) {
    let Ok(text) = within(FIXED_BYTES + 16 * bytes.len(), || decode(bytes)) else {
        return assert!(str::from_utf8(bytes).is_err());
    };
    let mut copies = Copies::default();
    let (parsed, allocated) = allocated_by(|| parse_within(&text, Dialect::default(), &mut copies));
    let separators = text.matches(|it: char| !it.is_alphanumeric()).count();
    // Only what was counted against the limit may be out of proportion to the text.
    let budget = FIXED_BYTES + BYTES_PER_BYTE * text.len() + BYTES_PER_SEPARATOR * separators + 2 * copies.bytes();
    assert!(allocated <= budget, "{allocated} bytes were allocated, and the budget is {budget}");
    match parsed {
        Ok(parsed) => {
            assert!(copies.bytes() <= MOST_COPIED_BYTES);
            assert!(parsed.iter().all(|it| !it.value.is_null() && values::depth(&it.value) <= 100));
            assert!(parsed.is_sorted_by(|a, b| a.number < b.number && a.line <= b.line));
        }
        Err(error) => {
            assert!((1..=text.matches(['\n', '\r']).count() + 2).contains(&error.line), "{error}");
            return assert!(error.problem.len() < 300, "{error}");
        }
    }
    let read = within(2 * budget, || {
        read_documents_within("a", &text, Role::Extra, Dialect::default(), &mut Copies::default())
    });
    assert!(read.unwrap_or_default().iter().all(|it| documents::check(&it.object).is_ok()));
}

#[test]
fn noise_is_read_or_refused_with_a_line() {
    check(3000, prop_oneof![1 => noise(), 3 => YAML.jumbled()], |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn anchors_tags_and_merges_stay_within_limits() {
    check(200, flow_texts(), |text| assert_read_within_limits(text.as_bytes()));
}

#[test]
fn what_is_used_many_times_stays_within_limits() {
    check(20, amplifiers(), |text| assert_read_within_limits(text.as_bytes()));
}

#[test]
fn damaged_documents_stay_within_limits() {
    assert!(SAMPLES.iter().all(|sample| documents::read_documents("a", sample, Role::Extra).unwrap().len() > 1));
    check(500, YAML.mutated(select(SAMPLES)), |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn values_survive_a_round_trip() {
    check(1000, values::made_of(strings()), |value| {
        let document = json!({ "value": value });
        for text in [to_string(&document), to_json(&document), format!("---\n{}", to_json(&document))] {
            assert_eq!(parse(&text).unwrap()[0].value, document, "{text}");
        }
    });
}

#[test]
fn nesting_is_refused_exactly_past_the_limit() {
    let forms = [("[", "]"), ("{\"a\":", "}"), ("{a: ", "}"), ("- ", "")];
    check(60, (select(forms.to_vec()), prop_oneof![98..104_usize, sizes(14)]), |((open, close), depth)| {
        let text = format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(parse(&text).is_ok(), depth <= 100);
    });
}

#[test]
fn metering_changes_no_event() {
    let read = |events: events::Events| {
        events.map_while(|step| Some(format!("{} {:?}", step.line, step.event.ok()?))).collect::<Vec<_>>()
    };
    check(300, prop_oneof![YAML.jumbled(), YAML.mutated(select(SAMPLES))], |bytes| {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(read(events::metered(&text, events::MOST_MARKS_AHEAD)), read(events::read(&text)));
    });
}

#[test]
fn the_cost_of_reading_ahead_does_not_grow_with_the_text() {
    let pieces = select(&["a,", "a: b,", "[],", "? ", "'',", "&a ", "*a ", "! ", "a #\n"][..]);
    check(60, (pieces, sizes(14)), |(piece, count)| {
        let text = format!("[{}]", piece.repeat(100 + count));
        let refusal = within(256 << 10, || events::metered(&text, 100).find_map(|step| step.event.err()));
        assert!(refusal.unwrap().contains("more than 100 marks"));
    });
}

#[test]
fn utf16_is_decoded_whole_or_refused() {
    check(300, (any::<String>(), any::<bool>()), |(text, is_big_endian)| {
        let unit = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        let bytes: Vec<_> = format!("\u{feff}{text}\n").encode_utf16().flat_map(unit).collect();
        assert_eq!(decode(&bytes).unwrap(), text + "\n");
        assert!(decode(&bytes[..bytes.len() - 1]).is_err());
    });
}

#[test]
fn integers_are_read_in_every_base() {
    check(500, any::<i64>(), |number| {
        let (sign, size) = (if number < 0 { "-" } else { "+" }, number.unsigned_abs());
        for digits in [format!("{size}_"), format!("{size:#x}"), format!("0{size:o}"), format!("{size:#b}")] {
            assert_eq!(scalar::resolve(&format!("{sign}{digits}")), Ok(number.into()));
        }
    });
}

#[test]
fn a_scalar_that_is_no_number_keeps_its_text() {
    let plain = prop::string::string_regex("[-+]{0,2}(0[xob]|\\.)?[-+0-9a-f_.\u{e9}]{0,4}[0-9]{0,45}").unwrap();
    check(1000, plain, |plain| match within(256 + 8 * plain.len(), || scalar::resolve(&plain)).unwrap() {
        Value::String(text) => assert_eq!(text, plain),
        Value::Number(_) => assert!(plain.contains(|it: char| it.is_ascii_hexdigit())),
        _ => assert_eq!(plain, ""),
    });
}
