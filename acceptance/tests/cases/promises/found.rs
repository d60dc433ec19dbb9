//! Short histories that once broke a promise.

use acceptance::history::{
    Awaited, Content, Hand, History, How, Other,
    Resource::{self, Bootstrap, BootstrapGit},
    Setting::*,
    Step::{self, *},
    Stop,
};

use crate::{Generated, needs};

const STOP_EARLY: Step = StopNext(Stop { among: None, after: 3, how: How::LostReply });

pub fn cases() -> Vec<Generated> {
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
