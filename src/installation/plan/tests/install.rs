use std::collections::BTreeSet;

use super::*;
use crate::installation::{
    NeededSecret, Part, Proof, Summary, Unknown,
    import::record_found,
    observed::DryRun,
    plan::{Refreshed, judge_install, next_record, protect, refresh, writes},
    refusal::Urgency,
    step::Preparation,
};

fn hazards(world: &World, spec: &Spec) -> String {
    in_words(judge_install(&world.inputs(spec)).hazards)
}

/// Gives the inputs of an update that is not refused.
#[track_caller]
fn accepted<'a, 'b>(world: &'b World, spec: &'a Spec) -> Inputs<'a, 'b> {
    let inputs = world.inputs(spec);
    assert!(judge_install(&inputs).outcome.is_ok());
    inputs
}

fn applied_by_flux() -> Value {
    json!({ "metadata": { "labels": { "kustomize.toolkit.fluxcd.io/name": "any", "kustomize.toolkit.fluxcd.io/namespace": "b" } } })
}

fn leave_to_flux_as_another_resource(world: &mut World) {
    world.add(INVENTORY, Inventory::default().to_secret(&world.record).0);
    world.set_mark(&[TOOL, INVENTORY], Some("flux/other"));
}

fn lose_the_source(world: &mut World) {
    world.observed.objects.remove(&id(SOURCE));
    world.edit(ROOT, json!({ "status": { "inventory": { "entries": [{ "id": "shop_web_apps_Deployment" }] } } }));
}

#[test]
fn an_installation_that_is_as_asked_has_no_write_and_no_hazard() {
    let (world, spec) = (World::installed(), World::installed().spec());
    let inputs = accepted(&world, &spec);
    assert_eq!(
        (&*hazards(&world, &spec), writes::of_install(&inputs).staged.len(), inputs.dropped().count()),
        ("", 0, 0)
    );
}

#[test]
fn what_is_refused_and_how_soon() {
    let cases: [(Edit, &str, Urgency); 9] = [
        (
            |it| {
                it.observed.cluster = "b".into();
                it.set_mark(&[CONTROLLER, HELM], None);
            },
            "Flux is already installed in flux",
            Urgency::WarnsInThePlan,
        ),
        (|it| it.observed.operator = Operator::Here, "The Flux Operator manages this cluster", Urgency::WarnsInThePlan),
        (
            |it| it.set_mark(&[CONTROLLER, HELM], Some("flux/other")),
            "Another resource has taken this installation over",
            Urgency::WarnsInThePlan,
        ),
        (|it| it.set_mark(&[LOGIN], None), "Secret/flux/login already exists", Urgency::WarnsInThePlan),
        (
            |it| {
                it.apply("PersistentVolumeClaim/flux/data", Role::Extra, json!({}));
                it.observed
                    .dry_runs
                    .insert(id("PersistentVolumeClaim/flux/data"), DryRun::MetImmutableField(String::new()));
            },
            "PersistentVolumeClaim/flux/data cannot be changed in place",
            Urgency::WarnsInThePlan,
        ),
        (
            |it| {
                it.observed.cluster = "b".into();
                it.observed.dry_runs.insert(id(TOOL), DryRun::MetImmutableField(String::new()));
            },
            "Deployment/default/tool cannot be changed in place",
            Urgency::WarnsInThePlan,
        ),
        (
            |it| {
                // After an import an apply recorded this Secret and failed, and then someone else made it.
                it.record.phase = Phase::Found;
                it.ask("Secret/flux/new", Role::Credential, json!({}));
                it.record = next_record::of_install(&accepted(it, &it.spec()));
                it.add("Secret/flux/new", json!({}));
            },
            "Secret/flux/new already exists",
            Urgency::WarnsInThePlan,
        ),
        (|it| it.stop_asking_for(CRD), "This would delete Flux's workloads", Urgency::FailsThePlan),
        (|it| drop(it.observed.addresses.remove(&id(TOOL))), "Unknown kind", Urgency::WaitsForTheApply),
    ];
    for (edit, summary, urgency) in cases {
        let world = World::after(edit);
        let refusal = judge_install(&world.inputs(&world.spec())).outcome.err().unwrap();
        assert_eq!((refusal.notice().summary.as_str(), refusal.urgency()), (summary, urgency));
    }
}

