//! What a change would cost the user, judged against the live cluster. `describe` puts it into words.

use std::collections::BTreeSet;

use super::{
    Action, Deletion, Extent, Obstacle, OnDestroy, Reason, Removal, Spared, Teardown, checks, edits,
    install::{Situation, is_ours},
    moves::{self, Move, move_of, next_place, prunes},
    teardown,
};
use crate::{
    cluster::{Live, resource::CONFIG_MAPS},
    flux::{self, Version, names, storage, variables},
    installation::{
        inventory::Inventory,
        observed::{DryRun, Observed},
        ownership::{self, Claim, Owner},
        record::Entry,
    },
    manifest::{
        Document, Id, Role,
        kinds::{self, Crd},
    },
};

#[derive(Clone)]
pub enum Hazard {
    /// A Kustomization will prune whatever its new place lacks.
    SyncMoves {
        kustomization: Id,
        from: String,
        to: String,
    },
    /// A Kustomization's source is missing, so it is not known whether its new one is in the same place.
    SyncMayMove {
        kustomization: Id,
        to: String,
    },
    /// An earlier apply left the root suspended, perhaps half way through a move.
    HeldSyncResumes {
        at: String,
    },
    ObjectsGoWithCrds(Vec<Count>),
    DeletesWorkloads(Vec<Id>),
    DeletesSecrets(Vec<Id>),
    /// These are deleted and made again, and none of them runs anything of the user's.
    Recreates(Vec<Id>),
    /// These workloads of the user's are deleted and made again.
    RecreatesWorkloads(Vec<Id>),
    /// We may not make a dry run of the change to these, so it is not known whether they would be recreated.
    MayRecreate(Vec<Id>),
    /// A change to this field of each has Flux remove what it deployed, and deploy anew.
    Redeploys(Vec<(Id, &'static str)>),
    /// This many leave the ConfigMap of variables, whose readers then deploy without them.
    LosesVariables(usize),
    /// `strict_drift` removes this field of each, which someone added by hand.
    RemovesAdditions(Vec<(Id, String)>),
    /// These arguments are unknown, and they decide whether something is lost.
    CannotTell(BTreeSet<String>),
    /// Another resource made the installation. It also made these objects, which are not asked for and stay.
    CarriesOn {
        namespace: String,
        left: Vec<Id>,
    },
    UndeclaredControllers(Vec<Id>),
    /// The resource moves to another cluster, and the Flux that it leaves goes on managing itself from Git.
    OtherClusterSyncsFiles,
    /// The cluster has this minor release of Kubernetes, which is older than this release of Flux supports.
    KubernetesTooOld {
        flux: Version,
        kubernetes_minor: u64,
    },

    Uninstalls {
        namespace: String,
        with_crds: Vec<Count>,
        own: Vec<Id>,
        workloads: Workloads,
    },
    KeepsCrds(Vec<Count>),
    /// Flux runs on, and these of its objects are in its namespace.
    Forgets {
        namespace: String,
        in_namespace: Vec<Count>,
    },
    SharesCrds {
        neighbours: Vec<String>,
    },
    /// These are recorded or look like Flux's, but are not ours.
    NotOurs(Vec<Id>),
    /// These are ours, and stay all the same.
    Spares(Vec<(Id, Spared)>),
    /// Flux has taken these over, so they are no longer written.
    HandedOver(Vec<Id>),
    Drains {
        deployers: Vec<Id>,
        objects: Vec<Id>,
    },
    DrainKeeps(Vec<(Id, Reason)>),
    DeletesNamespace {
        namespace: String,
        contents: Vec<Id>,
        held: Vec<(Id, Vec<String>)>,
    },
    KeepsNamespace {
        namespace: String,
        obstacle: Obstacle,
    },
    /// The namespace and the files in Git stay, since this may be what a failed create has left.
    KeepsNamespaceAndFiles(String),
    /// These resources could not be read, so the other hazards may be incomplete.
    Unreadable(Vec<String>),
    OnAnotherCluster,
    /// State has lost its private part, and no Flux with a mark of this provider is there.
    Unrecognised {
        namespace: String,
    },
    LeftAlone {
        namespace: String,
        to: Claim,
    },

    TakenOver {
        namespace: String,
        by: Claim,
    },
    Unhealthy(Vec<(Id, String)>),
    Overridden(Vec<Override>),
}

/// What an uninstall does with the workloads that Flux deployed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workloads {
    Stay,
    AreDrained,
    /// `on_destroy` says `drain`, but this destroy is not one that the user can have meant by that.
    StayDespiteDrain,
}

/// A field of someone else's that keeps ours from having their effect.
#[derive(Clone)]
pub struct Override {
    pub object: Id,
    pub field: String,
    pub managers: String,
}

#[derive(Clone)]
pub struct Count {
    pub kind: String,
    /// There is none where we may not list the kind.
    pub number: Option<u64>,
}

impl Hazard {
    /// Whether a change with this hazard may delete what runs or holds data, so that `deletion_protection` refuses it.
    /// Every variant is named, so that a new one does not compile until it has been judged.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(super) fn deletes_workloads(&self) -> bool {
        match self {
            Self::SyncMoves { .. }
            | Self::SyncMayMove { .. }
            | Self::ObjectsGoWithCrds(_)
            | Self::DeletesWorkloads(_)
            | Self::RecreatesWorkloads(_)
            | Self::Redeploys(_)
            | Self::LosesVariables(_)
            | Self::Uninstalls { .. }
            | Self::Drains { .. }
            | Self::DeletesNamespace { .. } => true,
            // The apply knows what the plan could not tell, and judges that.
            Self::MayRecreate(_) | Self::CannotTell(_) | Self::Unreadable(_) => false,
            // The apply that held the root was judged for its move, and only an apply can end the hold.
            Self::HeldSyncResumes { .. } => false,
            // These delete nothing that runs. A removed field that Flux would prune for is among `Redeploys`.
            Self::DeletesSecrets(_) | Self::Recreates(_) | Self::RemovesAdditions(_) => false,
            // These tell of what stays or of what was found.
            Self::CarriesOn { .. }
            | Self::UndeclaredControllers(_)
            | Self::OtherClusterSyncsFiles
            | Self::KubernetesTooOld { .. }
            | Self::KeepsCrds(_)
            | Self::Forgets { .. }
            | Self::SharesCrds { .. }
            | Self::NotOurs(_)
            | Self::Spares(_)
            | Self::HandedOver(_)
            | Self::DrainKeeps(_)
            | Self::KeepsNamespace { .. }
            | Self::KeepsNamespaceAndFiles(_)
            | Self::OnAnotherCluster
            | Self::Unrecognised { .. }
            | Self::LeftAlone { .. }
            | Self::TakenOver { .. }
            | Self::Unhealthy(_)
            | Self::Overridden(_) => false,
        }
    }
}

