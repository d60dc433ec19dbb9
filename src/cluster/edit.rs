//! Edits that depend on what an object holds now, such as removing some of its finalizers.

use serde_json::{Value, json};

use super::{Cluster, Error, Resource};
use crate::manifest::Object;

const MOST_CONFLICTS: usize = 20;

impl Cluster {
    /// Sends the merge patch that `edit` makes of the object's metadata, and makes it anew if the object changed
    /// meanwhile. Done once `edit` has nothing to send or the object is gone.
    pub async fn edit(
        &self,
        resource: &Resource,
        seen: &Object,
        edit: impl Fn(&Object) -> Option<Value>,
    ) -> Result<(), Error> {
        let address = resource.of(seen);
        let (mut fresh, mut conflicts) = (None, 0);
        loop {
            let live = fresh.as_ref().unwrap_or(seen);
            let Some(mut patch) = edit(live).map(Object) else { return Ok(()) };
            patch.put(&["metadata", "resourceVersion"], live.meta("resourceVersion"));
            match self.patch(&address, &patch).await {
                Err(error) if error.is_conflict() && conflicts < MOST_CONFLICTS => conflicts += 1,
                result => return result.map(drop),
            }
            fresh = self.get_metadata(&address).await?;
            if fresh.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn remove_finalizers(
        &self,
        resource: &Resource,
        seen: &Object,
        unwanted: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        self.edit(resource, seen, |live| {
            let kept: Vec<_> = live.finalizers().filter(|finalizer| !unwanted(finalizer)).collect();
            (kept.len() < live.finalizers().count()).then(|| json!({ "metadata": { "finalizers": kept } }))
        })
        .await
    }
}
