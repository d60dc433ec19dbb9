//! Whether an object is ready, judged from that object alone, by the rules of kstatus and Flux's conventions.

mod built_in;
mod custom;
#[cfg(test)]
mod tests;
mod verdict;

use Health::{Failed, Ready, Waiting};
use verdict::awaited;
pub use verdict::{Health, current, describe, without_message};

use super::{Object, text};

pub fn of(object: &Object) -> Health {
    if is_static(object) && !object.is_terminating() {
        return Ready;
    }
    let rules = [unsettled, custom::failure, in_progress, built_in::of, custom::unready];
    let reports_ready = is_flux(object) && object.kind() != "ExternalArtifact";
    let verdict = rules.iter().find_map(|rule| rule(object)).unwrap_or_else(|| {
        if reports_ready || object.condition("Ready").is_some() { awaited(object, "Ready", "True") } else { Ready }
    });
    match verdict {
        Waiting(_) if is_suspended(object) && !object.is_terminating() => {
            Waiting("it is suspended, so Flux does not reconcile it".into())
        }
        verdict => verdict,
    }
}

pub fn is_suspended(object: &Object) -> bool {
    is_flux(object) && object["spec"]["suspend"] == true
}

fn is_flux(object: &Object) -> bool {
    object.id().group.ends_with(".fluxcd.io")
}

/// `wanted` is `Type` or `Type=Status`. An object that has failed in some other way is not waited for.
pub fn by_condition(object: &Object, wanted: &str) -> Health {
    let (name, status) = wanted.split_once('=').unwrap_or((wanted, "True"));
    unsettled(object).unwrap_or_else(|| match (awaited(object, name, status), of(object)) {
        (Waiting(_), failed @ Failed(_)) => failed,
        (verdict, _) => verdict,
    })
}

/// For an object that was `written` by us. A Deployment that returns to an earlier template goes on showing the failure
/// of the rollout before, even under its new generation.
pub fn since(written: &Object, live: &Object) -> Health {
    let is_inherited = unsettled(written).is_some()
        && live.condition("Progressing").is_some_and(|condition| Some(condition) == written.condition("Progressing"));
    match of(live) {
        Failed(_) if is_inherited => Waiting("its new rollout has not reported yet".into()),
        verdict => verdict,
    }
}

/// A status that cannot be trusted at all.
fn unsettled(object: &Object) -> Option<Health> {
    if object.is_terminating() {
        return Some(Waiting("it is being deleted".into()));
    }
    let generation = object["metadata"]["generation"].as_i64()?;
    match object["status"]["observedGeneration"].as_i64()? {
        observed if observed == generation => half_written(object),
        // Flux's controllers move this only on success, and date each condition instead.
        _ if let Some(stalled) =
            current(object, "Stalled", "True").filter(|it| it["observedGeneration"] == generation) =>
        {
            Some(Failed(describe(stalled)))
        }
        _ if let Some(ready) = object.condition("Ready").filter(|it| it["observedGeneration"] == generation) => {
            Some(Waiting(describe(ready)))
        }
        ..=0 => Some(Waiting("no controller has looked at it yet".into())),
        observed => Some(Waiting(format!("its status is for generation {observed}, not yet for {generation}"))),
    }
}

/// Flux writes an object's conditions first and the rest of its status next. In between, `Ready` names a revision that
/// the rest does not have yet.
fn half_written(object: &Object) -> Option<Health> {
    let message = text(&current(object, "Ready", "True").filter(|_| is_flux(object))?["message"]);
    let revision = match object.kind() {
        "Kustomization" if message.starts_with("Applied revision") => &object["status"]["lastAppliedRevision"],
        "GitRepository" | "OCIRepository" | "Bucket" if message.starts_with("stored artifact") => {
            &object["status"]["artifact"]["revision"]
        }
        "HelmChart" if message.contains("chart with version '") => &object["status"]["artifact"]["revision"],
        _ => return None,
    };
    let is_whole = revision.as_str().is_some_and(|revision| {
        // After a change of algorithm, a Bucket keeps its old digest for as long as its content stays the same.
        let has_other_algorithm =
            object.kind() == "Bucket" && revision.split_once(':').is_some_and(|(name, _)| !message.contains(name));
        message.ends_with(revision) || message.contains(&format!("{revision}'")) || has_other_algorithm
    });
    (!is_whole).then(|| Waiting("Flux has written only part of its new status".into()))
}

fn in_progress(object: &Object) -> Option<Health> {
    if let Some(stalled) = current(object, "Stalled", "True") {
        return Some(Failed(describe(stalled)));
    }
    let reconciling = current(object, "Reconciling", "True")?;
    // During retries it is `Ready` that holds the error.
    Some(Waiting(describe(current(object, "Ready", "False").unwrap_or(reconciling))))
}

/// Flux's kinds that no controller reports on.
pub fn is_static(object: &Object) -> bool {
    let is_notification = object.api_version().starts_with("notification.toolkit.fluxcd.io/")
        && matches!(object.kind(), "Alert" | "Provider")
        && !matches!(object.reference().version.as_str(), "v1beta1" | "v1beta2");
    is_notification || (object.is(("source.toolkit.fluxcd.io", "HelmRepository")) && object["spec"]["type"] == "oci")
}