pub(super) fn of_install(situation: &Situation) -> Vec<Hazard> {
    let Situation { spec, observed, .. } = *situation;
    let (mut hazards, mut unknowns) = (of_takeover(situation), BTreeSet::new());

    let flux = spec.version.as_ref().and_then(|version| version.parse::<Version>().ok());
    if let Some((flux, kubernetes_minor)) = flux.zip(observed.kubernetes_minor)
        && kubernetes_minor < flux.oldest_kubernetes_minor()
    {
        hazards.push(Hazard::KubernetesTooOld { flux, kubernetes_minor });
    }

    for document in situation.documents().filter(|it| it.object.is(names::KUSTOMIZATION)) {
        let is_known = document.role != Role::Sync || spec.unknowns_about(&document.object.id(), Role::Sync).is_empty();
        if let Some(Move { from, to }) = move_of(document, situation).filter(|_| is_known) {
            hazards.push(Hazard::SyncMoves { kustomization: document.object.id(), from, to });
        } else if is_known && prunes(&document.object) && moves::may_move(document, situation) {
            let to = next_place(document, situation);
            hazards.push(Hazard::SyncMayMove { kustomization: document.object.id(), to });
        } else if is_known && document.role == Role::Sync && situation.is_still_held() && prunes(&document.object) {
            hazards.push(Hazard::HeldSyncResumes { at: next_place(document, situation) });
        }
    }
    for root in situation.record.objects.iter().filter(|it| it.role == Role::Sync && observed.live(it.id()).is_some()) {
        unknowns.extend(spec.unknowns_about(root.id(), Role::Sync));
    }

    let is_known =
        |(id, _): &(Id, _)| spec.objects.get(id).is_none_or(|it| it.role != Role::Sync || unknowns.is_empty());
    let redeploying = moves::redeploying_fields(situation).into_iter().filter(is_known);
    hazards.extend(unless_empty(redeploying.collect(), Hazard::Redeploys));

    let lost = lost_variables(situation);
    if lost > 0 {
        hazards.push(Hazard::LosesVariables(lost));
    }
    hazards.extend(unless_empty(removed_additions(situation), Hazard::RemovesAdditions));

    hazards.extend(of_recreations(situation));

    // A refresh has told of the others, and a change to one of them would seem to be made.
    let is_news = |document: &&Document| situation.record.unchanged_entry(document).is_none_or(|it| !it.is_handed_over);
    let handed_over = situation.handed_over().filter(is_news).map(|document| document.object.id());
    hazards.extend(unless_empty(handed_over.collect(), Hazard::HandedOver));

    // An entry that the known part lacks may yet be asked for by an unknown one.
    let (certain, doubtful): (Vec<_>, Vec<_>) =
        situation.dropped().partition(|entry| spec.unknowns_about(entry.id(), entry.role).is_empty());
    hazards.extend(of_dropping(&certain, situation));
    for role in [Role::Flux, Role::Credential, Role::Extra] {
        let entries: Vec<_> = doubtful.iter().copied().filter(|entry| entry.role == role).collect();
        // What was left to Flux is never deleted, but it may be recreated if `manifests` turns out to have it.
        let may_be_taken = entries.iter().any(|entry| situation.record.is_left_to_flux(entry));
        if may_be_taken || !of_dropping(&entries, situation).is_empty() {
            unknowns.extend(entries.iter().flat_map(|entry| spec.unknowns_about(entry.id(), role)));
        }
    }
    if !unknowns.is_empty() {
        hazards.push(Hazard::CannotTell(unknowns.into_iter().map(String::from).collect()));
    }
    hazards
}

