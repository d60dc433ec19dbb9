//! The layer that sends a request again. Every request of ours is safe to repeat.
//!
//! kube's own repeats only 429, 503 and 504, and for minutes whatever the request is for.

use std::time::Duration;

use tower::{Layer, ServiceExt};

use super::{Error, Faults, Mode, Purpose, Reason, Request, Response, Service, is_made_by, layer_of};

pub(super) fn layer(faults: Faults) -> impl Layer<Service, Service = Service> {
    layer_of(faults, retry)
}

async fn retry(request: Request, next: Service, faults: Faults) -> Result<Response, Error> {
    // A wait lists again when its watch fails, and so goes on where watches alone are refused.
    if is_made_by(&request, "watch") {
        return next.oneshot(request).await;
    }
    let (mode, mut backoff) = (Purpose::of(&request).mode, faults.backoff());
    loop {
        let error = match next.clone().oneshot(request.clone()).await {
            Err(error) if backoff.failing_for() < patience(&error, mode) => error,
            result => return result,
        };
        backoff.pause_after(error).await;
    }
}

fn patience(error: &Error, mode: Mode) -> Duration {
    Duration::from_secs(match (error, mode) {
        (Error::Unreachable { .. }, _) => 20,
        (Error::OutOfTurn { .. }, _) => 60,
        (Error::Refused { code: 429 | 500.., .. }, Mode::FirstContact) if error.is_transient() => 20,
        (Error::Refused { reason: Reason::Outage, .. }, Mode::FirstContact) => 5,
        (_, Mode::FirstContact) => 0,
        // The credentials were good before, and may be in the middle of a rotation.
        (Error::Refused { code: 401, .. }, _) => 10,
        _ if !error.is_transient() => 0,
        (Error::Refused { reason: Reason::Outage, .. }, _) => 30,
        (Error::Refused { code: 409 | 429, .. }, _) => 300,
        // `absence` finds out what a 404 means, and only a new list gets past a 410.
        (Error::Refused { code: 404 | 410, .. }, _) => 0,
        (Error::Refused { .. }, Mode::Survey) => 0,
        (Error::Refused { .. }, Mode::DryRun) => 10,
        // A webhook or a control plane may still be starting.
        (Error::Refused { .. }, Mode::Usual) => 60,
        _ => 20,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_depends_on_the_fault_and_on_the_purpose() {
        for (code, message, reason, mode, seconds) in [
            (500, "failed calling webhook", Reason::Other, Mode::Usual, 60),
            (500, "conversion webhook failed", Reason::Other, Mode::Survey, 0),
            (500, "failed to create typed patch object", Reason::Other, Mode::Usual, 0),
            (502, "", Reason::Outage, Mode::Survey, 30),
            (429, "", Reason::Other, Mode::Usual, 300),
            (403, "", Reason::Other, Mode::Usual, 0),
            (409, "", Reason::Other, Mode::Usual, 0),
            (401, "", Reason::Other, Mode::FirstContact, 0),
        ] {
            let (action, message) = (String::new(), message.to_owned());
            let error = Error::Refused { action, code, message, reason, retry_after: Duration::ZERO };
            assert_eq!(patience(&error, mode).as_secs(), seconds, "{error:?}");
        }
    }
}
