//! Random histories of a prerequisite, which Flux takes over at some point and then rules.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Mutex,
};

use futures::FutureExt;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;

use super::{
    cluster::Cluster,
    config::file,
    world::{Model, Run},
};
use crate::{
    flux::deployed,
    installation::{
        Goal, Intent, Record,
        day_zero::{Deployer, Holdings, Prerequisite},
        interpreter,
        plan::{
            Planner, refresh_prerequisite,
            tests::{CRD, RELEASES, controller, id, object},
        },
    },
    manifest::{Document, Id, Object, Role},
    testing::check,
};

const AGENT: &str = "Deployment/net/agent";
const SETTINGS: &str = "ConfigMap/net/settings";
const TRUST: &str = "ConfigMap/net/trust";
const KEYS: &str = "Secret/net/keys";
const ALL: [&str; 4] = [AGENT, SETTINGS, TRUST, KEYS];

#[derive(Clone, Debug)]
enum Step {
    Apply,
    /// The apply ends at the write with this number, and stores its record or is killed.
    StopApply(usize, bool),
    ChangeValue,
    SwitchDeployer,
    EditByHand(&'static str),
    DeleteByHand(&'static str),
    MakeByHand(&'static str),
    LoseState,
    InstallFlux,
    TakeOver,
    DropFieldInGit,
    PruneInGit(&'static str),
}

fn step() -> impl Strategy<Value = Step> {
    let key = || select(&ALL[..]);
    prop_oneof![
        6 => Just(Step::Apply),
        2 => (0..5_usize, any::<bool>()).prop_map(|(writes, is_killed)| Step::StopApply(writes, is_killed)),
        5 => select(vec![Step::ChangeValue, Step::SwitchDeployer, Step::LoseState, Step::InstallFlux, Step::DropFieldInGit]),
        2 => Just(Step::TakeOver),
        1 => key().prop_map(Step::EditByHand),
        2 => key().prop_map(Step::DeleteByHand),
        1 => key().prop_map(Step::MakeByHand),
        3 => key().prop_map(Step::PruneInGit),
    ]
}

#[test]
fn no_history_of_a_prerequisite_fights_flux_or_leaves_drift() {
    let counts = RefCell::new(BTreeMap::new());
    check(100, vec(step(), 10..30), |history| {
        let mut site = Site::new();
        history.iter().for_each(|step| site.take(step));
        site.outcomes.into_iter().for_each(|outcome| *counts.borrow_mut().entry(outcome).or_insert(0) += 1);
    });
    let counts = counts.into_inner();
    println!("{counts:?}");
    let outcomes = ["kept", "left to another", "left pruned", "dropped a field", "stopped"];
    assert!(outcomes.iter().all(|outcome| counts.contains_key(outcome)), "{counts:?}");
}

struct Site {
    model: Model,
    state: Option<Record>,
    value: usize,
    renderings: usize,
    handed_to: Deployer,
    /// Git has these, once it has taken the objects over.
    git: Option<BTreeMap<Id, Object>>,
    /// Flux has pruned these while the present state knew them.
    pruned: BTreeSet<Id>,
    is_applied: bool,
    outcomes: Vec<&'static str>,
}

impl Site {
    fn new() -> Self {
        let model = Model(Mutex::new(Run { cluster: Cluster::new("a"), has_turn: true, ..Run::default() }));
        let (state, git, pruned, outcomes) = Default::default();
        let handed_to = Deployer::Kustomization;
        Self { model, state, value: 0, renderings: 0, handed_to, git, pruned, is_applied: false, outcomes }
    }

    fn take(&mut self, step: &Step) {
        let was_applied = std::mem::replace(&mut self.is_applied, false);
        match *step {
            Step::Apply => self.apply(usize::MAX, false),
            Step::StopApply(writes, is_killed) => self.apply(writes, is_killed),
            Step::ChangeValue => self.value += 1,
            Step::SwitchDeployer if self.git.is_none() => {
                self.handed_to = Deployer::ALL.into_iter().find(|it| *it != self.handed_to).unwrap();
            }
            Step::EditByHand(key) if key != KEYS => {
                self.model.run().cluster.patch("kubectl-edit", &id(key), &json!({ "spec": { "value": "edited" } }));
            }
            Step::DeleteByHand(key) => self.model.run().cluster.delete(&id(key)),
            Step::MakeByHand(key) => self.make(&[("Namespace/net", json!({})), (key, json!({}))]),
            Step::LoseState => (self.state, self.pruned) = Default::default(),
            Step::InstallFlux => self.install_flux(),
            Step::TakeOver if was_applied && self.git.is_none() => {
                self.install_flux();
                self.git = Some(file(self.render()));
            }
            Step::DropFieldInGit => {
                let settings = self.git.as_mut().and_then(|git| git.get_mut(&id(SETTINGS)));
                settings.and_then(|settings| settings.remove(&["spec"], "optional"));
            }
            Step::PruneInGit(key) => {
                let is_pruned = self.git.as_mut().and_then(|git| git.remove(&id(key))).is_some();
                let is_known = self.state.is_some();
                self.pruned.extend((is_pruned && is_known).then(|| id(key)));
            }
            _ => {}
        }
        self.sync();
    }

    /// Each rendering has a new certificate.
    fn render(&mut self) -> Vec<Object> {
        self.renderings += 1;
        let certificate = format!("-----BEGIN CERTIFICATE-----{}", self.renderings);
        let mut keys = object(KEYS, json!({}));
        keys.put_datum("ca.crt", &certificate);
        vec![
            object(AGENT, json!({ "spec": { "value": self.value } })),
            object(SETTINGS, json!({ "spec": { "value": self.value, "optional": true } })),
            object(TRUST, json!({ "spec": { "value": self.value }, "data": { "ca": certificate } })),
            keys,
        ]
    }

    fn prerequisite(&mut self) -> Prerequisite {
        let documents = self.render().into_iter().map(|it| Document::made_by("test", Role::Prerequisite, it));
        Prerequisite::new(documents.collect(), "net", self.handed_to, true).unwrap()
    }

    /// Refreshes, as the CLI does, and says whether the plan has a change.
    fn plan(&mut self) -> bool {
        let prerequisite = self.prerequisite();
        let Some(record) = &mut self.state else { return true };
        let observed = self.model.run().cluster.for_prerequisite(ALL.map(id));
        refresh_prerequisite(record, &observed);
        !record.is_complete() || Holdings::after(&prerequisite, record).digests != Holdings::of(record).digests
    }

    fn apply(&mut self, writes: usize, is_killed: bool) {
        let before = self.model.run().cluster.clone();
        let has_succeeded = !self.plan() || self.run(writes, is_killed);
        let Run { cluster, written, .. } = &mut *self.model.run();
        assert_eq!(cluster.deletions.len(), before.deletions.len(), "something was deleted");
        for id in written.drain(..) {
            assert!(!self.pruned.contains(&id), "{id} was made again");
            let Some(live) = before.objects.get(&id) else { continue };
            assert!(deployed::parents(live).next().is_none(), "{id} was written, though Flux has it");
            assert!(before.origins[&id].manager != "kubectl", "{id} was written, though another has made it");
        }
        self.is_applied = has_succeeded;
        self.outcomes.extend((!has_succeeded).then_some("stopped"));
    }

    fn run(&mut self, writes: usize, is_killed: bool) -> bool {
        let (prerequisite, mut record) = (self.prerequisite(), self.state.clone().unwrap_or(Record::new("net")));
        let mut run = self.model.run();
        (run.writes_left, run.calls) = (writes, 0);
        drop(run);
        let goal = Goal::Prerequisite(&prerequisite);
        let result = {
            let planner = Planner::new(goal, Intent::find(goal, &record, "a"));
            let mut running = pin!(interpreter::run(&self.model, planner, &mut record));
            std::iter::repeat_with(|| running.as_mut().now_or_never()).flatten().next().unwrap()
        };
        assert!(result.is_ok() || writes != usize::MAX, "{result:?}");
        if result.is_ok() || (self.state.is_some() && !is_killed) {
            self.state = Some(record);
        }
        result.is_ok()
    }

    fn sync(&mut self) {
        let mut run = self.model.run();
        run.cluster.git.extend(self.git.clone().map(|git| (("network".to_owned(), "all"), git)));
        run.cluster.settle();
        drop(run);
        if self.git.is_some() {
            let key = format!("{}/flux/network", self.handed_to.kind().1);
            self.make(&[(&key, json!({ "spec": { "path": "network" } }))]);
            self.model.run().cluster.settle();
        }
        if self.is_applied {
            self.check_after_apply();
        }
    }

    fn check_after_apply(&mut self) {
        assert!(!self.plan(), "the next plan is not empty");
        let cluster = self.model.run().cluster.clone();
        let is_others = |key| cluster.origins.get(&id(key)).is_some_and(|origin| origin.manager == "kubectl");
        self.outcomes.extend(ALL.into_iter().any(is_others).then_some("left to another"));
        self.outcomes.extend((!self.pruned.is_empty()).then_some("left pruned"));
        if let Some(git) = &self.git {
            if git.get(&id(SETTINGS)).is_some_and(|it| it["spec"]["optional"].is_null()) {
                assert!(cluster.objects[&id(SETTINGS)]["spec"]["optional"].is_null(), "Git cannot drop a field");
                self.outcomes.push("dropped a field");
            }
            return;
        }
        // Where Flux is and all the objects have gone, they are taken to be pruned.
        if self.state.as_ref().is_some_and(|record| record.objects.iter().any(|entry| entry.is_handed_over)) {
            assert!(cluster.objects.contains_key(&id(CRD)), "a hand-over is recorded, and there is no Flux");
            return;
        }
        for key in [AGENT, SETTINGS, TRUST].into_iter().filter(|key| !is_others(key)) {
            assert_eq!(cluster.objects[&id(key)]["spec"]["value"], self.value, "{key} is not as declared");
        }
        if !is_others(TRUST) && !is_others(KEYS) {
            assert_eq!(cluster.objects[&id(TRUST)].datum("ca"), cluster.objects[&id(KEYS)].datum("ca.crt"));
        }
        self.outcomes.push("kept");
    }

    fn install_flux(&mut self) {
        self.make(&[
            ("Namespace/flux", json!({})),
            (CRD, json!({})),
            (RELEASES, json!({})),
            ("Deployment/flux/kustomize-controller", controller("kustomize-controller")),
            ("Deployment/flux/helm-controller", controller("helm-controller")),
            ("Kustomization/flux/root", json!({ "spec": { "path": "root" } })),
        ]);
    }

    /// Makes those that are missing.
    fn make(&self, objects: &[(&str, serde_json::Value)]) {
        let cluster = &mut self.model.run().cluster;
        for (key, body) in objects {
            if !cluster.objects.contains_key(&id(key)) {
                assert!(cluster.apply("kubectl", &object(key, body.clone())).is_ok());
            }
        }
    }
}
