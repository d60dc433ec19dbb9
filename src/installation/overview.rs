//! An installation in its reader's terms, for the attributes `fields` and `sync_summary`.
//!
//! They describe what there is, and the CLI's own diff then shows what changes. They are made from the record and
//! from what is asked for, never from a look at the cluster during the plan, so a saved plan always gives them again.
//!
//! With a line for every field, state would be twice as large. So only the fields that people tune and review always
//! have one. Any other gets its line when it first changes, and that line says what the value was.

use std::collections::BTreeMap;

use super::{
    Record, Spec,
    fields::{ABSENT, Fields, readable},
    record::{Entry, Seen, keyed},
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
        let mut all = keyed(others.iter().map(|entry| (entry.id().clone(), lines(entry))));
        let shared = take_shared(&mut all, others.iter().filter(|entry| entry.role == Role::Flux).count());
        all.insert(SHARED.into(), shared);
        all.insert(CRDS.into(), crds.iter().filter_map(|crd| Some((crd.id().name.clone(), crd_line(crd)?))).collect());
        all.retain(|_, lines| !lines.is_empty());
        all
    }

    /// Says in one sentence what Flux syncs, with every default spelt out.
    pub fn sync(&self) -> Option<String> {
        let sync = || self.0.iter().filter(|entry| entry.role == Role::Sync);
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

fn lines(entry: &Entry) -> Lines {
    let mut texts: BTreeMap<&Name, String> = BTreeMap::new();
    for (name, value) in entry.fields.iter().filter(|(name, _)| is_always_shown(entry.role, name)) {
        texts.insert(name, value.to_string());
    }
    for (name, former) in entry.former.iter().filter(|(name, _)| !is_always_shown(entry.role, name)) {
        texts.insert(name, format!("{}, was {former}", value_of(&entry.fields, name).unwrap_or(ABSENT.into())));
    }
    for (name, now) in &entry.drift {
        // Where the line goes with the drift, the plan has no other place for the value that comes back.
        let declared = value_of(&entry.fields, name).filter(|_| entry.shows_values());
        let instead = declared.filter(|_| !texts.contains_key(name)).map(|it| format!(", should be {it}"));
        texts.insert(name, format!("{now}{}", instead.unwrap_or_default()));
    }
    // Names that differ only in what is withheld of them are told apart by a number.
    let (mut lines, mut counts) = (Lines::new(), BTreeMap::new());
    for (name, text) in texts {
        let title = title(&readable(name));
        let count = counts.entry(title.clone()).and_modify(|count| *count += 1).or_insert(1);
        lines.insert(if *count == 1 { title } else { format!("{title} {count}") }, text);
    }
    lines
}

fn is_always_shown(role: Role, name: &[String]) -> bool {
    let steps: Vec<_> = name.iter().map(String::as_str).collect();
    match (role, steps.strip_prefix(&POD)) {
        (Role::Flux, Some(pod)) => matches!(pod, ["containers", _, "image" | "args" | "resources", ..]),
        (Role::Flux, None) => matches!(steps[..], ["rules" | "subjects", ..] | ["roleRef", "name"]),
        (Role::Sync, _) => steps[0] == "spec",
        (Role::Extra | Role::Credential | Role::Prerequisite, _) => false,
    }
}

fn title(name: &[String]) -> String {
    let steps: Vec<_> = name.iter().map(String::as_str).collect();
    match (steps.strip_prefix(&POD), &steps[..]) {
        (Some(["containers", container, "args", flag]), _) => format!("{container} {flag}"),
        (Some(["containers", container, _, ..]), _) => format!("{container} {}", dotted(&name[5..])),
        (Some([_, ..]), _) => format!("pod {}", dotted(&name[3..])),
        (_, ["spec", "template", "metadata", _, ..]) => format!("pod {}", dotted(&name[3..])),
        (_, ["rules", about]) => format!("rule on {about}"),
        (_, ["subjects", subject]) => format!("subject {subject}"),
        _ => dotted(name),
    }
}

fn crd_line(crd: &Entry) -> Option<String> {
    let versions = value_of(&crd.fields, &["spec".into(), "versions".into()]).filter(|_| crd.shows_values());
    let drift = crd.drift.iter().map(|(name, now)| format!("{} is {now}", dotted(&readable(name))));
    let parts: Vec<_> = versions.into_iter().chain(drift).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// Takes out each label or annotation whose line most of Flux's objects have, so that an upgrade relabels them in one.
fn take_shared(all: &mut BTreeMap<String, Lines>, flux_objects: usize) -> Lines {
    let mut counts = BTreeMap::new();
    for (name, text) in all.values().flatten().filter(|(name, _)| name.starts_with("metadata.")) {
        *counts.entry((name.clone(), text.clone())).or_insert(0) += 1;
    }
    let shared: Lines = counts.into_iter().filter(|(_, count)| *count > flux_objects / 2 + 1).map(|it| it.0).collect();
    all.values_mut().for_each(|lines| lines.retain(|name, text| shared.get(name) != Some(text)));
    shared
}

fn value_of(fields: &Fields, name: &[String]) -> Option<String> {
    fields.iter().find(|(known, _)| known == name).map(|(_, value)| value.to_string())
}
