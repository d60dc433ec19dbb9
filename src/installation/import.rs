//! Making a record of an installation that is already on the cluster, healthy or not. It writes nothing.

use std::collections::BTreeSet;

use super::{
    inventory::Inventory,
    marks, observe,
    observed::{Observed, Operator},
    record::{Entry, Phase, Record, Seen},
    refusal::Refusal,
};
use crate::{
    cluster::Live,
    flux::{self, Options, Version, names, storage, variables},
    manifest::{Object, Role},
    operation::{Error, Operation},
};

/// What shows that the Flux in a namespace is the one that is meant.
pub enum Proof {
    /// The user has named it, in an import or in another provider's state.
    UsersWord,
    /// Our own state has lost its private part, so only our mark counts. The state still has these keys in `objects`.
    OurMark { listed: BTreeSet<String> },
}

/// What the installation seems to have been made from.
pub struct Imported {
    /// There are none if no controller is left.
    pub options: Option<Options>,
    pub version: Option<Version>,
    /// These are the source and the root Kustomization.
    pub sync: Option<(Object, Object)>,
    /// These are the controllers, their accounts and the like, and the objects that settings add.
    pub parts: Vec<Object>,
}

/// Gives nothing, and leaves the record blank, if there is no such Flux in the record's namespace.
pub async fn import(op: &Operation, record: &mut Record, proof: &Proof) -> Result<Option<Imported>, Error> {
    let observed = observe::for_import(&op.cluster, &record.namespace).await?;
    Ok(record_found(&observed, record, proof)?)
}

/// This is the pure part of [`import`].
pub(super) fn record_found(
    observed: &Observed,
    record: &mut Record,
    proof: &Proof,
) -> Result<Option<Imported>, Refusal> {
    match proof {
        Proof::UsersWord if observed.operator != Operator::Nowhere => Err(Refusal::Operator { is_in_git: false }),
        Proof::UsersWord => Ok(record_all(observed, record)),
        Proof::OurMark { listed } => Ok(record_marked(observed, record, listed)),
    }
}

fn record_all(observed: &Observed, record: &mut Record) -> Option<Imported> {
    let namespace = observed.namespace.as_str();
    let parts = parts(observed);
    let is_stuck = observed.namespace_named(namespace).is_some_and(|it| it.is_terminating());
    if parts.is_empty() && !observed.flux_crds().any(|crd| is_stuck || crd.label(names::INSTANCE) == Some(namespace)) {
        return None;
    }
    let (options, version) = Options::infer(parts.iter().map(|live| &live.object)).unzip();
    let version = version.flatten().or_else(|| observed.flux_crds().find_map(|crd| Version::of(crd)));
    // A CRD whose controller is not installed is left out, or the first apply would prune it.
    let is_served =
        |crd: &&Live| options.as_ref().is_none_or(|it| crd.label(names::COMPONENT).is_some_and(|name| it.has(name)));

    record.cluster = observed.cluster.clone();
    record.phase = Phase::Found;
    record.former_owner = mark(observed).map(String::from);
    // Something else may have made a ConfigMap of that name or a claim for the controller, and then it stays that one's.
    let is_our_setting = |live: &&Live| {
        let is_setting = variables::is_config_map(live) || storage::is_cache(live);
        is_setting && live.namespace() == namespace && marks::owner(live).is_some_and(|it| Some(it) == mark(observed))
    };
    let settings: Vec<_> = observed.objects.values().filter(is_our_setting).collect();
    for live in parts.iter().chain(&settings).copied().chain(observed.flux_crds().filter(is_served)) {
        let mut entry = Entry::unapplied(live.reference(), Role::Flux, Seen::Drifted);
        entry.image = entry.is_controller().then(|| flux::image(live).to_owned());
        record.put(entry);
    }
    let sync = sync(observed);
    if let Some((source, root)) = sync {
        record.put(Entry::unapplied(root.reference(), Role::Sync, Seen::Drifted));
        // A source of another name may serve others too, so the sync gets one of its own and that one is left alone.
        if source.name() == root.name() && source.namespace() == namespace {
            record.put(Entry::unapplied(source.reference(), Role::Sync, Seen::Drifted));
        }
    }
    let sync = sync.map(|(source, root)| (source.object.clone(), root.object.clone()));
    let parts = parts.into_iter().chain(settings).map(|live| live.object.clone()).collect();
    Some(Imported { options, version, sync, parts })
}

fn record_marked(observed: &Observed, record: &mut Record, listed: &BTreeSet<String>) -> Option<Imported> {
    let mark = mark(observed)?;
    let imported = record_all(observed, record)?;
    record.was_recognised = true;
    let is_marked = |entry: &Entry| observed.live(entry.id()).is_some_and(|live| marks::owner(live) == Some(mark));
    // Flux's CRDs have no mark, and those of a controller that we never declared are not ours to prune.
    let is_our_crd = |entry: &Entry| names::is_flux_crd(entry.id()) && listed.contains(&entry.id().to_string());
    record.objects.retain(|entry| is_marked(entry) || is_our_crd(entry));
    let inventory = observed.inventory_secret().map(|secret| Inventory::in_secret(secret)).unwrap_or_default();
    for item in inventory.objects.into_iter().filter(|item| listed.contains(&item.reference.id.to_string())) {
        let entry = Entry::unapplied(item.reference, item.role, Seen::Drifted);
        if is_marked(&entry) && record.entry(entry.id()).is_none() {
            record.put(entry);
        }
    }
    Some(imported)
}

/// Gives the controllers, and then their accounts, roles and the like.
fn parts(observed: &Observed) -> Vec<&Live> {
    observed.controllers().chain(observed.objects.values().filter(|live| observed.looks_like_support(live))).collect()
}

/// Gives the mark of the resource that has the installation, if one of ours has.
fn mark(observed: &Observed) -> Option<&str> {
    if observed.controllers().next().is_some() {
        return observed.controllers().find_map(|live| marks::owner(live));
    }
    parts(observed).into_iter().chain(observed.inventory_secret()).find_map(|live| marks::owner(live))
}

/// The root is the Kustomization that applies the controllers, or one that we made, or else the namespace's namesake.
fn sync(observed: &Observed) -> Option<(&Live, &Live)> {
    let candidates = || observed.of_kind(names::KUSTOMIZATION).filter(|it| it.namespace() == observed.namespace);
    let parent = observed.controllers().find_map(|it| names::kustomization_of(it)).map(|reference| reference.id);
    let root = candidates()
        .find(|it| Some(it.id()) == parent)
        .or(candidates().find(|it| marks::owner(it).is_some() && it.annotation(names::NEVER_APPLY.0).is_some()))
        .or(candidates().find(|it| it.name() == observed.namespace))?;
    Some((observed.source_of(root)?, root))
}
