//! The resource `flux_bootstrap`.

mod args;
mod desired;
mod flux_objects;
mod import;
mod plan;
mod sync;

use async_trait::async_trait;

use super::{Flux, installation, run, timeouts::Action};
use crate::{
    bootstrap::{self, OnDestroy, Record, Standing},
    release,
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
        if record.standing == Standing::Creating {
            installation::note_failed_create(call, &stored.state);
        }
        Ok((exists == Some(true)).then(|| store(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        plan::plan(call, change).await
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let mut record = installation::record(stored)?;
        record.has_successor = installation::has_successor(call, "Flux", stored);
        if record.has_successor {
            installation::warn_of_successor(call, &record);
            stored.private = record.to_bytes();
        } else if let Some(mode) = on_destroy(&stored.state)
            && let Some(op) = run::operation(call, &stored.state, Action::Read)?
            // Only a courtesy: the destroy itself meets the same fault, and knows what to make of it.
            && let Err(error) = op.run(bootstrap::preview_destroy(&op, &record, mode)).await
        {
            call.report.add(Diagnostic::warning("Cannot tell what the destroy would remove", error));
        }
        Ok(())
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
        let version = flux_objects::version(&args, planned.get("version").as_str());
        let release = release::load(flux_objects::source(&args), &version.to_string()).await;
        let flux =
            flux_objects::from_release(&args, version, release.map_err(|it| flux_objects::unavailable(&args, &it))?)?;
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
        let Err(error) = op.run(bootstrap::install(&op, &desired, &mut record, prior.is_none())).await else {
            return Ok(store(planned, &record));
        };
        let left = match prior {
            // The old arguments stay, so that the next plan still has the change to finish.
            Some(Stored { mut state, .. }) => {
                ["on_destroy", "timeouts"].into_iter().for_each(|name| state.set(name, planned.get(name).clone()));
                Some(state)
            }
            // What a failed create returns is destroyed by the next apply, which must not befall an older Flux.
            None => (record.standing == Standing::Creating).then_some(planned),
        };
        Err(Failure { error: error.into(), left: left.map(|state| store(state, &record).into()) })
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let mut record = installation::record(stored)?;
        let Some(mode) = on_destroy(&stored.state) else { return Ok(()) };
        let op = run::required_operation(call, &stored.state, Action::Delete)?;
        let uninstall = async {
            if record.has_successor || installation::has_successor(call, "Flux", stored) {
                installation::warn_of_successor(call, &record);
                return Ok(());
            }
            bootstrap::uninstall(&op, &mut record, mode).await
        };
        let result = op.run(uninstall).await;
        stored.private = record.to_bytes();
        run::unless_forgotten(call, result).map(drop)
    }

    async fn import(&self, call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        import::import(call, id).await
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

fn store(mut state: Value, record: &Record) -> Stored {
    state.set("objects", Value::map(record.digests()));
    state.set("images", Value::map(record.images()));
    Stored { state, private: record.to_bytes() }
}
