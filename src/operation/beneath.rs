//! Why an object is not ready, beneath its own condition: its pods, its source, its controller and what it deploys.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    cluster::{
        Address, Cluster, Error, Query, Resource,
        resource::{CRDS, DEPLOYMENTS, EVENTS, PODS},
    },
    flux::{self, names},
    manifest::{
        Object, array,
        health::{self, Health},
        kinds::{self, Crd},
        text,
    },
};

const MOST_PER_OBJECT: usize = 3;
const WORKLOADS: [(&str, &str); 4] =
    [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("batch/v1", "Job")];

pub(super) async fn causes(cluster: &Cluster, address: &Address) -> Result<Vec<String>, Error> {
    // A kind that is not served has no plural yet.
    let live = if address.resource.plural.is_empty() { None } else { cluster.get(address).await? };
    let Some(live) = live else { return Ok(Vec::new()) };
    let (mut lines, mut involved) = (Vec::new(), Vec::new());
    // A Flux object's condition has its present fault, while its events may be of one that has been corrected.
    if !names::is_flux_group(&live.id().group) || live.condition("Ready").is_none() {
        involved.push(live.meta("uid").to_owned());
    }
    lines.extend(lack_of_pods(&live));
    for pod in unready_pods(cluster, &live).await?.iter().take(MOST_PER_OBJECT) {
        lines.extend(unready(pod));
        involved.push(pod.meta("uid").to_owned());
    }
    if live.is(kinds::CRD) && live.is_terminating() {
        let left = cluster.first_page(&Resource::of_crd(&live), Query::default()).await?;
        lines.extend(left.iter().take(MOST_PER_OBJECT).map(|it| format!("{}: {}", it.id(), deletion_blockers(it))));
    }
    // A deletion needs no source, so one that is missing or unready is not its cause.
    let needs_source = names::is_flux_group(&live.id().group) && !live.is_terminating();
    if let Some(source) = names::source_of(&live).filter(|_| needs_source) {
        let found = match cluster.locate(&source, live.namespace()).await? {
            Some(address) => cluster.get(&address).await?,
            None => None,
        };
        lines.extend(
            found
                .map_or(Some(format!("{} does not exist", source.id)), |source| unready(&source))
                .map(|it| format!("its source {it}")),
        );
    }
    if live["status"].as_object().is_none_or(serde_json::Map::is_empty)
        && !kinds::is_built_in(&live.id())
        && !live.is_terminating()
    {
        lines.push(why_no_status(cluster, address).await?.to_owned());
    }
    if names::is_flux_group(&live.id().group) {
        lines.extend(unless_forbidden(of_controller(cluster, &live).await)?);
    }
    if names::deploys_workloads(&live.id()) && live["spec"]["kubeConfig"].is_null() && !live.is_terminating() {
        lines.extend(unless_forbidden(of_workloads(cluster, &live).await)?);
    }
    lines.extend(warnings(cluster, live.namespace(), &involved).await?);
    Ok(lines)
}

/// To wait for a Flux object takes no rights on workloads, and their lack must not hide what else is known.
fn unless_forbidden(lines: Result<Vec<String>, Error>) -> Result<Vec<String>, Error> {
    match lines {
        Err(error) if error.is_forbidden() => {
            log::info!("not looking further for the cause: {error}");
            Ok(Vec::new())
        }
        lines => lines,
    }
}

/// Gives the Deployments of Flux's controllers, in all namespaces.
pub async fn controllers(cluster: &Cluster) -> Result<Vec<Object>, Error> {
    let mut found = cluster.list(&DEPLOYMENTS, Query::default().labelled(names::PART_OF_FLUX).whole_objects()).await?;
    found.retain(|deployment| flux::controller_of(deployment).is_some());
    Ok(found)
}

async fn of_controller(cluster: &Cluster, object: &Object) -> Result<Vec<String>, Error> {
    let Some(component) = names::reconciler_of(&object.id()) else { return Ok(Vec::new()) };
    let mut all = controllers(cluster).await?;
    all.retain(|deployment| flux::controller_of(deployment) == Some(component));
    if all.is_empty() {
        return Ok(vec![format!("its controller, {component}, is not installed")]);
    }
    let problem = |deployment: &Object| match deployment["spec"]["replicas"].as_u64() {
        Some(0) => Some(format!("{} has no replicas", deployment.id())),
        _ => unready(deployment),
    };
    Ok(all.iter().filter_map(problem).map(|it| format!("its controller {it}")).collect())
}

