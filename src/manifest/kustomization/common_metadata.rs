//! A kustomization's `labels` and `commonAnnotations`, set on one object.

use super::{
    Kustomization,
    labels::{Pairs, set_all, templates},
    resource::Resource,
};
use crate::manifest::Copies;

pub(super) fn set(resource: &mut Resource, kustomization: &Kustomization, copies: &mut Copies) -> Result<(), String> {
    for labels in &kustomization.labels {
        match &labels.pairs {
            Some(pairs) if labels.include_templates == Some(true) => {
                set_with_templates(resource, "labels", pairs, copies)?
            }
            Some(pairs) => set_all(&mut resource.document.object, "labels", &[], pairs, copies)?,
            None => {}
        }
    }
    set_with_templates(resource, "annotations", &kustomization.common_annotations, copies)
}

fn set_with_templates(
    resource: &mut Resource,
    map: &'static str,
    pairs: &Pairs,
    copies: &mut Copies,
) -> Result<(), String> {
    let object = &mut resource.document.object;
    let templates = templates(object, map);
    if !templates.is_empty() {
        let new_keys = pairs.keys().filter(|key| object["metadata"][map][key].is_null());
        resource.shared_entries.extend(new_keys.map(|key| (map, key.clone())));
    }
    set_all(object, map, templates, pairs, copies)
}
