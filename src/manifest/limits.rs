//! The limits that keep a small input from costing much time or memory.

use serde_json::Value;

const MOST_DOCUMENTS: usize = 10_000;
pub(super) const DEEPEST_NESTING: usize = 100;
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
        self.bytes += size_in_memory(value);
        if self.bytes > MOST_COPIED_MIB << 20 { Err(CopyLimit) } else { Ok(()) }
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
    if depth > DEEPEST_NESTING {
        return Err(too_deep());
    }
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check_nesting(item, depth + 1)),
        Value::Object(entries) => entries.values().try_for_each(|item| check_nesting(item, depth + 1)),
        _ => Ok(()),
    }
}

pub(super) fn too_deep() -> String {
    format!("values are nested more than {DEEPEST_NESTING} deep; flatten them")
}

fn size_in_memory(value: &Value) -> usize {
    let beyond_itself = match value {
        Value::String(text) => ALLOCATION_BYTES + text.len(),
        Value::Array(items) => ALLOCATION_BYTES + items.iter().map(size_in_memory).sum::<usize>(),
        Value::Object(entries) => {
            let entry = |(key, item): (&String, &Value)| 2 * ALLOCATION_BYTES + key.len() + size_in_memory(item);
            MAP_BYTES + entries.iter().map(entry).sum::<usize>()
        }
        _ => 0,
    };
    size_of::<Value>() + beyond_itself
}
