//! Between Terraform's state and an installation's record.

use super::front::Front;
use crate::{
    flux::names::DEFAULT_NAMESPACE,
    installation::{self, Foresight, Overview, Proof, Record, Summary},
    operation::{Error, Operation},
    provider::flux_objects::LATEST,
    terraform::{Diagnostic, Stored, Value},
};

pub(in crate::provider) const SCHEMA_VERSION: i64 = 2;

/// These attributes change whenever an object does.
pub(super) const SUMMARY: [&str; 2] = ["objects", "digest"];
/// These tell a reader what has changed in it.
pub(super) const OVERVIEW: [&str; 2] = ["fields", "sync_summary"];

pub(super) fn upgrade(version: i64, state: &mut Value) {
    if version >= 2 {
        return;
    }
    // Older schemas filled this in as a default, so it does not say that the user has asked for it.
    if *state.get("keep_namespace") == Value::Bool(false) {
        state.set("keep_namespace", Value::Null);
    }
    forget_overview(state);
}

/// In state of an older schema the overview may hold free text. A refresh makes it again from the record.
pub(in crate::provider) fn forget_overview(state: &mut Value) {
    OVERVIEW.into_iter().for_each(|name| state.set(name, Value::Null));
}

pub(in crate::provider) fn open(stored: &Stored) -> Result<Record, Diagnostic> {
    let namespace = stored.state.get("namespace").as_str().filter(|it| !it.is_empty());
    Record::from_bytes(&stored.private, namespace.unwrap_or(DEFAULT_NAMESPACE))
        .map_err(|problem| Diagnostic::error("Cannot open the resource's state", problem))
}

/// A blank record says nothing about the objects, so it leaves state as it is.
pub(in crate::provider) fn store(mut state: Value, record: &Record) -> Stored {
    if record.is_blank() {
        return Stored { state, private: Vec::new() };
    }
    set_summary(&mut state, Summary::as_found(record));
    state.set("images", Value::map(record.images()));
    set_overview(&mut state, &Overview::of_record(record));
    let mut record = record.clone();
    record.foresight = Foresight::default();
    Stored { state, private: record.to_bytes() }
}

/// An apply must give what was planned. That differs from the record's overview where nothing was to change and state
/// is from before these attributes; the next refresh then brings them up to date.
pub(super) fn store_as_planned(planned: Value, record: &Record) -> Stored {
    let mut stored = store(planned.clone(), record);
    for name in OVERVIEW.into_iter().filter(|name| planned.get(name).is_wholly_known()) {
        stored.state.set(name, planned.get(name).clone());
    }
    stored
}

pub(super) fn set_summary(resource: &mut Value, summary: Summary) {
    resource.set("objects", Value::map(summary.objects));
    resource.set("digest", summary.digest);
}

pub(super) fn set_overview(resource: &mut Value, overview: &Overview) {
    resource.set("fields", Value::map(overview.fields().into_iter().map(|(key, lines)| (key, Value::map(lines)))));
    resource.set("sync_summary", overview.sync());
}

pub(super) fn without_objects(state: Value, record: &Record) -> Stored {
    let mut stored = store(state, record);
    for name in ["objects", "images", "fields"] {
        stored.state.set(name, Value::Map(Default::default()));
    }
    stored.state.set("sync_summary", Value::Null);
    stored
}

/// Fills a blank record in from the cluster, if the installation that the state is of can be found there.
pub(super) async fn recognise<F: Front>(op: &Operation, state: &Value, record: &mut Record) -> Result<(), Error> {
    if !record.is_blank() {
        return Ok(());
    }
    // Only this provider's state has `objects`.
    let proof = match state.get("objects") {
        Value::Map(objects) => Proof::OurMark { listed: objects.keys().cloned().collect() },
        _ => Proof::UsersWord,
    };
    if installation::import(op, record, &proof).await?.is_some() && matches!(proof, Proof::UsersWord) {
        F::inherited_secrets(state).iter().for_each(|name| record.inherit_secret(name));
    }
    Ok(())
}

/// With `version = ""` or `"latest"`, state cannot say which version that came to mean.
pub(in crate::provider) fn installed_version<'a>(state: &'a Value, record: &'a Record) -> Option<&'a str> {
    state.get("version").as_str().filter(|text| !["", LATEST].contains(text)).or(record.version.as_deref())
}
