//! One Kubernetes cluster: signing in, requests, and waits. Nothing here knows of Flux.

mod api;
mod connection;
mod discovery;
mod edit;
mod error;
mod immutable;
pub mod resource;
mod watch;

pub use api::{CONCURRENCY, Cluster, FIELD_MANAGER, Query, concurrently};
pub use connection::{Exec, Settings};
pub use error::Error;
pub use resource::{Address, Resource};
