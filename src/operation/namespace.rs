//! Making a namespace that is missing. It is never tracked or deleted afterwards.

use super::{Error, Operation};
use crate::{
    cluster::{Writer, ignore_conflict, resource::NAMESPACES},
    manifest::Object,
};

impl Operation {
    pub async fn ensure_namespace(&self, writer: Writer<'_>, namespace: &Object) -> Result<(), Error> {
        let address = NAMESPACES.of(namespace);
        if self.cluster.get_metadata(&address).await?.is_some() {
            return Ok(());
        }
        Ok(writer.create(&address, namespace).await.map(drop).or_else(ignore_conflict)?)
    }
}
