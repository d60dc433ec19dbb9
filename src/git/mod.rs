//! Reads and commits a few files of one branch, with no `git` program and no work tree. Nothing here knows of Flux.
//!
//! libgit2 holds the objects, but the transport is ours: libgit2's own has one CA and one timeout for the whole
//! process, cannot be interrupted, and needs OpenSSL.

mod branch;
mod checks;
mod error;
mod protocol;
mod signing;
mod store;
mod transport;

use std::{collections::BTreeSet, time::Duration};

pub use branch::{Branch, Edits};
pub use checks::{check_author, check_branch, check_message, check_path, check_tag};
pub use error::Error;
pub use signing::Signer;
use store::Store;
pub use transport::Remote;

/// The branch's latest commit; for a branch that is yet to be made, the default branch's, if there is one.
pub struct Snapshot {
    store: Store,
    /// Where the branch itself stood.
    tip: Option<String>,
}

impl Snapshot {
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        self.store.read(path)
    }

    pub fn read_unless_folder(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        if self.store.is_folder(path)? { Ok(None) } else { self.read(path) }
    }

    /// Gives the paths of all the files in and below a folder.
    pub fn files_below(&self, folder: &str) -> Result<BTreeSet<String>, Error> {
        self.store.files_below(folder)
    }

    /// An empty repository has none.
    pub fn commit(&self) -> Option<String> {
        self.store.base()
    }

    pub fn has_branch(&self) -> bool {
        self.tip.is_some()
    }
}

impl Branch {
    /// Gives the keys that the host is held to, which are none over HTTP.
    pub fn known_hosts(&self) -> &str {
        match &self.remote {
            Remote::Ssh { login, .. } => &login.known_hosts,
            Remote::Http { .. } => "",
        }
    }

    pub async fn fetch(&self) -> Result<Snapshot, Error> {
        log::info!("fetching the branch {}", self.name);
        let session = self.remote.open("git-upload-pack").await?;
        let refs = protocol::Refs::parse(&session.advertisement)?;
        let tip = refs.get(&self.reference());
        let Some(base) = tip.clone().or(refs.get("HEAD")) else {
            return Ok(Snapshot { store: Store::new(None)?, tip });
        };
        let reply = session.exchange(protocol::fetch_request(&refs, &base)).await?;
        Ok(Snapshot { store: Store::new(Some((&base, &protocol::pack_in(&reply)?)))?, tip })
    }

    /// Makes one commit of the edits on the snapshot. Gives `false`, and changes nothing, if the branch has moved since.
    pub async fn push(&self, snapshot: &Snapshot, message: &str, edits: &Edits) -> Result<bool, Error> {
        let (commit, pack) = snapshot.store.commit(self, message, edits)?;
        let session = self.remote.open("git-receive-pack").await?;
        let refs = protocol::Refs::parse(&session.advertisement)?;
        let request = protocol::push_request(&refs, &self.reference(), snapshot.tip.as_deref(), &commit, &pack);
        let Some(said) = protocol::refusal_in(&session.exchange(request).await?)? else { return Ok(true) };
        // Servers word a lost race in many ways, so the branch itself is asked, once the winner has had time to end.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(50..200))).await;
        let session = self.remote.open("git-upload-pack").await?;
        if protocol::Refs::parse(&session.advertisement)?.get(&self.reference()) == snapshot.tip {
            return Err(Error::Rejected { branch: self.name.clone(), said });
        }
        Ok(false)
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.name)
    }
}