#[test]
fn on_another_cluster_an_update_is_a_create_that_prunes_nothing() {
    let mut world = World::after(|it| it.stop_asking_for(TOOL));
    world.observed.cluster = "b".into();
    world.observed.objects.retain(|id, _| id.name == "tool");
    let spec = world.spec();
    let inputs = accepted(&world, &spec);
    let record = next_record::of_install(&inputs);
    assert!(inputs.dropped().count() == 0 && record.cluster == "b" && record.phase == Phase::Creating);
}

#[test]
fn hazards_are_judged_by_the_live_cluster() {
    let cases: [(&str, Edit, &str); 21] = [
        ("a new path", |it| it.asked_for(ROOT).put(&["spec", "path"], "./b"), "from ./apps to ./b,"),
        ("a path edited by hand", |it| it.edit(ROOT, json!({ "spec": { "path": "./b" } })), "from ./b to ./apps,"),
        (
            "a URL edited by hand",
            |it| it.edit(SOURCE, json!({ "spec": { "url": "ssh://b/c" } })),
            "from ./apps to ./apps of another source",
        ),
        ("a source that is only put back", lose_the_source, ""),
        (
            "a new URL where the source is missing",
            |it| {
                lose_the_source(it);
                it.asked_for(SOURCE).put(&["spec", "url"], "https://b/c");
            },
            "cannot tell where it has deployed from. It goes on at ./apps,",
        ),
        (
            "a path that is already the live one",
            |it| {
                it.edit(ROOT, json!({ "spec": { "path": "./b" } }));
                it.asked_for(ROOT).put(&["spec", "path"], "b");
            },
            "",
        ),
        (
            "a new path with pruning off",
            |it| json_patch::merge(it.asked_for(ROOT), &json!({ "spec": { "path": "./b", "prune": false } })),
            "",
        ),
        (
            "a new target namespace",
            |it| it.asked_for(ROOT).put(&["spec", "targetNamespace"], "b"),
            "a new targetNamespace",
        ),
        (
            "a component that the root loses",
            |it| {
                it.edit(ROOT, json!({ "spec": { "components": ["a", "b"] } }));
                it.asked_for(ROOT).put(&["spec", "components"], json!(["a"]));
            },
            "a new list of components",
        ),
        (
            "a patch of the root that deletes an object",
            |it| it.asked_for(ROOT).put(&["spec", "patches"], json!([{ "patch": "{$patch: delete, kind: Service}" }])),
            "a new list of patches",
        ),
        (
            "a patch of the root that renames one",
            |it| {
                let patch = "- {op: replace, path: /metadata/name, value: b}";
                it.asked_for(ROOT).put(&["spec", "patches"], json!([{ "patch": patch }]));
            },
            "a new list of patches",
        ),
        (
            "a patch of the root that deletes only a field",
            |it| it.asked_for(ROOT).put(&["spec", "patches"], json!([{ "patch": "spec: {$patch: delete}" }])),
            "",
        ),
        (
            "a source that loses its submodules",
            |it| {
                let key = "GitRepository/flux/team";
                it.apply(key, Role::Extra, json!({ "spec": { "recurseSubmodules": true } }));
                it.asked_for(key).put(&["spec", "recurseSubmodules"], false);
            },
            "a new recurseSubmodules",
        ),
        (
            "a release of manifests with another chart",
            |it| {
                it.apply(
                    "HelmRelease/flux/cache",
                    Role::Extra,
                    json!({ "spec": { "chart": { "spec": { "chart": "a" } } } }),
                );
                it.asked_for("HelmRelease/flux/cache").put(&["spec", "chart", "spec", "chart"], "b");
            },
            "HelmRelease/flux/cache gets a new chart",
        ),
        (
            "a source of manifests that moves",
            |it| {
                it.apply("GitRepository/flux/team", Role::Extra, json!({ "spec": { "url": "https://a/b" } }));
                it.asked_for("GitRepository/flux/team").put(&["spec", "url"], "https://a/c");
            },
            "GitRepository/flux/team gets a new address",
        ),
        (
            "a forbidden dry run",
            |it| drop(it.observed.dry_runs.insert(id(TOOL), DryRun::Forbidden)),
            "Cannot tell whether",
        ),
        ("a dropped workload", |it| it.stop_asking_for(TOOL), "This deletes workloads: - Deployment/default/tool"),
        (
            "a dropped workload that is gone already",
            |it| {
                it.stop_asking_for(TOOL);
                it.observed.objects.remove(&id(TOOL));
            },
            "",
        ),
        (
            "what a killed update made",
            |it| it.make_and_be_killed("Secret/flux/new", Role::Credential),
            "This deletes Secrets: - Secret/flux/new",
        ),
        (
            "an immutable field",
            |it| drop(it.observed.dry_runs.insert(id(TOOL), DryRun::MetImmutableField(String::new()))),
            "recreates objects: - Deployment/default/tool",
        ),
        ("a Secret's type", |it| it.asked_for(LOGIN).put(&["type"], "b"), "recreates objects: - Secret/flux/login"),
    ];
    for (case, edit, expected) in cases {
        let world = World::after(edit);
        let said = hazards(&world, &world.spec());
        assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{case}: {said}");
    }
}

