//! The verbs of the Kubernetes API that write.
//!
//! They need a [`Writer`], and `.clippy.toml` bans [`Cluster::writer`] everywhere but in the executors. So code that
//! observes or plans can make a dry run, but cannot change a cluster.

use http::Method;
use serde_json::{Value, json};

use super::{
    Address, Cluster, Error, FIELD_MANAGER, Live, Resource,
    api::{METADATA, if_found, remember_if_secret, request},
    concurrently,
    connection::Request,
    resource::SECRETS,
};
use crate::manifest::Object;

const MOST_CONFLICTS: usize = 20;
/// No stored object has this version, and the API server ignores it when it creates one.
const VERSION_OF_NOTHING: &str = "1";

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    cluster: &'a Cluster,
    is_dry_run: bool,
}

impl Cluster {
    pub fn writer(&self) -> Writer<'_> {
        Writer { cluster: self, is_dry_run: false }
    }

    /// Its writes pass authorization, admission and validation, and are then thrown away.
    pub fn dry_run(&self) -> Writer<'_> {
        Writer { cluster: self, is_dry_run: true }
    }
}

impl Writer<'_> {
    /// Applies on the server's side, and takes over whatever fields conflict.
    pub async fn apply(&self, address: &Address, object: &Object) -> Result<Object, Error> {
        remember_if_secret(object);
        let query = self.query("force=true&fieldValidation=Strict");
        let request = request(Method::PATCH, "apply", address, &query).sending("application/apply-patch+yaml", object);
        self.send(address, request).await
    }

    /// Applies only if the cluster still holds what was `seen` there, or still holds nothing. Otherwise the error is
    /// a conflict.
    pub async fn apply_over(&self, address: &Address, object: &Object, seen: Option<&Object>) -> Result<Object, Error> {
        let mut object = object.clone();
        let version = seen.map_or(VERSION_OF_NOTHING, |seen| seen.meta("resourceVersion"));
        object.put(&["metadata", "resourceVersion"], version);
        self.apply(address, &object).await
    }

    pub async fn create(&self, address: &Address, object: &Object) -> Result<Object, Error> {
        remember_if_secret(object);
        let path = address.resource.path(&address.namespace) + &self.query("");
        let request = Request::new(Method::POST, path, format!("create {address}")).sending("application/json", object);
        self.send(address, request).await
    }

    /// Sends a JSON merge patch. Gives the new metadata, or nothing if there is no such object.
    pub async fn patch(&self, address: &Address, patch: &Value) -> Result<Option<Object>, Error> {
        self.patch_part(address, "", patch).await
    }

    pub async fn patch_status(&self, address: &Address, patch: &Value) -> Result<Option<Object>, Error> {
        self.patch_part(address, "/status", patch).await
    }

    /// Patches the very object that was seen, if it is still there, and not one that has taken its name since.
    pub async fn patch_seen(&self, seen: &Live, patch: &Value) -> Result<(), Error> {
        let is_same = |live: &Object| live.meta("uid") == seen.meta("uid");
        self.edit(&seen.resource, seen, |live| is_same(live).then(|| patch.clone())).await
    }

    /// Sends the merge patch that `edit` makes of the object's metadata, and makes it anew if the object changed
    /// meanwhile. It is done once `edit` has nothing to send or the object is gone.
    pub async fn edit(
        &self,
        resource: &Resource,
        seen: &Object,
        edit: impl Fn(&Object) -> Option<Value>,
    ) -> Result<(), Error> {
        self.edit_by(resource, seen, edit, |address| async move { self.cluster.get_metadata(&address).await }).await
    }

    /// Does as [`Self::edit`] for a patch that depends on more than metadata.
    pub async fn edit_whole(&self, seen: &Live, edit: impl Fn(&Object) -> Option<Value>) -> Result<(), Error> {
        self.edit_by(&seen.resource, seen, edit, |address| async move { self.cluster.get(&address).await }).await
    }

    async fn edit_by<Reading: Future<Output = Result<Option<Object>, Error>>>(
        &self,
        resource: &Resource,
        seen: &Object,
        edit: impl Fn(&Object) -> Option<Value>,
        read_again: impl Fn(Address) -> Reading,
    ) -> Result<(), Error> {
        let address = resource.of(seen);
        let (mut fresh, mut conflicts) = (None, 0);
        loop {
            let live = fresh.as_ref().unwrap_or(seen);
            let Some(mut patch) = edit(live).map(Object) else { return Ok(()) };
            patch.put(&["metadata", "resourceVersion"], live.meta("resourceVersion"));
            match self.patch(&address, &patch).await {
                Err(error) if error.is_conflict() && conflicts < MOST_CONFLICTS => conflicts += 1,
                result => return result.map(drop),
            }
            fresh = read_again(address.clone()).await?;
            if fresh.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn remove_finalizers(
        &self,
        resource: &Resource,
        seen: &Object,
        unwanted: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        self.edit(resource, seen, |live| {
            let kept: Vec<_> = live.finalizers().filter(|finalizer| !unwanted(finalizer)).collect();
            (kept.len() < live.finalizers().count()).then(|| json!({ "metadata": { "finalizers": kept } }))
        })
        .await
    }

    /// Deletes the very object that was seen, and not one that has taken its name since.
    pub async fn delete(&self, seen: &Live) -> Result<(), Error> {
        self.delete_if(seen, json!({ "uid": seen.meta("uid") })).await.or_else(ignore_conflict)
    }

    /// Deletes the object only if nothing in it has changed since it was seen. Otherwise the error is a conflict.
    pub async fn delete_unchanged(&self, seen: &Live) -> Result<(), Error> {
        self.delete_if(seen, json!({ "uid": seen.meta("uid"), "resourceVersion": seen.meta("resourceVersion") })).await
    }

    pub async fn delete_all(&self, seen: &[Live]) -> Result<(), Error> {
        let standing = seen.iter().filter(|live| !live.is_terminating());
        concurrently(standing.map(|live| self.delete(live))).await.map(drop)
    }

    async fn delete_if(&self, seen: &Live, preconditions: Value) -> Result<(), Error> {
        let address = seen.address();
        let mut options = json!({ "propagationPolicy": "Background", "preconditions": preconditions });
        let mut query = "";
        if self.is_dry_run {
            // The API server reads a deletion's options from the body alone. The query is for whoever reads its log.
            options["dryRun"] = json!(["All"]);
            query = "?dryRun=All";
        } else {
            log::info!("deleting {address}");
        }
        let request = request(Method::DELETE, "delete", &address, query).sending("application/json", &options);
        if_found(self.send(&address, request.accepting(METADATA)).await).map(drop)
    }

    async fn patch_part(&self, address: &Address, part: &str, patch: &Value) -> Result<Option<Object>, Error> {
        if address.resource == SECRETS {
            remember_if_secret(&Object(json!({ "apiVersion": "v1", "kind": "Secret", "data": patch["data"] })));
        }
        let request = request(Method::PATCH, "patch", address, &format!("{part}{}", self.query("")));
        if_found(self.send(address, request.sending("application/merge-patch+json", patch).accepting(METADATA)).await)
    }

    fn query(&self, more: &str) -> String {
        let manager = format!("?fieldManager={FIELD_MANAGER}");
        let parameters = [manager.as_str(), more, if self.is_dry_run { "dryRun=All" } else { "" }];
        parameters.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("&")
    }

    async fn send(&self, address: &Address, request: Request) -> Result<Object, Error> {
        self.cluster.object(address, if self.is_dry_run { request.probing() } else { request }).await
    }
}

/// For a write whose conflict means that there is nothing left to do.
pub fn ignore_conflict(error: Error) -> Result<(), Error> {
    if error.is_conflict() { Ok(()) } else { Err(error) }
}
