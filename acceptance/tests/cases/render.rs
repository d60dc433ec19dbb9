//! What we apply, against what Flux's own CLI renders.

use std::collections::BTreeMap;

use acceptance::{
    Cluster,
    fixtures::INVENTORY,
    key_of,
    process::{Folder, output},
    proxy::Proxy,
    tools::command,
};
use serde_json::{Value, json};

const GUARD: &str = "terraform-provider-flux-keep-";

/// YAML as kubectl reads it, by key.
pub fn as_kubectl_reads(yaml: &str) -> BTreeMap<String, Value> {
    let folder = Folder::temporary();
    let file = folder.write("input.yaml", yaml);
    let printed = output(command("kubectl").args([
        "patch",
        "--local",
        "--type=merge",
        "--patch={}",
        "--output=json",
        "-f",
        &file,
    ]));
    let objects = serde_json::Deserializer::from_str(&printed).into_iter::<Value>().map(Result::unwrap);
    objects.map(|object| (key_of(&object), object)).collect()
}

/// The objects that were applied through the proxy since it was last asked, less our own marks, inventory and guard.
pub fn applied(proxy: &Proxy) -> BTreeMap<String, Value> {
    let bodies = proxy.take().into_iter().filter(|seen| {
        seen.is("PATCH", "force=true") && ![INVENTORY, GUARD].iter().any(|name| seen.path.contains(name))
    });
    let unmarked = bodies.map(|seen| {
        let mut object: Value = serde_json::from_str(&seen.body).unwrap();
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("resourceVersion");
        let annotations = metadata.entry("annotations").or_insert(json!({})).as_object_mut().unwrap();
        annotations
            .retain(|key, _| !key.starts_with("terraform-provider-flux/") && !key.starts_with("kustomize.toolkit"));
        annotations.remove("reconcile.fluxcd.io/requestedAt");
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
        (key_of(&object), object)
    });
    unmarked.collect()
}

#[track_caller]
pub fn assert_same(ours: &BTreeMap<String, Value>, theirs: &BTreeMap<String, Value>) {
    assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
    ours.iter().for_each(|(key, object)| assert_eq!(object.to_string(), theirs[key].to_string(), "{key}"));
}

case! {
    #[needs(releases)]
    fn objects_equal_those_of_flux_install_export() {
        let options = [
            ("namespace", json!("gitops")),
            ("components", json!(["source-controller", "kustomize-controller", "helm-controller"])),
            ("components_extra", json!(["image-reflector-controller", "image-automation-controller", "source-watcher"])),
            ("registry", json!("mirror.example:5000/team/flux")),
            ("image_pull_secret", json!("pull")),
            ("cluster_domain", json!("corp.internal")),
            ("log_level", json!("debug")),
            ("network_policy", json!(false)),
            ("toleration_keys", json!(["zone.example/b", "a"])),
            ("watch_all_namespaces", json!(false)),
        ];
        let mut rows = vec!["0000000000", "1111111111"];
        if crate::needs::long_run().is_ok() {
            // With these the rows have every pair of options in all four combinations of set and unset.
            rows.extend(["1111110000", "1110001110", "1001101101", "0101011011", "0010110111"]);
        }
        let cluster = Cluster::start();
        cluster.world.run_no_controllers();
        let proxy = Proxy::before(&cluster);
        let workspace = proxy.workspace();
        for row in rows {
            let chosen = || options.iter().zip(row.chars()).filter(|(_, mark)| *mark == '1').map(|(option, _)| option);
            let flags = chosen().map(|(name, value)| format!("--{}={}", name.replace('_', "-"), value.to_string().replace(['[', ']', '"'], "")));
            let mut theirs = as_kubectl_reads(&output(command("flux").args(["install", "--export"]).args(flags)));
            theirs.retain(|key, _| !key.starts_with("Namespace/"));
            workspace.release(&chosen().map(|(name, value)| format!("{name} = {value}\n")).collect::<String>()).apply();
            assert_same(&applied(&proxy), &theirs);
            workspace.destroy();
            proxy.take();
        }
    }
}
