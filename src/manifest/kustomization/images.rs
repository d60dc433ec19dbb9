//! A kustomization's `images`.

use serde::Deserialize;
use serde_json::Value;

use super::given;
use crate::manifest::text;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Image {
    name: Option<String>,
    new_name: Option<String>,
    new_tag: Option<String>,
    digest: Option<String>,
    tag_suffix: Option<String>,
}

impl Image {
    /// kustomize 5.8 appends a `tagSuffix` twice, so what Flux builds of one depends on its release.
    pub(super) fn check(&self) -> Result<(), String> {
        if given(&self.tag_suffix).is_some() && given(&self.new_tag).is_none() && given(&self.digest).is_none() {
            return Err("this provider cannot build `tagSuffix` in `images`; give the whole tag as `newTag`".into());
        }
        Ok(())
    }

    pub(super) fn set_in(&self, value: &mut Value) {
        for (key, inner) in value.as_object_mut().into_iter().flatten() {
            let containers = inner.as_array_mut().filter(|_| key == "containers" || key == "initContainers");
            for image in containers.into_iter().flatten().filter_map(|container| container.get_mut("image")) {
                if let Some(changed) = self.changed(text(image)) {
                    *image = changed.into();
                }
            }
            self.set_in(inner);
        }
    }

    fn changed(&self, image: &str) -> Option<String> {
        let name = given(&self.name)?;
        let old_version = image.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with([':', '@']))?;
        let version = match (given(&self.new_tag), given(&self.digest)) {
            (Some(tag), Some(digest)) => format!(":{tag}@{digest}"),
            (Some(tag), None) => format!(":{tag}"),
            (None, Some(digest)) => format!("@{digest}"),
            (None, None) => old_version.to_owned(),
        };
        Some(format!("{}{version}", given(&self.new_name).unwrap_or(name)))
    }
}
