//! An installation in its reader's terms, for the attributes `fields` and `sync_summary`.
//!
//! They describe what there is, and the CLI's own diff then shows what changes. They are made from the record and
//! from what is asked for, never from a look at the cluster during the plan, so a saved plan always gives them again.
//!
//! With a line for every field, state would be twice as large. So only the fields that people tune and review always
//! have one. Any other gets its line when it first changes or drifts. The CLI has no old value to show for a new line, so
//! a second one has that, and stays as it is through later changes.

use std::collections::BTreeMap;

use super::{
    Record, Spec,
    fields::{ABSENT, Fields, readable},
    record::{Entry, Seen},
    summary::keyed,
};
use crate::{
    flux::names,
    manifest::{
        Role, kinds,
        leaves::{Name, dotted},
    },
};

const CRDS: &str = "CustomResourceDefinition";
const SHARED: &str = "Flux's objects in general";
const POD: [&str; 3] = ["spec", "template", "spec"];

type Lines = BTreeMap<String, String>;

pub struct Overview(Vec<Entry>);

impl Overview {
    pub fn of_record(record: &Record) -> Self {
        Self(record.objects.iter().filter(|entry| entry.seen != Seen::Missing).cloned().collect())
    }

    /// Gives the overview as it will be once `spec` has been applied over `record`.
    pub fn after(spec: &Spec, record: Option<&Record>) -> Self {
        let last = |id| record.and_then(|record| record.entry(&id));
        Self(spec.objects.documents().map(|document| Entry::declared(document, last(document.object.id()))).collect())
    }

    /// Gives the lines of each object by its key.
    pub fn fields(&self) -> BTreeMap<String, Lines> {
        // Which of an imported object's fields would go depends on the configuration, so a warning of the plan tells.
        let applied = self.0.iter().filter(|entry| !entry.is_imported());
        let (crds, others): (Vec<_>, Vec<_>) = applied.partition(|entry| entry.id().is(kinds::CRD));
        let shared = Shared::among(&others);
        let mut all = keyed(others.iter().map(|entry| (entry.id().clone(), lines(entry, &shared))));
        all.insert(SHARED.into(), shared.lines(&others));
        all.insert(CRDS.into(), crds.iter().filter_map(|crd| Some((crd.id().name.clone(), crd_line(crd)?))).collect());
        all.retain(|_, lines| !lines.is_empty());
        all
    }

    /// Says in one sentence what Flux syncs, with every default spelt out.
    pub fn sync(&self) -> Option<String> {
        let sync = || self.0.iter().filter(|entry| entry.role == Role::Sync);
        let lines = |entry| lines(entry, &Shared::default());
        let root = lines(sync().find(|entry| entry.id().is(names::KUSTOMIZATION))?);
        let source = sync().find(|entry| !entry.id().is(names::KUSTOMIZATION))?;
        let (mut place, source) = (format!("the {} {}", source.id().kind, source.id().name), lines(source));
        let what = match root.get("spec.path").map(String::as_str) {
            None | Some("" | "." | "./" | "/") => "EVERYTHING (path ./) in".to_owned(),
            Some(path) => format!("{path} from"),
        };
        for (name, value) in &source {
            match name.strip_prefix("spec.ref.") {
                Some("name") => place += &format!(" at {value}"),
                Some(kind) => place += &format!(" at {kind} {value}"),
                None => {}
            }
        }
        let prunes = root.get("spec.prune").is_some_and(|prune| prune.starts_with("true"));
        let (interval, pruning) = (source.get("spec.interval")?, if prunes { "prunes" } else { "does not prune" });
        Some(format!("Applies {what} {place}, checks every {interval}, and {pruning}."))
    }
}

/// What a line tells of.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Field(Name),
    EarlierValue(Name),
    /// The user's own fields have no lines, so a plan can show only that an edit of one goes.
    Edit(Name),
}

type Texts = BTreeMap<Subject, String>;

/// The labels and annotations that most of Flux's objects have. Each has one line, so that an upgrade relabels in one.
#[derive(Default)]
struct Shared(Texts);

impl Shared {
    fn among(entries: &[&Entry]) -> Self {
        let flux_objects = entries.iter().filter(|entry| entry.role == Role::Flux);
        let mut counts = BTreeMap::new();
        for line in flux_objects.clone().flat_map(|entry| as_declared(entry)) {
            if matches!(&line.0, Subject::Field(name) | Subject::EarlierValue(name) if name[0] == "metadata") {
                *counts.entry(line).or_insert(0) += 1;
            }
        }
        let half = flux_objects.count() / 2;
        Self(counts.into_iter().filter(|(_, count)| *count > half + 1).map(|(line, _)| line).collect())
    }

