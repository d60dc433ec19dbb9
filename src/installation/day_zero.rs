//! The calls of `flux_prerequisite`. They go through the same planner, interpreter and world as an installation's.

use super::{
    goal::Goal,
    hazard::{Hazard, unless_empty},
    intent::Intent,
    interpreter, observe,
    plan::{self, Planner},
    real::RealWorld,
    record::Record,
    refusal::{Decision, Urgency},
    report,
};
pub use super::{
    plan::Holdings,
    prerequisite::{Deployer, Prerequisite},
};
use crate::{
    flux::Version,
    operation::{Error, Notice, Operation},
};

/// From the first write on, `record` tells the truth at every moment.
pub async fn apply(op: &Operation, prerequisite: &Prerequisite, record: &mut Record) -> Result<(), Error> {
    let (world, goal) =
        (RealWorld::new(op, &prerequisite.namespace, None, "an apply"), Goal::Prerequisite(prerequisite));
    op.run(async {
        if !record.is_blank() {
            op.is_on(&record.cluster).await?;
        }
        let intent = Intent::find(goal, record, op.cluster.identity().await?);
        interpreter::run(&world, Planner::new(goal, intent), record).await
    })
    .await
}

/// Says whether this is the record's cluster. If it is not, the record stays as it is.
pub async fn refresh(op: &Operation, record: &mut Record) -> Result<bool, Error> {
    let is_here = op.is_on(&record.cluster).await?;
    if is_here {
        let observed = observe::for_refresh_of_prerequisite(&op.cluster, record).await?;
        report(op, plan::refresh_prerequisite(record, &observed));
    }
    Ok(is_here)
}

/// Warns of what an apply would leave as it is, and of what would refuse it.
pub async fn preview(op: &Operation, prerequisite: &Prerequisite, record: &Record) -> Result<(), Error> {
    let observed = observe::for_prerequisite(&op.cluster, prerequisite).await?;
    let Decision { hazards, outcome } = plan::judge_prerequisite(prerequisite, record, &observed);
    report(op, hazards);
    if let Some(refusal) = outcome.err().filter(|refusal| refusal.urgency() != Urgency::WaitsForTheApply) {
        op.tell(refusal.as_forecast());
    }
    Ok(())
}

/// A plan with no change makes no look of its own, and has only this to say.
pub fn notice_of_others(holdings: Holdings) -> Option<Notice> {
    unless_empty(holdings.others, Hazard::LeftAsItIs).map(Notice::from)
}

/// This is for the plan of a Flux that comes after a prerequisite which a HelmRelease is to take over.
pub fn check_helm_can_take_over(version: &Version) -> Result<(), Error> {
    Ok(plan::check_flux(version)?)
}
