//! The verbs of the Kubernetes API that write.
//!
//! They need a [`Writer`], and `.clippy.toml` bans [`Cluster::writer`] everywhere but in the executors. So code that
//! observes or plans can make a dry run, but cannot change a cluster.

use kube::api::{Api, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};

use super::{
    Address, Cluster, Error, FIELD_MANAGER, Fence, Live, Resource, concurrently,
    connection::{Mode, Purpose},
};
use crate::manifest::Object;

/// No stored object has this version, and the API server ignores it when it creates one.
const VERSION_OF_NOTHING: &str = "1";

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    cluster: &'a Cluster,
    is_dry_run: bool,
    fence: Option<&'a Fence>,
    /// Its applies are made by this field manager.
    manager: &'a str,
}

#[derive(PartialEq)]
pub enum Deletion {
    IsDone,
    MayGoOn,
}

impl Cluster {
    pub fn writer(&self) -> Writer<'_> {
        Writer { cluster: self, is_dry_run: false, fence: None, manager: FIELD_MANAGER }
    }

    /// Its writes pass authorization, admission and validation, and are then thrown away.
    pub fn dry_run(&self) -> Writer<'_> {
        Writer { cluster: self, is_dry_run: true, fence: None, manager: FIELD_MANAGER }
    }
}

impl<'a> Writer<'a> {
    /// Gives a writer that sends nothing while the fence is shut.
    pub fn behind(self, fence: &'a Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    pub fn applying_as(self, manager: &'a str) -> Self {
        Self { manager, ..self }
    }

    /// Applies on the server's side, and takes over whatever fields conflict.
    pub async fn apply(&self, address: &Address, object: &Object) -> Result<Object, Error> {
        object.remember_if_secret();
        let params = PatchParams { dry_run: self.is_dry_run, ..PatchParams::apply(self.manager) };
        let (params, patch) = (&params.force().validation_strict(), &Patch::Apply(&object.0));
        let Address { resource, namespace, name } = address;
        let apply = |api: Api<DynamicObject>| async move { api.patch(name, params, patch).await };
        resource.object(self.cluster.request(resource, namespace, self.purpose("apply", address), apply).await?)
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
        object.remember_if_secret();
        let purpose = self.purpose("create", address);
        let cause = "its metadata has a value of the wrong type".to_owned();
        let object = &serde_json::from_value(object.0.clone())
            .map_err(|_| Error::Unsendable { action: purpose.action.clone(), cause })?;
        let params = &PostParams { dry_run: self.is_dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        let create = |api: Api<DynamicObject>| async move { api.create(params, object).await };
        address.resource.object(self.cluster.request(&address.resource, &address.namespace, purpose, create).await?)
    }

    /// Sends a JSON merge patch. Gives nothing if there is no such object.
    pub async fn patch(&self, address: &Address, patch: &Value) -> Result<Option<()>, Error> {
        Object(json!({ "apiVersion": "v1", "kind": address.resource.kind, "data": patch["data"] }))
            .remember_if_secret();
        let (params, patch) = (&self.merge_params(), &Patch::Merge(patch));
        let send = |api: Api<DynamicObject>| async move { api.patch(&address.name, params, patch).await.map(drop) };
        self.cluster.unless_gone(address, self.purpose("patch", address).for_metadata(), send).await
    }

    pub async fn patch_status(&self, address: &Address, patch: &Value) -> Result<(), Error> {
        let (params, patch) = (&self.merge_params(), &Patch::Merge(patch));
        let send = |api: Api<DynamicObject>| async move { api.patch_status(&address.name, params, patch).await };
        self.cluster.unless_gone(address, self.purpose("patch", address).for_metadata(), send).await.map(drop)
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
        let (mut fresh, mut backoff) = (None, self.cluster.backoff());
        loop {
            let live = fresh.as_ref().unwrap_or(seen);
            let Some(mut patch) = edit(live).map(Object) else { return Ok(()) };
            patch.put(&["metadata", "resourceVersion"], live.meta("resourceVersion"));
            match self.patch(&address, &patch).await {
                Err(error) if error.is_conflict() => backoff.give_way(error).await?,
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
    pub async fn delete(&self, seen: &Live) -> Result<Deletion, Error> {
        self.delete_if(seen, None).await.or_else(|error| ignore_conflict(error).map(|()| Deletion::MayGoOn))
    }

    /// Deletes the object only if nothing in it has changed since it was seen. Otherwise the error is a conflict.
    pub async fn delete_unchanged(&self, seen: &Live) -> Result<(), Error> {
        self.delete_if(seen, Some(seen.meta("resourceVersion").to_owned())).await.map(drop)
    }

    pub async fn delete_all(&self, seen: &[Live]) -> Result<(), Error> {
        let standing = seen.iter().filter(|live| !live.is_terminating());
        concurrently(standing.map(|live| self.delete(live))).await.map(drop)
    }

    async fn delete_if(&self, seen: &Live, resource_version: Option<String>) -> Result<Deletion, Error> {
        let address = &seen.address();
        if !self.is_dry_run {
            log::info!("deleting {address}");
        }
        let preconditions = Some(Preconditions { uid: Some(seen.meta("uid").to_owned()), resource_version });
        let params = &DeleteParams { dry_run: self.is_dry_run, preconditions, ..DeleteParams::background() };
        let delete = |api: Api<DynamicObject>| async move { api.delete(&address.name, params).await };
        let reply = self.cluster.unless_gone(address, self.purpose("delete", address).for_metadata(), delete).await?;
        // The API server answers with a Status only once it has removed the object.
        let is_gone = reply.is_none_or(|reply| reply.right().is_some_and(|status| status.is_success()));
        Ok(if is_gone { Deletion::IsDone } else { Deletion::MayGoOn })
    }

    fn merge_params(&self) -> PatchParams {
        PatchParams { dry_run: self.is_dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
    }

    fn purpose(&self, verb: &str, address: &Address) -> Purpose {
        let mode = if self.is_dry_run { Mode::DryRun } else { Mode::Usual };
        Purpose { mode, fence: self.fence.cloned().unwrap_or_default(), ..Purpose::new(format!("{verb} {address}")) }
    }
}

/// For a write whose conflict means that there is nothing left to do.
pub fn ignore_conflict(error: Error) -> Result<(), Error> {
    if error.is_conflict() { Ok(()) } else { Err(error) }
}
