//! Whether a destroy removes Flux at all, and whether a drain comes before that and the namespace after it.

use super::{
    drain::{Drain, Memory, Survey},
    extent::Extent,
    namespace::NamespaceDeletion,
    teardown::{self, Teardown},
};
use crate::installation::{
    goal::{OnDestroy, OnNamespace, Removal},
    hazard::{Hazard, Workloads},
    intent::Intent,
    marks,
    observed::Observed,
    ownership::{self, Claim},
    record::Record,
    refusal::{Decision, Refusal},
    step::{Scan, Stage},
};

/// The parts of an uninstall, in the order in which they run.
pub struct Uninstall {
    /// This is the record with whatever only the inventory on the cluster knew.
    pub record: Record,
    /// It begins at this stage.
    pub drain: Option<(Drain, Stage)>,
    pub teardown: Teardown,
    pub namespace: Option<NamespaceDeletion>,
}

/// There is no uninstall where the resource is only removed from state.
pub fn judge_uninstall(
    removal: Removal,
    intent: Intent,
    record: &Record,
    observed: &Observed,
) -> Decision<Option<Uninstall>> {
    if let Some(reason) = reason_to_do_nothing(intent, record, observed) {
        return Decision { hazards: vec![reason], outcome: Ok(None) };
    }
    let mut hazards = Vec::new();
    let outcome = check_unprotected(removal, intent, record)
        .and_then(|()| uninstall(removal, intent, observed.recover(record), observed, &mut hazards));
    Decision { hazards, outcome: outcome.map(Some) }
}

pub fn check_unprotected(removal: Removal, intent: Intent, record: &Record) -> Result<(), Refusal> {
    let is_exempt = matches!(intent, Intent::Forget | Intent::HandOver) || intent.removes_failed_create();
    if removal.is_protected && !is_exempt {
        return Err(Refusal::ProtectedFromUninstall { namespace: record.namespace.clone() });
    }
    Ok(())
}

/// Gives the look through every kind that a removal needs, which is none unless it deletes what is not ours.
pub fn scan_for(removal: Removal, intent: Intent) -> Option<Scan> {
    if fate_of_workloads(removal, intent) == Workloads::AreDrained {
        Some(Scan::WhatFluxDeployed)
    } else if removal.namespace != OnNamespace::Keep {
        Some(Scan::Namespace)
    } else {
        None
    }
}

pub fn extent(removal: Removal) -> Extent {
    if removal.mode == OnDestroy::KeepCrds { Extent::AllButCrds } else { Extent::Everything }
}

pub fn of_teardown(teardown: &Teardown, removal: Removal, intent: Intent, observed: &Observed) -> Vec<Hazard> {
    let mut hazards = vec![Hazard::Uninstalls {
        namespace: observed.namespace.clone(),
        deletes_crds: !teardown.crds.is_empty(),
        with_crds: teardown.going_with_crds(observed),
        own: [teardown.workloads(), teardown.secrets(), teardown.own_flux_objects()].concat(),
        workloads: fate_of_workloads(removal, intent),
    }];
    if !teardown.finalizers.never_in.is_empty() {
        hazards.push(Hazard::SharesCrds { neighbours: teardown.finalizers.never_in.clone() });
    } else if removal.mode == OnDestroy::KeepCrds {
        hazards.push(Hazard::KeepsCrds(teardown::counts(teardown.finalizers.of_crds.iter(), observed)));
    }
    hazards.extend(teardown.warnings());
    hazards
}

fn reason_to_do_nothing(intent: Intent, record: &Record, observed: &Observed) -> Option<Hazard> {
    let namespace = record.namespace.clone();
    if intent == Intent::HandOver {
        return Some(Hazard::HasSuccessor { namespace });
    }
    if record.is_blank() {
        return Some(Hazard::Unrecognised { namespace });
    }
    if record.cluster != observed.cluster {
        return Some(Hazard::OnAnotherCluster);
    }
    if intent == Intent::Forget {
        return Some(Hazard::Forgets { namespace, in_namespace: teardown::counts(observed.flux_crds(), observed) });
    }
    match ownership::claim(observed, record) {
        Claim::Ours | Claim::Nobody => None,
        claim => Some(Hazard::LeftAlone { namespace, to: claim }),
    }
}

fn uninstall(
    removal: Removal,
    intent: Intent,
    mut record: Record,
    observed: &Observed,
    hazards: &mut Vec<Hazard>,
) -> Result<Uninstall, Refusal> {
    // Had that takeover reached a controller, there would be no uninstall. So what it has marked is still ours.
    if let Some(inventory) = observed.inventory_secret().filter(|it| ownership::is_held_by_another(it, &record)) {
        record.former_owner = marks::owner(inventory).map(String::from);
    }
    let teardown = Teardown::new(&extent(removal), intent, &record, observed);
    hazards.extend(of_teardown(&teardown, removal, intent, observed));

    let mut drain = None;
    if fate_of_workloads(removal, intent) == Workloads::AreDrained {
        // A destroy that is run again may find that the first one has got as far as stopping the controllers.
        let is_past_flux = record.drain.is_drained && observed.controllers().next().is_none();
        let stage = if is_past_flux { Stage::AfterFlux } else { Stage::UnderFlux };
        let survey = Survey { options: removal.drain, stage, record: &record, observed, memory: &Memory::default() };
        let (planned, _) = drain.insert((Drain::new(&survey)?, stage));
        hazards.extend(planned.hazards(observed));
        planned.check_leftovers(&survey, false)?;
    }

    let mut namespace = None;
    if removal.namespace != OnNamespace::Keep && matches!(intent, Intent::CleanUp { .. }) {
        hazards.push(Hazard::KeepsNamespaceAndFiles(record.namespace.clone()));
    } else if let Some(deletion) = NamespaceDeletion::new(removal.namespace, &teardown, observed) {
        let (goes, said) = deletion.judge(observed)?;
        hazards.extend(said);
        namespace = goes.then_some(deletion);
    }
    Ok(Uninstall { record, drain, teardown, namespace })
}

fn fate_of_workloads(removal: Removal, intent: Intent) -> Workloads {
    match (removal.mode, intent) {
        (OnDestroy::Drain, Intent::Destroy) => Workloads::AreDrained,
        // Terraform destroys these in order to install Flux again in the same place, and not to be rid of it.
        (OnDestroy::Drain, _) => Workloads::StayDespiteDrain,
        _ => Workloads::Stay,
    }
}
