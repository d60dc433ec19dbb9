//! What a wait that has failed says: each object with the causes beneath it, and the next step to take.

use std::time::Duration;

use futures::future::{join, join_all};

use super::{beneath::causes, network};
use crate::{
    cluster::{Address, Cluster},
    manifest::kinds,
    words::{LONGEST_LIST, bullets},
};

/// The operation's own time is already up.
const PATIENCE: Duration = Duration::from_secs(10);

/// Words of a cause, and what to do about it.
const REMEDIES: [(&[&str], &str); 11] = [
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
    (&["has no replicas"], "Start that controller: set `paused = false`, or apply to undo the scaling."),
    (&["finalizer"], "Find out why the finalizer's owner is not removing it."),
];

pub(super) async fn explain(
    cluster: &Cluster,
    overview: &str,
    culprits: &[Address],
    pending: &[(Address, String)],
) -> String {
    let entries = pending.iter().enumerate().map(|(index, (address, why))| async move {
        let causes = if index < LONGEST_LIST { causes_in_time(cluster, address).await } else { Vec::new() };
        with_causes(format!("{address}: {why}"), causes)
    });
    let beneath = culprits.iter().take(LONGEST_LIST).map(|address| async move {
        let causes = causes_in_time(cluster, address).await;
        (!causes.is_empty()).then(|| with_causes(format!("\n\nBeneath {address}:"), causes))
    });
    let (entries, beneath) = join(join_all(entries.collect::<Vec<_>>()), join_all(beneath.collect::<Vec<_>>())).await;
    let list = overview.to_owned() + &bullets(entries) + &beneath.into_iter().flatten().collect::<String>();
    let mut lack_of_network = None;
    if pending.iter().any(|(address, _)| kinds::is_workload(&address.id())) {
        lack_of_network = tokio::time::timeout(PATIENCE, network::advice(cluster, &list)).await.unwrap_or_default();
    }
    // With no network every ordinary pod is unschedulable, and the usual remedy for that would mislead.
    let is_cause = |word: &&str| list.contains(word) && (lack_of_network.is_none() || *word != "Unschedulable");
    let remedies = REMEDIES.iter().filter(|(words, _)| words.iter().any(is_cause)).map(|(_, remedy)| *remedy);
    [list.as_str()].into_iter().chain(remedies).chain(lack_of_network.as_deref()).collect::<Vec<_>>().join("\n\n")
}

fn with_causes(title: String, causes: Vec<String>) -> String {
    [vec![title], causes].concat().join("\n      ")
}

async fn causes_in_time(cluster: &Cluster, address: &Address) -> Vec<String> {
    match tokio::time::timeout(PATIENCE, causes(cluster, address)).await {
        Ok(Ok(causes)) => causes,
        Ok(Err(error)) => vec![format!("(no more is known: {})", error.to_string().lines().next().unwrap_or_default())],
        Err(_) => vec!["(no more is known: the cluster did not answer)".into()],
    }
}
