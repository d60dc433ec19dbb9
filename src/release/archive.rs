//! Unpacks a `.tar.gz` in memory. Nothing is written to disk, so no entry can land outside a folder.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::Component,
};

use super::Error;

const LARGEST_UNPACKED: u64 = 64 << 20;

pub(super) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Regular files by their own name, whichever folder they were packed in.
pub(super) fn unpack(bytes: &[u8], location: &str) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let broken = |error: io::Error| Error::Archive { location: location.to_owned(), cause: error.to_string() };
    let mut tar = Vec::new();
    flate2::read::GzDecoder::new(bytes).take(LARGEST_UNPACKED + 1).read_to_end(&mut tar).map_err(broken)?;
    if tar.len() as u64 > LARGEST_UNPACKED {
        return Err(Error::TooLarge { location: format!("{location}, unpacked,"), limit_mib: LARGEST_UNPACKED >> 20 });
    }
    files(&tar).map_err(broken)
}

fn files(tar: &[u8]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("its entry {} leads out of the archive", path.display())));
        }
        let Some(name) = path.file_name().filter(|_| entry.header().entry_type().is_file()) else { continue };
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        if files.insert(name.to_string_lossy().into_owned(), content).is_some() {
            return Err(io::Error::other(format!("it has two files named {}", name.display())));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(name: &str, size: u64) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        builder.append(&header, io::repeat(b'#').take(size)).unwrap();
        builder.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn entries_stay_inside_and_within_the_limit() {
        let problem = |name, size| unpack(&packed(name, size), "it").unwrap_err().to_string();
        assert_eq!(unpack(&packed("./flux/rbac.yaml", 2), "it").unwrap()["rbac.yaml"], b"##");
        assert!(problem("../rbac.yaml", 1).contains("leads out of the archive"));
        assert!(problem("/etc/rbac.yaml", 1).contains("leads out of the archive"));
        assert!(problem("rbac.yaml", 65 << 20).contains("larger than 64 MiB"));
    }
}
