use super::*;
use crate::manifest::yaml;

/// An object at generation 2.
fn object(kind: &str, rest: &str) -> Object {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let text = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a, generation: 2}}, {rest}}}");
    Object(yaml::parse(&text).unwrap().remove(0).value)
}

fn conditions(list: &str) -> String {
    let condition = |pair: &str| {
        pair.split_once('=').map(|(name, status)| format!("{{type: {name}, status: '{status}', message: why}}"))
    };
    format!("conditions: [{}]", list.split(' ').filter_map(condition).collect::<Vec<_>>().join(", "))
}

const ROLLED_OUT: &str = "conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]";
const ONE_READY: &str = "updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1";
const KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/v1/Kustomization";
const DATABASE: &str = "rds.services.k8s.aws/v1alpha1/DBInstance";

#[test]
fn each_object_gets_its_verdict() {
    let seen = |status: &str| format!("status: {{observedGeneration: 2, {status}}}");
    let with = |list: &str| format!("status: {{{}}}", conditions(list));
    for (kind, rest, expected) in [
        ("apps/v1/Deployment", seen(&format!("replicas: 1, {ONE_READY}, {ROLLED_OUT}")), "Ready"),
        (
            "apps/v1/Deployment",
            format!("status: {{observedGeneration: 1, replicas: 1, {ONE_READY}, {ROLLED_OUT}}}"),
            "Waiting(\"its status is for generation 1",
        ),
        (
            "apps/v1/Deployment",
            seen(&format!("replicas: 2, {ONE_READY}, {ROLLED_OUT}")),
            "Waiting(\"pods of the previous rollout",
        ),
        (
            "apps/v1/Deployment",
            seen("conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"),
            "Failed",
        ),
        ("apps/v1/Deployment", "spec: {replicas: 0}".into(), "Waiting(\"no controller"),
        (
            "apps/v1/StatefulSet",
            seen("replicas: 1, readyReplicas: 1, currentRevision: a, updateRevision: b"),
            "Waiting(\"its rollout",
        ),
        ("apps/v1/StatefulSet", seen("replicas: 1, readyReplicas: 1, currentRevision: b, updateRevision: b"), "Ready"),
        (
            "apps/v1/DaemonSet",
            seen("desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1"),
            "Waiting(\"1 of 2 pods are updated",
        ),
        ("apps/v1/ReplicaSet", seen(&conditions("ReplicaFailure=True")), "Waiting(\"ReplicaFailure=True: why"),
        ("batch/v1/Job", with("Failed=True"), "Failed"),
        ("batch/v1/Job", with("Complete=True"), "Ready"),
        ("policy/v1/PodDisruptionBudget", seen(""), "Ready"),
        ("v1/Pod", "status: {phase: Succeeded}".into(), "Ready"),
        (
            "v1/Pod",
            "status: {phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}".into(),
            "Failed",
        ),
        ("v1/PersistentVolumeClaim", "status: {phase: Pending}".into(), "Waiting"),
        ("v1/Service", "spec: {type: LoadBalancer}".into(), "Waiting"),
        ("apiextensions.k8s.io/v1/CustomResourceDefinition", with("NamesAccepted=False"), "Failed"),
        ("test.example/v1/Widget", String::new(), "Ready"),
        ("test.example/v1/Widget", with("Ready=False"), "Waiting(\"Ready=False: why"),
        (
            "test.example/v1/Widget",
            "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}".into(),
            "Waiting(\"Ready is from an older",
        ),
        (KUSTOMIZATION, "status: {observedGeneration: -1}".into(), "Waiting(\"no controller"),
        (KUSTOMIZATION, seen(&conditions("Reconciling=True Ready=False")), "Waiting(\"Ready=False"),
        (KUSTOMIZATION, seen(&conditions("Ready=False Stalled=True")), "Failed(\"Stalled=True"),
        (KUSTOMIZATION, format!("status: {{observedGeneration: 1, {}}}", conditions("Stalled=True")), "Waiting"),
        ("source.extensions.fluxcd.io/v1beta1/ArtifactGenerator", String::new(), "Waiting"),
        (
            "source.toolkit.fluxcd.io/v1/HelmRepository",
            "spec: {type: oci}, status: {observedGeneration: -1}".into(),
            "Ready",
        ),
        ("notification.toolkit.fluxcd.io/v1beta3/Alert", String::new(), "Ready"),
        ("bitnami.com/v1alpha1/SealedSecret", String::new(), "Ready"),
        ("bitnami.com/v1alpha1/SealedSecret", with("Synced=False"), "Failed(\"Synced=False: why"),
        (DATABASE, String::new(), "Waiting(\"it has no ACK.ResourceSynced condition"),
        (DATABASE, with("ACK.ResourceSynced=False Ready=True"), "Waiting"),
        (DATABASE, with("ACK.ResourceSynced=False ACK.Terminal=True"), "Failed(\"ACK.Terminal=True"),
        (DATABASE, with("ACK.ResourceSynced=True"), "Ready"),
    ] {
        let verdict = format!("{:?}", of(&object(kind, &rest)));
        assert!(verdict.starts_with(expected), "{kind} {rest}: {verdict}");
    }
}

