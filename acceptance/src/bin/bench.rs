//! Us, the Flux CLI and a bare client, in turn, each on a fresh cluster. Linux only.
//!
//! `bench [RUNS] [WORK...]`, where a work is `install`, `plan`, `gate`, or a number of finalized objects to destroy.

use std::{
    env, fs, thread,
    time::{Duration, Instant},
};

use acceptance::{
    Cluster, Workspace,
    fixtures::{FLUX, flux_object, kustomization},
    process::Process,
    tools,
};
use serde_json::json;

/// The floor's concurrency.
const THREADS: usize = 16;
/// The CLI's own client-side limit makes more than this take many minutes.
const MOST_FOR_THE_CLI: usize = 5_000;
const GATED: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Contender {
    Provider,
    FluxCli,
    Floor,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    seconds: f64,
    megabytes: f64,
    requests: f64,
}

fn main() {
    let mut arguments = env::args().skip(1);
    let runs: usize = arguments.next().map_or(3, |runs| runs.parse().expect("RUNS is a number"));
    let works: Vec<_> = arguments.collect();
    let usual = ["install", "plan", "gate", "500", "5000", "50000"].map(String::from);
    println!("| Work | Who | Seconds | Times ours | Peak MB | Requests |\n|---|---|---|---|---|---|");
    for work in if works.is_empty() { &usual[..] } else { &works } {
        if work == "plan" {
            plan(runs);
            continue;
        }
        if work == "gate" {
            let samples: Vec<_> = (0..runs).map(|_| gate()).collect();
            print(&format!("Gate, {GATED} Kustomizations"), &[("Provider".into(), median(samples.into_iter()))]);
            continue;
        }
        let objects =
            (work != "install").then(|| work.parse::<usize>().expect("a work is install, plan, gate or a number"));
        let mut all = vec![Contender::Provider, Contender::FluxCli, Contender::Floor];
        all.retain(|who| *who != Contender::FluxCli || objects <= Some(MOST_FOR_THE_CLI));
        let once = |who: &Contender| objects.map_or_else(|| install(*who), |objects| destroy(*who, objects));
        let rounds: Vec<Vec<_>> = (0..runs).map(|_| all.iter().map(once).collect()).collect();
        let medians = all
            .iter()
            .enumerate()
            .map(|(index, who)| (format!("{who:?}"), median(rounds.iter().map(|round| round[index]))));
        print(
            &objects.map_or("Install".into(), |objects| format!("Destroy, {objects} objects")),
            &medians.collect::<Vec<_>>(),
        );
    }
}

fn print(work: &str, rows: &[(String, Sample)]) {
    for (who, Sample { seconds, megabytes, requests }) in rows {
        let memory = if *megabytes > 0.0 { format!("{megabytes:.0}") } else { String::new() };
        println!("| {work} | {who} | {seconds:.2} | {:.2} | {memory} | {requests:.0} |", seconds / rows[0].1.seconds);
    }
}

