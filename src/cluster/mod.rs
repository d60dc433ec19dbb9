//! One Kubernetes cluster: requests and waits, through kube. Nothing here knows of Flux.

mod absence;
mod api;
mod backoff;
mod connection;
mod crowd;
mod discovered;
mod discovery;
mod error;
mod fence;
mod immutable;
mod many;
pub mod resource;
mod wait;
mod write;

pub use api::{Cluster, FIELD_MANAGER, Query, concurrently};
pub use connection::CONCURRENCY;
pub use discovery::Catalog;
pub use error::Error;
pub use fence::{Deadline, Fence};
pub use resource::{Address, Live, Resource};
pub use wait::Change;
pub use write::{Deletion, Writer, ignore_conflict};
