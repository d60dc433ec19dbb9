//! What a commit of `flux_bootstrap_git` would lose.

use acceptance::{
    Workspace, eventually,
    fixtures::{config_map, deployment, kustomization},
    git_host::{GitHost, Repository},
    proxy::{Answer, Flag},
    throughout,
};
use serde_json::{Value, json};

use crate::{git, gitops::GitOps, overrides::settings, sync::ROOT};

const SYNC: &str = "eu/flux-system/gotk-sync.yaml";
const COMPONENTS: &str = "eu/flux-system/gotk-components.yaml";
const KUSTOMIZATION: &str = "eu/flux-system/kustomization.yaml";
const TEAM: &str = "Kustomization/flux-system/team";
const WEB: &str = "Deployment/default/web";

fn configure<'a>(gitops: &'a GitOps, more: &str) -> &'a Workspace {
    gitops.workspace.set_provider(&git::provider(&gitops.cluster, &settings(&gitops.git)));
    gitops.workspace.write(&git::resource(&format!("path = \"eu\"\ninterval = \"2s\"\n{more}")))
}

fn objects_in(repository: &Repository, file: &str) -> Vec<Value> {
    repository.objects(&repository.head("main").unwrap(), file).unwrap_or_default()
}

fn edit(repository: &Repository, file: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut objects = objects_in(repository, file);
    change(&mut objects);
    repository.commit("main", &[(file, objects)]);
}

fn listing(more: &[&str]) -> Value {
    json!({ "resources": ([&["gotk-components.yaml", "gotk-sync.yaml"], more].concat()) })
}

fn overridden(kustomization: &Value) -> String {
    format!("kustomization_override = {:?}\n", kustomization.to_string())
}

fn what_was_appended_to_fluxs_files_is_not_pruned(gitops: GitOps) {
    let (repository, protected) = (&gitops.git.repository, "deletion_protection = true\n");
    gitops.commit("team", vec![deployment("default", "web")]);
    configure(&gitops, protected).apply();
    edit(repository, SYNC, |objects| objects.push(kustomization("flux-system", "team", json!({}))));
    gitops.wait_until_deployed(&[TEAM]);
    let (head, refusal) = (gitops.head(), ["This would have Flux prune workloads", &format!("gotk-sync.yaml: {TEAM}")]);

    gitops.workspace.try_apply().fails(&refusal);
    configure(&gitops, "log_level = \"debug\"").plan().fails(&refusal);
    gitops.workspace.lose_state();
    configure(&gitops, protected).try_apply().fails(&refusal);
    assert_eq!(gitops.head(), head);

    // This is the remedy.
    let mut objects = objects_in(repository, SYNC);
    repository.commit("main", &[("eu/team.yaml", vec![objects.pop().unwrap()]), (SYNC, objects)]);
    gitops.workspace.apply();
    throughout(3, "the workload stays", || gitops.keeps(WEB) && gitops.keeps(TEAM));
}

under_both! {
    #[needs(releases)]
    an_appended_kustomization_stays, an_appended_kustomization_stays_with_real_controllers: what_was_appended_to_fluxs_files_is_not_pruned;
}

