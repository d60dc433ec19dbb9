//! Builds a folder as kustomize does, for the features that people use on Flux. Any other is refused by name.
//!
//! A test compares this with the real kustomize, and lists the differences that we intend.

mod builder;
mod common_metadata;
mod error;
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

pub use builder::{File, ReadFile, joined};
pub use error::Error;
use fields::given;
use file::Kustomization;
pub use file::top_level;
pub use folders::FILE_NAMES;

use super::Document;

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

#[cfg(test)]
mod tests;
