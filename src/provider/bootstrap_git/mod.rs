//! The resource `flux_bootstrap_git`: the engine of `flux_bootstrap`, with its manifests also committed to Git.

mod args;
mod build;

use async_trait::async_trait;

use super::{Flux, checks, flux_objects, git::Repository, installation, run, timeouts::Action};
use crate::{
    bootstrap::{self, OnDestroy, Record, Standing},
    flux::files,
    git::{self, Edits, Snapshot},
    operation::Operation,
    terraform::{Call, Change, Diagnostic, Failure, Record as _, Report, Resource, Schema, Stored, Value},
};
use args::Args;
use build::Built;

const COMPUTED: [&str; 3] = ["repository_files", "objects", "images"];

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
        if let Some(repository) = call.provider.repository().await? {
            let committed =
                op.run(async { Ok(committed(&repository.branch.fetch().await?, &build::paths(&args))?) }).await;
            match committed {
                Ok(files) => stored.state.set("repository_files", files),
                Err(error) => call.report.add(Diagnostic::warning("Cannot compare the files in Git", error)),
            }
        }
        Ok(Some(installation::store(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        let Change { prior, config, mut planned } = change;
        let (args, before) = (Args::read(&config), prior.as_ref().map_or(&Value::Null, |prior| &prior.state));
        call.provider.target(&args.cluster)?;
        planned.set("id", run::id(&args.cluster, &[&args.namespace]));
        if prior.is_none() {
            installation::note_planned_create(call, "Flux", &planned);
        } else if !args.path.is_wholly_known() || build::paths(&args) != build::paths(&Args::read(before)) {
            let detail = "Flux will sync the new folder, and delete every workload that the new folder lacks. Commit them there first.";
            call.report.add(Diagnostic { is_error: false, ..args.path.error("Flux may prune workloads", detail) });
        }
        let built = match call.provider.repository().await? {
            Some(repository) if config.is_wholly_known() => {
                let building = build(&args, &config, before, &repository);
                Some(
                    call.stop
                        .run_until_cancelled(building)
                        .await
                        .ok_or(Diagnostic::error("Interrupted", "Plan again."))?,
                )
            }
            _ => None,
        };
        let built = match built {
            Some(Ok(built)) => built,
            // A destroy begins with an ordinary plan, and must depend neither on the release nor on Git.
            Some(Err(error)) if planned == *before => {
                call.report.add(Diagnostic { is_error: false, ..error });
                return Ok(planned);
            }
            Some(Err(error)) => return Err(error),
            None => {
                if planned != *before {
                    COMPUTED.into_iter().for_each(|name| planned.set(name, Value::Unknown));
                    planned.set(
                        "version",
                        Some(planned.get("version").clone()).filter(|it| !it.is_null()).unwrap_or(Value::Unknown),
                    );
                }
                return Ok(planned);
            }
        };
        describe(&built, &mut planned);
        let mut objects = Value::map(built.desired.digests());
        planned.set("objects", objects.clone());
        planned.set("images", Value::map(built.desired.images()));
        let stale =
            match (&prior, run::operation(call, &planned, Action::Read).ok().flatten().filter(|_| prior.is_some())) {
                (Some(prior), Some(op)) => {
                    let record = installation::record(prior)?;
                    op.run(bootstrap::preview_update(&op, &built.desired, &record)).await?;
                    op.run(bootstrap::stale_secrets(&op, &built.secrets, &record)).await?
                }
                _ => built.secrets.iter().filter(|_| planned != *before).map(|secret| secret.id()).collect(),
            };
        stale.iter().for_each(|id| objects.set(&id.to_string(), Value::Unknown));
        planned.set("objects", objects);
        Ok(planned)
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let args = Args::read(&stored.state);
        if !args.keep_namespace.is_true() {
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
        let (args, repository) = (Args::read(&config), required_repository(call).await?);
        let mut record = prior.as_ref().map_or(Ok(Record::new(&args.namespace.value())), installation::record)?;
        let op =
            run::required_operation(call, &planned, if prior.is_some() { Action::Update } else { Action::Create })?;
        let built = build(&args, &config, &planned, &repository).await?;
        describe(&built, &mut planned);
        let old_paths = prior.as_ref().map(|prior| build::paths(&Args::read(&prior.state)));
        let work = async {
            // First the checks, so that Flux never finds in Git what the cluster could not take. Then Git, or a
            // running Flux would put the old revision back.
            bootstrap::prepare_for_commit(&op, &built.desired, &record, prior.is_none()).await?;
            let subject = format!(
                "Set Flux in {} to {}",
                built.desired.namespace,
                planned.get("version").as_str().unwrap_or("the given manifests")
            );
            commit(&op, &repository, &subject, &built.files, old_paths.as_ref().map_or(&[], |paths| paths)).await?;
            bootstrap::install(&op, &built.desired, &mut record, prior.is_none()).await
        };
        let result = op.run(work).await;
        installation::outcome(result, prior, planned, &record, &["keep_namespace", "delete_git_manifests", "timeouts"])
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

async fn build(args: &Args, config: &Value, installed: &Value, repository: &Repository) -> Result<Built, Diagnostic> {
    let flux = flux_objects::load(&build::install_args(config), installed.get("version").as_str()).await?;
    let snapshot = repository.branch.fetch().await.map_err(crate::operation::Error::from)?;
    build::build(args, flux, repository, &snapshot)
}

fn describe(built: &Built, planned: &mut Value) {
    planned.set(
        "repository_files",
        Value::map(built.files.iter().map(|(path, text)| (path, files::meaning(text.as_bytes())))),
    );
    if matches!(planned.get("version"), Value::Null | Value::Unknown) {
        planned.set("version", built.version.as_ref().map(ToString::to_string));
    }
}

fn committed(snapshot: &Snapshot, paths: &[String]) -> Result<Value, git::Error> {
    let mut meanings = Vec::new();
    for path in paths.iter().filter(|_| snapshot.has_branch()) {
        meanings.extend(snapshot.read(path)?.map(|bytes| (path, files::meaning(&bytes))));
    }
    Ok(Value::map(meanings))
}

/// One commit, after which the branch has `wanted` and none of the rest of `old_paths`; or none, if that is so.
async fn commit(
    op: &Operation,
    repository: &Repository,
    subject: &str,
    wanted: &std::collections::BTreeMap<String, String>,
    old_paths: &[String],
) -> Result<(), crate::operation::Error> {
    op.phase("committing to Git");
    let message = format!(
        "{subject}\n{}",
        repository.appendix.as_ref().map(|text| format!("\n{}\n", text.trim())).unwrap_or_default()
    );
    let edit = |snapshot: &Snapshot| {
        let mut edits = Edits::new();
        for path in wanted.keys().chain(old_paths) {
            let (now, next) = (snapshot.read(path)?.map(|bytes| files::meaning(&bytes)), wanted.get(path));
            let differs = now != next.map(|text| files::meaning(text.as_bytes()));
            if if snapshot.has_branch() { differs } else { next.is_some() } {
                edits.insert(path.clone(), next.cloned());
            }
        }
        Ok(edits)
    };
    Ok(repository.branch.commit(&message, edit).await?)
}

async fn required_repository(call: &Call<Flux>) -> Result<Repository, Diagnostic> {
    call.provider.repository().await?.ok_or(Diagnostic::error(
        "The repository is not known",
        "The provider's git depends on something that does not exist yet. Apply that first.",
    ))
}
