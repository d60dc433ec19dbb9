//! The fields of a `kustomization.yaml`, checked as far as that needs no other file.

use serde::Deserialize;
use serde_json::Value;

use super::{
    generators::{Generator, Options},
    given,
    images::Image,
    labels::{Labels, Pairs},
    patches::Entry,
};
use crate::manifest::yaml;

const HEADER: [&str; 3] = ["apiVersion", "kind", "metadata"];
const SUPPORTED: [&str; 13] = [
    "resources",
    "components",
    "configMapGenerator",
    "generatorOptions",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "namespace",
    "namePrefix",
    "nameSuffix",
    "labels",
    "commonAnnotations",
    "images",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Kustomization {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(rename = "metadata")]
    _metadata: Metadata,
    pub resources: Vec<String>,
    pub components: Vec<String>,
    pub config_map_generator: Vec<Generator>,
    pub generator_options: Options,
    pub patches: Vec<Entry>,
    pub patches_strategic_merge: Vec<String>,
    pub patches_json6902: Vec<Entry>,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub labels: Vec<Labels>,
    pub common_annotations: Pairs,
    pub images: Vec<Image>,
}

/// It has no effect, but kustomize refuses any other field in it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the fields are only checked")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    labels: Option<Pairs>,
    annotations: Option<Pairs>,
}

/// Gives the fields that are set, each of which is one that we build. It does not look into them.
pub fn top_level(source: &str) -> Result<Value, String> {
    let documents = yaml::parse(source).map_err(|error| error.to_string())?;
    let Some(Value::Object(mut fields)) = documents.into_iter().next().map(|it| it.value) else {
        return Err("it is not a kustomization; give one with `resources`".into());
    };
    fields.retain(|_, value| !value.is_null() && value != "");
    let is_known = |field: &&String| HEADER.contains(&field.as_str()) || SUPPORTED.contains(&field.as_str());
    if let Some(field) = fields.keys().find(|field| !is_known(field)) {
        return Err(format!("this provider cannot build `{field}`. It builds {}", SUPPORTED.join(", ")));
    }
    if fields.keys().all(|field| field == "apiVersion" || field == "kind") {
        return Err("it is empty; give it `resources`".into());
    }
    Ok(fields.into())
}

/// serde quotes a value of the wrong type, which may be a secret.
fn without_value(problem: &str) -> String {
    match problem.rsplit_once(", expected ") {
        Some((_, expected)) if problem.starts_with("invalid ") => format!("it should be {expected}"),
        _ => problem.to_owned(),
    }
}

impl Kustomization {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        let parsed: Self = serde_path_to_error::deserialize(top_level(source)?)
            .map_err(|error| format!("correct `{}`: {}", error.path(), without_value(&error.inner().to_string())))?;
        parsed.check_header()?;
        parsed.labels.iter().try_for_each(Labels::check)?;
        parsed.images.iter().try_for_each(Image::check)?;
        parsed.config_map_generator.iter().try_for_each(Generator::check)?;
        Ok(parsed)
    }

    pub(super) fn is_component(&self) -> bool {
        given(&self.kind) == Some("Component")
    }

    fn check_header(&self) -> Result<(), String> {
        let api_version = match given(&self.kind) {
            None | Some("Kustomization") => "kustomize.config.k8s.io/v1beta1",
            Some("Component") => "kustomize.config.k8s.io/v1alpha1",
            Some(_) => return Err("kustomize does not know its kind; give Kustomization or Component".into()),
        };
        if given(&self.api_version).is_some_and(|it| it != api_version) {
            return Err(format!("kustomize does not know its apiVersion; give {api_version}"));
        }
        Ok(())
    }
}
