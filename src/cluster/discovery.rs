//! From a kind to the resource that serves it.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use http::Method;
use serde_json::Value;

use super::{
    Address, Cluster, Error, Resource,
    connection::Request,
    resource::{WELL_KNOWN, escape, group_version_path},
};
use crate::manifest::{Reference, array, text};

/// Every kind of which a cluster stores objects, each in one version.
#[derive(Default)]
pub struct Catalog {
    pub resources: Vec<Resource>,
    /// The API versions that did not answer, such as that of a metrics server which is down.
    pub unavailable: Vec<String>,
}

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
        let all: Arc<[_]> = entries(&listing).map(|entry| resource_of(entry, api_version)).collect();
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

    pub async fn catalog(&self) -> Result<Catalog, Error> {
        let groups = self.describe("/apis".to_owned(), "the API groups").await?;
        let versions = array(&groups["groups"]).iter().flat_map(|group| array(&group["versions"]));
        let api_versions: Vec<_> = ["v1"].into_iter().chain(versions.map(|it| text(&it["groupVersion"]))).collect();
        let listings = join_all(api_versions.iter().map(|api_version| {
            let request = Request::new(Method::GET, group_version_path(api_version), format!("discover {api_version}"));
            self.connection.send(request.probing())
        }));
        let (mut catalog, mut known) = (Catalog::default(), HashSet::new());
        for (api_version, listing) in api_versions.iter().zip(listings.await) {
            match listing {
                Ok(listing) => {
                    let allows = |entry: &Value, verb: &str| array(&entry["verbs"]).contains(&verb.into());
                    let stored = entries(&listing).filter(|entry| allows(entry, "list") && allows(entry, "delete"));
                    let resources = stored.map(|entry| resource_of(entry, api_version));
                    catalog.resources.extend(resources.filter(|resource| known.insert(resource.to_string())));
                }
                Err(error) if error.is_not_found() => {}
                Err(error) if error.code().is_some() => catalog.unavailable.push((*api_version).to_owned()),
                Err(error) => return Err(error),
            }
        }
        Ok(catalog)
    }

    pub async fn kubernetes_minor(&self) -> Result<Option<u64>, Error> {
        let version = match self.describe("/version".to_owned(), "the version of Kubernetes").await {
            Err(error) if error.is_forbidden() => return Ok(None),
            result => result?,
        };
        // The field `minor` is no number on some clouds.
        Ok(text(&version["gitVersion"]).strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse().ok()))
    }

    /// For after CRDs have changed.
    pub async fn forget_discovery(&self) {
        self.discovered.lock().await.clear();
    }

    async fn describe(&self, path: String, what: &str) -> Result<Value, Error> {
        match self.connection.send(Request::new(Method::GET, path, format!("discover {what}"))).await {
            Err(error) if error.is_not_found() => Ok(Value::Null),
            other => other,
        }
    }
}

/// The resources of a listing, less its subresources.
fn entries(listing: &Value) -> impl Iterator<Item = &Value> {
    array(&listing["resources"]).iter().filter(|entry| !text(&entry["name"]).contains('/'))
}

fn resource_of(entry: &Value, api_version: &str) -> Resource {
    Resource {
        api_version: api_version.to_owned().into(),
        kind: text(&entry["kind"]).to_owned().into(),
        plural: text(&entry["name"]).to_owned().into(),
        is_namespaced: entry["namespaced"] == true,
    }
}