fn median(samples: impl Iterator<Item = Sample> + Clone) -> Sample {
    let of = |pick: fn(Sample) -> f64| {
        let mut values: Vec<_> = samples.clone().map(pick).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Sample { seconds: of(|it| it.seconds), megabytes: of(|it| it.megabytes), requests: of(|it| it.requests) }
}

/// A cluster on which the contender is an administrator who is subject to flow control, and alone in its class.
struct Arena {
    cluster: Cluster,
    workspace: Workspace,
    kubeconfig: String,
}

impl Arena {
    fn new() -> Self {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        cluster.run(
            "kubectl",
            &["create", "clusterrolebinding", "contender", "--clusterrole=cluster-admin", "--user=limited"],
        );
        let kubeconfig = cluster.folder.write("contender", cluster.api.with_token(&cluster.limited_token).kubeconfig());
        let workspace = Workspace::with_provider("tofu", &format!("kubernetes = {{ config_path = {kubeconfig:?} }}"));
        workspace.release("");
        Self { cluster, workspace, kubeconfig }
    }

    /// Until `work` returns. It gives the peak memory.
    fn measure(&self, work: impl FnOnce() -> f64) -> Sample {
        let requests = || {
            let metrics = self.cluster.run("kubectl", &["get", "--raw", "/metrics"]);
            let line = metrics.lines().find(|line| {
                line.starts_with("apiserver_flowcontrol_dispatched_requests_total{flow_schema=\"global-default\"")
            });
            line.map_or(0.0, |line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        };
        let (before, started) = (requests(), Instant::now());
        let megabytes = work();
        Sample { seconds: started.elapsed().as_secs_f64(), megabytes, requests: requests() - before }
    }

    fn tofu(&self, arguments: &[&str]) -> f64 {
        let mut running = self.workspace.start(arguments);
        let peak = peak_of(&mut running.process, true);
        running.finish().succeeds();
        peak
    }

    fn program(&self, name: &str, arguments: &[&str]) -> f64 {
        let mut command = tools::command(name);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", &*self.cluster.folder).args(arguments);
        let mut process = Process::start(&mut command, &self.cluster.folder.join("contender.log"));
        let peak = peak_of(&mut process, false);
        assert!(process.status().unwrap().success(), "{}", self.cluster.folder.read("contender.log"));
        peak
    }

    fn fill(&self, objects: usize) {
        let api = &self.cluster.api;
        in_parallel(objects, |number| {
            let mut object = flux_object("Kustomization", "default", &format!("k{number}"));
            (object["apiVersion"], object["metadata"]["finalizers"]) =
                ("kustomize.toolkit.fluxcd.io/v1".into(), json!(["finalizers.fluxcd.io"]));
            api.apply(&object);
        });
    }
}

fn install(who: Contender) -> Sample {
    let arena = Arena::new();
    let export = arena.cluster.folder.write("export.yaml", arena.cluster.run("flux", &["install", "--export"]));
    arena.measure(|| {
        let peak = match who {
            Contender::Provider => arena.tofu(&["apply", "-auto-approve"]),
            Contender::FluxCli => arena.program("flux", &["install"]),
            Contender::Floor => arena.program("kubectl", &["apply", "--server-side", "-f", &export]),
        };
        until(|| {
            arena
                .cluster
                .api
                .list("Deployment", FLUX)
                .iter()
                .filter(|it| it["status"]["availableReplicas"] == 1)
                .count()
                == 4
        });
        peak
    })
}

fn destroy(who: Contender, objects: usize) -> Sample {
    let arena = Arena::new();
    arena.workspace.apply();
    arena.fill(objects);
    let (api, crds) = (
        arena.cluster.api.with_token(&arena.cluster.limited_token),
        arena.cluster.api.keys("CustomResourceDefinition", FLUX),
    );
    arena.measure(|| {
        let peak = match who {
            Contender::Provider => arena.tofu(&["destroy", "-auto-approve"]),
            Contender::FluxCli => {
                arena.program("flux", &["uninstall", "--silent", "--keep-namespace", "--timeout=30m"])
            }
            Contender::Floor => {
                in_parallel(objects, |number| {
                    drop(api.patch(
                        &format!("Kustomization/default/k{number}"),
                        json!({ "metadata": { "finalizers": null } }),
                    ))
                });
                in_parallel(crds.len(), |number| api.delete(&crds[number]));
                0.0
            }
        };
        crds.iter().for_each(|crd| until(|| !arena.cluster.api.has(crd)));
        peak
    })
}

fn plan(runs: usize) {
    let (arena, bare) = (Arena::new(), Workspace::empty("tofu"));
    bare.write("resource \"terraform_data\" \"this\" {}").apply();
    arena.workspace.apply();
    let ours = || {
        median(
            (0..runs)
                .map(|_| arena.measure(|| arena.tofu(&["plan", "-detailed-exitcode"])))
                .collect::<Vec<_>>()
                .into_iter(),
        )
    };
    let without_provider = |_| arena.measure(|| bare.plan().succeeds().code.map_or(0.0, f64::from));
    let mut rows = vec![
        ("Provider".to_owned(), ours()),
        ("Bare tofu plan".into(), median((0..runs).map(without_provider).collect::<Vec<_>>().into_iter())),
    ];
    arena.fill(2000);
    rows.push(("Provider, 2000 objects".into(), ours()));
    print("Plan with no changes", &rows);
}

/// The children reach the commit one by one while the gate watches. The time is from the last of them to the CLI's end.
fn gate() -> Sample {
    let arena = Arena::new();
    arena.workspace.apply();
    let api = &arena.cluster.api;
    let reach = |name: &str, commit: &str, entries: Vec<serde_json::Value>| {
        let ready = json!({ "type": "Ready", "status": "True", "reason": "Done", "message": "done", "lastTransitionTime": "2026-01-01T00:00:00Z" });
        let status = json!({
            "observedGeneration": 1, "conditions": [ready], "lastAppliedRevision": format!("main@sha1:{commit}"), "inventory": { "entries": entries },
        });
        api.set_status(&format!("Kustomization/default/{name}"), status);
    };
    let workloads =
        || (0..20).map(|number| json!({ "id": format!("default_web-{number}_apps_Deployment"), "v": "v1" })).collect();
    in_parallel(GATED, |number| {
        api.apply(&kustomization("default", &format!("k{number}"), json!({})));
        reach(&format!("k{number}"), "1111111", workloads());
    });
    let child =
        |number| json!({ "id": format!("default_k{number}_kustomize.toolkit.fluxcd.io_Kustomization"), "v": "v1" });
    reach("k0", "2222222", (1..GATED).map(child).collect());

    let workspace =
        Workspace::with_provider("tofu", &format!("kubernetes = {{ config_path = {:?} }}", arena.kubeconfig));
    let root = json!({ "api_version": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "namespace": "default", "name": "k0" });
    workspace.write(&format!(
        "resource \"flux_wait\" \"this\" {{\nobject = {root}\nrevision = \"2222222\"\ndescendants = true\n}}"
    ));
    let mut seconds = 0.0;
    let sample = arena.measure(|| {
        let mut running = workspace.start(&["apply", "-auto-approve"]);
        until(|| running.printed().contains("Creating..."));
        let (peak, last) = thread::scope(|scope| {
            let flux = scope.spawn(|| {
                (1..GATED).for_each(|number| reach(&format!("k{number}"), "2222222", workloads()));
                Instant::now()
            });
            (peak_of(&mut running.process, true), flux.join().unwrap())
        });
        seconds = last.elapsed().as_secs_f64();
        running.finish().succeeds();
        peak
    });
    Sample { seconds, ..sample }
}

/// Waits for the process, and gives the most megabytes that it, or else any one of its children, ever held.
fn peak_of(process: &mut Process, of_children: bool) -> f64 {
    let (id, mut peak) = (process.id(), 0.0_f64);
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
                .filter(|_| !status.starts_with("Name:\ttofu"))
                .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            peak = peak.max(kilobytes.unwrap_or(0.0) / 1024.0);
        }
        thread::sleep(Duration::from_millis(15));
    }
    peak
}

fn until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_mins(20), "the cluster never got there");
        thread::sleep(Duration::from_millis(20).max(started.elapsed() / 50));
    }
}

fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        (0..THREADS).for_each(|first| drop(scope.spawn(move || (first..count).step_by(THREADS).for_each(work))))
    });
}
