//! Storing every object of a CRD in its storage version, as `flux migrate` does, so that a new CRD may drop the others.

use futures::TryStreamExt;
use serde_json::json;

use super::executor::Executor;
use crate::{
    cluster::{CONCURRENCY, Query, Resource, resource::CRDS},
    manifest::{Object, array, kinds::Crd, text},
    operation::Error,
};

impl Executor<'_> {
    pub(super) async fn migrate(self, crd: &Object) -> Result<(), Error> {
        let (resource, version) = (&Resource::of_crd(crd), Crd(crd).storage_version());
        log::info!("storing every {} as {version}", resource.kind);
        // A field manager that is recorded under a version which is gone fails every later apply.
        let rewrite = |object: &Object| {
            let mut managers = array(&object["metadata"]["managedFields"]).to_vec();
            for manager in managers.iter_mut().filter(|it| it.is_object()) {
                manager["apiVersion"] = (*resource.api_version).into();
            }
            Some(if managers.is_empty() { json!({}) } else { json!({ "metadata": { "managedFields": managers } }) })
        };
        let objects = self.op.cluster.stream(resource, Query::default());
        objects
            .try_for_each_concurrent(
                CONCURRENCY,
                |object| async move { self.writer.edit(resource, &object, rewrite).await },
            )
            .await?;
        if array(&crd["status"]["storedVersions"]).iter().any(|stored| text(stored) != version) {
            self.writer.patch_status(&CRDS.of(crd), &json!({ "status": { "storedVersions": [version] } })).await?;
        }
        Ok(())
    }
}
