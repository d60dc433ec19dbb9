//! Asking Flux to reconcile objects now, each after what it is built from.

use std::collections::BTreeSet;

use crate::{
    cluster::{Live, Query, concurrently},
    flux::{deployed, inputs, names},
    manifest::{Id, Object, health},
    operation::{Error, Operation},
};

/// It returns once each has answered, whether or not it is ready then.
pub(super) async fn reconcile(op: &Operation, objects: Vec<Live>, has_descendants: bool) -> Result<(), Error> {
    op.begin("waiting for Flux to answer the request to reconcile");
    let mut known: BTreeSet<_> = objects.iter().map(|live| live.id()).collect();
    let mut due = objects;
    while !due.is_empty() {
        let turn = take_independent(&mut due);
        ask_after_sources(op, turn.clone(), &mut known).await?;
        if has_descendants {
            let mut children = children(op, &turn).await?;
            children.retain(|child| known.insert(child.id()));
            due.extend(children);
        }
    }
    Ok(())
}

/// One that is asked while its dependency runs would find that not ready, and try again only after half a minute.
fn take_independent(due: &mut Vec<Live>) -> Vec<Live> {
    let ids: BTreeSet<_> = due.iter().map(|live| live.id()).collect();
    let turn: Vec<_> = due.extract_if(.., |live| !deployed::dependencies(live).any(|it| ids.contains(&it))).collect();
    if turn.is_empty() { std::mem::take(due) } else { turn }
}

async fn ask_after_sources(op: &Operation, objects: Vec<Live>, known: &mut BTreeSet<Id>) -> Result<(), Error> {
    let mut stages = vec![objects];
    while let Some(stage) = stages.last().filter(|stage| !stage.is_empty()) {
        let sources = stage.iter().flat_map(|live| inputs::of(live)).map(|input| input.source);
        let unseen: Vec<_> = sources.filter(|source| known.insert(source.id.clone())).collect();
        stages.push(op.cluster.find_all(unseen, "").await?);
    }
    for stage in stages.into_iter().rev() {
        concurrently(stage.iter().map(|live| ask(op, live))).await?;
    }
    Ok(())
}

/// The parents have only just run, so their children are read now. Flux's labels tell, even where Helm keeps no inventory.
async fn children(op: &Operation, parents: &[Live]) -> Result<Vec<Live>, Error> {
    let parents: BTreeSet<_> = parents.iter().map(|live| live.id()).collect();
    let mut children = Vec::new();
    for kind in [names::KUSTOMIZATION, names::HELM_RELEASE] {
        let Some(resource) = op.cluster.resource_of(kind).await? else { continue };
        let all = op.cluster.list(&resource, Query::default()).await?;
        let below = all.iter().filter(|it| deployed::parents(it).any(|parent| parents.contains(&parent)));
        children.extend(below.map(|it| it.reference()));
    }
    Ok(op.cluster.find_all(children, "").await?)
}

async fn ask(op: &Operation, live: &Live) -> Result<(), Error> {
    // No controller would answer for these.
    if health::is_suspended(live) || health::is_static(live) || live.is(names::EXTERNAL_ARTIFACT) {
        return Ok(());
    }
    // An ImagePolicy answers since Flux 2.7, which brought its `v1`. Before that it only follows its repository.
    let (group, kind) = names::IMAGE_POLICY;
    if live.is(names::IMAGE_POLICY) && op.cluster.discover(&format!("{group}/v1"), kind).await?.is_none() {
        return Ok(());
    }
    #[expect(clippy::disallowed_methods, reason = "this is the executor of `reconcile`")]
    let writer = op.cluster.writer();
    writer.patch(&live.address(), &names::reconcile_request(jiff::Timestamp::now())).await?;
    let look = |now: Option<&Object>| {
        // The commit that its source has just fetched may have it pruned.
        let Some(now) = now.filter(|now| !names::has_answered(now)) else { return Some(()) };
        let step = now.condition("Reconciling").map(|it| format!(", and says {}", health::describe(it)));
        op.waiting_for(&live.address(), format!("its controller has not answered yet{}", step.unwrap_or_default()));
        None
    };
    op.cluster.wait_until(&live.address(), look).await?;
    op.done_with(&live.address());
    Ok(())
}
