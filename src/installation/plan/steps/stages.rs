//! The order in which objects are applied.

use crate::{
    cluster::Address,
    installation::step::{Await, Step, Write},
    manifest::kinds::{self, Stage},
};

const STAGES: [(Stage, &str); 5] = [
    (Stage::Definitions, "applying CRDs and roles"),
    (Stage::Settings, "applying accounts and settings"),
    (Stage::Workloads, "applying the controllers"),
    (Stage::Custom, "applying custom objects"),
    (Stage::Hooks, "applying webhooks"),
];

/// `crds` are those that may not be established yet.
pub(super) fn apply(mut writes: Vec<Write<'_>>, mut crds: Vec<Address>) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for (stage, activity) in STAGES {
        // Controllers crash without their CRDs, and objects cannot be made without theirs.
        if stage == Stage::Workloads {
            steps.push(Step::Begin("waiting for the CRDs to be established"));
            steps.push(Step::Await(Await::Established(std::mem::take(&mut crds))));
        }
        let of_stage = writes.extract_if(.., |write| kinds::stage(&write.document.object.id()) == stage);
        steps.extend([Step::Begin(activity), Step::Apply(of_stage.collect())]);
    }
    steps
}
