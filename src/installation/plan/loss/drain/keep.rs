//! What must stay in a drain, and why.

use super::{
    Kept, Stage, Survey, bill,
    going::Going,
    needs::Needs,
    tree::{Ids, Tree, reach},
    workloads::Workloads,
};
use crate::{
    cluster::Live,
    flux::{self, deployed, names},
    installation::{
        hazard::Reason,
        marks,
        observed::{Observed, Scan},
        plan::loss::spare,
        record::Record,
    },
    manifest::{Id, Role, kinds},
};

/// Gives what stays by its own right, with all that follows from that, and what an earlier look or run has kept.
pub(super) fn at_first(survey: &Survey, tree: &Tree, workloads: &Workloads) -> Kept {
    let mut kept: Kept =
        tree.objects.iter().filter_map(|(id, live)| Some((id.clone(), own_reason(live, tree, survey)?))).collect();
    spread(tree, workloads, &mut kept);
    for (id, live) in tree.objects {
        // A drain protects only what a deployer lists, and an owner may copy that mark to what it makes.
        let is_a_copy = has_owner(live) && !survey.record.drain.altered.contains(&live.reference());
        let is_spared = marks::is_protected_by_us(live) && !is_a_copy && !survey.record.drain.is_postponed(id);
        if let Some(reason) = survey.memory.kept.get(id).cloned().or(is_spared.then_some(Reason::KeptBefore)) {
            kept.entry(id.clone()).or_insert(reason);
        }
    }
    kept
}

fn own_reason(live: &Live, tree: &Tree, survey: &Survey) -> Option<Reason> {
    let Survey { record, observed, .. } = survey;
    if names::deploys_workloads(&live.id()) {
        of_deployer(live, tree, survey)
    } else if is_part_of_flux(live, record, observed) {
        Some(Reason::PartOfFlux)
    } else if is_protected_by_user(live) && !(is_revision(&live.id()) && has_owner(live)) {
        Some(Reason::Protected)
    } else if live.is(kinds::NAMESPACE) && !observed.scan.unavailable.is_empty() {
        Some(Reason::WouldHang(observed.scan.unavailable.join(" and ")))
    } else {
        may_take_unread(live, &observed.scan)
    }
}

/// Kubernetes copies a workload's annotations to these, and leaves them there once the workload has lost them.
fn is_revision(id: &Id) -> bool {
    id.is(kinds::REPLICA_SET) || id.is(("apps", "ControllerRevision"))
}

fn has_owner(live: &Live) -> bool {
    live["metadata"]["ownerReferences"][0].is_object()
}

/// A drain sets only the switch against pruning.
fn is_protected_by_user(live: &Live) -> bool {
    let others = [names::NEVER_APPLY, names::NEVER_RECONCILE];
    spare::is_protected(live) || others.into_iter().any(|switch| deployed::has_switch(live, switch))
}

/// Adds all that follows from what is kept, and all that is needed by whatever stays. Gives what goes then.
pub(super) fn with_all_it_needs<'a>(
    survey: &Survey,
    tree: &Tree<'a>,
    needs: &Needs<'a, '_>,
    kept: &mut Kept,
) -> Going<'a> {
    loop {
        spread(tree, needs.workloads, kept);
        let (going, mut more) = (Going::new(survey, tree, needs.workloads, kept), Kept::new());
        for id in tree.objects.keys().filter(|id| !going.has(id)) {
            for needed in
                needed_by(id, kept.get(id), tree, needs, &going).into_iter().filter(|it| !kept.contains_key(it))
            {
                more.entry(needed.clone()).or_insert_with(|| Reason::NeededBy(id.clone()));
            }
        }
        if more.is_empty() {
            return going;
        }
        kept.extend(more);
    }
}

