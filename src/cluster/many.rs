//! Reading many named objects. Where they are most of their kind in a namespace, a list is far cheaper than a read of each.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, future::ready, stream};

use super::{Address, CONCURRENCY, Cluster, Error, Live, Query, concurrently, resource::SECRETS};
use crate::manifest::{Id, Object, Reference};

/// Fewer objects than this are read side by side in less time than a count and a list take one after the other.
const WORTH_A_LIST: usize = 100;

impl Cluster {
    /// Gives those of the objects that exist, in their order. One that names no namespace is looked for in `namespace`.
    pub async fn find_all(&self, references: Vec<Reference>, namespace: &str) -> Result<Vec<Live>, Error> {
        let mut listed = self.list_the_many(&references, namespace).await?;
        let reads = stream::iter(references).map(|reference| {
            let known = listed.remove(&reference.id);
            async move {
                match known {
                    Some(live) => Ok(Some(live)),
                    None => self.find(&reference, namespace).await,
                }
            }
        });
        reads.buffered(CONCURRENCY).try_filter_map(|found| ready(Ok(found))).try_collect().await
    }

    async fn list_the_many(&self, references: &[Reference], namespace: &str) -> Result<HashMap<Id, Live>, Error> {
        let mut alike = BTreeMap::<_, Vec<&Reference>>::new();
        for reference in references {
            let key = (reference.api_version(), &reference.id.kind, &reference.id.namespace);
            alike.entry(key).or_default().push(reference);
        }
        let groups = alike.into_values().filter(|group| group.len() >= WORTH_A_LIST);
        let lists = concurrently(groups.map(|group| self.list_alike(group, namespace)).collect::<Vec<_>>()).await?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// Gives nothing if a list would be dear or is refused, and then each object is read by its name.
    async fn list_alike(&self, alike: Vec<&Reference>, namespace: &str) -> Result<Vec<(Id, Live)>, Error> {
        let Some(Address { resource, namespace, .. }) = self.locate(alike[0], namespace).await? else {
            return Ok(Vec::new());
        };
        // A list would bring us the Secrets of others.
        if resource == SECRETS {
            return Ok(Vec::new());
        }
        let query = Query::within(&namespace);
        match self.count(&resource, query.clone()).await {
            Ok(count) if count <= 2 * alike.len() as u64 => {}
            Err(error) if !error.is_answer() => return Err(error),
            _ => return Ok(Vec::new()),
        }
        let ids: HashMap<&str, &Id> = alike.iter().map(|it| (it.id.name.as_str(), &it.id)).collect();
        let wanted = |object: Object| Some((Id::clone(ids.get(object.name())?), Live::new(&resource, object)));
        self.stream(&resource, query.whole_objects()).try_filter_map(|it| ready(Ok(wanted(it)))).try_collect().await
    }
}
