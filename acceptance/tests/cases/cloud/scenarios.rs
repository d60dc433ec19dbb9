//! Written layouts. Each runs under the stand-ins for Flux, and opt-in under the real controllers.

use std::time::Duration;

use acceptance::{
    cloud::parts::{self, NETWORK},
    eventually,
    fixtures::{deployment, namespace, policy},
    throughout,
};
use serde_json::json;

use super::{DRAIN, Site, TIME_TO_RELEASE, operators};
use crate::{Generated, needs};

const DATABASE: &str = "Database/default/orders";
const DISK: &str = "PersistentVolume/data-store-0";
const FRONT: &str = "Service/default/front";
const CONTROLLER: &str = "Deployment/flux-system/kustomize-controller";
const NEVER: Duration = Duration::MAX;

macro_rules! scenarios {
    ($($scenario:ident),+ $(,)?) => { [$((stringify!($scenario), $scenario as fn(Site))),+] };
}

pub fn cases() -> Vec<Generated> {
    let mut cases = Vec::new();
    for (name, scenario) in scenarios![
        operators_outlive_their_objects_with_no_depends_on,
        what_an_object_owns_is_waited_for,
        a_crd_stays_until_all_that_its_objects_owned_has_gone,
        a_disk_that_stays_is_named_and_keeps_its_driver,
        a_disk_goes_with_delete_claims,
        a_claim_goes_before_the_driver_that_came_with_its_namespace,
        an_apply_brings_back_what_a_stopped_drain_took_from_a_chart,
        a_refused_deletion_is_sent_again,
        nodes_and_the_network_go_after_flux,
        nodes_that_run_their_own_operator_stay,
        a_load_balancer_that_appears_fails_the_drain_before_the_uninstall,
    ] {
        let name = format!("cloud::scenarios::{name}");
        let real = format!("{name}_with_real_controllers");
        cases.push(Generated::new(name, &[], move || scenario(Site::start(false))));
        cases.push(Generated::new(real, &[needs::controllers], move || scenario(Site::start(true))));
    }
    cases
}

fn operators_outlive_their_objects_with_no_depends_on(site: Site) {
    let mut shop = vec![namespace("shop"), parts::load_balancer("shop", "front"), parts::stateful_set("shop", "store")];
    shop.extend(parts::database("shop", "orders"));
    let folders = [("infra", operators(&["balancer", "disks", "databases"])), ("shop", shop)];
    site.deploy(&folders, false, "", &["Database/shop/orders", DISK, "Service/shop/front"]);
    site.drain(&[])
        .never_says(&["may cost money"])
        .says(&["1. Database/shop/orders 2. Kustomization/flux-system/shop 3. Kustomization/flux-system/infra"]);
    assert!(!site.gitops.cluster.api.has("Namespace/shop") && !site.gitops.cluster.api.has("Namespace/operators"));
}

fn what_an_object_owns_is_waited_for(site: Site) {
    let edge = vec![parts::custom("Gateway/default/front", json!({}))];
    site.deploy(&[("infra", operators(&["balancer", "gateways"])), ("edge", edge)], true, "", &[FRONT]);
    site.drain(&[]);
}

/// The garbage collector takes up to 30 seconds to learn of a new kind, so it lags behind this drain.
fn a_crd_stays_until_all_that_its_objects_owned_has_gone(site: Site) {
    let (package, operator) = ("Package/queues", "Deployment/operators/queues");
    // If the Namespace went with the CRD, the drain would wait for that reason.
    site.gitops.cluster.api.apply(&namespace(parts::OPERATORS));
    let infra =
        [parts::crds("packages"), parts::operator("packages"), vec![parts::custom(package, json!({}))]].concat();
    site.deploy(&[("infra", infra)], false, "timeouts = { delete = \"2m\" }", &[package]);
    assert!(site.gitops.keeps(operator));
    site.drain(&[]);
    assert!(!site.gitops.cluster.api.has(operator) && !site.gitops.cluster.api.has("ClusterRole/queues"));
}

