//! A gate follows each descendant to its own source, through whatever is built on the way.

use acceptance::{
    Cluster, Outcome, Workspace, eventually,
    fixtures::{config_map, helm_release, kustomization, object},
    key_of, text, tools,
};
use serde_json::{Value, json};

use crate::{
    gate::{ROOT_OBJECT, wait},
    gitops::GitOps,
    sync::ROOT,
};

const GENERATOR: &str = "ArtifactGenerator/flux-system/cutter";
const EXTERNAL: &str = "ExternalArtifact/flux-system/team";

/// Awaits a commit from a state of its own.
fn gate(cluster: &Cluster, commit: &str, more: &str) -> Outcome {
    Workspace::on(cluster)
        .write(&wait(&format!("{ROOT_OBJECT}\nrevision = {commit:?}\ndescendants = true\n{more}")))
        .try_apply()
}

fn opens(gitops: &GitOps) {
    gate(&gitops.cluster, &gitops.head(), "reconcile = true\ntimeouts = { create = \"90s\" }").succeeds();
}

/// The root applies the commit first, so that the gate's time goes to what is below it.
fn stays_shut(gitops: &GitOps, causes: &[&str]) {
    eventually("the root has applied the commit", || {
        text(&gitops.cluster.api.object(ROOT)["status"]["lastAppliedRevision"]).ends_with(&gitops.head())
    });
    gate(&gitops.cluster, &gitops.head(), "timeouts = { create = \"5s\" }").fails(causes);
}

fn git_source(name: &str, url: &str, branch: &str) -> Value {
    let spec = json!({ "url": url, "ref": { "branch": branch }, "interval": "2s" });
    object(
        &format!("GitRepository/flux-system/{name}"),
        json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": spec }),
    )
}

fn a_commit_that_breaks_only_a_childs_source_holds_the_gate(gitops: GitOps) {
    let child =
        kustomization("flux-system", "team", json!({ "sourceRef": { "kind": "GitRepository", "name": "team" } }));
    let mut release = helm_release("flux-system", "web");
    release["spec"]["chart"]["spec"]["sourceRef"]["name"] = "charts".into();
    let commit = |team: &str, charts: &str| {
        let sources = [git_source("team", gitops.url(), team), git_source("charts", gitops.url(), charts)];
        gitops.commit("apps", [vec![child.clone(), release.clone()], sources.into()].concat());
    };
    gitops.commit("team", vec![config_map("default", "of-team")]);
    gitops.commit("web-chart", vec![config_map("default", "of-web")]);
    commit("main", "main");
    gitops.configure("").apply();
    opens(&gitops);

    commit("absent", "main");
    stays_shut(&gitops, &["Kustomization/flux-system/team: GitRepository/flux-system/team:", "absent"]);
    commit("main", "absent");
    stays_shut(&gitops, &["HelmRelease/flux-system/web:", "GitRepository/flux-system/charts:"]);
    commit("main", "main");
    opens(&gitops);
}

fn generator() -> Value {
    let sources = json!([{ "alias": "repo", "kind": "GitRepository", "name": "flux-system" }]);
    let artifacts = json!([{ "name": "team", "originRevision": "@repo", "copy": [{ "from": "@repo/team/**", "to": "@artifact/" }] }]);
    let spec = json!({ "sources": sources, "artifacts": artifacts });
    object(GENERATOR, json!({ "apiVersion": "source.extensions.fluxcd.io/v1beta1", "spec": spec }))
}

fn child_of_generator() -> Value {
    kustomization(
        "flux-system",
        "team",
        json!({ "path": "./", "sourceRef": { "kind": "ExternalArtifact", "name": "team" } }),
    )
}

