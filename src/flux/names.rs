//! Flux's own labels, finalizers and kinds.

use crate::manifest::{Id, Object, Reference, kinds, kinds::Kind};

pub const DEFAULT_NAMESPACE: &str = "flux-system";

pub const SOURCE: &str = "source-controller";
pub const KUSTOMIZE: &str = "kustomize-controller";
pub const HELM: &str = "helm-controller";
pub const NOTIFICATION: &str = "notification-controller";
pub const SOURCE_WATCHER: &str = "source-watcher";
pub const IMAGE_REFLECTOR: &str = "image-reflector-controller";
pub const IMAGE_AUTOMATION: &str = "image-automation-controller";
pub const COMPONENTS: [&str; 7] =
    [SOURCE, KUSTOMIZE, HELM, NOTIFICATION, IMAGE_REFLECTOR, IMAGE_AUTOMATION, SOURCE_WATCHER];
pub const DEFAULT_COMPONENTS: [&str; 4] = [SOURCE, KUSTOMIZE, HELM, NOTIFICATION];

pub const PART_OF: &str = "app.kubernetes.io/part-of";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const VERSION: &str = "app.kubernetes.io/version";
pub const COMPONENT: &str = "app.kubernetes.io/component";
pub const PART_OF_FLUX: &str = "app.kubernetes.io/part-of=flux";

/// With these annotations a Kustomization neither deletes nor reverts an object.
pub const NEVER_PRUNE: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
pub const NEVER_APPLY: (&str, &str) = ("kustomize.toolkit.fluxcd.io/ssa", "Ignore");
/// With this annotation Flux neither applies nor prunes the object.
pub const NEVER_RECONCILE: (&str, &str) = ("kustomize.toolkit.fluxcd.io/reconcile", "disabled");
/// A new value of this annotation asks an object's controller to reconcile it now.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// With the same value in this one, a HelmRelease is upgraded though nothing has changed.
pub const FORCED_AT: &str = "reconcile.fluxcd.io/forceAt";
/// A change to a ConfigMap or a Secret with this label has Flux reconcile everything that names it.
pub const WATCHED: (&str, &str) = ("reconcile.fluxcd.io/watch", "Enabled");

pub const KUSTOMIZATION: Kind = ("kustomize.toolkit.fluxcd.io", "Kustomization");
pub const HELM_RELEASE: Kind = ("helm.toolkit.fluxcd.io", "HelmRelease");
pub const HELM_RELEASES_CRD: &str = "helmreleases.helm.toolkit.fluxcd.io";
pub const HELM_CHART: Kind = (SOURCE_GROUP, "HelmChart");
pub const HELM_REPOSITORY: Kind = (SOURCE_GROUP, "HelmRepository");
pub const EXTERNAL_ARTIFACT: Kind = (SOURCE_GROUP, "ExternalArtifact");
pub const ARTIFACT_GENERATOR: Kind = ("source.extensions.fluxcd.io", "ArtifactGenerator");
pub const IMAGE_POLICY: Kind = ("image.toolkit.fluxcd.io", "ImagePolicy");
pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
/// What a Kustomization or a HelmRelease deploys may pass through any of these.
pub const SOURCES: [Kind; 7] = [
    (SOURCE_GROUP, "GitRepository"),
    (SOURCE_GROUP, "OCIRepository"),
    (SOURCE_GROUP, "Bucket"),
    HELM_REPOSITORY,
    HELM_CHART,
    EXTERNAL_ARTIFACT,
    ARTIFACT_GENERATOR,
];

pub fn is_flux_group(group: &str) -> bool {
    group.ends_with(".toolkit.fluxcd.io") || group == ARTIFACT_GENERATOR.0
}

pub fn is_flux_crd(id: &Id) -> bool {
    id.is(kinds::CRD) && id.name.split_once('.').is_some_and(|(_, group)| is_flux_group(group))
}

pub fn is_flux_finalizer(finalizer: &str) -> bool {
    matches!(finalizer, "finalizers.fluxcd.io" | "source.extensions.fluxcd.io/finalizer")
}

