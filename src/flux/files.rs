//! The files that `flux bootstrap` keeps in Git.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Options, names, sync::normal_path};
use crate::manifest::{Object, digest, kinds, yaml};

pub const COMPONENTS: &str = "gotk-components.yaml";
pub const SYNC: &str = "gotk-sync.yaml";
pub const KUSTOMIZATION: &str = "kustomization.yaml";

const NOTICE: &str = "# Written by terraform-provider-flux. Change the Terraform configuration, not this file.\n";

/// From the repository's root.
pub fn path(folder: &str, namespace: &str, name: &str) -> String {
    normal_path(&format!("{folder}/{namespace}/{name}"))[2..].to_owned()
}

/// With the Namespace, which Flux then manages from Git.
pub fn components<'a>(objects: impl Iterator<Item = &'a Object>, options: &Options) -> String {
    let mut namespace = Object::new("v1", "Namespace", "", &options.namespace);
    let labels = json!({
        names::INSTANCE: options.namespace, names::PART_OF: "flux", names::VERSION: options.version.to_string(),
        "pod-security.kubernetes.io/warn": "restricted", "pod-security.kubernetes.io/warn-version": "latest",
    });
    namespace.put(&["metadata", "labels"], labels);
    // Dependency updaters find the version by these two lines.
    let components = options.components.iter().cloned().collect::<Vec<_>>().join(",");
    let rest: String = objects.filter(|object| !object.is(kinds::NAMESPACE)).map(document).collect();
    format!("{NOTICE}# Flux Version: {}\n# Components: {components}\n{}{rest}", options.version, document(&namespace))
}

pub fn sync(objects: &[Object]) -> String {
    format!("{NOTICE}{}", objects.iter().map(document).collect::<String>())
}

pub fn kustomization(resources: [&str; 2], patches: &[String]) -> String {
    let mut file =
        json!({ "apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources });
    if !patches.is_empty() {
        file["patchesStrategicMerge"] = patches.into();
    }
    yaml::to_string(&file)
}

/// Adds a comment to the sync's file by which a later run can tell that nobody has edited it or the kustomization. A
/// record cannot always tell that, since the apply that made the commit may have failed afterwards.
pub fn sealed(sync: &str, kustomization: &str) -> String {
    format!("{sync}{}\n", seal(sync.as_bytes(), kustomization.as_bytes()))
}

pub fn is_sealed(sync: &[u8], kustomization: &[u8]) -> bool {
    String::from_utf8_lossy(sync).contains(&seal(sync, kustomization))
}

/// This is a stored format.
fn seal(sync: &[u8], kustomization: &[u8]) -> String {
    format!("# Digest with kustomization.yaml: {}", digest(&json!([meaning(sync), meaning(kustomization)])))
}

/// Equal for two files that differ only in comments, layout and the order of their documents.
pub fn meaning(bytes: &[u8]) -> String {
    let Ok(parsed) = yaml::decode(bytes).and_then(|text| yaml::parse(&text)) else { return "unreadable".into() };
    let mut digests: Vec<_> = parsed.iter().map(|document| digest(&document.value)).collect();
    digests.sort();
    digest(&Value::from(digests))
}

/// Unlike [`meaning`], this is for a file of any format.
pub fn digest_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn document(object: &Object) -> String {
    format!("---\n{}", yaml::to_string(object))
}
