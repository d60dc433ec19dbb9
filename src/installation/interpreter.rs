//! Takes the planner's steps in their order. It makes no choices: where a step can end in two ways, it says what follows
//! each.

use std::collections::VecDeque;

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    hazard::Hazard,
    observed::Observed,
    plan::{Facts, Planner, Replies},
    record::Record,
    step::{Await, Deletion, Patch, Preparation, Put, Step, Write},
    world::{Push, World},
};
use crate::{
    cluster::{Live, concurrently},
    free_text,
    manifest::Document,
    operation::Error,
};

struct Interpreter<'a, 'r> {
    world: &'r dyn World,
    planner: Planner<'a>,
    record: &'r mut Record,
    observed: Observed,
    replies: Replies,
}

/// A refusal leaves `record` as it was. From the first write on it tells the truth at every moment, so the caller can
/// store it however the run ends.
pub(super) async fn run(world: &dyn World, planner: Planner<'_>, record: &mut Record) -> Result<(), Error> {
    let mut steps = VecDeque::from(planner.first_steps());
    let mut interpreter =
        Interpreter { world, planner, record, observed: Observed::default(), replies: Replies::default() };
    while let Some(step) = steps.pop_front() {
        for next in interpreter.take(step).await?.into_iter().rev() {
            steps.push_front(next);
        }
    }
    Ok(())
}

impl<'a> Interpreter<'a, '_> {
    /// Gives the steps that this one leads to.
    async fn take(&mut self, step: Step<'a>) -> Result<Vec<Step<'a>>, Error> {
        let world = self.world;
        match step {
            Step::Look(look, checkpoint) => {
                world.look(&look, self.record, &mut self.observed).await?;
                let facts = Facts { record: self.record, observed: &self.observed, replies: &self.replies };
                return Ok(self.planner.decide(checkpoint, facts)?);
            }
            Step::Begin(activity) => world.begin(activity),
            Step::Tell(hazards) => hazards.into_iter().for_each(|hazard| world.tell(hazard)),
            Step::Record(record) => *self.record = *record,
            Step::TakeTurn => world.take_turn().await?,
            Step::ShareCluster => world.share_cluster().await,
            Step::Rehearse(rehearsal) => world.rehearse(&rehearsal).await?,
            Step::LiftPolicies(rehearsal) => world.lift_policies(&rehearsal).await?,
            Step::Commit { commit, if_moved } => {
                if world.commit(&commit).await? == Push::BranchHasMoved {
                    return Ok(if_moved);
                }
            }
            Step::CreateNamespaces(all) => each(all.iter().map(|namespace| world.create_namespace(namespace))).await?,
            Step::Guard { policy, otherwise } => {
                match each(policy.iter().map(|put| world.apply(put, &|_, _| Ok(())))).await {
                    Err(Error::Cluster(error)) if error.is_final_refusal() => {
                        log::info!("no admission policy can guard the Namespace: {error}");
                        return Ok(otherwise);
                    }
                    result => result?,
                }
            }
            Step::StoreInventory(put) => self.store_inventory(&put).await?,
            Step::Migrate(crds) => each(crds.iter().map(|crd| world.migrate(crd))).await?,
            Step::Apply(writes) => self.apply_all(&writes).await?,
            Step::Patch(patches) => each(patches.iter().map(|patch| world.patch(patch))).await?,
            Step::Unlist(all) => each(all.iter().map(|(kustomization, ids)| world.unlist(kustomization, ids))).await?,
            Step::ForgetChart(release) => world.forget_chart(&release).await?,
            Step::RequestSync(address) => world.request_sync(&address).await?,
            Step::Delete(all) => each(all.iter().map(|(live, how)| world.delete(live, *how))).await?,
            Step::RemoveFinalizers(finalizers) => world.remove_finalizers(&finalizers).await?,
            Step::DeleteCrds { crds, others_finalizers } => world.delete_crds(&crds, &others_finalizers).await?,
            Step::Await(until) => self.replies.unended_syncs.extend(world.wait(&until).await?),
        }
        Ok(Vec::new())
    }

    async fn store_inventory(&mut self, put: &Put) -> Result<(), Error> {
        let (planner, record) = (&self.planner, &*self.record);
        match self.world.apply(put, &|now, _| planner.may_overwrite_inventory(put, now, record)).await {
            Ok(stored) => self.observed.add([stored]),
            Err(Error::Cluster(error)) if error.is_final_refusal() => {
                self.world.tell(Hazard::NoInventory(free_text::hidden_in(&error.to_string())));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The other writes run on after an error, so that the record knows how each has ended.
    async fn apply_all(&mut self, writes: &[Write<'a>]) -> Result<(), Error> {
        let (world, planner, before) = (self.world, &self.planner, &self.record.clone());
        let mut running = FuturesUnordered::new();
        for write in writes {
            running.push(async move { (write, apply(world, write, planner, before).await) });
        }
        let mut first_error = None;
        while let Some((write, result)) = running.next().await {
            match result {
                Ok(live) if write.is_recorded => {
                    self.record.put_applied(write.document, &live);
                    self.replies.applied.insert(write.document.object.id(), live);
                }
                Ok(_) => {}
                Err(error) => first_error = first_error.or(Some(with_origin(error, write.document))),
            }
        }
        first_error.map_or(Ok(()), Err)
    }
}

async fn apply(world: &dyn World, write: &Write<'_>, planner: &Planner<'_>, record: &Record) -> Result<Live, Error> {
    let put = &write.put;
    for preparation in &write.preparations {
        match preparation {
            Preparation::AwaitGone(live) => drop(world.wait(&Await::Gone(vec![live.clone()])).await?),
            Preparation::Replace(live) => {
                world.try_create(put).await?;
                world.delete(live, Deletion::Awaited).await?;
            }
            Preparation::Edit(edit) => world.patch(&Patch::at(put.address.clone(), edit.clone())).await?,
        }
    }
    let result = world.apply(put, &|now, inventory| planner.may_overwrite(write, now, inventory, record)).await;
    if let Some(edit) = &write.if_refused
        && matches!(&result, Err(Error::Cluster(error)) if error.is_final_refusal())
    {
        world.patch(&Patch::at(put.address.clone(), edit.clone())).await?;
    }
    result
}

fn each<'w, T: Send + 'w>(
    work: impl Iterator<Item = impl Future<Output = Result<T, Error>> + Send + 'w>,
) -> impl Future<Output = Result<(), Error>> + 'w {
    let all = concurrently(work);
    async { all.await.map(drop) }
}

fn with_origin(error: Error, document: &Document) -> Error {
    match error {
        Error::Cluster(error) if error.is_final_refusal() => Error::refusal(
            format!("The cluster refused {}", document.object.id()),
            format!("{}: {error}", document.origin),
        ),
        other => other,
    }
}
