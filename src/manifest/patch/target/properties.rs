//! Properties of a target's label selectors and regular expressions.

use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    string::string_regex,
};
use serde_json::json;

use super::*;
use crate::testing::{Syntax, check, noise, sizes, within};

const SELECTOR: Syntax = Syntax {
    tokens: &[b"a", b"a.b/c", b"=", b"==", b"!=", b"!", b",", b" ", b" in ", b" notin ", b"(", b")", b"\xc2\xa0"],
    brackets: &[(b"(", b")"), (b"!", b""), (b"a,", b"")],
};

#[rustfmt::skip]
const PATTERN: Syntax = Syntax {
    tokens: &[
        b"a", b".", b"*", b"+", b"?", b"|", b"(", b")", b"[", b"]", b"^", b"$", b"\\", b"\\w", b"\\pL", b"(?i)", b"(?x)#",
        b"{1000}", b"{4294967295}", b"\xc3\xa9",
    ],
    brackets: &[(b"(", b")"), (b"(", b"){9}"), (b"[", b"]"), (b"(?:a|", b")*")],
};

/// One term of a selector, in which `KEY` and `VALUE` are yet to be filled in.
struct Form {
    text: &'static str,
    holds: fn(Option<&str>, &str) -> bool,
}

const FORMS: [Form; 7] = [
    Form { text: "KEY", holds: |found, _| found.is_some() },
    Form { text: "! KEY", holds: |found, _| found.is_none() },
    Form { text: "KEY=VALUE", holds: |found, value| found == Some(value) },
    Form { text: " KEY == VALUE ", holds: |found, value| found == Some(value) },
    Form { text: "KEY!=VALUE", holds: |found, value| found != Some(value) },
    Form { text: "KEY in (other, VALUE)", holds: |found, value| found == Some(value) },
    Form { text: "KEY notin(VALUE ,other)", holds: |found, value| found != Some(value) },
];

fn labelled(labels: &BTreeMap<&str, &str>) -> Object {
    let mut object = Object::new("apps/v1", "Deployment", "flux", "source-controller");
    object.put(&["metadata", "labels"], json!(labels));
    object
}

fn assert_selector_is_bounded(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // The fixed part is for the expression that reads a term, which is compiled once, and for its caches.
    let budget = (2 << 20) + 512 * text.len();
    match within(budget, || Target::new(&Selectors { labels: Some(&text), ..Selectors::default() })) {
        Ok(target) => {
            assert!(target.labels.len() <= text.matches(',').count() + 1);
            assert!(target.labels.iter().all(|it| !it.key.is_empty() && text.contains(&it.key)));
            assert_eq!(target.selects(&Object::default()), target.labels.iter().all(|it| it.is_negated));
        }
        Err(problem) => assert!(problem.contains("is not a selector")),
    }
}

fn assert_pattern_is_bounded(bytes: &[u8]) {
    let (text, object) = (String::from_utf8_lossy(bytes), labelled(&BTreeMap::new()));
    // A class of Unicode, such as `\pL`, is thousands of ranges before the limit on the compiled size sees it.
    let budget = (8 << 20) + (16 << 10) * text.len().min(8 << 10);
    let selected = within(budget, || {
        Target::new(&Selectors { name: Some(&text), ..Selectors::default() }).map(|target| target.selects(&object))
    });
    assert!(selected.is_err() || text.len() <= 8 << 10);
}

#[test]
fn noise_as_a_selector_is_bounded() {
    check(1000, prop_oneof![noise(), SELECTOR.jumbled()], |bytes| assert_selector_is_bounded(&bytes));
}

#[test]
fn a_damaged_selector_is_bounded() {
    let sample = Just("app.example/name=shop,tier in (web, db),!old,a!=b,c notin (d),e");
    check(150, SELECTOR.mutated(sample), |bytes| assert_selector_is_bounded(&bytes));
}

#[test]
fn a_selector_selects_when_all_its_terms_hold() {
    let (key, value) = (select(&["a", "in", "app.example/my-name"][..]), select(&["", "b", "v1.2_3"][..]));
    let terms = vec((0..FORMS.len(), key.clone(), value.clone()), 0..4);
    check(500, (terms, btree_map(key, value, 0..3)), |(terms, labels)| {
        let written: Vec<_> = terms
            .iter()
            .map(|(form, key, value)| FORMS[*form].text.replace("KEY", key).replace("VALUE", value))
            .collect();
        let expected = terms.iter().all(|(form, key, value)| (FORMS[*form].holds)(labels.get(key).copied(), value));
        let target = Target::new(&Selectors { labels: Some(&written.join(",")), ..Selectors::default() }).unwrap();
        assert_eq!(target.selects(&labelled(&labels)), expected, "{written:?}");
    });
}

#[test]
fn noise_as_a_pattern_is_bounded() {
    check(200, prop_oneof![noise(), PATTERN.jumbled()], |bytes| assert_pattern_is_bounded(&bytes));
}

#[test]
fn a_damaged_pattern_is_bounded() {
    let samples = select(&["(source|helm)-controller", r"[a-z]{1,9}-\w+", ".*"][..]);
    check(80, PATTERN.mutated(samples), |bytes| assert_pattern_is_bounded(&bytes));
}

#[test]
fn a_nested_pattern_is_bounded() {
    let forms = [("(", ")+"), ("(?:b|", ")*"), ("(b", "){1,2}"), ("", "+"), ("[b", "]")];
    check(40, (select(forms.to_vec()), sizes(8)), |((open, close), depth)| {
        assert_pattern_is_bounded(format!("{}a{}", open.repeat(depth), close.repeat(depth)).as_bytes())
    });
}

#[test]
fn a_name_selects_itself_and_nothing_longer() {
    check(60, string_regex("[a-c.*+(|\\\\p\u{e9}-]{1,12}").unwrap(), |name| {
        let named = |name: &str| Object::new("apps/v1", "Deployment", "flux", name);
        let by_pattern = Target::new(&Selectors { name: Some(&regex::escape(&name)), ..Selectors::default() });
        for target in [by_pattern.unwrap(), Target::naming(&named(&name)).unwrap()] {
            assert!(target.selects(&named(&name)));
            assert!(!target.selects(&named(&format!("{name}a"))) && !target.selects(&named(&format!("a{name}"))));
        }
    });
}
