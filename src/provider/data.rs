//! What needs no cluster: the data sources `flux_install` and `flux_sync`, and the function `documents`.

use std::time::Duration;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{checks, flux_objects, installation::Unbuilt};
use crate::{
    flux::{
        files,
        names::{self, DEFAULT_NAMESPACE},
        sync::{self, Access, Location, SignIn, Sync},
    },
    git,
    manifest::{Document, Role, kinds, read_documents, yaml},
    release,
    terraform::{
        Block, DataSource, Diagnostic, Function, Map, Schema, Set, Type, Value, attributes, computed, optional,
        required,
    },
};

attributes! {
    struct InstallArgs {
        /// The folder of the repository that Flux syncs.
        target_path: String = required().check(git::check_path),
        /// As `manifests_source` of `flux_bootstrap`.
        baseurl: String = optional().check(release::check_source),
        /// The release of Flux. Default: the provider's own, which a newer provider does move.
        version: String = optional().or_computed().check(checks::version),
        /// Where the controllers run.
        namespace: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_label),
        /// As in `flux_bootstrap`.
        components: Set<String> = optional().one_of(&names::COMPONENTS),
        /// As in `flux_bootstrap`.
        components_extra: Set<String> = optional().one_of(&names::COMPONENTS),
        /// As in `flux_bootstrap`.
        registry: String = optional().check(checks::registry),
        /// The name of one Secret with which to pull the images.
        image_pull_secrets: String = optional().check(checks::dns_name),
        /// As in `flux_bootstrap`.
        cluster_domain: String = optional().check(checks::dns_name),
        /// As in `flux_bootstrap`.
        log_level: String = optional().one_of(&["debug", "info", "error"]),
        /// As in `flux_bootstrap`.
        network_policy: bool = optional(),
        /// As in `flux_bootstrap`.
        toleration_keys: Set<String> = optional(),
        /// As in `flux_bootstrap`.
        watch_all_namespaces: bool = optional(),
        /// The SHA-256 of `path` and `content`.
        id: String = computed(),
        /// Where `content` belongs in the repository.
        path: String = computed(),
        /// Flux's manifests, the Namespace included.
        content: String = computed(),
        /// From `Kind/namespace/name` to YAML, without the Namespace.
        documents: Map<String> = computed(),
    }
}

attributes! {
    struct SyncArgs {
        /// The folder of the repository that Flux syncs.
        target_path: String = required().check(git::check_path),
        /// The Git repository.
        url: String = required(),
        /// The branch to sync.
        branch: String = optional().default_to("main"),
        /// A tag, which Flux prefers to the branch.
        tag: String = optional(),
        /// A range of tags, which Flux prefers to the tag.
        semver: String = optional(),
        /// A commit, which Flux prefers to all else.
        commit: String = optional(),
        /// How often Flux checks the repository, in minutes.
        interval: f64 = optional().default_to(Value::Number("1".into())),
        /// Of the source and the Kustomization.
        name: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_name),
        /// Of the source and the Kustomization.
        namespace: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_label),
        /// The name of the Secret through which Flux signs in.
        secret: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_name),
        /// For each, the kustomization lists `patch-<name>.yaml`.
        patch_names: Set<String> = optional().check(git::check_path),
        /// The SHA-256 of `path` and `content`.
        id: String = computed(),
        /// Where `content` belongs in the repository.
        path: String = computed(),
        /// The GitRepository and the Kustomization.
        content: String = computed(),
        /// Where `kustomize_content` belongs in the repository.
        kustomize_path: String = computed(),
        /// The `kustomization.yaml`.
        kustomize_content: String = computed(),
        /// From each of `patch_names` to where its file belongs.
        patch_file_paths: Map<String> = computed(),
    }
}

pub(super) struct Install;

#[async_trait]
impl DataSource for Install {
    fn schema(&self) -> Schema {
        Schema::of::<InstallArgs>(
            0,
            "Flux's manifests as text. To install them, prefer `flux_bootstrap`, which also removes them cleanly.",
        )
    }

