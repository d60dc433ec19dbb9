//! What is measured. Each work runs on an arena of its own.

use std::{thread, time::Instant};

use acceptance::{
    Workspace,
    fixtures::{FLUX, flux_object, kustomization, object, source_of},
    tools,
};
use serde_json::{Value, json};

use crate::{
    Contender,
    arena::{Arena, Sample, in_parallel, peak_of, run, until},
};

pub const GATED: usize = 1_000;
pub const FLEET: usize = 20;

/// The Flux CLI has no workspace, and removes what ours has installed.
fn workspace(arena: &Arena, who: Contender) -> Workspace {
    if who == Contender::Official { arena.official() } else { arena.ours() }
}

pub fn install(arena: &Arena, who: Contender) -> Sample {
    let workspace = workspace(arena, who);
    let available = || {
        arena.cluster.api.list("Deployment", FLUX).iter().filter(|it| it["status"]["availableReplicas"] == 1).count()
    };
    arena.measure(|| {
        let peak = if who == Contender::FluxCli {
            arena.flux(&["install"])
        } else {
            run(&workspace, &["apply", "-auto-approve"])
        };
        until(|| available() == 4);
        peak
    })
}

pub fn destroy(arena: &Arena, who: Contender, objects: usize) -> Sample {
    let (workspace, api) = (workspace(arena, who), &arena.cluster.api);
    arena.prepare(&workspace);
    // The stand-ins would take the cores from the contender.
    arena.cluster.world.run_no_controllers();
    if who == Contender::Official {
        let old = arena.cluster.controller_pods();
        old.iter().for_each(|pod| api.delete(pod));
        until(|| old.iter().all(|pod| !api.has(pod)));
    }
    in_parallel(objects, |number| {
        let mut object = flux_object("Kustomization", "default", &format!("k{number}"));
        object["apiVersion"] = "kustomize.toolkit.fluxcd.io/v1".into();
        object["metadata"]["finalizers"] = json!(["finalizers.fluxcd.io"]);
        api.apply(&object);
    });
    let crds = api.keys("CustomResourceDefinition", FLUX);
    arena.measure(|| {
        let peak = match who {
            Contender::FluxCli => arena.flux(&["uninstall", "--silent", "--keep-namespace", "--timeout=30m"]),
            _ => run(&workspace, &["destroy", "-auto-approve"]),
        };
        crds.iter().for_each(|crd| until(|| !api.has(crd)));
        peak
    })
}

pub fn plan(arena: &Arena, who: Contender, runs: usize) -> Vec<Sample> {
    plan_again(arena, &workspace(arena, who), runs)
}

/// Each installation has its own entry in `clusters`, and so its own connection, as it would on a cluster of its own.
pub fn plan_fleet(arena: &Arena, runs: usize) -> Vec<Sample> {
    let workspace = arena.ours();
    let clusters: Value =
        (0..FLEET).map(|number| (format!("c{number}"), json!({ "config_path": arena.far }))).collect();
    workspace.set_provider(&format!("clusters = {clusters}"));
    let each = "cluster = \"c${count.index}\"\nnamespace = \"flux-${count.index}\"\nwatch_all_namespaces = false";
    workspace.write(&format!(
        "resource \"flux_bootstrap\" \"this\" {{\ncount = {FLEET}\n{each}\nwait = \"none\"\nmanifests_source = {:?}\n}}",
        tools::releases()
    ));
    plan_again(arena, &workspace, runs)
}

fn plan_again(arena: &Arena, workspace: &Workspace, runs: usize) -> Vec<Sample> {
    arena.prepare(workspace);
    until(|| arena.cluster.api.list("Deployment", FLUX).iter().all(|it| it["status"]["availableReplicas"] == 1));
    (0..runs).map(|_| arena.measure(|| run(workspace, &["plan", "-detailed-exitcode"]))).collect()
}

/// The children reach the commit one by one while the gate watches. The time is from the last of them to the CLI's end.
pub fn gate(arena: &Arena) -> Sample {
    arena.prepare(&arena.ours());
    let api = &arena.cluster.api;
    let ready = json!({ "type": "Ready", "status": "True", "reason": "Done", "message": "done", "lastTransitionTime": "2026-01-01T00:00:00Z" });
    let reach = |name: &str, commit: &str, entries: Vec<serde_json::Value>| {
        let status = json!({
            "observedGeneration": 1, "conditions": [ready], "lastAppliedRevision": format!("main@sha1:{commit}"), "inventory": { "entries": entries },
        });
        api.set_status(&format!("Kustomization/default/{name}"), status);
    };
    let spec = json!({ "url": "https://git.example/fleet", "interval": "1h" });
    let source = source_of(&kustomization("default", "k0", json!({})));
    api.apply(&object(&source, json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": spec })));
    let artifact = json!({
        "revision": "main@sha1:2222222", "digest": "sha256:0", "url": "http://source/a", "path": "a", "lastUpdateTime": "2026-01-01T00:00:00Z",
    });
    api.set_status(&source, json!({ "observedGeneration": 1, "conditions": [ready], "artifact": artifact }));
    let workloads =
        || (0..20).map(|number| json!({ "id": format!("default_web-{number}_apps_Deployment"), "v": "v1" })).collect();
    in_parallel(GATED, |number| {
        api.apply(&kustomization("default", &format!("k{number}"), json!({})));
        reach(&format!("k{number}"), "1111111", workloads());
    });
    let child =
        |number| json!({ "id": format!("default_k{number}_kustomize.toolkit.fluxcd.io_Kustomization"), "v": "v1" });
    reach("k0", "2222222", (1..GATED).map(child).collect());

    let workspace = Workspace::with_provider("tofu", &format!("kubernetes = {{ config_path = {:?} }}", arena.far));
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
