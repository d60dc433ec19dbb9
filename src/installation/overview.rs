//! An installation in its reader's terms, for the attributes `fields` and `sync_summary`.
//!
//! They describe what there is, and the CLI's own diff then shows what changes. They are made from the record and
//! from what is asked for, never from a look at the cluster during the plan, so a saved plan always gives them again.
//!
//! Each field of Flux's objects and of the sync has a line, since the CLI can show an old value only if state has it.

use std::collections::BTreeMap;

use super::{
    Record, Spec,
    fields::{Fields, readable},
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

/// The labels and annotations that most of Flux's objects have. Each has one line, so that an upgrade relabels in one.
#[derive(Default)]
struct Shared(BTreeMap<Name, String>);

impl Shared {
    fn among(entries: &[&Entry]) -> Self {
        let flux_objects = entries.iter().filter(|entry| entry.role == Role::Flux);
        let mut counts = BTreeMap::new();
        for (name, value) in flux_objects.clone().flat_map(|entry| &entry.fields) {
            if name[0] == "metadata" {
                *counts.entry((name.clone(), value.to_string())).or_insert(0) += 1;
            }
        }
        let half = flux_objects.count() / 2;
        Self(counts.into_iter().filter(|(_, count)| *count > half + 1).map(|(field, _)| field).collect())
    }

    /// Whether the object's field goes by the shared line, and so has none of its own.
    fn covers(&self, entry: &Entry, name: &Name) -> bool {
        self.0.get(name).is_some_and(|text| value_of(&entry.fields, name).as_ref() == Some(text))
    }

    fn lines(&self, entries: &[&Entry]) -> Lines {
        let mut texts = self.0.clone();
        for entry in entries {
            for (name, now) in entry.drift.iter().filter(|(name, _)| self.covers(entry, name)) {
                texts.entry(name.clone()).and_modify(|text| *text += &format!("; on {} it is {now}", entry.id()));
            }
        }
        numbered(texts.into_iter().map(|(name, text)| (title(&name), text)))
    }
}

fn lines(entry: &Entry, shared: &Shared) -> Lines {
    // The user's own fields have no lines, so the plan can show only that the edit goes. The field itself stays.
    if !entry.shows_values() {
        return numbered(entry.drift.iter().map(|(name, now)| (format!("edit of {}", title(name)), now.to_string())));
    }
    // What has drifted comes last, and so takes the place of what was declared.
    let mut texts: BTreeMap<_, _> = entry.fields.iter().chain(&entry.drift).map(|(name, it)| (name, it)).collect();
    texts.retain(|name, _| !shared.covers(entry, name));
    numbered(texts.into_iter().map(|(name, value)| (title(name), value.to_string())))
}

/// Names that differ only in what is withheld of them are told apart by a number.
fn numbered(titled: impl Iterator<Item = (String, String)>) -> Lines {
    let (mut lines, mut counts) = (Lines::new(), BTreeMap::new());
    for (title, text) in titled {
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
