//! A real controller in a stand-in's place: a local process on loopback, with its pod's own token.

use std::{
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use super::World;
use crate::{
    Api,
    process::{Folder, Process, free_port},
    text,
};

pub(super) fn start(binary: &Path, api: &Api, world: &Arc<World>, pod: &Value, is_alive: &Arc<AtomicBool>) {
    let folder = Folder::temporary();
    let mut command = Command::new(binary);
    command
        .env_clear()
        .env("KUBECONFIG", folder.write("kubeconfig", api.kubeconfig()))
        .env("TMPDIR", &*folder)
        .env("HOME", &*folder);
    command.env("RUNTIME_NAMESPACE", text(&pod["metadata"]["namespace"]));
    // The pod's own arguments, and then, since the last one wins, loopback for every address.
    command.args(pod["spec"]["containers"][0]["args"].as_array().unwrap().iter().map(text));
    command.args(["--events-addr=", "--enable-leader-election=false", "--metrics-addr=0", "--health-addr=127.0.0.1:0"]);
    if binary.ends_with("source-controller") || binary.ends_with("source-watcher") {
        // As behind its Service, a new pod serves the artifacts at the address of the old one.
        let mut ports = world.storage_ports.lock().unwrap();
        let port =
            ports.entry((text(&pod["metadata"]["namespace"]).to_owned(), binary.to_owned())).or_insert_with(free_port);
        let address = format!("127.0.0.1:{port}");
        command.args(["--storage-addr", &address, "--storage-adv-addr", &address]).arg("--storage-path").arg(&*folder);
    }
    let mut process = Process::start(&mut command, &folder.join("log"));
    let (world, is_alive) = (world.clone(), is_alive.clone());
    thread::spawn(move || {
        while is_alive.load(Ordering::SeqCst) && !world.has_ended.load(Ordering::Relaxed) {
            assert!(process.status().is_none(), "a real controller ended:\n{}", folder.read("log"));
            thread::sleep(Duration::from_millis(20));
        }
    });
}
