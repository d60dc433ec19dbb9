//! What must hold of a release build.

use std::time::Duration;

use crate::{Work, arena::Sample};

/// Gives a line for each target that our sample misses.
pub fn missed(work: Work, round_trip: Duration, ours: Sample, cli: Option<Sample>) -> Vec<String> {
    let mut misses = Vec::new();
    let mut require = |holds: bool, target: &str| {
        if !holds {
            misses.push(format!("{} misses its target: {target}.", work.title()));
        }
    };
    let leads_by = |times: f64| cli.is_none_or(|cli| cli.seconds >= times * ours.seconds);
    match (work, round_trip.as_millis()) {
        (Work::Install, 80) => require(leads_by(5.0), "5 times as fast as the Flux CLI"),
        (Work::Destroy(500), 80) => require(leads_by(8.0), "8 times as fast as the Flux CLI"),
        (Work::Destroy(5000), 0) => require(leads_by(6.0), "6 times as fast as the Flux CLI"),
        (Work::Plan, _) => require(ours.kilobytes_read < 100.0, "under 100 kB read"),
        (Work::Documents(..=2000) | Work::Secrets(..=200), _) => {
            require(ours.usage.cpu_seconds < 2.0, "under 2 s of CPU")
        }
        (Work::Drain(15_000), 0) => {
            require(ours.usage.cpu_seconds < 15.0 && ours.usage.megabytes < 150.0, "under 15 s of CPU and 150 MB");
            require(leads_by(1.0 / 1.5), "at most 1.5 times as long as Flux alone");
        }
        _ => {}
    }
    if matches!(work, Work::Install | Work::Plan | Work::Destroy(..=50_000)) {
        require(ours.usage.megabytes < 40.0, "under 40 MB");
    }
    misses
}
