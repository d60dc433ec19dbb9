//! A kustomization's `images`.

use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    fields::{self, IfMissing},
    given,
    resource::Resource,
};
use crate::manifest::{Copies, patch::compile_pattern};

/// An image's name is a regular expression, and this may follow it.
const ANY_VERSION: &str = r"(:[\w.{}-]*)?(@sha256:[\w.{}-]*)?";
const VOLUME_IMAGES: [&str; 2] = ["spec/volumes/image/reference", "spec/template/spec/volumes/image/reference"];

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
        // kustomize puts no parentheses around the name, so an alternative would match any part of an image.
        if given(&self.name).is_some_and(|name| name.contains('|')) {
            return Err("this provider cannot build a `name` with | in `images`; give each image an entry".into());
        }
        Ok(())
    }

    pub(super) fn set_in(&self, resources: &mut [Resource], copies: &mut Copies) -> Result<(), String> {
        let name = given(&self.name).unwrap_or_default();
        let pattern =
            compile_pattern(&format!("{name}{ANY_VERSION}")).map_err(|problem| format!("images: {problem}"))?;
        let set = &mut |image: &mut Value| self.set(image, &pattern, copies);
        for object in resources.iter_mut().map(|resource| &mut resource.document.object) {
            if object.kind() == "CustomResourceDefinition" {
                continue;
            }
            let id = object.id();
            visit_containers(object, set)
                .and_then(|()| {
                    VOLUME_IMAGES.iter().try_for_each(|path| fields::visit(object, path, IfMissing::Skip, set))
                })
                .map_err(|problem| format!("images: in {id}, {problem}"))?;
        }
        Ok(())
    }

    fn set(&self, image: &mut Value, pattern: &Regex, copies: &mut Copies) -> Result<(), String> {
        let old = image.as_str().ok_or("an image is not text; put it in quotes")?;
        if !pattern.is_match(old.as_bytes()) {
            return Ok(());
        }
        // A colon before the first slash belongs to the registry's port.
        let path_start = old.find('/').unwrap_or(0);
        let version_start = old[path_start..].find([':', '@']).map_or(old.len(), |at| path_start + at);
        let (old_name, old_version) = old.split_at(version_start);
        let version = match (given(&self.new_tag), given(&self.digest)) {
            (Some(tag), Some(digest)) => format!(":{tag}@{digest}"),
            (Some(tag), None) => format!(":{tag}"),
            (None, Some(digest)) => format!("@{digest}"),
            (None, None) => old_version.to_owned(),
        };
        *image = format!("{}{version}", given(&self.new_name).unwrap_or(old_name)).into();
        copies.add(image).map_err(|limit| format!("the new images add more than {limit} in all; use fewer"))
    }
}

/// Shows the image of every container, at any depth and in any kind.
fn visit_containers(value: &mut Value, visitor: fields::Visitor) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| visit_containers(item, visitor)),
        Value::Object(entries) => entries.iter_mut().try_for_each(|(key, inner)| {
            visit_containers(inner, visitor)?;
            let are_containers = inner.is_array() && (key == "containers" || key == "initContainers");
            if are_containers { fields::visit(inner, "image", IfMissing::Skip, visitor) } else { Ok(()) }
        }),
        _ => Ok(()),
    }
}
