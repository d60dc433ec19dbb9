//! The plan of a create or an update: the standing and the fields of each object, so that it names what changes and no
//! more, and a warning for each hazard.

use std::{collections::BTreeSet, marker::PhantomData};

use super::{
    front::{BUILDING, Built, Front, is_protected, shaping},
    state::{OVERVIEW, SUMMARY, installed_version, open, set_overview, set_summary},
    unapplied,
};
use crate::{
    free_text,
    installation::{self, Overview, Record, Repository, Spec, StaleSecrets, Staleness, Summary},
    manifest::{Id, Object, Role},
    operation::{Cutoff, Operation},
    provider::{
        configured::Flux,
        flux_objects::{self, LATEST},
        run,
        timeouts::Action,
        unbuilt::Unbuilt,
    },
    terraform::{Block, Call, Change, Diagnostic, Value},
    words::bullets,
};

struct Planner<'a, F> {
    call: &'a Call<Flux>,
    config: Value,
    /// This is null for a create.
    before: Value,
    /// There is none for a create.
    record: Option<Record>,
    planned: Value,
    front: PhantomData<F>,
}

pub(super) async fn plan<F: Front>(call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
    let Change { prior, config, mut planned } = change;
    let common = run::Common::read(&planned);
    call.provider.target(&common.cluster)?;
    planned.set("id", run::id(&common.cluster, &[&common.namespace]));
    planned.set("repairs", Value::Null);
    let record = prior.as_ref().map(open).transpose()?;
    let before = prior.map_or(Value::Null, |prior| prior.state);
    match &record {
        Some(record) => {
            unapplied::note::<F>(call, record, &before, &planned);
            call.provider.notes.note_replaceable(&planned);
        }
        None => call.provider.notes.note_planned_create("Flux", &planned),
    }

    F::warn_of_defaults(&before, &config, &call.report);

    let mut planner = Planner::<F> { call, config, before, record, planned, front: PhantomData };
    if shaping::<F>(&planner.config).all(|(_, value)| value.is_wholly_known()) && F::has_known_settings(call) {
        planner.plan_known().await?;
    } else {
        planner.plan_partly_known().await?;
    }
    planner.provide_for_a_new_cluster().await?;
    Ok(planner.planned)
}