fn set_ready(cluster: &Cluster, key: &str, mut status: Value) {
    let generation = cluster.api.object(key)["metadata"]["generation"].take();
    status["conditions"] = json!([{
        "type": "Ready", "status": "True", "reason": "Done", "message": "", "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]);
    if key != GENERATOR && key != EXTERNAL {
        status["observedGeneration"] = generation;
    }
    cluster.api.set_status(key, status);
}

fn artifact(revision: &str) -> Value {
    let digest = format!("sha256:{}", tools::sha256(revision));
    json!({ "revision": revision, "digest": digest, "url": "http://source/a", "path": "a", "lastUpdateTime": "2026-01-01T00:00:00Z" })
}

case! {
    fn a_childs_own_source_holds_the_gate() {
        a_commit_that_breaks_only_a_childs_source_holds_the_gate(GitOps::with_stand_ins());
    }

    #[needs(controllers)]
    fn a_childs_own_source_holds_the_gate_under_the_real_controllers() {
        a_commit_that_breaks_only_a_childs_source_holds_the_gate(GitOps::with_real_controllers());
    }

    fn a_gate_follows_a_generator_whose_statuses_are_written_by_hand() {
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        Workspace::on(&cluster).bootstrap("wait = \"none\"").apply();
        let source = key_of(&cluster.api.apply(&git_source("flux-system", "https://git.example/fleet", "main")));
        let child = key_of(&cluster.api.apply(&child_of_generator()));
        cluster.api.apply(&kustomization("flux-system", "flux-system", json!({})));
        cluster.api.apply(&generator());
        cluster.api.apply(&object(EXTERNAL, json!({ "spec": { "sourceRef": { "kind": "ArtifactGenerator", "name": "cutter" } } })));
        let fetch = |commit: &str| {
            set_ready(&cluster, &source, json!({ "artifact": artifact(commit) }));
            let entry = json!({ "id": "flux-system_team_kustomize.toolkit.fluxcd.io_Kustomization", "v": "v1" });
            set_ready(&cluster, ROOT, json!({ "lastAppliedRevision": commit, "inventory": { "entries": [entry] } }));
        };
        let cut = |commit: &str, content: &str| {
            set_ready(&cluster, EXTERNAL, json!({ "artifact": artifact(content) }));
            let seen = format!("repo=[digest={},revision={commit},url=http://source/a]", text(&artifact(commit)["digest"]));
            let output = json!({ "name": "team", "namespace": "flux-system", "filename": "a", "digest": artifact(content)["digest"] });
            set_ready(&cluster, GENERATOR, json!({ "observedSourcesDigest": format!("sha256:{}", tools::sha256(seen)), "inventory": [output] }));
        };
        let await_briefly = |commit: &str| gate(&cluster, commit, "timeouts = { create = \"3s\" }");
        cut("main@sha1:1", "latest@sha256:a");
        set_ready(&cluster, &child, json!({ "lastAppliedRevision": "latest@sha256:a" }));

        fetch("main@sha1:2");
        await_briefly("main@sha1:2").fails(&[&format!("{GENERATOR} has not cut {EXTERNAL}")]);
        // This commit has left the child's files as they were, so nothing wakes the child.
        cut("main@sha1:2", "latest@sha256:a");
        gate(&cluster, "main@sha1:2", "").succeeds();

        fetch("main@sha1:3");
        cut("main@sha1:3", "latest@sha256:b");
        await_briefly("main@sha1:3").fails(&["it is at latest@sha256:a, and not at latest@sha256:b"]);
        set_ready(&cluster, &child, json!({ "lastAppliedRevision": "latest@sha256:b" }));
        gate(&cluster, "main@sha1:3", "").succeeds();
    }

    #[needs(controllers, source_watcher)]
    fn a_gate_follows_the_real_source_watcher() {
        let gitops = GitOps::with_real_controllers();
        // With no origin in the artifact, only the generator's digest of its sources can open the gate.
        let mut cutter = generator();
        cutter["spec"]["artifacts"][0].as_object_mut().unwrap().remove("originRevision");
        gitops.commit("team", vec![config_map("default", "first")]);
        gitops.commit("apps", vec![cutter, child_of_generator()]);
        gitops.configure("").apply();
        opens(&gitops);
        gitops.commit("unrelated", vec![config_map("default", "unrelated")]);
        opens(&gitops);

        let watcher = "Deployment/flux-system/source-watcher";
        gitops.cluster.api.patch(watcher, json!({ "spec": { "replicas": 0 } }));
        eventually("its pod is gone", || gitops.cluster.controller_pods().len() == 6);
        gitops.commit("team", vec![config_map("default", "second")]);
        stays_shut(&gitops, &[&format!("{GENERATOR} has not cut {EXTERNAL}")]);
        gitops.cluster.api.patch(watcher, json!({ "spec": { "replicas": 1 } }));
        opens(&gitops);
        assert!(gitops.cluster.api.has("ConfigMap/default/second"));
    }
}
