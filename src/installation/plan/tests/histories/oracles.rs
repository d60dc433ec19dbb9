//! The promises, as checks on what happened in the model. Each exemption says why it is right.

use std::collections::BTreeSet;

use super::{
    cluster::{Cluster, Deletion},
    config::{EXTRA, WIDGETS},
    flux::controller_for,
};
use crate::{
    cluster::FIELD_MANAGER,
    flux::names,
    installation::{
        Record, Refreshed, Spec, Summary,
        hazard::Hazard,
        marks,
        plan::{
            self,
            tests::{CONTROLLER, INVENTORY, id},
        },
    },
    manifest::{Id, Role, kinds, owned},
};

/// What a reader of one plan's warnings knows will be lost.
#[derive(Default)]
pub struct Warnings {
    objects: BTreeSet<Id>,
    /// Flux removes what these have deployed, and whatever goes with that.
    deployers: BTreeSet<Id>,
    /// These Namespaces and CRDs go with all that is in them.
    holders: BTreeSet<Id>,
    /// The objects of these kinds go with their CRDs.
    kinds: BTreeSet<String>,
    /// Flux must not delete these in a drain, whatever its plan says.
    spared: BTreeSet<Id>,
}

impl Warnings {
    /// Flux's files may leave Git after an apply of `flux_bootstrap`. That costs neither Flux's Namespace nor what the
    /// apply has `taken_over` from them. The rest is the user's to delete: Flux has deployed it from Git since.
    pub fn of_removing_flux_from_git(cluster: &Cluster, taken_over: &BTreeSet<Id>) -> Self {
        let is_users = |id: &Id| !id.is(kinds::NAMESPACE) && !taken_over.contains(id);
        Self { deployers: cluster.in_flux_files().filter(|id| is_users(id)).cloned().collect(), ..Self::default() }
    }

    pub fn and(mut self, hazards: &[Hazard]) -> Self {
        for hazard in hazards {
            match hazard {
                Hazard::SyncMoves { kustomization, .. } | Hazard::SyncMayMove { kustomization, .. } => {
                    self.deployers.insert(kustomization.clone());
                }
                Hazard::DeletesWorkloads(ids) | Hazard::OverrideDrops { objects: ids, .. } => {
                    self.deployers.extend(ids.clone())
                }
                Hazard::DeletesSecrets(ids) | Hazard::Recreates(ids) | Hazard::RecreatesWorkloads(ids) => {
                    self.objects.extend(ids.clone())
                }
                Hazard::ObjectsGoWithCrds(counts) => self.kinds.extend(counts.iter().map(|it| it.kind.clone())),
                Hazard::Uninstalls { with_crds, own, deletes_crds, .. } => {
                    // "This uninstalls Flux" covers whatever objects of its kinds there are by then.
                    if *deletes_crds {
                        self.kinds.extend(["Kustomization", "HelmRelease"].map(String::from));
                    }
                    self.kinds.extend(with_crds.iter().map(|it| it.kind.clone()));
                    self.objects.extend(own.clone());
                }
                Hazard::Drains { deployers, objects } => {
                    self.objects.extend(deployers.iter().chain(objects).cloned());
                    self.holders.extend(objects.iter().filter(|it| controller_for(it).is_none()).cloned());
                }
                Hazard::DrainKeeps(kept) => self.spared.extend(kept.iter().map(|(id, _)| id.clone())),
                Hazard::DeletesNamespace { contents, .. } => {
                    self.objects.extend(contents.iter().cloned().chain([id("Namespace/flux")]));
                }
                _ => {}
            }
        }
        self
    }

