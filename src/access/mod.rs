//! Where a cluster is and who we are to it, found as kubectl finds them. Nothing here sends it a request.

mod credentials;
mod endpoint;
mod error;
mod exec;
mod kubeconfig;
mod oidc;
mod proxy;
mod settings;
mod source;
pub mod tls;

pub use credentials::{Certificate, Credentials};
pub use endpoint::Endpoint;
pub use error::Error;
pub use settings::Settings;
pub use source::Source;
