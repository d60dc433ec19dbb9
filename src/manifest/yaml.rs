//! YAML and JSON text to values, read as kubectl reads them, within limits; and back.

mod events;
mod json;
mod parsed;

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
pub use parsed::{Error, Parsed};
use saphyr_parser::{Event, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::{
    limits::{self, Copies, Nodes},
    scalar,
};

/// Where a tool reads an unquoted scalar otherwise than kubectl does. The default is kubectl's way.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// kustomize reads objects as YAML 1.2, to which `yes` is text and `2030-01-31` is a time.
    pub is_yaml_1_2: bool,
    /// In these maps of `metadata`, a number or a boolean is the text that spells it.
    pub text_maps: &'static [&'static str],
    /// In those maps a null that is spelt out is its text too.
    pub has_text_for_null: bool,
}

/// Files are UTF-8 or, as PowerShell saves them, UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = rest.as_chunks() else { return Err(1) };
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).map_err(|_| 1)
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
    parse_within(text, Dialect::default(), &mut Copies::default())
}

/// For one of several texts that are kept together, and so share the limit on what their aliases copy.
pub fn parse_within(text: &str, dialect: Dialect, copies: &mut Copies) -> Result<Vec<Parsed>, Error> {
    // Files joined into one keep their marks, each at the start of a line.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    if let Some(documents) = json::parse(&text).transpose()?
        && !documents.iter().any(|document| dialect.needs_spelling(&document.value))
    {
        return Ok(documents);
    }
    let mut reader = Reader {
        events: events::read(&text),
        dialect,
        keys: Vec::new(),
        anchors: HashMap::new(),
        copies,
        nodes: Nodes::default(),
        line: 1,
        number: 0,
    };
    reader.documents().map_err(|problem| Error { document: reader.number.max(1), line: reader.line, problem })
}

pub fn to_string(value: &Value) -> String {
    match serde_saphyr::to_string(value) {
        Ok(yaml) if !yaml.contains(needs_escape) => yaml,
        // JSON is YAML too.
        _ => to_json(value) + "\n",
    }
}

/// JSON that means the same to a YAML parser, which is what the API server reads an apply with.
pub fn to_json(value: &Value) -> String {
    json_as_yaml(&value.to_string())
}

/// Does as [`to_json`] for what is JSON already.
pub fn json_as_yaml(text: &str) -> String {
    let mut json = String::new();
    for character in text.chars() {
        if needs_escape(character) {
            json.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            json.push(character);
        }
    }
    json
}

/// JSON allows these as they are, but YAML 1.1 takes some for line breaks and refuses the rest.
fn needs_escape(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

impl Dialect {
    /// Only the YAML reader still knows how a number was spelt.
    fn needs_spelling(self, document: &Value) -> bool {
        let maps = self.text_maps.iter().filter_map(|map| document["metadata"][map].as_object());
        maps.flat_map(Map::values)
            .any(|value| value.is_number() || value.is_boolean() || (value.is_null() && self.has_text_for_null))
    }

    /// `keys` lead from the top of the document to the scalar.
    fn resolve(self, plain: &str, keys: &[String]) -> Result<Value, &'static str> {
        let is_in_text_map =
            matches!(keys, [top, map, _] if top == "metadata" && self.text_maps.contains(&map.as_str()));
        let value = if self.is_yaml_1_2 { scalar::resolve_1_2(plain) } else { scalar::resolve(plain) };
        if is_in_text_map && (value != Ok(Value::Null) || (self.has_text_for_null && !plain.is_empty())) {
            Ok(plain.into())
        } else {
            value
        }
    }
}

