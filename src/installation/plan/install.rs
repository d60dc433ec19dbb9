//! Whether a create or an update may go ahead, and what it costs. A plan and each look of its apply ask this.

use std::collections::BTreeSet;

use super::{
    checks,
    inputs::Inputs,
    loss::{commit, update},
};
use crate::{
    flux::Version,
    git::Edits,
    installation::{
        files::Files,
        hazard::{Hazard, unless_empty},
        intent::Intent,
        inventory::Inventory,
        observed::Git,
        ownership::{self, Claim, Owner},
        record::Record,
        refusal::{Decision, Refusal},
        spec::Spec,
    },
    manifest::{Document, Role},
};

/// The outcome has the edits to commit, of which a resource without files has none.
pub fn judge_install(inputs: &Inputs) -> Decision<Edits> {
    let Inputs { spec, intent, record, observed, .. } = inputs;
    let in_git = match spec.files.as_ref().zip(observed.git.as_ref()) {
        Some((files, git)) => commit::judge(files, git, *intent, record, &commit::deployed_by_root(observed)),
        None => Decision { hazards: Vec::new(), outcome: Ok(Edits::new()) },
    };
    let hazards = [news(inputs), update::hazards(inputs), in_git.hazards].concat();
    let outcome = in_git.outcome.and_then(|edits| checks::check(inputs).map(|()| edits));
    under_protection(spec, Decision { hazards, outcome })
}

/// This is the part of [`judge_install`] that needs no cluster, and so even the plan of a create can ask it.
pub fn judge_commit(spec: &Spec, files: &Files, git: &Git, intent: Intent, record: &Record) -> Decision<Edits> {
    under_protection(spec, commit::judge(files, git, intent, record, &BTreeSet::new()))
}

fn under_protection(spec: &Spec, decision: Decision<Edits>) -> Decision<Edits> {
    // To turn the protection off would not help where someone else's objects are at stake.
    let is_refused_anyway = matches!(decision.outcome, Err(Refusal::PrunesOthersObjects(_)));
    if !spec.is_protected || is_refused_anyway || !decision.hazards.iter().any(Hazard::deletes_workloads) {
        return decision;
    }
    let (losses, others) = decision.hazards.into_iter().partition(Hazard::deletes_workloads);
    Decision { hazards: others, outcome: Err(Refusal::ProtectedFrom(losses)) }
}

/// Gives what the user should know, though nothing is lost by it.
fn news(inputs: &Inputs) -> Vec<Hazard> {
    let Inputs { spec, intent, observed, .. } = inputs;
    let mut hazards = Vec::from_iter(carrying_on(inputs));
    if intent.starts_afresh() && spec.is_wholly_known() {
        let undeclared = observed.controllers().map(|live| live.id()).filter(|id| !spec.has(id));
        hazards.extend(unless_empty(undeclared.collect(), Hazard::UndeclaredControllers));
    }
    if *intent == (Intent::Move { is_resumed: false }) && spec.is_in_git {
        hazards.push(Hazard::OtherClusterSyncsFiles);
    }
    let flux = spec.version.as_ref().and_then(|version| version.parse::<Version>().ok());
    if let Some((flux, kubernetes_minor)) = flux.zip(observed.kubernetes_minor)
        && kubernetes_minor < flux.oldest_kubernetes_minor()
    {
        hazards.push(Hazard::KubernetesTooOld { flux, kubernetes_minor });
    }
    let doubtful = observed.outdated.iter().filter(|it| !it.is_certain).cloned();
    hazards.extend(unless_empty(doubtful.collect(), Hazard::MayBeGivenOldVersions));
    // A refresh has told of the others, and a change to one of them would seem to be made.
    let is_news = |document: &&Document| inputs.record.unchanged_entry(document).is_none_or(|it| !it.is_handed_over);
    let handed_over = inputs.handed_over().filter(is_news).map(|document| document.object.id());
    hazards.extend(unless_empty(handed_over.collect(), Hazard::HandedOver));
    hazards
}

fn carrying_on(inputs: &Inputs) -> Option<Hazard> {
    let Inputs { spec, intent, record, observed, .. } = inputs;
    if ownership::claim(observed, record) != Claim::OtherResource || !(intent.starts_afresh() || spec.adopt) {
        return None;
    }
    let theirs = observed.inventory_secret().filter(|secret| inputs.owner_of(secret) == Owner::OtherResource);
    let items = theirs.map(|secret| Inventory::in_secret(secret).objects).unwrap_or_default();
    let left = items.into_iter().filter(|item| item.role != Role::Flux).map(|item| item.reference.id);
    Some(Hazard::CarriesOn { namespace: spec.namespace.clone(), left: left.filter(|id| !spec.has(id)).collect() })
}
