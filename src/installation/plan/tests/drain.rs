use super::*;
use crate::installation::{
    hazard::Reason,
    plan::loss::drain::{Drain, Memory, Next, Survey},
    progress::Draining,
    step::Stage,
};

const TEAM: &str = "Kustomization/flux/team";
const APP: &str = "Kustomization/flux/app";
const SHOP: &str = "Namespace/shop";
const WEB: &str = "Deployment/shop/web";

/// The root deploys `team`, the Namespace `shop` and Flux's own. `team` deploys `app`, and `app` a workload in `shop`.
fn layered() -> World {
    let mut world = World::installed();
    world.observed.scan.objects = world.observed.objects.clone();
    world.change(ROOT, protected());
    world.change("Namespace/flux", json!({ "metadata": { "annotations": null } }));
    for (parent, child) in [(ROOT, TEAM), (ROOT, SHOP), (ROOT, "Namespace/flux"), (TEAM, APP), (APP, WEB)] {
        world.deploy(parent, child, json!({}));
    }
    world
}

impl World {
    fn deploy(&mut self, parent: &str, child: &str, body: Value) {
        self.observed.scan.objects.entry(id(child)).or_insert(live(child, body));
        let Id { namespace, name, group, .. } = id(parent);
        self.change(child, json!({ "metadata": { "labels": { format!("{group}/namespace"): namespace, format!("{group}/name"): name } } }));
        let Id { namespace, name, group, kind } = id(child);
        let inventory =
            self.observed.scan.objects.get_mut(&id(parent)).unwrap().object.slot(&["status", "inventory", "entries"]);
        let mut entries = crate::manifest::array(inventory).to_vec();
        entries.push(json!({ "id": format!("{namespace}_{name}_{group}_{kind}"), "v": "v1" }));
        *inventory = entries.into();
    }

    fn change(&mut self, key: &str, patch: Value) {
        json_patch::merge(&mut self.observed.scan.objects.get_mut(&id(key)).unwrap().object, &patch);
    }

    fn cannot_list(&mut self, key: &str) {
        self.observed.scan.unreadable.push(live(key, json!({})).resource);
    }

    fn drain(&self) -> Drain {
        let (record, observed, memory) = (&self.record, &self.observed, &Memory::default());
        Drain::new(&Survey { options: UNINSTALL.drain, stage: Stage::UnderFlux, record, observed, memory })
            .ok()
            .unwrap()
    }
}

fn protected() -> Value {
    json!({ "metadata": { "annotations": { names::NEVER_PRUNE.0: "Disabled" } } })
}

fn with_account(world: &mut World, provider: &str) {
    world.change(APP, json!({ "spec": { "serviceAccountName": "tenant" } }));
    let binding = json!({ "subjects": [{ "kind": "ServiceAccount", "name": "tenant" }], "roleRef": { "kind": "Role", "name": "role" } });
    world.deploy(provider, "ServiceAccount/flux/tenant", json!({}));
    world.deploy(provider, "RoleBinding/flux/binding", binding);
    world.deploy(provider, "Role/flux/role", json!({}));
}

