//! From a call to an operation on its cluster, and from that operation's errors to diagnostics.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    configured::Flux,
    timeouts::{Action, Timeouts, timeout},
};
use crate::{
    access, cluster,
    flux::names::DEFAULT_NAMESPACE,
    free_text,
    operation::{self, Limit, Notice, Operation},
    terraform::{Block, Call, Diagnostic, Field, Stored, Value, attributes, optional},
};

attributes! {
    /// The arguments that the resources have in common.
    pub(super) struct Common {
        cluster: String = optional(),
        namespace: String = optional().default_to(DEFAULT_NAMESPACE),
        timeouts: Timeouts = optional(),
    }
}

/// Nothing while the cluster's settings are unknown, and then no connection is made.
pub(super) fn operation(call: &Call<Flux>, resource: &Value, action: Action) -> Result<Option<Operation>, Diagnostic> {
    let report = call.report.clone();
    let warn = move |Notice { summary, detail }| report.add(Diagnostic::warning(summary, detail));
    let cluster = call.provider.cluster(&Common::read(resource).cluster)?;
    let op = cluster.map(|cluster| Operation::new(cluster, limit(call, resource, action), warn));
    Ok(match action {
        Action::Create | Action::Update => op.map(Operation::allowing_time_to_start),
        Action::Read | Action::Delete => op,
    })
}

pub(super) fn limit(call: &Call<Flux>, resource: &Value, action: Action) -> Limit {
    Limit::new(timeout(&Common::read(resource).timeouts, action), call.stop.clone())
}

/// For an apply or an import.
pub(super) fn required_operation(call: &Call<Flux>, resource: &Value, action: Action) -> Result<Operation, Diagnostic> {
    operation(call, resource, action)?.ok_or_else(|| {
        let detail = "The provider's settings depend on something that does not exist yet. Apply that first.";
        Diagnostic::error("The cluster is not known", detail)
    })
}

/// For a refresh or a delete: nothing if the cluster is unreachable and the user has said that this means gone.
pub(super) fn unless_forgotten<T>(
    call: &Call<Flux>,
    op: &Operation,
    result: Result<T, operation::Error>,
) -> Result<Option<T>, Diagnostic> {
    match result {
        Err(error) if op.cluster.seems_gone() && call.provider.forget_unreachable => {
            let cause = free_text::hidden_in(&error.to_string());
            let detail = format!("{cause}\n\nforget_unreachable is set, so the resource is dropped from state.");
            call.report.add(Diagnostic::warning("Forgetting an unreachable cluster", detail));
            Ok(None)
        }
        Err(error) if op.cluster.seems_gone() => {
            let detail =
                format!("{error}\n\nIf the cluster is gone for good, run again with FLUX_FORGET_UNREACHABLE=true.");
            Err(Diagnostic { detail, ..error.into() })
        }
        result => Ok(Some(result?)),
    }
}

pub(super) fn private<T: DeserializeOwned + Default>(stored: &Stored) -> Result<T, Diagnostic> {
    if stored.private.is_empty() {
        return Ok(T::default());
    }
    let damaged = |_| {
        Diagnostic::error(
            "Cannot open the resource's state",
            "Its private state is damaged. Remove the resource from state.",
        )
    };
    serde_json::from_slice(&stored.private).map_err(damaged)
}

pub(super) fn stored(state: Value, private: &impl Serialize) -> Stored {
    Stored { state, private: serde_json::json!(private).to_string().into_bytes() }
}

/// `cluster/rest` on a named cluster. Import IDs have the same form.
pub(super) fn id(cluster: &Field<String>, rest: &[&Field<String>]) -> Value {
    if !cluster.is_wholly_known() || !rest.iter().all(|part| part.is_wholly_known()) {
        return Value::Unknown;
    }
    [cluster].iter().chain(rest).filter_map(|part| part.text()).collect::<Vec<_>>().join("/").into()
}

impl From<operation::Error> for Diagnostic {
    fn from(error: operation::Error) -> Self {
        match error {
            operation::Error::Cluster(error) => error.into(),
            operation::Error::Stopped(notice) => notice.into(),
        }
    }
}

impl From<Notice> for Diagnostic {
    fn from(Notice { summary, detail }: Notice) -> Self {
        Self::error(summary, detail)
    }
}

impl From<Diagnostic> for operation::Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::refusal(diagnostic.summary, diagnostic.detail)
    }
}

impl From<cluster::Error> for Diagnostic {
    fn from(error: cluster::Error) -> Self {
        use cluster::Error::*;
        let summary = match &error {
            Access(access::Error::Settings(_)) => "The cluster's settings cannot be used",
            Access(access::Error::SignIn(_)) | Renewal(_) | Refused { code: 401, .. } => {
                "Cannot sign in to the cluster"
            }
            Unreachable { .. } => "The cluster is unreachable",
            Tls { .. } => "Cannot make a secure connection to the cluster",
            Refused { code: 403, .. } => "Permission denied",
            Refused { .. } | Garbled { .. } | Unsendable { .. } | OutOfTurn { .. } => "A request to the cluster failed",
            NotServed { .. } => "Unknown kind",
        };
        Self::error(summary, error)
    }
}
