//! The part of a `kustomization.yaml` that people use on Flux. Whatever else it has is refused by name.

mod images;
mod patches;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Copies, Document, Object, kinds, yaml};
use images::Image;
use patches::{Entry, Field};

const SUPPORTED: [&str; 10] = [
    "apiVersion",
    "kind",
    "metadata",
    "resources",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "images",
    "labels",
    "commonAnnotations",
];

/// Gives the text of a file beside the kustomization.
type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;
/// kustomize reads a null as an empty string.
type Pairs = BTreeMap<String, Option<String>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kustomization {
    resources: Vec<String>,
    patches: Vec<Entry>,
    patches_strategic_merge: Vec<String>,
    patches_json6902: Vec<Entry>,
    images: Vec<Image>,
    labels: Vec<Labels>,
    common_annotations: Pairs,
    /// This is what may be copied into each object, which counts against a limit.
    #[serde(skip)]
    additions: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Labels {
    pairs: Option<Pairs>,
    include_templates: Option<bool>,
    include_selectors: Option<bool>,
    fields: Option<Value>,
}

impl Kustomization {
    pub fn parse(source: &str) -> Result<Self, String> {
        let documents = yaml::parse(source).map_err(|error| error.to_string())?;
        let Some(Value::Object(mut fields)) = documents.into_iter().next().map(|it| it.value) else {
            return Err("it is not a kustomization; give one with `resources`".into());
        };
        fields.retain(|_, value| !value.is_null());
        if let Some(field) = fields.keys().find(|field| !SUPPORTED.contains(&field.as_str())) {
            return Err(format!("this provider cannot build `{field}`. It builds {}", SUPPORTED[3..].join(", ")));
        }
        let additions = json!(["labels", "commonAnnotations", "images"].map(|field| fields.get(field)));
        let parsed: Self = serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| format!("correct `{}`: {}", error.path(), error.inner()))?;
        if parsed.labels.iter().any(|it| it.include_selectors == Some(true) || it.fields.is_some()) {
            return Err(
                "this provider cannot build `labels` with `includeSelectors` or `fields`; use `includeTemplates`"
                    .into(),
            );
        }
        parsed.images.iter().try_for_each(Image::check)?;
        Ok(Self { additions, ..parsed })
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(|resource| resource.trim_start_matches("./"))
    }

    /// The steps are in kustomize's order.
    pub fn transform(&self, documents: &mut Vec<Document>, read: ReadFile) -> Result<(), String> {
        let copies = &mut Copies::default();
        let merges: Vec<_> = self.patches_strategic_merge.iter().map(|text| Entry::inline_or_path(text)).collect();
        patches::apply(Field::StrategicMerge, &merges, documents, read, copies)?;
        patches::apply(Field::Patches, &self.patches, documents, read, copies)?;
        for Document { object, .. } in documents.iter_mut() {
            copies.add(&self.additions).map_err(|limit| {
                format!("its labels, annotations and images add more than {limit} in all; use fewer")
            })?;
            for labels in &self.labels {
                if let Some(pairs) = &labels.pairs {
                    set_all(object, "labels", pairs, labels.include_templates == Some(true));
                }
            }
            set_all(object, "annotations", &self.common_annotations, true);
        }
        patches::apply(Field::Json6902, &self.patches_json6902, documents, read, copies)?;
        for Document { object, .. } in documents {
            self.images.iter().for_each(|image| image.set_in(object));
        }
        Ok(())
    }
}

fn set_all(object: &mut Object, field: &str, pairs: &Pairs, in_templates: bool) {
    for (key, value) in pairs {
        let value = value.as_deref().unwrap_or_default();
        object.put(&["metadata", field, key], value);
        if in_templates && kinds::is_workload(&object.id()) && object["spec"]["template"].is_object() {
            object.put(&["spec", "template", "metadata", field, key], value);
        }
    }
}

/// To Go, an empty string is a field left out.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
