//! Ready-made changes to the controllers: for OpenShift, for size, for many tenants, and for shards.

use serde_json::json;

use super::{
    names::{self, HELM, KUSTOMIZE, NOTIFICATION, SOURCE, SOURCE_WATCHER},
    pod,
};
use crate::manifest::{Document, Id, Object, kinds};

const SHARD_ROLE: &str = "sharding.fluxcd.io/role";
const SHARD_KEY: &str = "sharding.fluxcd.io/key";

#[derive(Default)]
pub struct Profile {
    pub multitenant: bool,
    pub size: Option<Size>,
    pub shards: Vec<String>,
    pub openshift: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Medium,
    Large,
}

impl Profile {
    pub fn apply(&self, documents: &mut Vec<Document>) {
        let mut shards = Vec::new();
        for document in documents.iter_mut() {
            let object = &mut document.object;
            if self.multitenant && object.is(names::KUSTOMIZATION) {
                // Otherwise the lockdown would take the root Kustomization's own rights.
                object.put(&["spec", "serviceAccountName"], KUSTOMIZE);
            }
            let Some(component) = names::COMPONENTS.into_iter().find(|name| object.name() == *name) else { continue };
            if object.is(kinds::DEPLOYMENT) {
                self.configure(object, component);
            }
            if !self.shards.is_empty() && can_shard(object, component) {
                shards.extend(self.shards.iter().map(|name| shard(document, component, name)));
                if document.object.is(kinds::DEPLOYMENT) {
                    pod::set_flag(&mut document.object, "watch-label-selector", &format!("!{SHARD_KEY}"));
                }
            }
        }
        documents.extend(shards);
    }

    fn configure(&self, deployment: &mut Object, component: &str) {
        // OpenShift assigns these itself.
        if self.openshift {
            deployment.remove(&pod::TEMPLATE_SPEC, "securityContext");
            pod::edit_manager(deployment, |container| {
                container.remove(&["securityContext"], "seccompProfile");
                container.remove(&["securityContext"], "runAsNonRoot");
            });
        }
        if let Some(size) = self.size {
            resize(deployment, component, size);
        }
        if self.multitenant && component != SOURCE {
            pod::set_flag(deployment, "no-cross-namespace-refs", "true");
            if component == KUSTOMIZE {
                pod::set_flag(deployment, "no-remote-bases", "true");
            }
            if matches!(component, KUSTOMIZE | HELM) {
                pod::set_flag(deployment, "default-service-account", "default");
            }
        }
    }
}

fn resize(deployment: &mut Object, component: &str, size: Size) {
    use Size::{Large, Medium, Small};
    let evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    deployment.put(&["spec", "template", "metadata", "annotations", evictable], "true");
    let flags: &[_] = match (component, size) {
        (KUSTOMIZE | HELM, Small) => &[("concurrent", "5"), ("requeue-dependency", "10s")],
        (KUSTOMIZE | HELM, Medium) => &[("concurrent", "10"), ("requeue-dependency", "5s")],
        (KUSTOMIZE | HELM, Large) => &[("concurrent", "20"), ("requeue-dependency", "5s")],
        (SOURCE, Small) => &[("helm-cache-max-size", "10")],
        (SOURCE, Medium) => &[("concurrent", "5"), ("helm-cache-max-size", "50")],
        (SOURCE, Large) => &[("concurrent", "10"), ("helm-cache-max-size", "100")],
        _ => &[],
    };
    let cache = [("helm-cache-ttl", "720m"), ("helm-cache-purge-interval", "60m")];
    for (name, value) in flags.iter().chain(cache.iter().filter(|_| component == SOURCE)) {
        pod::set_flag(deployment, name, value);
    }
    let (request, cpu_limit, memory_limit) = match (component, size) {
        (_, Small) => ("64Mi", "1000m", "512Mi"),
        (SOURCE | KUSTOMIZE | HELM, Medium) => ("128Mi", "2000m", "1Gi"),
        (KUSTOMIZE | HELM, Large) => ("256Mi", "3000m", "3Gi"),
        (SOURCE, Large) => ("256Mi", "2000m", "2Gi"),
        _ => return,
    };
    let resources = json!({ "requests": { "cpu": "100m", "memory": request }, "limits": { "cpu": cpu_limit, "memory": memory_limit } });
    pod::edit_manager(deployment, |container| container.put(&["resources"], resources));
}

fn can_shard(object: &Object, component: &str) -> bool {
    let version = names::version_of(object);
    (object.is(kinds::DEPLOYMENT) || object.kind() == "Service")
        && component != NOTIFICATION
        && (component != SOURCE_WATCHER || version.is_some_and(|version| version.shards_source_watcher()))
}

fn shard(original: &Document, component: &str, shard: &str) -> Document {
    let (mut document, name) = (original.clone(), format!("{component}-{shard}"));
    let object = &mut document.object;
    object.put(&["metadata", "name"], name.as_str());
    object.annotate(SHARD_ROLE, "shard");
    if !object.is(kinds::DEPLOYMENT) {
        object.put(&["spec", "selector", "app"], name);
        return document;
    }
    object.put(&["spec", "selector", "matchLabels", "app"], name.as_str());
    object.put(&["spec", "template", "metadata", "labels", "app"], name.as_str());
    if let Some(address) = pod::flag(object, "storage-adv-addr").map(|it| it.replacen(component, &name, 1)) {
        pod::set_flag(object, "storage-adv-addr", &address);
    }
    pod::set_flag(object, "watch-label-selector", &format!("{SHARD_KEY}={shard}"));
    document
}

/// Gives each shard that is not among `patched` though its controller is, with that controller's name.
pub fn unpatched_shards(documents: &[Document], patched: &[Id]) -> Vec<(&'static str, Id)> {
    let mut missed = Vec::new();
    for shard in documents.iter().map(|it| &it.object).filter(|it| it.annotation(SHARD_ROLE) == Some("shard")) {
        let Some(controller) = super::controller_of(shard) else { continue };
        if patched.contains(&Id { name: controller.into(), ..shard.id() }) && !patched.contains(&shard.id()) {
            missed.push((controller, shard.id()));
        }
    }
    missed
}
