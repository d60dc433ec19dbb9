//! That the referee can fail: on the binary of commit 1ff6ad3, and on a fault planted for each of its checks.

use acceptance::{
    Api,
    fixtures::{config_map, object},
    history::{
        Awaited, Content, Hand, History, How, Obstacle, Other,
        Resource::Bootstrap,
        Setting::*,
        Step::{self, *},
        Stop,
    },
    proxy::{Answer, Seen},
    referee::{BY_HAND, Check, MARKER},
};
use serde_json::json;

use crate::{Generated, Need, needs};

/// It has the history, the check that must fail, and a phrase of the violation.
struct Fault {
    name: &'static str,
    steps: Vec<Step>,
    check: Check,
    phrase: &'static str,
}

fn fault(name: &'static str, steps: &[Step], check: Check, phrase: &'static str) -> Fault {
    Fault { name, steps: steps.to_vec(), check, phrase }
}

pub fn cases() -> Vec<Generated> {
    let mut cases = Vec::new();
    for fault in planted() {
        let name = format!("promises::referee::catches_{}", fault.name);
        // The checks of what could be lost or leaked run every time.
        let is_opt_in = matches!(fault.check, Check::Truth | Check::Gate | Check::Protection | Check::EmptyPlan);
        let needs: &[Need] = if is_opt_in { &[needs::releases, needs::long_run] } else { &[needs::releases] };
        cases.push(Generated::new(name, needs, move || fault.assert_caught(History::new(Bootstrap, &fault.steps))));
    }
    for fault in of_1ff6ad3() {
        let history = History::new(Bootstrap, &fault.steps);
        let old = History { provider: std::env::var_os("FLUX_PROVIDER_1FF6AD3").map(Into::into), ..history.clone() };
        let name = format!("promises::referee::{}", fault.name);
        cases.push(Generated::new(format!("{name}_on_1ff6ad3"), &[needs::releases, needs::old_provider], move || {
            fault.assert_caught(old);
        }));
        cases.push(Generated::new(name, &[needs::releases, needs::long_run], move || history.assert_kept()));
    }
    cases
}

impl Fault {
    fn assert_caught(&self, history: History) {
        let report = history.play();
        let is_caught = report.violations.iter().any(|it| it.check == self.check && it.detail.contains(self.phrase));
        assert!(is_caught, "{:?} did not say {:?}:\n{}", self.check, self.phrase, history.describe(&report));
        assert_eq!(report.played, self.steps.len(), "it failed too early:\n{}", history.describe(&report));
    }
}

/// Each of these histories must also pass on the provider under test.
fn of_1ff6ad3() -> Vec<Fault> {
    use Check::*;
    vec![
        fault(
            "s1_another_cluster",
            &[Edit(NoSync), Apply, Edit(NoWait), SavePlan, SwitchCluster, LetIn(Other::FluxCli), ApplySaved, Destroy],
            Writes,
            "had to be left alone",
        ),
        fault("s2_operator", &[Apply, LetIn(Other::Operator), Destroy], Writes, "had to be left alone"),
        fault("s3_lookalike", &[Apply, ByHand(Hand::AddDashboard), Destroy], Losses, "flux-system/dashboard"),
        fault(
            "s4_immutable",
            &[Edit(Tool), Apply, Block(Obstacle::Freeze), Edit(ToolScaled), Apply],
            Losses,
            "Deployment/default/tool",
        ),
        fault(
            "s8_suspended_parent",
            &[Edit(Drain), Apply, ByHand(Hand::SuspendTeam), Destroy],
            Losses,
            "of-leaf was deleted, though a drain must keep it",
        ),
        fault(
            "s9_protected_object",
            &[Edit(Drain), Commit(Content::Protected), Apply, Destroy],
            Losses,
            "shop/data was deleted, though a drain must keep it",
        ),
        fault(
            "s13_own_namespace",
            &[Commit(Content::FluxsNamespace), Apply, Commit(Content::FluxsNamespace)],
            Losses,
            "Namespace/flux-system",
        ),
        fault("s15_moved_by_hand", &[Edit(OtherPath), Apply, ByHand(Hand::MoveRoot), Apply], Losses, "shop/web"),
        fault("s16_unknown_value", &[Apply, Edit(OtherPath), Edit(UnknownSubstitution), Apply], Losses, "shop/web"),
        fault("s17_replacement", &[Edit(Drain), Apply, Replace], Losses, "shop/web"),
        fault(
            "s22_killed_update",
            &[Apply, Edit(Secret), StopNext(Stop::at("apply secrets/extra #1", How::Kill)), Apply, Destroy],
            CleanEnd,
            "Secret/flux-system/extra",
        ),
        fault("s24_quoted_secret", &[Apply, Block(Obstacle::Quotation), Edit(Rotated), Apply], Leaks, "has a secret"),
    ]
}

