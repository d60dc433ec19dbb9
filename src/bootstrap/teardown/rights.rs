//! Before the first deletion: a teardown that is refused half way would leave Flux stopped and its finalizers on.

use super::{Teardown, survey::SUPPORT};
use crate::{
    cluster::{
        Address, Resource, concurrently,
        resource::{CRDS, DEPLOYMENTS, PODS, REPLICA_SETS},
    },
    manifest::Role,
    operation::Error,
    words::bullets,
};

impl Teardown<'_> {
    pub(super) async fn check_rights(&self) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        if cluster.may("*", &resource("*", "*").named("", "")).await? {
            return Ok(());
        }
        self.op.phase("checking the rights that the removal needs");
        let needed = self.needed_rights().await?;
        let allowed = concurrently(needed.iter().map(|(verb, address)| cluster.may(verb, address))).await?;
        let missing =
            bullets(needed.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed).map(|((verb, address), _)| {
                let scope = if address.namespace.is_empty() { "the whole cluster" } else { &address.namespace };
                format!("{verb} {} in {scope}", address.resource)
            }));
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::refusal(
            "Permission denied",
            format!(
                "The provider's identity may not:\n{missing}\n\nNothing was deleted. Grant these rights, and run again."
            ),
        ))
    }

    async fn needed_rights(&self) -> Result<Vec<(&'static str, Address)>, Error> {
        let mut needed = vec![("list", DEPLOYMENTS.named("", "")), ("list", PODS.named("", ""))];
        for resource in [&DEPLOYMENTS, &REPLICA_SETS, &PODS].into_iter().chain(SUPPORT) {
            needed.extend(["list", "delete"].map(|verb| (verb, resource.named(&self.record.namespace, ""))));
        }
        for crd in self.find_crds().await? {
            let (plural, group) = crd.name().split_once('.').unwrap_or_default();
            needed.extend(["list", "get", "patch"].map(|verb| (verb, resource(group, plural).named("", ""))));
            needed.extend((!self.keep_crds).then(|| ("delete", CRDS.of(&crd))));
        }
        for entry in self.entries.iter().filter(|entry| entry.role != Role::Flux) {
            needed.extend(
                self.op
                    .cluster
                    .locate(&entry.reference, &self.record.namespace)
                    .await?
                    .map(|address| ("delete", address)),
            );
        }
        Ok(needed)
    }
}

/// Rights do not depend on the version.
fn resource(group: &str, plural: &str) -> Resource {
    Resource {
        api_version: format!("{group}/*").into(),
        kind: "".into(),
        plural: plural.to_owned().into(),
        is_namespaced: true,
    }
}
