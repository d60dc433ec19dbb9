//! A cluster that syncs `./apps`, under the stand-in controllers or under the real ones, so that one scenario can run
//! under both.

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::object,
    forge::{Forge, PASSWORD, USER},
};
use serde_json::{Value, json};

use crate::sync::{URL, sync};

pub struct GitOps {
    pub cluster: Cluster,
    pub workspace: Workspace,
    /// There is one only under the real controllers.
    forge: Option<Forge>,
    sync: String,
}

impl GitOps {
    pub fn with_stand_ins() -> Self {
        let cluster = Cluster::start();
        Self {
            workspace: Workspace::on(&cluster),
            cluster,
            forge: None,
            sync: sync(json!({ "url": URL, "path": "apps" })),
        }
    }

    pub fn with_real_controllers() -> Self {
        let cluster = Cluster::start();
        cluster.world.run_real_controllers();
        let forge = Forge::start(Some(&cluster));
        let login = json!({ "username": USER, "password": PASSWORD });
        let url = forge.make_repository();
        let sync = sync(
            json!({ "url": url, "path": "apps", "interval": "2s", "ca_certificate": cluster.ca, "credentials_wo": login }),
        );
        Self { workspace: Workspace::on(&cluster), cluster, forge: Some(forge), sync }
    }

    pub fn is_real(&self) -> bool {
        self.forge.is_some()
    }

    /// Makes these all that a folder holds. A folder whose name ends in `-chart` is a Helm chart.
    pub fn commit(&self, folder: &str, objects: Vec<Value>) {
        let Some(forge) = &self.forge else { return self.cluster.world.commit(&format!("./{folder}"), objects) };
        let documents: String = objects.iter().map(|object| format!("---\n{object:#}\n")).collect();
        if folder.ends_with("-chart") {
            forge.put(&format!("{folder}/Chart.yaml"), &format!("apiVersion: v2\nname: {folder}\nversion: 1.0.0\n"));
            forge.put(&format!("{folder}/templates/all.yaml"), &documents);
        } else {
            forge.put(&format!("{folder}/all.yaml"), &documents);
        }
    }

    pub fn configure(&self, more: &str) -> &Workspace {
        self.workspace.bootstrap(&format!("{}{more}", self.sync))
    }

    /// Waits until these Kustomizations and HelmReleases list what they deployed.
    pub fn wait_until_deployed(&self, deployers: &[&str]) {
        for key in deployers {
            eventually(&format!("{key} has deployed"), || {
                self.cluster.api.get(key).is_some_and(|it| it["status"]["inventory"]["entries"][0].is_object())
            });
        }
    }

    /// Whether the object is there, and is not being deleted.
    pub fn keeps(&self, key: &str) -> bool {
        self.cluster.api.get(key).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
    }
}

fn source() -> Value {
    json!({ "kind": "GitRepository", "name": "flux-system", "namespace": "flux-system" })
}

/// A Kustomization of the folder with its own name, with `more` in its spec.
pub fn kustomization(namespace: &str, name: &str, more: Value) -> Value {
    let mut spec = json!({ "interval": "2s", "prune": true, "path": format!("./{name}"), "sourceRef": source() });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object(
        &format!("Kustomization/{namespace}/{name}"),
        json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "spec": spec }),
    )
}

/// A HelmRelease of the folder `<name>-chart`.
pub fn helm_release(namespace: &str, name: &str) -> Value {
    let spec =
        json!({ "interval": "1m", "chart": { "spec": { "chart": format!("./{name}-chart"), "sourceRef": source() } } });
    object(
        &format!("HelmRelease/{namespace}/{name}"),
        json!({ "apiVersion": "helm.toolkit.fluxcd.io/v2", "spec": spec }),
    )
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    object(&format!("ConfigMap/{namespace}/{name}"), json!({ "apiVersion": "v1" }))
}
