//! The resource `flux_bootstrap_git`: the engine of `flux_bootstrap`, with its manifests also committed to Git.

mod args;
mod build;
mod commit;
mod plan;

use async_trait::async_trait;

use super::{Flux, checks, git::Repository, installation, notes, run, timeouts::Action};
use crate::{
    bootstrap::{self, OnDestroy, Record, Standing},
    terraform::{Call, Change, Diagnostic, Failure, Record as _, Report, Resource, Schema, Stored, Value},
};
use args::{Args, BEHAVIOUR};
use commit::{commit, committed};

pub(super) struct BootstrapGit;

#[async_trait]
impl Resource<Flux> for BootstrapGit {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(1, "Installs Flux and commits its manifests to Git, from where Flux then manages itself.")
    }

    fn validate(&self, config: &Value, report: &Report) {
        let args = Args::read(config);
        checks::conflict(&args.manifests_path, &args.manifests_source, report);
        checks::needs(&args.registry_credentials, &args.image_pull_secret, report);
        report.check(build::kustomization(&args));
    }

    async fn read(&self, call: &Call<Flux>, mut stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let (args, mut record) = (Args::read(&stored.state), installation::record(&stored)?);
        let is_inherited = record.is_blank();
        // Even with nothing left on the cluster, a destroy may still have the files and the namespace to remove.
        let refresh =
            async { Ok(bootstrap::refresh(&op, &mut record).await? || op.cluster.identity().await? == record.cluster) };
        if run::unless_forgotten(call, op.run(refresh).await)? != Some(true) {
            return Ok(None);
        }
        // The resource that left this state made these, though it did not mark them.
        if is_inherited {
            let made = [
                args.secret_name.text().filter(|_| !args.disable_secret_creation.is_true()),
                args.image_pull_secret.text().filter(|_| args.registry_credentials.is_set()),
            ];
            made.into_iter().flatten().for_each(|name| record.inherit_secret(name));
        }
        notes::note_standing(call, &stored.state, record.standing);
        let in_git = async {
            let Some(repository) = call.provider.repository().await? else { return Ok(None) };
            let files = op.run(async { Ok(committed(&repository.branch.fetch().await?, &build::paths(&args))?) });
            Ok::<_, Diagnostic>(Some(files.await?))
        };
        match in_git.await {
            Ok(Some(files)) => stored.state.set("repository_files", files),
            Ok(None) => {}
            Err(error) => call.report.add(Diagnostic::warning("Cannot compare the files in Git", error.detail)),
        }
        Ok(Some(installation::store(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        plan::plan(call, change).await
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let args = Args::read(&stored.state);
        if !args.keep_namespace.is_true() && installation::record(stored)?.standing != Standing::Creating {
            let detail = format!(
                "{} is deleted with all that is in it. To keep it, first apply keep_namespace = true.",
                args.namespace.value()
            );
            call.report.add(Diagnostic::warning("The namespace goes with Flux", detail));
        }
        installation::plan_delete(call, stored, Some(OnDestroy::Uninstall)).await
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        let Change { prior, config, mut planned } = change;
        if let Some(prior) = prior.as_ref().filter(|prior| plan::changes_only_behaviour(&prior.state, &planned)) {
            return Ok(Stored { state: planned, private: prior.private.clone() });
        }
        let (args, repository) = (Args::read(&config), required_repository(call).await?);
        let mut record = prior.as_ref().map_or(Ok(Record::new(&args.namespace.value())), installation::record)?;
        let op =
            run::required_operation(call, &planned, if prior.is_some() { Action::Update } else { Action::Create })?;
        let installed = installation::installed_version(&planned, &record);
        let built = build::fetch_and_build(&config, installed, &repository).await?;
        built.describe(&mut planned);
        record.version = built.version.as_ref().map(ToString::to_string);
        let old_paths = prior.as_ref().map(|prior| build::paths(&Args::read(&prior.state)));
        let work = async {
            // First the checks, so that Flux never finds in Git what the cluster could not take. Then Git, or a
            // running Flux would put the old revision back.
            bootstrap::prepare_for_commit(&op, &built.desired, &record, prior.is_none()).await?;
            let subject = format!(
                "Set Flux in {} to {}",
                built.desired.namespace,
                record.version.as_deref().unwrap_or("the given manifests")
            );
            commit(&op, &repository, &subject, &built.files, old_paths.as_ref().map_or(&[], |paths| paths)).await?;
            bootstrap::install(&op, &built.desired, &mut record, prior.is_none()).await
        };
        let result = op.run(work).await;
        installation::outcome(result, prior, planned, &record, &BEHAVIOUR)
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let (args, record) = (Args::read(&stored.state), installation::record(stored)?);
        // What a failed create leaves is replaced by the next apply, and its namespace may be older than it.
        if !installation::delete(call, stored, OnDestroy::Uninstall).await? || record.standing == Standing::Creating {
            return Ok(());
        }
        let op = run::required_operation(call, &stored.state, Action::Delete)?;
        if args.delete_git_manifests.is_true() {
            let (repository, subject) =
                (required_repository(call).await?, format!("Remove Flux from {}", record.namespace));
            op.run(commit(&op, &repository, &subject, &Default::default(), &build::paths(&args))).await?;
        }
        if !args.keep_namespace.is_true() {
            op.run(bootstrap::delete_namespace(&op, &record.namespace)).await?;
        }
        Ok(())
    }

    async fn import(&self, call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        let Stored { mut state, private } = super::bootstrap::import(call, id).await?;
        let sync = state.get("sync").clone();
        state.set(
            "path",
            sync.get("path").as_str().map(|path| path.trim_start_matches("./")).filter(|path| !path.is_empty()),
        );
        [("interval", "interval"), ("secret_name", "existing_secret"), ("recurse_submodules", "recurse_submodules")]
            .into_iter()
            .for_each(|(ours, theirs)| state.set(ours, sync.get(theirs).clone()));
        let given = state.clone();
        self.schema().fill_defaults(&mut state, &given);
        let mut record = installation::record(&Stored { state: state.clone(), private })?;
        record.inherit_secret(&Args::read(&state).secret_name.value());
        Ok(installation::store(state, &record))
    }
}

async fn required_repository(call: &Call<Flux>) -> Result<Repository, Diagnostic> {
    call.provider.repository().await?.ok_or(Diagnostic::error(
        "The repository is not known",
        "The provider's git depends on something that does not exist yet. Apply that first.",
    ))
}