/// An object that stays only because Flux never deployed it has no `reason`. It keeps less than one that is kept, or the
/// cluster's own pods and each operator's bookkeeping would keep nearly everything.
fn needed_by<'a>(
    id: &'a Id,
    reason: Option<&Reason>,
    tree: &Tree<'a>,
    needs: &Needs<'a, '_>,
    going: &Going<'a>,
) -> Ids<'a> {
    let (live, workload, mut needed) = (tree.live(id), needs.workloads.get(id), Ids::new());
    if names::is_flux_group(&id.group) {
        return needed;
    }
    let is_users = matches!(reason, Some(Reason::Protected | Reason::Below(_)));
    if bill::needs_release(live) || (is_users && !kinds::is_built_in(id)) {
        needed.extend(needs.to_be_operated(id).in_earnest());
    }
    let is_hook_in_force = needs.hooks.iter().any(|hook| hook.id == id && hook.fails_closed());
    if is_hook_in_force || reason.is_some_and(|it| *it != Reason::PartOfFlux) {
        needed.extend(needs.to_work(id, going).in_earnest());
    }
    if let Some(workload) = workload.filter(|_| !live.is_terminating()) {
        needed.extend(workload.claims(tree));
        // Another node may well lack the room.
        needed.extend(workload.nodes(tree).into_iter().filter(|_| is_users));
    }
    needed
}

/// Adds all that is below what is kept, and all that would take it along.
fn spread(tree: &Tree, workloads: &Workloads, kept: &mut Kept) {
    let mut unvisited: Vec<_> = kept.keys().cloned().collect();
    while let Some(id) = unvisited.pop() {
        let reason = &kept[&id];
        let is_only_needed =
            matches!(reason, Reason::NeededBy(_) | Reason::Deadlock(_) | Reason::Beside(_) | Reason::KeptBefore);
        let mut more = Vec::new();
        for child in tree.deployed.below(&id) {
            if !is_only_needed || !id.is(names::HELM_RELEASE) || tree.deployers.contains(child) {
                more.push((child, Reason::Below(id.clone())));
            } else if !runs_up_a_bill(child, tree, workloads) {
                more.push((child, Reason::Beside(id.clone())));
            }
        }
        let of_takers = if is_only_needed { Reason::NeededBy(id.clone()) } else { Reason::WouldTake(id.clone()) };
        more.extend(would_take(&id, tree).into_iter().map(|taker| (taker, of_takers.clone())));
        let of_owned = match reason {
            Reason::PartOfFlux => Reason::PartOfFlux,
            Reason::Protected | Reason::Below(_) => Reason::Below(id.clone()),
            _ => Reason::NeededBy(id.clone()),
        };
        more.extend(tree.owned.below(&id).map(|owned| (owned, of_owned.clone())));
        for (other, reason) in more {
            if !kept.contains_key(other) {
                kept.insert(other.clone(), reason);
                unvisited.push(other.clone());
            }
        }
    }
}

/// Of a release that stays only for the sake of an operator in it, the drain still deletes these.
fn runs_up_a_bill(id: &Id, tree: &Tree, workloads: &Workloads) -> bool {
    let with_all_it_owns = reach(tree.find(id), |it| tree.owned.below(it).collect());
    let has_claims = |it: &Id| workloads.get(it).is_some_and(|workload| !workload.claims(tree).is_empty());
    !id.is(kinds::SECRET) && with_all_it_owns.into_iter().any(|it| bill::needs_release(tree.live(it)) || has_claims(it))
}

