//! The plan of `flux_bootstrap_git`.

use super::{
    args::{Args, BEHAVIOUR, COMPUTED},
    build::{self, Built},
};
use crate::{
    bootstrap::{self, Record},
    manifest::Object,
    provider::{Flux, installation, notes, run, timeouts::Action},
    terraform::{Call, Change, Diagnostic, Record as _, Value},
    words::bullets,
};

pub(super) async fn plan(call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
    let Change { prior, config, mut planned } = change;
    let (args, before) = (Args::read(&config), prior.as_ref().map_or(&Value::Null, |prior| &prior.state));
    let record = prior.as_ref().map(installation::record).transpose()?;
    call.provider.target(&args.cluster)?;
    planned.set("id", run::id(&args.cluster, &[&args.namespace]));
    if prior.is_none() {
        notes::note_planned_create(call, "Flux", &planned);
    }
    let installed = record.as_ref().and_then(|record| installation::installed_version(before, record));
    let built = call.stop.run_until_cancelled(build_if_known(call, &config, installed)).await;
    // A destroy begins with an ordinary plan, and must depend neither on the release nor on Git.
    match built.ok_or(Diagnostic::error("Interrupted", "Plan again."))? {
        Ok(Some(built)) => complete(call, &built, &mut planned, before, record.as_ref()).await?,
        Ok(None) if planned == *before => {}
        Ok(None) => {
            let is_same_path = args.path.is_wholly_known() && build::paths(&args) == build::paths(&Args::read(before));
            if prior.is_some() && !is_same_path {
                let detail = "Flux will sync the new folder, and delete every workload that the new folder lacks. Commit them there first.";
                call.report.add(args.path.error("Flux may prune workloads", detail).into_warning());
            }
            leave_for_apply(&mut planned);
        }
        Err(error) if changes_only_behaviour(before, &planned) => call.report.add(error.into_warning()),
        Err(error) if prior.is_none() && notes::is_failed_create(call, &planned) => {
            call.report.add(error.into_warning());
            leave_for_apply(&mut planned);
        }
        Err(error) => return Err(error),
    }
    Ok(planned)
}

pub(super) fn changes_only_behaviour(before: &Value, planned: &Value) -> bool {
    before.entries_but(&BEHAVIOUR).eq(planned.entries_but(&BEHAVIOUR))
}

async fn build_if_known(
    call: &Call<Flux>,
    config: &Value,
    installed: Option<&str>,
) -> Result<Option<Built>, Diagnostic> {
    match call.provider.repository().await? {
        Some(repository) if config.is_wholly_known() => {
            build::fetch_and_build(config, installed, &repository).await.map(Some)
        }
        _ => Ok(None),
    }
}

async fn complete(
    call: &Call<Flux>,
    built: &Built,
    planned: &mut Value,
    before: &Value,
    record: Option<&Record>,
) -> Result<(), Diagnostic> {
    if !built.dropped_resources.is_empty() {
        let detail = format!(
            "{}\n\nThe kustomization.yaml in Git lists these, and the one that replaces it does not, so Flux will \
             delete their objects. To keep them, list them in kustomization_override.",
            bullets(&built.dropped_resources)
        );
        call.report.add(Diagnostic::warning("Flux may prune workloads", detail));
    }
    built.describe(planned);
    installation::plan_objects(planned, &built.desired);
    let op = if record.is_some() { run::operation(call, planned, Action::Read)? } else { None };
    let rewritten = match op.zip(record) {
        Some((op, record)) => {
            op.run(bootstrap::preview_update(&op, &built.desired, record)).await?;
            op.run(bootstrap::stale_secrets(&op, &built.secrets, record)).await?
        }
        // With no cluster to compare with, an apply that runs at all may find any Secret changed.
        None => built.secrets.iter().filter(|_| planned != before).map(Object::id).collect(),
    };
    installation::plan_rewrites(planned, &rewritten);
    Ok(())
}

fn leave_for_apply(planned: &mut Value) {
    COMPUTED.into_iter().for_each(|name| planned.set(name, Value::Unknown));
    if planned.get("version").is_null() {
        planned.set("version", Value::Unknown);
    }
}
