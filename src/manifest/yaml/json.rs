//! JSON text to values. Each document is counted against the limits before it is built.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;

use super::{Error, Parsed};
use crate::manifest::limits::{self, Nodes};

/// Any number of JSON objects, one after another. Whatever else begins with a brace is left to YAML.
pub(super) fn parse(text: &str) -> Option<Result<Vec<Parsed>, Error>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let (mut values, mut tally) = (Deserializer::from_str(text).into_iter(), Tally::default());
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let number = documents.len() + 1;
        let root = Node { tally: &mut tally, document: number, depth: 0 };
        // An error of syntax, or the end of the text, is met again just below.
        if root.deserialize(&mut Deserializer::from_str(&text[start..])).is_err()
            && let Some(problem) = tally.problem.take()
        {
            return Some(Err(Error { document: number, line, problem }));
        }
        let Some(parsed) = values.next() else { return Some(Ok(documents)) };
        documents.push(Parsed { number, line, value: parsed.ok()? });
    }
}

#[derive(Default)]
struct Tally {
    nodes: Nodes,
    /// The limit that was passed. It is kept here because serde's errors do not tell it from one of syntax.
    problem: Option<String>,
}

/// Visits a key or a value, and counts it and all that is inside it.
struct Node<'a> {
    tally: &'a mut Tally,
    document: usize,
    depth: usize,
}

impl Node<'_> {
    fn count<E: de::Error>(&mut self) -> Result<(), E> {
        limits::check_count(self.document).and_then(|()| self.tally.nodes.add(self.depth)).map_err(|problem| {
            self.tally.problem = Some(problem);
            E::custom("a limit is passed")
        })
    }

    fn child(&mut self) -> Node<'_> {
        Node { tally: self.tally, document: self.document, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.count()?;
        while items.next_element_seed(self.child())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.count()?;
        while entries.next_key_seed(self.child())?.is_some() {
            entries.next_value_seed(self.child())?;
        }
        Ok(())
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<(), E> {
        self.count()
    }

    fn visit_bool<E: de::Error>(mut self, _: bool) -> Result<(), E> {
        self.count()
    }

    fn visit_i64<E: de::Error>(mut self, _: i64) -> Result<(), E> {
        self.count()
    }

    fn visit_u64<E: de::Error>(mut self, _: u64) -> Result<(), E> {
        self.count()
    }

    fn visit_f64<E: de::Error>(mut self, _: f64) -> Result<(), E> {
        self.count()
    }

    fn visit_str<E: de::Error>(mut self, _: &str) -> Result<(), E> {
        self.count()
    }
}
