//! What is measured. Each work runs on an arena of its own.

use std::{thread, time::Instant};

use acceptance::{
    Workspace,
    fixtures::{FLUX, config_map, flux_object, kustomization, object, source_of},
    tools,
};
use serde_json::{Value, json};

use crate::{
    Contender,
    arena::{Arena, Sample, in_parallel, run, until, usage_of},
};

pub const GATED: usize = 1_000;
pub const FLEET: usize = 20;
const OBJECTS_IN_AN_INVENTORY: usize = 30;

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
        let usage = if who == Contender::FluxCli {
            arena.flux(&["install"])
        } else {
            run(&workspace, &["apply", "-auto-approve"])
        };
        until(|| available() == 4);
        usage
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
        let usage = match who {
            Contender::FluxCli => arena.flux(&["uninstall", "--silent", "--keep-namespace", "--timeout=30m"]),
            _ => run(&workspace, &["destroy", "-auto-approve"]),
        };
        crds.iter().for_each(|crd| until(|| !api.has(crd)));
        usage
    })
}

pub fn destroy_documents(arena: &Arena, documents: usize) -> Sample {
    let workspace = arena.ours();
    let all: Vec<_> =
        (0..documents).map(|number| config_map("default", &format!("map-{number}")).to_string()).collect();
    workspace.folder.write("all.yaml", all.join("\n---\n"));
    arena.prepare(workspace.release("manifests = [file(\"all.yaml\")]"));
    arena.measure(|| run(&workspace, &["destroy", "-auto-approve"]))
}

/// Each Secret has 5 kB of its own.
pub fn create_with_secrets(arena: &Arena, secrets: usize) -> Sample {
    let (workspace, mut random) = (arena.ours(), fastrand::Rng::with_seed(0));
    let mut secret = || json!({ "data": { "value": (0..5000).map(|_| random.alphanumeric()).collect::<String>() } });
    let all: Value = (0..secrets).map(|number| (format!("secret-{number}"), secret())).collect();
    workspace.folder.write("secrets.json", all.to_string());
    workspace.release("secrets_wo = jsondecode(file(\"secrets.json\"))");
    arena.measure(|| run(&workspace, &["apply", "-auto-approve"]))
}

/// Flux prunes, so the time is mostly that of its controllers or their stand-ins. The CLI only deletes the root.
pub fn drain(arena: &Arena, who: Contender, objects: usize) -> Sample {
    if tools::real_controllers().is_some() {
        arena.cluster.world.run_real_controllers();
    }
    let (api, repository) = (&arena.cluster.api, &arena.git.repository);
    let names: Vec<_> = (0..objects.div_ceil(OBJECTS_IN_AN_INVENTORY)).map(|number| format!("k{number}")).collect();
    let maps = |name: &String| {
        (0..OBJECTS_IN_AN_INVENTORY).map(|number| config_map("default", &format!("{name}-{number}"))).collect()
    };
    let mut files: Vec<(String, Vec<Value>)> =
        names.iter().map(|name| (format!("{name}/all.yaml"), maps(name))).collect();
    files.push((
        "root/all.yaml".into(),
        names.iter().map(|name| kustomization("flux-system", name, json!({}))).collect(),
    ));
    repository
        .commit("main", &files.iter().map(|(path, objects)| (path.as_str(), objects.clone())).collect::<Vec<_>>());
    arena.cluster.world.fetch_from(repository);
    let workspace = arena.ours_with_controllers();
    let sync = json!({ "url": repository.url, "path": "root", "interval": "1h" });
    arena.prepare(
        workspace.release(&format!("sync = {sync}\non_destroy = \"drain\"\ntimeouts = {{ create = \"20m\" }}")),
    );
    for name in &names {
        until(|| api.object(&format!("Kustomization/flux-system/{name}"))["status"]["inventory"].is_object());
    }
    let sample = arena.measure(|| {
        if who == Contender::Provider {
            return run(&workspace, &["destroy", "-auto-approve"]);
        }
        let usage = arena.flux(&["delete", "kustomization", "flux-system", "--silent"]);
        names.iter().for_each(|name| until(|| !api.has(&format!("Kustomization/flux-system/{name}"))));
        usage
    });
    assert!(!api.has("ConfigMap/default/k0-0"));
    sample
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
        let (usage, last) = thread::scope(|scope| {
            let flux = scope.spawn(|| {
                (1..GATED).for_each(|number| reach(&format!("k{number}"), "2222222", workloads()));
                Instant::now()
            });
            (usage_of(&mut running.process, true), flux.join().unwrap())
        });
        seconds = last.elapsed().as_secs_f64();
        running.finish().succeeds();
        usage
    });
    Sample { seconds, ..sample }
}
