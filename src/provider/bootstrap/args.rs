//! The schema of `flux_bootstrap`.

use super::{metadata::MetadataArgs, profile::ProfileArgs, sync::SyncArgs};
use crate::{
    flux::names,
    provider::{checks, timeouts::Timeouts},
    release,
    terraform::{List, Map, Set, attributes, computed, optional, required},
};

attributes! {
    pub(super) struct Args {
        /// Name a key of the provider's `clusters` to work on that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional().replaces(),
        /// Flux's controllers run in this namespace. The Namespace itself is never tracked or deleted.
        namespace: String = optional().default_to(names::DEFAULT_NAMESPACE).replaces().check(checks::dns_label),
        /// Create any missing namespace that an object needs. With `false`, a missing one is an error.
        create_namespace: bool = optional().default_to(true),
        /// This release of Flux is installed, written as `v2.8.8` or `2.8.8`. The default is the provider's own at
        /// creation, which a newer provider never moves.
        version: String = optional().or_computed().check(checks::version),
        /// Flux's manifests come from here: a URL or folder laid out like Flux's release page, a `.tar.gz`, an `oci://`
        /// artifact, or a rendered YAML file. The default is Flux's release page.
        manifests_source: String = optional().check(release::check_source),
        /// The manifests must have this SHA-256, as `source_sha256` shows it. Nothing is applied from a source with any
        /// other content.
        manifests_sha256: String = optional().check(checks::sha256),
        /// List the controllers to install. The default is source-, kustomize-, helm- and notification-controller.
        components: Set<String> = optional().one_of(&names::COMPONENTS),
        /// List more controllers to install beside `components`.
        components_extra: Set<String> = optional().one_of(&names::COMPONENTS),
        /// Flux's images are pulled from this registry. The default is `ghcr.io/fluxcd`.
        registry: String = optional().check(checks::registry),
        /// Pin each named controller and its shards to an image digest, written as `sha256:…`. The digest decides what
        /// runs, so change it together with `version`.
        image_digests: Map<String> = optional(),
        /// Name the Secret with which Flux's images are pulled.
        image_pull_secret: String = optional().check(checks::dns_name),
        /// The controllers reach one another under this DNS domain. The default is `cluster.local`.
        cluster_domain: String = optional().check(checks::dns_name),
        /// The controllers log at this level. The default is `info`.
        log_level: String = optional().one_of(&["debug", "info", "error"]),
        /// Network policies deny traffic into Flux's namespace, but for metrics and webhooks, unless this is `false`.
        network_policy: bool = optional(),
        /// The controllers tolerate the taints that have these keys.
        toleration_keys: List<String> = optional().check(checks::toleration_key),
        /// Set this to `false` to have Flux reconcile only the objects in its own namespace.
        watch_all_namespaces: bool = optional(),
        /// Choose ready-made changes to the controllers, which are made before `patches`.
        profile: ProfileArgs = optional(),
        /// Add labels and annotations to all of Flux's objects and pods and to the sync's, and never to a selector.
        common_metadata: MetadataArgs = optional(),
        /// These values fill the ConfigMap `flux-variables`, which any Kustomization in `namespace` can name in
        /// `substituteFrom`. A change has its readers reconcile at once. They are stored in state, and need Flux 2.7.
        variables: Map<String> = optional(),
        /// These patches change Flux's own objects and the sync's, in order, as in kustomize. One that matches nothing
        /// is an error.
        patches: List<PatchArgs> = optional(),
        /// These YAML texts, each of any number of documents, are applied and removed with Flux, until Flux takes
        /// an object over. A Namespace document only labels one that the provider makes, and an object that names no
        /// namespace goes in `namespace`. They are stored in state.
        manifests: List<String> = optional(),
        /// Say what Flux syncs the cluster from. Without it, only the controllers are installed.
        sync: SyncArgs = optional(),
        /// Each entry makes a Secret of that name, which is in place before the controllers start and is never in state
        /// or a plan.
        secrets_wo: Map<SecretArgs> = optional().write_only(),
        /// Choose what an apply waits for; `sync` and `controllers` cover `manifests` too. The default is `sync` if
        /// that is set, and otherwise `controllers`.
        wait: String = optional().one_of(&["sync", "controllers", "none"]),
        /// Set this to `true` to stop the controllers, as for a maintenance window. No Flux object is touched, and an
        /// apply waits for no sync.
        paused: bool = optional(),
        /// Take over a Flux, or objects of `manifests`, that another tool made.
        adopt: bool = optional().default_to(false),
        /// Set this to `true` to refuse an uninstall, and any change that would delete workloads. Turning it off takes
        /// an apply of its own.
        deletion_protection: bool = optional(),
        /// Set this to `true` to count a field that someone has added by hand to one of these objects as drift, so that
        /// an apply removes it.
        strict_drift: bool = optional(),
        /// Choose what a destroy does. It is read from state, so apply a change first; a destroy that sees an unapplied
        /// one is refused.
        on_destroy: String = optional().default_to("uninstall").one_of(&["uninstall", "keep_crds", "drain", "forget"]),
        /// Tune `on_destroy = "drain"`, which it needs. Like that, it is read from state.
        drain: DrainArgs = optional(),
        /// Limit how long each action may take, with durations such as `90s` or `10m`.
        timeouts: Timeouts = optional(),
        /// The ID is the namespace, or `cluster/namespace` on a named cluster.
        id: String = computed(),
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
        /// This is the SHA-256 of what `manifests_source` gave. A saved plan does not apply once it has changed.
        source_sha256: String = computed(),
    }
}

