//! Installing, inspecting and removing Flux. Every resource that owns an installation is a front on this.

mod adopt;
mod apply;
pub mod deploy_key;
mod desired;
mod drain;
mod drift;
mod found;
mod import;
mod install;
mod marks;
mod preflight;
mod preview;
mod reconcile;
mod record;
mod secrets;
mod survey;
mod teardown;
mod upgrade;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub use desired::{Desired, NeededSecret, Wait};
pub use drift::refresh;
pub use import::{Imported, import};
pub use install::{install, prepare_for_commit};
pub use preview::{preview_destroy, preview_update};
pub use record::{Record, Standing};
pub use secrets::stale_secrets;
pub use teardown::{OnDestroy, delete_namespace, uninstall};

use crate::operation::{Error, Operation};

/// Installations on one cluster share its CRDs, so within a run they take turns to change it.
async fn take_turn(op: &Operation) -> Result<OwnedMutexGuard<()>, Error> {
    static TURNS: LazyLock<Mutex<HashMap<String, Arc<Mutex<()>>>>> = LazyLock::new(Mutex::default);
    let identity = op.cluster.identity().await?.to_owned();
    let turn = TURNS.lock().await.entry(identity).or_default().clone();
    if let Ok(guard) = turn.clone().try_lock_owned() {
        return Ok(guard);
    }
    op.phase("waiting for another resource to finish with this cluster");
    Ok(turn.lock_owned().await)
}
