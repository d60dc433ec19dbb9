//! Writing the inventory, which is also how a run claims the installation.

use super::Executor;
use crate::{
    cluster::Live,
    installation::{
        Record,
        inventory::{self, Inventory},
        marks, observe, ownership,
        plan::Refusal,
    },
    operation::Error,
};

impl Executor<'_> {
    /// Replaces the inventory that was `seen`. Of two runs that saw the same one, only the first can.
    pub(super) async fn store_inventory(self, record: &Record, seen: Option<Live>) -> Result<(), Error> {
        let (address, inventory) = (inventory::address(&record.namespace), Inventory::of(record));
        let is_stored =
            |live: &Live| marks::owner(live) == Some(&record.owner) && Inventory::in_secret(live) == inventory;
        if seen.as_ref().is_some_and(is_stored) {
            return Ok(());
        }
        let problem = if seen.as_ref().is_some_and(|live| marks::owner(live).is_none()) {
            format!("{address} was made by something else. Delete it if nothing needs it.")
        } else {
            match self.writer.apply_over(&address, &inventory.to_secret(record), seen.as_deref()).await {
                Ok(_) => return Ok(()),
                // Our own write conflicts too, if its reply was lost and it was sent again.
                Err(error) if error.is_conflict() => return self.check_inventory_is_ours(record).await,
                Err(error) if error.is_final_refusal() => crate::free_text::hidden_in(&error.to_string()),
                Err(error) => return Err(error.into()),
            }
        };
        let detail = format!(
            "{problem}\n\nThe work goes on without it. If this run is killed, what it has made or changed may be forgotten."
        );
        self.op.warn("Cannot keep the inventory on the cluster", detail);
        Ok(())
    }

    /// Brings the inventory up to date, unless another resource has claimed it.
    pub(super) async fn update_inventory(self, record: &Record) -> Result<(), Error> {
        let seen = self.own_inventory(record).await?;
        self.store_inventory(record, seen).await
    }

    pub(super) async fn check_inventory_is_ours(self, record: &Record) -> Result<(), Error> {
        self.own_inventory(record).await.map(drop)
    }

    async fn own_inventory(self, record: &Record) -> Result<Option<Live>, Error> {
        match observe::inventory_secret(&self.op.cluster, &record.namespace).await? {
            Some(live) if ownership::is_held_by_another(&live, record) => {
                Err(Refusal::TakenOver { namespace: record.namespace.clone() }.into())
            }
            ours => Ok(ours),
        }
    }
}
