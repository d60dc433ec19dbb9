//! Builds generated repositories with our code and with the real kustomize. Both must refuse, or both must give the
//! same objects, but for the refusals of ours that are listed here.

mod objects;
mod patches;
mod repository;

use std::{collections::BTreeMap, thread};

use acceptance::{process::Folder, tools::command};
use serde_json::{Value, json};

use super::{File, build};
use crate::{
    manifest::{Role, yaml},
    testing,
};
use repository::{Files, ROOT};

/// We refuse these, in these words, though kustomize builds something. We never build what it refuses.
const INTENDED_DIFFERENCES: [(&str, &str); 12] = [
    ("this provider cannot", "We lack the feature, and say so by name."),
    ("kustomize would ignore", "kustomize drops the patch, or a part of it, without a word."),
    ("kustomize would make text of the null", "kustomize sets a label that the user meant to remove."),
    ("kustomize would leave the $patch", "The directive stays in the object, which the cluster then refuses."),
    ("$patch must be", "kustomize checks a directive only where the object has the field already."),
    ("is not supported; use $patch", "kustomize copies such a directive into the object."),
    ("each item of", "kustomize drops or doubles an item that has no merge key."),
    ("two items of", "kustomize keeps one of them, and the cluster would refuse both."),
    ("keeps notes of its own", "The result depends on annotations that kustomize keeps to itself."),
    ("needs an `op`", "kustomize checks an operation only if its target selects something."),
    ("\"from\" path is invalid", "kustomize copies a null from a field that is not there."),
    ("must be a", "The cluster would refuse the object's metadata."),
];

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Verdict {
    BothBuild,
    BothRefuse,
    WeRefuse(&'static str),
    Disagree(String),
}

#[test]
fn generated_repositories_build_as_in_kustomize() {
    let settings = testing::settings();
    let cases = if settings.factor > 1 { 5000 } else { 300 };
    let first = settings.seed * 1_000_000;
    let half = |start: u64| (first + start..first + cases).step_by(2).map(compare).collect::<Vec<_>>();
    let verdicts =
        thread::scope(|scope| [0, 1].map(|start| scope.spawn(move || half(start))).map(|it| it.join().unwrap()));
    let mut counts = BTreeMap::new();
    for verdict in verdicts.into_iter().flatten() {
        *counts.entry(verdict).or_insert(0) += 1;
    }
    for (verdict, count) in &counts {
        match verdict {
            Verdict::Disagree(report) => println!("{report}"),
            verdict => println!("{count} {verdict:?}"),
        }
    }
    assert!(!counts.keys().any(|verdict| matches!(verdict, Verdict::Disagree(_))), "with FLUX_SEED={}", settings.seed);
    assert!(counts[&Verdict::BothBuild] > cases / 3, "too few of the cases can be built to show much");
}

#[test]
fn folders_that_list_one_another_twice_are_refused_before_the_work_doubles_without_end() {
    let mut files = Files::from([("f18/kustomization.yaml".to_owned(), "resources: []".to_owned())]);
    for level in 0..18 {
        let next = format!("../f{}", level + 1);
        files.insert(format!("f{level}/kustomization.yaml"), json!({ "resources": [next, next] }).to_string());
    }
    assert!(ours("f0", &files).unwrap_err().contains("more than 1000 files"));
}

#[test]
fn a_path_stays_in_the_repository() {
    for (resource, phrase) in [
        ("../../a.yaml", "leads out of the repository"),
        ("/etc/a.yaml", "leads out of the repository"),
        ("https://token@forge.example/a.yaml", "nothing from a URL"),
        ("..", "a cycle"),
    ] {
        let files = Files::from([("a/kustomization.yaml".to_owned(), json!({ "resources": [resource] }).to_string())]);
        let problem = ours("a", &files).unwrap_err();
        assert!(problem.contains(phrase) && !problem.contains("token"), "{problem}");
    }
}

#[test]
fn an_error_quotes_no_value() {
    let text = "configMapGenerator: [{name: a, literals: 'PASSWORD=hunter2, expected x'}]";
    let problem = ours("a", &Files::from([("a/kustomization.yaml".to_owned(), text.to_owned())])).unwrap_err();
    assert_eq!(problem, "correct `configMapGenerator[0].literals`: it should be a sequence");
}

fn compare(seed: u64) -> Verdict {
    let files = repository::generate(&mut fastrand::Rng::with_seed(seed));
    let difference = match (ours(ROOT, &files), theirs(&files)) {
        (Err(_), Err(_)) => return Verdict::BothRefuse,
        (Ok(ours), Ok(theirs)) if ours == theirs => return Verdict::BothBuild,
        (Ok(ours), Ok(theirs)) => {
            let only = |a: &[Value], b: &[Value]| Value::from_iter(a.iter().filter(|it| !b.contains(it)).cloned());
            format!("only we build {}\nonly kustomize builds {}", only(&ours, &theirs), only(&theirs, &ours))
        }
        (Ok(_), Err(problem)) => format!("only kustomize refuses: {problem}"),
        (Err(problem), Ok(_)) => match INTENDED_DIFFERENCES.iter().find(|(words, _)| problem.contains(words)) {
            Some((words, _)) => return Verdict::WeRefuse(words),
            None => format!("only we refuse: {problem}"),
        },
    };
    let listing: String = files.iter().map(|(path, text)| format!("# {path}\n{text}\n")).collect();
    Verdict::Disagree(format!("case {seed}: {difference}\n{listing}"))
}

fn ours(folder: &str, files: &Files) -> Result<Vec<Value>, String> {
    let read = |path: &str| Ok(files.get(path).map(|text| File { bytes: text.clone().into(), role: Role::Extra }));
    let documents = build(folder, &read).map_err(|error| error.problem)?;
    Ok(comparable(documents.into_iter().map(|document| document.object.0)))
}

fn theirs(files: &Files) -> Result<Vec<Value>, String> {
    let folder = Folder::temporary();
    files.iter().for_each(|(path, text)| drop(folder.write(path, text)));
    // Flux lets a kustomization read any file of its repository.
    let arguments = ["build", "--load-restrictor=LoadRestrictionsNone", ROOT];
    let output = command("kustomize").args(arguments).current_dir(&*folder).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let documents = yaml::parse(str::from_utf8(&output.stdout).unwrap()).unwrap();
    Ok(comparable(documents.into_iter().map(|document| document.value)))
}

fn comparable(objects: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut objects: Vec<_> = objects.collect();
    objects.iter_mut().for_each(drop_unset);
    objects.sort_by_key(Value::to_string);
    objects
}

/// To the API server, a null and an empty map of labels or annotations are each a field left out.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.values_mut().for_each(drop_unset);
            let is_empty_map = |key: &str, it: &Value| ["labels", "annotations"].contains(&key) && *it == json!({});
            entries.retain(|key, value| !value.is_null() && !is_empty_map(key, value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
