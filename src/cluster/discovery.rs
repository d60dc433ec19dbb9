//! From a kind to the resource that serves it.

use std::sync::Arc;

use http::Method;

use super::{
    Address, Cluster, Error, Resource,
    connection::Request,
    resource::{WELL_KNOWN, escape, group_version_path},
};
use crate::manifest::{Reference, array, text};

impl Cluster {
    /// Nothing if the cluster does not serve the kind in that version. Only finds are remembered.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, Error> {
        let is_wanted = |it: &&Resource| it.kind == kind && it.api_version == api_version;
        let find = |all: &[Resource]| all.iter().find(is_wanted).cloned();
        if let Some(resource) = WELL_KNOWN.into_iter().find(is_wanted) {
            return Ok(Some(resource.clone()));
        }
        if let Some(resource) = self.discovered.lock().await.get(api_version).and_then(|all| find(all)) {
            return Ok(Some(resource));
        }
        let listing = self.describe(group_version_path(api_version), api_version).await?;
        let all: Arc<[_]> = (array(&listing["resources"]).iter().filter(|it| !text(&it["name"]).contains('/')))
            .map(|it| Resource {
                api_version: api_version.to_owned().into(),
                kind: text(&it["kind"]).to_owned().into(),
                plural: text(&it["name"]).to_owned().into(),
                is_namespaced: it["namespaced"] == true,
            })
            .collect();
        self.discovered.lock().await.insert(api_version.to_owned(), all.clone());
        Ok(find(&all))
    }

    /// Where an object is, in another version of its group if its own is no longer served.
    /// Nothing if the kind is gone. A namespaced object that names no namespace is in `namespace`.
    pub async fn locate(&self, reference: &Reference, namespace: &str) -> Result<Option<Address>, Error> {
        let Reference { id, .. } = reference;
        let mut found = self.discover(&reference.api_version(), &id.kind).await?;
        if found.is_none() && !id.group.is_empty() {
            let group = self.describe(format!("/apis/{}", escape(&id.group)), &id.group).await?;
            for version in array(&group["versions"]) {
                if found.is_none() {
                    found = self.discover(text(&version["groupVersion"]), &id.kind).await?;
                }
            }
        }
        let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
        Ok(found.map(|resource| resource.named(namespace, &id.name)))
    }

    /// For after CRDs have changed.
    pub async fn forget_discovery(&self) {
        self.discovered.lock().await.clear();
    }

    async fn describe(&self, path: String, what: &str) -> Result<serde_json::Value, Error> {
        match self.connection.send(Request::new(Method::GET, path, format!("discover {what}"))).await {
            Err(error) if error.is_not_found() => Ok(serde_json::Value::Null),
            other => other,
        }
    }
}
