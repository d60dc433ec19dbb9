//! What an operation tells the user, as a warning or as its error.

use crate::{
    cluster::{self},
    git, mask,
};

/// Something to tell the user: a short summary, then the facts and the remedy.
#[derive(Debug)]
pub struct Notice {
    pub summary: String,
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{}", .0.detail)]
    Stopped(Notice),
}

impl Notice {
    pub fn new(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { summary: summary.into(), detail: detail.into() }
    }
}

impl Error {
    pub fn refusal(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::Stopped(Notice::new(summary, detail))
    }
}

impl From<git::Error> for Error {
    fn from(error: git::Error) -> Self {
        match error {
            git::Error::HostKey(_) => Self::refusal("The Git host's key has changed", error.to_string()),
            _ => Self::refusal("Git failed", mask::masked_quotation(&error.to_string())),
        }
    }
}
