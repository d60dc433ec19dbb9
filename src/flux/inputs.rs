//! What each of Flux's objects is built from.

use serde_json::Value;

use super::names::{self, ARTIFACT_GENERATOR, EXTERNAL_ARTIFACT, SOURCE_GROUP};
use crate::manifest::{Object, Reference, array, text};

pub struct Input {
    pub source: Reference,
    /// An ArtifactGenerator knows the source by this name. For any other kind it is empty.
    pub alias: String,
}

/// A HelmRelease that has made a HelmChart is built from that, and only the chart from the release's `sourceRef`.
pub fn of(object: &Object) -> Vec<Input> {
    let spec = &object["spec"];
    let named = |group: &str, kind: &str, reference: &Value| {
        let namespace = reference["namespace"].as_str().unwrap_or(object.namespace());
        let source = Reference::new(&format!("{group}/v1"), kind, namespace, text(&reference["name"]));
        Input { source, alias: text(&reference["alias"]).to_owned() }
    };
    if object.is(ARTIFACT_GENERATOR) {
        return array(&spec["sources"]).iter().map(|it| named(SOURCE_GROUP, text(&it["kind"]), it)).collect();
    }
    if object.is(EXTERNAL_ARTIFACT) {
        // What any other maker of artifacts reads is not known.
        let (group, kind) = ARTIFACT_GENERATOR;
        return Vec::from_iter((spec["sourceRef"]["kind"] == kind).then(|| named(group, kind, &spec["sourceRef"])));
    }
    if object.is(names::IMAGE_POLICY) {
        return vec![named(names::IMAGE_POLICY.0, "ImageRepository", &spec["imageRepositoryRef"])];
    }
    if object.is((SOURCE_GROUP, "GitRepository")) {
        return array(&spec["include"])
            .iter()
            .map(|it| named(SOURCE_GROUP, object.kind(), &it["repository"]))
            .collect();
    }
    let own_chart = if spec["chart"].is_object() { names::chart_of(object) } else { None };
    let source = own_chart.or_else(|| names::source_of(object));
    Vec::from_iter(source.map(|source| Input { source, alias: String::new() }))
}