fn deploy_a_store(site: &Site, more: &str) {
    let store = vec![parts::stateful_set("default", "store")];
    site.deploy(&[("infra", operators(&["disks", "balancer"])), ("store", store)], true, more, &[DISK]);
}

fn a_disk_that_stays_is_named_and_keeps_its_driver(site: Site) {
    let (api, workspace) = (&site.gitops.cluster.api, &site.gitops.workspace);
    let named = format!("{DISK}: the volume vol-data-store-0, of the claim default/data-store-0");
    deploy_a_store(&site, "drain = { fail_on_leftovers = true }");
    let versions = || api.metas(&["StatefulSet/default/store", "Secret/operators/disks"], "resourceVersion");
    let before = versions();
    workspace.try_destroy().fails(&["would leave load balancers or volumes", &named, "Nothing was deleted"]);
    assert_eq!(versions(), before);

    site.gitops.configure(DRAIN).try_destroy().fails(&["drain.fail_on_leftovers is unset in the configuration"]);
    workspace.apply();
    site.drain(&[DISK]).says(&[&named, &format!("Deployment/operators/disks: {DISK} stays, and may need it")]);
    assert!(!api.has("StatefulSet/default/store") && !api.has("Deployment/operators/balancer"));
    assert_eq!(api.meta("Secret/operators/disks", "resourceVersion"), before["Secret/operators/disks"]);
}

fn a_disk_goes_with_delete_claims(site: Site) {
    deploy_a_store(&site, "drain = { delete_claims = true, fail_on_leftovers = true }");
    site.drain(&[]).says(&["- PersistentVolumeClaim/default/data-store-0"]);
    assert!(!site.gitops.cluster.api.has("Deployment/operators/disks"));
}

fn a_claim_goes_before_the_driver_that_came_with_its_namespace(site: Site) {
    let infra = [operators(&["disks"]), vec![namespace("shop")]].concat();
    site.deploy(&[("infra", infra), ("store", vec![parts::stateful_set("shop", "store")])], true, "", &[DISK]);
    site.drain(&[]);
}

/// Helm cannot install a CRD and an object of it from one chart's templates.
fn deploy_a_database_with_its_operator(site: &Site, more: &str) {
    [namespace(parts::OPERATORS)]
        .iter()
        .chain(&parts::crds("databases"))
        .for_each(|it| drop(site.gitops.cluster.api.apply(it)));
    let chart = [parts::operator("databases"), parts::database("default", "orders").into()].concat();
    site.deploy(&[("orders-chart", chart)], false, more, &[DATABASE]);
}

fn an_apply_brings_back_what_a_stopped_drain_took_from_a_chart(site: Site) {
    let (api, workspace) = (&site.gitops.cluster.api, &site.gitops.workspace);
    deploy_a_database_with_its_operator(&site, "timeouts = { delete = \"30s\" }");
    let uid = api.meta(DATABASE, "uid");
    site.cloud.release_after(NEVER);
    workspace.try_destroy().fails(&[&format!(
        "{DATABASE}: the finalizer cloud.example/release holds it; Deployment/operators/databases has to act"
    )]);
    assert!(site.gitops.keeps("Deployment/operators/databases") && site.gitops.keeps(CONTROLLER));

    let running = site.gitops.configure(DRAIN).start(&["apply", "-auto-approve"]);
    eventually("the release is resumed", || api.object("HelmRelease/flux-system/orders")["spec"]["suspend"].is_null());
    site.cloud.release_after(TIME_TO_RELEASE);
    running.finish().succeeds();
    eventually("the database is back", || api.get(DATABASE).is_some_and(|it| it["metadata"]["uid"] != *uid));
    workspace.assert_settled();
    site.settle();
    site.drain(&[]);
}

