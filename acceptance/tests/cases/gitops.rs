//! A cluster that syncs `./apps` from a real repository, under the stand-in controllers or under the real ones, so
//! that one scenario can run under both.

use std::time::Instant;

use acceptance::{Cluster, PATIENCE, Workspace, git_host::GitHost, holds_by, is_terminating, proxy::Proxy};
use serde_json::{Value, json};

use crate::sync::sync;

pub struct GitOps {
    pub cluster: Cluster,
    pub workspace: Workspace,
    pub is_real: bool,
    pub git: GitHost,
}

impl GitOps {
    pub fn with_stand_ins() -> Self {
        Self::on(Cluster::start(), false)
    }

    pub fn with_real_controllers() -> Self {
        Self::on(Cluster::start(), true)
    }

    pub fn on(cluster: Cluster, is_real: bool) -> Self {
        let git = GitHost::start();
        cluster.world.fetch_from(&git.repository);
        if is_real {
            cluster.world.run_real_controllers();
        }
        Self { workspace: Workspace::on(&cluster), cluster, is_real, git }
    }

    /// From now on the provider's requests go through the proxy that this gives.
    pub fn interpose(&self) -> Proxy {
        let proxy = Proxy::before(&self.cluster);
        self.workspace.set_provider(&format!("kubernetes = {{ host = {:?} }}", proxy.url));
        proxy
    }

    /// Makes these all that a folder holds. A folder whose name ends in `-chart` is a Helm chart.
    pub fn commit(&self, folder: &str, objects: Vec<Value>) {
        self.git.repository.commit("main", &[(&format!("{folder}/all.yaml"), objects)]);
    }

    pub fn url(&self) -> &str {
        &self.git.repository.url
    }

    pub fn head(&self) -> String {
        self.git.repository.head("main").unwrap()
    }

    pub fn configure(&self, more: &str) -> &Workspace {
        self.workspace
            .bootstrap(&(sync(json!({ "url": self.git.repository.url, "path": "apps", "interval": "2s" })) + more))
    }

    /// Waits until these Kustomizations and HelmReleases list what they deployed.
    pub fn wait_until_deployed(&self, deployers: &[&str]) {
        for key in deployers {
            let status = |key: &str| self.cluster.api.get(key).unwrap_or_default()["status"].take();
            let has_deployed =
                holds_by(Instant::now() + PATIENCE, || status(key)["inventory"]["entries"][0].is_object());
            let said = || Vec::from_iter(deployers.iter().map(|key| format!("{key}: {}", status(key)["conditions"])));
            assert!(has_deployed, "{key} has not deployed:\n{}", said().join("\n"));
        }
    }

    /// Whether the object is there, and is not being deleted.
    pub fn keeps(&self, key: &str) -> bool {
        self.cluster.api.get(key).is_some_and(|it| !is_terminating(&it))
    }
}
