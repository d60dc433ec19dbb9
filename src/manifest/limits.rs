//! The limits that keep a small input from costing much time or memory.

use serde_json::Value;

const MOST_DOCUMENTS: usize = 10_000;
const MOST_NODES: usize = 1_000_000;
const DEEPEST_NESTING: usize = 100;
const MOST_COPIED_MIB: usize = 32;

/// A map that is not empty takes a whole node of a B-tree, however few its entries.
const MAP_BYTES: usize = 640;
/// The allocator's own share of each block.
const ALLOCATION_BYTES: usize = 24;

/// Counts the memory that aliases, or patches, have filled with copies. Each copy is counted before it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Copies {
    bytes: usize,
}

/// The limit that [`Copies`] would have passed.
#[derive(Debug, thiserror::Error)]
#[error("{MOST_COPIED_MIB} MiB")]
pub(super) struct CopyLimit;

impl Copies {
    pub(super) fn add(&mut self, value: &Value) -> Result<(), CopyLimit> {
        self.add_bytes(size_in_memory(value))
    }

    /// Counts the key under which a copy is put.
    pub(super) fn add_key(&mut self, key: &str) -> Result<(), CopyLimit> {
        self.add_bytes(size_of_key(key))
    }

    fn add_bytes(&mut self, bytes: usize) -> Result<(), CopyLimit> {
        self.bytes += bytes;
        if self.bytes > MOST_COPIED_MIB << 20 { Err(CopyLimit) } else { Ok(()) }
    }

    #[cfg(test)]
    pub(super) fn bytes(self) -> usize {
        self.bytes
    }
}

/// Counts the keys and values that one text spells out. A few bytes of text can be hundreds in memory.
#[derive(Default)]
pub(super) struct Nodes {
    count: usize,
}

impl Nodes {
    /// Counts a node that is about to be built, `depth` levels down in its document.
    pub(super) fn add(&mut self, depth: usize) -> Result<(), String> {
        self.count += 1;
        if self.count > MOST_NODES {
            return Err(format!("there are more than {MOST_NODES} keys and values; let Flux sync them instead"));
        }
        check_depth(depth)
    }
}

pub(super) fn check_count(documents: usize) -> Result<(), String> {
    if documents > MOST_DOCUMENTS {
        return Err(format!("there are more than {MOST_DOCUMENTS} documents; let Flux sync them instead"));
    }
    Ok(())
}

/// For a value that is to stand `depth` levels down in its document.
pub(super) fn check_nesting(value: &Value, depth: usize) -> Result<(), String> {
    check_depth(depth)?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check_nesting(item, depth + 1)),
        Value::Object(entries) => entries.values().try_for_each(|item| check_nesting(item, depth + 1)),
        _ => Ok(()),
    }
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth > DEEPEST_NESTING {
        return Err(format!("values are nested more than {DEEPEST_NESTING} deep; flatten them"));
    }
    Ok(())
}

fn size_of_key(key: &str) -> usize {
    2 * ALLOCATION_BYTES + key.len()
}

fn size_in_memory(value: &Value) -> usize {
    let beyond_itself = match value {
        Value::String(text) => ALLOCATION_BYTES + text.len(),
        Value::Array(items) => ALLOCATION_BYTES + items.iter().map(size_in_memory).sum::<usize>(),
        Value::Object(entries) => {
            let entry = |(key, item): (&String, &Value)| size_of_key(key) + size_in_memory(item);
            MAP_BYTES + entries.iter().map(entry).sum::<usize>()
        }
        _ => 0,
    };
    size_of::<Value>() + beyond_itself
}
