//! A kustomization's `labels` and `commonAnnotations`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{
    fields::{self, IfMissing},
    resource::Resource,
};
use crate::manifest::{Copies, Object};

/// kustomize reads a null as an empty string.
pub(super) type Pairs = BTreeMap<String, Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Labels {
    pub pairs: Option<Pairs>,
    pub include_templates: Option<bool>,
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

/// kustomize stores such an entry's value once, so that a later change in one place may show in the others too.
pub(super) fn check_shared(resource: &mut Resource) -> Result<(), String> {
    let object = &mut resource.document.object;
    for (map, key) in &resource.shared_entries {
        let mut values = BTreeSet::new();
        for parent in [""].iter().chain(templates(object, map)) {
            fields::visit(object, &format!("{parent}metadata/{map}"), IfMissing::Skip, &mut |entries| {
                values.extend(entries[key].as_str().map(String::from));
                Ok(())
            })?;
        }
        if values.len() > 1 {
            return Err(format!(
                "this provider cannot build a change to {key} in the {map} of {}, since one step has set it in both the \
                 object and its templates; set it once",
                object.id()
            ));
        }
    }
    Ok(())
}

/// An annotation that was left empty has been a null so far.
pub(super) fn fill_empty_annotations(object: &mut Object) {
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for value in annotations.into_iter().flat_map(|all| all.values_mut()).filter(|value| value.is_null()) {
        *value = "".into();
    }
}

/// Gives the paths of the templates in the object that get the same labels or annotations as it does.
pub(super) fn templates(object: &Object, map: &str) -> &'static [&'static str] {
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
