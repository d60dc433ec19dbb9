//! Where a cluster is and who we are to it, found as kubectl finds them. Nothing here sends it a request.

mod credentials;
mod exec;
mod kubeconfig;
mod oidc;
mod proxy;
mod settings;
pub mod tls;

pub use credentials::{Certificate, Credentials, Source};
pub use settings::{Endpoint, Settings};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The provider's settings, or a file that they name.
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    SignIn(String),
}
