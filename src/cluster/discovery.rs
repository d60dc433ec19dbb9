//! From a kind to the resource that serves it.
//!
//! kube's `Discovery` asks for one group after the other, and fails as a whole if one is down. So this asks kube for
//! one API version at a time.

use std::collections::HashSet;

use futures::future::join_all;
use kube::{
    core::GroupVersion,
    discovery::{self, ApiCapabilities, ApiResource, Scope, verbs},
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Address, Cluster, Error, Resource,
    absence::is_bare_404,
    connection::{Mode, Purpose},
    resource::{WELL_KNOWN, escape},
};
use crate::manifest::{Reference, kinds::Kind, text};

/// Every kind of which a cluster stores objects, each in one version.
#[derive(Default)]
pub struct Catalog {
    pub resources: Vec<Resource>,
    /// The API versions that did not answer, such as that of a metrics server which is down.
    pub unavailable: Vec<String>,
}

impl Cluster {
    /// Gives nothing if the cluster does not serve the kind in that version. Only a find is taken from memory.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, Error> {
        if let Some(resource) = self.remembered(api_version, kind).await {
            return Ok(Some(resource));
        }
        self.despite_bare_404(|| self.served_in(api_version, kind, Instant::now())).await
    }

    /// Gives where an object is, in another version of its group if its own is no longer served, or nothing if the kind
    /// is gone. A namespaced object that names no namespace is in `namespace`.
    pub async fn locate(&self, reference: &Reference, namespace: &str) -> Result<Option<Address>, Error> {
        let (id, api_version) = (&reference.id, &reference.api_version());
        let found = match self.remembered(api_version, &id.kind).await {
            None => self.despite_bare_404(|| self.served_as(api_version, &id.kind)).await?,
            found => found,
        };
        let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
        Ok(found.map(|resource| resource.named(namespace, &id.name)))
    }

    /// Gives the resource that serves a kind, in `v1` or else in any version, if the cluster has it.
    pub async fn resource_of(&self, (group, kind): Kind) -> Result<Option<Resource>, Error> {
        let any = Reference::new(&format!("{group}/v1"), kind, "", "");
        Ok(self.locate(&any, "").await?.map(|address| address.resource))
    }

    pub async fn catalog(&self) -> Result<Catalog, Error> {
        let mut api_versions = vec!["v1".to_owned()];
        api_versions.extend(self.despite_bare_404(|| self.api_versions(Instant::now())).await?);
        let listings =
            api_versions.iter().map(|it| self.despite_bare_404(|| self.resources_in(it, Mode::Survey, Instant::now())));
        let (mut catalog, mut known) = (Catalog::default(), HashSet::new());
        for (api_version, listing) in api_versions.iter().zip(join_all(listings).await) {
            match listing {
                Ok(listing) => catalog.resources.extend(listing.into_iter().filter_map(|(resource, is_stored)| {
                    (is_stored && known.insert(resource.to_string())).then_some(resource)
                })),
                Err(error) if error.is_answer() => catalog.unavailable.push(api_version.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(catalog)
    }

    /// Gives nothing where a gateway does not tell.
    pub async fn kubernetes_minor(&self) -> Result<Option<u64>, Error> {
        // kube's own call fails if any field of the reply is missing, and the field `minor` is no number on some clouds.
        let ask = |client: kube::Client| async move {
            client.request::<Value>(http::Request::get("/version").body(Vec::new()).expect("it is valid")).await
        };
        let version = match self.send(&Purpose::new("discover the version of Kubernetes"), ask).await {
            Err(error) if error.is_forbidden() || error.code() == Some(404) => return Ok(None),
            result => result?,
        };
        Ok(text(&version["gitVersion"]).strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse().ok()))
    }

    /// This is for after CRDs have changed.
    pub async fn forget_discovery(&self) {
        self.discovered.resources.lock().await.clear();
    }

    /// Asks afresh for the kind in this version, and then in each other version of its group.
    pub(super) async fn served_as(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, Error> {
        let since = Instant::now();
        let mut found = self.served_in(api_version, kind, since).await?;
        if let Some((group, _)) = api_version.split_once('/')
            && found.is_none()
        {
            let is_sibling = |other: &&String| *other != api_version && other.split('/').next() == Some(group);
            for other in self.api_versions(since).await?.iter().filter(is_sibling) {
                if found.is_none() {
                    found = self.served_in(other, kind, since).await?;
                }
            }
        }
        Ok(found)
    }

    async fn remembered(&self, api_version: &str, kind: &str) -> Option<Resource> {
        let is_wanted = |it: &&Resource| it.kind == kind && it.api_version == api_version;
        if let Some(resource) = WELL_KNOWN.into_iter().find(is_wanted) {
            return Some(resource.clone());
        }
        let listing = self.discovered.resources.lock().await.get(api_version)?.clone();
        listing.0.try_lock().ok()?.1.iter().find(is_wanted).cloned()
    }

    async fn served_in(&self, api_version: &str, kind: &str, since: Instant) -> Result<Option<Resource>, Error> {
        let latest = self.discovered.resources.lock().await.entry(api_version.into()).or_default().clone();
        let ask = async {
            Ok(self.resources_in(api_version, Mode::Usual, since).await?.into_iter().map(|it| it.0).collect())
        };
        Ok(latest.asked_since(since, ask).await?.into_iter().find(|resource| resource.kind == kind))
    }

    /// Gives each resource, and whether the cluster stores its objects. There are none if the version is not served.
    async fn resources_in(
        &self,
        api_version: &str,
        mode: Mode,
        since: Instant,
    ) -> Result<Vec<(Resource, bool)>, Error> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let pinned = &GroupVersion::gv(&escape(group), &escape(version));
        let purpose = Purpose::new(format!("discover {api_version}")).in_mode(mode);
        let found =
            match self.send(&purpose, |client| async move { discovery::pinned_group(&client, pinned).await }).await {
                Err(error) if is_bare_404(&error) && api_version != "v1" => {
                    let is_listed = self.api_versions(since).await?.iter().any(|listed| listed == api_version);
                    return if is_listed { Err(error) } else { Ok(Vec::new()) };
                }
                result => result?,
            };
        let convert = |(found, abilities): (ApiResource, ApiCapabilities)| {
            let resource = Resource {
                api_version: api_version.to_owned().into(),
                kind: found.kind.into(),
                plural: found.plural.into(),
                is_namespaced: abilities.scope == Scope::Namespaced,
            };
            (resource, abilities.supports_operation(verbs::LIST) && abilities.supports_operation(verbs::DELETE))
        };
        Ok(found.recommended_resources().into_iter().map(convert).collect())
    }

    /// Gives every version of every group but the core one.
    async fn api_versions(&self, since: Instant) -> Result<Vec<String>, Error> {
        let ask = async {
            let purpose = Purpose::new("discover the API groups");
            let groups = self.send(&purpose, |client| async move { client.list_api_groups().await }).await?.groups;
            // An API server always has groups, and kube reads an object without any as an empty list.
            if groups.is_empty() {
                return Err(Error::Garbled { action: purpose.action });
            }
            Ok(groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version).collect())
        };
        self.discovered.api_versions.asked_since(since, ask).await
    }
}
