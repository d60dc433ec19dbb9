//! One Kubernetes cluster: signing in, requests, and waits. Nothing here knows of Flux.

mod api;
mod connection;
mod discovery;
mod error;
mod immutable;
mod mirror;
pub mod resource;
mod watch;
mod write;

pub use api::{CONCURRENCY, Cluster, FIELD_MANAGER, Query, concurrently};
pub use connection::{ExecConfig, ExecVariable, Settings};
pub use discovery::Catalog;
pub use error::Error;
pub use mirror::Change;
pub use resource::{Address, Live, Resource};
pub use write::{Writer, ignore_conflict};
