//! A real control plane on loopback, the real CLIs, and stand-ins for what cannot run here: a kubelet, and Flux's
//! controllers. It shares no code with the provider, and reports a fault by panicking.

mod api;
mod cli;
pub mod cloud;
mod cluster;
pub mod fixtures;
pub mod forge;
pub mod git_host;
pub mod git_server;
pub mod history;
mod lighter;
pub mod process;
pub mod proxy;
pub mod referee;
pub mod stand_in;
pub mod tls_server;
pub mod tools;
pub mod tunnel;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use api::{Api, is_terminating, items, key_of, text};
pub use cli::{Outcome, Running, Workspace};
pub use cluster::Cluster;

pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(holds_by(Instant::now() + PATIENCE, holds), "gave up waiting until {what}");
}

pub fn holds_by(deadline: Instant, mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        // On a busy machine, looking often would only make the wait longer.
        thread::sleep((started.elapsed() / 3).clamp(Duration::from_millis(50), Duration::from_millis(250)));
    }
    true
}

#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(seconds) {
        assert!(holds(), "it did not stay true that {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// Gives a resource instance's private state, which may be in gzip.
pub fn private_state(instance: &serde_json::Value) -> String {
    use base64::Engine;
    let bytes = base64::engine::general_purpose::STANDARD.decode(text(&instance["private"])).unwrap();
    let unzipped = std::io::read_to_string(flate2::read::GzDecoder::new(bytes.as_slice()));
    unzipped.unwrap_or_else(|_| String::from_utf8(bytes).unwrap())
}

/// The content of every file in a zip, such as a saved plan.
pub fn unzipped(path: &std::path::Path) -> String {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
    let mut all = Vec::new();
    for index in 0..archive.len() {
        std::io::copy(&mut archive.by_index(index).unwrap(), &mut all).unwrap();
    }
    String::from_utf8_lossy(&all).into_owned()
}