#[test]
fn only_an_immutable_field_leads_to_a_recreation() {
    for is_immutable in [false, true] {
        let mut world = World::after(|it| it.asked_for(TOOL).put(&["spec", "replicas"], 2));
        world.observed.dry_runs.extend(is_immutable.then(|| (id(TOOL), DryRun::MetImmutableField(String::new()))));
        let spec = world.spec();
        let preparations = &writes::of_install(&accepted(&world, &spec)).staged[0].preparations;
        assert_eq!(matches!(preparations[..], [Preparation::Replace(_)]), is_immutable);
    }
}

#[test]
fn an_unknown_hides_only_its_own_hazards_and_says_so() {
    let world = World::after(|it| {
        it.asked_for(ROOT).put(&["spec", "path"], "./b");
        [TOOL, LOGIN].into_iter().for_each(|key| it.stop_asking_for(key));
    });
    // The last of the four says that the plan cannot tell.
    let hazard_words = ["moves from", TOOL, LOGIN, "- some_argument"];
    for (decides, expected) in [
        (Part::Role(Role::Flux), [true, true, true, false]),
        (Part::Role(Role::Sync), [false, true, true, true]),
        (Part::Role(Role::Extra), [true, false, true, true]),
        (Part::Object(id(LOGIN)), [true, true, false, true]),
    ] {
        let knowledge = Knowledge::Partial(vec![Unknown { attribute: "some_argument".into(), decides }]);
        let said = hazards(&world, &Spec { knowledge, ..world.spec() });
        assert_eq!(hazard_words.map(|words| said.contains(words)), expected, "{said}");
    }
}

#[test]
fn unknown_manifests_may_take_up_what_was_left_to_flux() {
    let world = World::after(|it| {
        it.record.is_in_git = true;
        it.stop_asking_for(TOOL);
    });
    let knowledge =
        Knowledge::Partial(vec![Unknown { attribute: "manifests".into(), decides: Part::Role(Role::Extra) }]);
    assert!(hazards(&world, &world.spec()).is_empty());
    assert!(hazards(&world, &Spec { knowledge, ..world.spec() }).starts_with("Cannot tell"));
}

#[test]
fn a_secret_that_is_now_only_named_is_neither_deleted_nor_listed() {
    let world = World::after(|it| it.stop_asking_for(LOGIN));
    let needed_secrets = vec![NeededSecret { attribute: "existing_secret", name: "login".into(), keys: &[] }];
    let spec = Spec { needed_secrets, ..world.spec() };
    let inputs = accepted(&world, &spec);
    assert!(
        inputs.dropped().count() == 0
            && Inventory::of(&next_record::of_install(&inputs)).objects.iter().all(|it| it.reference.id != id(LOGIN))
    );
}

