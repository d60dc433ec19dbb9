//! What needs no cluster: the data sources `flux_install` and `flux_sync`, and the function `documents`.

use std::time::Duration;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::{checks, configured::Flux, flux_objects, unbuilt::Unbuilt};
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
        Block, Call, DataSource, Diagnostic, Function, Map, Schema, Set, Type, Value, attributes, computed, optional,
        required,
    },
};

attributes! {
    struct InstallArgs {
        /// Flux syncs this folder of the repository.
        target_path: String = required().check(git::check_path),
        /// Flux's manifests come from here: a URL or folder laid out like Flux's release page, a `.tar.gz`, an `oci://`
        /// artifact, or a rendered YAML file. The default is Flux's release page.
        baseurl: String = optional().check(release::check_source),
        /// The manifests are those of this release of Flux. The default is the provider's own, which a newer provider
        /// does move.
        version: String = optional().or_computed().check(checks::version),
        /// Flux's controllers run in this namespace.
        namespace: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_label),
        /// List the controllers to install. The default is source-, kustomize-, helm- and notification-controller.
        components: Set<String> = optional().one_of(&names::COMPONENTS),
        /// List more controllers to install beside `components`.
        components_extra: Set<String> = optional().one_of(&names::COMPONENTS),
        /// Flux's images are pulled from this registry. The default is `ghcr.io/fluxcd`.
        registry: String = optional().check(checks::registry),
        /// Name the one Secret with which Flux's images are pulled.
        image_pull_secrets: String = optional().check(checks::dns_name),
        /// The controllers reach one another under this DNS domain. The default is `cluster.local`.
        cluster_domain: String = optional().check(checks::dns_name),
        /// The controllers log at this level. The default is `info`.
        log_level: String = optional().one_of(&["debug", "info", "error"]),
        /// Network policies deny traffic into Flux's namespace, but for metrics and webhooks, unless this is `false`.
        network_policy: bool = optional(),
        /// The controllers tolerate the taints that have these keys.
        toleration_keys: Set<String> = optional().check(checks::toleration_key),
        /// Set this to `false` to have Flux reconcile only the objects in its own namespace.
        watch_all_namespaces: bool = optional(),
        /// The ID is the SHA-256 of `path` and `content`.
        id: String = computed(),
        /// The text of `content` belongs at this path in the repository.
        path: String = computed(),
        /// This text has Flux's manifests, the Namespace included.
        content: String = computed(),
        /// This maps each object's key, `Kind/namespace/name`, to its YAML. The Namespace is left out.
        documents: Map<String> = computed(),
    }
}

attributes! {
    struct SyncArgs {
        /// Flux syncs this folder of the repository.
        target_path: String = required().check(git::check_path),
        /// Flux syncs from the Git repository at this URL.
        url: String = required(),
        /// Flux follows this branch of the repository.
        branch: String = optional().default_to("main"),
        /// Flux follows this tag, which it prefers to the branch.
        tag: String = optional(),
        /// Flux follows the newest tag in this range, which it prefers to `tag`.
        semver: String = optional(),
        /// Flux stays on this commit, which it prefers to all else.
        commit: String = optional(),
        /// Flux checks the repository once in this many minutes.
        interval: f64 = optional().default_to(Value::Number("1".into())),
        /// The GitRepository and the Kustomization have this name.
        name: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_name),
        /// The GitRepository and the Kustomization are in this namespace.
        namespace: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_label),
        /// Flux signs in to Git through the Secret of this name.
        secret: String = optional().default_to(DEFAULT_NAMESPACE).check(checks::dns_name),
        /// The `kustomization.yaml` lists a file `patch-<name>.yaml` for each of these names.
        patch_names: Set<String> = optional().check(git::check_path),
        /// The ID is the SHA-256 of `path` and `content`.
        id: String = computed(),
        /// The text of `content` belongs at this path in the repository.
        path: String = computed(),
        /// This text has the GitRepository and the Kustomization.
        content: String = computed(),
        /// The text of `kustomize_content` belongs at this path in the repository.
        kustomize_path: String = computed(),
        /// This is the text of Flux's `kustomization.yaml`.
        kustomize_content: String = computed(),
        /// This maps each of `patch_names` to the path at which its file belongs.
        patch_file_paths: Map<String> = computed(),
    }
}

pub(super) struct Install;

#[async_trait]
impl DataSource<Flux> for Install {
    fn schema(&self) -> Schema {
        Schema::of::<InstallArgs>(
            0,
            "Gives Flux's manifests as text. To install them, prefer `flux_bootstrap`, which also removes them cleanly.",
        )
    }

    async fn read(&self, call: &Call<Flux>, mut state: Value) -> Result<Value, Diagnostic> {
        let (args, renamed) = (InstallArgs::read(&state), InstallArgs::read(&state));
        // These two have older names here. Each keeps its path, so an error names what the user wrote.
        let install = flux_objects::InstallArgs {
            manifests_source: renamed.baseurl,
            image_pull_secret: renamed.image_pull_secrets,
            ..Block::read(&state)
        };
        let flux = call.stop.run_until_cancelled(flux_objects::load(&install, None)).await;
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
impl DataSource<Flux> for SyncFiles {
    fn schema(&self) -> Schema {
        Schema::of::<SyncArgs>(
            0,
            "Gives the sync objects of a bootstrap as text. To apply them, prefer `sync` of `flux_bootstrap`.",
        )
    }

    async fn read(&self, _: &Call<Flux>, mut state: Value) -> Result<Value, Diagnostic> {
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