fn of_deployer(deployer: &Live, tree: &Tree, &Survey { record, observed, stage, .. }: &Survey) -> Option<Reason> {
    if stage == Stage::AfterFlux {
        // A release that has stayed for an operator's sake may have objects that are still to go.
        let has_postponed = tree.deployed.below(&deployer.id()).any(|child| record.drain.is_postponed(child));
        return Some(if has_postponed { Reason::KeptBefore } else { Reason::NotOursToReconcile });
    }
    if marks::is_suspended_by_user(deployer) {
        return Some(Reason::Suspended);
    }
    if !deployer["spec"]["kubeConfig"].is_null() {
        return Some(Reason::DeploysToAnotherCluster);
    }
    // Our own root is what the drain was asked for. It is protected only so that Flux does not prune it.
    if record.entry_of(deployer).is_some_and(|entry| entry.role == Role::Sync) {
        return None;
    }
    let is_confined = observed.controllers().any(|it| flux::flag(it, "watch-all-namespaces") == Some("false"));
    if deployer.namespace() != record.namespace && (is_confined || !observed.neighbours.is_empty()) {
        Some(Reason::NotOursToReconcile)
    } else if tree.deployed.below(&deployer.id()).any(|child| observed.runs_flux(child) || names::is_flux_crd(child)) {
        Some(Reason::InstallsFlux)
    } else if is_protected_by_user(deployer) {
        Some(Reason::Protected)
    } else if !deployed::prunes_on_deletion(deployer) {
        Some(Reason::DoesNotPrune)
    } else {
        may_take_unread(deployer, &observed.scan)
    }
}

/// What cannot be read is taken to exist and to be protected, so nothing goes whose deletion could reach it.
fn may_take_unread(live: &Live, scan: &Scan) -> Option<Reason> {
    let mut unread = Vec::new();
    if live.is(kinds::NAMESPACE) {
        unread.extend(scan.unreadable.iter().filter(|it| it.is_namespaced).map(ToString::to_string));
    } else if live.is(kinds::CRD) {
        let group = live.name().split_once('.').map_or("", |(_, group)| group);
        unread.extend(scan.unreadable_names().into_iter().chain(scan.unavailable.iter().cloned()));
        unread.retain(|name| name == live.name() || name.split_once('/').is_some_and(|(of, _)| of == group));
    } else if live.is(names::HELM_RELEASE) && live["status"]["inventory"].is_null() {
        // Before Flux 2.8 nothing tells which kinds a release has, and Helm knows none of Flux's switches.
        unread = scan.unreadable_names();
        // The metrics' APIs are often down, and store nothing.
        unread.extend(scan.unavailable.iter().filter(|name| !name.contains("metrics.k8s.io")).cloned());
    }
    match &unread[..] {
        [] => None,
        [only] => Some(Reason::MayTake(only.clone())),
        [first, others @ ..] => Some(Reason::MayTake(format!("{first} and {} more resources", others.len()))),
    }
}

fn is_part_of_flux(live: &Live, record: &Record, observed: &Observed) -> bool {
    let id = live.id();
    let runs_flux = id.name == record.namespace || observed.neighbours.contains_key(&id.name);
    (id.is(kinds::NAMESPACE) && runs_flux)
        || names::is_flux_crd(&id)
        || observed.runs_flux(&id)
        || observed.looks_like_support(live)
        || record.entry(&id).is_some_and(|entry| entry.role != Role::Extra)
}

/// Gives the objects whose deletion would delete this one, whatever we annotate it with.
fn would_take<'a>(id: &Id, tree: &Tree<'a>) -> Vec<&'a Id> {
    let live = tree.live(id);
    let mut takers: Vec<_> = tree.held.above(id).chain(tree.owned.above(id)).collect();
    if live.is(names::HELM_RELEASE) && live["spec"]["kubeConfig"].is_null() {
        // Before Flux 2.8 a release has no inventory to tell where its objects are.
        let namespaces =
            ["targetNamespace", "storageNamespace"].iter().filter_map(|field| live["spec"][field].as_str());
        takers.extend(namespaces.filter_map(|name| tree.named(kinds::NAMESPACE, "", name)));
    }
    // Helm knows none of Flux's switches, and uninstalls all of a release but what its own switch keeps.
    if !deployed::has_switch(live, deployed::HELM_KEEPS) {
        takers.extend(tree.deployed.above(id).filter(|parent| parent.is(names::HELM_RELEASE)));
    }
    takers
}