fn of_recreations(situation: &Situation) -> Vec<Hazard> {
    let (mut workloads, mut others, mut untried) = (Vec::new(), Vec::new(), Vec::new());
    for document in situation.documents() {
        let Some(live) = situation.live_of(document).filter(|it| checks::may_recreate(document, it, situation)) else {
            continue;
        };
        if situation.observed.dry_runs.get(&live.id()) == Some(&DryRun::Forbidden) {
            untried.push(live.id());
        }
        if situation.immutable_field(document).is_none() {
            continue;
        }
        let is_controller = document.role == Role::Flux && flux::controller_of(live).is_some();
        if kinds::is_workload(&live.id()) && !is_controller {
            workloads.push(live.id());
        } else {
            others.push(live.id());
        }
    }
    let hazards = [
        unless_empty(workloads, Hazard::RecreatesWorkloads),
        unless_empty(others, Hazard::Recreates),
        unless_empty(untried, Hazard::MayRecreate),
    ];
    hazards.into_iter().flatten().collect()
}

pub(super) fn of_uninstall(
    teardown: &Teardown,
    observed: &Observed,
    removal: Removal,
    deployed: Workloads,
) -> Vec<Hazard> {
    let mut hazards = vec![Hazard::Uninstalls {
        namespace: observed.namespace.clone(),
        with_crds: going_with_crds(teardown, observed),
        own: [workloads(teardown), secrets(teardown)].concat(),
        workloads: deployed,
    }];
    if !teardown.finalizers.never_in.is_empty() {
        hazards.push(Hazard::SharesCrds { neighbours: teardown.finalizers.never_in.clone() });
    } else if removal.mode == OnDestroy::KeepCrds {
        hazards.push(Hazard::KeepsCrds(counts(teardown.finalizers.of_crds.iter(), observed)));
    }
    hazards.extend(unless_empty(teardown.not_ours.clone(), Hazard::NotOurs));
    hazards.extend(unless_empty(teardown.spared.clone(), Hazard::Spares));
    hazards
}

/// Gives a count for each of these CRDs that has, or may have, objects.
pub(super) fn counts<'a>(crds: impl Iterator<Item = &'a Live>, observed: &Observed) -> Vec<Count> {
    let count =
        |crd: &Live| Count { kind: Crd(crd).kind().to_owned(), number: observed.counts.get(crd.name()).copied() };
    crds.map(count).filter(|count| count.number != Some(0)).collect()
}

/// Gives what goes with the CRDs that a teardown deletes, be they Flux's or of `manifests`.
fn going_with_crds(teardown: &Teardown, observed: &Observed) -> Vec<Count> {
    let own = teardown.leftovers.iter().map(|leftover| &leftover.live).filter(|live| live.is(kinds::CRD));
    counts(teardown.crds.iter().chain(own), observed)
}

