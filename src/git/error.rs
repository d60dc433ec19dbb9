//! Why a branch cannot be read or written.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Transport(String),
    #[error(
        "{0}\n\nIf the host's owner confirms a fingerprint that is shown, accept its key by giving it in git.ssh.known_hosts."
    )]
    HostKey(crate::ssh::OtherKey),
    #[error("The server's answer is not Git's. Check git.url.")]
    Garbled,
    #[error(
        "The server refused the push to {branch}:\n{said}\n\nAllow this identity to push there, or use flux_bootstrap, which only reads."
    )]
    Rejected { branch: String, said: String },
    #[error("{0} is a link, a submodule, or a file where a folder is needed or the reverse. Choose another path.")]
    Obstructed(String),
    #[error("Cannot sign the commit: {0}")]
    Signing(String),
    #[error("Cannot work on the fetched commit: {0}")]
    Store(#[from] git2::Error),
    #[error("Cannot keep the fetched commit in a temporary folder: {0}")]
    Disk(#[from] std::io::Error),
}
