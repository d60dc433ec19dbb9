//! Who waits for the objects of each resource.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Those who wait for an object, by its resource.
pub(super) type Waiters = Mutex<HashMap<String, Weak<Crowd>>>;

/// Those who wait for objects of one resource. Each holds this, so their shared watch ends when the last has left.
#[derive(Default)]
pub(super) struct Crowd {
    pub bells: Arc<Bells>,
    pub watch: Mutex<Option<(CancellationToken, DropGuard)>>,
}

/// The bells of each awaited object, by its namespace and name. One is rung when its object may have changed.
pub(super) type Bells = Mutex<HashMap<(String, String), Vec<Weak<Notify>>>>;
