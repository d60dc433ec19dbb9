//! Making and labelling Namespaces, and keeping Flux from deleting its own.

use serde_json::json;

use super::Executor;
use crate::{
    cluster::{
        Live, concurrently, ignore_conflict,
        resource::{ADMISSION_BINDINGS, ADMISSION_POLICIES, NAMESPACES},
    },
    flux::{deployed, guard, names::NEVER_PRUNE},
    installation::{
        plan::{self, Namespaces, Protection},
        record::Guard,
    },
    manifest::Object,
    operation::Error,
};

impl Executor<'_> {
    pub(super) async fn prepare_namespaces(self, steps: &Namespaces) -> Result<(), Error> {
        let create = |it| async move { self.writer.create(&NAMESPACES.of(it), it).await.or_else(ignore_conflict) };
        concurrently(steps.missing.iter().map(create)).await?;
        concurrently(steps.relabelled.iter().map(|(live, patch)| self.writer.patch_seen(live, patch))).await?;
        Ok(())
    }

    /// Where the cluster will not have the policy, the Namespace is annotated, whoever has made it.
    pub(super) async fn guard_namespace(self, name: &str, policy: &[Object]) -> Result<Guard, Error> {
        let addresses = [&ADMISSION_POLICIES, &ADMISSION_BINDINGS].map(|it| it.named("", &guard::policy_name(name)));
        match concurrently(addresses.iter().zip(policy).map(|(address, it)| self.writer.apply(address, it))).await {
            Ok(_) => return Ok(Guard::Policy),
            Err(error) if error.is_final_refusal() => {
                log::info!("annotating the Namespace, since no admission policy can guard it: {error}");
            }
            Err(error) => return Err(error.into()),
        }
        if let Some(live) = self.namespace(name).await?.filter(|live| !deployed::has_switch(live, NEVER_PRUNE)) {
            self.protect(&Protection { live, switches: &[NEVER_PRUNE] }).await?;
        }
        Ok(Guard::Annotation)
    }

    /// The patch is added to those that the root has, since someone else may have set them.
    pub(super) async fn guard_by_root(self, root: &Live, namespace: &str) -> Result<(), Error> {
        let patch = |root: &Object| Some(json!({ "spec": { "patches": guard::patches_with_guard(root, namespace)? } }));
        Ok(self.writer.edit_whole(root, patch).await?)
    }

    /// Looks at the Namespace as it is now, and protects it if a Kustomization has come to own it.
    pub(super) async fn protect_namespace(self, name: &str) -> Result<(), Error> {
        match self.namespace(name).await?.as_ref().and_then(plan::of_namespace) {
            Some(protection) => self.protect(&protection).await,
            None => Ok(()),
        }
    }

    async fn namespace(self, name: &str) -> Result<Option<Live>, Error> {
        Ok(self.op.cluster.find(&NAMESPACES.named("", name).reference(), "").await?)
    }
}
