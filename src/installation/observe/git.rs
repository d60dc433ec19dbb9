//! Reading a commit of the repository, and what Flux would build of it with and without our edits.

use std::{cell::RefCell, collections::BTreeSet};

use crate::{
    flux::{
        contents::{Contents, Tree},
        files,
        sync::from_root,
    },
    git::{Edits, Error, Snapshot},
    installation::{
        files::{Files, Folder, Wanted},
        observed::{Git, Rewrite},
    },
    manifest::{Role, kustomization::File},
};

pub fn git(snapshot: &Snapshot, Files { wanted, former }: &Files) -> Result<Git, Error> {
    let mut git = Git { commit: snapshot.commit(), ..Git::default() };
    let last_kustomization = former.as_ref().map(|former| former.kustomization.as_str());
    if let Some(wanted) = wanted {
        git.writing = rewrite(snapshot, &wanted.folder, writing(snapshot, wanted)?, last_kustomization)?;
        for (path, digest) in &wanted.inputs {
            if snapshot.read_unless_folder(path)?.is_none_or(|bytes| files::digest_of(&bytes) != *digest) {
                git.changed_inputs.push(path.clone());
            }
        }
    }
    let is_left = |folder: &&Folder| wanted.as_ref().is_none_or(|wanted| wanted.folder.paths() != folder.paths());
    if let Some(folder) = former.as_ref().map(|former| &former.folder).filter(is_left) {
        git.removal = rewrite(snapshot, folder, removal(snapshot, folder)?, last_kustomization)?;
    }
    Ok(git)
}

fn writing(snapshot: &Snapshot, wanted: &Wanted) -> Result<Edits, Error> {
    let mut edits = Edits::new();
    for (path, text) in &wanted.texts {
        let is_same = snapshot
            .read(path)?
            .is_some_and(|now| now == text.as_bytes() || files::meaning(&now) == files::meaning(text.as_bytes()));
        // A new branch starts from the default one, and gets a commit of its own even if that has the same files.
        if !is_same || !snapshot.has_branch() {
            edits.insert(path.clone(), Some(text.clone()));
        }
    }
    let [sync, listing] = [files::SYNC, files::KUSTOMIZATION].map(|name| wanted.folder.path(name));
    if edits.contains_key(&sync) || edits.contains_key(&listing) {
        let sealed = files::sealed(&wanted.texts[&sync], &wanted.texts[&listing]);
        edits.insert(sync, Some(sealed));
    }
    Ok(edits)
}

fn removal(snapshot: &Snapshot, folder: &Folder) -> Result<Edits, Error> {
    let mut edits = Edits::new();
    for path in folder.paths() {
        if snapshot.read(&path)?.is_some() && snapshot.has_branch() {
            edits.insert(path, None);
        }
    }
    Ok(edits)
}

fn rewrite(
    snapshot: &Snapshot,
    folder: &Folder,
    edits: Edits,
    last_kustomization: Option<&str>,
) -> Result<Option<Rewrite>, Error> {
    if edits.is_empty() {
        return Ok(None);
    }
    let (own, unchanged) = (&folder.path(""), Edits::new());
    let reader = |edits| Reader { snapshot, folder, edits };
    let (now, next) = (reader(&unchanged), reader(&edits));

    // Like is compared with like, so if one of the two cannot be built, both are only read.
    let built = now.with_tree(|tree| tree.build(own))?.zip(next.with_tree(|tree| tree.build(own))?);
    let is_built = built.is_some();
    let (before, mut after) = match built {
        Some(both) => both,
        None => (now.with_tree(|tree| tree.read_unbuilt(own))?, next.with_tree(|tree| tree.read_unbuilt(own))?),
    };
    if before.objects.keys().any(|id| !after.objects.contains_key(id)) {
        for (id, document) in next.whole_path(&after)?.objects {
            after.objects.entry(id).or_insert(document);
        }
    }

    let mut as_last_written = Contents::default();
    if let Some(text) = last_kustomization {
        let edits = Edits::from([(folder.path(files::KUSTOMIZATION), Some(text.to_owned()))]);
        let last = Reader { snapshot, folder, edits: &edits };
        let built = if is_built { last.with_tree(|tree| tree.build(own))? } else { None };
        as_last_written = built.map_or_else(|| last.with_tree(|tree| tree.read_unbuilt(own)), Ok)?;
    }
    let kustomization = now.with_tree(|tree| tree.kustomization(own))?;
    let [sync, listing] =
        [files::SYNC, files::KUSTOMIZATION].map(|name| snapshot.read_unless_folder(&folder.path(name)));
    let is_sealed = sync?.zip(listing?).is_some_and(|(sync, listing)| files::is_sealed(&sync, &listing));
    Ok(Some(Rewrite { edits, before, as_last_written, after, kustomization, is_built, is_sealed }))
}

/// It reads the snapshot as it would be after the edits.
struct Reader<'a> {
    snapshot: &'a Snapshot,
    folder: &'a Folder,
    edits: &'a Edits,
}

impl Reader<'_> {
    /// An object that leaves our folder is not pruned if the synced path has it elsewhere. That counts only where the
    /// path can be built, and no rule could keep a file out of Flux's artifact.
    fn whole_path(&self, own: &Contents) -> Result<Contents, Error> {
        let has_rules = own.objects.values().any(|it| !it.object["spec"]["ignore"].is_null())
            || self.snapshot.files_below("")?.iter().any(|path| path.ends_with(".sourceignore"));
        if has_rules {
            return Ok(Contents::default());
        }
        Ok(self.with_tree(|tree| tree.build(&from_root(&self.folder.synced)))?.unwrap_or_default())
    }

    fn with_tree<T>(&self, work: impl FnOnce(&Tree) -> T) -> Result<T, Error> {
        let failure = RefCell::new(None);
        let files_below = |folder: &str| {
            self.files_below(folder).unwrap_or_else(|error| {
                failure.replace(Some(error));
                BTreeSet::new()
            })
        };
        let read = |path: &str| self.read(path).map_err(|error| error.to_string());
        let result = work(&Tree { read: &read, files_below: &files_below });
        failure.into_inner().map_or(Ok(result), Err)
    }

    fn read(&self, path: &str) -> Result<Option<File>, Error> {
        let bytes = match self.edits.get(path) {
            Some(edited) => edited.clone().map(Vec::from),
            None => self.snapshot.read_unless_folder(path)?,
        };
        let role = if path == self.folder.path(files::COMPONENTS) {
            Role::Flux
        } else if path == self.folder.path(files::SYNC) {
            Role::Sync
        } else {
            Role::Extra
        };
        Ok(bytes.map(|bytes| File { bytes, role }))
    }

    fn files_below(&self, folder: &str) -> Result<BTreeSet<String>, Error> {
        let mut paths = self.snapshot.files_below(folder)?;
        paths.extend(self.edits.keys().cloned());
        paths.retain(|path| self.edits.get(path).is_none_or(Option::is_some));
        Ok(paths)
    }
}
