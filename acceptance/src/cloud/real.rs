//! The stand-in cloud beside a real control plane.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use super::{Cloud, Plane};
use crate::{Api, Outcome, key_of};

const TICK: Duration = Duration::from_millis(400);

/// The operators act until this is dropped.
pub struct RunningCloud {
    api: Api,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    cloud: Cloud,
    is_busy: bool,
    has_ended: bool,
}

impl RunningCloud {
    pub fn start(api: &Api, time_to_release: Duration) -> Self {
        let shared =
            Arc::new(Mutex::new(Shared { cloud: Cloud::new(time_to_release), is_busy: true, has_ended: false }));
        let (mut plane, ours, started) = (api.clone(), shared.clone(), Instant::now());
        thread::spawn(move || {
            while let mut shared = ours.lock().unwrap()
                && !shared.has_ended
            {
                shared.is_busy = shared.cloud.tick(&mut plane, started.elapsed());
                drop(shared);
                thread::sleep(TICK);
            }
        });
        Self { api: api.clone(), shared }
    }

    pub fn billed(&self) -> Vec<String> {
        self.shared().cloud.billed()
    }

    pub fn is_busy(&self) -> bool {
        self.shared().is_busy
    }

    pub fn release_after(&self, time: Duration) {
        self.shared().cloud.time_to_release = time;
    }

    /// Fails on whatever the referee finds wrong with a destroy, which has both its plan and its end in `outcome`.
    #[track_caller]
    pub fn judge(&self, outcome: &Outcome, may_stay: impl Fn(&str) -> bool) {
        let said = |summary| outcome.warnings().find(|it| it.0 == summary).map_or("", |it| it.1);
        let (planned, reported) =
            (said("These will stay, and may cost money"), said("These are left, and may cost money"));
        let faults = self.shared().cloud.judge(&self.api, planned, reported, may_stay);
        assert!(faults.is_empty(), "{faults:#?}\n{}", outcome.text);
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }
}

impl Drop for RunningCloud {
    fn drop(&mut self) {
        if let Ok(mut shared) = self.shared.lock() {
            shared.has_ended = true;
        }
    }
}

impl Plane for Api {
    fn list(&self, kind: &str) -> Vec<Value> {
        Api::list(self, kind, "")
    }

    fn create(&mut self, object: &Value) {
        drop(self.try_apply(object, "operator"));
    }

    fn set_finalizers(&mut self, object: &Value, finalizers: &[&str]) -> bool {
        let metadata = json!({ "resourceVersion": object["metadata"]["resourceVersion"], "finalizers": finalizers });
        self.try_patch(&key_of(object), "", &json!({ "metadata": metadata })).is_ok()
    }

    fn set_status(&mut self, object: &Value, status: Value) {
        drop(self.try_patch(&key_of(object), "/status", &json!({ "status": status })));
    }

    fn delete(&mut self, object: &Value) {
        let options = json!({ "preconditions": { "uid": object["metadata"]["uid"] } });
        drop(self.on(Method::DELETE, &key_of(object), "", Some(("application/json", &options))));
    }
}
