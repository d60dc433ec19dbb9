//! Server-side apply, in stages. Each write holds only if the object is still as it was seen.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Executor, install::Applied};
use crate::{
    cluster::{FIELD_MANAGER, Live, ignore_conflict},
    flux::names,
    installation::{
        Record, Spec, marks, ownership,
        plan::{self, Method, Write},
    },
    manifest::{
        Document, Object, array,
        kinds::{self, Stage},
        owned, text,
    },
    operation::Error,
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

/// These field managers are installers. Those of edits by hand, such as `kubectl-annotate`, keep their fields.
const INSTALLERS: [&str; 7] = [
    "flux",
    "flux-operator",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-last-applied",
    "before-first-apply",
];

impl Executor<'_> {
    pub(super) async fn apply_in_stages<'a>(
        self,
        writes: &[Write<'a>],
        spec: &Spec,
        record: &mut Record,
        applied: &mut Applied<'a>,
    ) -> Result<(), Error> {
        for (stage, activity) in STAGES {
            // Controllers crash without their CRDs, and objects cannot be made without theirs.
            if stage == Stage::Workloads {
                self.op.begin("waiting for the CRDs to be established");
                let crds: Vec<_> =
                    applied.objects.iter().map(|(_, live)| live).filter(|it| it.is(kinds::CRD)).collect();
                self.op.wait_until_healthy(crds.into_iter()).await?;
                self.op.cluster.forget_discovery().await;
            }
            self.op.begin(activity);
            let before = &record.clone();
            let mut running = FuturesUnordered::new();
            for write in writes.iter().filter(|write| kinds::stage(&write.document.object.id()) == stage) {
                running.push(async move { (write, self.write(write, &write.document.object, spec, before).await) });
            }
            // The rest of a stage runs on after an error, so that the record knows how each write ended.
            let mut first_error = None;
            while let Some((write, result)) = running.next().await {
                match result {
                    Ok(live) => {
                        record.put_applied(write.document, &live);
                        applied.objects.push((write.document, to_wait_from(write, live)));
                    }
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            first_error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// `object` is the write's own, or that with a field more.
    pub(super) async fn write(
        self,
        write: &Write<'_>,
        object: &Object,
        spec: &Spec,
        record: &Record,
    ) -> Result<Live, Error> {
        let mut object = marks::marked(object, record);
        object.set_namespace(&write.address.namespace);
        let written = async {
            let seen = self.make_way(write, &object, spec).await?;
            let result = self.apply_over(write, &object, seen, spec, record).await;
            // Were they left as ours, every later apply would try to remove them, with or without `strict_drift`.
            if let Some(seen) = write.seen.as_ref().filter(|_| write.removes_additions && is_refused(&result)) {
                let as_before = json!({ "metadata": { "managedFields": seen["metadata"]["managedFields"] } });
                self.reassign_fields(write, |_| Some(as_before.clone())).await?;
            }
            result
        };
        written.await.map_err(|error| with_origin(error, write.document))
    }

    /// Gives what is in the object's place afterwards.
    async fn make_way(self, write: &Write<'_>, object: &Object, spec: &Spec) -> Result<Option<Object>, Error> {
        let Some(seen) = &write.seen else { return Ok(None) };
        if seen.is_terminating() {
            self.op.wait_until_gone(seen).await?;
            return Ok(None);
        }
        if write.method == Method::Recreate {
            // The API server validates a new object before it finds its name taken. So nothing is deleted unless its
            // replacement is known to be valid.
            self.op.cluster.dry_run().create(&write.address, object).await.or_else(ignore_conflict)?;
            self.op.delete_and_wait(self.writer, seen).await?;
            return Ok(None);
        }
        if write.method == Method::TakeOver {
            self.reassign_fields(write, |live| absorbing_installers(live, object, spec)).await?;
        }
        if write.removes_additions {
            self.reassign_fields(write, plan::absorbing_additions).await?;
        }
        Ok(Some(seen.object.clone()))
    }

    async fn reassign_fields(self, write: &Write<'_>, edit: impl Fn(&Object) -> Option<Value>) -> Result<(), Error> {
        // The CRDs' stage may have changed the version in which the object is served.
        if let Some(live) = self.op.cluster.get_metadata(&write.address).await? {
            self.writer.edit(&write.address.resource, &live, edit).await?;
        }
        Ok(())
    }

    /// Where the object has changed since it was seen, it is judged again as the planner judged it.
    async fn apply_over(
        self,
        write: &Write<'_>,
        object: &Object,
        mut seen: Option<Object>,
        spec: &Spec,
        record: &Record,
    ) -> Result<Live, Error> {
        let (started, mut backoff) = (Instant::now(), self.op.cluster.backoff());
        loop {
            match self.writer.apply_over(&write.address, object, seen.as_ref()).await {
                Ok(live) => return Ok(Live::new(&write.address.resource, live)),
                Err(error) if error.is_not_served() && started.elapsed() < CRD_SPREAD => {
                    backoff.pause_after(error).await
                }
                Err(error) if error.is_conflict() => {
                    backoff.give_way(error).await?;
                    seen = self.op.cluster.get(&write.address).await?;
                    let Some(live) = &seen else { continue };
                    plan::check_overwrite(write.document, live, spec, record)?;
                    plan::check_not_handed_over_since(write, live, spec)?;
                    if ownership::is_held_by_another(live, record) {
                        self.check_inventory_is_ours(record).await?;
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Gives the patch that makes the installers' fields ours, so that the apply removes those that it does not declare.
fn absorbing_installers(live: &Object, next: &Object, spec: &Spec) -> Option<Value> {
    let is_absorbed = |entry: &Value| is_installer(entry) && !(spec.is_in_git && entry["manager"] == names::KUSTOMIZE);
    let (absorbed, mut kept): (Vec<_>, Vec<_>) =
        array(&live["metadata"]["managedFields"]).iter().cloned().partition(is_absorbed);
    if absorbed.iter().all(|entry| entry["manager"] == FIELD_MANAGER) {
        return None;
    }
    let mut fields = Object(json!({}));
    absorbed.iter().for_each(|entry| json_patch::merge(&mut fields, &entry["fieldsV1"]));
    fields.remove(&["f:metadata"], "f:finalizers");
    fields.remove(&["f:spec", "f:postBuild"], "f:substituteFrom");
    // Without it, a signature by anyone at all would do.
    fields.remove(&["f:spec", "f:verify"], "f:matchOIDCIdentity");
    // What we have no argument for stays: dropping a Kustomization's targetNamespace would move its workloads.
    if !kinds::is_built_in(&next.id())
        && let Some(in_spec) = fields.get_mut("f:spec").and_then(Value::as_object_mut)
    {
        in_spec.retain(|field, _| !next["spec"][field.trim_start_matches("f:")].is_null());
    }
    kept.push(owned::apply_entry(live, FIELD_MANAGER, fields.0));
    Some(json!({ "metadata": { "managedFields": kept } }))
}

fn is_installer(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    let is_applier = entry["operation"] == "Apply" && [FIELD_MANAGER, names::KUSTOMIZE].contains(&manager);
    let is_tool = INSTALLERS.contains(&manager)
        || ownership::is_helm(manager)
        || manager.starts_with("terraform-provider-kubectl");
    entry["subresource"].is_null() && (is_applier || is_tool)
}

fn is_refused(result: &Result<Live, Error>) -> bool {
    matches!(result, Err(Error::Cluster(error)) if error.is_final_refusal())
}

fn with_origin(error: Error, document: &Document) -> Error {
    match error {
        Error::Cluster(error) if error.is_final_refusal() => Error::refusal(
            format!("The cluster refused {}", document.object.id()),
            format!("{}: {error}", document.origin),
        ),
        other => other,
    }
}

/// Gives the version of a written object that the wait for its health starts from. A write that only marks a Deployment
/// starts no rollout, so a failure from before that write still stands.
fn to_wait_from(write: &Write, written: Live) -> Live {
    let is_same_rollout = |seen: &Live| {
        seen.is(kinds::DEPLOYMENT) && seen.meta("uid") == written.meta("uid") && seen["spec"] == written["spec"]
    };
    match &write.seen {
        Some(seen) if is_same_rollout(seen) => seen.clone(),
        _ => written,
    }
}
