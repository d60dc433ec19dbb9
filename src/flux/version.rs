//! Flux's versions, and the only table of how releases differ.

use std::{fmt, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(semver::Version);

impl Version {
    pub const DEFAULT: Self = Self::new(2, 8, 8);

    const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    pub fn minor(&self) -> u64 {
        self.0.minor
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

/// What a sync can ask for that older releases lack.
#[derive(Clone, Copy)]
pub enum Feature {
    BucketCertificates,
    GitWithAzure,
    GitHubApp,
    GitClientCertificate,
    GitHubAppCertificates,
    BucketCertificatesByAddress,
    GitHubAppOwner,
    GitWithAws,
}

impl Feature {
    pub fn first_minor(self) -> u64 {
        match self {
            Self::BucketCertificates | Self::GitWithAzure => 4,
            Self::GitHubApp => 5,
            Self::GitClientCertificate => 6,
            Self::GitHubAppCertificates | Self::BucketCertificatesByAddress => 7,
            Self::GitHubAppOwner => 8,
            Self::GitWithAws => 9,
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
