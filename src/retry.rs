//! Tries a read of a download, a registry or a Git server again. A cluster's connection has a policy of its own.

use std::time::Duration;

const ATTEMPTS: u32 = 3;

/// `transient_fault` describes an outcome that is worth another attempt. Each pause is one `step` longer than the last.
pub async fn read<T, F: Future<Output = T>>(
    source: &str,
    step: Duration,
    attempt: impl Fn() -> F,
    transient_fault: impl Fn(&T) -> Option<String>,
) -> T {
    for failures in 1..ATTEMPTS {
        let outcome = attempt().await;
        let Some(fault) = transient_fault(&outcome) else { return outcome };
        drop(outcome);
        log::warn!("trying {source} again: {fault}");
        tokio::time::sleep(step * failures).await;
    }
    attempt().await
}

pub fn is_transient_status(code: u16) -> bool {
    matches!(code, 429 | 500..)
}

/// An error with no status is one of the connection.
pub fn is_transient_error(error: &reqwest::Error) -> bool {
    error.status().is_none_or(|status| is_transient_status(status.as_u16()))
}
