//! Some keys of a ConfigMap or a Secret. Each export is a field manager of its own, so other keys are untouched.

use super::{Error, Operation, Reading, Values};
use crate::{
    cluster::{Address, FIELD_MANAGER},
    manifest::{Object, array, owned, text},
};

/// On an object that an export created, which goes when its last key does. A stored format.
const CREATED: &str = "terraform-provider-flux/exported";

pub struct Export<'a> {
    pub address: Address,
    /// Tells this export's keys from those of others.
    pub owner: &'a str,
}

impl Export<'_> {
    pub async fn read(&self, op: &Operation) -> Result<Values, Error> {
        Ok(op.cluster.get(&self.address).await?.map(|live| live.data()).unwrap_or_default())
    }

    /// `is_repair` takes back keys that were ours and have been edited since.
    pub async fn write(
        &self,
        op: &Operation,
        reading: &Reading,
        is_repair: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let Reading { values, binary } = reading;
        op.phase(&format!("writing {}", self.address));
        let (live, mut object) = (op.cluster.get(&self.address).await?, self.empty());
        match &live {
            None => op.ensure_namespace(&self.address.namespace).await?,
            Some(live) => {
                let is_theirs = |key: &&String| !live["data"][key.as_str()].is_null() && !is_exported(live, key);
                if let Some(key) = values.keys().filter(is_theirs).find(|key| !is_repair(key)) {
                    let detail = "Something else set it, and an export never overwrites such a key. Rename the field, or remove the key.";
                    return Err(Error::refusal(format!("{} already has the key {key:?}", self.address), detail));
                }
            }
        }
        if live.is_none_or(|live| live.annotation(CREATED).is_some()) {
            object.annotate(CREATED, "true");
        }
        for (key, value) in values {
            if binary.contains(key) { object.put(&["data", key], value.as_str()) } else { object.put_datum(key, value) }
        }
        op.cluster.apply(&self.address, &object, &self.manager()).await?;
        Ok(())
    }

    pub async fn remove(&self, op: &Operation) -> Result<(), Error> {
        op.phase(&format!("removing the exported keys from {}", self.address));
        let live = op.cluster.get(&self.address).await?;
        let Some(live) = live.filter(|live| owned::applied_by(live, &self.manager()).is_some()) else { return Ok(()) };
        let left = op.cluster.apply(&self.address, &self.empty(), &self.manager()).await?;
        if live.annotation(CREATED).is_some() && left.data().is_empty() && left["binaryData"].is_null() {
            op.cluster.delete(&self.address.resource, &left).await?;
        }
        Ok(())
    }

    fn empty(&self) -> Object {
        Object::new("v1", &self.address.resource.kind, &self.address.namespace, &self.address.name)
    }

    fn manager(&self) -> String {
        format!("{FIELD_MANAGER}/{}", self.owner)
    }
}

fn is_exported(live: &Object, key: &str) -> bool {
    let owns = |entry: &serde_json::Value| !entry["fieldsV1"]["f:data"][format!("f:{key}")].is_null();
    array(&live["metadata"]["managedFields"])
        .iter()
        .any(|it| text(&it["manager"]).starts_with(&format!("{FIELD_MANAGER}/")) && owns(it))
}
