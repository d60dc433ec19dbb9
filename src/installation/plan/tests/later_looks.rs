use super::*;
use crate::installation::{
    observed::OthersFinalizer,
    plan::{Facts, Planner, Replies},
    step::{Checkpoint, Step},
};

const WIDGETS: &str = "CustomResourceDefinition/widgets.test.example";

/// Has the planner start on the world, and then look again once it has `changed`. Gives what that look is refused with.
fn refusal(mut world: World, goal: Goal, changed: Edit, checkpoint: Checkpoint<'static>) -> Option<String> {
    let mut planner = Planner::new(goal, Intent::find(goal, &world.record, "a"));
    let replies = &Replies::default();
    let first = planner.decide(Checkpoint::Start, Facts { record: &world.record, observed: &world.observed, replies });
    assert!(first.is_ok_and(|steps| steps.iter().any(|step| matches!(step, Step::TakeTurn))));
    changed(&mut world);
    let second = planner.decide(checkpoint, Facts { record: &world.record, observed: &world.observed, replies });
    second.err().map(|refusal| refusal.notice()).map(|notice| format!("{}: {}", notice.summary, notice.detail))
}

#[track_caller]
fn assert_says(case: &str, said: Option<String>, expected: Option<&str>) {
    let is_right =
        said.as_ref().zip(expected).map_or(said.as_deref() == expected, |(said, words)| said.contains(words));
    assert!(is_right, "{case}: {said:?}");
}

fn hold_a_release(world: &mut World) {
    let (name, crd) = ("example.com/backup".into(), id(RELEASES).name);
    world.observed.others_finalizers.push(OthersFinalizer { name, crd, number: 0, examples: Vec::new() });
}

#[test]
fn an_update_stops_at_a_loss_that_its_first_look_did_not_show() {
    let cases: [(&str, Edit, Option<&str>); 6] = [
        ("nothing has changed", |_| (), None),
        ("an object has gone", |it| _ = it.observed.counts.insert(id(RELEASES).name, 0), None),
        ("another has come", |it| _ = it.observed.counts.insert(id(RELEASES).name, 2), Some("of the kind HelmRelease")),
        ("they can no longer be counted", |it| it.observed.counts.clear(), Some("of the kind HelmRelease")),
        ("one has another's finalizer", hold_a_release, Some("the finalizer example.com/backup")),
        ("another resource has come", |it| it.set_mark(&[INVENTORY, CONTROLLER, HELM], Some("flux/b")), Some("taken")),
    ];
    for (case, changed, expected) in cases {
        for checkpoint in [Checkpoint::HasTurn, Checkpoint::BeforePruning] {
            let mut world = World::installed();
            world.apply(RELEASES, Role::Flux, json!({ "spec": { "names": { "kind": "HelmRelease" } } }));
            world.observed.counts.insert(id(RELEASES).name, 1);
            [RELEASES, HELM].into_iter().for_each(|key| world.stop_asking_for(key));
            let spec = world.spec();
            assert_says(case, refusal(world, Goal::Update(&spec), changed, checkpoint), expected);
        }
    }
}

#[test]
fn a_destroy_stops_at_a_loss_that_its_first_look_did_not_show() {
    let neighbour: Edit = |it| drop(it.observed.neighbours.insert("other".into(), Vec::new()));
    let protect_tool: Edit = |it| it.edit(TOOL, marks::lasting_protection(&[names::NEVER_PRUNE]));
    let cases: [(&str, Edit, Edit, Option<&str>); 6] = [
        ("Flux has made an object", |_| (), |it| _ = it.observed.counts.insert(id(CRD).name, 9), None),
        ("a neighbour has come", |_| (), neighbour, None),
        ("one has gone", neighbour, |it| it.observed.neighbours.clear(), Some("Flux's CRDs")),
        ("a workload is no longer protected", protect_tool, |it| it.add_ours(TOOL, json!({})), Some(TOOL)),
        ("the operator has come", |_| (), |it| it.observed.operator = Operator::Here, Some("The Flux Operator")),
        (
            "another resource has",
            |_| (),
            |it| it.set_mark(&[CONTROLLER, HELM], Some("flux/b")),
            Some("Another resource"),
        ),
    ];
    for (case, at_first, changed, expected) in cases {
        let said = refusal(World::after(at_first), Goal::Remove(UNINSTALL, None), changed, Checkpoint::BeforeTeardown);
        assert_says(case, said, expected);
    }
}

#[test]
fn a_crd_of_manifests_stays_if_it_has_an_object_when_its_turn_comes() {
    for (count, is_deleted) in [(0, true), (1, false)] {
        let mut world = World::after(|it| it.apply(WIDGETS, Role::Extra, json!({})));
        world.observed.counts.insert(id(WIDGETS).name, count);
        let checkpoint = Checkpoint::BeforeOwnCrds(vec![world.observed.objects[&id(WIDGETS)].clone()]);
        let facts = Facts { record: &world.record, observed: &world.observed, replies: &Replies::default() };
        let steps =
            Planner::new(Goal::Remove(UNINSTALL, None), Intent::Destroy).decide(checkpoint, facts).ok().unwrap();
        assert_eq!(steps.iter().any(|step| matches!(step, Step::Delete(all) if !all.is_empty())), is_deleted);
    }
}
