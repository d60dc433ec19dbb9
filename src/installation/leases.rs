//! The two Leases by which runs take turns. Their names and their namespace are a stored format.
//!
//! They are in `default`, which every cluster has and none can delete. So they exist before Flux's namespace does, and
//! never hold up its deletion.

use crate::cluster::{Address, resource::LEASES};

const NAMESPACE: &str = "default";
const NAME: &str = "terraform-provider-flux";

/// Installations on one cluster share its CRDs, so a run holds this for as long as it may write one.
pub(super) fn of_cluster() -> Address {
    LEASES.named(NAMESPACE, NAME)
}

/// A run holds this until it ends, so that what it reports is still true then.
pub(super) fn of_installation(namespace: &str) -> Address {
    LEASES.named(NAMESPACE, &format!("{NAME}.{namespace}"))
}

pub(super) fn both(namespace: &str) -> [Address; 2] {
    [of_installation(namespace), of_cluster()]
}