impl<F: Front> Planner<'_, F> {
    async fn plan_known(&mut self) -> Result<(), Diagnostic> {
        let (mut is_unchanged, mut stale) = (self.asks_for_the_same(), None);
        if let Some(secrets) = F::write_only_secrets(&self.config)? {
            let ids: BTreeSet<_> = secrets.iter().map(Object::id).collect();
            stale = self.stale_secrets(&secrets).await?;
            is_unchanged &=
                stale.iter().all(StaleSecrets::is_empty) && self.record.iter().all(|it| it.credentials().eq(&ids));
        }
        if is_unchanged && self.is_of_this_build() && F::has_immutable_source(&self.config) && self.is_as_applied() {
            return Ok(());
        }

        let built = match self.bounded(self.build()).await?.flatten() {
            Ok(built) => built,
            Err(unbuilt) => return self.plan_without_manifests(unbuilt, is_unchanged),
        };
        if is_unchanged && built.source_sha256.as_deref() != self.before.get("source_sha256").as_str() {
            let detail = "manifests_source: it gives other content than at the last apply. A plan that was saved before \
                          it changed cannot be applied; plan again.";
            self.call.report.add(Diagnostic::warning("The source has changed", detail));
        }
        if let (Some(version), None) = (&built.version, &self.record)
            && self.call.provider.notes.has_handover_to_helm(&self.planned)
        {
            installation::day_zero::check_helm_can_take_over(version)?;
        }
        self.describe(&built);
        if let Some(error) = &built.fetch_error {
            self.call.report.add(self.left_for_apply(error.clone())?);
        }
        // Another resource may change those files before the create, and the CLI holds us to what we plan.
        if built.reads_repository && self.record.is_none() {
            SUMMARY
                .into_iter()
                .chain(OVERVIEW)
                .chain(["images"])
                .for_each(|name| self.planned.set(name, Value::Unknown));
            return Ok(());
        }
        self.mark_rewritten_secrets(&built.spec, stale).await?;
        self.warn_of_hazards(built.spec, built.repository.as_ref()).await
    }

    /// The same run may make the cluster anew, and then no refresh has seen that it has no Flux. The CLI calls us in the
    /// apply only if something is planned, and it plans again once the cluster is known.
    async fn provide_for_a_new_cluster(&mut self) -> Result<(), Diagnostic> {
        let Some(record) = self.record.clone().filter(|record| !record.is_blank()) else { return Ok(()) };
        let may_be_new = match self.operation()? {
            // Whatever is planned now, the second plan may find nothing else left to do.
            None => true,
            Some(_) if !self.changes_only_immediate_arguments() => false,
            Some(op) => match op.run(async { Ok(op.has_identity(&record.cluster).await?) }).await {
                Ok(is_same) => !is_same,
                Err(error) => {
                    log::info!("leaving the cluster to the apply: {error}");
                    // A change of an immediate argument must be stored even while the cluster is down.
                    self.planned == self.before
                }
            },
        };
        if may_be_new {
            self.planned.set("repairs", Value::Unknown);
            let Value::Map(planned) = self.planned.get("objects").clone() else { return Ok(()) };
            record
                .credentials()
                .filter(|id| planned.contains_key(&id.to_string()))
                .for_each(|id| self.mark_unknown(id));
        }
        Ok(())
    }

    /// A commit that would be refused leaves nothing to plan with.
    async fn build(&self) -> Result<Built, Unbuilt> {
        let record =
            self.record.clone().unwrap_or_else(|| Record::new(&run::Common::read(&self.planned).namespace.value()));
        let mut built = F::build(self.call, &self.config, &self.before, &record).await?;
        built.spec.is_protected = is_protected(&self.before, &self.config);
        let preview = installation::preview_commit(&built.spec, built.repository.as_ref(), &record)?;
        preview.warnings.into_iter().for_each(|it| self.call.report.add(Diagnostic::from(it).into_warning()));
        preview.refusal.map_or(Ok(built), |refusal| Err(Unbuilt::Refused(refusal.into())))
    }

    async fn plan_partly_known(&mut self) -> Result<(), Diagnostic> {
        // Unknown settings of the provider are no reason for an update by themselves.
        let has_known_arguments = shaping::<F>(&self.config).all(|(_, value)| value.is_wholly_known());
        if has_known_arguments && self.asks_for_the_same() && self.is_of_this_build() && self.is_as_applied() {
            return Ok(());
        }
        self.leave_for_apply();
        if self.record.is_none() {
            return Ok(());
        }
        let outline = self.bounded(F::outline(self.call, &self.config, self.installed())).await?;
        match outline.map_err(Unbuilt::into_diagnostic).flatten() {
            Ok(spec) => self.warn_of_hazards(spec, None).await?,
            Err(error) => self.warn_that_it_cannot_tell(&free_text::hidden_in(&error.detail)),
        }
        Ok(())
    }

    fn plan_without_manifests(&mut self, unbuilt: Unbuilt, is_unchanged: bool) -> Result<(), Diagnostic> {
        let is_failed_create = self.record.is_none() && self.call.provider.notes.is_failed_create(&self.planned);
        let is_same = |name: &&str| self.before.get(name) == self.planned.get(name);
        let has_worked = F::SOURCE_ARGUMENTS.map_or(self.has_same_arguments(), |names| names.iter().all(is_same));
        let warning = match unbuilt {
            // The apply is where this is refused, since an error here would stop a destroy too.
            Unbuilt::Refused(problem) if self.record.is_some() && self.has_same_arguments() => {
                self.planned.set("sync_summary", Value::Unknown);
                problem.into_warning()
            }
            Unbuilt::Outage(problem) if self.record.is_some() || is_failed_create => not_needed_to_destroy(problem),
            Unbuilt::Missing(problem) | Unbuilt::NotYet(problem)
                if (self.record.is_some() && has_worked) || is_failed_create =>
            {
                not_needed_to_destroy(problem)
            }
            Unbuilt::Refused(problem) if is_failed_create => problem.into_warning(),
            Unbuilt::NotYet(problem) => self.left_for_apply(problem)?,
            fatal => return Err(fatal.into_diagnostic()),
        };
        self.call.report.add(warning);
        match &self.record {
            Some(record) if is_unchanged => set_summary(&mut self.planned, Summary::as_applied(record)),
            _ => self.leave_for_apply(),
        }
        if is_unchanged && !self.is_of_this_build() {
            let detail = "Another build of the provider made the last apply, and without the manifests this one cannot \
                          tell whether it would change the objects. Plan again once they can be fetched.";
            self.call.report.add(Diagnostic::warning("Cannot tell whether Flux is up to date", detail));
        }
        if self.record.is_some() && self.changes_objects() {
            OVERVIEW.into_iter().for_each(|name| self.planned.set(name, Value::Unknown));
            self.warn_that_it_cannot_tell("The manifests could not be fetched or built.");
        }
        Ok(())
    }

    /// Gives a warning, unless Flux would be uninstalled before the apply could find that the problem is still there.
    fn left_for_apply(&self, mut problem: Diagnostic) -> Result<Diagnostic, Diagnostic> {
        let is_replacement = self.record.is_none() && self.call.provider.notes.may_replace(&self.planned);
        if is_replacement && !self.call.provider.notes.is_failed_create(&self.planned) {
            return Err(problem);
        }
        problem.detail = free_text::hidden_in(&problem.detail);
        problem.detail += "\n\nThe plan goes on, since a resource that this one depends on may put that right. If none \
                           does, the apply fails before it changes anything. Without Git's files, the plan \
                           cannot tell all that Flux would prune.";
        Ok(problem.into_warning())
    }

    fn describe(&mut self, built: &Built) {
        // The same version keeps its spelling.
        let installed = self.before.get("version").as_str().and_then(|text| text.parse().ok());
        if self.config.get("version").is_null() && installed != built.version {
            self.planned.set("version", built.version.as_ref().map(ToString::to_string));
        }
        if installed != built.version {
            built.version.iter().filter_map(flux_objects::unknown_release).for_each(|it| self.call.report.add(it));
        }
        set_summary(&mut self.planned, Summary::as_asked(&built.spec));
        self.planned.set("images", Value::map(built.spec.images()));
        self.warn_of_stale_digests(&built.spec);
        // The overview only explains a change, and must never be the cause of one.
        if self.changes_objects() {
            set_overview(&mut self.planned, &Overview::after(&built.spec, self.record.as_ref()));
        }
        // State has no lines of these to compare with, and all would seem to be added.
        if self.record.as_ref().is_some_and(Record::has_imported_objects) {
            self.planned.set("fields", Value::Unknown);
        }
        built.describe_sources(&mut self.planned);
    }

    /// A digest outranks a tag, so the old controller would go on running, under the new release's CRDs and flags.
    fn warn_of_stale_digests(&self, spec: &Spec) {
        let mut stale = Vec::new();
        for (name, image) in spec.images() {
            let before = self.before.get("images").get(&name).as_str().and_then(tag_and_digest);
            if before.zip(tag_and_digest(&image)).is_some_and(|(old, new)| old.0 != new.0 && old.1 == new.1) {
                stale.push(name);
            }
        }
        if !stale.is_empty() {
            let detail =
                format!("{}\n\nEach gets a new tag but keeps its digest. Update image_digests.", bullets(stale));
            self.call.report.add(Diagnostic::warning("Pinned controllers stay on their old images", detail));
        }
    }

    /// Nothing is known of a Secret with write-only values until it is written.
    async fn mark_rewritten_secrets(&mut self, spec: &Spec, stale: Option<StaleSecrets>) -> Result<(), Diagnostic> {
        let credentials = spec.objects.documents().filter(|document| document.role == Role::Credential);
        let secrets: Vec<_> = credentials.map(|document| document.object.clone()).collect();
        let stale = if stale.is_some() { stale } else { self.stale_secrets(&secrets).await? };
        let Some(stale) = stale else {
            // With no cluster to compare with, an apply that runs at all may find any Secret changed.
            if self.planned != self.before {
                secrets.iter().for_each(|secret| self.mark_unknown(&secret.id()));
            }
            return Ok(());
        };
        stale.iter().filter(|(_, why)| **why == Staleness::Differs).for_each(|(id, _)| self.mark_unknown(id));
        // The CLI plans again when it applies a saved plan, and fails if what was known is then unknown. So a Secret
        // that has vanished in between is marked only if nothing else would lead to the apply that writes it.
        if self.planned == self.before {
            stale.keys().for_each(|id| self.mark_unknown(id));
        }
        Ok(())
    }

    fn mark_unknown(&mut self, id: &Id) {
        let mut objects = self.planned.get("objects").clone();
        objects.set(&id.to_string(), Value::Unknown);
        self.planned.set("objects", objects);
    }

    /// A create's plan does not look at the cluster, which may not exist yet. Its apply reports the hazards.
    async fn warn_of_hazards(&self, mut spec: Spec, repository: Option<&Repository>) -> Result<(), Diagnostic> {
        spec.is_protected = is_protected(&self.before, &self.config);
        let (Some(record), false) = (&self.record, self.changes_only_immediate_arguments()) else { return Ok(()) };
        match self.operation()? {
            Some(op) => op.run(installation::preview_install(&op, &spec, repository, record)).await?,
            None => self.warn_that_it_cannot_tell("The provider's settings for the cluster are not known until apply."),
        }
        Ok(())
    }

    fn warn_that_it_cannot_tell(&self, why: &str) {
        let detail = format!("{why}\n\nSo the plan cannot tell whether objects would be deleted or pruned.");
        self.call.report.add(Diagnostic::warning("Cannot tell all that this change would delete", detail));
    }

    /// Gives nothing for a create, and while the cluster is unknown.
    async fn stale_secrets(&self, secrets: &[Object]) -> Result<Option<StaleSecrets>, Diagnostic> {
        let Some((op, record)) = self.operation()?.zip(self.record.as_ref()) else { return Ok(None) };
        if secrets.is_empty() {
            return Ok(Some(StaleSecrets::new()));
        }
        Ok(Some(op.run(installation::stale_secrets(&op, secrets, record)).await?))
    }

    fn leave_for_apply(&mut self) {
        F::COMPUTED.iter().for_each(|name| self.planned.set(name, Value::Unknown));
        let names_release = self.before.get("version").as_str().is_some_and(|text| text != LATEST);
        // A source may bring a version of its own.
        let has_source = ["manifests_source", "manifests_path"].iter().any(|name| !self.config.get(name).is_null());
        if self.config.get("version").is_null() && (!names_release || has_source) {
            self.planned.set("version", Value::Unknown);
        }
    }

    /// Bounds a fetch by Ctrl-C and by `timeouts.read`. A timeout counts as an outage.
    async fn bounded<T>(&self, fetch: impl Future<Output = T>) -> Result<Result<T, Unbuilt>, Diagnostic> {
        let limit = run::limit(self.call, &self.planned, Action::Read);
        match limit.bound(fetch).await {
            Ok(fetched) => Ok(Ok(fetched)),
            Err(Cutoff::TimedOut) => Ok(Err(Unbuilt::Outage(limit.describe(Cutoff::TimedOut, BUILDING, "").into()))),
            Err(Cutoff::Interrupted) => Err(limit.describe(Cutoff::Interrupted, BUILDING, "").into()),
        }
    }

    /// Whether the same objects are asked for as in the last apply, write-only values aside, and that apply finished.
    fn asks_for_the_same(&self) -> bool {
        self.record.as_ref().is_some_and(Record::is_complete) && self.has_same_arguments()
    }

    fn is_of_this_build(&self) -> bool {
        self.record.as_ref().is_some_and(Record::is_of_this_build)
    }

    fn has_same_arguments(&self) -> bool {
        shaping::<F>(&self.before).eq(shaping::<F>(&self.planned))
    }

    /// This holds too if nothing changes.
    fn changes_only_immediate_arguments(&self) -> bool {
        self.before.entries_but(F::IMMEDIATE).eq(self.planned.entries_but(F::IMMEDIATE))
    }

    fn changes_objects(&self) -> bool {
        SUMMARY.iter().any(|name| self.planned.get(name) != self.before.get(name))
    }

    /// Whether the refresh found the cluster as the last apply left it.
    fn is_as_applied(&self) -> bool {
        let applied = self.record.as_ref().map(|record| Value::map(Summary::as_applied(record).objects));
        applied.as_ref() == Some(self.before.get("objects")) && self.before.get("repairs").is_null()
    }

    fn installed(&self) -> Option<&str> {
        self.record.as_ref().and_then(|record| installed_version(&self.before, record))
    }

    fn operation(&self) -> Result<Option<Operation>, Diagnostic> {
        if self.record.is_some() { run::operation(self.call, &self.planned, Action::Read) } else { Ok(None) }
    }
}

fn tag_and_digest(image: &str) -> Option<(&str, &str)> {
    let (tagged, digest) = image.split_once('@')?;
    Some((tagged.rsplit_once(':')?.1, digest))
}

fn not_needed_to_destroy(mut problem: Diagnostic) -> Diagnostic {
    problem.detail = free_text::hidden_in(&problem.detail);
    problem.detail += "\n\nA refresh and a destroy work without it; an apply that changes objects does not.";
    problem.into_warning()
}
