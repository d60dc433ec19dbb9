//! Verified downloads on disk. An entry is its own checksum and then its bytes, and is put in place by one rename,
//! so parallel runs need no lock and a damaged entry reads as a missing one.

use std::{fs, io, io::Write, path::PathBuf};

use sha2::{Digest, Sha256};

use crate::input;

const CHECKSUM_LENGTH: usize = 64;

pub(super) struct Entry {
    folder: PathBuf,
    name: String,
}

impl Entry {
    /// Nothing where there is no folder to cache in.
    pub(super) fn for_address(address: &str) -> Option<Self> {
        Some(Self { folder: crate::home::cache()?.join("releases"), name: sha256(address.as_bytes()) })
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        let stored = input::stored_file(&self.folder.join(&self.name), input::LARGEST + CHECKSUM_LENGTH as u64).ok()?;
        let (checksum, bytes) = stored.split_at_checked(CHECKSUM_LENGTH)?;
        (sha256(bytes).as_bytes() == checksum).then(|| bytes.to_vec())
    }

    /// A read-only home folder costs only speed.
    pub(super) fn write(&self, bytes: &[u8]) {
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&[sha256(bytes).as_bytes(), bytes].concat())?;
            file.persist(self.folder.join(&self.name))?;
            Ok(())
        };
        if let Err(error) = write() {
            log::warn!("cannot cache the release in {}: {error}", self.folder.display());
        }
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
