//! Moving Flux's CRDs from one release to another without stranding or damaging the objects stored under them.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    cluster::{CONCURRENCY, Query, Resource, resource::CRDS},
    flux::{Version, names},
    manifest::{Object, array, kinds::Crd, text},
    operation::{Error, Operation},
    words::bullets,
};

/// Each pair is a live CRD and the one that is to replace it.
pub(super) async fn check(op: &Operation, pairs: &[(&Object, &Object)]) -> Result<(), Error> {
    let is_downgrade = |(live, next): &&(&Object, &Object)| {
        names::version_of(next).zip(names::version_of(live)).is_some_and(|(to, from)| to.minor() < from.minor())
    };
    let stranded: Vec<_> =
        pairs.iter().filter(|(live, next)| Crd(next).version(Crd(live).storage_version()).is_none()).collect();
    let mut losses: Vec<_> = (stranded.iter().map(|(live, _)| Crd(live)))
        .map(|live| {
            format!("{} is stored as {}, which that release does not have", live.kind(), live.storage_version())
        })
        .collect();
    if !stranded.is_empty() && !stranded.iter().any(is_downgrade) {
        let last_with =
            |(live, _): &&(&Object, &Object)| Version::last_minor_with(Crd(live).group(), Crd(live).storage_version());
        let step = stranded
            .iter()
            .filter_map(last_with)
            .min()
            .map_or("an earlier release".into(), |minor| format!("Flux 2.{minor}"));
        let detail =
            format!("{}\n\nNothing was changed. Upgrade to {step} first, and then go on from there.", bullets(losses));
        return Err(Error::refusal("This upgrade skips a release that it needs", detail));
    }
    if stranded.is_empty() {
        for (live, next) in pairs.iter().filter(is_downgrade) {
            losses.extend(fields_lost(op, Crd(live), Crd(next)).await?);
        }
    }
    if losses.is_empty() {
        return Ok(());
    }
    let lead = if stranded.is_empty() { "Remove those fields and try again. Or set" } else { "Set" };
    let detail = format!(
        "{}\n\nNothing was changed. {lead} version back, destroy this resource, which keeps the workloads, and \
         install the older release anew.",
        bullets(losses)
    );
    Err(Error::refusal("This downgrade is not safe", detail))
}

/// The API server silently drops a field that the CRD lacks, such as one that tells Flux not to prune.
async fn fields_lost(op: &Operation, live: Crd<'_>, next: Crd<'_>) -> Result<BTreeSet<String>, Error> {
    let version = live.storage_version();
    let schema =
        |crd: Crd| crd.version(version).map(|it| it["schema"]["openAPIV3Schema"]["properties"]["spec"].clone());
    let (old, new) = (schema(live).unwrap_or_default(), schema(next).unwrap_or_default());
    let (resource, mut lost) = (Resource::defined_by(live, version), BTreeSet::new());
    let mut objects = op.cluster.stream(&resource, Query::default().whole_objects());
    while let Some(object) = objects.try_next().await? {
        let fields = unknown_fields(&object["spec"], &old, &new, "spec");
        lost.extend(fields.iter().map(|field| format!("{} sets {field}, which that release would drop", object.id())));
    }
    Ok(lost)
}

fn unknown_fields(value: &Value, old: &Value, new: &Value, path: &str) -> Vec<String> {
    match value {
        _ if new.is_null() => {
            if *value == old["default"] {
                Vec::new()
            } else {
                vec![path.to_owned()]
            }
        }
        Value::Object(entries) if new["properties"].is_object() => (entries.iter())
            .flat_map(|(key, it)| {
                unknown_fields(it, &old["properties"][key], &new["properties"][key], &format!("{path}.{key}"))
            })
            .collect(),
        Value::Array(items) => {
            items.iter().flat_map(|it| unknown_fields(it, &old["items"], &new["items"], path)).collect()
        }
        _ => Vec::new(),
    }
}

/// Stores every object in the live storage version, as `flux migrate` does, so that `next` may drop the others.
pub(super) async fn migrate(op: &Operation, live: &Object, next: &Object) -> Result<(), Error> {
    let (crd, stored) = (Crd(live), array(&live["status"]["storedVersions"]));
    let drops_a_version = crd.versions().any(|version| Crd(next).version(version).is_none());
    if stored.len() <= 1 && !drops_a_version {
        return Ok(());
    }
    log::info!("storing every {} as {}", crd.kind(), crd.storage_version());
    let resource = &Resource::of_crd(live);
    // A field manager that is recorded under a version which is gone fails every later apply.
    let rewrite = |object: &Object| {
        let mut managers = array(&object["metadata"]["managedFields"]).to_vec();
        managers
            .iter_mut()
            .filter(|it| it.is_object())
            .for_each(|it| it["apiVersion"] = (*resource.api_version).into());
        Some(if managers.is_empty() { json!({}) } else { json!({ "metadata": { "managedFields": managers } }) })
    };
    let objects = op.cluster.stream(resource, Query::default());
    objects
        .try_for_each_concurrent(CONCURRENCY, |object| async move { op.cluster.edit(resource, &object, rewrite).await })
        .await?;
    if stored.iter().any(|version| text(version) != crd.storage_version()) {
        op.cluster
            .patch_status(&CRDS.of(live), &json!({ "status": { "storedVersions": [crd.storage_version()] } }))
            .await?;
    }
    Ok(())
}
