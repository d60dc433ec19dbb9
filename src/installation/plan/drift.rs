//! Whether the cluster still holds what we applied.

use std::collections::BTreeMap;

use super::{edits, namespaces, upgrade};
use crate::{
    cluster::FIELD_MANAGER,
    flux,
    installation::{
        hazard::{Hazard, Override, unless_empty},
        managers, marks,
        observed::Observed,
        ownership::{self, Claim},
        record::{Entry, Record, Seen, stamp_of},
    },
    manifest::{
        Object, Role, Vocabulary,
        health::{self, Health},
        owned,
    },
};

pub enum Refreshed {
    /// The provider's settings lead elsewhere, so nothing is known of the installation.
    OnAnotherCluster,
    Gone,
    /// `repairs` says what an apply would put right in objects that `objects` does not show as changed, by their key.
    Present {
        repairs: BTreeMap<String, String>,
    },
}

/// Brings the record up to date with what was observed.
pub fn refresh(record: &mut Record, observed: &Observed) -> (Refreshed, Vec<Hazard>) {
    let claim = ownership::claim(observed, record);
    if matches!(claim, Claim::OtherResource | Claim::Operator) {
        let hazard = Hazard::TakenOver { namespace: record.namespace.clone(), by: claim, is_in_git: record.is_in_git };
        return (Refreshed::Present { repairs: BTreeMap::new() }, vec![hazard]);
    }
    *record = observed.recover(record);
    // A destroy that was killed at its very end has left only its Leases, which the next one must still remove.
    let mut is_present = !observed.inventory_of(record).objects.is_empty() || observed.is_anothers_turn;
    let (mut unwell, mut overrides, mut handed_over) = (Vec::new(), Vec::new(), Vec::new());
    let vocabulary = record.vocabulary();
    for entry in &mut record.objects {
        let live = observed.live(entry.id()).map(|live| &live.object);
        is_present |= live.is_some();
        entry.drift.clear();
        let may_be_handed_over = entry.role == Role::Credential || (entry.role == Role::Extra && !record.is_in_git);
        if may_be_handed_over && !entry.digest.is_empty() && live.is_some_and(ownership::is_deployed_by_flux) {
            if !entry.is_handed_over {
                handed_over.push(entry.id().clone());
            }
            (entry.is_handed_over, entry.seen) = (true, Seen::Applied);
            continue;
        }
        entry.is_handed_over = false;
        // Only the metadata of such a CRD has been read.
        if live.is_some_and(|live| entry.has_stamp_of(live) && live["spec"].is_null()) {
            entry.seen = Seen::Applied;
            continue;
        }
        entry.seen = compare(entry, live, &observed.namespace, record.is_strict);
        entry.stamp =
            live.filter(|live| entry.seen == Seen::Applied && health::of(live) == Health::Ready).and_then(stamp_of);
        if let Some(live) = live {
            name_drift(entry, live, record.is_strict, &vocabulary);
            overrides.extend(standing_overrides(entry, live));
        }
        // An unchanged image stays as planned, even where a webhook rewrites it to a mirror's.
        if entry.is_controller() && entry.seen != Seen::Applied {
            entry.image = live.map(|live| flux::image(live).to_owned());
        }
        // Applying the same object again would not cure ill health, so it is not drift.
        // The cache's claim is judged by the pod that needs it.
        let judged = live.filter(|live| !flux::storage::is_cache(live));
        if let Some(Health::Waiting(why) | Health::Failed(why)) = judged.map(health::of) {
            unwell.push((entry.id().clone(), why));
        }
    }
    if !is_present {
        return (Refreshed::Gone, Vec::new());
    }

    let (mut hazards, mut repairs) = (Vec::new(), BTreeMap::new());
    hazards.extend((!unwell.is_empty()).then_some(Hazard::Unhealthy(unwell)));
    hazards.extend(unless_empty(overrides, Hazard::Overridden));
    hazards.extend(unless_empty(handed_over, Hazard::HandedOver));
    for live in observed.objects.values().filter(|live| marks::undo(live).is_some()) {
        let change = if marks::is_suspended_by_us(live) { "suspended" } else { "protected from pruning" };
        repairs.insert(live.id().to_string(), format!("{change} by a destroy that did not finish"));
    }
    if let Some(namespace) = observed.namespace_named(&observed.namespace)
        && !namespace.is_terminating()
        && namespaces::is_unguarded(namespace, record, observed)
    {
        repairs.insert(namespace.id().to_string(), "not yet protected from Flux's pruning".to_owned());
    }
    (Refreshed::Present { repairs }, hazards)
}

fn name_drift(entry: &mut Entry, live: &Object, is_strict: bool, vocabulary: &Vocabulary) {
    if entry.fields.is_empty() || entry.digest.is_empty() {
        entry.fields = edits::presumed_fields(entry, live, entry.seen == Seen::Applied, vocabulary);
    }
    if entry.seen == Seen::Drifted && !entry.digest.is_empty() {
        entry.drift = edits::drifted_fields(entry, live, is_strict, vocabulary);
    }
}

/// What is drift needs no warning, since the plan shows it and the apply undoes it.
fn standing_overrides(entry: &Entry, live: &Object) -> Vec<Override> {
    let is_drift = |field: &str| entry.drift.iter().any(|(name, _)| name.join(".").starts_with(field));
    let standing = edits::overrides(entry, live).into_iter().filter(|(field, _)| !is_drift(field));
    standing.map(|(field, managers)| Override { object: live.id(), field, managers }).collect()
}

fn compare(entry: &Entry, live: Option<&Object>, namespace: &str, is_strict: bool) -> Seen {
    let Some(live) = live else { return Seen::Missing };
    // A write-only value is compared in the plan, which has the configuration.
    let has_our_fields = entry.role == Role::Credential || owned::fingerprint(live, FIELD_MANAGER) == entry.fingerprint;
    let has_additions = is_strict && !managers::added_by_hand(live).is_empty();
    let is_neighbours = upgrade::keeper_of(live).is_some_and(|keeper| keeper != namespace);
    let is_intact = is_neighbours || (has_our_fields && !has_additions);
    if is_intact && !entry.digest.is_empty() && !live.is_terminating() { Seen::Applied } else { Seen::Drifted }
}
