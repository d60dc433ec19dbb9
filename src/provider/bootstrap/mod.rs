//! The resource `flux_bootstrap`.

mod args;
mod desired;
mod import;
mod plan;
mod sync;

use async_trait::async_trait;

pub(super) use import::import;

use super::{
    Flux,
    flux_objects::{self, InstallArgs},
    installation::{self, store},
    notes, run,
    timeouts::Action,
};
use crate::{
    bootstrap::{self, OnDestroy, Record},
    terraform::{Call, Change, Diagnostic, Failure, Record as _, Report, Resource, Schema, Stored, Value},
};
use args::Args;

pub(super) struct Bootstrap;

#[async_trait]
impl Resource<Flux> for Bootstrap {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(
            1,
            "Installs Flux, keeps it as declared, and on destroy removes it without deleting a workload.",
        )
    }

    fn validate(&self, config: &Value, report: &Report) {
        let args = Args::read(config);
        report.check(desired::extras(&args).and_then(|documents| desired::object_set(&args, documents)));
        args.patches.items().for_each(|field| drop(report.check(desired::patch(field))));
        desired::check_sync(&args, args.version.text().and_then(|text| text.parse().ok()).as_ref(), report);
        report.check(desired::own_secrets(&args));
    }

    async fn read(&self, call: &Call<Flux>, stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let mut record = installation::record(&stored)?;
        let exists = run::unless_forgotten(call, op.run(bootstrap::refresh(&op, &mut record)).await)?;
        notes::note_standing(call, &stored.state, record.standing);
        Ok((exists == Some(true)).then(|| store(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        plan::plan(call, change).await
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        installation::plan_delete(call, stored, on_destroy(&stored.state)).await
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        let Change { prior, config, mut planned } = change;
        let args = Args::read(&config);
        let mut record = prior.as_ref().map_or(Ok(Record::new(&args.namespace.value())), installation::record)?;
        let is_same = |prior: &Stored, name| prior.state.get(name) == planned.get(name);
        // A change to how we destroy, say, needs neither the release nor the cluster.
        if let Some(prior) = &prior
            && plan::is_unchanged(prior, &record, &planned)
            && planned.is_wholly_known()
            && ["objects", "images", "wait", "adopt"].into_iter().all(|name| is_same(prior, name))
        {
            return Ok(store(planned, &record));
        }
        let before = prior.as_ref().and_then(|prior| installation::installed_version(&prior.state, &record));
        let flux = flux_objects::load(&InstallArgs::read(&config), before).await?;
        record.version = flux.version.as_ref().map(ToString::to_string);
        if planned.get("source_sha256").as_str().is_some_and(|planned| planned != flux.sha256) {
            return Err(args.manifests_source.error("The source has changed since the plan", "plan again.").into());
        }
        let desired = desired::build(&args, &flux)?;
        // A plan that could not get the release left these open.
        planned.set("source_sha256", &flux.sha256);
        if *planned.get("version") == Value::Unknown {
            planned.set("version", flux.version.map(|version| version.to_string()));
        }
        let op =
            run::required_operation(call, &planned, if prior.is_some() { Action::Update } else { Action::Create })?;
        let result = op.run(bootstrap::install(&op, &desired, &mut record, prior.is_none())).await;
        installation::outcome(result, prior, planned, &record, &["on_destroy", "timeouts"])
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let Some(mode) = on_destroy(&stored.state) else { return Ok(()) };
        installation::delete(call, stored, mode).await.map(drop)
    }

    async fn import(&self, call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        import(call, id).await
    }

    /// The objects become ours at the next apply, which also protects them from the files that are still in Git.
    fn moved_from(&self, type_name: &str, mut stored: Stored) -> Option<Stored> {
        [("create_namespace", true.into()), ("adopt", false.into()), ("on_destroy", Value::from("uninstall"))]
            .into_iter()
            .for_each(|(name, value)| stored.state.set(name, value));
        (type_name == "flux_bootstrap_git").then_some(stored)
    }
}

/// Nothing for `forget`.
fn on_destroy(state: &Value) -> Option<OnDestroy> {
    match state.get("on_destroy").as_str() {
        Some("forget") => None,
        Some("drain") => Some(OnDestroy::Drain),
        Some("keep_crds") => Some(OnDestroy::KeepCrds),
        _ => Some(OnDestroy::Uninstall),
    }
}
