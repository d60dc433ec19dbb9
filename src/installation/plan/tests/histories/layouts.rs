//! Random layouts of operators and their objects, drained by the real planner and interpreter in the model. The stand-in
//! cloud keeps the bill, and its referee judges.

use std::{collections::BTreeMap, pin::pin, sync::Mutex, time::Duration};

use acceptance::cloud::{
    Cloud, Plane,
    layout::{Deployer, Layout},
};
use futures::FutureExt;
use serde_json::json;

use super::{
    cluster::Cluster,
    config::{Config, file},
    world::{Model, Run},
};
use crate::{
    installation::{
        DrainOptions, Goal, Intent, OnDestroy, Record, Removal,
        hazard::Hazard,
        interpreter,
        plan::{
            Planner,
            tests::{in_words, live, object},
        },
    },
    manifest::{Id, Object},
    testing::{Settings, settings},
};

const IN_CI: u64 = 50;
/// In each of these a second destroy has once judged otherwise than the first.
const FOUND: [u64; 2] = [600_940, 601_117];
const TIME_TO_RELEASE: Duration = Duration::from_secs(5);
/// Nothing in a layout takes more ticks than this to be deployed.
const TICKS_TO_DEPLOY: usize = 12;

#[test]
fn no_layout_is_left_billing() {
    let Settings { seed, factor } = settings();
    let mut counts = BTreeMap::new();
    for seed in (0..IN_CI * u64::from(factor)).map(|number| seed * 100_000 + number) {
        let outcomes = drain(seed).unwrap_or_else(|faults| {
            println!("layout {seed}: {faults}");
            vec!["failed"]
        });
        outcomes.into_iter().chain(["layouts"]).for_each(|outcome| *counts.entry(outcome).or_insert(0) += 1);
    }
    println!("{counts:?}");
    let outcomes = ["clean", "named what stays", "stopped", "killed", "went on after Flux"];
    assert!(
        !counts.contains_key("failed") && outcomes.iter().all(|outcome| counts.contains_key(outcome)),
        "{counts:?}"
    );
}

#[test]
fn a_second_destroy_keeps_and_deletes_what_the_first_has_said() {
    assert_eq!(FOUND.map(|seed| drain(seed).err()), [None, None]);
}

fn drain(seed: u64) -> Result<Vec<&'static str>, String> {
    let (layout, mut random) = (Layout::random(seed), fastrand::Rng::with_seed(!seed));
    let config = Config { on_destroy: OnDestroy::Drain, manifests: Default::default(), ..Config::default() };
    let (model, mut record) = deploy(&layout, &config, random.bool());
    let drain = DrainOptions { deletes_claims: layout.deletes_claims, fails_on_leftovers: false };
    let goal = Goal::Remove(Removal { drain, ..config.removal() }, None);
    record.foresight.is_final = true;

    let (mut outcomes, mut has_ended) = (Vec::new(), false);
    if random.bool() {
        let (mut stopped, is_killed) = (record.clone(), random.bool());
        has_ended = run(&model, goal, &mut stopped, random.usize(..40));
        record = if is_killed { record } else { stopped };
        outcomes.push(if is_killed { "killed" } else { "stopped" });
    }
    has_ended = has_ended || run(&model, goal, &mut record, usize::MAX);

    let Run { cluster, cloud, told, .. } = &mut *model.run();
    let said =
        |is_wanted: fn(&Hazard) -> bool| in_words(told.iter().find(|it| is_wanted(it)).cloned().into_iter().collect());
    let (planned, reported) =
        (said(|it| matches!(it, Hazard::WillLeave(_))), said(|it| matches!(it, Hazard::HasLeft(_))));
    let cloud = cloud.as_mut().unwrap();
    let mut faults = cloud.judge(cluster, &planned, &reported, |key| layout.may_keep(key));
    faults.extend((!has_ended).then(|| "the destroy has failed".to_owned()));
    outcomes.push(if cloud.billed().is_empty() { "clean" } else { "named what stays" });
    let has_last_waves = |it: &Hazard| matches!(it, Hazard::DrainOrder { last_waves, .. } if !last_waves.is_empty());
    outcomes.extend(told.iter().any(has_last_waves).then_some("went on after Flux"));
    if faults.is_empty() {
        Ok(outcomes)
    } else {
        Err(format!("{faults:#?}\n{}\n{}", shown(&layout), in_words(told.clone())))
    }
}

/// Before Flux 2.8 a HelmRelease has no inventory.
fn deploy(layout: &Layout, config: &Config, has_old_releases: bool) -> (Model, Record) {
    let mut cluster = Cluster::new("a");
    cluster.create(&object("Namespace/kube-system", json!({})));
    let model = Model(Mutex::new(Run { cluster, cloud: Some(Cloud::new(TIME_TO_RELEASE)), ..Run::default() }));
    let mut record = Record::new("flux");
    assert!(run(&model, Goal::Create(&config.spec(None)), &mut record, usize::MAX));

    let mut run = model.run();
    run.cluster.has_old_releases = has_old_releases;
    for (has_dependencies, ticks) in [(false, TICKS_TO_DEPLOY), (true, 1)] {
        for (index, (deployer, objects)) in layout.folders(has_dependencies, declared).into_iter().enumerate() {
            let folder = if index == 0 { config.folder() } else { deployer.name.clone() };
            run.cluster.git.insert((folder, "all"), file(objects.into_iter().map(Object)));
        }
        for _ in 0..ticks {
            layout.by_hand.iter().for_each(|object| run.cluster.create(object));
            run.tick();
        }
    }
    let present: Vec<_> = run.cluster.objects.keys().map(Id::to_string).collect();
    assert!(layout.keys().iter().all(|key| present.contains(key)), "not all is deployed: {present:#?}");
    drop(run);
    (model, record)
}

fn declared(deployer: &Deployer) -> serde_json::Value {
    let kind = if deployer.is_release { "HelmRelease" } else { "Kustomization" };
    let mut declared =
        live(&format!("{kind}/flux/{}", deployer.name), json!({ "spec": { "path": deployer.name } })).object;
    declared.drop_server_fields();
    declared.0
}

/// Says whether the run has succeeded. It is stopped when it would make one write too many.
fn run(model: &Model, goal: Goal, record: &mut Record, writes: usize) -> bool {
    let mut run = model.run();
    (run.writes_left, run.calls, run.has_turn, run.cluster.is_locked) = (writes, 0, false, false);
    drop(run);
    let planner = Planner::new(goal, Intent::find(goal, record, "a"));
    let mut running = pin!(interpreter::run(model, planner, record));
    let result = std::iter::repeat_with(|| running.as_mut().now_or_never()).flatten().next().unwrap();
    result
        .inspect_err(|error| assert!(writes != usize::MAX || error.to_string().contains("stopped"), "{error}"))
        .is_ok()
}

fn shown(layout: &Layout) -> String {
    let line = |(deployer, objects): (&Deployer, Vec<serde_json::Value>)| {
        let keys: Vec<_> = objects.iter().map(acceptance::key_of).collect();
        format!("{}: {}", deployer.name, keys.join(" "))
    };
    layout.folders(true, declared).into_iter().map(line).collect::<Vec<_>>().join("\n")
}
