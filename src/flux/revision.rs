//! Which revision a Flux object has reached, and whether that is the one that a user names.

use crate::manifest::{Object, text};

/// Git's own shortest abbreviation by default. A shorter one could be the start of a chart's version.
const SHORTEST_HASH: usize = 7;

/// Gives each name that the object's status has for what it last applied or fetched, the chief one first.
pub fn reached(object: &Object) -> Vec<String> {
    let (status, release) = (&object["status"], &object["status"]["history"][0]);
    let names = [
        &status["lastAppliedRevision"],
        &status["artifact"]["revision"],
        &release["chartVersion"],
        &release["ociDigest"],
        // A release that is told not to track digests has no upgrade in its history for a new one.
        &status["lastAttemptedRevisionDigest"],
        &status["observedSourceArtifactRevision"],
        // An OCI artifact may say which commit it was built from.
        &status["lastAppliedOriginRevision"],
        &status["artifact"]["metadata"]["org.opencontainers.image.revision"],
    ];
    names.into_iter().map(text).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Says how the object falls short of the wanted revision, if it does.
pub fn shortfall(reached: &[String], wanted: &str) -> Option<String> {
    if reached.iter().any(|revision| is_named(revision, wanted)) {
        return None;
    }
    Some(match reached.first() {
        Some(revision) => format!("it is at {revision}, and not at {wanted}"),
        None => format!("it has no revision yet, and {wanted} is awaited"),
    })
}

/// Flux writes `main@sha1:…`, `sha256:…` or `1.2.3+…`. A branch's name alone never matches, since it says no commit.
fn is_named(revision: &str, wanted: &str) -> bool {
    let digest = revision.rsplit('@').next().unwrap_or(revision);
    let is_abbreviation = wanted.len() >= SHORTEST_HASH
        && digest.split_once(':').is_some_and(|(_, hash)| hash.starts_with(&wanted.to_lowercase()));
    // helm-controller may drop the `v` of a chart's version.
    let version = revision.split('+').next().filter(|_| !revision.contains(':'));
    let is_version = version.is_some_and(|version| version.trim_start_matches('v') == wanted.trim_start_matches('v'));
    revision == wanted || digest == wanted || is_abbreviation || is_version
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_named_whole_or_by_the_start_of_its_hash() {
        let commit = "main@sha1:2d54164abc";
        for (revision, wanted, expected) in [
            (commit, commit, true),
            (commit, "sha1:2d54164abc", true),
            (commit, "2D54164", true),
            (commit, "2d5416", false),
            (commit, "d54164a", false),
            (commit, "main", false),
            (commit, "other@sha1:2d54164abc", false),
            ("c++@sha1:2d54164abc", "c", false),
            ("1.2.3+2d54164abc", "1.2.3", true),
            ("1.2.3+2d54164abc", "v1.2.3", true),
            ("1.2.30", "1.2.3", false),
        ] {
            assert_eq!(is_named(revision, wanted), expected, "{revision} as {wanted}");
        }
    }
}
