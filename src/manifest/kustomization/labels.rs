//! A kustomization's `labels` and `commonAnnotations`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Kustomization,
    fields::{self, IfMissing},
    resource::Resource,
};
use crate::manifest::{Copies, Object};

/// kustomize reads a null as an empty string.
pub(super) type Pairs = BTreeMap<String, Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Labels {
    pairs: Option<Pairs>,
    include_templates: Option<bool>,
    include_selectors: Option<bool>,
    fields: Option<Value>,
}

impl Labels {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.include_selectors == Some(true) || self.fields.is_some() {
            return Err(
                "this provider cannot build `labels` with `includeSelectors` or `fields`; use `includeTemplates`"
                    .into(),
            );
        }
        Ok(())
    }
}

pub(super) fn set(resource: &mut Resource, kustomization: &Kustomization, copies: &mut Copies) -> Result<(), String> {
    let object = &mut resource.document.object;
    for labels in &kustomization.labels {
        let Some(pairs) = &labels.pairs else { continue };
        let templates = if labels.include_templates == Some(true) { templates(object, "labels") } else { &[] };
        if !templates.is_empty() {
            resource.shared_labels.extend(pairs.keys().filter(|key| object.label(key).is_none()).cloned());
        }
        set_all(object, "labels", templates, pairs, copies)?;
    }
    set_all(object, "annotations", templates(object, "annotations"), &kustomization.common_annotations, copies)
}

/// kustomize stores such a label's value once, so that a later change in one place may show in the others too.
pub(super) fn check_shared(resource: &mut Resource) -> Result<(), String> {
    let object = &mut resource.document.object;
    for key in &resource.shared_labels {
        let mut values = BTreeSet::new();
        for parent in [""].iter().chain(templates(object, "labels")) {
            fields::visit(object, &format!("{parent}metadata/labels"), IfMissing::Skip, &mut |labels| {
                values.extend(labels[key].as_str().map(String::from));
                Ok(())
            })?;
        }
        if values.len() > 1 {
            return Err(format!(
                "this provider cannot build a change to the label {key} of {}, which `includeTemplates` has set; set \
                 it once",
                object.id()
            ));
        }
    }
    Ok(())
}

/// Gives the paths of the templates in the object that get the same labels or annotations as it does.
fn templates(object: &Object, map: &str) -> &'static [&'static str] {
    match (object.id().group.as_str(), object.kind()) {
        ("apps", "StatefulSet") if map == "labels" => &["spec/template/", "spec/volumeClaimTemplates[]/"],
        (_, "StatefulSet") if map == "annotations" => &["spec/template/"],
        (_, "Deployment" | "ReplicaSet" | "DaemonSet") | ("", "ReplicationController") | ("batch", "Job") => {
            &["spec/template/"]
        }
        ("batch", "CronJob") => &["spec/jobTemplate/", "spec/jobTemplate/spec/template/"],
        _ => &[],
    }
}

pub(super) fn set_all(
    object: &mut Object,
    map: &str,
    templates: &[&str],
    pairs: &Pairs,
    copies: &mut Copies,
) -> Result<(), String> {
    if pairs.is_empty() {
        return Ok(());
    }
    let added: Value = pairs.iter().map(|(key, value)| (key.clone(), value.clone().unwrap_or_default())).collect();
    for parent in [""].iter().chain(templates) {
        fields::visit(object, &format!("{parent}metadata/{map}"), IfMissing::Create, &mut |entries| {
            copies.add(&added).map_err(|limit| format!("the {map} add more than {limit} in all; use fewer"))?;
            if !entries.is_object() && !entries.is_null() {
                return Err(format!("{parent}metadata/{map} is not a map; correct it"));
            }
            json_patch::merge(entries, &added);
            Ok(())
        })?;
    }
    Ok(())
}

/// Where kustomize turns a map's values into text, a null becomes the word that spells it, and removes nothing.
pub(super) fn check_no_null(object: &Object, map: &str) -> Result<(), String> {
    match object["metadata"][map].as_object().into_iter().flatten().find(|(_, value)| value.is_null()) {
        Some((key, _)) => Err(format!(
            "kustomize would make text of the null at metadata.{map}[{key:?}]; give it a value, or remove it with a \
             JSON 6902 patch"
        )),
        None => Ok(()),
    }
}
