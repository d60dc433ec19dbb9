//! The verbs of the Kubernetes API that read, on objects as JSON. Those that write are in `write`.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream, FuturesUnordered},
};
use kube::{
    Client,
    api::{DynamicObject, ListParams, ObjectList, PostParams},
};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};

use super::{
    Address, Error, Live, Resource,
    backoff::{Backoff, Faults},
    connection::{self, Connection, Mode, Purpose, Warnings},
    crowd::Waiters,
    discovered::Discovered,
    resource::{ACCESS_REVIEWS, NAMESPACES},
};
use crate::{
    access::Settings,
    manifest::{Object, Reference},
};

/// Part of what we store on clusters: never change it.
pub const FIELD_MANAGER: &str = "terraform-provider-flux";
const PAGE: u32 = 500;
/// A whole object with its status and its `managedFields` takes many times the memory of its metadata.
const PAGE_OF_WHOLE_OBJECTS: u32 = 100;
/// A cluster that has not answered by now is unreachable.
const FIRST_CONTACT: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Cluster {
    settings: Settings,
    connection: OnceCell<Connection>,
    identity: OnceCell<String>,
    /// This is how the first contact has failed. It is kept, so that many resources do not each wait for the same end.
    first_failure: Mutex<Option<Error>>,
    faults: Faults,
    warnings: Warnings,
    pub(super) discovered: Discovered,
    pub(super) waiters: Waiters,
}

/// Which objects to list. By default: all namespaces, and metadata only.
#[derive(Clone, Default)]
pub struct Query {
    pub(super) namespace: String,
    selectors: ListParams,
    is_whole: bool,
    mode: Mode,
}

