use std::collections::BTreeSet;

use super::*;
use crate::installation::{
    intent_of,
    plan::{
        judge_uninstall,
        loss::{extent::Extent, teardown::Teardown, uninstall::Uninstall},
    },
    refusal::Decision,
};

const USUALLY_DELETED: [&str; 8] = [CONTROLLER, HELM, ACCOUNT, CRD, SOURCE, LOGIN, TOOL, INVENTORY];

fn destroy(world: &World, removal: Removal) -> Decision<Option<Uninstall>> {
    judge_uninstall(removal, intent_of(removal, &world.record), &world.record, &world.observed)
}

fn uninstall(world: &World, removal: Removal) -> Option<Uninstall> {
    destroy(world, removal).outcome.ok()?
}

/// Says how the deleted objects differ from the usual ones, as in `+more -fewer`.
fn difference(world: &World) -> String {
    let deleted: BTreeSet<_> =
        uninstall(world, UNINSTALL).unwrap().teardown.deleted().map(|live| live.id().to_string()).collect();
    let usual = BTreeSet::from(USUALLY_DELETED.map(String::from));
    let (more, fewer) = (&deleted - &usual, &usual - &deleted);
    more.iter()
        .map(|key| format!("+{key}"))
        .chain(fewer.iter().map(|key| format!("-{key}")))
        .collect::<Vec<_>>()
        .join(" ")
}

fn owned_by(key: &str) -> Value {
    json!({ "metadata": { "ownerReferences": [{ "uid": key }] } })
}

/// We have applied the other controllers on 2026-01-02.
fn add_by_the_cli(world: &mut World, time: &str) {
    let mut body = controller("source-controller");
    body["metadata"]["managedFields"] = json!([{ "manager": "flux", "operation": "Apply", "time": time }]);
    world.add("Deployment/flux/source-controller", body);
}

#[test]
fn a_flux_that_is_not_ours_is_left_alone() {
    let cases: [(Edit, &str); 9] = [
        (|it| it.observed.cluster = "b".into(), "another cluster"),
        (|it| it.record = Record::new("flux"), "does not say which cluster"),
        (|it| it.observed.operator = Operator::Here, "The Flux Operator has taken over"),
        (|it| it.set_mark(&[CONTROLLER, HELM], Some("flux/other")), "Another resource has taken over"),
        (|it| it.set_mark(&[CONTROLLER, INVENTORY], Some("flux/other")), "Another resource has taken over"),
        (|it| it.set_mark(&[CONTROLLER, HELM], None), "Another tool has taken over"),
        (
            |it| {
                it.edit(HELM, json!({ "metadata": { "managedFields": [{ "manager": "helm", "time": "2026-01-03" }] } }))
            },
            "Another tool has taken over",
        ),
        (|it| add_by_the_cli(it, "2026-01-03"), "Another tool has taken over"),
        (
            |it| {
                it.observed.objects.retain(|id, _| id.kind != "Deployment");
                it.set_mark(&[INVENTORY], Some("flux/other"));
            },
            "Another resource has taken over",
        ),
    ];
    for (edit, reason) in cases {
        let world = World::after(edit);
        let decision = destroy(&world, UNINSTALL);
        assert!(matches!(decision.outcome, Ok(None)), "{reason}");
        assert!(in_words(decision.hazards).contains(reason), "{reason}");
    }
}