/// Gives the waves by name, as in `a+b c`.
fn waves(drain: &Drain) -> String {
    let names = |wave: &Vec<Id>| wave.iter().map(|id| id.name.as_str()).collect::<Vec<_>>().join("+");
    drain.waves.iter().map(names).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_must_stay_is_kept_with_all_below_it_and_all_that_would_take_it_along() {
    // Each case has the waves, and the names of all else that is kept.
    let cases: [(&str, Edit, &str, &str); 22] = [
        ("nothing is special", |_| (), "app team root", ""),
        (
            "a suspended parent",
            |it| it.change(TEAM, json!({ "spec": { "suspend": true } })),
            "root",
            "web app team shop",
        ),
        ("a parent that a drain suspended", |it| it.change(TEAM, marks::suspension()), "app team root", ""),
        ("a protected parent", |it| it.change(TEAM, protected()), "root", "web app team shop"),
        ("prune: false", |it| it.change(TEAM, json!({ "spec": { "prune": false } })), "root", "web app team shop"),
        ("Orphan", |it| it.change(APP, json!({ "spec": { "deletionPolicy": "Orphan" } })), "team root", "web app shop"),
        (
            "our root with prune: false",
            |it| it.change(ROOT, json!({ "spec": { "prune": false } })),
            "app team root",
            "",
        ),
        (
            "our root suspended",
            |it| it.change(ROOT, json!({ "spec": { "suspend": true } })),
            "",
            "web app root team shop",
        ),
        ("a protected workload", |it| it.change(WEB, protected()), "app team root", "web shop"),
        (
            "a protected custom object",
            |it| {
                it.deploy(ROOT, "CustomResourceDefinition/widgets.test.example", json!({}));
                it.deploy(APP, "Widget/default/w", protected());
            },
            "app team root",
            "widgets.test.example default w",
        ),
        (
            "a protected object that the garbage collector would take",
            |it| {
                it.deploy(APP, "Secret/shop/data", protected());
                let owner = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "web" });
                it.change("Secret/shop/data", json!({ "metadata": { "ownerReferences": [owner] } }));
            },
            "app team root",
            "web shop data",
        ),
        ("a kind that may not be listed", |it| it.cannot_list("Widget/shop/w"), "app team root", "default shop"),
        (
            "the CRD of such a kind, which is in no namespace",
            |it| {
                it.deploy(ROOT, "CustomResourceDefinition/widgets.test.example", json!({}));
                it.cannot_list("Widget/w");
            },
            "app team root",
            "widgets.test.example",
        ),
        (
            "the CRD of a kind whose API is down",
            |it| {
                it.deploy(ROOT, "CustomResourceDefinition/widgets.test.example", json!({}));
                it.observed.scan.unavailable.push("test.example/v1".into());
            },
            "app team root",
            "widgets.test.example default shop",
        ),
        (
            "a release with no inventory, while an API is down",
            |it| {
                it.deploy(ROOT, "HelmRelease/flux/old", json!({}));
                it.observed.scan.unavailable.push("test.example/v1".into());
            },
            "app team root",
            "old default shop",
        ),
        (
            "another cluster",
            |it| {
                it.change(APP, json!({ "spec": { "kubeConfig": {} } }));
                it.change(WEB, json!({ "metadata": { "labels": null } }));
            },
            "team root",
            "app",
        ),
        (
            "a release that installs Flux",
            |it| {
                it.deploy(ROOT, "HelmRelease/flux/installer", json!({}));
                it.deploy("HelmRelease/flux/installer", HELM, json!({}));
            },
            "app team root",
            "installer",
        ),
        ("our root with an old copy of Flux", |it| it.deploy(ROOT, HELM, json!({})), "app team root", ""),
        (
            "a release that would uninstall a protected object",
            |it| {
                it.deploy(ROOT, "HelmRelease/flux/chart", json!({}));
                it.deploy("HelmRelease/flux/chart", "Secret/flux/data", protected());
            },
            "app team root",
            "chart data",
        ),
        (
            "a release that Helm keeps an object of",
            |it| {
                it.deploy(ROOT, "HelmRelease/flux/chart", json!({}));
                let keep = json!({ "metadata": { "annotations": { "helm.sh/resource-policy": "keep" } } });
                it.deploy("HelmRelease/flux/chart", "Secret/flux/data", keep);
            },
            "chart+app team root",
            "data",
        ),
        (
            "an account from a sibling",
            |it| {
                it.deploy(ROOT, "Kustomization/flux/accounts", json!({}));
                with_account(it, "Kustomization/flux/accounts");
            },
            "app accounts+team root",
            "",
        ),
        ("an account of its own making", |it| with_account(it, APP), "app team root", "role binding tenant"),
    ];
    for (case, edit, expected_waves, expected_kept) in cases {
        let mut world = layered();
        edit(&mut world);
        let drain = world.drain();
        let kept =
            drain.kept.iter().filter(|(_, reason)| **reason != Reason::PartOfFlux).map(|(id, _)| id.name.as_str());
        assert_eq!((&*waves(&drain), &*kept.collect::<Vec<_>>().join(" ")), (expected_waves, expected_kept), "{case}");
        assert!(drain.kept.contains_key(&id("Namespace/flux")), "{case}");
        assert!(drain.deleted.iter().all(|id| !drain.kept.contains_key(id)), "{case}");
    }
}

