//! Waiting for any object to be ready and to have certain fields, and reading them.

use std::collections::{BTreeMap, BTreeSet};

use super::reconcile::reconcile;
use crate::{
    cluster::{Address, Live, Resource},
    flux::revision,
    manifest::{
        FieldPath, Object, Reference,
        health::{self, Health},
    },
    operation::{Error, Operation, Pace},
};

pub type Values = BTreeMap<String, String>;

pub struct Reading {
    pub values: Values,
    /// The names of those that are not text, and so are in base64.
    pub binary: BTreeSet<String>,
}

pub struct Awaited {
    /// With a selector it has no name, and its namespace may be left out.
    pub object: Reference,
    pub label_selector: Option<String>,
    /// This many must match the selector. It is 1 for an object with a name.
    pub at_least: usize,
    /// As `Type` or `Type=Status`. Without it, the object must be healthy.
    pub condition: Option<String>,
    pub fields: BTreeMap<String, FieldPath>,
    pub revision: Option<String>,
    pub reconcile: bool,
    pub descendants: bool,
}

impl Awaited {
    /// Even if the object's kind or namespace is yet to be made.
    pub async fn wait(&self, op: &Operation) -> Result<Reading, Error> {
        let activity = format!("waiting for {}{}", self.object.id, self.label_selector.as_deref().unwrap_or_default());
        op.begin(&activity);
        let (id, mut pace) = (&self.object.id, Pace::default());
        let address = loop {
            if let Some(address) = op.outlast(|| self.locate(op)).await? {
                break address;
            }
            // A CRD's group has a dot, so none could ever bring this kind.
            if !id.group.contains('.') {
                let detail = format!(
                    "object: {} has no kind {}. Check both; `kubectl api-resources` lists them.",
                    self.object.api_version(),
                    id.kind
                );
                return Err(Error::refusal("Unknown kind", detail));
            }
            let unserved = Resource {
                api_version: self.object.api_version().into(),
                kind: id.kind.clone().into(),
                plural: "".into(),
                is_namespaced: true,
            };
            let why = format!(
                "the cluster does not serve {} in {} yet. Check both, and that its CRD is being installed.",
                id.kind, unserved.api_version
            );
            op.waiting_for(&unserved.named(&id.namespace, &id.name), why);
            pace.pause().await;
        };
        if self.reconcile {
            // One that is made later is reconciled anyway.
            let ask = || async {
                let objects = op.cluster.list(&address.resource, self.query()).await?;
                let objects = objects.into_iter().map(|object| Live::new(&address.resource, object)).collect();
                reconcile(op, objects, self.descendants).await
            };
            op.outlast(ask).await?;
        }
        op.begin(&activity);
        let live = if self.descendants || self.label_selector.is_some() {
            self.pass_gate(op, &address.resource).await?.unwrap_or_default()
        } else {
            op.wait_until(&address, |live| self.judge_at_revision(live)).await?
        };
        Ok(self.reading(&live))
    }

    /// One look. The inner error says why there are no values now. A cluster that has moved on from the awaited
    /// revision is no fault, so only the object's health and fields count.
    pub async fn read(&self, op: &Operation) -> Result<Result<Reading, String>, Error> {
        if self.label_selector.is_some() {
            return Ok(Ok(self.reading(&Object::default())));
        }
        let live = match self.locate(op).await? {
            Some(address) => op.cluster.get(&address).await?,
            None => None,
        };
        Ok(live.ok_or("it does not exist".to_owned()).and_then(|live| match self.judge(&live) {
            Health::Ready => Ok(self.reading(&live)),
            Health::Waiting(why) | Health::Failed(why) => Err(why),
        }))
    }

    async fn locate(&self, op: &Operation) -> Result<Option<Address>, Error> {
        let id = &self.object.id;
        match op.cluster.discover(&self.object.api_version(), &id.kind).await? {
            Some(resource) if resource.is_namespaced && id.namespace.is_empty() && self.label_selector.is_none() => {
                Err(Error::refusal(
                    "Missing argument",
                    format!("object.namespace: a {} is in a namespace. Name it.", id.kind),
                ))
            }
            resource => Ok(resource.map(|resource| resource.named(&id.namespace, &id.name))),
        }
    }

    /// A failure at another revision may end with the awaited one.
    fn judge_at_revision(&self, live: &Object) -> Health {
        let shortfall = self.revision.as_ref().and_then(|wanted| revision::shortfall(&revision::reached(live), wanted));
        match (self.judge(live), shortfall) {
            (verdict, None) => verdict,
            (Health::Ready, Some(shortfall)) => Health::Waiting(shortfall),
            (Health::Waiting(why) | Health::Failed(why), Some(_)) => Health::Waiting(why),
        }
    }

    fn judge(&self, live: &Object) -> Health {
        self.judge_given(live, health::of(live))
    }

    /// `health` counts unless a condition is awaited in its place.
    pub(super) fn judge_given(&self, live: &Object, health: Health) -> Health {
        let verdict = self.condition.as_ref().map_or(health, |condition| health::by_condition(live, condition));
        let missing: Vec<_> = self
            .fields
            .iter()
            .filter(|(_, path)| path.read(live).is_none())
            .map(|(name, _)| format!("fields[{name:?}]"))
            .collect();
        match verdict {
            Health::Ready if !missing.is_empty() => {
                Health::Waiting(format!("it is ready, but has nothing for {}", missing.join(", ")))
            }
            verdict => verdict,
        }
    }

    fn reading(&self, live: &Object) -> Reading {
        Reading {
            values: self.fields.iter().filter_map(|(name, path)| Some((name.clone(), path.read(live)?))).collect(),
            binary: self.fields.iter().filter(|(_, path)| path.is_binary(live)).map(|(name, _)| name.clone()).collect(),
        }
    }
}
