//! Keeping the record, and its part on the cluster, ahead of the writes.

use crate::installation::{
    hazard::Hazard,
    inventory::{self, Inventory},
    marks,
    observed::Observed,
    record::Record,
    step::{Put, Step},
};

/// Gives no step if the cluster has this inventory already.
pub(super) fn store<'a>(record: &Record, observed: &Observed) -> Option<Step<'a>> {
    let (address, inventory, seen) =
        (inventory::address(&record.namespace), Inventory::of(record), observed.inventory_secret());
    match seen.map(|live| (marks::owner(live), live)) {
        Some((Some(mark), live)) if mark == record.owner && Inventory::in_secret(live) == inventory => None,
        Some((None, _)) => {
            let problem = format!("{address} was made by something else. Delete it if nothing needs it.");
            Some(Step::Tell(vec![Hazard::NoInventory(problem)]))
        }
        _ => Some(Step::StoreInventory(Put::new(address, inventory.to_secret(record), seen.cloned()).into())),
    }
}

pub(super) fn record_and_store<'a>(record: Record, observed: &Observed) -> Vec<Step<'a>> {
    let store = store(&record, observed);
    [Step::Record(record.into())].into_iter().chain(store).collect()
}
