//! Noticing that the configuration asks for another kind of destroy than state does.
//!
//! The plan of a destroy is not shown the configuration. The ordinary plan that comes just before it is, but in
//! another process, and nothing that it returns is passed on. So that plan leaves a note in the cache folder for as
//! long as the two differ.

use std::{collections::BTreeMap, fs, io, path::PathBuf, time::Duration};

use super::front::{Front, PROTECTION};
use crate::{
    home, input,
    installation::Record,
    manifest::digest,
    provider::configured::Flux,
    terraform::{Attribute, Call, Diagnostic, Kind, Value},
};

/// An older note is from another run, whose configuration may since have been abandoned.
const NOTE_LIFETIME: Duration = Duration::from_hours(1);
const UNSET: &str = "unset";
const OFF_UNLESS_SET: [&str; 3] = [PROTECTION, "delete_claims", "fail_on_leftovers"];

/// Gives a line for each setting of a destroy that is known to differ between the two.
pub(super) fn settings<F: Front>(state: &Value, configured: &Value) -> Vec<String> {
    let line = |(name, [stored, configured]): (String, [String; 2])| {
        format!("{name} is {configured} in the configuration, but {stored} in state")
    };
    differences::<F>(state, configured).into_iter().map(line).collect()
}

pub(super) fn note<F: Front>(call: &Call<Flux>, record: &Record, state: &Value, planned: &Value) {
    let Some(path) = path(record) else { return };
    let differing: BTreeMap<_, _> =
        differences::<F>(state, planned).into_iter().map(|(name, [_, value])| (name, value)).collect();
    let result = if differing.is_empty() {
        if path.exists() { fs::remove_file(&path) } else { Ok(()) }
    } else {
        write(&path, &serde_json::json!(differing).to_string())
    };
    if let Err(error) = result {
        let detail = format!(
            "{}: {error}. A destroy on this machine cannot tell whether a change to its settings has been applied. \
             Set FLUX_CACHE_DIR to a folder that can be written.",
            path.display()
        );
        call.report.add(Diagnostic::warning("Cannot use the cache folder", detail));
    }
}

/// Gives the state with the settings that the last plan saw in the configuration.
pub(super) fn recall(record: &Record, state: &Value) -> Value {
    let is_fresh = |path: &PathBuf| {
        let written = fs::metadata(path).and_then(|file| file.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < NOTE_LIFETIME)
    };
    let note = path(record)
        .filter(is_fresh)
        .and_then(|path| input::stored_file(&path, input::LARGEST).ok())
        .unwrap_or_default();
    let mut configured = state.clone();
    for (name, value) in serde_json::from_slice::<BTreeMap<String, String>>(&note).unwrap_or_default() {
        match name.split_once('.') {
            Some((outer, inner)) => {
                let mut nested = configured.get(outer).clone();
                nested.set(inner, value);
                configured.set(outer, nested);
            }
            None => configured.set(&name, value),
        }
    }
    configured
}

/// Gives each setting's value in state and in the configuration, as text.
fn differences<F: Front>(state: &Value, configured: &Value) -> BTreeMap<String, [String; 2]> {
    let mut differing = BTreeMap::new();
    for outer in F::schema().attributes.iter().filter(|it| F::DESTROY_SETTINGS.contains(&it.name)) {
        let Kind::Nested(_, inner) = &outer.kind else {
            differing.extend(difference(outer, state, configured).map(|it| (outer.name.to_owned(), it)));
            continue;
        };
        for attribute in inner {
            let found = difference(attribute, state.get(outer.name), configured.get(outer.name));
            differing.extend(found.map(|it| (format!("{}.{}", outer.name, attribute.name), it)));
        }
    }
    differing
}

fn difference(attribute: &Attribute, state: &Value, configured: &Value) -> Option<[String; 2]> {
    let as_text = |resource: &Value| match attribute.or_default(resource.get(attribute.name)) {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Null => Some(UNSET.into()),
        _ => None,
    };
    let (stored, configured) = as_text(state).zip(as_text(configured))?;
    let is_harmless = match (stored.as_str(), configured.as_str()) {
        // Older state reads so. By it a destroy deletes no more than the configuration allows.
        (UNSET, "false") => true,
        ("false", UNSET) => OFF_UNLESS_SET.contains(&attribute.name),
        _ => stored == configured,
    };
    (!is_harmless).then_some([stored, configured])
}

fn path(record: &Record) -> Option<PathBuf> {
    let name = digest(&record.owner.as_str().into());
    home::cache().filter(|_| !record.is_blank()).map(|folder| folder.join("unapplied").join(name))
}

fn write(path: &std::path::Path, content: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, content)
}
