//! Short histories that once broke a promise.

use acceptance::history::{
    Awaited, Content, Hand, History, How, Obstacle, Other,
    Resource::{self, Bootstrap, BootstrapGit},
    Setting::*,
    Step::{self, *},
    Stop,
};

use crate::{Generated, needs};

const STOP_EARLY: Step = StopNext(Stop { among: None, after: 3, how: How::LostReply });

pub fn cases() -> Vec<Generated> {
    let mut cases = with_no_other_test();
    cases.extend(
        with_a_written_test().into_iter().map(|it| Generated { needs: &[needs::releases, needs::long_run], ..it }),
    );
    cases
}

/// A written test covers the ground of each, so the referee judges these only in the long run.
fn with_a_written_test() -> Vec<Generated> {
    let (apply_elsewhere, kill) = (
        [Edit(NoSync), Apply, Edit(NoWait), SavePlan, SwitchCluster, LetIn(Other::FluxCli), ApplySaved, Destroy],
        StopNext(Stop::at("apply secrets/extra #1", How::Kill)),
    );
    let histories: [(&str, &[Step]); 12] = [
        ("a_saved_plan_leaves_another_clusters_flux_alone", &apply_elsewhere),
        ("a_destroy_leaves_the_operators_flux_alone", &[Apply, LetIn(Other::Operator), Destroy]),
        ("a_destroy_leaves_a_lookalike", &[Apply, ByHand(Hand::AddDashboard), Destroy]),
        ("a_policys_words_recreate_nothing", &[Edit(Tool), Apply, Block(Obstacle::Freeze), Edit(ToolScaled), Apply]),
        ("a_drain_keeps_all_below_a_suspended_parent", &[Edit(Drain), Apply, ByHand(Hand::SuspendTeam), Destroy]),
        ("a_drain_keeps_a_protected_object", &[Edit(Drain), Commit(Content::Protected), Apply, Destroy]),
        ("flux_keeps_its_own_namespace", &[Commit(Content::FluxsNamespace), Apply, Commit(Content::FluxsNamespace)]),
        ("a_root_that_was_moved_by_hand_draws_a_warning", &[Edit(OtherPath), Apply, ByHand(Hand::MoveRoot), Apply]),
        ("an_unknown_value_hides_no_move", &[Apply, Edit(OtherPath), Edit(UnknownSubstitution), Apply]),
        ("a_replacement_is_not_drained", &[Edit(Drain), Apply, Replace]),
        ("what_a_killed_update_made_is_destroyed", &[Apply, Edit(Secret), kill, Apply, Destroy]),
        ("a_secret_that_a_policy_quotes_is_hidden", &[Apply, Block(Obstacle::Quotation), Edit(Rotated), Apply]),
    ];
    histories.into_iter().map(|(name, steps)| case(name, Bootstrap, steps)).collect()
}

fn with_no_other_test() -> Vec<Generated> {
    vec![
        case(
            "a_saved_plan_applies_after_its_secret_has_gone",
            Bootstrap,
            &[Apply, Edit(DebugLog), SavePlan, ByHand(Hand::DeleteLogin), ApplySaved, ExpectSuccess],
        ),
        case(
            "a_drain_takes_its_marks_off_what_a_second_flux_keeps",
            Bootstrap,
            &[Edit(Drain), Apply, LetIn(Other::SecondFlux), Destroy, ExpectSuccess],
        ),
        case(
            "a_destroy_names_its_own_deployers_where_the_crds_stay",
            Bootstrap,
            &[Edit(Child), Apply, LetIn(Other::SecondFlux), Destroy, ExpectSuccess],
        ),
        case(
            "a_destroy_removes_what_a_killed_takeover_has_marked",
            Bootstrap,
            &[Apply, RenameWithoutMoved, StopNext(Stop::at("apply support #1", How::Kill)), Apply, Destroy],
        ),
        case(
            "a_field_that_leaves_our_files_is_no_drift",
            BootstrapGit,
            &[LetIn(Other::FluxBootstrap), Import, Edit(NewerVersion), Apply, ExpectSuccess],
        ),
        case(
            "an_apply_waits_for_the_namespace_that_a_killed_destroy_deleted",
            BootstrapGit,
            &[Prepare, StopNext(Stop::at("delete namespaces #1", How::Kill)), Destroy, Apply, ExpectSuccess],
        ),
        case(
            "a_move_to_another_cluster_leaves_the_first_its_files",
            BootstrapGit,
            &[Prepare, SwitchCluster, Apply, ExpectSuccess],
        ),
        case(
            "a_stopped_move_to_another_cluster_leaves_the_first_its_files",
            BootstrapGit,
            &[Prepare, SwitchCluster, STOP_EARLY, Apply, Apply, ExpectSuccess],
        ),
        case(
            "a_destroy_after_a_stopped_move_leaves_the_first_cluster_its_files",
            BootstrapGit,
            &[Prepare, SwitchCluster, STOP_EARLY, Apply, Destroy, ExpectSuccess],
        ),
        case(
            "a_destroy_after_a_move_that_was_stopped_twice_leaves_the_first_cluster_its_files",
            BootstrapGit,
            // Only from the second apply on does the move no longer look like a failed create.
            &[Prepare, SwitchCluster, STOP_EARLY, Apply, STOP_EARLY, Apply, Destroy, ExpectSuccess],
        ),
        case(
            "a_destroy_leaves_what_the_user_keeps_in_fluxs_namespace",
            BootstrapGit,
            &[Prepare, ByHand(Hand::AddStore), ByHand(Hand::AddGizmos), Destroy, ExpectSuccess],
        ),
        case(
            "a_destroy_leaves_the_objects_of_a_crd_of_manifests",
            Bootstrap,
            &[
                Edit(OwnCrd),
                Commit(Content::Store),
                Prepare,
                ByHand(Hand::AddGizmos),
                Await(Awaited::Head),
                Destroy,
                ExpectSuccess,
            ],
        ),
        case(
            "a_stopped_move_is_still_protected",
            Bootstrap,
            &[Edit(Protected), Prepare, SwitchCluster, STOP_EARLY, Apply, Destroy],
        ),
    ]
}

fn case(name: &str, resource: Resource, steps: &[Step]) -> Generated {
    let history = History::new(resource, steps);
    Generated::new(format!("promises::found::{name}"), &[needs::releases], move || history.assert_kept())
}
