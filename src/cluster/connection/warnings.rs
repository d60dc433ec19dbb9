//! The layer that keeps the API server's `Warning` headers for the user, which kube drops.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use http::{Method, header::WARNING};
use tower::{Layer, ServiceExt};

use super::{Error, Mode, Purpose, Request, Response, Service, layer_of};
use crate::{free_text, mask::masked_quotation};

/// A policy may warn of each of thousands of objects in other words.
const MOST_WARNINGS: usize = 50;

/// What the user should hear though no request has failed.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    known: BTreeSet<String>,
    untold: Vec<String>,
}

impl Warnings {
    pub(super) fn layer(&self) -> impl Layer<Service, Service = Service> + use<> {
        layer_of(self.clone(), keep_warnings)
    }

    /// The same text is kept only once, with the first action that met it.
    pub(super) fn add(&self, action: &str, text: &str) {
        let mut state = self.state();
        if state.known.len() < MOST_WARNINGS && state.known.insert(text.to_owned()) {
            state.untold.push(format!("To {action}: {text}"));
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.state().untold)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn keep_warnings(request: Request, next: Service, warnings: Warnings) -> Result<Response, Error> {
    let (Purpose { action, mode, .. }, is_read) = (Purpose::of(&request), request.method() == Method::GET);
    let response = next.oneshot(request).await?;
    let headers = response.headers().get_all(WARNING).iter();
    for warning in headers.filter_map(|header| text_of(&String::from_utf8_lossy(header.as_bytes()))) {
        log::warn!("{action}: {warning}");
        // The user cannot act on a warning about a kind that we only look through, and a write follows its dry run.
        if !is_read && mode != Mode::DryRun {
            warnings.add(&action, &free_text::hidden_in(&warning));
        }
    }
    Ok(response)
}

/// Kubernetes writes each as `299 - "text"`. Other codes come from caches on the way, and say nothing of the cluster.
fn text_of(header: &str) -> Option<String> {
    let (_agent, quoted) = header.strip_prefix("299 ")?.split_once(' ')?;
    Some(masked_quotation(&serde_json::from_str::<String>(quoted).unwrap_or_else(|_| quoted.to_owned())))
}