#[test]
fn a_named_condition_replaces_readiness_but_not_failure() {
    let verdict =
        |kind, list: &str, wanted| by_condition(&object(kind, &format!("status: {{{}}}", conditions(list))), wanted);
    assert_eq!(verdict(KUSTOMIZATION, "Ready=False Healthy=True", "Healthy"), Ready);
    assert_eq!(verdict(KUSTOMIZATION, "Ready=False", "ready=false"), Ready);
    assert_eq!(verdict("batch/v1/Job", "Failed=True", "Failed"), Ready);
    assert!(matches!(verdict("batch/v1/Job", "Failed=True", "Complete"), Failed(_)));
    assert!(matches!(verdict(DATABASE, "ACK.Terminal=True", "ACK.ResourceSynced"), Failed(_)));
}

#[test]
fn a_deployment_does_not_inherit_the_failure_of_the_rollout_before() {
    let failed = |generation, time| {
        let condition = format!("{{type: Progressing, reason: ProgressDeadlineExceeded, lastUpdateTime: {time}}}");
        object(
            "apps/v1/Deployment",
            &format!("status: {{observedGeneration: {generation}, conditions: [{condition}]}}"),
        )
    };
    assert!(matches!(since(&failed(1, "then"), &failed(2, "then")), Waiting(_)));
    assert!(matches!(since(&failed(1, "then"), &failed(2, "now")), Failed(_)));
    assert!(matches!(since(&failed(2, "then"), &failed(2, "then")), Failed(_)));
}

#[test]
fn a_status_that_flux_has_half_written_is_not_ready() {
    let chart = "packaged 'a' chart with version '1.0.10'";
    for (kind, message, revision, is_ready) in [
        ("GitRepository", "stored artifact for revision 'main@sha1:b'", "main@sha1:a", false),
        ("GitRepository", "stored artifact for revision 'main@sha1:b'", "main@sha1:b", true),
        ("HelmChart", chart, "1.0.1", false),
        ("HelmChart", chart, "1.0.10", true),
        ("Bucket", "stored artifact: revision 'sha256:b'", "sha256:a", false),
        ("Bucket", "stored artifact: revision 'blake3:b'", "sha256:a", true),
    ] {
        let ready = format!("{{type: Ready, status: 'True', message: {message:?}}}");
        let status =
            format!("status: {{observedGeneration: 2, conditions: [{ready}], artifact: {{revision: '{revision}'}}}}");
        let source = object(&format!("source.toolkit.fluxcd.io/v1/{kind}"), &status);
        assert_eq!(of(&source) == Ready, is_ready, "{message} at {revision}");
    }
}
