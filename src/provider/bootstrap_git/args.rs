//! The schema of `flux_bootstrap_git`. Names and types are the official provider's, so that its state opens.

use crate::{
    flux::{Options, names},
    git,
    installation::Folder,
    provider::{checks, flux_objects::LATEST, installation::SCHEMA_VERSION, timeouts::Timeouts},
    release,
    terraform::{Map, Schema, Set, Value, attributes, computed, optional},
};

attributes! {
    pub(super) struct Args {
        /// Name a key of the provider's `clusters` to work on that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional().replaces(),
        /// Flux's controllers run in this namespace.
        namespace: String = optional().default_to(names::DEFAULT_NAMESPACE).replaces().check(checks::dns_label),
        /// Flux syncs this folder of the repository. Its own files go in `<path>/<namespace>/`.
        path: String = optional().check(git::check_path),
        /// This release of Flux is installed. The default is the provider's own at creation, which a newer provider
        /// never moves. With `latest`, each plan asks the source for its newest release.
        version: String = optional().or_computed().check(version_or_latest),
        /// Flux's manifests come from here: a URL or folder laid out like Flux's release page, a `.tar.gz`, an `oci://`
        /// artifact, or a rendered YAML file. The default is Flux's release page.
        manifests_source: String = optional().check(release::check_source),
        /// This is an older name of `manifests_source`, and means the same.
        manifests_path: String = optional().check(release::check_source),
        /// With `version = "latest"` and no source, take the provider's own release. It has no other effect, since a
        /// release that is embedded in the provider is used whenever it is the one asked for.
        embedded_manifests: bool = optional().default_to(false),
        /// List the controllers to install.
        components: Set<String> = optional().default_to(Value::list(&Options::default().components)).one_of(&names::COMPONENTS),
        /// List more controllers to install beside `components`.
        components_extra: Set<String> = optional().one_of(&names::COMPONENTS),
        /// Flux's images are pulled from this registry.
        registry: String = optional().default_to(Options::default().registry).check(checks::registry),
        /// The Secret `image_pull_secret` is made from this login, written as `user:password`. It is stored in state.
        registry_credentials: String = optional().sensitive().check(checks::user_and_password),
        /// Name the Secret with which Flux's images are pulled.
        image_pull_secret: String = optional().check(checks::dns_name),
        /// The controllers reach one another under this DNS domain.
        cluster_domain: String = optional().default_to(Options::default().cluster_domain).check(checks::dns_name),
        /// The controllers log at this level.
        log_level: String = optional().default_to(Options::default().log_level).one_of(&["debug", "info", "error"]),
        /// Network policies deny traffic into Flux's namespace, but for metrics and webhooks, unless this is `false`.
        network_policy: bool = optional().default_to(true),
        /// The controllers tolerate the taints that have these keys.
        toleration_keys: Set<String> = optional().check(checks::toleration_key),
        /// Set this to `false` to have Flux reconcile only the objects in its own namespace.
        watch_all_namespaces: bool = optional().default_to(true),
        /// Flux checks the repository this often.
        interval: String = optional().default_to("1m0s").check(checks::duration_of_seconds),
        /// Set this to `true` to have Flux fetch the repository's submodules too.
        recurse_submodules: bool = optional(),
        /// Flux signs in to Git through the Secret of this name.
        secret_name: String = optional().default_to(names::DEFAULT_NAMESPACE).check(checks::dns_name),
        /// Set this to `true` if something else makes the Secret `secret_name`.
        disable_secret_creation: bool = optional(),
        /// This text becomes Flux's `kustomization.yaml`. It may list files and folders of the repository, and use most
        /// of kustomize; a feature that the provider lacks is refused by name.
        kustomization_override: String = optional(),
        /// A destroy removes Flux's three files from Git, unless this is `false`.
        delete_git_manifests: bool = optional().default_to(true),
        /// With `true` a destroy leaves the namespace, and with `false` deletes it with all that is in it. Without
        /// this, the namespace goes only if it holds nothing but Flux.
        keep_namespace: bool = optional(),
        /// Set this to `true` to refuse an uninstall, and any change that would delete workloads. Turning it off takes
        /// an apply of its own.
        deletion_protection: bool = optional(),
        /// Limit how long each action may take, with durations such as `90s` or `10m`.
        timeouts: Timeouts = optional(),
        /// The ID is the namespace, or `cluster/namespace` on a named cluster.
        id: String = computed(),
        /// This maps the path of each of Flux's three files to a short digest of its meaning.
        repository_files: Map<String> = computed(),
        /// This maps each object's key, `Kind/namespace/name` or `Kind/name`, to `applied`, `drifted` or `unmanaged`. One of
        /// your own has a short digest in place of `applied`.
        objects: Map<String> = computed(),
        /// This is a short digest of all the objects as declared. It changes with any of them but a write-only value,
        /// and so suits `triggers`.
        digest: String = computed(),
        /// This maps each object's key to its fields, so that a plan shows which of them change, and who has changed
        /// one that has drifted. A CRD has one line. Free text from the configuration is pointed to, and not shown.
        fields: Map<Map<String>> = computed(),
        /// This says in one sentence what Flux syncs, with the defaults and any patches taken into account.
        sync_summary: String = computed(),
        /// This maps each controller's name to its image.
        images: Map<String> = computed(),
        /// This says, by the object's key, what the next apply puts right beyond `objects`: a Namespace that Flux could
        /// prune, or what a destroy that did not finish has suspended. It is null when there is nothing.
        repairs: Map<String> = computed(),
    }
}

pub(super) fn schema() -> Schema {
    Schema::of::<Args>(
        SCHEMA_VERSION,
        "Installs Flux and commits its manifests to Git, from where Flux then manages itself.",
    )
}

fn version_or_latest(text: &str) -> Result<(), String> {
    if text == LATEST { Ok(()) } else { checks::version(text) }
}

impl Args {
    pub(super) fn folder(&self) -> Folder {
        Folder { synced: self.path.value(), namespace: self.namespace.value() }
    }
}