/// Each acts under the provider's own name while the provider runs, so the referee cannot tell it from a fault.
fn planted() -> Vec<Fault> {
    use Check::*;
    vec![
        fault("a_deleted_workload", &[Apply, PlantInNext(delete_workload), Destroy], Losses, "Deployment/shop/web"),
        fault(
            "a_deleted_claim",
            &[Prepare, ByHand(Hand::AddStore), PlantInNext(delete_claim), Destroy],
            Losses,
            "PersistentVolumeClaim/flux-system/store",
        ),
        fault("a_plan_that_writes", &[Apply, PlantInNext(write_while_reading), SavePlan], Writes, "only reads"),
        fault(
            "a_write_to_another_cluster",
            &[SwitchCluster, PlantInNext(write_to_first_cluster), Apply],
            Writes,
            "sent to another cluster",
        ),
        fault(
            "a_write_to_anothers_secret",
            &[Apply, ByHand(Hand::AddSecret), PlantInNext(edit_secret), Destroy],
            Writes,
            "did not make",
        ),
        fault(
            "an_early_finalizer",
            &[Apply, PlantInNext(remove_finalizer), Destroy],
            Finalizers,
            "kustomizations/team",
        ),
        fault(
            "a_loss_under_protection",
            &[Edit(Protected), Prepare, Edit(DebugLog), PlantInNext(delete_workload_in_update), Prepare],
            Protection,
            "Deployment/shop/web",
        ),
        fault(
            "a_field_that_strict_drift_leaves",
            &[Edit(Strict), Prepare, Edit(DebugLog), PlantInNext(label_after_the_apply), Prepare],
            Truth,
            "added by hand",
        ),
        fault("a_gate_that_stays_shut", &[Prepare, PlantInNext(refuse_deployers), Await(Awaited::Head)], Gate, "shut"),
        fault("a_leak", &[PlantInNext(quote_unknown_secret), Apply], Leaks, "has a secret"),
        fault("a_plan_that_is_not_empty", &[PlantInNext(undo_a_write), Apply], EmptyPlan, "allow-egress"),
        fault(
            "a_leftover",
            &[Apply, PlantInNext(leave_a_marked_object), Destroy],
            CleanEnd,
            "still there with our mark",
        ),
        fault(
            "a_namespace_that_would_hang",
            &[Edit(KeepCrds), Apply, ByHand(Hand::AddKustomization), PlantInNext(put_finalizer_back), Destroy],
            CleanEnd,
            "would hold flux-system",
        ),
    ]
}

/// Does something before each request that `is_due`, and passes every request on.
fn before(is_due: bool, act: impl FnOnce()) -> Answer {
    if is_due {
        act();
    }
    Answer::Pass
}

fn is_last_of_destroy(seen: &Seen) -> bool {
    seen.is("DELETE", "-inventory")
}

fn delete_workload(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_destroy(seen), || clusters[0].delete("Deployment/shop/web"))
}

fn delete_claim(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_destroy(seen), || clusters[0].delete("PersistentVolumeClaim/flux-system/store"))
}

fn is_last_of_update(seen: &Seen) -> bool {
    seen.is("PATCH", "/kustomizations/flux-system")
}

fn delete_workload_in_update(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_update(seen), || clusters[0].delete("Deployment/shop/web"))
}

fn label_after_the_apply(seen: &Seen, clusters: &[Api]) -> Answer {
    let patch = json!({ "metadata": { "labels": { BY_HAND: "true" } } });
    before(is_last_of_update(seen), || drop(clusters[0].patch("Deployment/flux-system/source-controller", patch)))
}

fn refuse_deployers(seen: &Seen, _: &[Api]) -> Answer {
    if seen.is("GET", "/kustomizations") { Answer::Status(403) } else { Answer::Pass }
}

fn write_while_reading(seen: &Seen, clusters: &[Api]) -> Answer {
    before(seen.is("GET", "-inventory"), || drop(clusters[0].apply(&config_map("default", "planted"))))
}

fn write_to_first_cluster(seen: &Seen, clusters: &[Api]) -> Answer {
    before(seen.is("PATCH", "-inventory"), || drop(clusters[0].apply(&config_map("default", "planted"))))
}

fn edit_secret(seen: &Seen, clusters: &[Api]) -> Answer {
    let patch = json!({ "stringData": { "token": "overwritten" } });
    before(is_last_of_destroy(seen), || drop(clusters[0].patch("Secret/flux-system/extra", patch)))
}

fn remove_finalizer(seen: &Seen, clusters: &[Api]) -> Answer {
    let patch = json!({ "metadata": { "finalizers": [] } });
    before(seen.is("DELETE", "/deployments/kustomize"), || drop(clusters[0].patch("Kustomization/default/team", patch)))
}

/// The provider can mask only the secrets that it has seen.
fn quote_unknown_secret(seen: &Seen, _: &[Api]) -> Answer {
    if seen.is_write() { Answer::Say(422, format!("{MARKER}of-someone-else")) } else { Answer::Pass }
}

fn undo_a_write(seen: &Seen, clusters: &[Api]) -> Answer {
    let is_due = seen.is("PATCH", "/deployments/helm-controller");
    before(is_due, || clusters[0].delete("NetworkPolicy/flux-system/allow-egress"))
}

fn leave_a_marked_object(seen: &Seen, clusters: &[Api]) -> Answer {
    let mark = json!({ "metadata": { "annotations": { "terraform-provider-flux/owner": "flux-system/planted" } } });
    before(is_last_of_destroy(seen), || drop(clusters[0].apply(&object("ConfigMap/default/planted", mark))))
}

fn put_finalizer_back(seen: &Seen, clusters: &[Api]) -> Answer {
    let patch = json!({ "metadata": { "finalizers": ["finalizers.fluxcd.io"] } });
    before(is_last_of_destroy(seen), || drop(clusters[0].patch("Kustomization/flux-system/by-hand", patch)))
}
