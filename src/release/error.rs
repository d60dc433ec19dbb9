//! Why a release cannot be had.

pub(super) const ARCHIVE: &str = "manifests.tar.gz";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Source(String),
    #[error("{0} does not exist. Check the path.")]
    NotFound(String),
    #[error("there is no Flux {version} at {base}: {missing} does not exist. Check version and manifests_source.")]
    NoSuchVersion { version: String, base: String, missing: String },
    #[error("cannot read {location}: {cause}. Check the address and the network, or point at a local copy.")]
    Unavailable { location: String, cause: String },
    #[error("{0} has no line for {ARCHIVE}. Copy that file from the release again.")]
    NoChecksum(String),
    #[error("{location} has the checksum {found}, but its release says {expected}. Copy the release again.")]
    Checksum { location: String, expected: String, found: String },
    #[error("{location} is larger than {limit_mib} MiB. Flux's manifests are under 2 MiB, so check the source.")]
    TooLarge { location: String, limit_mib: u64 },
    #[error("cannot unpack {location}: {cause}. Use the {ARCHIVE} of a Flux release.")]
    Archive { location: String, cause: String },
}
