//! A kustomization's patches. Flux will build the same file, so they must keep to kustomize's rules, which are stricter
//! than those of `flux_bootstrap`'s own `patches`.

use serde::Deserialize;
use serde_json::Value;

use super::{ReadFile, given};
use crate::manifest::{
    Copies, Document, Object,
    patch::{Patch, Selectors, Target},
    yaml,
};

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
    documents: &mut Vec<Document>,
    read: ReadFile,
    copies: &mut Copies,
) -> Result<(), String> {
    let name = match field {
        Field::StrategicMerge => "patchesStrategicMerge",
        Field::Patches => "patches",
        Field::Json6902 => "patchesJson6902",
    };
    for (index, entry) in entries.iter().enumerate() {
        entry.apply(field, documents, read, copies).map_err(|problem| format!("{name}[{index}]: {problem}"))?;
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

    fn apply(
        &self,
        field: Field,
        documents: &mut Vec<Document>,
        read: ReadFile,
        copies: &mut Copies,
    ) -> Result<(), String> {
        let source = match (given(&self.patch), given(&self.path)) {
            (Some(_), Some(_)) => return Err("it has both `patch` and `path`; remove one".into()),
            (None, Some(path)) => read(path)?,
            (inline, None) => inline.unwrap_or_default().to_owned(),
        };
        // kustomize looks at the first character alone, and trims only what is inline in `patches`.
        let start = if field == Field::Patches && given(&self.patch).is_some() { source.trim_start() } else { &source };
        if start.starts_with('[') && serde_json::from_str::<Value>(start).is_err() {
            return Err(
                "to kustomize, a patch that begins with [ is strict JSON; quote its keys and strings, or begin \
                 each operation with a dash"
                    .into(),
            );
        }
        let target = self.target.as_ref().map(Selector::compile).transpose()?;
        let mut patch = Patch::parse(&source, target.clone())?;
        let parts = yaml::parse(&source).map_err(|error| error.to_string())?;
        if target.is_some() && parts.len() > 1 {
            return Err("with a target it must be one document; give each an entry of its own".into());
        }
        let merges: Vec<_> = parts.into_iter().map(|part| Object(part.value)).filter(|it| it.is_object()).collect();
        if field == Field::Json6902 {
            if !merges.is_empty() || self.target.as_ref().is_none_or(|target| given(&target.name).is_none()) {
                return Err("it needs a list of operations and a target with a name; otherwise use `patches`".into());
            }
            patch = patch.without_implied_annotations();
        }
        for merge in &merges {
            match &target {
                Some(target) => self.check_with_target(merge, target, documents)?,
                None => check_without_target(merge, documents)?,
            }
        }
        // To kustomize, a target that selects nothing is no error.
        if !patch.apply_where_it_matches(documents, copies)? && target.is_none() {
            return Err("it names no object that is there; correct it".into());
        }
        Ok(())
    }

    fn check_with_target(&self, merge: &Object, target: &Target, documents: &[Document]) -> Result<(), String> {
        if merge.kind().is_empty() || merge.name().is_empty() {
            return Err("kustomize needs a kind and a metadata.name in it, even with a target; add any".into());
        }
        let Some(options) = &self.options else { return Ok(()) };
        // kustomize would go on to rewrite each reference to the object.
        for Document { object, .. } in documents.iter().filter(|it| target.selects(&it.object)) {
            if options.allow_name_change == Some(true) && merge.name() != object.name() {
                return Err(format!("this provider cannot rename {} by `allowNameChange`; remove that", object.id()));
            }
            if options.allow_kind_change == Some(true) && merge.kind() != object.kind() {
                return Err(format!("this provider cannot change {} by `allowKindChange`; remove that", object.id()));
            }
        }
        Ok(())
    }
}

/// kustomize finds the object only by its exact apiVersion and namespace.
fn check_without_target(merge: &Object, documents: &[Document]) -> Result<(), String> {
    let target = Target::naming(merge)?;
    let is_exact = |object: &Object| {
        object.api_version() == merge.api_version() && namespace_or_default(object) == namespace_or_default(merge)
    };
    match documents.iter().map(|it| &it.object).find(|object| target.selects(object) && !is_exact(object)) {
        Some(object) => Err(format!(
            "it has no target, so it must name {} in full; give it that object's namespace and the apiVersion {}, or \
             add a target",
            object.id(),
            object.api_version()
        )),
        None => Ok(()),
    }
}

fn namespace_or_default(object: &Object) -> &str {
    if object.namespace().is_empty() { "default" } else { object.namespace() }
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