#[test]
fn only_what_is_ours_and_fluxs_controllers_are_deleted() {
    let cases: [(&str, Edit, &str); 17] = [
        ("nothing unusual", |_| (), ""),
        ("an operator that manages another Flux", |it| it.observed.operator = Operator::InAnotherNamespace, ""),
        (
            "a copy of what only the inventory lists",
            |it| {
                it.make_and_be_killed("Secret/flux/new", Role::Credential);
                it.edit("Secret/flux/new", json!({ "metadata": { "managedFields": null } }));
            },
            "",
        ),
        ("a dashboard with Flux's labels", |it| it.add("Deployment/flux/dashboard", labelled()), ""),
        ("a role with Flux's labels", |it| it.add("ClusterRole/dashboard", labelled()), ""),
        ("a namesake with Flux's labels", |it| it.add("Deployment/flux/source-controller-ui", labelled()), ""),
        (
            "a ReplicaSet and a pod named like a controller's",
            |it| {
                it.add("ReplicaSet/flux/helm-controller-ui", json!({}));
                it.add("Pod/flux/helm-controller-ui-a", owned_by("ReplicaSet/flux/helm-controller-ui"));
            },
            "",
        ),
        (
            "a controller's own ReplicaSet and pod",
            |it| {
                it.add("ReplicaSet/flux/r", owned_by(HELM));
                it.add("Pod/flux/p", owned_by("ReplicaSet/flux/r"));
            },
            "+Pod/flux/p +ReplicaSet/flux/r",
        ),
        (
            "a controller's pod whose owners are gone",
            |it| it.add("Pod/flux/helm-controller-a", controller("helm-controller")["spec"]["template"].take()),
            "+Pod/flux/helm-controller-a",
        ),
        (
            "a controller that someone else made, and its account",
            |it| {
                it.add("Deployment/flux/source-controller", controller("source-controller"));
                it.add("ServiceAccount/flux/source-controller", labelled());
            },
            "+Deployment/flux/source-controller +ServiceAccount/flux/source-controller",
        ),
        (
            "an undeclared controller that was there when we adopted the others",
            |it| add_by_the_cli(it, "2026-01-01"),
            "+Deployment/flux/source-controller",
        ),
        ("a recorded object that was made anew", |it| it.set_mark(&[TOOL], None), "-Deployment/default/tool"),
        ("a Secret that another resource took", |it| it.set_mark(&[LOGIN], Some("flux/b")), "-Secret/flux/login"),
        ("an object in Git, which is Flux's to delete", |it| it.record.is_in_git = true, "-Deployment/default/tool"),
        (
            "what a killed update made",
            |it| it.make_and_be_killed("Secret/flux/new", Role::Credential),
            "+Secret/flux/new",
        ),
        ("our mark, and no record at all", |it| it.add_ours("ClusterRole/new", json!({})), "+ClusterRole/new"),
        (
            "a copy of our mark",
            |it| {
                it.add(
                    "Deployment/flux/copy",
                    json!({ "metadata": { "annotations": { marks::OWNER: it.record.owner } } }),
                )
            },
            "",
        ),
    ];
    for (case, edit, expected) in cases {
        assert_eq!(difference(&World::after(edit)), expected, "{case}");
    }
}

#[test]
fn where_the_crds_stay_our_root_goes_without_its_workloads() {
    let beside_a_neighbour = World::after(|it| drop(it.observed.neighbours.insert("other".into(), Vec::new())));
    let keep_crds = Removal { mode: OnDestroy::KeepCrds, ..UNINSTALL };
    for (world, removal) in [(beside_a_neighbour, UNINSTALL), (World::installed(), keep_crds)] {
        let teardown = uninstall(&world, removal).unwrap().teardown;
        let root = teardown.leftovers.iter().find(|leftover| leftover.live.id() == id(ROOT)).unwrap();
        assert_eq!((teardown.crds.len(), teardown.finalizers.of_crds.len(), root.keeps_its_workloads), (0, 1, true));
    }
}

#[test]
fn an_update_deletes_no_crd_under_a_controller_that_runs_on() {
    let world = World::after(|it| it.apply(RELEASES, Role::Flux, json!({})));
    for (components, crds) in [(BTreeSet::from([names::HELM]), 1), (BTreeSet::new(), 0)] {
        let plan = Teardown::new(
            &Extent::Dropped { ids: [id(RELEASES)].into(), components },
            Intent::Update,
            &world.record,
            &world.observed,
        );
        assert_eq!((plan.crds.len(), plan.finalizers.of_crds.len()), (crds, crds));
    }
}

#[test]
fn our_own_policy_goes_first() {
    let world = World::after(|it| it.apply("ValidatingAdmissionPolicy/ours", Role::Extra, json!({})));
    assert_eq!(uninstall(&world, UNINSTALL).unwrap().teardown.policies[0].name(), "ours");
}