#[test]
fn what_a_refresh_calls_for_an_apply_puts_right() {
    let cases: [(&str, Edit, &[&str]); 5] = [
        ("a Namespace that Flux does not own", |_| (), &[]),
        ("one that any Kustomization owns", |it| it.add("Namespace/flux", applied_by_flux()), &["Namespace/flux"]),
        ("another Namespace that Flux owns", |it| it.edit("Namespace/default", applied_by_flux()), &[]),
        ("a root that a teardown suspended", |it| it.edit(ROOT, marks::suspension()), &[ROOT]),
        ("a root that its user suspended", |it| it.edit(ROOT, json!({ "spec": { "suspend": true } })), &[]),
    ];
    for (case, edit, expected) in cases {
        let mut world = World::after(edit);
        let (Refreshed::Present { repairs }, _) = refresh(&mut world.record, &world.observed) else { panic!() };
        assert_eq!(repairs.keys().collect::<Vec<_>>(), expected, "{case}");
        let spec = world.spec();
        let inputs = accepted(&world, &spec);
        let protections = protect::of_install(&inputs);
        let altered = protect::altered_after(&protections, &inputs);
        let repaired = protections.iter().flatten().map(|protection| &protection.live).chain(&altered);
        assert_eq!(repaired.map(|live| live.id().to_string()).collect::<Vec<_>>(), expected, "{case}");
    }
}

#[test]
fn what_leaves_git_with_the_old_files_is_protected_first() {
    // Each case says whether the resource is `flux_bootstrap_git`, and whether the object is then protected.
    let cases: [(&str, Edit, bool, &str, bool); 7] = [
        ("a CRD that is still asked for", |_| (), true, CRD, false),
        ("a CRD that only another installer's files have", |it| it.add(RELEASES, json!({})), true, RELEASES, true),
        ("one that only a drain has protected", |it| it.add(RELEASES, marks::protection()), true, RELEASES, true),
        ("a workload that is being handed to Flux", |_| (), false, TOOL, false),
        ("a workload that moves from Git to manifests", |it| it.record.is_in_git = true, false, TOOL, true),
        ("one that another resource had in Git", leave_to_flux_as_another_resource, false, TOOL, true),
        (
            "one that another resource has handed to Flux",
            |it| it.set_mark(&[TOOL, INVENTORY], Some("flux/other")),
            false,
            TOOL,
            false,
        ),
    ];
    for (case, edit, is_in_git, key, is_protected) in cases {
        let mut world = World::after(edit);
        let labels =
            json!({ "kustomize.toolkit.fluxcd.io/name": "root", "kustomize.toolkit.fluxcd.io/namespace": "flux" });
        world.edit(key, json!({ "metadata": { "labels": labels } }));
        let spec = Spec { is_in_git, ..world.spec() };
        let inputs = accepted(&world, &spec);
        let protections = protect::of_install(&inputs);
        assert_eq!(protections.iter().flatten().any(|it| it.live.id() == id(key)), is_protected, "{case}");
        assert!(protect::altered_after(&protections, &inputs).is_empty(), "{case}");
    }
}

#[test]
fn a_root_that_has_yet_to_sync_may_hold_all_of_the_flux_that_is_adopted() {
    let unmark: Edit = |it| {
        it.set_mark(&[CONTROLLER, HELM, ACCOUNT, CRD, SOURCE, ROOT, TOOL], None);
        it.observed.objects.remove(&id(LOGIN));
        it.observed.objects.remove(&id(INVENTORY));
        it.record = Record::new("flux");
    };
    let sync: Edit = |it| it.edit(ROOT, json!({ "status": { "lastAppliedRevision": "main@sha1:1" } }));
    let cases: [(&str, &[Edit], &[&str]); 3] = [
        ("an adoption before the first sync", &[unmark], &[CONTROLLER, HELM, ACCOUNT, CRD, SOURCE, ROOT]),
        ("one after a sync that has labelled nothing", &[unmark, sync], &[]),
        ("a Flux that is already ours", &[], &[]),
    ];
    for (case, edits, expected) in cases {
        let mut world = World::installed();
        edits.iter().for_each(|edit| edit(&mut world));
        let spec = Spec { adopt: true, ..world.spec() };
        let inputs = accepted(&world, &spec);
        let skipped =
            protect::of_install(&inputs).into_iter().flatten().filter(|it| it.switches.contains(&names::NEVER_APPLY));
        let skipped: BTreeSet<_> = skipped.map(|it| it.live.id()).collect();
        assert_eq!(skipped, expected.iter().map(|key| id(key)).collect(), "{case}");
        assert_eq!(protect::former_appliers(&inputs).len(), usize::from(!expected.is_empty()), "{case}");
    }
}

