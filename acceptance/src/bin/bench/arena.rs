//! A fresh cluster for one contender, and the measuring of what it does there.

use std::{
    collections::HashMap,
    env, fs, thread,
    time::{Duration, Instant},
};

use acceptance::{Cluster, Workspace, git_host::GitHost, process::Process, tools};
use serde_json::json;

use crate::relay::Relay;

/// This many threads fill a cluster with objects.
const THREADS: usize = 16;

/// Linux counts processor time in these, on every architecture.
const TICKS_IN_A_SECOND: f64 = 100.0;

/// What a contender's own processes have used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub megabytes: f64,
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    pub usage: Usage,
    pub requests: f64,
    /// This is known only behind a relay.
    pub kilobytes_read: f64,
}

/// The contender is an administrator who is subject to flow control, and alone in its class.
pub struct Arena {
    pub cluster: Cluster,
    /// This leads to the cluster directly, for what is done before the measuring.
    pub near: String,
    /// This leads to it through the relay, if there is one.
    pub far: String,
    relay: Option<Relay>,
    pub git: GitHost,
}

impl Arena {
    pub fn new(round_trip: Duration) -> Self {
        let cluster = Cluster::start();
        cluster.run(
            "kubectl",
            &["create", "clusterrolebinding", "contender", "--clusterrole=cluster-admin", "--user=limited"],
        );
        let direct = cluster.api.with_token(&cluster.limited_token).kubeconfig();
        let server = cluster.api.server.trim_start_matches("https://");
        let relay = (!round_trip.is_zero()).then(|| Relay::to(server, round_trip));
        let relayed = direct.replace(server, relay.as_ref().map_or(server, |relay| &relay.address));
        let (near, far) = (cluster.folder.write("near", direct), cluster.folder.write("far", relayed));
        Self { cluster, near, far, relay, git: GitHost::start() }
    }

    /// Gives a workspace with a default `flux_bootstrap`, which reaches the cluster by [`Self::far`].
    pub fn ours(&self) -> Workspace {
        self.cluster.world.run_no_controllers();
        self.ours_with_controllers()
    }

    pub fn ours_with_controllers(&self) -> Workspace {
        let workspace = Workspace::with_provider("tofu", &format!("kubernetes = {{ config_path = {:?} }}", self.far));
        // The log has each request with its time, and so shows which of them wait on one another.
        if let Ok(path) = env::var("TF_LOG_PATH") {
            workspace.set_variable("TF_LOG_PATH", &path);
            workspace.set_variable("TF_LOG", "debug");
        }
        workspace.release("");
        workspace
    }

    /// The official provider cannot install without a repository and a sync, so the stand-ins run for it.
    pub fn official(&self) -> Workspace {
        self.git
            .repository
            .commit("main", &[("other/map.yaml", vec![acceptance::fixtures::config_map("default", "map")])]);
        self.cluster.world.fetch_from(&self.git.repository);
        let workspace = Workspace::empty("terraform");
        workspace.require_official_provider(&env::var("FLUX_OFFICIAL_PROVIDER").unwrap());
        let login = json!({ "username": "team", "password": "unused", "allow_insecure_http": true });
        let git = json!({ "url": self.git.repository.url, "http": login });
        workspace.set_provider(&format!("kubernetes = {{ config_path = {:?} }}\ngit = {git}", self.far));
        let body = "path = \"eu\"\nembedded_manifests = true\nkeep_namespace = true\ndelete_git_manifests = false";
        workspace
            .write(&format!("resource \"flux_bootstrap_git\" \"this\" {{\n{body}\n}}\n"))
            .run(&["init"])
            .succeeds();
        workspace
    }

    /// Applies without the relay, since that part is not measured.
    pub fn prepare(&self, workspace: &Workspace) {
        let settings = workspace.folder.read("provider.tf");
        workspace.folder.write("provider.tf", settings.replace(&self.far, &self.near));
        workspace.apply();
        workspace.folder.write("provider.tf", settings);
    }

    /// Measures until `work` returns.
    pub fn measure(&self, work: impl FnOnce() -> Usage) -> Sample {
        let kilobytes = || self.relay.as_ref().map_or(0, Relay::bytes_read) as f64 / 1000.0;
        let (requests, read, started) = (self.requests(), kilobytes(), Instant::now());
        let usage = work();
        let seconds = started.elapsed().as_secs_f64();
        Sample { seconds, usage, requests: self.requests() - requests, kilobytes_read: kilobytes() - read }
    }

    /// Runs the Flux CLI.
    pub fn flux(&self, arguments: &[&str]) -> Usage {
        let mut command = tools::command("flux");
        command.env("KUBECONFIG", &self.far).env("HOME", &*self.cluster.folder).args(arguments);
        let mut process = Process::start(&mut command, &self.cluster.folder.join("contender.log"));
        let usage = usage_of(&mut process, false);
        assert!(process.status().unwrap().success(), "{}", self.cluster.folder.read("contender.log"));
        usage
    }

    fn requests(&self) -> f64 {
        let metrics = self.cluster.run("kubectl", &["get", "--raw", "/metrics"]);
        let counter = "apiserver_flowcontrol_dispatched_requests_total{flow_schema=\"global-default\"";
        let line = metrics.lines().find(|line| line.starts_with(counter));
        line.map_or(0.0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }
}

/// Runs the workspace's CLI, and gives what its provider has used.
pub fn run(workspace: &Workspace, arguments: &[&str]) -> Usage {
    let mut running = workspace.start(arguments);
    let usage = usage_of(&mut running.process, true);
    running.finish().succeeds();
    usage
}

/// Waits for the process. Gives the most memory that it, or else any one of its children, ever held, and their time.
pub fn usage_of(process: &mut Process, of_children: bool) -> Usage {
    let (id, mut peak, mut ticks) = (process.id(), 0.0_f64, HashMap::new());
    while process.status().is_none() {
        let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        let children: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        for id in if of_children { children } else { id.to_string() }.split_whitespace() {
            let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
            // Between its fork and its exec, a child still has its parent's name and memory.
            let kilobytes = status
                .split("VmHWM:")
                .nth(1)
                .filter(|_| !status.starts_with("Name:\ttofu") && !status.starts_with("Name:\tterraform\n"))
                .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            peak = peak.max(kilobytes.unwrap_or(0.0) / 1024.0);
            if let Some((_, fields)) =
                fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default().rsplit_once(')')
            {
                let user_and_system = fields.split_whitespace().skip(11).take(2);
                ticks.insert(id.to_owned(), user_and_system.map(|field| field.parse::<f64>().unwrap()).sum::<f64>());
            }
        }
        thread::sleep(Duration::from_millis(15));
    }
    Usage { megabytes: peak, cpu_seconds: ticks.values().sum::<f64>() / TICKS_IN_A_SECOND }
}

pub fn until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_mins(20), "the cluster never got there");
        thread::sleep(Duration::from_millis(20).max(started.elapsed() / 50));
    }
}

pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        (0..THREADS).for_each(|first| drop(scope.spawn(move || (first..count).step_by(THREADS).for_each(work))))
    });
}
