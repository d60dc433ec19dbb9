//! One fetched commit in a temporary bare repository. No file is checked out, so no link is ever followed.

use std::{collections::BTreeSet, io::Write, path::Path};

use git2::{
    Buf, FileMode, ObjectType, Oid, Repository, Signature, Tree, TreeWalkMode, TreeWalkResult, build::TreeUpdateBuilder,
};

use super::{Branch, Edits, Error};

pub(super) struct Store {
    folder: tempfile::TempDir,
    base: Option<Oid>,
}

impl Store {
    /// From a commit's ID and a pack that holds it, or empty.
    pub(super) fn new(fetched: Option<(&str, &[u8])>) -> Result<Self, Error> {
        let folder = tempfile::tempdir()?;
        let repository = Repository::init_bare(&folder)?;
        if let Some((_, pack)) = fetched {
            let objects = repository.odb()?;
            let mut writer = objects.packwriter()?;
            writer.write_all(pack)?;
            writer.commit()?;
        }
        Ok(Self { folder, base: fetched.map(|(commit, _)| commit.parse()).transpose()? })
    }

    pub(super) fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let repository = Repository::open_bare(&self.folder)?;
        let blob = file(&self.tree(&repository)?, path)?;
        Ok(blob.map(|blob| repository.find_blob(blob).map(|blob| blob.content().to_vec())).transpose()?)
    }

    pub(super) fn is_folder(&self, path: &str) -> Result<bool, Error> {
        let repository = Repository::open_bare(&self.folder)?;
        let entry = self.tree(&repository)?.get_path(Path::new(path));
        Ok(path.is_empty() || entry.is_ok_and(|entry| entry.kind() == Some(ObjectType::Tree)))
    }

    pub(super) fn files_below(&self, folder: &str) -> Result<BTreeSet<String>, Error> {
        let (repository, mut files) = (Repository::open_bare(&self.folder)?, BTreeSet::new());
        self.tree(&repository)?.walk(TreeWalkMode::PreOrder, |parent, entry| {
            let path = format!("{parent}{}", String::from_utf8_lossy(entry.name_bytes()));
            if !Path::new(&path).starts_with(folder) && !Path::new(folder).starts_with(&path) {
                return TreeWalkResult::Skip;
            }
            if entry.kind() != Some(ObjectType::Tree) {
                files.insert(path);
            }
            TreeWalkResult::Ok
        })?;
        Ok(files)
    }

    pub(super) fn base(&self) -> Option<String> {
        self.base.map(|commit| commit.to_string())
    }

    /// The new commit's ID, and a pack of all that the server lacks.
    pub(super) fn commit(&self, branch: &Branch, message: &str, edits: &Edits) -> Result<(String, Vec<u8>), Error> {
        let repository = Repository::open_bare(&self.folder)?;
        let (old, mut update) = (self.tree(&repository)?, TreeUpdateBuilder::new());
        for (path, content) in edits {
            file(&old, path)?;
            match content {
                Some(content) => update.upsert(path, repository.blob(content.as_bytes())?, FileMode::Blob),
                None => update.remove(path),
            };
        }
        let tree = repository.find_tree(update.create_updated(&repository, &old)?)?;
        let parent = self.base.map(|base| repository.find_commit(base)).transpose()?;
        let author = Signature::now(&branch.author_name, &branch.author_email)?;
        let text =
            repository.commit_create_buffer(&author, &author, message, &tree, &parent.iter().collect::<Vec<_>>())?;
        let commit = match &branch.signer {
            Some(signer) => repository.commit_signed(
                text.as_str()?,
                signer.sign(&text).map_err(Error::Signing)?.trim_end(),
                None,
            )?,
            None => repository.odb()?.write(ObjectType::Commit, &text)?,
        };
        let (mut pack, mut bytes) = (repository.packbuilder()?, Buf::new());
        let touched =
            edits.keys().flat_map(|path| Path::new(path).ancestors()).filter_map(|path| tree.get_path(path).ok());
        [commit, tree.id()]
            .into_iter()
            .chain(touched.map(|entry| entry.id()))
            .try_for_each(|id| pack.insert_object(id, None))?;
        pack.write_buf(&mut bytes)?;
        Ok((commit.to_string(), bytes.to_vec()))
    }

    fn tree<'a>(&self, repository: &'a Repository) -> Result<Tree<'a>, git2::Error> {
        match self.base {
            Some(base) => repository.find_commit(base)?.tree(),
            None => repository.find_tree(repository.treebuilder(None)?.write()?),
        }
    }
}

/// The blob at `path`, which must be a regular file under real folders if it is anything.
fn file(tree: &Tree, path: &str) -> Result<Option<Oid>, Error> {
    for (depth, step) in Path::new(path).ancestors().enumerate() {
        let Ok(entry) = tree.get_path(step) else { continue };
        let wanted: &[_] = if depth == 0 { &[FileMode::Blob, FileMode::BlobExecutable] } else { &[FileMode::Tree] };
        if !wanted.iter().any(|mode| i32::from(*mode) == entry.filemode()) {
            return Err(Error::Obstructed(step.display().to_string()));
        }
        return Ok((depth == 0).then(|| entry.id()));
    }
    Ok(None)
}
