//! The resource `flux_bootstrap_git`: the lifecycle of `flux_bootstrap`, with its manifests also committed to Git.

mod args;
mod build;
mod outline;
mod overlay;

use async_trait::async_trait;

use super::{
    checks,
    configured::Flux,
    git::{GitArgs, Repository},
    installation::{self, Built, Front, installed_version},
    unbuilt::Unbuilt,
};
use crate::{
    cluster::resource::SECRETS,
    flux::files,
    free_text,
    installation::{Files, OnDestroy, OnNamespace, Record, Removal, Spec},
    operation::{self, Operation},
    ssh,
    terraform::{Block, Call, Diagnostic, Report, Schema, Stored, Value},
};
use args::Args;

pub(super) struct BootstrapGit;

#[async_trait]
impl Front for BootstrapGit {
    const DESTROY_SETTINGS: &[&str] = &["keep_namespace", "delete_git_manifests", "deletion_protection"];
    const IMMEDIATE: &[&str] = &["keep_namespace", "delete_git_manifests", "deletion_protection", "timeouts"];
    const BEHAVIOUR: &[&str] = &[];
    const COMPUTED: &[&str] = &["repository_files", "objects", "digest", "images", "fields", "sync_summary"];
    const SOURCE_ARGUMENTS: Option<&[&str]> = None;
    const OUTLIVES_FLUX: bool = true;

    fn schema() -> Schema {
        args::schema()
    }

    fn validate(config: &Value, report: &Report) {
        let args = Args::read(config);
        checks::conflict(&args.manifests_path, &args.manifests_source, report);
        checks::needs(&args.registry_credentials, &args.image_pull_secret, report);
        report.check(overlay::source(&args));
        let makes_both = args.registry_credentials.is_set() && !args.disable_secret_creation.is_true();
        if makes_both && args.secret_name.is_wholly_known() && args.image_pull_secret.text() == args.secret_name.text()
        {
            let detail = "secret_name has the same name, and each makes a Secret of its own. Rename one of the two.";
            report.add(args.image_pull_secret.error("Conflicting arguments", detail));
        }
    }

    fn removal(state: &Value) -> Removal {
        let args = Args::read(state);
        Removal {
            mode: OnDestroy::Uninstall,
            drain: Default::default(),
            namespace: match args.keep_namespace.get() {
                Some(true) => OnNamespace::Keep,
                Some(false) => OnNamespace::Delete,
                None => OnNamespace::DeleteIfEmpty,
            },
            is_protected: args.deletion_protection.is_true(),
        }
    }

    async fn build(call: &Call<Flux>, config: &Value, before: &Value, record: &Record) -> Result<Built, Unbuilt> {
        let repository = repository(call, &record.known_hosts).await.map_err(Unbuilt::Missing)?;
        build::build(config, before, installed_version(before, record), repository).await
    }

    async fn outline(call: &Call<Flux>, config: &Value, installed: Option<&str>) -> Result<Spec, Diagnostic> {
        outline::outline(config, installed, &call.provider.git).await
    }

    fn has_known_settings(call: &Call<Flux>) -> bool {
        call.provider.git.is_wholly_known()
    }

    fn inherited_secrets(state: &Value) -> Vec<String> {
        let args = Args::read(state);
        let for_git = args.secret_name.owned().filter(|_| !args.disable_secret_creation.is_true());
        for_git
            .into_iter()
            .chain(args.image_pull_secret.owned().filter(|_| args.registry_credentials.is_set()))
            .collect()
    }

    async fn recall_host_keys(
        call: &Call<Flux>,
        op: &Operation,
        resource: &Value,
        record: &mut Record,
    ) -> Result<(), operation::Error> {
        let Some(host) = call.provider.git.get().and_then(GitArgs::unpinned_host) else { return Ok(()) };
        let args = Args::read(resource);
        let address = SECRETS.named(&args.namespace.value(), &args.secret_name.value());
        let secret = op.run(async { Ok(op.cluster.get(&address).await?) }).await?;
        if let Some(trusted) = secret.map(|it| it.datum("known_hosts")).filter(|text| ssh::mentions(text, &host)) {
            record.known_hosts = trusted;
        }
        call.provider.notes.note_known_hosts(&record.known_hosts);
        Ok(())
    }

    async fn refresh_files(call: &Call<Flux>, op: &Operation, state: &mut Value, record: &mut Record) {
        if !Self::has_known_settings(call) {
            return;
        }
        let paths = Args::read(state).folder().paths();
        let in_git = op.run(async {
            op.begin("reading the files in Git");
            let repository = repository(call, &record.known_hosts).await?;
            let snapshot = repository.branch.fetch().await?;
            record.known_hosts = repository.branch.known_hosts().to_owned();
            let mut meanings = Vec::new();
            if snapshot.has_branch() {
                for path in &paths {
                    meanings.extend(snapshot.read(path)?.map(|bytes| (path, files::meaning(&bytes))));
                }
            }
            Ok(Value::map(meanings))
        });
        match in_git.await {
            Ok(files) => state.set("repository_files", files),
            Err(error) => op.warn("Cannot compare the files in Git", free_text::hidden_in(&error.to_string())),
        }
    }

    async fn files_to_remove(
        call: &Call<Flux>,
        state: &Value,
        known_hosts: &str,
    ) -> Result<Option<(Files, crate::installation::Repository)>, Diagnostic> {
        let args = Args::read(state);
        if !args.delete_git_manifests.is_true() {
            return Ok(None);
        }
        if call.provider.git.is_unset() {
            let detail = "The destroy is to remove Flux's files from Git, so it needs the provider's git = { url = … }. \
                          Nothing was deleted. Set it, or first apply delete_git_manifests = false.";
            return Err(Diagnostic::error("No repository is set", detail));
        }
        let subject = format!("Remove Flux from {}", args.namespace.value());
        let files = Files { wanted: None, former: Some(build::former(&args)) };
        Ok(Some((files, repository(call, known_hosts).await?.for_commit(&subject, None))))
    }

    async fn import(call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        let Stored { mut state, private } = super::bootstrap::import(call, id).await?;
        let sync = state.get("sync").clone();
        state.set(
            "path",
            sync.get("path").as_str().map(|path| path.trim_start_matches("./")).filter(|path| !path.is_empty()),
        );
        for (ours, theirs) in
            [("interval", "interval"), ("secret_name", "existing_secret"), ("recurse_submodules", "recurse_submodules")]
        {
            state.set(ours, sync.get(theirs).clone());
        }
        let given = state.clone();
        Self::schema().fill_defaults(&mut state, &given);
        let mut record = installation::open(&Stored { state: state.clone(), private })?;
        record.inherit_secret(&Args::read(&state).secret_name.value());
        Ok(installation::store(state, &record))
    }
}

async fn repository(call: &Call<Flux>, known_hosts: &str) -> Result<Repository, Diagnostic> {
    let host = call.provider.git.get().and_then(GitArgs::unpinned_host);
    let trusted = host.and_then(|host| call.provider.notes.known_hosts(&host, &[known_hosts]));
    call.provider.repository(trusted).await?.ok_or(Diagnostic::error(
        "The repository is not known",
        "The provider's git depends on something that does not exist yet. Apply that first.",
    ))
}
