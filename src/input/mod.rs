//! Reading what comes from outside the process, within limits on its size and on the time that it takes.

pub mod program;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

/// The limit of a file, a download or a program's output, unless its reader names another.
pub const LARGEST: u64 = 32 << 20;
/// A pipe may have no writer, and a mount may be dead.
const LONGEST_READ: Duration = Duration::from_secs(60);

/// Reads a file that the user has named, which may be a pipe. A caller that is dropped does not wait for the read.
pub async fn file(path: impl Into<PathBuf>, limit: u64) -> io::Result<Vec<u8>> {
    let path = path.into();
    let reading = tokio::task::spawn_blocking(move || read(&path, limit));
    let Ok(finished) = tokio::time::timeout(LONGEST_READ, reading).await else {
        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("it did not end in {LONGEST_READ:?}")));
    };
    finished?
}

/// Reads a file that a program has stored. It blocks, and so opens only a regular file: opening a pipe may never return.
pub fn stored_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read(path, limit)
}

/// Reads the body of a reply, and stops just past the limit. The caller tells by the length whether it got that far.
pub async fn body(response: &mut reqwest::Response, limit: u64) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Reads a reply in JSON. The error quotes none of it, since it may hold a token.
pub async fn json<T: serde::de::DeserializeOwned>(response: reqwest::Response) -> Result<T, tower::BoxError> {
    let bytes = within(body(&mut response.error_for_status()?, LARGEST).await?, LARGEST)?;
    Ok(serde_json::from_slice(&bytes).map_err(|_| "the reply is not the JSON that was asked for")?)
}

fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    within(bytes, limit)
}

fn within(bytes: Vec<u8>, limit: u64) -> io::Result<Vec<u8>> {
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20))
}
