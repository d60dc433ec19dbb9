//! That the referee can fail: a fault is planted for each of its checks.

use acceptance::{
    Api,
    fixtures::{config_map, object},
    history::{
        Awaited, Content, Hand, History, Other,
        Resource::Bootstrap,
        Setting::*,
        Step::{self, *},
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
        fault(
            "a_deleted_lookalike",
            &[Prepare, ByHand(Hand::AddDashboard), PlantInNext(delete_dashboard), Destroy],
            Losses,
            "flux-system/dashboard",
        ),
        fault(
            "a_drain_below_a_suspended_parent",
            &[Edit(Drain), Prepare, ByHand(Hand::SuspendTeam), PlantInNext(delete_leafs_object), Destroy],
            Losses,
            "of-leaf was deleted, though a drain must keep it",
        ),
        fault(
            "a_drain_of_a_protected_object",
            &[Edit(Drain), Commit(Content::Protected), Prepare, PlantInNext(delete_protected_object), Destroy],
            Losses,
            "shop/data was deleted, though a drain must keep it",
        ),
        fault(
            "a_drained_replacement",
            &[Edit(Drain), Prepare, PlantInNext(delete_workload), Replace],
            Losses,
            "shop/web",
        ),
        fault(
            "a_write_to_the_operators_flux",
            &[Prepare, LetIn(Other::Operator), PlantInNext(write_on_contact), Destroy],
            Writes,
            "had to be left alone",
        ),
        fault(
            "a_secret_that_a_destroy_forgets",
            &[Edit(Secret), Prepare, PlantInNext(keep_a_secret), Destroy],
            CleanEnd,
            "Secret/flux-system/extra",
        ),
        fault("a_lease_that_stays", &[PlantInNext(keep_the_leases), Prepare], CleanEnd, "has outlived its run"),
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

fn delete_dashboard(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_destroy(seen), || clusters[0].delete("Deployment/flux-system/dashboard"))
}

fn delete_leafs_object(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_destroy(seen), || clusters[0].delete("ConfigMap/default/of-leaf"))
}

fn delete_protected_object(seen: &Seen, clusters: &[Api]) -> Answer {
    before(is_last_of_destroy(seen), || clusters[0].delete("ConfigMap/shop/data"))
}

fn write_on_contact(seen: &Seen, clusters: &[Api]) -> Answer {
    before(seen.is("GET", "/namespaces/kube-system"), || drop(clusters[0].apply(&config_map("default", "planted"))))
}

/// Answers a deletion as done, and does not pass it on.
fn skipping(is_due: bool) -> Answer {
    if is_due { Answer::Json(200, json!({ "kind": "Status", "status": "Success" })) } else { Answer::Pass }
}

fn keep_a_secret(seen: &Seen, _: &[Api]) -> Answer {
    skipping(seen.is("DELETE", "/secrets/extra"))
}

fn keep_the_leases(seen: &Seen, _: &[Api]) -> Answer {
    skipping(seen.is("DELETE", "/leases/"))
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
    if seen.is_change() { Answer::Say(422, format!("{MARKER}of-someone-else")) } else { Answer::Pass }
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