#[test]
fn the_root_is_held_where_flux_could_act_on_half_of_a_move() {
    let drift: Edit = |it| it.edit(CONTROLLER, json!({ "spec": { "replicas": 2 } }));
    let prune_off: Edit = |it| it.asked_for(ROOT).put(&["spec", "prune"], false);
    let new_url: Edit = |it| it.asked_for(SOURCE).put(&["spec", "url"], "https://b/c");
    let new_path: Edit = |it| it.asked_for(ROOT).put(&["spec", "path"], "./elsewhere");
    let new_secret: Edit = |it| it.asked_for(SOURCE).put(&["spec", "secretRef", "name"], "other");
    let suspend: Edit = |it| it.asked_for(SOURCE).put(&["spec", "suspend"], true);
    let pause: Edit = |it| crate::flux::pause::stop(&mut it.observed.objects.get_mut(&id(CONTROLLER)).unwrap().object);
    let cases: [(&str, &[Edit], bool, bool); 12] = [
        ("a new path alone", &[new_path], false, false),
        ("a new path at the end of a pause", &[pause, new_path], false, true),
        ("the same with a source that would never answer", &[pause, new_path, suspend], false, false),
        ("a repair of a Flux that manages itself", &[drift], true, false),
        ("a new source for it", &[new_url], true, true),
        ("a new path for it", &[new_path], true, true),
        ("a new Secret for its source", &[new_secret], true, true),
        ("a controller that it drops", &[|it| it.stop_asking_for(HELM)], true, true),
        ("a new source that is to be suspended, and so would never answer", &[new_url, suspend], true, false),
        ("a new source for a Flux that is not in Git", &[new_url], false, false),
        ("a source that is only put back", &[lose_the_source, prune_off], false, false),
        ("a new source in place of a missing one", &[lose_the_source, prune_off, new_url], false, true),
    ];
    for (case, edits, is_in_git, is_held) in cases {
        let mut world = World::installed();
        edits.iter().for_each(|edit| edit(&mut world));
        let spec = Spec { is_in_git, ..world.spec() };
        let inputs = accepted(&world, &spec);
        assert_eq!(writes::of_install(&inputs).held_root.is_some(), is_held, "{case}");
    }
}

#[test]
fn state_that_has_lost_its_record_does_not_take_up_a_crd_that_it_never_listed() {
    let of = |component: &str| json!({ "metadata": { "labels": { names::COMPONENT: component } } });
    let mut world = World::installed();
    world.edit(CRD, of(names::KUSTOMIZE));
    world.add(RELEASES, of(names::HELM));
    let (mut record, listed) = (Record::new("flux"), Summary::as_found(&world.record).objects.into_keys().collect());
    record_found(&world.observed, &mut record, &Proof::OurMark { listed }).ok().unwrap();
    assert_eq!([CRD, RELEASES].map(|key| record.entry(&id(key)).is_some()), [true, false]);
}

#[test]
fn a_flux_in_git_that_moves_to_another_cluster_warns_of_the_files() {
    let world = World::after(|it| it.observed.cluster = "b".into());
    let in_git = Spec { is_in_git: true, ..world.spec() };
    assert!(hazards(&world, &in_git).contains("The other cluster may still sync these files"));
    assert!(!hazards(&world, &world.spec()).contains("still sync"));
    assert!(!hazards(&World::installed(), &in_git).contains("still sync"));
}
