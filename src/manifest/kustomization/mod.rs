//! Builds a folder as kustomize does, for the features that people use on Flux. Any other is refused by name.
//!
//! A test compares this with the real kustomize, and lists the differences that we intend.

mod fields;
mod file;
mod folders;
mod generators;
mod images;
mod labels;
mod names;
mod patches;
mod references;
mod resource;

use super::{Document, Role};
use file::Kustomization;
pub use file::top_level;
pub use folders::{FILE_NAMES, joined};

/// Gives the file at a path from the repository's root, or nothing if there is none or it is a folder.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Option<File>, String>;

pub struct File {
    pub bytes: Vec<u8>,
    /// The objects in the file get this role.
    pub role: Role,
}

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    /// This says what is wrong and the remedy, and quotes no value.
    pub problem: String,
    /// A later commit may yet bring such a file.
    pub is_missing_file: bool,
}

/// `folder` is a path from the repository's root, with no slash at either end.
pub fn build(folder: &str, read: ReadFile) -> Result<Vec<Document>, Error> {
    let mut resources = folders::build(folder, read)?;
    generators::append_hashes(&mut resources);
    resource::check_unique(&resources)?;
    for resource in &mut resources {
        labels::check_shared(resource)?;
        labels::fill_empty_annotations(&mut resource.document.object);
    }
    references::follow_renames(&mut resources)?;
    resources.retain(|resource| !resource.is_local_config());
    Ok(resources.into_iter().map(|resource| resource.document).collect())
}

impl Error {
    /// Names the file or the field in which the problem lies.
    fn within(self, place: &str) -> Self {
        Self { problem: format!("{place}: {}", self.problem), ..self }
    }
}

impl<T: Into<String>> From<T> for Error {
    fn from(problem: T) -> Self {
        Self { problem: problem.into(), is_missing_file: false }
    }
}

/// To Go, an empty string is a field left out.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests;
