//! A model of the control plane's own controllers, and the cluster as the stand-in cloud sees it. Unlike Flux in the model,
//! these take their time: each tick does one step of each chain of events.

use acceptance::cloud::Plane;
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::manifest::{Id, Object, array, kinds, text};

const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";

impl Cluster {
    pub fn run_controllers(&mut self) {
        for live in self.objects.values().map(|live| live.object.clone()).collect::<Vec<_>>() {
            let id = live.id();
            let is_there = |owner: &Value| self.objects.values().any(|it| it["metadata"]["uid"] == owner["uid"]);
            let owners = array(&live["metadata"]["ownerReferences"]);
            if !owners.is_empty() && !owners.iter().any(is_there) {
                Cluster::delete(self, &id);
            } else if id.is(kinds::CLAIM) && live.is_terminating() && !self.is_mounted(&id) {
                Cluster::set_finalizers(self, &id, &[]);
            } else if id.is(kinds::CLAIM) && live.finalizers().next().is_none() {
                Cluster::set_finalizers(self, &id, &[CLAIM_PROTECTION]);
            } else if kinds::POD_KEEPERS.iter().any(|kind| id.is(*kind)) && live["spec"]["selector"].is_object() {
                self.make_pod(&live);
            }
        }
    }

    fn is_mounted(&self, claim: &Id) -> bool {
        let pods = Id::of_kind(&self.objects, kinds::POD, Some(&claim.namespace));
        pods.flat_map(|pod| array(&pod["spec"]["volumes"]))
            .any(|it| it["persistentVolumeClaim"]["claimName"] == claim.name)
    }

    fn make_pod(&mut self, keeper: &Object) {
        let mut pod = Object::new("v1", "Pod", keeper.namespace(), &format!("{}-0", keeper.name()));
        if self.objects.contains_key(&pod.id()) {
            return;
        }
        json_patch::merge(&mut pod, &keeper["spec"]["template"]);
        let owner =
            json!({ "apiVersion": "apps/v1", "kind": keeper.kind(), "name": keeper.name(), "uid": keeper.meta("uid") });
        pod.put(&["metadata", "ownerReferences"], json!([owner]));
        let node = pod["spec"]["nodeSelector"]["kubernetes.io/hostname"].clone();
        pod.put(&["spec", "nodeName"], node);
        for template in array(&keeper["spec"]["volumeClaimTemplates"]) {
            let name = format!("{}-{}", text(&template["metadata"]["name"]), pod.name());
            pod.put(&["spec", "volumes"], json!([{ "persistentVolumeClaim": { "claimName": name } }]));
            self.create(&Object::new("v1", "PersistentVolumeClaim", keeper.namespace(), &name));
        }
        self.create(&pod);
    }
}

impl Plane for Cluster {
    fn list(&self, kind: &str) -> Vec<Value> {
        self.objects.iter().filter(|(id, _)| id.kind == kind).map(|(_, live)| live.object.0.clone()).collect()
    }

    fn create(&mut self, object: &Value) {
        self.apply("operator", &Object(object.clone())).ok();
    }

    fn set_finalizers(&mut self, object: &Value, finalizers: &[&str]) -> bool {
        Cluster::set_finalizers(self, &Object(object.clone()).id(), finalizers);
        true
    }

    fn set_status(&mut self, object: &Value, status: Value) {
        self.patch("operator", &Object(object.clone()).id(), &json!({ "status": status }));
    }

    fn delete(&mut self, object: &Value) {
        Cluster::delete(self, &Object(object.clone()).id());
    }
}
