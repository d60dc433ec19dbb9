//! Before the first write of a teardown: one that is refused half way would leave Flux stopped and its finalizers on.

use std::{collections::BTreeSet, time::Duration};

use futures::{FutureExt, TryFutureExt, future::join_all};
use tokio::time::Instant;

use super::executor::{Executor, scope_of};
use crate::{
    cluster::{
        self, Address, Live, Resource, concurrently,
        resource::{DEPLOYMENTS, PODS, REPLICA_SETS, SUPPORT},
    },
    flux::names,
    installation::{marks, step::Rehearsal},
    manifest::{array, text},
    mask::masked_quotation,
    operation::{Error, Pace},
    words::bullets,
};

/// A policy may select by namespace, so the removal of finalizers is tried in this many for each kind.
const NAMESPACES_TRIED: usize = 20;
/// The API server goes on enforcing a deleted policy for a moment.
const POLICY_CACHE: Duration = Duration::from_secs(15);

impl Executor<'_> {
    /// Tries each kind of write in a dry run. `namespace` is the installation's.
    pub(super) async fn rehearse(self, plan: &Rehearsal, namespace: &str) -> Result<(), Error> {
        // A missing right fails the dry runs too, but the check of rights says better what to grant.
        let (rights, refusals) = futures::join!(self.check_rights(plan, namespace), self.refusals(plan));
        let mut refusals = rights.and(refusals)?;
        refusals.retain(|refusal| !is_by_one_of(&plan.policies, refusal));
        if refusals.is_empty() { Ok(()) } else { Err(blocked(&refusals)) }
    }

    /// On an error the cluster is as it was.
    pub(super) async fn lift_policies(self, plan: &Rehearsal) -> Result<(), Error> {
        let lifted = self.delete_policies(plan).await;
        if lifted.is_err() {
            concurrently(plan.policies.iter().map(|policy| self.put_back(policy))).await?;
        }
        lifted
    }

    /// The API server reports only the first refusal of a request, so one of ours may have hidden another's.
    async fn delete_policies(self, plan: &Rehearsal) -> Result<(), Error> {
        concurrently(plan.policies.iter().map(|policy| self.op.delete_and_wait(self.writer, policy))).await?;
        let (started, mut pace) = (Instant::now(), Pace::default());
        loop {
            let refusals = self.refusals(plan).await?;
            if refusals.is_empty() {
                return Ok(());
            }
            let are_ours = refusals.iter().all(|refusal| is_by_one_of(&plan.policies, refusal));
            if !are_ours || started.elapsed() > POLICY_CACHE {
                return Err(blocked(&refusals));
            }
            pace.pause().await;
        }
    }

    /// Gives the API server's refusals.
    async fn refusals(self, plan: &Rehearsal) -> Result<Vec<cluster::Error>, Error> {
        let (dry_run, suspension) = (self.op.cluster.dry_run(), marks::suspension());
        let standing = plan.deleted.iter().filter(|live| !live.is_terminating());
        let mut tries: Vec<_> = standing.map(|live| dry_run.delete(live).map_ok(drop).boxed()).collect();
        tries.extend(plan.suspended.iter().map(|live| dry_run.patch_seen(live, &suspension).boxed()));
        tries.extend(plan.finalizers.of_crds.iter().map(|crd| self.rehearse_release(crd, plan).boxed()));
        let mut refusals = Vec::new();
        for error in join_all(tries).await.into_iter().filter_map(Result::err) {
            if !error.is_answer() {
                return Err(error.into());
            }
            refusals.push(error);
        }
        Ok(refusals)
    }

    async fn rehearse_release(self, crd: &Live, plan: &Rehearsal) -> Result<(), cluster::Error> {
        let (cluster, resource) = (&self.op.cluster, &Resource::of_crd(crd));
        let scope = scope_of(&plan.finalizers);
        let mut sample = match cluster.first_page(resource, scope).await {
            Err(error) if error.is_not_served() && crd.is_terminating() => return Ok(()),
            page => page?,
        };
        let mut namespaces: BTreeSet<_> = plan.finalizers.never_in.iter().cloned().collect();
        sample
            .retain(|it| it.finalizers().any(names::is_flux_finalizer) && namespaces.insert(it.namespace().to_owned()));
        sample.truncate(NAMESPACES_TRIED);
        let dry_run = cluster.dry_run();
        concurrently(sample.iter().map(|it| dry_run.remove_finalizers(resource, it, names::is_flux_finalizer)))
            .await
            .map(drop)
    }

    /// A dry run needs an object, and more may appear while a teardown runs. So the rights are asked about too.
    async fn check_rights(self, plan: &Rehearsal, namespace: &str) -> Result<(), Error> {
        let cluster = &self.op.cluster;
        if cluster.may("*", &Resource::ANY.named("", "")).await? {
            return Ok(());
        }
        let mut needed: Vec<(&str, Address)> = Vec::new();
        for resource in [&DEPLOYMENTS, &REPLICA_SETS, &PODS].into_iter().chain(SUPPORT) {
            needed.push(("delete", resource.named(namespace, "")));
        }
        for crd in &plan.finalizers.of_crds {
            needed.extend(["list", "get", "patch"].map(|verb| (verb, Resource::of_crd(crd).named("", ""))));
        }
        needed.extend(plan.named.iter().map(|address| ("delete", address.clone())));
        let allowed = concurrently(needed.iter().map(|(verb, address)| cluster.may(verb, address))).await?;
        let mut missing = BTreeSet::new();
        for ((verb, address), _) in needed.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed) {
            let scope = if address.namespace.is_empty() { "the whole cluster" } else { &address.namespace };
            missing.insert(format!("{verb} {} in {scope}", address.resource));
        }
        if missing.is_empty() {
            return Ok(());
        }
        let detail = format!(
            "The provider's identity may not:\n{}\n\nNothing was deleted. Grant these rights, and run again.",
            bullets(missing)
        );
        Err(Error::refusal("Permission denied", detail))
    }

    async fn put_back(self, policy: &Live) -> Result<(), Error> {
        let mut object = policy.object.clone();
        object.drop_server_fields();
        // A conflict means that it was never deleted.
        Ok(self
            .writer
            .apply_over(&policy.address(), &object, None)
            .await
            .map(drop)
            .or_else(cluster::ignore_conflict)?)
    }
}

/// A refusal has no field that says who made it, but each kind of policy and webhook gives its name in the message.
fn is_by_one_of(policies: &[Live], refusal: &cluster::Error) -> bool {
    let cluster::Error::Refused { message, .. } = refusal else { return false };
    let words: BTreeSet<_> = message.split(|it: char| it.is_whitespace() || "'\"[]:".contains(it)).collect();
    policies.iter().any(|policy| {
        let webhooks = array(&policy["webhooks"]).iter().map(|webhook| text(&webhook["name"]));
        // The message has been masked, and a part of the name may be a secret too, as a user name.
        webhooks.chain([policy.name()]).any(|name| words.contains(masked_quotation(name).as_str()))
    })
}

fn blocked(refusals: &[cluster::Error]) -> Error {
    let detail = format!(
        "A dry run of the removal met this:\n{}\n\nNothing was deleted. Lift the policy, repair or delete the webhook, \
         or grant the right, and run again.",
        bullets(refusals.iter().map(cluster::Error::without_remedy))
    );
    Error::refusal("The removal would be blocked", detail)
}
