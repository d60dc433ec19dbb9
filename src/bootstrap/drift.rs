//! Refresh: compares the cluster with the record. It writes nothing and needs no release.

use super::{
    Record,
    marks::{self, Claim},
    record::{Entry, Seen},
    survey,
};
use crate::{
    cluster::{FIELD_MANAGER, concurrently},
    flux::{self, names},
    manifest::{
        Object, Role,
        health::{self, Health},
        owned,
    },
    operation::{Error, Operation},
    words::bullets,
};

/// False if the installation is not on this cluster.
pub async fn refresh(op: &Operation, record: &mut Record) -> Result<bool, Error> {
    if record.is_blank() {
        return Ok(super::import(op, record).await?.is_some());
    }
    if !op.is_on(&record.cluster).await? {
        return Ok(false);
    }
    let fetched = record.objects.iter().map(|entry| survey::find(&op.cluster, &entry.reference, &record.namespace));
    let found: Vec<_> = concurrently(fetched).await?.into_iter().map(|it| it.map(|(_, live)| live)).collect();
    let controllers: Vec<_> = (record.objects.iter().zip(&found))
        .filter_map(|(entry, live)| live.clone().filter(|_| survey::is_controller(entry)))
        .collect();
    if marks::claim(&controllers, record) == Claim::OtherResource {
        let detail = format!(
            "Flux in {} now belongs to another resource, so this one shows no drift, and destroying it leaves Flux \
             alone. To take it back, set adopt = true.",
            record.namespace
        );
        op.warn("Another resource has taken this installation over", detail);
        return Ok(true);
    }
    for (entry, live) in record.objects.iter_mut().zip(&found) {
        entry.seen = compare(entry, live.as_ref(), &record.namespace);
        // An unchanged image stays as planned, even where a webhook rewrites it to a mirror's.
        if survey::is_controller(entry) && entry.seen != Seen::Applied {
            entry.image = live.as_ref().map(|live| flux::image(live).to_owned());
        }
    }
    warn_of_ill_health(op, found.iter().flatten());
    Ok(found.iter().any(Option::is_some))
}

fn compare(entry: &Entry, live: Option<&Object>, namespace: &str) -> Seen {
    let Some(live) = live else { return Seen::Missing };
    let is_neighbours = names::is_flux_crd(entry.id()) && live.label(names::INSTANCE).is_some_and(|it| it != namespace);
    // A write-only value is compared in the plan, which has the configuration.
    let is_intact =
        is_neighbours || entry.role == Role::Credential || owned::fingerprint(live, FIELD_MANAGER) == entry.fingerprint;
    if is_intact && !entry.digest.is_empty() && !live.is_terminating() { Seen::Applied } else { Seen::Drifted }
}

/// Applying the same objects again would not cure it, so it is not drift.
fn warn_of_ill_health<'a>(op: &Operation, objects: impl Iterator<Item = &'a Object>) {
    let unwell = bullets(objects.filter_map(|live| match health::of(live) {
        Health::Ready => None,
        Health::Waiting(why) | Health::Failed(why) => Some(format!("{}: {why}", live.id())),
    }));
    if !unwell.is_empty() {
        op.warn("Flux is not healthy", format!("{unwell}\n\n`kubectl describe` on these tells more."));
    }
}