#[test]
fn only_a_destroy_that_the_user_can_have_meant_is_drained() {
    let cases: [(&str, Edit, bool); 4] = [
        ("a destroy", |_| (), true),
        ("a replacement", |it| it.record.foresight.is_replaced = true, false),
        ("a failed create", |it| it.record.phase = Phase::Creating, false),
        ("state without its private part", |it| it.record.was_recognised = true, false),
    ];
    for (case, edit, is_drained) in cases {
        let uninstall = uninstall(&World::after(edit), Removal { mode: OnDestroy::Drain, ..UNINSTALL }).unwrap();
        assert_eq!(uninstall.drain.is_some(), is_drained, "{case}");
    }
}

#[test]
fn what_may_be_a_failed_create_keeps_its_namespace() {
    let edits: [Edit; 2] = [|it| it.record.phase = Phase::Creating, |it| it.record.was_recognised = true];
    for edit in edits {
        assert!(
            uninstall(&World::after(edit), Removal { namespace: OnNamespace::Delete, ..UNINSTALL })
                .unwrap()
                .namespace
                .is_none()
        );
    }
}

#[test]
fn forget_and_keep_crds_say_what_they_leave() {
    let world = World::installed();
    for (mode, words) in [
        (OnDestroy::Forget, "keep Flux's finalizers: - 1 Kustomization"),
        (OnDestroy::KeepCrds, "stay with them: - 1 Kustomization"),
    ] {
        assert!(in_words(destroy(&world, Removal { mode, ..UNINSTALL }).hazards).contains(words));
    }
}

#[test]
fn the_namespace_is_deleted_only_if_that_can_finish_and_costs_no_neighbour() {
    let held = |finalizer: &str| ("Widget/flux/w", json!({ "metadata": { "finalizers": [finalizer] } }));
    let workload = || ("Deployment/flux/runner", json!({}));
    for (contents, has_neighbour, is_deleted, words) in [
        (vec![workload(), (LOGIN, json!({}))], false, true, "goes too: - Deployment/flux/runner"),
        (vec![held("example.com/a")], false, true, "remove them: - Widget/flux/w: example.com/a"),
        (vec![held("kubernetes.io/pvc-protection"), workload()], false, true, "goes with Flux"),
        (vec![held("example.com/a"), workload()], false, false, "could hang"),
        (vec![(ROOT, json!({}))], true, true, "goes with Flux"),
        (vec![("Kustomization/flux/theirs", json!({}))], true, false, "The namespace flux stays"),
    ] {
        let mut world = World::installed();
        world.observed.scan.objects = contents.into_iter().map(|(key, body)| (id(key), live(key, body))).collect();
        world.observed.neighbours.extend(has_neighbour.then(|| ("other".into(), Vec::new())));
        let removal = Removal { namespace: OnNamespace::Delete, ..UNINSTALL };
        let decision = destroy(&world, removal);
        let said = decision.outcome.err().map_or(in_words(decision.hazards), |refusal| refusal.notice().summary);
        assert!(said.contains(words) && !said.contains(&format!("goes too: - {LOGIN}")), "{said}");
        assert_eq!(uninstall(&world, removal).is_some_and(|it| it.namespace.is_some()), is_deleted, "{words}");
    }
}

#[test]
fn by_default_the_namespace_goes_only_if_it_is_known_to_be_empty() {
    fn holds(world: &mut World, key: &str) {
        world.observed.scan.objects.insert(id(key), live(key, json!({})));
    }
    let cases: [(&str, Edit, bool); 6] = [
        ("our own Secret", |it| holds(it, LOGIN), true),
        ("Kubernetes' own", |it| holds(it, "ConfigMap/flux/kube-root-ca.crt"), true),
        ("a user's Secret", |it| holds(it, "Secret/flux/sops-age"), false),
        ("a user's claim", |it| holds(it, "PersistentVolumeClaim/flux/data"), false),
        ("a kind that we may not list", |it| it.observed.scan.unreadable.push(live(LOGIN, json!({})).resource), false),
        ("an API that is down", |it| it.observed.scan.unavailable.push("metrics.k8s.io/v1beta1".into()), false),
    ];
    for (case, edit, is_deleted) in cases {
        let removal = Removal { namespace: OnNamespace::DeleteIfEmpty, ..UNINSTALL };
        assert_eq!(uninstall(&World::after(edit), removal).unwrap().namespace.is_some(), is_deleted, "{case}");
    }
}
