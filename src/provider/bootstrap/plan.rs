//! The plan of `flux_bootstrap`: one digest for each object, so that it names what changes and no more.

use super::{
    args::{Args, BEHAVIOUR, COMPUTED},
    desired, flux_objects,
};
use crate::{
    bootstrap::{self, Record, Standing},
    provider::{Flux, installation, run, timeouts::Action},
    release,
    terraform::{Call, Change, Diagnostic, Record as _, Stored, Value},
};

pub(super) async fn plan(call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
    let Change { prior, config, mut planned } = change;
    let args = Args::read(&config);
    call.provider.target(&args.cluster)?;
    planned.set("id", run::id(&args.cluster, &[&args.namespace]));
    if let (None, Some(id)) = (&prior, planned.get("id").as_str()) {
        installation::note_planned_install(call, id);
    }
    let left_for_apply = |mut planned: Value| {
        ["objects", "images", "source_sha256"].into_iter().for_each(|name| planned.set(name, Value::Unknown));
        if config.get("version").is_null() && (prior.is_none() || args.manifests_source.was_written()) {
            planned.set("version", Value::Unknown);
        }
        planned
    };
    if !shaping(&config).all(|(_, value)| value.is_wholly_known()) {
        return Ok(left_for_apply(planned));
    }
    let record = prior.as_ref().map(installation::record).transpose()?;
    let unchanged = prior.as_ref().zip(record.as_ref()).filter(|(prior, record)| is_unchanged(prior, record, &planned));
    if let Some((_, record)) = unchanged
        && release::is_immutable(flux_objects::source(&args))
        && record.rendered_by == env!("CARGO_PKG_VERSION")
        && record.digests() == record.applied_digests()
    {
        return Ok(planned);
    }
    let version = flux_objects::version(&args, prior.as_ref().and_then(|it| it.state.get("version").as_str()));
    let flux = match release::load(flux_objects::source(&args), &version.to_string()).await {
        Ok(release) => flux_objects::from_release(&args, version, release)?,
        // A destroy begins with an ordinary plan, and must not depend on the release.
        Err(error) => {
            let diagnostic = flux_objects::unavailable(&args, &error);
            let had_it = |prior: &Stored| {
                ["manifests_source", "version"].iter().all(|it| prior.state.get(it) == planned.get(it))
            };
            let is_outage = matches!(error, release::Error::Unavailable { .. });
            if !prior
                .as_ref()
                .map_or(installation::is_failed_create(call, &planned), |prior| is_outage || had_it(prior))
            {
                return Err(diagnostic);
            }
            let detail = format!(
                "{}\n\nA refresh and a destroy work without it; an apply that changes objects does not.",
                diagnostic.detail
            );
            call.report.add(Diagnostic { is_error: false, detail, ..diagnostic });
            let Some((_, record)) = unchanged else { return Ok(left_for_apply(planned)) };
            planned.set("objects", Value::map(record.applied_digests()));
            return Ok(planned);
        }
    };
    let desired = desired::build(&args, &flux)?;
    if let Some(record) = &record
        && let Some(op) = run::operation(call, &planned, Action::Read)?
    {
        op.run(bootstrap::preview_update(&op, &desired, record)).await?;
    }
    if unchanged.is_some_and(|(prior, _)| prior.state.get("source_sha256").as_str() != Some(&flux.sha256)) {
        let detail = "it gives other content than at the last apply. A plan that was saved before it changed cannot be applied; plan again.";
        call.report
            .add(Diagnostic { is_error: false, ..args.manifests_source.error("The source has changed", detail) });
    }
    if config.get("version").is_null() {
        planned.set("version", flux.version.map(|version| version.to_string()));
    }
    planned.set("objects", Value::map(desired.digests()));
    planned.set("images", Value::map(desired.images()));
    planned.set("source_sha256", flux.sha256);
    Ok(planned)
}

/// Whether the same objects are asked for as in the last apply, and that apply finished.
pub(super) fn is_unchanged(prior: &Stored, record: &Record, planned: &Value) -> bool {
    record.standing == Standing::Complete && shaping(&prior.state).eq(shaping(planned))
}

/// The arguments that decide which objects there are.
fn shaping(resource: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let entries = if let Value::Map(entries) = resource { Some(entries) } else { None };
    entries.into_iter().flatten().filter(|(name, _)| !BEHAVIOUR.iter().chain(&COMPUTED).any(|other| other == name))
}
