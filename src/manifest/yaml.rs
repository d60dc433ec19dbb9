//! YAML and JSON text to values, read as kubectl reads them, within limits; and back.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use saphyr_parser::{Event, Parser, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::scalar;

pub const MOST_DOCUMENTS: usize = 10_000;
pub const DEEPEST_NESTING: usize = 100;
/// Bytes that anchors and aliases may copy in one text.
pub const LARGEST_ALIAS_EXPANSION: usize = 64 << 20;

/// Never quotes the text, which may be secret.
#[derive(Debug, thiserror::Error)]
#[error("document {document}, line {line}: {problem}")]
pub struct Error {
    pub document: usize,
    pub line: usize,
    pub problem: String,
}

/// A document that is not empty. Its number and first line count from 1.
pub struct Parsed {
    pub number: usize,
    pub line: usize,
    pub value: Value,
}

/// Files are UTF-8 or, as PowerShell saves them, UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).map_err(|_| 1)
    };
    let line_of = |offset| 1 + bytes[..offset].iter().filter(|byte| **byte == b'\n').count();
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| line_of(error.valid_up_to())),
    };
    text.map_err(|line| Error { document: 1, line, problem: "this is not UTF-8 text; save the file as UTF-8".into() })
}

pub fn parse(text: &str) -> Result<Vec<Parsed>, Error> {
    // Files joined into one keep their marks, each at the start of a line.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    if let Some(documents) = parse_json(&text) {
        return Ok(documents);
    }
    let mut reader =
        Reader { parser: Parser::new_from_str(&text), anchors: HashMap::new(), copied: 0, line: 1, number: 0 };
    reader.documents().map_err(|problem| Error { document: reader.number.max(1), line: reader.line, problem })
}

pub fn to_string(value: &Value) -> String {
    // JSON is YAML too.
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value}\n"))
}

/// Any number of JSON objects, one after another. Whatever else begins with a brace is left to YAML.
fn parse_json(text: &str) -> Option<Vec<Parsed>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match values.next() {
            None => return Some(documents),
            Some(Ok(value)) if documents.len() < MOST_DOCUMENTS => {
                documents.push(Parsed { number: documents.len() + 1, line, value });
            }
            Some(_) => return None,
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    line: usize,
    number: usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> Result<Vec<Parsed>, String> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(documents),
                Event::DocumentStart(_) => self.number += 1,
                Event::StreamStart | Event::DocumentEnd => self.anchors.clear(),
                _ if self.number > MOST_DOCUMENTS => {
                    return Err(format!("there are more than {MOST_DOCUMENTS} documents; let Flux sync them instead"));
                }
                event => {
                    let (number, line, value) = (self.number, self.line, self.node(event, 0)?);
                    if !value.is_null() {
                        documents.push(Parsed { number, line, value });
                    }
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, String> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(format!("this is not valid YAML ({}); correct it there", error.info()))
            }
            None => Err("the text ends too early; complete the document".into()),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, String> {
        if depth > DEEPEST_NESTING {
            return Err(too_deep());
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (read_scalar(&text, style, tag.as_deref())?, anchor),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias has no finished anchor in its document")?;
                return copy(value, depth, &mut self.copied);
            }
            _ => return Err("a value is missing".into()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, depth, &mut self.copied)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, String> {
        let mut entries = Map::new();
        loop {
            let event = self.next()?;
            let is_merge = match &event {
                Event::MappingEnd => return Ok(entries.into()),
                Event::Scalar(text, ScalarStyle::Plain, _, None) => text == "<<",
                _ => false,
            };
            let key = match self.node(event, depth + 1)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err("a key must be a string; put it in quotes, and fill in any template".into()),
            };
            let event = self.next()?;
            match self.node(event, depth + 1)? {
                merged if is_merge => merge(&mut entries, merged)?,
                value => drop(entries.insert(key, value)),
            }
        }
    }
}

fn read_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    match tag.map(|tag| if tag.is_yaml_core_schema() { tag.suffix.as_str() } else { "str" }) {
        Some("binary") => {
            let bytes = STANDARD.decode(text.split_whitespace().collect::<String>());
            Ok(String::from_utf8_lossy(&bytes.map_err(|_| "a !!binary value must be base64")?).into())
        }
        Some("int" | "float" | "bool" | "null") => Ok(scalar::resolve(text)?),
        None if style == ScalarStyle::Plain => Ok(scalar::resolve(text)?),
        _ => Ok(text.into()),
    }
}