/// Deleting one of these under a live controller deletes what it deployed.
pub fn deploys_workloads(id: &Id) -> bool {
    id.is(KUSTOMIZATION) || id.is(HELM_RELEASE)
}

/// The component that one of Flux's objects belongs to, going by its label or its name. A shard's name has a suffix.
/// To know whether something on a cluster is a controller, ask [`super::controller_of`].
pub fn component_of(deployment: &Object) -> Option<&'static str> {
    COMPONENTS.into_iter().find(|name| deployment.label(COMPONENT) == Some(name) || deployment.name().starts_with(name))
}

/// Gives the component that reconciles one of Flux's objects.
pub fn reconciler_of(id: &Id) -> Option<&'static str> {
    match id.group.strip_suffix(".fluxcd.io")? {
        "source.toolkit" if !id.is(EXTERNAL_ARTIFACT) => Some(SOURCE),
        "source.extensions" => Some(SOURCE_WATCHER),
        "kustomize.toolkit" => Some(KUSTOMIZE),
        "helm.toolkit" => Some(HELM),
        "notification.toolkit" => Some(NOTIFICATION),
        "image.toolkit" if id.kind == "ImageUpdateAutomation" => Some(IMAGE_AUTOMATION),
        "image.toolkit" => Some(IMAGE_REFLECTOR),
        _ => None,
    }
}

/// Gives the component whose very name an object has, which a shard's has not.
pub fn component_named(object: &Object) -> Option<&'static str> {
    COMPONENTS.into_iter().find(|name| object.name() == *name)
}

/// Makes an object of the core group, labelled as part of the Flux in its namespace.
pub fn part_of_flux(kind: &str, namespace: &str, name: &str) -> Object {
    let mut object = Object::new("v1", kind, namespace, name);
    object.set_label(INSTANCE, namespace);
    object.set_label(PART_OF, "flux");
    object
}

/// Gives the patch that asks an object's controller to reconcile it.
pub fn reconcile_request(now: jiff::Timestamp) -> serde_json::Value {
    serde_json::json!({ "metadata": { "annotations": { REQUESTED_AT: now.to_string() } } })
}

/// Whether the object's controller has handled the latest request to reconcile. A later request by someone else answers
/// ours too.
pub fn has_answered(object: &Object) -> bool {
    object.annotation(REQUESTED_AT) == object["status"]["lastHandledReconcileAt"].as_str()
}

/// Gives the root Kustomization as `flux bootstrap` and the official provider name it.
pub fn root_of_the_cli(namespace: &str) -> Reference {
    let (group, kind) = KUSTOMIZATION;
    Reference::new(&format!("{group}/v1"), kind, namespace, namespace)
}

/// The Kustomization that applied an object.
pub fn kustomization_of(object: &Object) -> Option<Reference> {
    deployer_of(object, KUSTOMIZATION).map(|id| Reference { id, version: "v1".into() })
}

/// The Kustomization or the HelmRelease whose labels an object has.
pub fn deployer_of(object: &Object, (group, kind): Kind) -> Option<Id> {
    let [namespace, name] = ["namespace", "name"].map(|part| object.label(&format!("{group}/{part}")));
    Some(Id { kind: kind.into(), group: group.into(), namespace: namespace?.into(), name: name?.into() })
}

/// Gives the HelmChart that helm-controller has made for a HelmRelease.
pub fn chart_of(release: &Object) -> Option<Reference> {
    let (namespace, name) = release["status"]["helmChart"].as_str()?.split_once('/')?;
    let (group, kind) = HELM_CHART;
    Some(Reference::new(&format!("{group}/v1"), kind, namespace, name))
}

/// What a Kustomization or a HelmRelease is built from.
pub fn source_of(object: &Object) -> Option<Reference> {
    let spec = &object["spec"];
    let source = spec.get("sourceRef").or(spec.get("chartRef")).or(spec["chart"]["spec"].get("sourceRef"))?;
    let namespace = source["namespace"].as_str().unwrap_or(object.namespace());
    Some(Reference::new("source.toolkit.fluxcd.io/v1", source["kind"].as_str()?, namespace, source["name"].as_str()?))
}
