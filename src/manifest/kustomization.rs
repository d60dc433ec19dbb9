//! The part of a `kustomization.yaml` that people use on Flux. Whatever else it has is refused by name.

use serde_json::Value;

use super::{
    Copies, Document, Object, array, kinds,
    patch::{Patch, Selectors, Target},
    text, yaml,
};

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

pub struct Kustomization(Value);

impl Kustomization {
    pub fn parse(source: &str) -> Result<Self, String> {
        let value = yaml::parse(source)
            .map_err(|error| error.to_string())?
            .into_iter()
            .next()
            .map(|it| it.value)
            .unwrap_or_default();
        let fields = value.as_object().ok_or("it is not a kustomization; give one with `resources`")?;
        if let Some((field, _)) =
            fields.iter().find(|(field, value)| !SUPPORTED.contains(&field.as_str()) && !value.is_null())
        {
            return Err(format!("this provider cannot build `{field}`. It builds {}", SUPPORTED[3..].join(", ")));
        }
        if array(&value["labels"]).iter().any(|it| it["includeSelectors"] == true || !it["fields"].is_null()) {
            return Err(
                "this provider cannot build `labels` with `includeSelectors` or `fields`; use `includeTemplates`"
                    .into(),
            );
        }
        Ok(Self(value))
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> {
        array(&self.0["resources"]).iter().map(|resource| text(resource).trim_start_matches("./"))
    }

    /// In kustomize's order. `read` gives a file beside the kustomization.
    pub fn transform(
        &self,
        documents: &mut Vec<Document>,
        read: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<(), String> {
        let copies = &mut Copies::default();
        self.patch("patchesStrategicMerge", documents, read, copies)?;
        self.patch("patches", documents, read, copies)?;
        for Document { object, .. } in documents.iter_mut() {
            for added in [&self.0["labels"], &self.0["commonAnnotations"], &self.0["images"]] {
                copies.add(added).map_err(|limit| {
                    format!("its labels, annotations and images add more than {limit} in all; use fewer")
                })?;
            }
            for labels in array(&self.0["labels"]) {
                set_all(object, "labels", &labels["pairs"], labels["includeTemplates"] == true);
            }
            set_all(object, "annotations", &self.0["commonAnnotations"], true);
        }
        self.patch("patchesJson6902", documents, read, copies)?;
        for Document { object, .. } in documents {
            array(&self.0["images"]).iter().for_each(|change| set_images(object, change));
        }
        Ok(())
    }

    fn patch(
        &self,
        field: &str,
        documents: &mut Vec<Document>,
        read: &dyn Fn(&str) -> Result<String, String>,
        copies: &mut Copies,
    ) -> Result<(), String> {
        for (index, entry) in array(&self.0[field]).iter().enumerate() {
            let source = match (entry.as_str(), entry["path"].as_str()) {
                (Some(inline), _) if inline.contains(['\n', '{']) => inline.to_owned(),
                (Some(path), _) | (_, Some(path)) => read(path)?,
                _ => text(&entry["patch"]).to_owned(),
            };
            let target = entry.get("target").map(|target| {
                let [group, version, kind, name, namespace, labels, annotations] =
                    ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"]
                        .map(|key| target[key].as_str().filter(|it| !it.is_empty()));
                Target::new(&Selectors { group, version, kind, name, namespace, labels, annotations })
            });
            // Flux will build the same file with kustomize, to which a target that selects nothing is no error.
            let applied = target
                .transpose()
                .and_then(|target| Patch::parse(&source, target)?.apply_where_it_matches(documents, copies));
            match applied {
                Ok(false) if entry["target"].is_null() => {
                    return Err(format!("{field}[{index}] names no object that is there; correct it"));
                }
                Ok(_) => {}
                Err(problem) => return Err(format!("{field}[{index}]: {problem}")),
            }
        }
        Ok(())
    }
}

fn set_all(object: &mut Object, field: &str, pairs: &Value, in_templates: bool) {
    for (key, value) in pairs.as_object().into_iter().flatten() {
        object.put(&["metadata", field, key], value.clone());
        if in_templates && kinds::is_workload(&object.id()) && object["spec"]["template"].is_object() {
            object.put(&["spec", "template", "metadata", field, key], value.clone());
        }
    }
}

fn set_images(value: &mut Value, change: &Value) {
    for (key, inner) in value.as_object_mut().into_iter().flatten() {
        let containers = inner.as_array_mut().filter(|_| key == "containers" || key == "initContainers");
        for image in containers.into_iter().flatten().filter_map(|container| container.get_mut("image")) {
            changed_image(text(image), change).into_iter().for_each(|changed| *image = changed.into());
        }
        set_images(inner, change);
    }
}

fn changed_image(image: &str, change: &Value) -> Option<String> {
    let version =
        image.strip_prefix(change["name"].as_str()?).filter(|rest| rest.is_empty() || rest.starts_with([':', '@']))?;
    let given = [(':', "newTag"), ('@', "digest")]
        .into_iter()
        .filter_map(|(mark, key)| Some(format!("{mark}{}", change[key].as_str()?)));
    let given: String = given.collect();
    Some(format!(
        "{}{}",
        change["newName"].as_str().or(change["name"].as_str())?,
        if given.is_empty() { version } else { &given }
    ))
}
