//! The one place that decides that an object or a kind is gone.
//!
//! A 404 alone proves nothing: a gateway that has lost its route sends the very text that the API server sends for a
//! group that it does not serve. So an object is gone only if the API server names it as not found, and a kind only if
//! the API server answers with a list that lacks it. Callers get `None` or [`Error::NotServed`] for those, and some
//! other error for all that could not be read.

use std::time::Duration;

use kube::{Api, api::DynamicObject};

use super::{Address, Cluster, Error, Resource, connection::Purpose, error::Reason};

/// A gateway may find its route again, and discovery may lag behind a CRD's deletion.
const PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    /// Makes a request about one object. Gives nothing if the object or its kind is gone.
    pub(super) async fn unless_gone<T, F: Future<Output = kube::Result<T>>>(
        &self,
        address: &Address,
        purpose: Purpose,
        request: impl Fn(Api<DynamicObject>) -> F,
    ) -> Result<Option<T>, Error> {
        // The API server stores no object under a name that is not one part of a path.
        if matches!(address.name.as_str(), "" | "." | "..") || address.name.contains(['/', '%']) {
            return Ok(None);
        }
        match self.request(&address.resource, &address.namespace, purpose, request).await {
            Err(Error::NotServed { .. } | Error::Refused { reason: Reason::NoSuchObject, .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Makes a request about a resource, in one namespace or, if that is empty, in all.
    pub(super) async fn request<T, F: Future<Output = kube::Result<T>>>(
        &self,
        resource: &Resource,
        namespace: &str,
        purpose: Purpose,
        request: impl Fn(Api<DynamicObject>) -> F,
    ) -> Result<T, Error> {
        let attempt = || async {
            match self.send(&purpose, |client| request(resource.api(client, namespace))).await {
                Err(error) => Err(Box::pin(self.explained(error, resource)).await),
                success => success,
            }
        };
        self.despite_bare_404(attempt).await
    }

    /// Gives the error, with what discovery says of it if it is a bare 404.
    pub(super) async fn explained(&self, error: Error, resource: &Resource) -> Error {
        if !is_bare_404(&error) || resource.group().is_empty() {
            return error;
        }
        match self.served_as(&resource.api_version, &resource.kind).await {
            Ok(None) => {
                Error::NotServed { api_version: resource.api_version.to_string(), kind: resource.kind.to_string() }
            }
            Ok(Some(served)) if served.api_version != resource.api_version => error.for_reason(Reason::NoSuchVersion),
            Ok(Some(_)) => error,
            Err(unknown) => {
                log::debug!("cannot tell whether {resource} is served: {unknown}");
                error
            }
        }
    }

    /// Tries again for as long as the answer is a 404 that nothing explains, within a bound.
    pub(super) async fn despite_bare_404<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            match Box::pin(attempt()).await {
                Err(error) if is_bare_404(&error) && backoff.failing_for() < PATIENCE => {
                    backoff.pause_after(error).await;
                }
                result => return result,
            }
        }
    }
}

pub(super) fn is_bare_404(error: &Error) -> bool {
    error.code() == Some(404) && error.is_transient()
}
