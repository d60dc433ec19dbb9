//! Generates a repository: a kustomization, the folders and components that it lists, and their files.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{objects, patches};

pub(super) const ROOT: &str = "clusters/eu";

/// This has each file's text by its path.
pub(super) type Files = BTreeMap<String, String>;

struct Generator<'a> {
    rng: &'a mut Rng,
    files: Files,
}

pub(super) fn generate(rng: &mut Rng) -> Files {
    let mut generator = Generator { rng, files: Files::new() };
    generator.files.insert(format!("{ROOT}/flux.yaml"), objects::CONTROLLERS.into());
    generator.root();
    generator.files
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub(super) fn some_of<T: Copy>(rng: &mut Rng, choices: &[T], most: usize) -> Vec<T> {
    let count = rng.usize(..=most);
    rng.choose_multiple(choices.iter().copied(), count)
}

impl Generator<'_> {
    fn root(&mut self) {
        let mut resources = vec!["flux.yaml"];
        if self.one_in(3) {
            resources.push(self.shard());
        }
        if self.one_in(2) {
            let text = some_of(self.rng, &objects::OTHERS, 6).join("\n---\n");
            self.files.insert("common/others.yaml".into(), text);
            self.folder("common", json!({ "resources": ["./others.yaml"] }));
            resources.push(pick(self.rng, &["../../common", "../../common/", "../../common/others.yaml"]));
        }
        if self.one_in(50) {
            resources.push(pick(self.rng, &["missing.yaml", "./flux.yaml", "..", "."]));
        }
        let mut fields = json!({ "resources": resources });
        if self.one_in(8) {
            let kind = if self.one_in(10) { "Kustomization" } else { "Component" };
            self.folder("component", json!({ "kind": kind, "resources": [] }));
            fields["components"] = json!(["../../component"]);
        }
        self.folder(ROOT, fields);
    }

    /// As in Flux's guide, it takes the controllers a second time, under other names.
    fn shard(&mut self) -> &'static str {
        let delete = json!({
            "target": { "kind": pick(self.rng, &["(Namespace|Custom.*)", "(Namespace|Custom.*|Cluster.*|ServiceAccount)"]) },
            "patch": "{kind: any, metadata: {name: any}, $patch: delete}",
        });
        let affix = pick(self.rng, &[("nameSuffix", "-eu"), ("nameSuffix", "-eu"), ("namePrefix", "a-")]);
        self.folder(
            &format!("{ROOT}/shard"),
            json!({ "resources": ["../flux.yaml"], affix.0: affix.1, "patches": [delete] }),
        );
        "shard"
    }

    fn folder(&mut self, path: &str, mut fields: Value) {
        for _ in 0..self.rng.u8(..3) {
            let (text, target) = patches::generate(self.rng);
            let mut entry = self.patch_entry(path, text, target);
            if self.one_in(25) {
                entry["options"] = json!({ pick(self.rng, &["allowNameChange", "allowKindChange"]): true });
            }
            push(&mut fields["patches"], entry);
        }
        if self.one_in(12) {
            let (text, target) = (patches::operations(self.rng), patches::deployments(self.rng));
            fields["patchesJson6902"] = json!([self.patch_entry(path, text, Some(target))]);
        }
        if path == ROOT && self.one_in(8) {
            fields["patchesStrategicMerge"] = json!([patches::merge(self.rng, true)]);
        }
        if self.one_in(5) {
            fields["configMapGenerator"] = json!([self.config_map(path)]);
        }
        for (field, value) in settings() {
            if self.one_in(16) {
                fields[field] = value;
            }
        }
        if self.one_in(40) {
            let faults = [("kind", "Other"), ("apiVersion", "v1"), ("resource", "a"), ("metadata", "a")];
            let (field, value) = pick(self.rng, &faults);
            fields[field] = value.into();
        }
        self.files.insert(format!("{path}/kustomization.yaml"), fields.to_string());
    }

    fn patch_entry(&mut self, folder: &str, text: String, target: Option<Value>) -> Value {
        if self.one_in(5) {
            let name = format!("patch-{}.yaml", self.files.len());
            self.files.insert(format!("{folder}/{name}"), text);
            return json!({ "path": name, "target": target });
        }
        json!({ "patch": text, "target": target })
    }

    fn config_map(&mut self, folder: &str) -> Value {
        self.files.insert(format!("{folder}/a.env"), "\u{feff}# note\r\n  A=1 \r\n\r\nB=\"x=y\"\nC\n".into());
        self.files.insert(format!("{folder}/data/a.txt"), "caf\u{e9} <a> &\tb\n".into());
        let literals = some_of(self.rng, &["a=1", "b='yes'", "c=\"", "d=", "e=a=b", "f=null", "g=\u{2028}"], 3);
        json!({
            "name": pick(self.rng, &["settings", "settings", "other"]),
            "namespace": pick(self.rng, &["flux", "flux", ""]),
            "literals": literals,
            "envs": some_of(self.rng, &["a.env"], 1),
            "files": some_of(self.rng, &["data/a.txt", "key=a.env"], 2),
            "options": self.one_in(3).then(|| json!({ "disableNameSuffixHash": self.one_in(2), "labels": { "tier": "own" } })),
        })
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn settings() -> [(&'static str, Value); 13] {
    [
        ("namespace", json!("flux")),
        ("namespace", json!("other")),
        ("namePrefix", json!("b-")),
        ("nameSuffix", json!("-us")),
        ("commonAnnotations", json!({ "role": "shard", "empty": null })),
        ("commonAnnotations", json!({ "role": "other", "team": "c" })),
        ("labels", json!([{ "pairs": { "tier": "a" } }])),
        ("labels", json!([{ "pairs": { "tier": "1", "app": "b" }, "includeTemplates": true }])),
        ("images", json!([{ "name": "proxy", "newName": "mirror.example:1/proxy", "digest": "sha256:def" }])),
        (
            "images",
            json!([{ "name": "registry.example/flux/source", "newTag": "v2" }, { "name": "prox", "newTag": "a" }]),
        ),
        (
            "images",
            json!([{ "name": ".*/helm", "newName": "helm" }, { "name": "helm", "newTag": "1", "digest": "sha256:f" }]),
        ),
        ("generatorOptions", json!({ "labels": { "tier": "shared" }, "annotations": { "a": "b" }, "immutable": true })),
        ("metadata", json!({ "name": "a" })),
    ]
}
