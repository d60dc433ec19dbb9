//! Where a sync gets what it deploys. When that changes, Flux prunes whatever the new place lacks.

use std::fmt;

use serde_json::Value;
use url::Url;

use super::normal_path;
use crate::manifest::text;

/// A new tag or commit is the ordinary way forward, and a new protocol or user reaches the same content, so none of
/// those is part of a place.
#[derive(PartialEq)]
pub struct Place {
    path: String,
    origin: String,
    branch: Option<String>,
    /// This is a reference that moves and is no branch, such as a pull request's.
    other_ref: Option<String>,
}

impl Place {
    /// It takes the specs of a source and of its Kustomization.
    pub fn of(source: &Value, root: &Value) -> Self {
        let origin = match Url::parse(text(&source["url"])) {
            Ok(url) => format!("{}{}", url.host_str().unwrap_or_default(), url.path()),
            Err(_) => {
                let endpoint = text(&source["endpoint"]);
                let host = endpoint.split_once("://").map_or(endpoint, |(_, host)| host);
                format!("{}/{}", host.trim_end_matches('/'), text(&source["bucketName"]))
            }
        };
        let moving = source["ref"]["name"].as_str().filter(|name| !name.starts_with("refs/tags/"));
        let branch = moving.map_or(source["ref"]["branch"].as_str(), |name| name.strip_prefix("refs/heads/"));
        Self {
            path: normal_path(text(&root["path"])),
            origin: origin.trim_end_matches('/').trim_end_matches(".git").to_owned(),
            branch: branch.map(String::from),
            other_ref: moving.filter(|_| branch.is_none()).map(String::from),
        }
    }

    /// Whether the path and the branch, which are all that is displayed, are enough to tell the two places apart.
    pub fn has_source_of(&self, other: &Self) -> bool {
        self.origin == other.origin && (self.other_ref == other.other_ref || self.branch != other.branch)
    }
}

/// It gives only the path and the branch, since the rest may be sensitive.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.branch {
            Some(branch) => write!(f, "{} on {branch}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_decides_the_content_counts() {
        for (source, expected) in [
            (json!({ "url": "ssh://git@git.example:22/a.git", "ref": { "branch": "b" } }), "git.example/a on b"),
            (json!({ "url": "https://u:p@git.example/a/", "ref": { "name": "refs/heads/b" } }), "git.example/a on b"),
            (
                json!({ "url": "https://git.example/a", "ref": { "name": "refs/pull/1" } }),
                "git.example/a on refs/pull/1",
            ),
            (json!({ "url": "oci://registry.example/a", "ref": { "tag": "v1" } }), "registry.example/a"),
            (json!({ "endpoint": "store.example:9000", "bucketName": "a" }), "store.example:9000/a"),
            (json!({ "endpoint": "https://blob.example/", "bucketName": "a" }), "blob.example/a"),
        ] {
            let Place { path, origin, branch, other_ref } = Place::of(&source, &json!({ "path": "eu/" }));
            let reference = branch.or(other_ref).map(|name| format!(" on {name}")).unwrap_or_default();
            assert_eq!((&*path, &*(origin + &reference)), ("./eu", expected));
        }
    }
}
