//! The fields of an object as a record keeps them, which is with no free text from the configuration. The form is a
//! stored format.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::marks;
use crate::{
    flux::{Version, names},
    free_text,
    manifest::{
        Document, Role, Vocabulary, digest,
        leaves::{Leaf, Name, dotted, leaves},
    },
    mask::{self, HIDDEN},
};

/// This stands for the value of a field that is not there.
pub(super) const ABSENT: &str = "(none)";
/// A step of a name that may not be shown is kept as this and its digest, by which it is known again in an object.
const WITHHELD_STEP: char = '\0';

pub(super) type Fields = Vec<(Name, Shown)>;

/// This has the digest of each step of a name, and so is the same whether or not they are withheld.
pub(super) type Key = Vec<String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Shown {
    Text(String),
    Withheld(Withheld),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Withheld {
    /// The text is in this argument, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// Only Flux's objects have this, and only for what we have declared. Any other text may be a weak password.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// The text has changed this often. Without a count, its line would look the same before and after.
    changes: u32,
}

impl Shown {
    /// Whether this is known to stand for the text.
    pub(super) fn is(&self, text: &str) -> bool {
        match self {
            Self::Text(known) => known == text,
            Self::Withheld(withheld) => withheld.digest == Some(digest_of(text)),
        }
    }

    /// Whether the two are known to stand for different texts.
    fn differs_from(&self, other: &Self) -> bool {
        self.digest().zip(other.digest()).is_some_and(|(one, other)| one != other)
    }

    fn digest(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(digest_of(text)),
            Self::Withheld(withheld) => withheld.digest.clone(),
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Withheld { from, changes, .. } = match self {
            Self::Text(text) => return f.write_str(text),
            Self::Withheld(withheld) => withheld,
        };
        let place = from.as_ref().map_or("hidden".to_owned(), |argument| format!("from {argument}"));
        if *changes == 0 { write!(f, "({place})") } else { write!(f, "({place}, change {changes})") }
    }
}

/// Gives the fields of a document. Of the user's own documents no value is kept, and of a Secret's nothing at all.
pub(super) fn declared(document: &Document) -> Fields {
    let (role, vocabulary) = (document.role, &*document.vocabulary);
    let field = |leaf: Leaf| {
        let shown = if may_show(&leaf, role, vocabulary) {
            Shown::Text(leaf.value)
        } else if role.is_fluxs() {
            let from = vocabulary.argument_with(&leaf.value).or(vocabulary.argument_with(&leaf.name.join(" ")));
            Shown::Withheld(Withheld { from: from.map(String::from), digest: Some(digest_of(&leaf.value)), changes: 0 })
        } else {
            Shown::Withheld(Withheld::default())
        };
        (stored_name(&leaf.name, vocabulary), shown)
    };
    listed(role, leaves(&document.object)).map(field).collect()
}

/// Gives the fields of leaves that were found on the cluster, and may once have been declared.
pub(super) fn found(role: Role, leaves: Vec<Leaf>, vocabulary: &Vocabulary) -> Fields {
    let field = |leaf: Leaf| {
        let is_shown = may_show(&leaf, role, vocabulary);
        let shown =
            if is_shown { Shown::Text(mask::masked(&leaf.value)) } else { Shown::Withheld(Withheld::default()) };
        (stored_name(&leaf.name, vocabulary), shown)
    };
    listed(role, leaves).map(field).collect()
}

/// Formats before 3 kept all text that did not look like a secret.
pub(super) fn migrated(role: Role, old: Fields, vocabulary: &Vocabulary) -> Fields {
    let field = |(name, shown): (Name, Shown)| {
        let leaf = Leaf { name, pointer: Vec::new(), value: shown.to_string(), may_be_secret: false };
        let is_whole = !leaf.value.contains(HIDDEN);
        let shown = if leaf.value == ABSENT || (is_whole && may_show(&leaf, role, vocabulary)) {
            shown
        } else {
            Shown::Withheld(Withheld { digest: is_whole.then(|| digest_of(&leaf.value)), ..Withheld::default() })
        };
        (stored_name(&leaf.name, vocabulary), shown)
    };
    old.into_iter().map(field).collect()
}

/// Counts the changes to what `next` withholds. It gives `former` with the last value of each field that changes for the
/// first time, or whose `drift` is reverted.
pub(super) fn note_changes(last: &Fields, next: &mut Fields, former: &Fields, drift: &Fields) -> Fields {
    if last == next && drift.is_empty() {
        return former.clone();
    }
    let (mut last, mut former, drift) = (by_key(last), by_key(former), by_key(drift));
    let absent = Shown::Text(ABSENT.into());
    for (name, new) in next.iter_mut() {
        let key = key(name);
        let old = last.remove(&key).map_or(absent.clone(), |(_, old)| old);
        let has_changed = old == absent || old.differs_from(new);
        if let (Shown::Withheld(old), Shown::Withheld(new)) = (&old, &mut *new) {
            new.changes = old.changes + u32::from(has_changed);
        }
        if let Some((former_name, _)) = former.get_mut(&key) {
            former_name.clone_from(name);
        } else if has_changed || drift.contains_key(&key) {
            former.insert(key, (name.clone(), old));
        }
    }
    // What is left of the last fields has been dropped.
    last.extend(former);
    let mut former: Fields = last.into_values().collect();
    former.sort_by(|one, other| one.0.cmp(&other.0));
    former
}

pub(super) fn by_key(fields: &Fields) -> BTreeMap<Key, (Name, Shown)> {
    fields.iter().map(|field| (key(&field.0), field.clone())).collect()
}

pub(super) fn key(name: &[String]) -> Key {
    name.iter().map(|step| step.strip_prefix(WITHHELD_STEP).map_or_else(|| digest_of(step), String::from)).collect()
}

/// Gives the name of a live object's field, less each step that one of `ours` withholds or that repeats free text.
pub(super) fn live_name<'a>(name: &[String], ours: impl Iterator<Item = &'a (Name, Shown)> + Clone) -> Name {
    let stored_step = |step: &String| {
        let withheld = withheld_step(step);
        let is_an_edit_of_ours = free_text::is_in(step) && !Vocabulary::default().may_show(step);
        if is_an_edit_of_ours || ours.clone().any(|(name, _)| name.contains(&withheld)) {
            withheld
        } else {
            step.clone()
        }
    };
    name.iter().map(stored_step).collect()
}

