//! A kustomization's `configMapGenerator`, and the hash that ends the name of what it makes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Error,
    builder::Builder,
    given,
    labels::{self, Pairs},
    resource::Resource,
};
use crate::manifest::{Document, Object, Role};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Generator {
    name: Option<String>,
    namespace: Option<String>,
    behavior: Option<String>,
    envs: Option<Vec<String>>,
    literals: Option<Vec<String>>,
    files: Option<Vec<String>>,
    options: Option<Options>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Options {
    labels: Option<Pairs>,
    annotations: Option<Pairs>,
    disable_name_suffix_hash: Option<bool>,
    immutable: Option<bool>,
}

impl Generator {
    pub(super) fn check(&self) -> Result<(), String> {
        if given(&self.name).is_none() {
            return Err("an item of `configMapGenerator` has no name; add one".into());
        }
        if given(&self.behavior).is_some_and(|behavior| behavior != "create") {
            return Err("this provider cannot build a `behavior` in `configMapGenerator`; use a patch".into());
        }
        Ok(())
    }

    /// `shared` holds the kustomization's `generatorOptions`, and `others` what it has gathered so far.
    pub(super) fn generate(
        &self,
        shared: &Options,
        builder: &mut Builder,
        others: &[Resource],
    ) -> Result<Resource, Error> {
        let [namespace, name] = [&self.namespace, &self.name].map(|field| given(field).unwrap_or_default());
        let mut object = Object::new("v1", "ConfigMap", namespace, name);
        for (key, value) in self.data(builder)? {
            object.put(&["data", &key], value);
        }
        let mut needs_hash = true;
        for options in [shared].into_iter().chain(&self.options) {
            for (map, pairs) in [("labels", &options.labels), ("annotations", &options.annotations)] {
                if let Some(pairs) = pairs {
                    labels::set_all(&mut object, map, &[], pairs, &mut builder.copies)?;
                }
            }
            if options.immutable == Some(true) {
                object.put(&["immutable"], true);
            }
            needs_hash &= options.disable_name_suffix_hash != Some(true);
        }
        let document = Document::made_by("configMapGenerator", Role::Extra, object);
        let generated = Resource { is_generated: true, needs_hash, ..Resource::new(document) };
        let name = generated.name();
        if others.iter().any(|other| other.object().is(("", "ConfigMap")) && other.was_ever_named(&name)) {
            return Err(format!("another ConfigMap is or was named {}; choose another name", name.name).into());
        }
        Ok(generated)
    }

    fn data(&self, builder: &mut Builder) -> Result<BTreeMap<String, String>, Error> {
        let mut pairs = Vec::new();
        for path in self.envs.iter().flatten() {
            pairs.extend(variables(&text_of(path, builder)?));
        }
        for literal in self.literals.iter().flatten() {
            let (key, value) = literal.split_once('=').ok_or("a literal has no =; write it as key=value")?;
            pairs.push((key.to_owned(), unquoted(value).to_owned()));
        }
        for source in self.files.iter().flatten() {
            let (key, path) = source.split_once('=').unwrap_or((source.rsplit('/').next().unwrap_or(source), source));
            if path.contains('=') {
                return Err("kustomize takes no path with = in it; rename the file".into());
            }
            pairs.push((key.to_owned(), text_of(path, builder)?));
        }
        let mut data = BTreeMap::new();
        for (key, value) in pairs {
            if key.is_empty() || !key.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)) {
                return Err("a key may have only letters, digits, dashes, underscores and dots; correct it".into());
            }
            if data.insert(key.clone(), value).is_some() {
                return Err(format!("it gives the key {key} twice; keep one").into());
            }
        }
        Ok(data)
    }
}

/// The file is taken byte for byte, since it is data and not YAML.
fn text_of(path: &str, builder: &mut Builder) -> Result<String, Error> {
    let not_text = |_| format!("this provider cannot build `binaryData` from {path}; save it as UTF-8");
    Ok(String::from_utf8(builder.file(path)?.bytes).map_err(not_text)?)
}

fn variables(file: &str) -> Vec<(String, String)> {
    let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    let pairs = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    pairs
        .map(|line| line.split_once('=').unwrap_or((line, "")))
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

pub(super) fn append_hashes(resources: &mut [Resource]) {
    for resource in resources.iter_mut().filter(|resource| resource.needs_hash) {
        resource.rename(format!("{}-{}", resource.object().name(), hash(resource.object())));
    }
}

/// kustomize hashes the JSON that Go writes, with the name left empty, and swaps characters so that no word can form.
fn hash(config_map: &Object) -> String {
    let mut content = json!({ "kind": "ConfigMap", "name": "", "data": config_map.get("data").unwrap_or(&json!("")) });
    if config_map["binaryData"].is_object() {
        content["binaryData"] = config_map["binaryData"].clone();
    }
    let mut json = content.to_string();
    for escaped in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(escaped, &format!("\\u{:04x}", u32::from(escaped)));
    }
    let swap = |digit| match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    };
    hex::encode(&Sha256::digest(json)[..5]).chars().map(swap).collect()
}
