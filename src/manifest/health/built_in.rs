//! Readiness of Kubernetes' own kinds.

use super::{
    Health::{self, Failed, Ready, Waiting},
    current, describe,
};
use crate::manifest::{Object, array, text};

pub(super) fn of(object: &Object) -> Option<Health> {
    let id = object.id();
    let verdict = match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") => replica_set(object),
        ("policy", "PodDisruptionBudget") => observed(object),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => need(object["status"]["phase"] == "Bound", "it is not bound to a volume"),
        ("", "Service") => need(
            object["spec"]["type"] != "LoadBalancer" || !text(&object["spec"]["clusterIP"]).is_empty(),
            "it has no cluster IP",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => crd(object),
        _ => return None,
    };
    Some(verdict.err().unwrap_or(Ready))
}

/// The first rule that does not hold is the verdict.
type Verdict = Result<(), Health>;

fn deployment(object: &Object) -> Verdict {
    observed(object)?;
    let progress = object.condition("Progressing");
    if let Some(progress) = progress.filter(|progress| progress["reason"] == "ProgressDeadlineExceeded") {
        return Err(Failed(describe(progress)));
    }
    pods(
        object,
        replicas(object),
        &[("updatedReplicas", "updated"), ("readyReplicas", "ready"), ("availableReplicas", "available")],
    )?;
    no_old_pods(object)?;
    let has_deadline = object["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|limit| limit < i32::MAX.into());
    let rolled_out = progress.is_some_and(|progress| progress["reason"] == "NewReplicaSetAvailable");
    need(rolled_out || !has_deadline, "its rollout has not finished")?;
    need(current(object, "Available", "True").is_some(), "it is not available")
}

fn stateful_set(object: &Object) -> Verdict {
    observed(object)?;
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    pods(object, replicas(object), &[("readyReplicas", "ready")])?;
    no_old_pods(object)?;
    match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => pods(object, replicas(object) - partition, &[("updatedReplicas", "updated")]),
        None => {
            let status = &object["status"];
            need(status["currentRevision"] == status["updateRevision"], "its rollout has not finished")
        }
    }
}

fn daemon_set(object: &Object) -> Verdict {
    observed(object)?;
    let counts = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberReady", "ready"),
        ("numberAvailable", "available"),
    ];
    pods(object, count(object, "desiredNumberScheduled"), &counts)
}

fn replica_set(object: &Object) -> Verdict {
    observed(object)?;
    if let Some(failure) = current(object, "ReplicaFailure", "True") {
        return Err(Waiting(describe(failure)));
    }
    pods(object, replicas(object), &[("readyReplicas", "ready"), ("availableReplicas", "available")])?;
    no_old_pods(object)
}

/// As in kstatus, a Job is ready once it runs. Await its `Complete` condition for more.
fn job(object: &Object) -> Verdict {
    if let Some(failed) = current(object, "Failed", "True") {
        return Err(Failed(describe(failed)));
    }
    need(
        current(object, "Complete", "True").is_some() || object["status"]["startTime"].is_string(),
        "it has not started",
    )
}

fn pod(object: &Object) -> Verdict {
    let status = &object["status"];
    let containers = || array(&status["initContainerStatuses"]).iter().chain(array(&status["containerStatuses"]));
    let stuck = containers().find_map(|container| {
        let waiting = container["state"].get("waiting")?;
        let last_exit = container["lastState"].get("terminated");
        let last_exit = last_exit.map(|it| format!(" (last exit: {}, code {})", text(&it["reason"]), it["exitCode"]));
        let (name, reason, message) = (text(&container["name"]), text(&waiting["reason"]), text(&waiting["message"]));
        Some((reason, format!("container {name} is in {reason}: {message}{}", last_exit.unwrap_or_default())))
    });
    match (text(&status["phase"]), stuck) {
        ("Succeeded", _) => Ok(()),
        ("Failed", _) => Err(Failed(format!("it failed: {} {}", text(&status["reason"]), text(&status["message"])))),
        (_, Some(("CrashLoopBackOff", why))) => Err(Failed(why)),
        (_, Some((_, why))) => Err(Waiting(why)),
        _ if let Some(unscheduled) = current(object, "PodScheduled", "False") => Err(Waiting(describe(unscheduled))),
        (phase, None) => need(current(object, "Ready", "True").is_some(), &format!("it is {phase} and not ready")),
    }
}

fn crd(object: &Object) -> Verdict {
    let refused = current(object, "NamesAccepted", "False")
        .or(current(object, "Established", "False").filter(|condition| condition["reason"] != "Installing"));
    match refused {
        Some(condition) => Err(Failed(describe(condition))),
        None => need(current(object, "Established", "True").is_some(), "it is not established"),
    }
}

fn observed(object: &Object) -> Verdict {
    need(object["status"]["observedGeneration"].is_i64(), "no controller has looked at it yet")
}

fn pods(object: &Object, wanted: i64, counts: &[(&str, &str)]) -> Verdict {
    counts.iter().try_for_each(|(field, word)| {
        let have = count(object, field);
        need(have >= wanted, &format!("{have} of {wanted} pods are {word}"))
    })
}

fn no_old_pods(object: &Object) -> Verdict {
    need(count(object, "replicas") <= replicas(object), "pods of the previous rollout are still running")
}

fn need(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(Waiting(otherwise.to_owned())) }
}

fn replicas(object: &Object) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Object, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}
