//! The plan of `flux_bootstrap`: one digest for each object, so that it names what changes and no more.

use std::collections::BTreeSet;

use super::{
    args::{Args, BEHAVIOUR, COMPUTED},
    desired,
};
use crate::{
    bootstrap::{self, Record, Standing},
    manifest::{Id, Object},
    operation::Operation,
    provider::{
        Flux,
        flux_objects::{self, InstallArgs},
        installation, notes, run,
        timeouts::Action,
    },
    release,
    terraform::{Call, Change, Diagnostic, Record as _, Stored, Value},
};

struct Planner<'a> {
    call: &'a Call<Flux>,
    args: Args,
    install: InstallArgs,
    planned: Value,
    prior: Option<(Stored, Record)>,
    /// Nothing for a create, and while the cluster is unknown.
    op: Option<Operation>,
}

pub(super) async fn plan(call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
    let Change { prior, config, mut planned } = change;
    let args = Args::read(&config);
    call.provider.target(&args.cluster)?;
    planned.set("id", run::id(&args.cluster, &[&args.namespace]));
    let (prior, op) = match prior {
        Some(prior) => {
            (Some((prior.clone(), installation::record(&prior)?)), run::operation(call, &planned, Action::Read)?)
        }
        None => {
            notes::note_planned_create(call, "Flux", &planned);
            (None, None)
        }
    };
    let mut planner = Planner { call, args, install: InstallArgs::read(&config), planned, prior, op };
    if shaping(&config).all(|(_, value)| value.is_wholly_known()) {
        planner.complete().await?;
    } else {
        planner.leave_for_apply();
    }
    Ok(planner.planned)
}

impl Planner<'_> {
    async fn complete(&mut self) -> Result<(), Diagnostic> {
        let secrets: Vec<_> = desired::secrets(&self.args)?.into_iter().map(|document| document.object).collect();
        let all_secrets: BTreeSet<_> = secrets.iter().map(Object::id).collect();
        let stale = self.stale(&secrets).await?;
        let unchanged = self.prior.clone().filter(|(prior, record)| {
            is_unchanged(prior, record, &self.planned) && stale.is_empty() && record.credentials().eq(&all_secrets)
        });
        let source = flux_objects::source(&self.install);
        if let Some((_, record)) = &unchanged
            && release::is_immutable(source)
            && record.rendered_by == env!("CARGO_PKG_VERSION")
            && record.digests() == record.applied_digests()
        {
            return Ok(());
        }
        let version = flux_objects::version(
            &self.install,
            self.prior.as_ref().and_then(|(prior, record)| installation::installed_version(&prior.state, record)),
        );
        let flux = match release::load(source, &version.to_string()).await {
            Ok(release) => flux_objects::from_release(&self.install, version, release)?,
            Err(error) => {
                self.go_on_without_release(&error)?;
                match unchanged {
                    Some((_, record)) => self.planned.set("objects", Value::map(record.applied_digests())),
                    None => self.leave_for_apply(),
                }
                return Ok(());
            }
        };
        desired::check_sync(&self.args, flux.version.as_ref(), &self.call.report);
        let desired = desired::build(&self.args, &flux)?;
        if let Some((op, (_, record))) = self.op.as_ref().zip(self.prior.as_ref()) {
            op.run(bootstrap::preview_update(op, &desired, record)).await?;
        }
        self.warn_of_pruning()?;
        if unchanged.is_some() && self.before().get("source_sha256").as_str() != Some(&flux.sha256) {
            let detail = "it gives other content than at the last apply. A plan that was saved before it changed cannot be applied; plan again.";
            self.warn(self.args.manifests_source.error("The source has changed", detail));
        }
        // The same version keeps its spelling.
        let installed = self.before().get("version").as_str().and_then(|text| text.parse().ok());
        if !self.args.version.was_written() && installed != flux.version {
            self.planned.set("version", flux.version.map(|version| version.to_string()));
        }
        installation::plan_objects(&mut self.planned, &desired);
        self.planned.set("source_sha256", flux.sha256);
        // With no cluster to compare with, an apply that runs at all may find any Secret changed.
        let is_blind = self.op.is_none() && self.planned != *self.before();
        installation::plan_rewrites(&mut self.planned, if is_blind { &all_secrets } else { &stale });
        Ok(())
    }

    async fn stale(&self, secrets: &[Object]) -> Result<BTreeSet<Id>, Diagnostic> {
        match self.op.as_ref().zip(self.prior.as_ref()).filter(|_| !secrets.is_empty()) {
            Some((op, (_, record))) => Ok(op.run(bootstrap::stale_secrets(op, secrets, record)).await?),
            None => Ok(BTreeSet::new()),
        }
    }

    /// A destroy begins with an ordinary plan, and must not depend on the release.
    fn go_on_without_release(&self, error: &release::Error) -> Result<(), Diagnostic> {
        let diagnostic = flux_objects::unavailable(&self.install, error);
        let had_it =
            ["manifests_source", "version"].iter().all(|name| self.before().get(name) == self.planned.get(name));
        let is_outage = matches!(error, release::Error::Unavailable { .. });
        if !(if self.prior.is_some() { had_it || is_outage } else { notes::is_failed_create(self.call, &self.planned) })
        {
            return Err(diagnostic);
        }
        let detail = format!(
            "{}\n\nA refresh and a destroy work without it; an apply that changes objects does not.",
            diagnostic.detail
        );
        self.warn(Diagnostic { detail, ..diagnostic });
        Ok(())
    }

    fn leave_for_apply(&mut self) {
        ["objects", "images", "source_sha256"].into_iter().for_each(|name| self.planned.set(name, Value::Unknown));
        if !self.args.version.was_written()
            && (self.before().get("version").is_null() || self.args.manifests_source.was_written())
        {
            self.planned.set("version", Value::Unknown);
        }
    }

    fn warn_of_pruning(&self) -> Result<(), Diagnostic> {
        // The old arguments lack their write-only values, so only their place can be relied on.
        let (Ok(Some(old)), Some(new)) = (desired::sync(&Args::read(self.before())), desired::sync(&self.args)?) else {
            return Ok(());
        };
        let (from, to) = (old.place(), new.place());
        if from != to && new.prune && old.name == new.name {
            let detail = format!(
                "it moves from {from} to {to}. Flux will delete whatever the new place lacks. To keep that, set sync.prune = false for this apply."
            );
            self.warn(self.args.sync.error("Flux may prune workloads", detail));
        }
        Ok(())
    }

    fn warn(&self, diagnostic: Diagnostic) {
        self.call.report.add(diagnostic.into_warning());
    }

    fn before(&self) -> &Value {
        self.prior.as_ref().map_or(&Value::Null, |(prior, _)| &prior.state)
    }
}

/// Whether the same objects are asked for as in the last apply, write-only values aside, and that apply finished.
pub(super) fn is_unchanged(prior: &Stored, record: &Record, planned: &Value) -> bool {
    record.standing == Standing::Complete && shaping(&prior.state).eq(shaping(planned))
}

/// The arguments that decide which objects there are.
fn shaping(resource: &Value) -> impl Iterator<Item = (&String, &Value)> {
    resource.entries_but(&BEHAVIOUR).filter(|(name, _)| !COMPUTED.contains(&name.as_str()))
}
