//! More copies of the controllers, each of which reconciles the objects that have its key.

use crate::{
    flux::{
        Version, controller_of,
        names::{self, NOTIFICATION, SOURCE_WATCHER},
        pod,
    },
    manifest::{Document, Id, Object, kinds},
};

const SHARD_ROLE: &str = "sharding.fluxcd.io/role";
const SHARD_KEY: &str = "sharding.fluxcd.io/key";

/// Copies the controllers as they now are, so every setting that has been made reaches the shards.
pub(super) fn add(keys: &[String], documents: &mut Vec<Document>) {
    if keys.is_empty() {
        return;
    }
    let mut shards = Vec::new();
    for document in documents.iter_mut() {
        let Some(component) = names::component_named(&document.object) else { continue };
        if can_shard(&document.object, component) {
            shards.extend(keys.iter().map(|key| shard(document, component, key)));
            if document.object.is(kinds::DEPLOYMENT) {
                pod::set_flag(&mut document.object, "watch-label-selector", &format!("!{SHARD_KEY}"));
            }
        }
    }
    documents.extend(shards);
}

/// Gives the key of a Deployment that [`add`] would have made.
pub(super) fn key_of(deployment: &Object) -> Option<&str> {
    let key = pod::flag(deployment, "watch-label-selector")?.strip_prefix(SHARD_KEY)?.strip_prefix('=')?;
    (deployment.name() == format!("{}-{key}", controller_of(deployment)?)).then_some(key)
}

fn can_shard(object: &Object, component: &str) -> bool {
    let version = Version::of(object);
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
        let Some(controller) = controller_of(shard) else { continue };
        if patched.contains(&Id { name: controller.into(), ..shard.id() }) && !patched.contains(&shard.id()) {
            missed.push((controller, shard.id()));
        }
    }
    missed
}
