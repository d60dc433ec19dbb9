//! What the user should hear though no request has failed, such as the API server's `Warning` headers.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use http::{HeaderMap, header::WARNING};

use crate::mask::masked_quotation;

/// A policy may warn of each of thousands of objects in other words.
const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub(super) struct Warnings(Mutex<State>);

#[derive(Default)]
struct State {
    known: BTreeSet<String>,
    untold: Vec<String>,
}

impl Warnings {
    /// The same text is kept only once, with the first action that met it.
    pub(super) fn add(&self, action: &str, text: &str) {
        let mut state = self.state();
        if state.known.len() < MOST_WARNINGS && state.known.insert(text.to_owned()) {
            state.untold.push(format!("To {action}: {text}"));
        }
    }

    pub(super) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.state().untold)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Kubernetes writes each as `299 - "text"`. Other codes come from caches on the way, and say nothing of the cluster.
pub(super) fn in_headers(headers: &HeaderMap) -> Vec<String> {
    let text = |header: &str| {
        let (_agent, quoted) = header.strip_prefix("299 ")?.split_once(' ')?;
        Some(masked_quotation(&serde_json::from_str::<String>(quoted).unwrap_or_else(|_| quoted.to_owned())))
    };
    headers.get_all(WARNING).iter().filter_map(|header| text(&String::from_utf8_lossy(header.as_bytes()))).collect()
}
