//! A stand-in for a cloud and for the operators that order from it, with a referee that keeps its bill. The same code
//! runs against a real control plane and against the planner's model of one.

mod bill;
pub mod layout;
mod operators;
pub mod parts;
mod real;

use std::{collections::BTreeMap, time::Duration};

pub use real::RunningCloud;
use serde_json::Value;

use crate::key_of;

/// They are listed in this order. So where one is missing and a later one is there, that has really been so at once.
const KINDS: [&str; 19] = [
    "DaemonSet",
    "Node",
    "Deployment",
    "ValidatingWebhookConfiguration",
    "Pod",
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Secret",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Service",
    "Database",
    "Gateway",
    "Package",
    "Queue",
    "NodePool",
    "NodeClaim",
];

/// What the operators need of a cluster. A write that fails is tried again at the next tick.
pub trait Plane {
    fn list(&self, kind: &str) -> Vec<Value>;
    fn create(&mut self, object: &Value);
    /// Says whether it has succeeded.
    fn set_finalizers(&mut self, object: &Value, finalizers: &[&str]) -> bool;
    fn set_status(&mut self, object: &Value, status: Value);
    fn delete(&mut self, object: &Value);
}

/// These are a cluster's objects at one tick, by their keys.
type Snapshot = BTreeMap<String, Value>;

pub struct Cloud {
    /// An operator has to work for this long, without a break, to release anything.
    time_to_release: Duration,
    /// The cloud charges for each of these objects, from when its operator takes it up until that releases it.
    bill: BTreeMap<String, Value>,
    /// An operator has been releasing each of these since then.
    releasing: BTreeMap<String, Duration>,
    /// These have ever been seen, by their keys.
    seen: Snapshot,
    faults: Vec<String>,
}

impl Cloud {
    pub fn new(time_to_release: Duration) -> Self {
        let (bill, releasing, seen, faults) = Default::default();
        Self { time_to_release, bill, releasing, seen, faults }
    }

    /// Lets each operator act once, and says whether any had something to do.
    pub fn tick(&mut self, plane: &mut dyn Plane, now: Duration) -> bool {
        let snapshot = snapshot(plane);
        self.watch(&snapshot);
        self.operate(plane, &snapshot, now)
    }

    pub fn billed(&self) -> Vec<String> {
        self.bill.keys().cloned().collect()
    }
}

fn snapshot(plane: &dyn Plane) -> Snapshot {
    KINDS.iter().flat_map(|kind| plane.list(kind)).map(|object| (key_of(&object), object)).collect()
}