/// An inventory is written only once a run has ended, so what a run is waiting for is found by Flux's labels.
async fn of_workloads(cluster: &Cluster, deployer: &Object) -> Result<Vec<String>, Error> {
    let id = deployer.id();
    let selector = format!("{0}/name={1},{0}/namespace={2}", id.group, id.name, id.namespace);
    let mut workloads = Vec::new();
    for (api_version, kind) in WORKLOADS {
        let Some(resource) = cluster.discover(api_version, kind).await? else { continue };
        workloads.extend(cluster.list(&resource, Query::default().labelled(&selector).whole_objects()).await?);
    }
    let mut lines = Vec::new();
    for workload in workloads.iter().filter(|it| health::of(it) != Health::Ready).take(MOST_PER_OBJECT) {
        lines.extend(unready(workload));
        lines.extend(lack_of_pods(workload).map(|line| format!("  {line}")));
        let pods = unready_pods(cluster, workload).await?;
        lines.extend(pods.first().and_then(unready).map(|line| format!("  {line}")));
    }
    Ok(lines)
}

fn lack_of_pods(workload: &Object) -> Option<String> {
    workload.condition("ReplicaFailure").map(|it| format!("its pods cannot be made: {}", text(&it["message"])))
}

fn unready(object: &Object) -> Option<String> {
    match health::of(object) {
        Health::Ready => None,
        Health::Waiting(why) | Health::Failed(why) => Some(format!("{}: {why}", object.id())),
    }
}

async fn unready_pods(cluster: &Cluster, owner: &Object) -> Result<Vec<Object>, Error> {
    let Some(labels) = owner["spec"]["selector"]["matchLabels"].as_object().filter(|_| kinds::is_workload(&owner.id()))
    else {
        return Ok(Vec::new());
    };
    let selector = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(",");
    let mut pods = cluster.list(&PODS, Query::within(owner.namespace()).labelled(&selector).whole_objects()).await?;
    pods.retain(|pod| health::of(pod) != Health::Ready);
    pods.sort_by_key(Object::is_terminating);
    Ok(pods)
}

async fn why_no_status(cluster: &Cluster, address: &Address) -> Result<&'static str, Error> {
    let crd = cluster.get(&CRDS.named("", &address.resource.to_string())).await?;
    let version = crd.as_ref().and_then(|crd| Crd(crd).version(&address.reference().version));
    let schema = version.map(|version| &version["schema"]["openAPIV3Schema"]);
    Ok(
        if schema.is_some_and(|it| {
            it["properties"]["status"].is_null() && it["x-kubernetes-preserve-unknown-fields"] != true
        }) {
            "it has no status at all, and its CRD has no status schema, so the API server drops any that is written. Update the CRD, or await no condition."
        } else {
            "it has no status at all: its CRD allows one, but no controller has written it. Check that the controller runs and is set to write status."
        },
    )
}

/// The latest, each once.
async fn warnings(cluster: &Cluster, namespace: &str, uids: &[String]) -> Result<Vec<String>, Error> {
    let mut events = Vec::new();
    for uid in uids {
        let query = Query::within(namespace).with_fields(&format!("type=Warning,involvedObject.uid={uid}"));
        events.extend(cluster.list(&EVENTS, query.whole_objects()).await?);
    }
    events.sort_by_key(|event| event["lastTimestamp"].as_str().unwrap_or(event.meta("creationTimestamp")).to_owned());
    let mut seen = BTreeSet::new();
    let lines =
        events.iter().rev().map(|event| format!("event {}: {}", text(&event["reason"]), text(&event["message"])));
    Ok(lines.filter(|line| seen.insert(line.clone())).take(MOST_PER_OBJECT).collect())
}

/// Says why an object that should go is still there.
pub fn deletion_blockers(live: &Object) -> String {
    if !live.is_terminating() {
        return "it has not been deleted yet".into();
    }
    // A Namespace and a CRD report what is left inside them.
    let reports = |condition: &&Value| {
        condition["status"] == "True" && (live.is(kinds::NAMESPACE) || condition["type"] == "Terminating")
    };
    let conditions = array(&live["status"]["conditions"]).iter().filter(reports);
    let mut reasons: Vec<_> = conditions.map(|condition| text(&condition["message"]).to_owned()).collect();
    reasons.extend(live.finalizers().map(|finalizer| format!("the finalizer {finalizer} holds it")));
    if reasons.is_empty() { "it is still being deleted".into() } else { reasons.join("; ") }
}
