//! What Flux deploys from a folder of a repository.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::files;
use crate::manifest::{
    Document, Id, Role, array, digest,
    kustomization::{self, FILE_NAMES, File, ReadFile},
    read_file, text, yaml,
};

/// These fields of a kustomization name files and folders of objects.
const LISTS: [&str; 3] = ["resources", "components", "bases"];
/// Each item of these makes objects.
const GENERATORS: [&str; 4] = ["configMapGenerator", "secretGenerator", "generators", "helmCharts"];
/// A reading follows this many entries, and leaves the rest unread.
const MOST_ENTRIES: usize = 1000;

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<Id, Document>,
    /// These entries of a kustomization stand for objects that are not known.
    pub unread: BTreeSet<Unread>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unread {
    /// This tells the entry from any other.
    digest: String,
    /// This is fit for a message, so it has nothing of a URL or of a generator's values.
    pub name: String,
}

/// The files of one commit.
pub struct Tree<'a> {
    pub read: ReadFile<'a>,
    /// Gives the paths of all the files in and below a folder.
    pub files_below: &'a dyn Fn(&str) -> BTreeSet<String>,
}

impl Tree<'_> {
    /// Builds the folder as Flux does. Gives nothing if that fails, or needs a feature that our builder lacks.
    pub fn build(&self, folder: &str) -> Option<Contents> {
        let generated = self.kustomization(folder).is_none().then(|| self.generated(folder));
        if generated.as_ref().is_some_and(|fields| array(&fields["resources"]).is_empty()) {
            return Some(Contents::default());
        }
        let read = |path: &str| match &generated {
            Some(fields) if path == within(folder, FILE_NAMES[0]) => {
                Ok(Some(File { bytes: fields.to_string().into(), role: Role::Extra }))
            }
            _ => (self.read)(path),
        };
        let documents = kustomization::build(folder, &read).ok()?;
        Some(Contents { objects: by_id(documents).collect(), unread: BTreeSet::new() })
    }

    /// Reads the objects that the folder lists, with no patch or other change applied to them.
    pub fn read_unbuilt(&self, folder: &str) -> Contents {
        let (mut contents, mut visited) = (Contents::default(), BTreeSet::from([folder.to_owned()]));
        let mut unvisited =
            vec![(folder.to_owned(), self.kustomization(folder).unwrap_or_else(|| self.generated(folder)))];
        while let Some((folder, fields)) = unvisited.pop() {
            contents.unread.extend(generators(&fields));
            for entry in listed(&fields) {
                let (Ok(path), true) = (kustomization::joined(&folder, &entry), visited.len() < MOST_ENTRIES) else {
                    contents.unread.insert(Unread::of_entry(&folder, &entry));
                    continue;
                };
                if !visited.insert(path.clone()) {
                    continue;
                }
                if let Some(documents) = self.documents(&entry, &path) {
                    contents.objects.extend(by_id(documents));
                } else if let Some(fields) = self.kustomization(&path) {
                    unvisited.push((path, fields));
                } else if !self.is_yet_to_be_written(&path) {
                    contents.unread.insert(Unread::of_entry(&folder, &entry));
                }
            }
        }
        contents
    }

    /// A kustomization that was made ahead of a bootstrap lists Flux's files, which have no objects to lose yet.
    fn is_yet_to_be_written(&self, path: &str) -> bool {
        let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
        [files::COMPONENTS, files::SYNC].contains(&name) && matches!((self.read)(path), Ok(None))
    }

    /// Gives the fields of the folder's kustomization, if it has one.
    pub fn kustomization(&self, folder: &str) -> Option<Value> {
        let file = FILE_NAMES.iter().find_map(|name| (self.read)(&within(folder, name)).ok()?)?;
        Some(fields_of(&file.bytes))
    }

    fn documents(&self, name: &str, path: &str) -> Option<Vec<Document>> {
        let file = (self.read)(path).ok()??;
        read_file(name, &file.bytes, file.role).ok()
    }

    /// Flux lists every YAML file of a folder that has no kustomization, and each folder below it that has one.
    fn generated(&self, folder: &str) -> Value {
        let (files, mut resources) = ((self.files_below)(folder), BTreeSet::new());
        for path in &files {
            let relative = path.strip_prefix(folder).unwrap_or(path).trim_start_matches('/');
            let is_built = |it: &&str| FILE_NAMES.iter().any(|name| files.contains(&within(folder, &within(it, name))));
            let outermost = relative.match_indices('/').map(|(end, _)| &relative[..end]).find(is_built);
            let is_yaml = relative.ends_with(".yaml") || relative.ends_with(".yml");
            resources.extend(outermost.or(is_yaml.then_some(relative)));
        }
        json!({ "resources": resources })
    }
}

impl Unread {
    fn of_entry(folder: &str, entry: &str) -> Self {
        let name = if entry.contains([':', '?', '@']) { "a remote resource" } else { entry };
        Self { digest: digest(&json!([folder, entry])), name: name.to_owned() }
    }
}

/// It reads any kustomization, even one that we could not build. One that is not YAML has no fields.
pub fn fields_of(file: &[u8]) -> Value {
    let documents = yaml::decode(file).and_then(|text| yaml::parse(&text)).unwrap_or_default();
    documents.into_iter().next().map(|document| document.value).unwrap_or_default()
}

/// Gives the files and folders that a kustomization lists.
pub fn listed(kustomization: &Value) -> Vec<String> {
    let paths = LISTS.iter().flat_map(|list| array(&kustomization[list]));
    paths.map(|path| text(path).trim_start_matches("./").trim_end_matches('/').to_owned()).collect()
}

fn generators(kustomization: &Value) -> Vec<Unread> {
    let mut all = Vec::new();
    for field in GENERATORS {
        for item in array(&kustomization[field]) {
            let identity = item.get("name").unwrap_or(item);
            all.push(Unread { digest: digest(identity), name: format!("an item of {field}") });
        }
    }
    all
}

fn by_id(documents: Vec<Document>) -> impl Iterator<Item = (Id, Document)> {
    documents.into_iter().map(|document| (document.object.id(), document))
}

fn within(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}
