//! Why an object is not ready: the cause beneath its own condition, and the next step to take.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::network;
use crate::{
    cluster::{
        Address, Cluster, Error, Query, Resource,
        resource::{CRDS, EVENTS, PODS},
    },
    flux::names,
    manifest::{
        Object, array,
        health::{self, Health},
        kinds::{self, Crd},
        text,
    },
    words::{LONGEST_LIST, bullets},
};

/// The operation's own time is already up.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_PER_OBJECT: usize = 3;

/// Words of a cause, and what to do about it.
const REMEDIES: [(&[&str], &str); 10] = [
    (
        &["and not at"],
        "Check that the awaited revision has been pushed to where Flux looks, and that it is a hash, a digest or a chart's \
         version, since a name such as HEAD or main never matches. Flux reports only the revision that it is at, so if \
         its branch has moved past the awaited commit, await the new one.",
    ),
    (
        &["ImagePull", "InvalidImageName"],
        "Check the image's name and its pull secret, and that the nodes can reach its registry. For Flux's own controllers \
         those are `registry` and `image_pull_secret`.",
    ),
    (&["Unschedulable"], "Give the cluster a node that fits, or set `toleration_keys` or a node selector that does."),
    (
        &["CrashLoopBackOff"],
        "Read the container's last log with `kubectl logs --previous`; if it was OOMKilled, raise its memory.",
    ),
    (&["exceeded quota", "failed quota"], "Raise the ResourceQuota, or ask for less."),
    (
        &["admission", "violates PodSecurity"],
        "Change the pod with `patches` so that the policy admits it, or exempt the namespace.",
    ),
    (
        &["authentication", "authorization failed", "unable to authenticate", "knownhosts"],
        "Check the sync's credentials and host keys, and that they may read the source.",
    ),
    (&["path not found"], "Check `sync.path`: the source has no such folder at that ref."),
    (&["couldn't find remote ref"], "Check the sync's branch or tag: the source has no such ref."),
    (&["finalizer"], "Find out why the finalizer's owner is not removing it."),
];

pub(super) async fn explain(cluster: &Cluster, overview: &str, pending: &[(Address, String)]) -> String {
    let entries = pending.iter().enumerate().map(|(index, (address, why))| async move {
        let mut lines = vec![format!("{address}: {why}")];
        if index < LONGEST_LIST {
            match tokio::time::timeout(PATIENCE, causes(cluster, address)).await {
                Ok(Ok(causes)) => lines.extend(causes),
                Ok(Err(error)) => {
                    lines.push(format!("(no more is known: {})", error.to_string().lines().next().unwrap_or_default()))
                }
                Err(_) => lines.push("(no more is known: the cluster did not answer)".into()),
            }
        }
        lines.join("\n      ")
    });
    let list = overview.to_owned() + &bullets(futures::future::join_all(entries.collect::<Vec<_>>()).await);
    let mut lack_of_network = None;
    if pending.iter().any(|(address, _)| kinds::is_workload(&address.id())) {
        lack_of_network = tokio::time::timeout(PATIENCE, network::advice(cluster, &list)).await.unwrap_or_default();
    }
    // With no network every ordinary pod is unschedulable, and the usual remedy for that would mislead.
    let is_cause = |word: &&str| list.contains(word) && (lack_of_network.is_none() || *word != "Unschedulable");
    let remedies = REMEDIES.iter().filter(|(words, _)| words.iter().any(is_cause)).map(|(_, remedy)| *remedy);
    [list.as_str()].into_iter().chain(remedies).chain(lack_of_network.as_deref()).collect::<Vec<_>>().join("\n\n")
}

async fn causes(cluster: &Cluster, address: &Address) -> Result<Vec<String>, Error> {
    // A kind that is not served has no plural yet.
    let live = if address.resource.plural.is_empty() { None } else { cluster.get(address).await? };
    let Some(live) = live else { return Ok(Vec::new()) };
    let (mut lines, mut involved) = (Vec::new(), Vec::new());
    // A Flux object's condition has its present fault, while its events may be of one that has been corrected.
    if !names::is_flux_group(&live.id().group) || live.condition("Ready").is_none() {
        involved.push(live.meta("uid").to_owned());
    }
    if let Some(failure) = live.condition("ReplicaFailure") {
        lines.push(format!("its pods cannot be made: {}", text(&failure["message"])));
    }
    for pod in unready_pods(cluster, &live).await?.iter().take(MOST_PER_OBJECT) {
        lines.extend(unready(pod));
        involved.push(pod.meta("uid").to_owned());
    }
    if live.is(kinds::CRD) && live.is_terminating() {
        let left = cluster.first_page(&Resource::of_crd(&live), Query::default()).await?;
        lines.extend(left.iter().take(MOST_PER_OBJECT).map(|it| format!("{}: {}", it.id(), deletion_blockers(it))));
    }
    if let Some(source) = names::source_of(&live).filter(|_| names::is_flux_group(&live.id().group)) {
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
    lines.extend(warnings(cluster, live.namespace(), &involved).await?);
    Ok(lines)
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
