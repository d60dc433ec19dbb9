//! Waiting for many objects at once. Each kind is listed once and then watched, however many objects it has.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::{TryStreamExt, future::try_join_all};
use tokio::{sync::Notify, time::Instant};

use super::{
    Awaited,
    node::{Node, Nodes},
    tree::{self, Rules},
};
use crate::{
    cluster::{self, Change, Query, Resource},
    flux::{names, routine},
    manifest::{Id, Object, health::Health},
    operation::{Error, Operation},
    words::LONGEST_LIST,
};

/// Each judging goes through all the objects, so the gate rests this many times as long before the next. Otherwise its
/// work would grow with the square of their number while they change one by one.
const REST_AFTER_JUDGING: u32 = 20;

/// A feed is one list, and the watch that follows it.
struct Feed {
    resource: Resource,
    query: Query,
    /// Whether it has the awaited objects themselves. Any other feed has objects that may be below them, or their sources.
    has_awaited: bool,
}

#[derive(Default)]
struct Seen {
    awaited: Nodes,
    others: Nodes,
    /// These feeds, by their position, have listed all their objects.
    complete: BTreeSet<usize>,
    /// This is the whole of an object that is awaited by its name, for its fields.
    named: Option<Object>,
    /// This says of each object whether it was ready when it was last seen outside a routine run.
    was_ready: BTreeMap<Id, bool>,
}

impl Seen {
    fn nodes_of(&mut self, feed: &Feed) -> &mut Nodes {
        if feed.has_awaited { &mut self.awaited } else { &mut self.others }
    }

    fn health_of(&mut self, object: &Object) -> Health {
        let health = routine::despite_routine_run(object, self.was_ready.get(&object.id()).copied());
        if !routine::is_in_routine_run(object) {
            self.was_ready.insert(object.id(), health == Health::Ready);
        }
        health
    }
}

impl Awaited {
    /// Gives the object if it is awaited by its name.
    pub(super) async fn pass_gate(&self, op: &Operation, resource: &Resource) -> Result<Option<Object>, Error> {
        let feeds = op.outlast(|| self.feeds(op, resource)).await?;
        let (seen, changed) = (Mutex::new(Seen::default()), Notify::new());
        let following = feeds.iter().enumerate().map(|(position, feed)| {
            let (seen, changed) = (&seen, &changed);
            op.cluster.follow(&feed.resource, &feed.query, move |change| {
                self.note(&mut locked(seen), position, feed, change);
                changed.notify_one();
                None::<Infallible>
            })
        });
        let opening = async {
            let mut logged = BTreeMap::new();
            loop {
                changed.notified().await;
                let started = Instant::now();
                if !self.is_open(op, &locked(&seen), &feeds, &mut logged) {
                    tokio::time::sleep(started.elapsed() * REST_AFTER_JUDGING).await;
                    continue;
                }
                // One watch may lag behind another, and show a child as it was before its parent changed it. A list
                // that is made after the parent was seen to be ready cannot.
                let was_ready = locked(&seen).was_ready.clone();
                let fresh = op.outlast(|| self.list_afresh(op, &feeds, was_ready.clone())).await?;
                if self.is_open(op, &fresh, &feeds, &mut logged) {
                    return Ok(fresh.named);
                }
            }
        };
        tokio::select! {
            result = opening => result,
            Err(error) = try_join_all(following) => Err(error.into()),
        }
    }

    /// Gives the query for the awaited objects.
    pub(super) fn query(&self) -> Query {
        let query = Query::within(&self.object.id.namespace).whole_objects();
        match &self.label_selector {
            Some(selector) => query.labelled(selector),
            None => query.named(&self.object.id.name),
        }
    }

    async fn feeds(&self, op: &Operation, resource: &Resource) -> Result<Vec<Feed>, Error> {
        let mut feeds = vec![Feed { resource: resource.clone(), query: self.query(), has_awaited: true }];
        if !self.descendants {
            return Ok(feeds);
        }
        for kind in [names::KUSTOMIZATION, names::HELM_RELEASE].into_iter().chain(names::SOURCES) {
            if let Some(resource) = op.cluster.resource_of(kind).await? {
                feeds.push(Feed { resource, query: Query::default().whole_objects(), has_awaited: false });
            }
        }
        Ok(feeds)
    }

    async fn list_afresh(&self, op: &Operation, feeds: &[Feed], was_ready: BTreeMap<Id, bool>) -> Result<Seen, Error> {
        let seen = Mutex::new(Seen { was_ready, ..Seen::default() });
        let lists = feeds.iter().enumerate().map(|(position, feed)| {
            let seen = &seen;
            async move {
                let mut objects = op.cluster.stream(&feed.resource, feed.query.clone());
                loop {
                    match objects.try_next().await {
                        Ok(Some(object)) => self.note(&mut locked(seen), position, feed, Change::Listed(object)),
                        Ok(None) | Err(cluster::Error::NotServed { .. }) => break,
                        Err(error) => return Err(error),
                    }
                }
                self.note(&mut locked(seen), position, feed, Change::ListEnds);
                Ok(())
            }
        });
        try_join_all(lists).await?;
        Ok(seen.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn note(&self, seen: &mut Seen, position: usize, feed: &Feed, change: Change) {
        match change {
            Change::ListBegins => {
                seen.nodes_of(feed).retain(|id, _| id.kind != feed.resource.kind);
                seen.complete.remove(&position);
            }
            Change::ListEnds => {
                seen.complete.insert(position);
            }
            Change::Remove(object) => {
                seen.nodes_of(feed).remove(&object.id());
                seen.was_ready.remove(&object.id());
            }
            Change::Listed(object) | Change::Put(object) if feed.has_awaited => {
                let health = self.judge_given(&object, seen.health_of(&object));
                seen.awaited.insert(object.id(), Node::new(&object, health));
                seen.named = Some(object).filter(|_| self.label_selector.is_none());
            }
            Change::Listed(object) | Change::Put(object) => {
                let health = seen.health_of(&object);
                seen.others.insert(object.id(), Node::new(&object, health));
            }
        }
    }

    /// It also logs each cause that is not in `logged`, and tells the operation what to say if the time runs out.
    fn is_open(&self, op: &Operation, seen: &Seen, feeds: &[Feed], logged: &mut BTreeMap<Id, String>) -> bool {
        if seen.complete.len() < feeds.len() {
            return false;
        }
        let mut log = |id: &Id, why: &str| {
            if logged.insert(id.clone(), why.to_owned()).is_none_or(|known| known != why) {
                log::info!("waiting for {id}: {why}");
            }
        };
        if seen.awaited.len() < self.at_least {
            let why = match &self.label_selector {
                Some(selector) => {
                    format!("{} match {selector}, and at_least is {}.", seen.awaited.len(), self.at_least)
                }
                None => format!("{} does not exist.", self.object.id),
            };
            log(&self.object.id, &why);
            op.held_back_by(why, Vec::new());
            return false;
        }
        let rules = Rules { revision: self.revision.as_deref(), descendants: self.descendants };
        let verdict = tree::judge(&seen.awaited, &seen.others, &rules);
        verdict.causes.iter().for_each(|(id, why)| log(id, why));
        let address = |(id, _): &(Id, String)| {
            let feed = feeds.iter().find(|feed| id.is((feed.resource.group(), &feed.resource.kind)))?;
            Some(feed.resource.named(&id.namespace, &id.name))
        };
        op.held_back_by(verdict.drawn(), verdict.causes.iter().take(LONGEST_LIST).filter_map(address).collect());
        verdict.causes.is_empty()
    }
}

fn locked(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}
