//! `on_destroy = "drain"`: the running controllers remove what they deployed, before they are uninstalled.

use serde_json::json;

use super::{Record, adopt, record::Draining, survey};
use crate::{
    cluster::{Query, Resource, concurrently, resource::DEPLOYMENTS},
    flux::{deployed, names},
    manifest::{Object, Reference, Role, kinds},
    operation::{Error, Operation, holding},
    words::bullets,
};

/// On a parent that a drain has suspended, so that a second run tells it from one that its user did. A stored format.
const SUSPENDED: &str = "terraform-provider-flux/suspended-for-drain";

pub(super) async fn drain(op: &Operation, record: &mut Record) -> Result<(), Error> {
    let namespace = record.namespace.clone();
    let controllers = survey::controllers(&op.cluster, &namespace).await?;
    // What is elsewhere may be another installation's.
    let scope = if survey::neighbours(&op.cluster, &namespace).await?.is_empty() { "" } else { &namespace };
    loop {
        confirm_gone(op, record).await?;
        let all = deployers(op, scope).await?;
        let (going, kept): (Vec<_>, Vec<_>) =
            all.iter().map(|(_, it)| it.clone()).partition(|it| may_go(it, &controllers, record));
        if going.is_empty() {
            if !kept.is_empty() {
                op.warn(
                    "Some objects were not drained",
                    format!(
                        "{}\n\nEach is suspended, is protected from pruning, or installs Flux. What it deployed stays.",
                        bullets(kept.iter().map(Object::id))
                    ),
                );
            }
            return Ok(());
        }
        check_controllers(op, &going, &controllers).await?;
        let is_parent = |object: &Object| {
            going.iter().any(|child| child.id() != object.id() && deployed::parents(child).any(|it| it == object.id()))
        };
        let suspend = json!({ "metadata": { "annotations": { SUSPENDED: "true" } }, "spec": { "suspend": true } });
        let parents =
            all.iter().filter(|(_, it)| is_parent(it) && it["spec"]["suspend"] != true && !it.is_terminating());
        let parents: Vec<_> = parents.map(|(resource, it)| resource.of(it)).collect();
        concurrently(parents.iter().map(|address| op.cluster.patch(address, &suspend))).await?;
        if !parents.is_empty() {
            continue;
        }
        op.phase("draining what Flux deployed");
        let wave = deployed::next_to_remove(&going);
        let wave: Vec<_> = all.iter().filter(|(_, it)| wave.iter().any(|chosen| chosen.id() == it.id())).collect();
        for (_, deployer) in wave.iter().filter(|(_, it)| deployed::prunes_on_deletion(it)) {
            let inventory = deployed::inventory(deployer);
            protect_flux(op, &namespace, &inventory, &controllers).await?;
            record.draining.push(Draining { deployer: deployer.id(), inventory });
        }
        concurrently(wave.iter().map(|(resource, deployer)| remove(op, resource, deployer))).await?;
    }
}

async fn deployers(op: &Operation, namespace: &str) -> Result<Vec<(Resource, Object)>, Error> {
    let mut all = Vec::new();
    for (api_version, kind) in
        [("kustomize.toolkit.fluxcd.io/v1", "Kustomization"), ("helm.toolkit.fluxcd.io/v2", "HelmRelease")]
    {
        if let Some(address) = op.cluster.locate(&Reference::new(api_version, kind, "", ""), "").await? {
            let found = op.cluster.list(&address.resource, Query::within(namespace).whole_objects()).await?;
            all.extend(found.into_iter().map(|object| (address.resource.clone(), object)));
        }
    }
    Ok(all)
}

fn may_go(deployer: &Object, controllers: &[Object], record: &Record) -> bool {
    // Our own root carries the switches only so that Flux does not prune it.
    let is_root = record.entry(&deployer.id()).is_some_and(|entry| entry.role == Role::Sync);
    let installs_flux = deployer.is(names::HELM_RELEASE)
        && controllers.iter().flat_map(deployed::parents).any(|it| it == deployer.id());
    let is_suspended = deployer["spec"]["suspend"] == true && deployer.annotation(SUSPENDED).is_none();
    (is_root || !deployed::is_protected(deployer)) && !installs_flux && !is_suspended
}

async fn check_controllers(op: &Operation, going: &[Object], controllers: &[Object]) -> Result<(), Error> {
    let running = survey::whole(&op.cluster, &DEPLOYMENTS, controllers).await?;
    for (kind, component) in [(names::KUSTOMIZATION, names::KUSTOMIZE), (names::HELM_RELEASE, names::HELM)] {
        let runs = running.iter().any(|it| names::component_of(it) == Some(component) && it["spec"]["replicas"] != 0);
        if !runs && going.iter().any(|deployer| deployer.is(kind)) {
            let detail = "Only it can remove what it deployed. Apply to bring it back; or apply on_destroy = \"uninstall\", which leaves the workloads.";
            return Err(Error::refusal(format!("Cannot drain without {component}"), detail));
        }
    }
    Ok(())
}

async fn protect_flux(
    op: &Operation,
    namespace: &str,
    inventory: &[Reference],
    controllers: &[Object],
) -> Result<(), Error> {
    let is_vital = |it: &Reference| {
        (it.id.is(kinds::NAMESPACE) && it.id.name == namespace)
            || names::is_flux_crd(&it.id)
            || controllers.iter().any(|own| own.id() == it.id)
    };
    if inventory.iter().any(is_vital) {
        adopt::protect_installation(op, namespace).await?;
    }
    Ok(())
}

async fn remove(op: &Operation, resource: &Resource, deployer: &Object) -> Result<(), Error> {
    let address = resource.of(deployer);
    if deployer.annotation(SUSPENDED).is_some() {
        // Flux prunes only for a resumed object, which would at once apply its children again, but for a dependency
        // that can never be met. Deletion ignores dependencies.
        op.cluster
            .patch(&address, &json!({ "spec": { "suspend": false, "dependsOn": [{ "name": "being-drained" }] } }))
            .await?;
    }
    op.delete_and_wait(&address, deployer).await
}

/// Flux lets go of a deployer once it has asked for the deletions, long before a load balancer or a volume is gone.
async fn confirm_gone(op: &Operation, record: &mut Record) -> Result<(), Error> {
    op.phase("waiting for drained objects to go");
    let confirm = |deployer, reference| async move {
        let Some((address, live)) = survey::find(&op.cluster, reference, "").await? else { return Ok::<_, Error>(()) };
        if live.is_terminating() || deployed::is_pruned_with(&live, deployer) {
            op.waiting_for(&address, holding(&live));
            op.wait_until_gone(&address, &live).await?;
        }
        Ok(())
    };
    // One whose deletion was never sent is met again in the next wave.
    let mut checks = Vec::new();
    for Draining { deployer, inventory } in &record.draining {
        let reference = Reference { id: deployer.clone(), version: "v1".into() };
        if survey::find(&op.cluster, &reference, "").await?.is_none() {
            checks.extend(inventory.iter().map(|reference| confirm(deployer, reference)));
        }
    }
    concurrently(checks).await?;
    record.draining.clear();
    Ok(())
}
