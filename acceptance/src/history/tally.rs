//! Counts of what the histories did. A run with no violation means little unless they did a great deal.

use std::{collections::BTreeMap, sync::Mutex};

static COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

pub fn count(what: impl Into<String>) {
    *COUNTS.lock().unwrap().entry(what.into()).or_default() += 1;
}

pub fn print() {
    COUNTS.lock().unwrap().iter().for_each(|(what, count)| println!("{count:7} {what}"));
}
