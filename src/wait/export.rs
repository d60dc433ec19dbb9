//! Writing some keys of a ConfigMap or a Secret, and leaving its other keys alone.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{
    Reading, Values,
    plan::{self, Holder, KeyTaken, Step},
};
use crate::{
    cluster::{Address, Live},
    manifest::{Id, Object},
    operation::{Error, Operation},
};

pub struct Export<'a> {
    pub address: Address,
    /// This tells the export's keys from those of others.
    pub owner: &'a str,
}

impl Export<'_> {
    pub async fn read(&self, op: &Operation) -> Result<Values, Error> {
        Ok(op.cluster.get(&self.address).await?.map(|live| live.data()).unwrap_or_default())
    }

    /// `exported` has the keys that this export has written to the same target before. `record` is called before any
    /// write is sent, so that one whose reply never comes is still cleaned up.
    pub async fn write(
        &self,
        op: &Operation,
        reading: &Reading,
        exported: &[String],
        mut record: impl FnMut(),
    ) -> Result<(), Error> {
        op.begin(&format!("writing {}", self.address));
        let mut wanted = Object::new("v1", &self.address.resource.kind, &self.address.namespace, &self.address.name);
        for (key, value) in &reading.values {
            if reading.binary.contains(key) {
                wanted.put(&["data", key], value.as_str());
            } else {
                wanted.put_datum(key, value);
            }
        }
        let decide = |live: Option<&Object>| {
            let step = plan::write(&wanted, self.owner, exported, live)?;
            if live.is_some_and(|live| !plan::keys_of_others(&wanted, self.owner, live).is_empty()) {
                let detail = "Another flux_wait had exported the same value under it. That is as it should be after a \
                              rename or lost state. If both resources are still there, give each a key of its own.";
                op.warn(format!("A key of {} is now this export's", self.address), detail);
            }
            record();
            Ok(step)
        };
        self.change(op, decide).await
    }

    pub async fn remove(&self, op: &Operation) -> Result<(), Error> {
        op.begin(&format!("removing the exported keys from {}", self.address));
        self.change(op, |live| Ok(plan::remove(self.owner, live))).await
    }

    /// Observes, decides and acts, and starts again if the target has changed in between.
    async fn change(
        &self,
        op: &Operation,
        mut decide: impl FnMut(Option<&Object>) -> Result<Step, KeyTaken>,
    ) -> Result<(), Error> {
        #[expect(clippy::disallowed_methods, reason = "this is the export's executor")]
        let writer = op.cluster.writer();
        let _turn = self.take_turn(op).await?;
        let mut backoff = op.cluster.backoff();
        loop {
            let live = op.cluster.get(&self.address).await?;
            let result = match decide(live.as_ref()).map_err(|taken| self.refusal(&taken))? {
                Step::Nothing => Ok(()),
                Step::Create(object) => {
                    op.ensure_namespace(writer, &Object::new("v1", "Namespace", "", &self.address.namespace)).await?;
                    writer.create(&self.address, &object).await.map(drop)
                }
                Step::Patch(patch) => match writer.patch(&self.address, &patch).await.transpose() {
                    Some(result) => result,
                    // Another export has removed the last key, and the target with it.
                    None => continue,
                },
                Step::Delete(seen) => writer.delete_unchanged(&Live::new(&self.address.resource, seen)).await,
            };
            match result {
                Err(error) if error.is_conflict() => backoff.give_way(error).await?,
                result => return Ok(result?),
            }
        }
    }

    /// Exports of one run take turns with a target, or most of their writes would conflict.
    async fn take_turn(&self, op: &Operation) -> Result<OwnedMutexGuard<()>, Error> {
        type Target = (String, Id);
        static TURNS: LazyLock<Mutex<HashMap<Target, Arc<Mutex<()>>>>> = LazyLock::new(Mutex::default);
        let target = (op.identity().await?, self.address.id());
        let turn = TURNS.lock().await.entry(target).or_default().clone();
        Ok(turn.lock_owned().await)
    }

    fn refusal(&self, KeyTaken { key, by }: &KeyTaken) -> Error {
        let writer = match by {
            Holder::Export => "Another flux_wait exports it",
            Holder::Installation => "A flux_bootstrap declares it, as in `variables`",
            Holder::Stranger => "Something else set it",
        };
        let detail =
            format!("{writer}, and an export never overwrites such a key. Rename the field, or remove the key.");
        Error::refusal(format!("{} already has the key {key:?}", self.address), detail)
    }
}
