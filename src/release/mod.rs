//! Gets Flux's manifests from wherever `manifests_source` points, verified and within limits.

mod archive;
mod cache;
mod embedded;
mod error;
mod listing;
mod location;
mod login;
mod oci;
mod tags;

use std::collections::BTreeMap;

use cache::sha256;
use error::ARCHIVE;
pub use error::Error;
pub use listing::list;
use location::Location;

pub const RELEASE_PAGE: &str = "https://github.com/fluxcd/flux2/releases";
/// The one file of Flux's OCI artifact, and of an archive of a bootstrapped repository.
const RENDERED_FILE: &str = "gotk-components.yaml";

pub enum Manifests {
    /// The files of a release, to be rendered.
    Bundle(BTreeMap<String, Vec<u8>>),
    /// YAML to take as it stands.
    Rendered(Vec<u8>),
}

pub struct Release {
    pub manifests: Manifests,
    /// Of the bytes as fetched.
    pub sha256: String,
}

/// `version` has its `v`, and matters only for a source that is laid out like the release page.
pub async fn load(source: &str, version: &str) -> Result<Release, Error> {
    if let Some(address) = source.strip_prefix("oci://") {
        return unpacked(&oci::pull(&oci::parse(address, version)?).await?, source);
    }
    let location = Location::parse(source)?;
    if location.is_kustomize_folder() {
        return Err(Error::Source(format!(
            "{location} is a kustomize overlay, which this provider does not build. Give a file with the output of \
             `kustomize build` in its place."
        )));
    }
    let bytes = if location.is_release_page() { verified(&location, version).await? } else { location.read().await? };
    if archive::is_gzip(&bytes) || location.is_named_as_archive() || location.is_release_page() {
        return unpacked(&bytes, &location.to_string());
    }
    Ok(Release { sha256: sha256(&bytes), manifests: Manifests::Rendered(bytes) })
}

/// Gives the names of the releases among which the newest is: a release page's latest, or all of those in a folder.
pub async fn latest_candidates(source: &str) -> Result<Vec<String>, Error> {
    match Location::parse(source) {
        Ok(location) if location.is_release_page() => location.latest_candidates().await,
        _ => Err(Error::Source(
            "only a release page, or a folder laid out like one, has a latest release. Name a version.".into(),
        )),
    }
}

fn unpacked(bytes: &[u8], location: &str) -> Result<Release, Error> {
    let mut files = archive::unpack(bytes, location)?;
    let manifests = files.remove(RENDERED_FILE).map_or(Manifests::Bundle(files), Manifests::Rendered);
    Ok(Release { manifests, sha256: sha256(bytes) })
}

/// Refuses what could never be loaded, with no I/O.
pub fn check_source(source: &str) -> Result<(), String> {
    let checked = source
        .strip_prefix("oci://")
        .map_or_else(|| Location::parse(source).map(drop), |it| oci::parse(it, "any").map(drop));
    checked.map_err(|error| error.to_string())
}

/// Whether the source gives the same bytes for a version for ever.
pub fn is_immutable(source: &str) -> bool {
    (source.starts_with("oci://") && source.contains("@sha256:"))
        || Location::parse(source).is_ok_and(|location| location.is_remote() && location.is_release_page())
}

/// The version in a path such as `download/v2.8.8/manifests.tar.gz`.
pub fn version_in_path(source: &str) -> Option<&str> {
    source.strip_suffix(ARCHIVE)?.rsplit(['/', '\\']).nth(1)
}

async fn verified(base: &Location, version: &str) -> Result<Vec<u8>, Error> {
    let archive = base.join(&["download", version, ARCHIVE]);
    let embedded = embedded::files(version).filter(|_| base.to_string() == RELEASE_PAGE);
    let entry =
        (base.is_remote() && embedded.is_none()).then(|| cache::Entry::for_address(&archive.to_string())).flatten();
    if let Some(bytes) = entry.as_ref().and_then(cache::Entry::read) {
        return Ok(bytes);
    }
    let checksums =
        base.join(&["download", version, &format!("flux_{}_checksums.txt", version.trim_start_matches('v'))]);
    let files = match embedded {
        Some(files) => Ok(files),
        None => futures::try_join!(checksums.read(), archive.read()),
    };
    let (listing, bytes) = files.map_err(|error| match error {
        Error::NotFound(missing) => Error::NoSuchVersion { version: version.into(), base: base.to_string(), missing },
        other => other,
    })?;
    let expected =
        listed_checksum(&String::from_utf8_lossy(&listing)).ok_or(Error::NoChecksum(checksums.to_string()))?;
    let found = sha256(&bytes);
    if found != expected {
        return Err(Error::Checksum { location: archive.to_string(), expected, found });
    }
    if let Some(entry) = entry {
        entry.write(&bytes);
    }
    Ok(bytes)
}

fn listed_checksum(listing: &str) -> Option<String> {
    listing.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let (sum, name) = line.trim().split_once(char::is_whitespace)?;
        (name.trim_start().trim_start_matches('*') == ARCHIVE).then(|| sum.to_lowercase())
    })
}