fn a_refused_deletion_is_sent_again(site: Site) {
    let (cluster, refusing) = (&site.gitops.cluster, policy("in-use", "DELETE", "databases", "true", "'it is in use'"));
    deploy_a_database_with_its_operator(&site, "");
    cluster.enforce(&refusing, DATABASE);
    let mut running = site.gitops.workspace.start(&["destroy", "-auto-approve"]);
    eventually("the drain has begun", || {
        cluster.api.object("HelmRelease/flux-system/orders")["spec"]["suspend"] == true
    });
    throughout(5, "the drain waits", || running.is_running() && site.gitops.keeps("Deployment/operators/databases"));
    refusing.iter().for_each(|part| cluster.api.delete(&acceptance::key_of(part)));
    site.cloud.judge(&running.finish().succeeds(), |_| false);
}

fn nodes_and_the_network_go_after_flux(site: Site) {
    let api = &site.gitops.cluster.api;
    let mut web = deployment("default", "web");
    parts::pin(&mut web, "pool");
    let mut infra = operators(&["nodes", "balancer"]);
    infra.extend([parts::custom("NodePool/pool", json!({})), parts::load_balancer("default", "front"), web]);
    site.deploy(&[("infra", infra), ("network-chart", vec![parts::network()])], false, "", &["NodeClaim/pool", FRONT]);

    // A destroy that is killed among the nodes leaves no deployer that leads to them.
    let running = site.gitops.workspace.start(&["destroy", "-auto-approve", "-lock=false"]);
    eventually("the load balancer has gone", || !api.has(FRONT));
    site.cloud.release_after(NEVER);
    eventually("the pool has gone", || !api.has("NodePool/pool"));
    assert!(!api.has(CONTROLLER) && !api.has("Deployment/default/web") && api.has(NETWORK));
    drop(running);
    site.gitops.cluster.shorten_leases();
    site.cloud.release_after(TIME_TO_RELEASE);
    let outcome = site.drain(&[]);
    assert!(!api.has(NETWORK) && !api.has("Namespace/operators"), "{}", outcome.text);
}

fn nodes_that_run_their_own_operator_stay(site: Site) {
    let mut infra = operators(&["nodes", "balancer"]);
    infra.iter_mut().filter(|it| it["kind"] == "Deployment").for_each(|it| parts::pin(it, "pool"));
    infra.extend([parts::custom("NodePool/pool", json!({})), parts::load_balancer("default", "front")]);
    site.deploy(&[("infra", infra)], false, "", &["NodeClaim/pool", FRONT]);
    site.drain(&["NodeClaim/pool"]).says(&[
        "No order is safe for these",
        "NodePool/pool: it cannot go without Deployment/operators/nodes, which cannot work without it",
    ]);
}

fn a_load_balancer_that_appears_fails_the_drain_before_the_uninstall(site: Site) {
    let api = &site.gitops.cluster.api;
    let folders = [("infra", operators(&["balancer"])), ("edge", vec![parts::load_balancer("default", "front")])];
    site.deploy(&folders, false, "drain = { fail_on_leftovers = true }", &[FRONT]);
    site.cloud.release_after(NEVER);
    let running = site.gitops.workspace.start(&["destroy", "-auto-approve"]);
    eventually("the drain has begun", || !site.gitops.keeps(FRONT));
    api.apply(&parts::load_balancer("default", "late"));
    eventually("it has an address", || {
        api.object("Service/default/late")["status"]["loadBalancer"]["ingress"].is_array()
    });
    site.cloud.release_after(TIME_TO_RELEASE);
    running.finish().fails(&["Service/default/late: a load balancer at late.lb.example", "Flux is still installed"]);
    assert!(site.gitops.keeps(CONTROLLER) && site.gitops.keeps("Deployment/operators/balancer"));

    api.delete("Service/default/late");
    eventually("it is released", || !api.has("Service/default/late"));
    site.drain(&[]);
}
