//! Flux's versions, and the only table of how releases differ.

mod constraint;

use std::{fmt, str::FromStr};

pub use constraint::Constraint;

use super::names::{HELM, IMAGE_AUTOMATION, IMAGE_REFLECTOR, KUSTOMIZE, NOTIFICATION, SOURCE, SOURCE_WATCHER, VERSION};
use crate::manifest::Object;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(semver::Version);

impl Version {
    /// Gives the release that an object's label names.
    pub fn of(object: &Object) -> Option<Self> {
        object.label(VERSION)?.parse().ok()
    }

    pub const DEFAULT: Self = Self::new(2, 8, 8);

    /// This file knows how the releases differ up to this minor one.
    pub const NEWEST_KNOWN_MINOR: u64 = 9;

    const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    pub fn minor(&self) -> u64 {
        self.0.minor
    }

    /// Gives the first release of a minor one, for manifests that tell no more than that.
    pub fn first_of_minor(minor: u64) -> Self {
        Self::new(2, minor, 0)
    }

    /// A release candidate has what its release has.
    pub fn has(&self, Since(minor, patch): Since) -> bool {
        (self.0.minor, self.0.patch) >= (minor, patch)
    }

    pub fn is_prerelease(&self) -> bool {
        !self.0.pre.is_empty()
    }

    /// The oldest minor release of Kubernetes 1 that this release supports. One that is newer than this table needs
    /// at least what the last one does.
    pub fn oldest_kubernetes_minor(&self) -> u64 {
        match self.minor() {
            0 => 24,
            1 => 25,
            2 => 26,
            3 | 4 => 28,
            5 => 30,
            6 => 31,
            7 => 32,
            8.. => 33,
        }
    }

    /// The minor release of Flux that a source-controller image belongs to: v1.N ships in Flux 2.N.
    pub fn minor_of_source_controller(image: &str) -> Option<u64> {
        image.rsplit_once(":v1.")?.1.split('.').next()?.parse().ok()
    }

    /// The last minor release whose CRDs have an API version that a later one dropped.
    pub fn last_minor_with(group: &str, api_version: &str) -> Option<u64> {
        match (group.split('.').next()?, api_version) {
            (_, "v1beta1" | "v2beta1") => Some(6),
            ("source" | "kustomize", "v1beta2") | ("helm", "v2beta2") => Some(7),
            ("notification" | "image", "v1beta2") => Some(8),
            _ => None,
        }
    }

    /// Whether a HelmRelease takes over an object that no release of Helm has made.
    pub fn takes_objects_into_releases(&self) -> bool {
        self.minor() >= 4
    }

    pub(super) fn shards_source_watcher(&self) -> bool {
        self.minor() >= 9
    }

    pub(super) fn labels_pod_templates(&self) -> bool {
        self.minor() >= 7
    }

    pub(super) fn finds_events_by_runtime_namespace(&self) -> bool {
        *self >= Self::new(2, 7, 2)
    }
}

/// The minor and the patch number of the first release of Flux 2 that has something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Since(u64, u64);

/// What a configuration can ask for that older releases lack.
#[derive(Clone, Copy)]
pub enum Feature {
    GitProxy,
    GitVerification,
    Notation,
    BucketCertificates,
    GitWithAzure,
    RegistryOrBucketProxy,
    GitHubApp,
    GitClientCertificate,
    SparseCheckout,
    GitHubAppCertificates,
    BucketCertificatesByAddress,
    WatchedConfigMaps,
    DefaultAccounts,
    GitHubAppOwner,
    GitWithAws,
}

impl Feature {
    pub fn since(self) -> Since {
        let minor = match self {
            Self::GitProxy | Self::GitVerification => 1,
            Self::Notation => 3,
            Self::BucketCertificates | Self::GitWithAzure | Self::RegistryOrBucketProxy => 4,
            Self::GitHubApp => 5,
            Self::GitClientCertificate | Self::SparseCheckout => 6,
            Self::GitHubAppCertificates | Self::BucketCertificatesByAddress | Self::WatchedConfigMaps => 7,
            Self::DefaultAccounts => 7,
            Self::GitHubAppOwner => 8,
            Self::GitWithAws => 9,
        };
        Since(minor, 0)
    }
}

/// A feature gate, and the controllers that have known it since one release. No release has dropped a gate.
pub struct Gate {
    pub name: &'static str,
    pub since: Since,
    pub controllers: &'static [&'static str],
}

