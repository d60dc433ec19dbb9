//! Gathers the objects of a folder and of those that it lists, and takes kustomize's steps on them, in its order.

use super::{
    Error, Kustomization, ReadFile,
    builder::{Builder, decoded, joined, missing},
    common_metadata, names,
    patches::{self, Entry, Field},
    resource::{Resource, check_unique},
};
use crate::manifest::{limits, read_documents_within, yaml::Dialect};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const DEEPEST_FOLDERS: usize = 20;
/// kustomize rewrites each object's annotations, which leaves them as text.
const OBJECTS: Dialect = Dialect { is_yaml_1_2: true, text_maps: &["annotations"], has_text_for_null: true };

#[derive(Clone, Copy, PartialEq)]
enum Listed {
    AsResource,
    AsComponent,
}

pub(super) fn build(folder: &str, read: ReadFile) -> Result<Vec<Resource>, Error> {
    let mut builder = Builder::new(read);
    let mut resources = Vec::new();
    builder.folder(folder, Listed::AsResource, &mut resources)?;
    Ok(resources)
}

impl Builder<'_> {
    /// A component works on the `resources` that it is given, while any other folder is given none.
    fn folder(&mut self, path: &str, listed: Listed, resources: &mut Vec<Resource>) -> Result<(), Error> {
        if self.folders.iter().any(|open| path.is_empty() || format!("{open}/").starts_with(&format!("{path}/"))) {
            return Err("to kustomize, a folder that holds the one that lists it is a cycle; list its files".into());
        }
        if self.folders.len() == DEEPEST_FOLDERS {
            return Err(format!("folders list one another more than {DEEPEST_FOLDERS} deep; flatten them").into());
        }
        let kustomization = self.kustomization(path)?;
        if kustomization.is_component() != (listed == Listed::AsComponent) {
            return Err("a Component belongs in `components`, and a Kustomization in `resources`; move it".into());
        }
        self.folders.push(path.to_owned());
        self.gather(&kustomization, resources)?;
        self.transform(&kustomization, resources)?;
        self.folders.pop();
        Ok(())
    }

    fn kustomization(&mut self, folder: &str) -> Result<Kustomization, Error> {
        let mut found = Vec::new();
        for name in FILE_NAMES {
            found.extend(self.read(&joined(folder, name)?)?);
        }
        match found.as_slice() {
            [] => Err(missing(format!(
                "{folder} is neither a file of the repository nor a folder with a kustomization.yaml"
            ))),
            [file] => Ok(Kustomization::parse(&decoded(file)?)?),
            _ => Err(format!("{folder} has more than one of {}; keep one", FILE_NAMES.join(", ")).into()),
        }
    }

    fn gather(&mut self, kustomization: &Kustomization, resources: &mut Vec<Resource>) -> Result<(), Error> {
        for name in &kustomization.resources {
            resources.extend(self.resource(name)?);
            limits::check_count(resources.len())?;
        }
        for (index, generator) in kustomization.config_map_generator.iter().enumerate() {
            let generated = generator.generate(&kustomization.generator_options, self, resources);
            resources.push(generated.map_err(|error| error.within(&format!("configMapGenerator[{index}]")))?);
            limits::check_count(resources.len())?;
        }
        check_unique(resources)?;
        for name in &kustomization.components {
            self.folder(&self.path_of(name)?, Listed::AsComponent, resources).map_err(|error| error.within(name))?;
        }
        Ok(())
    }

    fn resource(&mut self, name: &str) -> Result<Vec<Resource>, Error> {
        let path = self.path_of(name)?;
        let Some(file) = self.read(&path)? else {
            let mut resources = Vec::new();
            self.folder(&path, Listed::AsResource, &mut resources).map_err(|error| error.within(name))?;
            return Ok(resources);
        };
        let text = decoded(&file).map_err(|error| error.within(name))?;
        let documents = read_documents_within(name, &text, file.role, OBJECTS, &mut self.copies);
        let documents = documents.map_err(|error| error.to_string())?;
        Ok(documents.into_iter().map(Resource::new).collect())
    }

    fn transform(&mut self, kustomization: &Kustomization, resources: &mut Vec<Resource>) -> Result<(), Error> {
        let merges: Vec<_> = kustomization.patches_strategic_merge.iter().map(|it| Entry::inline_or_path(it)).collect();
        patches::apply(Field::StrategicMerge, &merges, resources, self)?;
        patches::apply(Field::Patches, &kustomization.patches, resources, self)?;
        for resource in resources.iter_mut() {
            let id = resource.object().id();
            names::set(resource, kustomization, &mut self.copies)
                .and_then(|()| common_metadata::set(resource, kustomization, &mut self.copies))
                .map_err(|problem| format!("in {id}, {problem}"))?;
        }
        check_unique(resources)?;
        patches::apply(Field::Json6902, &kustomization.patches_json6902, resources, self)?;
        for image in &kustomization.images {
            image.set_in(resources, &mut self.copies)?;
        }
        Ok(())
    }
}