    /// Adds what its user has protected, and all below a deployer that its user has suspended or told not to prune.
    pub fn sparing_what_must_stay(mut self, cluster: &Cluster) -> Self {
        let mut unvisited = Vec::new();
        for (id, live) in cluster.objects.iter().filter(|(id, _)| !is_sync(id)) {
            let is_protected = live.annotation(names::NEVER_PRUNE.0).is_some() && !marks::is_protected_by_us(live);
            let is_paused = marks::is_suspended_by_user(live) || live["spec"]["prune"] == false;
            unvisited.extend((is_protected || is_paused).then_some(id));
        }
        let mut visited = BTreeSet::new();
        while let Some(id) = unvisited.pop() {
            if visited.insert(id.clone()) {
                unvisited.extend(cluster.inventories.get(id).into_iter().flat_map(|it| it.keys()));
            }
        }
        self.spared.extend(visited);
        self
    }
}

/// Gives what an install takes over from a Flux that manages itself: all in its files but the user's objects that are
/// not asked for.
pub fn to_take_over(cluster: &Cluster, spec: &Spec) -> BTreeSet<Id> {
    let is_from_git = |id: &Id| cluster.objects.get(id).is_some_and(|live| names::kustomization_of(live).is_some());
    let is_taken = |id: &&Id| is_from_git(id) && (spec.has(id) || names::is_flux_crd(id) || is_sync(id));
    cluster.in_flux_files().filter(|_| is_from_git(&id(CONTROLLER))).filter(is_taken).cloned().collect()
}

/// No object of the user's is deleted, by us, by Flux or by a cascade, unless the plan that led to it said so.
pub fn check_deletion(deletion: &Deletion, warnings: &Warnings) {
    let Deletion { object, origin, cause, follows_unseen_change: false } = deletion else { return };
    let (id, through) = (object.id(), &cause.through);
    let way = || format!("{id} through {:?}", through.iter().map(Id::to_string).collect::<Vec<_>>());
    let is_pruned = through.iter().any(|it| controller_for(it).is_some());
    let is_below_named = through.iter().chain([&id]).any(|it| warnings.deployers.contains(it));
    // A component that we have neither applied nor taken over is the user's, and may leave Git like anything else.
    let is_from_git = origin.manager == names::KUSTOMIZE && owned::applied_by(object, FIELD_MANAGER).is_none();
    let is_users_component = warnings.deployers.contains(&id) || (is_from_git && is_below_named);
    let holds_flux = (names::is_flux_crd(&id) && !is_users_component) || id.to_string() == "Namespace/flux";
    assert!(!(is_pruned && holds_flux), "Flux has pruned what it runs on: {}", way());
    if !is_users(deletion) {
        return;
    }
    assert!(!(is_pruned && warnings.spared.contains(&id)), "a drain has deleted what must stay: {}", way());
    let holder = through.last();
    let is_named = warnings.objects.contains(&id)
        || is_below_named
        || holder.is_some_and(|it| warnings.holders.contains(it))
        || holder.is_some_and(|it| it.is(kinds::CRD) && warnings.kinds.contains(&id.kind));
    assert!(is_named, "deleted with no warning: {}", way());
}

pub fn is_users(Deletion { object, origin, cause, .. }: &Deletion) -> bool {
    let id = object.id();
    let is_fluxs = object.label(names::PART_OF) == Some("flux") && id.namespace != "other";
    // A CRD or a Kustomization of `manifests` holds nothing itself, and the plan shows it leaving `objects`. What goes
    // with it is judged by itself.
    let was_applied = origin.manager == FIELD_MANAGER || marks::owner(object).is_some();
    let is_only_declared = was_applied && cause.through.is_empty() && [EXTRA, WIDGETS].contains(&&*id.to_string());
    // What Flux made only after the plan was not there to be lost, unless it came in time for a later look to see it.
    let is_new =
        origin.step >= cause.step && origin.manager != FIELD_MANAGER && origin.interrupted_step != Some(cause.step);
    !(is_fluxs || is_new || is_sync(&id) || is_only_declared || id.to_string() == INVENTORY)
}

