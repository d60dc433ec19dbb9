//! What the planner remembers from one look of a run to the next, and what it is given at each.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::Live,
    installation::{
        goal::Goal,
        intent::Intent,
        marks,
        observed::Observed,
        ownership,
        plan::{
            checks,
            loss::{announced::Announced, drain::Memory, namespace::NamespaceDeletion},
            prerequisite,
        },
        record::Record,
        refusal::Refusal,
        step::{Put, Step, Write},
    },
    manifest::{Id, Object},
};

pub type Planned<'a> = Result<Vec<Step<'a>>, Refusal>;

pub struct Planner<'a> {
    pub(super) goal: Goal<'a>,
    pub(super) intent: Intent,
    pub(super) announced: Announced,
    pub(super) drain: Memory,
    /// These are the UIDs of the Deployments, ReplicaSets and pods that the teardown has deleted.
    pub(super) stopped: BTreeSet<String>,
    /// The teardown has begun this often.
    pub(super) rounds: usize,
    /// This follows the teardown.
    pub(super) namespace: Option<NamespaceDeletion>,
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub record: &'a Record,
    pub observed: &'a Observed,
    pub replies: &'a Replies,
}

/// What the run's own steps have come to.
#[derive(Default)]
pub struct Replies {
    /// This is each document that has been written, as the cluster then had it.
    pub applied: BTreeMap<Id, Live>,
    /// A sync of each of these had begun before our writes, and may yet put back what was there.
    pub unended_syncs: Vec<Id>,
}

impl<'a> Planner<'a> {
    pub fn new(goal: Goal<'a>, intent: Intent) -> Self {
        let (announced, drain, stopped) = Default::default();
        Self { goal, intent, announced, drain, stopped, rounds: 0, namespace: None }
    }

    /// Judges an object that has changed between our look at it and our write, as that look would have.
    pub fn may_overwrite(
        &self,
        write: &Write,
        now: &Object,
        inventory: Option<&Live>,
        record: &Record,
    ) -> Result<(), Refusal> {
        if let Goal::Prerequisite(_) = self.goal {
            return prerequisite::check_overwrite(write, now);
        }
        if let Goal::Create(spec) | Goal::Update(spec) = self.goal {
            checks::check_overwrite(write.document, now, spec, record)?;
            checks::check_not_exported(write.document, now)?;
            checks::check_not_handed_over_since(write, now, spec)?;
        }
        if ownership::is_held_by_another(now, record) { self.check_inventory(inventory, record) } else { Ok(()) }
    }

    /// Of two runs that saw the same inventory, only the first may replace it. That holds even without the Leases.
    pub fn may_overwrite_inventory(&self, put: &Put, now: &Object, record: &Record) -> Result<(), Refusal> {
        if marks::owner(now) == marks::owner(&put.object) { Ok(()) } else { Err(self.taken_over(record)) }
    }

    /// Every later look of a run begins with this.
    pub(super) fn check_still_ours(&self, Facts { record, observed, .. }: Facts) -> Result<(), Refusal> {
        let Goal::Remove(..) = self.goal else { return self.check_inventory(observed.inventory_secret(), record) };
        match ownership::claim_since(observed, record, &self.stopped) {
            Some(by) => Err(Refusal::TakenOverMeanwhile { namespace: record.namespace.clone(), by }),
            None => Ok(()),
        }
    }

    fn check_inventory(&self, inventory: Option<&Live>, record: &Record) -> Result<(), Refusal> {
        let is_anothers = inventory.is_some_and(|live| ownership::is_held_by_another(live, record));
        if is_anothers { Err(self.taken_over(record)) } else { Ok(()) }
    }

    fn taken_over(&self, record: &Record) -> Refusal {
        let is_in_git = match self.goal {
            Goal::Create(spec) | Goal::Update(spec) => spec.is_in_git,
            Goal::Remove(..) | Goal::Prerequisite(_) => record.is_in_git,
        };
        Refusal::TakenOver { namespace: record.namespace.clone(), is_in_git }
    }
}
