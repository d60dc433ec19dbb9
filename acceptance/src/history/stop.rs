//! Cutting a run short at one of its writes, be that to the cluster or to Git.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::proxy::{Answer, Seen};

/// Flux's accounts, roles and the like are written side by side, and no step depends on which of them came first.
const SUPPORT: [&str; 6] =
    ["serviceaccounts", "clusterroles", "clusterrolebindings", "services", "networkpolicies", "resourcequotas"];
/// A write to one of these is unlike that to any other, unless it only removes a finalizer.
const SINGULAR: [&str; 4] = ["secrets", "kustomizations", "helmreleases", "gitrepositories"];

#[derive(Clone, Debug)]
pub struct Stop {
    /// Only the writes with this label count. Without one, all do but those to the Leases.
    pub among: Option<String>,
    /// This many of them pass first.
    pub after: usize,
    pub how: How,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum How {
    /// The write is never sent on. It and all later ones are refused, so the run fails.
    Refusal,
    /// The write is made and its reply is lost. The run gets Ctrl-C, and so can store state.
    LostReply,
    /// The write is made, and the CLI gets SIGKILL, and so stores nothing.
    Kill,
}

impl Stop {
    /// This lets every write pass, for a run that is only recorded.
    pub const NEVER: Self = Self { among: None, after: usize::MAX, how: How::Refusal };

    /// It stops the run at the first write with this label.
    pub fn at(label: &str, how: How) -> Self {
        Self { among: Some(label.into()), after: 0, how }
    }
}

pub(super) struct Gate {
    pub stop: Stop,
    has_stopped: Arc<AtomicBool>,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    labels: Vec<String>,
    /// This counts the writes of each class to each path.
    repeats: HashMap<(String, String), usize>,
    is_shut: bool,
}

impl Gate {
    pub(super) fn new(stop: Stop) -> Arc<Self> {
        Arc::new(Self { stop, has_stopped: Arc::default(), traffic: Mutex::default() })
    }

    pub(super) fn answer(&self, seen: &Seen) -> Answer {
        if !seen.is_write() {
            return Answer::Pass;
        }
        let mut traffic = self.traffic.lock().unwrap();
        if traffic.is_shut {
            return if self.stop.how == How::Refusal { Answer::Status(403) } else { Answer::Stall };
        }
        // How often a run renews its Leases depends on the machine.
        if seen.is("PATCH", "/leases/") {
            return Answer::Pass;
        }
        let path = seen.path.split('?').next().unwrap();
        let class = class_of(seen, path);
        let repeat = traffic.repeats.entry((class.clone(), path.to_owned())).and_modify(|it| *it += 1).or_insert(1);
        let label = format!("{class} #{repeat}");
        let counts =
            |label: &&String| self.stop.among.as_ref().map_or(!label.contains(" leases "), |among| among == *label);
        traffic.is_shut = counts(&&label) && traffic.labels.iter().filter(counts).count() == self.stop.after;
        traffic.labels.push(label);
        if !traffic.is_shut {
            return Answer::Pass;
        }
        if self.stop.how != How::Refusal {
            return Answer::Withhold(self.has_stopped.clone());
        }
        self.has_stopped.store(true, Ordering::SeqCst);
        Answer::Status(403)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::SeqCst)
    }

    /// Writes with one label are alike, and a sweep may sample them.
    pub(super) fn labels(&self) -> Vec<String> {
        self.traffic.lock().unwrap().labels.clone()
    }
}

fn class_of(seen: &Seen, path: &str) -> String {
    let mut parts = path.trim_end_matches("/status").rsplit('/');
    let (name, resource) = (parts.next().unwrap(), parts.next().unwrap());
    let verb = match seen.method.as_str() {
        "POST" => return format!("post {name}"),
        "DELETE" => "delete",
        _ if seen.path.contains("force=true") => "apply",
        _ if seen.body.contains("\"finalizers\"") => return "remove finalizer".into(),
        _ if seen.body.contains("\"managedFields\"") => return "patch field managers".into(),
        _ => "patch",
    };
    if SUPPORT.contains(&resource) {
        format!("{verb} support")
    } else if SINGULAR.contains(&resource) {
        format!("{verb} {resource}/{name}")
    } else {
        format!("{verb} {resource}")
    }
}