/// Nothing is written under the Flux Operator, or to a Secret that this provider did not make.
pub fn check_write(cluster: &Cluster, id: &Id) {
    assert!(!cluster.has_operator, "{id} is written under the Flux Operator");
    if id.is(kinds::SECRET) && cluster.objects.contains_key(id) {
        assert_eq!(cluster.origins[id].manager, FIELD_MANAGER, "{id} is written, though it is not ours");
    }
}

/// No finalizer comes off while a controller could still prune for its object.
pub fn check_finalizer_removal(cluster: &Cluster, id: &Id) {
    // No controller prunes for a suspended object. A neighbour puts its finalizer back on what is in our namespace,
    // which is then as safe as it was.
    let is_suspended = cluster.objects[id]["spec"]["suspend"] == true;
    let is_watched = cluster.watchers(id).iter().any(|watcher| *watcher == "flux" || id.namespace != "flux");
    assert!(
        is_suspended || !is_watched || cluster.has_unseen_change,
        "{id} loses its finalizer under a running controller"
    );
}

/// No CRD of Flux's is deleted while a controller could still prune for one of its objects.
pub fn check_crd_deletion(cluster: &Cluster, id: &Id) {
    if names::is_flux_crd(id) && !cluster.has_unseen_change {
        let is_watched = cluster.contents(id).iter().any(|it| !cluster.watchers(it).is_empty());
        assert!(!is_watched, "{id} is deleted under a running controller");
    }
}

/// Once a successor has installed Flux, the destroy of its predecessor deletes nothing.
pub fn check_untouched(before: &Cluster, after: &Cluster) {
    assert!(
        before.objects.keys().all(|id| after.objects.contains_key(id)),
        "a destroy has deleted from a successor's Flux"
    );
}

/// After an apply, a refresh finds nothing to do. It gives the refreshed record, unless the next plan may rightly have work.
pub fn check_refresh(cluster: &Cluster, spec: &Spec, record: &Record) -> Option<Record> {
    // An object that is both in Git and in `manifests` is being handed to Flux, which prunes it if the sync moves away.
    // That is judged as a deletion, and the next plan is right to make it again.
    let is_pruned_extra = |it: &Deletion| {
        !it.cause.through.is_empty() && spec.objects.get(&it.object.id()).is_some_and(|it| it.role == Role::Extra)
    };
    if cluster.deletions.iter().any(is_pruned_extra) {
        return None;
    }
    let (observed, mut record) = (cluster.for_refresh(record), record.clone());
    let Refreshed::Present { repairs } = plan::refresh(&mut record, &observed).0 else {
        panic!("Flux is gone after an apply")
    };
    assert!(repairs.is_empty(), "an apply has left repairs: {repairs:?}");
    assert_eq!(Summary::as_found(&record), Summary::as_asked(spec), "the plan after an apply is not empty");
    Some(record)
}

/// After an uninstall nothing has our mark, and the namespace can be deleted.
///
/// What was `handed_on` is the user's from then on, and must outlive us: a Secret that `existing_secret` has come to
/// name, and the user's own objects in Git.
pub fn check_clean_end(cluster: &Cluster, record: &Record, handed_on: &BTreeSet<Id>) {
    for (id, _) in cluster.objects.iter().filter(|(_, live)| marks::owner(live) == Some(&record.owner)) {
        assert!(handed_on.contains(id), "{id} is left with our mark");
    }
    let (mut cluster, namespace) = (cluster.clone(), id("Namespace/flux"));
    cluster.delete(&namespace);
    cluster.settle();
    assert!(!cluster.objects.contains_key(&namespace), "the namespace hangs on {:?}", cluster.contents(&namespace));
}

/// What an apply has just installed or adopted is ours, so a destroy cannot end by leaving it to someone else.
pub fn check_not_left_alone(cluster: &Cluster) {
    assert!(!cluster.objects.contains_key(&id(CONTROLLER)), "a destroy has left our own Flux running");
}

fn is_sync(id: &Id) -> bool {
    names::is_flux_group(&id.group) && ["flux", "root"].contains(&id.name.as_str())
}