/// Gives the name of a field in a file that someone else may have written, less each step that may be free text.
pub(super) fn shown_name(name: &[String], vocabulary: &Vocabulary) -> String {
    dotted(&readable(&stored_name(name, vocabulary)))
}

/// Gives a stored name as a reader sees it.
pub(super) fn readable(name: &[String]) -> Name {
    name.iter().map(|step| if step.starts_with(WITHHELD_STEP) { HIDDEN.to_owned() } else { step.clone() }).collect()
}

/// Whether a value may be shown. A few fields may be whatever they say, since no review could do without them.
pub(super) fn may_show(leaf: &Leaf, role: Role, vocabulary: &Vocabulary) -> bool {
    let steps: Vec<_> = leaf.name.iter().map(String::as_str).collect();
    let is_needed = match (role, &steps[..]) {
        (Role::Flux, [.., "containers" | "initContainers", _, "image"]) => true,
        (Role::Flux, [.., "labels", names::VERSION]) => {
            leaf.value.parse::<Version>().is_ok_and(|it| !it.is_prerelease())
        }
        (Role::Sync, ["spec", "path"] | ["spec", "ref", "branch"]) => true,
        _ => false,
    };
    role.is_fluxs() && !leaf.may_be_secret && (is_needed || vocabulary.may_show(&leaf.value))
}

fn listed(role: Role, leaves: Vec<Leaf>) -> impl Iterator<Item = Leaf> {
    let has_fields = !matches!(role, Role::Credential | Role::Prerequisite);
    leaves.into_iter().filter(move |leaf| has_fields && !marks::is_bookkeeping(&leaf.name))
}

fn stored_name(name: &[String], vocabulary: &Vocabulary) -> Name {
    name.iter().map(|step| if vocabulary.may_show(step) { step.clone() } else { withheld_step(step) }).collect()
}

fn withheld_step(step: &str) -> String {
    format!("{WITHHELD_STEP}{}", digest_of(step))
}

fn digest_of(text: &str) -> String {
    digest(&text.into())
}
