//! The edits that a history can make to its configuration.

use super::Resource;

/// Each is off at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// The newer release drops API versions, so the move to it migrates stored objects.
    NewerVersion,
    NoHelm,
    Notifications,
    DebugLog,
    NoNetworkPolicy,
    /// The controllers get another registry, cluster domain and toleration.
    Mirror,
    /// Flux watches only its own namespace.
    Confined,
    OtherInterval,
    OtherNamespace,
    /// The same repository is reached by another URL.
    OtherUrl,
    OtherPath,
    OtherBranch,
    /// Every secret value is another.
    Rotated,
    UnknownPath,
    Protected,
    /// The sync's Secret has another name.
    SecretRenamed,
    /// A `flux_prerequisite` comes before Flux.
    Prerequisite,

    Strict,
    Paused,
    /// The root has intervals and a timeout of its own.
    TunedRoot,
    NoSync,
    SyncRenamed,
    NoPrune,
    NoWait,
    Patch,
    Profile,
    Variables,
    CommonMetadata,
    PinnedImage,
    Storage,
    CloudIdentity,
    FeatureGate,
    Proxy,
    /// The source ignores some files, and has a timeout.
    Filtered,
    /// The sync names its branch in `ref`.
    FullRef,
    /// The source keeps only the folders that the first cluster uses.
    Sparse,
    /// The source wants signed commits, and so stops at what it has, since no commit of a history is signed.
    Verified,
    /// The source is fetched through a proxy that is down.
    SourceProxy,
    /// Flux is locked down for tenants, who have an account of their own.
    Tenants,
    /// `manifests_sha256` is that of the release.
    PinnedManifests,
    /// `secrets_wo` has a labelled Secret in another namespace.
    TenantSecret,
    Secret,
    /// The sync signs in with the Secret `extra`, which is that of `secrets_wo` or one made by hand.
    ExistingSecret,
    NoNamespaceCreation,
    Adopt,
    /// `manifests` has a Deployment.
    Tool,
    ToolScaled,
    /// That Deployment has another selector, which cannot be changed in place.
    ToolReselected,
    /// `manifests` has a Kustomization.
    Child,
    /// `manifests` has a ConfigMap and a ClusterRole.
    Notes,
    /// `manifests` has a policy that forbids deleting the controllers.
    OwnPolicy,
    /// `manifests` has the CRD of the user's Gizmos.
    OwnCrd,
    UnknownSubstitution,
    UnknownManifests,
    KeepCrds,
    Drain,
    Forget,

    KeepNamespace,
    /// `keep_namespace = false` is written out.
    DeleteNamespace,
    KeepFiles,
    PullSecret,
}

impl Setting {
    /// Gives the settings that a resource has arguments for.
    pub(super) fn of(resource: Resource) -> Vec<Self> {
        use Setting::*;
        let mut all = vec![NewerVersion, NoHelm, Notifications, DebugLog, NoNetworkPolicy, OtherNamespace];
        all.extend([Mirror, Confined, OtherInterval, OtherUrl, OtherPath, OtherBranch, Rotated, UnknownPath]);
        all.extend([Protected, Prerequisite, SecretRenamed]);
        if resource == Resource::BootstrapGit {
            all.extend([KeepNamespace, DeleteNamespace, KeepFiles, PullSecret]);
        } else {
            all.extend([NoSync, SyncRenamed, NoPrune, NoWait, Patch, Profile, Secret, Adopt, Strict]);
            all.extend([
                ExistingSecret,
                NoNamespaceCreation,
                Tool,
                ToolScaled,
                ToolReselected,
                Child,
                Notes,
                OwnPolicy,
                OwnCrd,
            ]);
            all.extend([Variables, CommonMetadata, PinnedImage, Storage, CloudIdentity, FeatureGate, Proxy]);
            all.extend([Filtered, FullRef, Sparse, Verified, SourceProxy, Tenants, PinnedManifests, TenantSecret]);
            all.extend([UnknownSubstitution, UnknownManifests, KeepCrds, Drain, Forget, Paused, TunedRoot]);
        }
        all
    }
}
