use super::*;
use crate::installation::{Mishap, intent_of};

#[test]
fn an_update_is_a_move_for_as_long_as_it_has_not_finished_on_the_new_cluster() {
    let cases: [(Edit, Intent); 4] = [
        (|_| (), Intent::Update),
        (|it| it.record = Record::new("flux"), Intent::Create),
        (|it| it.observed.cluster = "b".into(), Intent::Move { is_resumed: false }),
        (|it| it.record.is_moving = true, Intent::Move { is_resumed: true }),
    ];
    for (edit, expected) in cases {
        let world = World::after(edit);
        assert_eq!(world.inputs(&world.spec()).intent, expected);
    }
}

#[test]
fn a_delete_has_the_intent_that_its_record_and_its_plan_show() {
    let clean_up = |after, is_followed_by_create| Intent::CleanUp { after, is_followed_by_create };
    let failed: Edit = |it| it.record.phase = Phase::Creating;
    let moving: Edit = |it| it.record.is_moving = true;
    let replaced: Edit = |it| it.record.foresight.is_replaced = true;
    let planned: Edit = |it| it.record.foresight.is_final = true;
    let cases: [(&[Edit], OnDestroy, Intent); 10] = [
        (&[], OnDestroy::Uninstall, Intent::Destroy),
        (&[replaced], OnDestroy::Drain, Intent::Replace),
        (&[failed], OnDestroy::Forget, Intent::Forget),
        (&[failed, |it| it.record.foresight.has_successor = true], OnDestroy::Forget, Intent::HandOver),
        (&[failed], OnDestroy::Drain, clean_up(Mishap::FailedCreate, true)),
        (&[failed, planned], OnDestroy::Drain, clean_up(Mishap::FailedCreate, false)),
        (&[failed, moving], OnDestroy::Drain, clean_up(Mishap::UnfinishedMove, false)),
        (&[moving, replaced], OnDestroy::Drain, clean_up(Mishap::UnfinishedMove, true)),
        (&[|it| it.record.was_recognised = true], OnDestroy::Drain, clean_up(Mishap::LostRecord, true)),
        (&[|it| it.record.phase = Phase::TakingOver], OnDestroy::Drain, Intent::Destroy),
    ];
    for (edits, mode, expected) in cases {
        let mut world = World::installed();
        edits.iter().for_each(|edit| edit(&mut world));
        assert_eq!(intent_of(Removal { mode, ..UNINSTALL }, &world.record), expected);
    }
}