fn merge(entries: &mut Map<String, Value>, merged: Value) -> Result<(), String> {
    match merged {
        Value::Object(more) => entries.extend(more),
        Value::Array(maps) => maps.into_iter().rev().try_for_each(|map| merge(entries, map))?,
        _ => return Err("`<<` takes a map or a list of maps".into()),
    }
    Ok(())
}

fn copy(value: &Value, depth: usize, copied: &mut usize) -> Result<Value, String> {
    charge(value, depth, copied)?;
    Ok(value.clone())
}

fn charge(value: &Value, depth: usize, copied: &mut usize) -> Result<(), String> {
    *copied += size_of::<Value>() + value.as_str().map_or(0, str::len);
    match value {
        _ if depth > DEEPEST_NESTING => Err(too_deep()),
        _ if *copied > LARGEST_ALIAS_EXPANSION => {
            Err(format!("aliases expand to more than {} MiB; use fewer", LARGEST_ALIAS_EXPANSION >> 20))
        }
        Value::Array(items) => items.iter().try_for_each(|item| charge(item, depth + 1, copied)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, item)| {
            *copied += size_of::<Value>() + key.len();
            charge(item, depth + 1, copied)
        }),
        _ => Ok(()),
    }
}

fn too_deep() -> String {
    format!("values are nested more than {DEEPEST_NESTING} deep; flatten them")
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn strings() -> impl Strategy<Value = String> {
        prop_oneof![
            ".{0,12}",
            "[-+.0-9_exob:]{0,6}",
            "[ \\n\\t\\ra#:|>'\"-]{0,8}",
            "[a-z ]{60,120}",
            "(?i)(y|n|yes|no|on|off|true|null|~|<<|---|\\.inf|\\.nan)",
        ]
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            (-999..999).prop_map(|whole| json!(f64::from(whole) + 0.25)),
            strings().prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                collection::btree_map(strings(), inner, 0..4).prop_map(|entries| json!(entries)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn values_survive_a_round_trip(value in values()) {
            let document = json!({ "value": value });
            prop_assert_eq!(&parse(&to_string(&document))?[0].value, &document);
        }

        #[test]
        fn noise_is_read_or_refused_with_a_line(text in "[-a1:,&*!|>'\"#\\[\\]{}? \\n\\t\u{e9}]{0,30}") {
            if let Err(error) = parse(&text) {
                prop_assert!((1..=text.lines().count() + 2).contains(&error.line));
            }
        }
    }

    fn problem(text: &str) -> String {
        parse(text).err().expect("a refusal").to_string()
    }

    #[test]
    fn an_error_names_its_document_and_line() {
        assert!(problem("a: 1\n---\nb: 2\n c: 3\n").starts_with("document 2, line 4: this is not valid YAML"));
    }

    #[test]
    fn json_objects_may_follow_one_another() {
        let documents = parse("{\n\t\"a\": 1\n}\n\n{\"b\": 2}").unwrap();
        let found: Vec<_> = documents.into_iter().map(|document| (document.line, document.value)).collect();
        assert_eq!(found, [(1, json!({"a": 1})), (5, json!({"b": 2}))]);
    }

    #[test]
    fn utf16_is_decoded() {
        assert_eq!(decode(b"\xff\xfea\0:\0 \0\xe9\0").unwrap(), "a: \u{e9}");
        assert_eq!(decode(b"a: 1\nb: \xe9").unwrap_err().line, 2);
    }

    #[test]
    fn each_limit_is_a_clear_refusal() {
        let level = |n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
        let bomb = format!("a0: &a0 lol\n{}", (1..30).map(level).collect::<String>());
        assert!(problem(&bomb).contains("aliases expand to more than 64 MiB"));
        assert!(problem(&format!("{}x", "- ".repeat(5000))).contains("nested more than 100 deep"));
        let chain: String = (1..500).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        assert!(problem(&format!("a0: &a0 x\n{chain}")).contains("nested more than 100 deep"));
        assert!(problem(&"---\na: 1\n".repeat(10_001)).contains("more than 10000 documents"));
    }
}