    /// Whether an object's line, as declared, is the shared one.
    fn covers(&self, declared: &Texts, subject: &Subject) -> bool {
        self.0.get(subject).is_some_and(|text| declared.get(subject) == Some(text))
    }

    fn lines(&self, entries: &[&Entry]) -> Lines {
        let mut texts = self.0.clone();
        for entry in entries {
            let declared = as_declared(entry);
            for (subject, now) in drift(entry).filter(|(subject, _)| self.covers(&declared, subject)) {
                texts.entry(subject).and_modify(|text| *text += &format!("; on {} it is {now}", entry.id()));
            }
        }
        titled(texts)
    }
}

fn lines(entry: &Entry, shared: &Shared) -> Lines {
    let declared = as_declared(entry);
    let mut texts = declared.clone();
    texts.extend(drift(entry));
    texts.retain(|subject, _| !shared.covers(&declared, subject));
    titled(texts)
}

fn as_declared(entry: &Entry) -> Texts {
    let mut texts = Texts::new();
    for (name, value) in entry.fields.iter().filter(|(name, _)| is_always_shown(entry.role, name)) {
        texts.insert(Subject::Field(name.clone()), value.to_string());
    }
    for (name, earlier) in entry.former.iter().filter(|(name, _)| !is_always_shown(entry.role, name)) {
        let (earlier, now) = (earlier.to_string(), value_of(&entry.fields, name).unwrap_or(ABSENT.into()));
        if earlier != now && earlier != ABSENT {
            texts.insert(Subject::EarlierValue(name.clone()), earlier);
        }
        texts.insert(Subject::Field(name.clone()), now);
    }
    texts
}

fn drift(entry: &Entry) -> impl Iterator<Item = (Subject, String)> {
    let subject = if entry.shows_values() { Subject::Field } else { Subject::Edit };
    entry.drift.iter().map(move |(name, now)| (subject(name.clone()), now.to_string()))
}

fn is_always_shown(role: Role, name: &[String]) -> bool {
    let steps: Vec<_> = name.iter().map(String::as_str).collect();
    match (role, steps.strip_prefix(&POD)) {
        (Role::Flux, Some(pod)) => matches!(pod, ["containers", _, "image" | "args" | "resources", ..]),
        (Role::Flux, None) => matches!(
            steps[..],
            ["rules" | "subjects", ..] | ["roleRef", "name"] | ["spec", "replicas"] | [.., "labels", names::VERSION]
        ),
        (Role::Sync, _) => steps[0] == "spec",
        (Role::Extra | Role::Credential | Role::Prerequisite, _) => false,
    }
}

/// Names that differ only in what is withheld of them are told apart by a number.
fn titled(texts: Texts) -> Lines {
    let (mut lines, mut counts) = (Lines::new(), BTreeMap::new());
    for (subject, text) in texts {
        let title = match subject {
            Subject::Field(name) => title(&name),
            Subject::EarlierValue(name) => format!("{}, earlier", title(&name)),
            Subject::Edit(name) => format!("edit of {}", title(&name)),
        };
        let count = counts.entry(title.clone()).and_modify(|count| *count += 1).or_insert(1);
        lines.insert(if *count == 1 { title } else { format!("{title} {count}") }, text);
    }
    lines
}

fn title(name: &[String]) -> String {
    let name = readable(name);
    let steps: Vec<_> = name.iter().map(String::as_str).collect();
    match (steps.strip_prefix(&POD), &steps[..]) {
        (Some(["containers", container, "args", flag]), _) => format!("{container} {flag}"),
        (Some(["containers", container, _, ..]), _) => format!("{container} {}", dotted(&name[5..])),
        (Some([_, ..]), _) => format!("pod {}", dotted(&name[3..])),
        (_, ["spec", "template", "metadata", _, ..]) => format!("pod {}", dotted(&name[3..])),
        (_, ["rules", about]) => format!("rule on {about}"),
        (_, ["subjects", subject]) => format!("subject {subject}"),
        _ => dotted(&name),
    }
}

fn crd_line(crd: &Entry) -> Option<String> {
    let versions = value_of(&crd.fields, &["spec".into(), "versions".into()]).filter(|_| crd.shows_values());
    let drift = crd.drift.iter().map(|(name, now)| format!("{} is {now}", dotted(&readable(name))));
    let parts: Vec<_> = versions.into_iter().chain(drift).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn value_of(fields: &Fields, name: &[String]) -> Option<String> {
    fields.iter().find(|(known, _)| known == name).map(|(_, value)| value.to_string())
}