attributes! {
    pub(super) struct DrainArgs {
        /// Set this to `true` to also delete the volume claims that drained workloads leave behind, as a StatefulSet does,
        /// and to wait for their volumes. A protected claim stays, and so does one that a staying pod uses.
        delete_claims: bool = optional(),
        /// Set this to `true` to refuse before the first write if a load balancer or a volume would stay, and to fail
        /// before Flux is uninstalled if one has.
        fail_on_leftovers: bool = optional(),
    }
}

attributes! {
    pub(super) struct PatchArgs {
        /// Select the objects to patch. Without it, the patch goes to the object that it names.
        target: TargetArgs = optional(),
        /// Give a strategic merge patch or a JSON 6902 list, in YAML or JSON.
        patch: String = required(),
    }
}

attributes! {
    pub(super) struct TargetArgs {
        /// An object is patched only if its whole API group matches this regular expression.
        group: String = optional(),
        /// An object is patched only if its whole API version matches this regular expression.
        version: String = optional(),
        /// An object is patched only if its whole kind matches this regular expression.
        kind: String = optional(),
        /// An object is patched only if its whole name matches this regular expression.
        name: String = optional(),
        /// An object is patched only if its whole namespace matches this regular expression.
        namespace: String = optional(),
        /// An object is patched only if its labels match this selector, such as `app.kubernetes.io/part-of=flux`.
        label_selector: String = optional(),
        /// An object is patched only if its annotations match this selector, which is written like a label selector.
        annotation_selector: String = optional(),
    }
}

attributes! {
    pub(super) struct SecretArgs {
        /// The Secret has this type. The default is `Opaque`.
        r#type: String = optional(),
        /// Give the Secret's values as plain text, and not in base64.
        data: Map<String> = required(),
        /// The Secret goes in this namespace, such as a tenant's, whose name shows in plans. The default is Flux's
        /// `namespace`.
        namespace: String = optional().public().check(checks::dns_label),
        /// The Secret gets these labels, which are not masked in messages.
        labels: Map<String> = optional().public(),
        /// The Secret gets these annotations, such as a reflector's, which are not masked in messages.
        annotations: Map<String> = optional().public(),
    }
}