const fn gate(name: &'static str, since: Since, controllers: &'static [&'static str]) -> Gate {
    Gate { name, since, controllers }
}

impl Gate {
    pub const OBJECT_LEVEL_IDENTITY: &str = "ObjectLevelWorkloadIdentity";
    /// Without it, Flux does not deploy what source-watcher makes.
    pub const FOR_SOURCE_WATCHER: &str = "ExternalArtifact";
    /// With it, Flux does not notice a change to a ConfigMap.
    pub const NO_CONFIG_WATCHES: &str = "DisableConfigWatchers";

    /// A gate that its controllers came to know at different times has a row for each.
    pub const ALL: &[Self] = &[
        gate("AdditiveCELDependencyCheck", Since(7, 0), &[KUSTOMIZE, HELM]),
        gate("AdoptLegacyReleases", Since(2, 0), &[HELM]),
        gate("AllowDNSLookups", Since(0, 0), &[HELM]),
        gate("CacheSecretsAndConfigMaps", Since(0, 0), &[SOURCE, KUSTOMIZE, HELM, NOTIFICATION]),
        gate("CacheSecretsAndConfigMaps", Since(0, 0), &[IMAGE_REFLECTOR, IMAGE_AUTOMATION]),
        gate("CancelHealthCheckOnNewRevision", Since(7, 0), &[KUSTOMIZE]),
        gate("CancelHealthCheckOnNewRevision", Since(8, 0), &[HELM]),
        gate("CorrectDrift", Since(0, 0), &[HELM]),
        gate("DefaultToRetryOnFailure", Since(8, 2), &[HELM]),
        gate("DetectDrift", Since(0, 0), &[HELM]),
        gate("DirectSourceFetch", Since(8, 0), &[KUSTOMIZE, HELM, SOURCE_WATCHER]),
        gate("DisableChartDigestTracking", Since(6, 0), &[HELM]),
        gate(Self::NO_CONFIG_WATCHES, Since(7, 4), &[KUSTOMIZE, HELM, NOTIFICATION]),
        gate("DisableFailFastBehavior", Since(1, 0), &[KUSTOMIZE]),
        gate("DisableStatusPollerCache", Since(0, 0), &[KUSTOMIZE]),
        gate(Self::FOR_SOURCE_WATCHER, Since(7, 0), &[KUSTOMIZE, HELM]),
        gate("FluxStorage", Since(9, 0), &[IMAGE_REFLECTOR]),
        gate("GitAllBranchReferences", Since(0, 0), &[IMAGE_AUTOMATION]),
        gate("GitForcePushBranch", Since(0, 0), &[IMAGE_AUTOMATION]),
        gate("GitShallowClone", Since(0, 0), &[IMAGE_AUTOMATION]),
        gate("GitSparseCheckout", Since(7, 0), &[IMAGE_AUTOMATION]),
        gate("GroupChangeLog", Since(5, 0), &[KUSTOMIZE]),
        gate("MigrateAPIVersion", Since(8, 6), &[KUSTOMIZE]),
        gate("OOMWatch", Since(0, 0), &[HELM]),
        gate(Self::OBJECT_LEVEL_IDENTITY, Since(6, 0), &[SOURCE, KUSTOMIZE, NOTIFICATION]),
        gate(Self::OBJECT_LEVEL_IDENTITY, Since(6, 0), &[IMAGE_REFLECTOR, IMAGE_AUTOMATION]),
        gate(Self::OBJECT_LEVEL_IDENTITY, Since(7, 0), &[HELM]),
        gate("StrictPostBuildSubstitutions", Since(3, 0), &[KUSTOMIZE]),
        gate("UseHelm3Defaults", Since(8, 0), &[HELM]),
    ];

    pub fn is_known(name: &str, component: &str, version: &Version) -> bool {
        Self::ALL.iter().any(|it| it.name == name && it.controllers.contains(&component) && version.has(it.since))
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(minor, 0) => write!(f, "2.{minor}"),
            Self(minor, patch) => write!(f, "2.{minor}.{patch}"),
        }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match semver::Version::parse(text.strip_prefix('v').unwrap_or(text)) {
            Ok(version) if version.major == 2 => Ok(Self(version)),
            _ => Err(format!("{text:?} is not a release of Flux 2. Name one in full, such as {}.", Self::DEFAULT)),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}
