//! A volume for source-controller's artifacts, so that a new pod need not fetch every source again.

use serde_json::json;

use crate::{
    flux::{
        controller_of,
        names::{self, SOURCE},
        pod,
    },
    manifest::{Document, Object, Role, array, digest, kinds, text},
};

/// A claim with this annotation holds nothing that Flux cannot fetch again.
const CACHE: &str = "terraform-provider-flux/cache";

#[derive(PartialEq)]
pub struct Storage {
    /// Without one, the cluster's default class is used.
    pub class: Option<String>,
    pub size: String,
}

impl Storage {
    /// Each shard gets a claim of its own, since a controller deletes the artifacts that it does not know.
    pub(super) fn apply(&self, documents: &mut Vec<Document>) {
        let mut claims = Vec::new();
        for Document { object, .. } in documents.iter_mut().filter(|it| controller_of(&it.object) == Some(SOURCE)) {
            let claim = self.claim_for(object);
            let volume = json!({ "name": volume_of(object), "persistentVolumeClaim": { "claimName": claim.name() } });
            pod::put_named(object.slot(&["spec", "template", "spec", "volumes"]), volume);
            claims.push(Document::made_by("profile.storage", Role::Flux, claim));
        }
        documents.extend(claims);
    }

    /// A claim that something else has made comes back as a patch, and so stays in use.
    pub(super) fn infer(objects: &[&Object]) -> Option<Self> {
        let name = objects.iter().filter(|it| it.name() == SOURCE).find_map(|it| claim_of(it))?;
        let spec = &objects.iter().find(|it| is_cache(it) && it.name() == name)?["spec"];
        let size = spec["resources"]["requests"]["storage"].as_str()?.to_owned();
        Some(Self { class: spec["storageClassName"].as_str().map(String::from), size })
    }

    /// A claim can neither change its class nor shrink. So its name depends on both, and a change makes a new one.
    fn claim_for(&self, deployment: &Object) -> Object {
        let mut spec =
            json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": self.size } } });
        if let Some(class) = &self.class {
            spec["storageClassName"] = class.as_str().into();
        }
        let name = format!("{}-cache-{}", deployment.name(), &digest(&spec)[..6]);
        let mut claim = names::part_of_flux("PersistentVolumeClaim", deployment.namespace(), &name);
        claim.annotate(CACHE, "true");
        claim.put(&["spec"], spec);
        claim
    }
}

pub fn is_cache(object: &Object) -> bool {
    object.is(kinds::CLAIM) && object.annotation(CACHE).is_some()
}

/// Gives the name of the claim in which a source-controller keeps its artifacts.
pub fn claim_of(deployment: &Object) -> Option<&str> {
    let volume =
        array(&pod::spec(deployment)["volumes"]).iter().find(|volume| volume["name"] == volume_of(deployment))?;
    volume["persistentVolumeClaim"]["claimName"].as_str().filter(|_| controller_of(deployment) == Some(SOURCE))
}

/// Gives the name of the volume that holds the artifacts. Flux calls it `data`, but the Flux Operator does not.
fn volume_of(deployment: &Object) -> &str {
    let path = pod::flag(deployment, "storage-path").unwrap_or("/data");
    let mount = array(&pod::manager(deployment)["volumeMounts"]).iter().find(|mount| mount["mountPath"] == path);
    mount.map_or("data", |mount| text(&mount["name"]))
}
