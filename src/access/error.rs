//! Why a cluster cannot be addressed, or signed in to.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The provider's settings, or a file that they name.
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    SignIn(String),
}
