//! A kustomization's patches. Flux will build the same file, so they must keep to kustomize's rules, which are stricter
//! than those of `flux_bootstrap`'s own `patches`.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Error,
    builder::{Builder, decoded},
    given, labels,
    resource::{Name, Resource, check_unique},
};
use crate::manifest::{
    Copies, Object, documents,
    patch::{self, Edit, Rules, Selectors, Target},
    yaml::Dialect,
};

/// kustomize copies a merge patch for each object that it selects, which leaves the values of these maps as text.
const COPIED_MAPS: &[&str] = &["labels", "annotations"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    StrategicMerge,
    Patches,
    Json6902,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    path: Option<String>,
    patch: Option<String>,
    target: Option<Selector>,
    options: Option<Options>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Selector {
    group: Option<String>,
    version: Option<String>,
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    label_selector: Option<String>,
    annotation_selector: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Options {
    allow_name_change: Option<bool>,
    allow_kind_change: Option<bool>,
}

pub(super) fn apply(
    field: Field,
    entries: &[Entry],
    resources: &mut Vec<Resource>,
    builder: &mut Builder,
) -> Result<(), Error> {
    let name = match field {
        Field::StrategicMerge => "patchesStrategicMerge",
        Field::Patches => "patches",
        Field::Json6902 => "patchesJson6902",
    };
    for (index, entry) in entries.iter().enumerate() {
        entry.apply(field, resources, builder).map_err(|error| error.within(&format!("{name}[{index}]")))?;
    }
    Ok(())
}

impl Entry {
    /// An item of `patchesStrategicMerge` is either the patch itself or the path of a file that holds it.
    pub(super) fn inline_or_path(text: &str) -> Self {
        if text.contains(['\n', '{']) {
            Self { patch: Some(text.to_owned()), ..Self::default() }
        } else {
            Self { path: Some(text.to_owned()), ..Self::default() }
        }
    }

    fn apply(&self, field: Field, resources: &mut Vec<Resource>, builder: &mut Builder) -> Result<(), Error> {
        let source = self.source(field, builder)?;
        let target = self.target.as_ref().map(Selector::compile).transpose()?;
        let is_copied = target.is_some() || field == Field::StrategicMerge;
        let dialect = Dialect {
            is_yaml_1_2: true,
            text_maps: if is_copied { COPIED_MAPS } else { &[] },
            has_text_for_null: false,
        };
        let parts = patch::documents(&source, dialect)?;
        if target.is_some() && parts.len() > 1 {
            return Err("with a target it must be one document; give each an entry of its own".into());
        }
        let has_named_target = self.target.as_ref().is_some_and(|target| given(&target.name).is_some());
        if field == Field::Json6902 && !(parts[0].is_array() && has_named_target) {
            return Err("it needs a list of operations and a target with a name; otherwise use `patches`".into());
        }
        for mut part in parts {
            if part.is_array() {
                let target = target.as_ref().ok_or(patch::NEEDS_TARGET)?;
                apply_operations(&source, target, field, resources, &mut builder.copies)?;
            } else {
                if is_copied {
                    copy_as_kustomize_does(&mut part)?;
                }
                self.merge(part, target.as_ref(), resources, &mut builder.copies)?;
            }
        }
        Ok(check_unique(resources)?)
    }

    fn source(&self, field: Field, builder: &mut Builder) -> Result<String, Error> {
        let source = match (given(&self.patch), given(&self.path)) {
            (Some(_), Some(_)) => return Err("it has both `patch` and `path`; remove one".into()),
            (None, Some(path)) => decoded(&builder.file(path)?)?,
            // kustomize trims only what is inline in `patches`.
            (Some(inline), None) if field == Field::Patches => inline.trim().to_owned(),
            (inline, None) => inline.unwrap_or_default().to_owned(),
        };
        if source.starts_with('[') && serde_json::from_str::<Value>(&source).is_err() {
            return Err(
                "to kustomize, a patch that begins with [ is strict JSON; quote its keys and strings, or begin \
                        each operation with a dash"
                    .into(),
            );
        }
        Ok(source)
    }

    /// To kustomize, a target that selects nothing is no error.
    fn merge(
        &self,
        patch: Object,
        target: Option<&Target>,
        resources: &mut Vec<Resource>,
        copies: &mut Copies,
    ) -> Result<(), String> {
        if patch.kind().is_empty() || patch.name().is_empty() {
            return Err("kustomize needs a kind and a metadata.name in it, even with a target; add any".into());
        }
        if patch["$patch"] == "replace" {
            return Err("kustomize would ignore a patch that replaces a whole object; replace its fields".into());
        }
        let selected = match target {
            Some(target) => (0..resources.len()).filter(|index| selects(target, &resources[*index])).collect(),
            None => vec![named_by(&patch, resources)?],
        };
        let edit = Edit::new(patch.clone())?;
        for index in selected {
            let resource = &mut resources[index];
            self.follow_options(&patch, resource)?;
            if resource.has_notes() && discards_annotations(&patch) {
                return Err(format!(
                    "it would discard the annotations of {}, among which kustomize keeps notes of its own; use a JSON \
                     6902 patch",
                    resource.object().id()
                ));
            }
            edit.apply(&mut resource.document, Rules::Kustomize, false, copies)?;
            check_patched(resource)?;
        }
        resources.retain(|resource| !resource.object().is_null());
        Ok(())
    }

    fn follow_options(&self, patch: &Object, resource: &mut Resource) -> Result<(), String> {
        let Some(options) = &self.options else { return Ok(()) };
        let (may_rename, may_change_kind) =
            (options.allow_name_change == Some(true), options.allow_kind_change == Some(true));
        let object = resource.object();
        if may_rename && patch.name() != object.name() {
            return Err(format!(
                "this provider cannot rename {} by `allowNameChange`; use a JSON 6902 patch",
                object.id()
            ));
        }
        if may_change_kind && patch.kind() != object.kind() {
            return Err(format!("this provider cannot change {} by `allowKindChange`; remove that", object.id()));
        }
        if may_rename || may_change_kind {
            resource.remember_name();
        }
        Ok(())
    }
}

fn apply_operations(
    source: &str,
    target: &Target,
    field: Field,
    resources: &mut [Resource],
    copies: &mut Copies,
) -> Result<(), String> {
    // kustomize reads operations, unlike objects, as kubectl does.
    let operations = patch::documents(source, Dialect::default())?.remove(0);
    if field == Field::Json6902 && operations.as_array().is_some_and(Vec::is_empty) {
        return Err("it is empty; give a patch or remove it".into());
    }
    let edit = Edit::new(operations)?;
    for resource in resources.iter_mut().filter(|resource| selects(target, resource)) {
        if field == Field::Patches {
            resource.remember_name();
        }
        let implies_annotations = resource.has_notes();
        edit.apply(&mut resource.document, Rules::Kustomize, implies_annotations, copies)?;
        check_patched(resource)?;
    }
    Ok(())
}

/// A later step would hide some faults that kustomize reports, or repair them otherwise than it does.
fn check_patched(resource: &Resource) -> Result<(), String> {
    let object = resource.object();
    if object.is_null() {
        return Ok(());
    }
    let checked = documents::check(object).and_then(|()| labels::check_no_null(object, "annotations"));
    checked.map_err(|problem| format!("after it, in {}, {problem}", object.id()))
}

fn copy_as_kustomize_does(patch: &mut Object) -> Result<(), String> {
    for map in COPIED_MAPS {
        labels::check_no_null(patch, map)?;
        if patch["metadata"][map].is_null() {
            patch.remove(&["metadata"], map);
        }
    }
    Ok(())
}

fn discards_annotations(patch: &Object) -> bool {
    let annotations = patch["metadata"].get("annotations");
    let is_discarded = |map: &Value| map.is_null() || map["$patch"] == "replace" || map["$patch"] == "delete";
    is_discarded(&patch["metadata"]) || annotations.is_some_and(is_discarded)
}

/// A target finds an object by the name and namespace that it has now, or by those that it began with.
fn selects(target: &Target, resource: &Resource) -> bool {
    let (first, now) = (resource.first_name(), resource.name());
    target.selects_known_as(resource.object(), &[&first.name, &now.name], &[&first.namespace, &now.namespace])
}

/// Without a target, kustomize finds the object only by its exact apiVersion and namespace.
fn named_by(patch: &Object, resources: &[Resource]) -> Result<usize, String> {
    let name = Name::of(patch);
    let is_named = |resource: &Resource| {
        let object = resource.object();
        object.api_version() == patch.api_version() && object.kind() == patch.kind() && resource.was_ever_named(&name)
    };
    let found: Vec<_> = (0..resources.len()).filter(|index| is_named(&resources[*index])).collect();
    let namesake =
        resources.iter().map(Resource::object).find(|it| it.kind() == patch.kind() && it.name() == patch.name());
    match (found.as_slice(), namesake) {
        ([only], _) => Ok(*only),
        ([], Some(object)) => Err(format!(
            "it has no target, so it must name {} in full; give it that object's namespace and the apiVersion {}, or \
             add a target",
            object.id(),
            object.api_version()
        )),
        ([], None) => Err("it names no object that is there; correct it".into()),
        _ => Err(format!("several objects are or were named {}; add a target", patch.id())),
    }
}

impl Selector {
    fn compile(&self) -> Result<Target, String> {
        Target::new(&Selectors {
            group: given(&self.group),
            version: given(&self.version),
            kind: given(&self.kind),
            name: given(&self.name),
            namespace: given(&self.namespace),
            labels: given(&self.label_selector),
            annotations: given(&self.annotation_selector),
        })
    }
}
