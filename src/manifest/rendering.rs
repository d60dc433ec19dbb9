//! What a chart's rendering has that other manifests do not: hooks, and keys that are new each time.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{Document, Id, Object, kinds, text};

const HOOK: &str = "helm.sh/hook";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----";
const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// A text outside a Secret that is made together with a Secret's keys, and so has to stay with them.
pub struct Companion {
    /// This JSON pointer leads to it.
    pub pointer: String,
    pub copy_of: Option<Datum>,
}

/// One value of a Secret.
#[derive(Clone)]
pub struct Datum {
    pub secret: Id,
    key: String,
    is_encoded: bool,
}

/// The certificates in the Secrets of one rendering.
pub struct Keys {
    has_secrets: bool,
    certificates: HashMap<String, Datum>,
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(HOOK).is_some()
}

/// Leaves what an install would make, each once. A chart may repeat an object as a hook, and two may bring one CRD.
pub fn as_installed(mut documents: Vec<Document>) -> Vec<Document> {
    let lasting: BTreeSet<_> = documents.iter().filter(|it| !is_hook(&it.object)).map(|it| it.object.id()).collect();
    let mut seen = BTreeSet::new();
    documents.retain(|Document { object, .. }| {
        let is_installed = object.annotation(HOOK).is_none_or(|events| {
            let runs_at_install = events.split(',').any(|event| event.trim().to_lowercase().ends_with("-install"));
            runs_at_install && !lasting.contains(&object.id())
        });
        is_installed && seen.insert((object.id(), super::digest(object)))
    });
    documents
}

pub fn has_certificate(secret: &Object) -> bool {
    secret.is(kinds::SECRET) && secret.data().values().any(|value| value.contains(CERTIFICATE))
}

impl Keys {
    pub fn of<'a>(objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut keys = Self { has_secrets: false, certificates: HashMap::new() };
        for secret in objects.filter(|object| object.is(kinds::SECRET)) {
            keys.has_secrets = true;
            for (key, _) in secret.data().into_iter().filter(|(_, value)| value.contains(CERTIFICATE)) {
                for is_encoded in [false, true] {
                    let datum = Datum { secret: secret.id(), key: key.clone(), is_encoded };
                    keys.certificates.entry(datum.in_secret(secret).trim().to_owned()).or_insert(datum);
                }
            }
        }
        keys
    }

    /// Finds the copies of a Secret's certificates, the bundles of webhooks, and the checksums of Secrets by which a
    /// chart restarts its pods.
    pub fn companions_in(&self, object: &Object) -> Vec<Companion> {
        let mut found = Vec::new();
        if self.has_secrets && !object.is(kinds::SECRET) {
            self.search(object, "", "", &mut found);
        }
        found
    }

    fn search(&self, value: &Value, parent: &str, key: &str, found: &mut Vec<Companion>) {
        let step = key.replace('~', "~0").replace('/', "~1");
        let pointer = if key.is_empty() { String::new() } else { format!("{parent}/{step}") };
        match value {
            Value::Object(entries) => entries.iter().for_each(|(key, it)| self.search(it, &pointer, key, found)),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, it)| self.search(it, &pointer, &index.to_string(), found));
            }
            Value::String(text) => {
                let copy_of = self.certificates.get(text.trim()).cloned();
                let is_bundle = key == "caBundle" && !self.certificates.is_empty();
                if copy_of.is_some() || is_bundle || (parent == POD_ANNOTATIONS && names_checksum_of_secret(key)) {
                    found.push(Companion { pointer, copy_of });
                }
            }
            _ => {}
        }
    }
}

impl Datum {
    /// It is empty if the Secret lacks the key.
    pub fn in_secret(&self, secret: &Object) -> String {
        if self.is_encoded { text(&secret["data"][&self.key]).to_owned() } else { secret.datum(&self.key) }
    }
}

fn names_checksum_of_secret(annotation: &str) -> bool {
    let name = annotation.to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    has_any(&["checksum", "hash"]) && has_any(&["secret", "cert", "tls"])
}
