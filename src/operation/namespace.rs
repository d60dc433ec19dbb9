//! Making a namespace that is missing. It is never tracked or deleted afterwards.

use super::{Error, Operation};
use crate::{
    cluster::{Writer, ignore_conflict, resource::NAMESPACES},
    flux::names::NEVER_PRUNE,
    manifest::Object,
};

/// Whether a Kustomization that comes to own a namespace may delete it.
#[derive(Clone, Copy, PartialEq)]
pub enum Pruning {
    Allowed,
    /// This is for the namespace that Flux runs in, which would hang if Flux deleted it.
    Disabled,
}

impl Operation {
    pub async fn ensure_namespace(&self, writer: Writer<'_>, name: &str, pruning: Pruning) -> Result<(), Error> {
        let address = NAMESPACES.named("", name);
        if self.cluster.get_metadata(&address).await?.is_some() {
            return Ok(());
        }
        let mut namespace = Object::new("v1", "Namespace", "", name);
        if pruning == Pruning::Disabled {
            namespace.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
        }
        Ok(writer.create(&address, &namespace).await.map(drop).or_else(ignore_conflict)?)
    }
}
