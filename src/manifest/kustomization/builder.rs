//! The state of one build, and its reading of files, within limits.

use super::Error;
use crate::manifest::{
    Copies, Role,
    yaml::{self},
};

/// A few folders that list one another twice would otherwise make work without end.
const MOST_READS: usize = 1000;

const MOST_READ_MIB: usize = 64;

pub(super) struct Builder<'a> {
    read: ReadFile<'a>,
    /// These folders are being built, each for the one before it. Paths are relative to the last.
    pub folders: Vec<String>,
    reads: usize,
    bytes_read: usize,
    pub copies: Copies,
}

impl<'a> Builder<'a> {
    pub(super) fn new(read: ReadFile<'a>) -> Self {
        Self { read, folders: Vec::new(), reads: 0, bytes_read: 0, copies: Copies::default() }
    }

    /// Gives a file that the kustomization being built names.
    pub(super) fn file(&mut self, name: &str) -> Result<File, Error> {
        let path = self.path_of(name)?;
        self.read(&path)?.ok_or_else(|| missing(format!("{path} is not a file of the repository")))
    }

    pub(super) fn path_of(&self, name: &str) -> Result<String, String> {
        // The address is not quoted, since it may hold a token.
        if name.contains("://") || name.starts_with("github.com/") || name.starts_with("git@") {
            return Err("this provider builds nothing from a URL; commit the files, or let Flux sync them".into());
        }
        joined(self.folders.last().expect("a folder is being built"), name)
    }

    pub(super) fn read(&mut self, path: &str) -> Result<Option<File>, String> {
        let Some(file) = (self.read)(path)? else { return Ok(None) };
        self.reads += 1;
        self.bytes_read += file.bytes.len();
        if self.reads > MOST_READS || self.bytes_read > MOST_READ_MIB << 20 {
            return Err(format!(
                "the build reads more than {MOST_READS} files or {MOST_READ_MIB} MiB; let Flux sync them instead"
            ));
        }
        Ok(Some(file))
    }
}

pub(super) fn decoded(file: &File) -> Result<String, Error> {
    Ok(yaml::decode(&file.bytes).map_err(|error| error.to_string())?)
}

pub(super) fn missing(problem: String) -> Error {
    Error { problem: format!("{problem}; commit it, or correct the path"), is_missing_file: true }
}

/// Gives a path from the repository's root.
pub fn joined(folder: &str, relative: &str) -> Result<String, String> {
    let outside = || format!("{relative} leads out of the repository; give a relative path within it");
    if relative.starts_with('/') {
        return Err(outside());
    }
    let mut steps = Vec::new();
    for step in folder.split('/').chain(relative.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop().ok_or_else(outside)?),
            step => steps.push(step),
        }
    }
    Ok(steps.join("/"))
}

/// Gives the file at a path from the repository's root, or nothing if there is none or it is a folder.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Option<File>, String>;

pub struct File {
    pub bytes: Vec<u8>,
    /// The objects in the file get this role.
    pub role: Role,
}