case! {
    #[needs(releases)]
    fn no_edit_by_hand_is_dropped_in_silence() {
        let gitops = GitOps::with_stand_ins();
        let (repository, workspace) = (&gitops.git.repository, configure(&gitops, ""));
        workspace.apply();
        // The edits are only judged, so Flux must not act on them.
        gitops.cluster.api.patch(ROOT, json!({ "spec": { "suspend": true } }));
        let fresh = Workspace::with_provider("tofu", &format!("git = {}", settings(&gitops.git)));
        fresh.write(&workspace.folder.read("main.tf"));
        let (undone, lost) = ("This would undo settings that were made in Git", "Settings in Git will be lost");
        for (file, kind, field, value, summary) in [
            (SYNC, "Kustomization", "decryption", json!({ "provider": "sops" }), undone),
            (SYNC, "Kustomization", "prune", json!(false), undone),
            (SYNC, "GitRepository", "ignore", json!("/docs"), undone),
            (SYNC, "GitRepository", "recurseSubmodules", json!(true), undone),
            (SYNC, "GitRepository", "timeout", json!("5m"), lost),
            (COMPONENTS, "Deployment", "minReadySeconds", json!(0), lost),
        ] {
            let before = objects_in(repository, file);
            edit(repository, file, |objects| objects.iter_mut().find(|it| it["kind"] == kind).unwrap()["spec"][field] = value);
            let named = [summary, &format!("spec.{field} of {kind}/flux-system/")];
            workspace.plan().succeeds().says(&named);
            assert_eq!(fresh.plan().says(&named).code, Some((summary == undone).into()));
            if summary == undone {
                workspace.try_apply().fails(&named);
            }
            repository.commit("main", &[(file, before)]);
        }

        edit(repository, COMPONENTS, |objects| objects.push(config_map("default", "appended")));
        fresh.plan().fails(&["gotk-components.yaml: ConfigMap/default/appended"]);
        workspace.destroy().says(&["Flux's former files stay in Git", "ConfigMap/default/appended"]);
        assert!(objects_in(repository, COMPONENTS).contains(&config_map("default", "appended")));
    }

    #[needs(releases)]
    fn a_new_path_drops_no_setting_of_the_old_one() {
        let gitops = GitOps::with_stand_ins();
        configure(&gitops, "").apply();
        gitops.cluster.api.patch(ROOT, json!({ "spec": { "suspend": true } }));
        edit(&gitops.git.repository, SYNC, |objects| objects[1]["spec"]["targetNamespace"] = json!("shop"));
        let (head, moved) = (gitops.head(), gitops.workspace.folder.read("main.tf").replace("\"eu\"", "\"us\""));
        gitops.workspace.write(&moved).try_apply().fails(&["would undo settings", "spec.targetNamespace of Kustomization"]);
        assert_eq!(gitops.head(), head);
    }

    #[needs(releases)]
    fn the_commit_of_an_apply_that_then_failed_is_not_taken_for_an_edit_by_hand() {
        let gitops = GitOps::with_stand_ins();
        configure(&gitops, "").apply();
        let (head, proxy) = (gitops.head(), gitops.interpose());
        let mut decrypting = listing(&[]);
        let patch = json!([{ "op": "add", "path": "/spec/decryption", "value": { "provider": "sops" } }]);
        decrypting["patches"] = json!([{ "target": { "kind": "Kustomization" }, "patch": patch.to_string() }]);
        gitops.cluster.api.patch(ROOT, json!({ "spec": { "suspend": true } }));
        proxy.answer(|seen| if seen.is_change() && seen.path.contains("/kustomizations/") { Answer::Status(422) } else { Answer::Pass });
        let workspace = configure(&gitops, &overridden(&decrypting));
        workspace.set_provider(&format!("kubernetes = {{ host = {:?} }}\ngit = {}", proxy.url, settings(&gitops.git)));
        workspace.try_apply().fails(&["injected fault"]);
        assert_ne!(gitops.head(), head);

        gitops.cluster.api.patch(ROOT, json!({ "spec": { "suspend": null } }));
        let mistaken = gitops.head();
        configure(&gitops, "").apply();
        assert!(gitops.head() != mistaken && gitops.cluster.api.object(ROOT)["spec"]["decryption"].is_null());
    }

    #[needs(releases)]
    fn a_folder_with_no_kustomization_that_cannot_be_built_loses_nothing() {
        let gitops = GitOps::with_stand_ins();
        gitops.git.repository.commit("main", &[("eu/web.yaml", vec![deployment("default", "web")])]);
        configure(&gitops, "").apply();
        eventually("the root has deployed", || gitops.cluster.api.object(ROOT)["status"]["inventory"].to_string().contains("_web_"));
        gitops.cluster.api.patch(ROOT, json!({ "spec": { "suspend": true } }));
        let remote = json!({ "resources": ["https://git.example/base"] });
        gitops.git.repository.commit("main", &[("eu/flux-system/apps/kustomization.yaml", vec![remote])]);
        gitops.git.repository.commit("main", &[(KUSTOMIZATION, Vec::new())]);
        gitops.workspace.try_apply().fails(&["would have Flux prune workloads", "a remote resource"]);
    }

    #[needs(releases)]
    fn what_cannot_be_built_is_judged_by_what_it_lists() {
        let host = GitHost::start();
        let workspace = Workspace::with_provider("tofu", &format!("git = {}", settings(&host)));
        let plan = |in_git: Value, more: &str| {
            host.repository.commit("main", &[(KUSTOMIZATION, vec![in_git]), ("eu/flux-system/notes.yaml", vec![config_map("default", "notes")])]);
            workspace.write(&git::resource(&format!("path = \"eu\"\n{more}"))).plan()
        };
        let unbuilt = |mut fields: Value| {
            fields["commonLabels"] = json!({ "team": "a" });
            fields
        };
        plan(unbuilt(listing(&["notes.yaml"])), "").fails(&["- notes.yaml: ConfigMap/default/notes"]);
        plan(listing(&["https://token@git.example/base"]), "").fails(&["- a remote resource"]).never_says(&["token@"]);
        let mut generating = listing(&[]);
        generating["secretGenerator"] = json!([{ "name": "login", "literals": ["password=hunter2"] }]);
        plan(generating, "").fails(&["- an item of secretGenerator"]).never_says(&["hunter2"]);
        plan(unbuilt(listing(&[])), "").succeeds().says(&["1 of commonLabels", "cannot build that folder"]);
        plan(unbuilt(listing(&[])), "deletion_protection = true").fails(&["deletion_protection refuses", "1 of commonLabels"]);
    }

    #[needs(releases)]
    fn protection_refuses_a_patch_of_the_override_that_deletes_or_renames_an_object() {
        let gitops = GitOps::with_stand_ins();
        gitops.git.repository.commit("main", &[("eu/flux-system/web.yaml", vec![deployment("default", "web")])]);
        let with = |patch: Value| {
            let mut kustomization = listing(&["web.yaml"]);
            kustomization["patches"] = patch;
            configure(&gitops, &(overridden(&kustomization) + "deletion_protection = true"))
        };
        with(Value::Null).apply();
        let target = json!({ "kind": "Deployment", "name": "web" });
        for patch in ["{$patch: delete, kind: Deployment, metadata: {name: web}}", "- {op: replace, path: /metadata/name, value: shop}"] {
            with(json!([{ "target": target, "patch": patch }])).plan().fails(&["deletion_protection refuses", WEB]);
        }

        // An object that the synced path has elsewhere is not lost.
        gitops.git.repository.commit("main", &[("eu/web.yaml", vec![deployment("default", "web")])]);
        configure(&gitops, "deletion_protection = true").apply().never_says(&["prune"]);
    }

    #[needs(releases)]
    fn a_commit_is_judged_again_when_the_branch_moves_under_it() {
        let gitops = GitOps::with_stand_ins();
        configure(&gitops, "").apply();
        let intrude = |files: Vec<(&'static str, Vec<Value>)>| {
            let (repository, has_pushed) = (gitops.git.repository.clone(), Flag::default());
            gitops.git.intercept(move |_| {
                if has_pushed.raise() {
                    repository.commit("main", &files);
                }
                Answer::Pass
            });
        };
        intrude(vec![("eu/notes.yaml", vec![config_map("default", "notes")])]);
        configure(&gitops, "log_level = \"debug\"").apply();
        eventually("both commits are deployed", || gitops.keeps("ConfigMap/default/notes"));

        intrude(vec![(KUSTOMIZATION, vec![listing(&["web.yaml"])]), ("eu/flux-system/web.yaml", vec![deployment("default", "web")])]);
        configure(&gitops, "log_level = \"error\"").try_apply().fails(&["This would have Flux prune workloads", "web.yaml"]);
        assert!(!json!(objects_in(&gitops.git.repository, COMPONENTS)).to_string().contains("--log-level=error"));
    }
}