struct Reader<'a> {
    events: events::Events<'a>,
    dialect: Dialect,
    /// These lead to the value that is being read.
    keys: Vec<String>,
    anchors: HashMap<usize, Value>,
    copies: &'a mut Copies,
    nodes: Nodes,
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
                event => {
                    limits::check_count(self.number)?;
                    let (number, line, value) = (self.number, self.line, self.node(event, 0)?);
                    if !value.is_null() {
                        documents.push(Parsed { number, line, value });
                    }
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, String> {
        let step = self.events.next().ok_or("the text ends too early; complete the document")?;
        self.line = step.line;
        step.event
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, String> {
        self.nodes.add(depth)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, tag.as_deref())?, anchor),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias has no finished anchor in its document")?;
                return copy(value, depth, self.copies);
            }
            _ => return Err("a value is missing".into()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, depth, self.copies)?);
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
            self.keys.push(key);
            let value = self.node(event, depth + 1)?;
            let key = self.keys.pop().expect("it was pushed above");
            if is_merge {
                merge(&mut entries, value)?;
            } else {
                entries.insert(key, value);
            }
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
        match tag.map(|tag| if tag.is_yaml_core_schema() { tag.suffix.as_str() } else { "str" }) {
            Some("binary") => {
                let bytes = STANDARD.decode(text.split_whitespace().collect::<String>());
                Ok(String::from_utf8_lossy(&bytes.map_err(|_| "a !!binary value must be base64")?).into())
            }
            Some("int" | "float" | "bool" | "null") => Ok(scalar::resolve(text)?),
            None if style == ScalarStyle::Plain => Ok(self.dialect.resolve(text, &self.keys)?),
            _ => Ok(text.into()),
        }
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

fn copy(value: &Value, depth: usize, copies: &mut Copies) -> Result<Value, String> {
    limits::check_nesting(value, depth)?;
    copies.add(value).map_err(|limit| format!("aliases expand to more than {limit}; use fewer"))?;
    Ok(value.clone())
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::within;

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
        assert!(decode(b"\xff\xfea\0:").is_err());
    }

    #[test]
    fn each_limit_is_a_clear_refusal() {
        let level = |n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
        let bomb = format!("a0: &a0 lol\n{}", (1..30).map(level).collect::<String>());
        assert!(problem(&bomb).contains("aliases expand to more than 32 MiB"));
        assert!(problem(&format!("{}x", "- ".repeat(5000))).contains("nested more than 100 deep"));
        let chain: String = (1..500).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        assert!(problem(&format!("a0: &a0 x\n{chain}")).contains("nested more than 100 deep"));
        assert!(problem(&"---\na: 1\n".repeat(10_001)).contains("more than 10000 documents"));
    }

    #[test]
    fn json_has_the_same_limits() {
        assert!(problem(&"{}\n".repeat(10_001)).contains("more than 10000 documents"));
        assert!(problem(&format!("{}1{}", r#"{"a":"#.repeat(110), "}".repeat(110))).contains("nested more than 100"));
    }

    #[test]
    fn no_character_that_yaml_would_change_is_written_as_it_is() {
        let value = json!({ "text": "a\u{85}b\u{2028}c\u{7f}\u{1b}\u{feff}\nd" });
        for written in [to_string(&value), to_json(&value)] {
            assert!(written.is_ascii() && !written.contains(['\u{7f}', '\u{1b}']), "{written:?}");
            assert_eq!(parse(&written).unwrap()[0].value, value);
        }
    }

    #[test]
    fn json_with_too_many_nodes_is_refused_before_it_is_built() {
        let text = format!(r#"{{"kind":"List","items":[{}1]}}"#, r#"{"a":1},"#.repeat(333_332));
        assert!(within(2 * text.len(), || problem(&text)).contains("more than 1000000 keys and values"));
    }

    #[test]
    fn yaml_has_the_same_limit_on_nodes() {
        assert!(problem(&"-\n".repeat(1_000_000)).contains("more than 1000000 keys and values"));
    }

    #[test]
    fn the_parser_reads_only_so_far_ahead() {
        let text = format!("[{}]", "[],".repeat(334_000));
        assert!(problem(&text).contains("more than 1000000 marks of punctuation"));
    }

    #[test]
    fn a_tag_may_have_only_a_short_prefix() {
        let tagged = |length| format!("%TAG ! {}\n---\n!a b", "x".repeat(length));
        assert_eq!(parse(&tagged(256)).unwrap()[0].value, "b");
        assert!(problem(&tagged(257)).contains("longer than 256 bytes"));
    }
}