/// Gives what a teardown deletes that runs, or that holds data or an address.
fn workloads(teardown: &Teardown) -> Vec<Id> {
    // A rendered file may bring a Deployment of its own, which is stopped together with the controllers.
    let beside_flux = teardown.controllers.other_deployments.iter().filter(|it| flux::controller_of(it).is_none());
    let mut ids: Vec<_> = beside_flux.map(|live| live.id()).collect();
    for leftover in &teardown.leftovers {
        let (live, id) = (&leftover.live, leftover.live.id());
        let takes_workloads = names::deploys_workloads(&id) && leftover.deletion == Deletion::Plain;
        let is_volume = id.kind.starts_with("PersistentVolume") && !storage::is_cache(live);
        let holds_data = is_volume || live["spec"]["type"] == "LoadBalancer";
        // Only its operator knows what a custom object stands for, and that may be a database.
        let is_operators = !kinds::is_built_in(&id) && !names::is_flux_group(&id.group);
        if takes_workloads || holds_data || is_operators || kinds::is_workload(&id) {
            ids.push(id);
        }
    }
    ids
}

fn secrets(teardown: &Teardown) -> Vec<Id> {
    teardown.leftovers.iter().map(|leftover| leftover.live.id()).filter(|id| id.is(kinds::SECRET)).collect()
}

pub(super) fn unless_empty<T>(items: Vec<T>, hazard: fn(Vec<T>) -> Hazard) -> Option<Hazard> {
    (!items.is_empty()).then(|| hazard(items))
}

fn lost_variables(situation: &Situation) -> usize {
    let Situation { spec, observed, .. } = *situation;
    let id = CONFIG_MAPS.named(&spec.namespace, variables::NAME).id();
    let Some(live) = observed.live(&id).filter(|_| spec.unknowns_about(&id, Role::Flux).is_empty()) else {
        return 0;
    };
    let is_kept = |name: &String| spec.objects.get(&id).is_some_and(|next| next.object["data"][name].is_string());
    live.data().into_keys().filter(|name| !is_kept(name) && is_ours(live, &["f:data", &format!("f:{name}")])).count()
}

fn removed_additions(situation: &Situation) -> Vec<(Id, String)> {
    let mut removed = Vec::new();
    for document in situation.documents().filter(|_| situation.spec.is_strict) {
        if let Some(live) = situation.live_of(document).filter(|live| !situation.needs_no_write(document, live)) {
            let fields = edits::undeclared_additions(&document.object, live, situation.record.entry_of(live));
            removed.extend(fields.into_iter().map(|field| (live.id(), field)));
        }
    }
    removed
}

fn of_takeover(situation: &Situation) -> Vec<Hazard> {
    let Situation { spec, record, observed, action, .. } = *situation;
    let mut hazards = Vec::new();
    if ownership::claim(observed, record) == Claim::OtherResource && (action == Action::Create || spec.adopt) {
        let theirs = observed.inventory_secret().filter(|secret| situation.owner_of(secret) == Owner::OtherResource);
        let items = theirs.map(|secret| Inventory::in_secret(secret).objects).unwrap_or_default();
        let left = items.into_iter().filter(|item| item.role != Role::Flux).map(|item| item.reference.id);
        hazards.push(Hazard::CarriesOn {
            namespace: spec.namespace.clone(),
            left: left.filter(|id| !spec.has(id)).collect(),
        });
    }
    if action == Action::Create && spec.is_wholly_known() {
        let undeclared = observed.controllers().map(|live| live.id()).filter(|id| !spec.has(id));
        hazards.extend(unless_empty(undeclared.collect(), Hazard::UndeclaredControllers));
    }
    hazards
}

/// Judges the very teardown that the apply would run for these entries.
fn of_dropping(entries: &[&Entry], situation: &Situation) -> Vec<Hazard> {
    let teardown = teardown(situation.record, situation.observed, &Extent::dropped(entries, situation.spec));
    let hazards = [
        unless_empty(going_with_crds(&teardown, situation.observed), Hazard::ObjectsGoWithCrds),
        unless_empty(workloads(&teardown), Hazard::DeletesWorkloads),
        unless_empty(secrets(&teardown), Hazard::DeletesSecrets),
        unless_empty(teardown.not_ours, Hazard::NotOurs),
        unless_empty(teardown.spared, Hazard::Spares),
    ];
    hazards.into_iter().flatten().collect()
}