impl Query {
    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { selectors: self.selectors.labels(selector), ..self }
    }

    pub fn with_fields(self, selector: &str) -> Self {
        Self { selectors: self.selectors.fields(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.with_fields(&format!("metadata.name={name}"))
    }

    pub fn whole_objects(self) -> Self {
        Self { is_whole: true, ..self }
    }

    /// This is for a kind that may be broken and that the caller can do without, so its fault is not waited out.
    pub fn for_survey(self) -> Self {
        Self { mode: Mode::Survey, ..self }
    }

    pub(super) fn first_page(&self) -> ListParams {
        self.selectors.clone().limit(if self.is_whole { PAGE_OF_WHOLE_OBJECTS } else { PAGE })
    }

    pub(super) fn purpose(&self, verb: &str, resource: &Resource) -> Purpose {
        let action = match self.namespace.as_str() {
            "" => format!("{verb} {resource}"),
            namespace => format!("{verb} {resource} in namespace {namespace}"),
        };
        Purpose { mode: self.mode, wants_metadata: !self.is_whole, ..Purpose::new(action) }
    }
}

impl Cluster {
    /// No file is read and no plugin is run before the first request.
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// The UID of `kube-system`, which lasts as long as the cluster. Ask for this before anything else.
    pub async fn identity(&self) -> Result<&str, Error> {
        let ask = || async {
            let mut failure = self.first_failure.lock().await;
            if let Some(error) = &*failure {
                return Err(error.clone());
            }
            let garbled = Error::Garbled { action: "identify the cluster".into() };
            let uid = self.uid_of_namespace("kube-system").await.and_then(|uid| uid.ok_or(garbled));
            uid.inspect_err(|error| *failure = Some(error.clone()))
        };
        Ok(self.identity.get_or_try_init(ask).await?)
    }

    /// Has the next call for the cluster's identity ask the cluster again.
    pub async fn forget_first_failure(&self) {
        *self.first_failure.lock().await = None;
    }

    /// Whether the first contact found no cluster. One that has told its identity is not gone, whatever fails later.
    pub fn seems_gone(&self) -> bool {
        // The lock is held only while someone asks again, and then nothing is known yet.
        self.first_failure.try_lock().is_ok_and(|failure| failure.as_ref().is_some_and(Error::is_unreachable))
    }

    /// This is a first contact. Signing in comes before its time begins, so that a slow plugin is no slow cluster.
    pub async fn uid_of_namespace(&self, name: &str) -> Result<Option<String>, Error> {
        let (server, address) = (self.connection().await?.server.clone(), NAMESPACES.named("", name));
        let purpose = Purpose::new(format!("get {address}")).for_metadata().in_mode(Mode::FirstContact);
        let mut asking = pin!(self.get_for(&address, purpose));
        let Ok(found) = tokio::time::timeout(FIRST_CONTACT, &mut asking).await else {
            return Err(self.faults().pop().unwrap_or(connection::silence(&server)));
        };
        Ok(found?.map(|namespace| namespace.meta("uid").to_owned()))
    }

    /// Gives the warnings that have come since the last call, each of which is given only once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    pub fn backoff(&self) -> Backoff {
        self.faults.backoff()
    }

    /// Gives the errors of all that is being tried again.
    pub fn faults(&self) -> Vec<Error> {
        self.faults.current()
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Object>, Error> {
        self.get_for(address, Purpose::new(format!("get {address}"))).await
    }

    pub async fn get_metadata(&self, address: &Address) -> Result<Option<Object>, Error> {
        self.get_for(address, Purpose::new(format!("get {address}")).for_metadata()).await
    }

    /// The object, if it and its kind still exist. One that names no namespace is looked for in `namespace`.
    pub async fn find(&self, reference: &Reference, namespace: &str) -> Result<Option<Live>, Error> {
        let Some(address) = self.locate(reference, namespace).await? else { return Ok(None) };
        Ok(self.get(&address).await?.map(|object| Live::new(&address.resource, object)))
    }

    /// Holds one page at a time. An object may come twice, if the listing outlasts the server's history.
    pub fn stream<'a>(&'a self, resource: &'a Resource, query: Query) -> BoxStream<'a, Result<Object, Error>> {
        let pages = stream::try_unfold((query, Some(String::new())), move |(query, token)| async move {
            let Some(token) = token else { return Ok(None) };
            let page = match self.page(resource, &query, query.first_page().continue_token(&token)).await {
                Err(error) if error.code() == Some(410) => self.page(resource, &query, query.first_page()).await?,
                page => page?,
            };
            let next = page.metadata.continue_.filter(|token| !token.is_empty());
            Ok::<_, Error>(Some((stream::iter(page.items).map(|item| resource.object(item)), (query, next))))
        });
        pages.try_flatten().boxed()
    }

    pub async fn list(&self, resource: &Resource, query: Query) -> Result<Vec<Object>, Error> {
        self.stream(resource, query).try_collect().await
    }

    /// In one request, however many there are.
    pub async fn count(&self, resource: &Resource, query: Query) -> Result<u64, Error> {
        let page = self.page(resource, &query, query.first_page().limit(1)).await?;
        Ok(page.items.len() as u64 + page.metadata.remaining_item_count.unwrap_or(0).unsigned_abs())
    }

    /// A sample of a resource's objects, in one request.
    pub async fn first_page(&self, resource: &Resource, query: Query) -> Result<Vec<Object>, Error> {
        self.page(resource, &query, query.first_page()).await?.into_iter().map(|item| resource.object(item)).collect()
    }

    /// Whether our identity may use `verb` on the address. An empty namespace or name stands for all.
    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool, Error> {
        let data = json!({ "spec": { "resourceAttributes": {
            "verb": verb, "group": address.resource.group(), "resource": address.resource.plural,
            "namespace": address.namespace, "name": address.name,
        }}});
        let (review, params) =
            (&DynamicObject { types: None, metadata: Default::default(), data }, &PostParams::default());
        let purpose = Purpose::new(format!("check the right to {verb} {}", address.resource));
        let answer = self.request(&ACCESS_REVIEWS, "", purpose, |api| async move { api.create(params, review).await });
        Ok(answer.await?.data["status"]["allowed"] == true)
    }

    /// Every request to the cluster is made here.
    pub(super) async fn send<T, F: Future<Output = kube::Result<T>>>(
        &self,
        purpose: &Purpose,
        request: impl FnOnce(Client) -> F,
    ) -> Result<T, Error> {
        let client = self.connection().await?.client.clone();
        purpose.attend(request(client)).await.map_err(|error| purpose.failure(error))
    }

    pub(super) async fn connection(&self) -> Result<&Connection, Error> {
        self.connection.get_or_try_init(|| Connection::open(&self.settings, &self.faults, &self.warnings).boxed()).await
    }

    async fn get_for(&self, address: &Address, purpose: Purpose) -> Result<Option<Object>, Error> {
        let found = self.unless_gone(address, purpose, |api| async move { api.get(&address.name).await }).await?;
        found.map(|found| address.resource.object(found)).transpose()
    }

    async fn page(
        &self,
        resource: &Resource,
        query: &Query,
        page: ListParams,
    ) -> Result<ObjectList<DynamicObject>, Error> {
        let (page, purpose) = (&page, query.purpose("list", resource));
        self.request(resource, &query.namespace, purpose, |api| async move { api.list(page).await }).await
    }
}

/// Results in the order given; the first error in time ends the rest. The connection bounds what is in flight.
pub fn concurrently<'a, T: Send + 'a, E: Send + 'a>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T, E>> + Send + 'a>,
) -> BoxFuture<'a, Result<Vec<T>, E>> {
    let numbered = work.into_iter().enumerate().map(|(index, task)| async move { Ok((index, task.await?)) });
    let all = numbered.collect::<FuturesUnordered<_>>().try_collect::<BTreeMap<_, _>>();
    Box::pin(async { Ok(all.await?.into_values().collect()) })
}
