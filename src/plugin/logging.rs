//! Log lines on stderr, in the JSON that the CLI folds into its own log under `TF_LOG`.

use std::{env, io::Write};

use log::{Level, LevelFilter, Log, Metadata, Record};

pub fn start() {
    let wanted = ["TF_LOG_PROVIDER_FLUX", "TF_LOG_PROVIDER", "TF_LOG"]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|level| !level.is_empty()));
    // As in the CLI, a value that is no level (such as JSON) means trace.
    log::set_max_level(wanted.map_or(LevelFilter::Error, |level| level.parse().unwrap_or(LevelFilter::Trace)));
    if log::set_logger(&Stderr).is_err() {
        log::warn!("logging was started twice");
    }
}

struct Stderr;

impl Log for Stderr {
    /// Only our own lines: a dependency might log a header or a key.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            // A closed stderr leaves nowhere to report to.
            drop(writeln!(std::io::stderr().lock(), "{}", line(record.level(), &record.args().to_string())));
        }
    }

    fn flush(&self) {}
}

fn line(level: Level, message: &str) -> String {
    serde_json::json!({
        "@level": level.as_str().to_lowercase(),
        "@message": crate::mask::masked(message),
        // The CLI demotes a line whose time has any other number of digits.
        "@timestamp": format!("{:.6}", jiff::Timestamp::now()),
    })
    .to_string()
}
