//! Stand-ins for what needs container images: a kubelet, and Flux's controllers.

mod charts;
mod controllers;
mod deployer;
mod kubelet;
mod real;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::{Api, git_host::Repository};

/// How the stand-ins behave, and what they have done.
#[derive(Default)]
pub struct World {
    /// How long a deleted pod runs on. `Duration::MAX` is a dead node.
    stop_delay: Mutex<Duration>,
    /// What a Kustomization's path, or a HelmRelease's chart, holds, where its source is not `hosted`.
    repository: Mutex<HashMap<String, Vec<Value>>>,
    /// A source with this repository's URL is really fetched, a revision at a time.
    hosted: Mutex<Option<Arc<Repository>>>,
    journal: Mutex<Vec<String>>,
    without_controllers: AtomicBool,
    lacks_network: AtomicBool,
    /// A folder with real controllers to run in place of the stand-ins.
    real_controllers: Mutex<Option<PathBuf>>,
    /// A real controller serves its artifacts on this port, by its namespace and its binary.
    storage_ports: Mutex<HashMap<(String, PathBuf), u16>>,
    has_ended: AtomicBool,
}

impl World {
    pub(crate) fn start(api: Api) -> Arc<Self> {
        let world = Arc::new(Self::default());
        let shared = world.clone();
        thread::spawn(move || kubelet::run(&api, &shared));
        world
    }

    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    pub fn pods_stop_after(&self, delay: Duration) {
        *self.stop_delay.lock().unwrap() = delay;
    }

    /// From now on pods only report ready.
    pub fn run_no_controllers(&self) {
        self.without_controllers.store(true, Ordering::Relaxed);
    }

    /// From now on the binaries in `FLUX_CONTROLLERS` run, as local processes, for as long as their pods do.
    pub fn run_real_controllers(&self) {
        *self.real_controllers.lock().unwrap() = Some(crate::tools::real_controllers().expect("the test needs them"));
    }

    pub(crate) fn wait_for_a_network(&self) {
        self.lacks_network.store(true, Ordering::Relaxed);
    }

    pub fn fetch_from(&self, repository: &Arc<Repository>) {
        *self.hosted.lock().unwrap() = Some(repository.clone());
    }

    /// Puts all back as it was at the start, for the next user of the cluster.
    pub(crate) fn reset(&self) {
        self.pods_stop_after(Duration::ZERO);
        self.repository.lock().unwrap().clear();
        self.journal.lock().unwrap().clear();
        *self.hosted.lock().unwrap() = None;
        *self.real_controllers.lock().unwrap() = None;
    }

    pub fn commit(&self, path: &str, objects: Vec<Value>) {
        self.repository.lock().unwrap().insert(path.to_owned(), objects);
    }

    /// Lines such as `pruned Deployment/shop/web`, oldest first.
    pub fn journal(&self) -> Vec<String> {
        self.journal.lock().unwrap().clone()
    }

    fn note(&self, line: String) {
        self.journal.lock().unwrap().push(line);
    }

    /// A failed watch is tried again, as a real controller would, since the API server may be restarting.
    fn keep_watching(&self, api: &Api, kind: &str, is_alive: &dyn Fn() -> bool, mut each: impl FnMut(Value, bool)) {
        let mut failures = 0;
        while is_alive() && !self.has_ended.load(Ordering::Relaxed) {
            failures = if api.watch(kind, &mut each).is_ok() { 0 } else { failures + 1 };
            thread::sleep(Duration::from_millis(200 * (failures * failures).min(15)));
        }
    }
}
