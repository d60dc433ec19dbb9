//! Staged server-side apply. An object that is already as it should be is not written.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{
    Desired, Record, adopt,
    found::{Found, Place, is_current, is_kept_by_neighbour},
    marks,
    record::{Entry, Seen, digest_of},
    survey,
};
use crate::{
    cluster::{self, Address, FIELD_MANAGER, concurrently},
    flux,
    manifest::{
        Document, Object, Role,
        kinds::{self, Stage},
        owned,
    },
    operation::{Error, Operation, Pace},
};

/// With several API servers, one may learn of a new CRD a little after another calls it established.
const CRD_SPREAD: Duration = Duration::from_secs(10);

const STAGES: [(Stage, &str); 5] = [
    (Stage::Definitions, "applying CRDs and roles"),
    (Stage::Settings, "applying accounts and settings"),
    (Stage::Workloads, "applying the controllers"),
    (Stage::Custom, "applying custom objects"),
    (Stage::Hooks, "applying webhooks"),
];

/// Gives every desired object as the cluster now has it.
pub(super) async fn all(
    op: &Operation,
    desired: &Desired,
    mut found: Found,
    record: &mut Record,
) -> Result<Vec<(Address, Object)>, Error> {
    concurrently(found.missing_namespaces.iter().map(|name| op.ensure_namespace(name))).await?;
    let mut applied = Vec::new();
    for (stage, phase) in STAGES {
        // Controllers crash without their CRDs, and objects cannot be made without theirs.
        if stage == Stage::Workloads {
            op.phase("waiting for the CRDs to be established");
            let crds: Vec<_> = applied.iter().filter(|(_, live): &&(_, Object)| live.is(kinds::CRD)).cloned().collect();
            op.wait_until_healthy(&crds).await?;
            op.cluster.forget_discovery().await;
        }
        op.phase(phase);
        let mut writes = FuturesUnordered::new();
        for document in desired.objects.documents().filter(|it| kinds::stage(&it.object.id()) == stage) {
            let Some(Place { address, live }) = found.places.remove(&document.object.id()) else { continue };
            match live {
                Some((_, live))
                    if is_current(document, &live, record)
                        || is_kept_by_neighbour(&document.object, &live, &found.neighbours) =>
                {
                    record.put(entry(document, &live));
                    applied.push((address, live));
                }
                live => {
                    let is_adopted =
                        desired.adopt || record.entry(&document.object.id()).is_some_and(|it| it.digest.is_empty());
                    let absorbs = live.as_ref().is_some_and(|(_, it)| {
                        (is_adopted && adopt::is_foreign(it)) || adopt::is_taken_from_git(it, desired)
                    });
                    // Recorded first, so that a write whose reply never comes is still cleaned up.
                    if record.entry(&document.object.id()).is_none() {
                        record.put(Entry::unapplied(document.object.reference(), document.role, Seen::Missing));
                    }
                    let object = marks::marked(&document.object, record);
                    writes.push(async move {
                        let written = async {
                            if absorbs {
                                adopt::absorb_managers(op, &address, &object, desired.is_in_git).await?;
                            }
                            write(op, &address, object, live.map(|(_, live)| live)).await
                        };
                        (document, written.await, address)
                    });
                }
            }
        }
        // The rest of a stage runs on after an error, so that the record knows how each write ended.
        let mut first_error = None;
        while let Some((document, result, address)) = writes.next().await {
            match result {
                Ok(live) => {
                    record.put(entry(document, &live));
                    applied.push((address, live));
                }
                Err(error) => first_error = first_error.or(Some(with_origin(error, document))),
            }
        }
        first_error.map_or(Ok(()), Err)?;
    }
    Ok(applied)
}

pub(super) fn entry(document: &Document, live: &Object) -> Entry {
    let mut entry = Entry::unapplied(document.object.reference(), document.role, Seen::Applied);
    entry.digest = digest_of(document);
    if document.role != Role::Credential {
        entry.fingerprint = owned::fingerprint(live, FIELD_MANAGER);
    }
    entry.image = survey::is_controller(&entry).then(|| flux::image(&document.object).to_owned());
    entry
}

async fn write(op: &Operation, address: &Address, mut object: Object, live: Option<Object>) -> Result<Object, Error> {
    object.set_namespace(&address.namespace);
    if let Some(live) = live.as_ref().filter(|live| live.is_terminating()) {
        op.wait_until_gone(address, live).await?;
    }
    match (apply(op, address, &object).await, live) {
        (Err(error), Some(live)) if error.is_immutable_field() => {
            if !is_safe_to_recreate(&live) {
                let detail = format!(
                    "{error}\n\nRecreating it could lose data or an address, so delete it yourself, or undo the change."
                );
                return Err(Error::refusal(format!("{address} cannot be changed in place"), detail));
            }
            // Not deleted unless its replacement is known to be valid.
            op.cluster.check_creatable(address, &object).await?;
            op.delete_and_wait(address, &live).await?;
            Ok(apply(op, address, &object).await?)
        }
        (result, _) => Ok(result?),
    }
}

async fn apply(op: &Operation, address: &Address, object: &Object) -> Result<Object, cluster::Error> {
    let (started, mut pace) = (Instant::now(), Pace::default());
    loop {
        match op.cluster.apply(address, object, FIELD_MANAGER).await {
            Err(error) if error.is_not_found() && started.elapsed() < CRD_SPREAD => pace.pause().await,
            result => return result,
        }
    }
}

/// Kinds that hold nothing but what their manifest says.
fn is_safe_to_recreate(live: &Object) -> bool {
    kinds::is_built_in(&live.id())
        && match live.kind() {
            "Service" => live["spec"]["type"] != "LoadBalancer",
            "Deployment" | "DaemonSet" | "Job" | "ConfigMap" | "Secret" | "ResourceQuota" => true,
            kind => kind.ends_with("RoleBinding") || kind.ends_with("Class"),
        }
}

pub(super) fn with_origin(error: Error, document: &Document) -> Error {
    match error {
        Error::Cluster(error) if error.code().is_some() && !error.is_transient() => Error::refusal(
            format!("The cluster refused {}", document.object.id()),
            format!("{}: {error}", document.origin),
        ),
        other => other,
    }
}