#[test]
fn dependents_go_before_what_they_depend_on_with_all_below_both() {
    let depends_on = |name: &str| json!({ "spec": { "dependsOn": [{ "name": name }] } });
    let mut world = layered();
    world.deploy(ROOT, "Kustomization/flux/infra", depends_on("root"));
    world.deploy("Kustomization/flux/infra", "Kustomization/flux/operator", json!({}));
    world.change(TEAM, depends_on("infra"));
    assert_eq!(waves(&world.drain()), "app team operator infra root");
    world.change("Kustomization/flux/infra", depends_on("team"));
    assert_eq!(waves(&world.drain()), "operator infra app team root");
}

#[test]
fn parents_are_suspended_first_and_what_stays_is_protected_before_its_parent_goes() {
    let names = |all: &[Live]| all.iter().map(|live| live.name().to_owned()).collect::<Vec<_>>();
    let mut world = layered();
    let Next::Suspend(parents) = world.drain().next else { panic!() };
    assert_eq!(names(&parents), ["root", "team"]);

    world.change(TEAM, json!({ "spec": { "suspend": true } }));
    let Next::Delete(wave) = world.drain().next else { panic!() };
    assert_eq!(names(&wave.protected), ["team", "shop", "flux"]);
    assert_eq!((names(&wave.deleted), wave.draining[0].inventory.len()), (vec!["root".into()], 0));
}

#[test]
fn only_volumes_that_go_with_their_claims_are_waited_for() {
    let mut world = layered();
    [ROOT, TEAM].into_iter().for_each(|key| world.change(key, marks::suspension()));
    for (name, policy, namespace) in [("goes", "Delete", "shop"), ("stays", "Retain", "shop"), ("far", "Delete", "b")] {
        let spec =
            json!({ "persistentVolumeReclaimPolicy": policy, "claimRef": { "namespace": namespace, "name": name } });
        for found in [
            live(&format!("PersistentVolume/{name}"), json!({ "spec": spec })),
            live(&format!("PersistentVolumeClaim/{namespace}/{name}"), json!({})),
        ] {
            world.observed.scan.objects.insert(found.id(), found);
        }
    }
    let drain = world.drain();
    assert_eq!(drain.leftovers.iter().map(|it| it.id.name.as_str()).collect::<Vec<_>>(), ["far", "stays"]);
}

#[test]
fn each_change_of_a_drain_is_undone_exactly() {
    let spec = json!({ "spec": { "prune": false, "deletionPolicy": "Orphan", "dependsOn": [{ "name": "infra" }] } });
    for body in [spec, json!({ "spec": { "prune": true } })] {
        let mut changed = object(TEAM, body.clone());
        json_patch::merge(&mut changed, &marks::suspension());
        json_patch::merge(&mut changed, &marks::protection());
        for _ in 0..2 {
            let release = marks::readying(&changed);
            json_patch::merge(&mut changed, &release);
        }
        let undo = marks::undo(&changed).unwrap();
        json_patch::merge(&mut changed, &undo);
        assert_eq!((&changed["spec"], &changed["metadata"]["annotations"]), (&body["spec"], &json!({})));
    }
    let mut deleted = object(TEAM, marks::suspension());
    deleted.put(&["metadata", "deletionTimestamp"], "2026-01-01T00:00:00Z");
    assert_eq!(marks::undo(&deleted), None);
}

#[test]
fn a_switch_that_kubernetes_has_copied_to_a_replica_set_keeps_nothing() {
    for patch in [protected(), marks::protection()] {
        let (mut world, revision) = (layered(), "ReplicaSet/shop/web-1");
        let owner = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": WEB });
        world.observed.scan.objects.insert(id(revision), live(revision, patch));
        world.change(revision, json!({ "metadata": { "ownerReferences": [owner] } }));
        assert!(world.drain().deleted.contains(&id(WEB)));
    }
}

#[test]
fn what_a_deleted_owner_has_left_goes_before_the_crd_of_that_owner() {
    let (mut world, orphan) = (layered(), "ClusterRole/orphan");
    world.deploy(APP, "CustomResourceDefinition/widgets.test.example", json!({}));
    let owner = json!({ "apiVersion": "test.example/v1", "kind": "Widget", "name": "gone", "uid": "1" });
    world.observed.scan.objects.insert(id(orphan), live(orphan, json!({ "metadata": { "ownerReferences": [owner] } })));
    let draining = Draining { deleted: id("Widget/gone"), inventory: Vec::new(), volumes: Vec::new() };
    world.record.drain.draining.push(draining);
    assert_eq!(waves(&world.drain()), "orphan app team root");
}
