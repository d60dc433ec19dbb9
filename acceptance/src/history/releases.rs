//! Flux's manifests for a history. CRDs are most of the API server's work, so they are made lighter.

use std::{fs::File, io::Read, sync::LazyLock};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    fixtures::{documents, kustomization, object},
    lighter::{without_descriptions, without_schemas},
    process::Folder,
    text, tools,
};

const UNUSED: [&str; 4] = ["buckets", "externalartifacts", "helmrepositories", "ocirepositories"];

/// Each is laid out like Flux's release page.
static FOR_STAND_INS: LazyLock<Folder> = LazyLock::new(|| releases(false));
static FOR_REAL_CONTROLLERS: LazyLock<Folder> = LazyLock::new(|| releases(true));

pub fn source(has_real_controllers: bool) -> String {
    if has_real_controllers { &FOR_REAL_CONTROLLERS } else { &FOR_STAND_INS }.display().to_string()
}

/// Gives what the Flux CLI installs in a namespace, with the three controllers that deploy.
pub fn as_the_cli_installs(namespace: &str, has_real_controllers: bool) -> Vec<Value> {
    let export = std::fs::read_to_string(&*tools::EXPORT).unwrap().replace("flux-system", namespace);
    let mut objects = documents(&lightened(&export, has_real_controllers));
    objects.retain(|object| {
        let component = text(&object["metadata"]["labels"]["app.kubernetes.io/component"]);
        ["", "source-controller", "kustomize-controller", "helm-controller"].contains(&component)
    });
    objects
}

/// Gives the source and the root that `flux bootstrap` makes. The root has a field that the provider does not render.
pub fn sync_of_the_cli(url: &str) -> Vec<Value> {
    let spec = json!({ "url": url, "ref": { "branch": "main" }, "interval": "10m" });
    let source = json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "spec": spec });
    let root = json!({ "path": "./eu", "retryInterval": "5m", "sourceRef": { "kind": "GitRepository", "name": "flux-system" } });
    vec![object("GitRepository/flux-system/flux-system", source), kustomization("flux-system", "flux-system", root)]
}

fn releases(has_real_controllers: bool) -> Folder {
    let folder = Folder::temporary();
    for version in ["2.7.5", "2.8.8"] {
        let path = format!("download/v{version}/manifests.tar.gz");
        let archive = repacked(File::open(format!("{}/{path}", tools::releases())).unwrap(), has_real_controllers);
        let checksums = format!("{}  manifests.tar.gz\n", tools::sha256(&archive));
        folder.write(&format!("download/v{version}/flux_{version}_checksums.txt"), checksums);
        folder.write(&path, archive);
    }
    folder
}

fn repacked(archive: File, has_real_controllers: bool) -> Vec<u8> {
    let mut packed = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries().unwrap() {
        let (mut entry, mut yaml) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut yaml).unwrap();
        let (mut header, yaml) = (entry.header().clone(), lightened(&yaml, has_real_controllers));
        header.set_size(yaml.len() as u64);
        header.set_cksum();
        packed.append(&header, yaml.as_bytes()).unwrap();
    }
    packed.into_inner().unwrap().finish().unwrap()
}

/// The real controllers need every kind and its defaults, so their CRDs lose only their descriptions. Those of the
/// stand-ins lose their schemas, and the kinds of source that no history uses go.
fn lightened(yaml: &str, has_real_controllers: bool) -> String {
    if has_real_controllers {
        return without_descriptions(yaml);
    }
    let is_used =
        |document: &&str| !UNUSED.iter().any(|plural| document.contains(&format!("\n  name: {plural}.source.")));
    let used: String = yaml.split_inclusive("\n---\n").filter(is_used).collect();
    without_schemas(&used)
}
