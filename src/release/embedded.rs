//! A release that packaging put in the binary, so that it installs with no network.

const VERSION: Option<&str> = option_env!("FLUX_EMBED_VERSION");
const CHECKSUMS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded-checksums"));
const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded-archive"));

/// The checksums file and the archive, which are verified as a download would be.
pub(super) fn files(version: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    (VERSION == Some(version)).then(|| (CHECKSUMS.to_vec(), ARCHIVE.to_vec()))
}