    async fn read(&self, mut state: Value, stop: CancellationToken) -> Result<Value, Diagnostic> {
        let (args, renamed) = (InstallArgs::read(&state), InstallArgs::read(&state));
        // These two have older names here. Each keeps its path, so an error names what the user wrote.
        let install = flux_objects::InstallArgs {
            manifests_source: renamed.baseurl,
            image_pull_secret: renamed.image_pull_secrets,
            ..Block::read(&state)
        };
        let flux = stop.run_until_cancelled(flux_objects::load(&install, None)).await;
        let flux = flux
            .ok_or(Diagnostic::error("Interrupted", "Stopped while fetching the manifests. Plan again."))?
            .map_err(Unbuilt::into_diagnostic)?;
        let content = files::components(flux.documents.iter().map(|document| &document.object), &flux.options);
        state.set(
            "documents",
            by_key(&flux.documents).map_err(|problem| args.baseurl.error("Invalid manifest", problem))?,
        );
        if !args.version.was_written() {
            state.set("version", flux.version.map(|version| version.to_string()));
        }
        Ok(with_file(
            state,
            files::path(&args.target_path.value(), &args.namespace.value(), files::COMPONENTS),
            content,
        ))
    }
}

pub(super) struct SyncFiles;

#[async_trait]
impl DataSource for SyncFiles {
    fn schema(&self) -> Schema {
        Schema::of::<SyncArgs>(
            0,
            "The sync objects of a bootstrap as text. To apply them, prefer `sync` of `flux_bootstrap`.",
        )
    }

    async fn read(&self, mut state: Value, _: CancellationToken) -> Result<Value, Diagnostic> {
        let args = SyncArgs::read(&state);
        let location = Location::parse(&args.url.value(), None).ok().filter(|it| it.kind == sync::SourceKind::Git);
        let location =
            location.ok_or_else(|| args.url.error("Invalid URL", "give a Git URL with no password in it."))?;
        let interval = args
            .interval
            .get()
            .and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok())
            .filter(|it| it.as_secs() > 0);
        let sync = Sync {
            reference: Some(("branch", args.branch.value())),
            path: args.target_path.value(),
            interval: sync::go_duration(
                interval
                    .ok_or_else(|| args.interval.error("Invalid interval", "give a positive number of minutes."))?,
            ),
            access: Access { sign_in: SignIn::Existing(args.secret.value()), ..Access::default() },
            ..Sync::new(&args.namespace.value(), &args.name.value(), location)
        };
        let mut objects = sync.objects_in_v1();
        for (name, field) in [("tag", &args.tag), ("semver", &args.semver), ("commit", &args.commit)] {
            field.text().inspect(|value| objects[0].put(&["spec", "ref", name], *value));
        }
        let path = |name: &str| files::path(&args.target_path.value(), &args.namespace.value(), name);
        let patches: Vec<_> = args.patch_names.strings().iter().map(|name| format!("patch-{name}.yaml")).collect();
        state.set("kustomize_path", path(files::KUSTOMIZATION));
        state.set("kustomize_content", files::kustomization([files::SYNC, files::COMPONENTS], &patches));
        state.set(
            "patch_file_paths",
            Value::map(args.patch_names.strings().into_iter().zip(patches.iter().map(|name| path(name)))),
        );
        Ok(with_file(state, path(files::SYNC), files::sync(&objects)))
    }
}

pub(super) fn documents() -> Function {
    Function {
        name: "documents",
        description: "Splits YAML into a map from `Kind/namespace/name` to one document, without Namespaces, fit for `for_each`.",
        parameter: ("yaml", Type::String),
        returns: Type::Map(Type::String.into()),
        call: |yaml| {
            by_key(
                &read_documents("yaml", yaml.as_str().unwrap_or_default(), Role::Extra)
                    .map_err(|error| error.to_string())?,
            )
        },
    }
}

fn by_key(documents: &[Document]) -> Result<Value, String> {
    let mut all = Value::map::<String, Value>([]);
    for Document { object, origin, .. } in documents.iter().filter(|document| !document.object.is(kinds::NAMESPACE)) {
        let key = object.id().to_string();
        if !all.get(&key).is_null() {
            return Err(format!("{origin}: {key} is there twice; keep one of the two."));
        }
        all.set(&key, yaml::to_string(object));
    }
    Ok(all)
}

fn with_file(mut state: Value, path: String, content: String) -> Value {
    state.set("id", hex::encode(Sha256::digest(format!("{path}{content}"))));
    state.set("path", path);
    state.set("content", content);
    state
}
