//! Everything that can refuse an install before its first write.

use super::{
    inputs::Inputs,
    loss::{controllers, moves, update::may_recreate},
    upgrade, writes,
};
use crate::{
    cluster::{Live, resource::SECRETS},
    flux::{self, deployed, names},
    installation::{
        managers::is_ours,
        observed::{Observed, Operator},
        ownership::{self, Claim, Owner},
        record::Record,
        refusal::Refusal,
        spec::{NeededSecret, Spec},
        step::Write,
    },
    manifest::{Document, Object, Role, array, exports, kinds},
};

/// What another resource of the same run may still put right comes last, so that in a plan it hides nothing else.
pub(super) fn check(inputs: &Inputs) -> Result<(), Refusal> {
    let Inputs { spec, record, observed, .. } = inputs;
    if let Some(live) = terminating_namespaces(spec, observed).next() {
        return Err(Refusal::NamespaceTerminating(live.object.clone()));
    }
    check_claim(inputs)?;
    check_dropped_crds(inputs)?;
    check_pause(inputs)?;
    upgrade::check(&upgrade::crd_changes(spec, record, observed), observed)?;
    for document in inputs.documents() {
        let Some(live) = inputs.live_of(document) else { continue };
        check_overwrite(document, live, spec, record)?;
        check_not_exported(document, live)?;
        if document.role == Role::Credential && empties_a_value(&document.object, live) {
            return Err(Refusal::EmptiesSecret(live.id()));
        }
        if let Some(error) = inputs.immutable_field(document)
            && !may_recreate(document, live, inputs)
        {
            return Err(Refusal::Immutable { id: live.id(), error: error.to_owned() });
        }
    }
    check_first_sync(inputs)?;
    check_signer(inputs)?;

    let missing = inputs.needed_namespaces().into_iter().find(|name| observed.namespace_named(name).is_none());
    if !spec.create_namespace
        && let Some(name) = missing
    {
        return Err(Refusal::NamespaceMissing(name.to_owned()));
    }
    if let Some(unknown) = spec.objects.documents().find(|it| !observed.addresses.contains_key(&it.object.id())) {
        return Err(Refusal::UnknownKind { reference: unknown.object.reference(), origin: unknown.origin.clone() });
    }
    spec.needed_secrets.iter().try_for_each(|needed| check_needed_secret(needed, inputs))
}

/// We delete what we apply, so an object that something else made is not ours to apply over unasked.
pub fn check_overwrite(document: &Document, live: &Object, spec: &Spec, record: &Record) -> Result<(), Refusal> {
    if ownership::owner_of(live, record) != Owner::Stranger {
        return Ok(());
    }
    let (id, origin) = (document.object.id(), document.origin.clone());
    if id.is(kinds::SECRET) {
        return Err(Refusal::ForeignSecret { id, origin });
    }
    let was_applied = record.entry(&id).is_some_and(|entry| !entry.digest.is_empty());
    // These names are Flux's own, such as that of the quota which `flux uninstall` leaves, or of an account made ahead
    // for a cloud role. A Deployment that only shares a controller's name is someone's workload.
    // A ConfigMap of variables holds someone's data, and so may a claim.
    let holds_data = flux::variables::is_config_map(live) || flux::storage::is_cache(&document.object);
    let is_fluxs = document.role == Role::Flux
        && !holds_data
        && (!id.is(kinds::DEPLOYMENT) || flux::controller_of(live).is_some());
    if spec.adopt || was_applied || is_fluxs || names::is_flux_crd(&id) {
        return Ok(());
    }
    Err(Refusal::ForeignObject { id, origin })
}

/// An apply and an export would each write the key in turn, and both would succeed.
pub fn check_not_exported(document: &Document, live: &Object) -> Result<(), Refusal> {
    match exports::owners(live).into_keys().find(|key| !document.object["data"][key].is_null()) {
        Some(key) => Err(Refusal::KeyIsExported { id: live.id(), key }),
        None => Ok(()),
    }
}

/// A sync may take an object over between our look at it and our write, which would then revert it.
pub fn check_not_handed_over_since(write: &Write, now: &Object, spec: &Spec) -> Result<(), Refusal> {
    let was_fluxs = write.put.seen.as_ref().is_some_and(|seen| deployed::parents(seen).next().is_some());
    if !spec.is_in_git && !write.document.role.is_fluxs() && !was_fluxs && ownership::is_deployed_by_flux(now) {
        return Err(Refusal::HandedOverMeanwhile(now.id()));
    }
    Ok(())
}

/// Gives the needed namespaces that are being deleted, and that do not report a finalizer as holding them.
pub fn departing_namespaces<'a>(spec: &Spec, observed: &'a Observed) -> Vec<&'a Live> {
    let is_held = |live: &Live| {
        let mut conditions = array(&live["status"]["conditions"]).iter();
        conditions.any(|it| it["type"] == "NamespaceFinalizersRemaining" && it["status"] == "True")
    };
    terminating_namespaces(spec, observed).filter(|live| !is_held(live)).collect()
}

fn terminating_namespaces<'a>(spec: &Spec, observed: &'a Observed) -> impl Iterator<Item = &'a Live> {
    let is_needed = |live: &Live| live.name() == spec.namespace || spec.objects.namespaces().contains(live.name());
    observed.of_kind(kinds::NAMESPACE).filter(move |live| live.is_terminating() && is_needed(live))
}

fn check_claim(inputs: &Inputs) -> Result<(), Refusal> {
    let (namespace, adopt, is_in_git) = (inputs.spec.namespace.clone(), inputs.spec.adopt, inputs.spec.is_in_git);
    // Even one that manages another Flux would undo our changes to the CRDs that the two share.
    if inputs.observed.operator != Operator::Nowhere {
        return Err(Refusal::Operator { is_in_git });
    }
    match ownership::claim(inputs.observed, &inputs.record) {
        Claim::Nobody | Claim::Ours => Ok(()),
        // A create carries on where state was lost.
        Claim::OtherResource if adopt || inputs.intent.starts_afresh() => Ok(()),
        Claim::OtherResource => Err(Refusal::TakenOver { namespace, is_in_git }),
        Claim::OtherTool if adopt => Ok(()),
        Claim::OtherTool => Err(Refusal::InstalledByOtherTool { namespace }),
        Claim::Operator => Err(Refusal::Operator { is_in_git }),
    }
}

/// Deleting such a CRD under its running controller would delete every workload.
fn check_dropped_crds(inputs: &Inputs) -> Result<(), Refusal> {
    for (crd, component) in controllers::PRUNERS {
        if inputs.spec.runs(component) && inputs.dropped().any(|entry| entry.id().name == crd) {
            return Err(Refusal::CrdWithoutItsController { crd, component });
        }
    }
    Ok(())
}

/// When the controllers start again, the root could apply its new path from its source's old files, and prune by that.
/// And no controller would release an object that is deleted.
fn check_pause(inputs: &Inputs) -> Result<(), Refusal> {
    if !inputs.spec.is_paused {
        return Ok(());
    }
    let sync = inputs.spec.source().zip(inputs.spec.root());
    let moved =
        sync.filter(|(source, root)| writes::moves_sync(source, root, inputs)).map(|(_, root)| root.object.id());
    let dropped = inputs.dropped().map(|entry| entry.id()).find(|id| names::is_flux_group(&id.group));
    moved.or(dropped.cloned()).map_or(Ok(()), |id| Err(Refusal::NeedsControllers(id)))
}

/// An update's plan warns that a moved sync prunes. A create's plan cannot see the cluster, so it is refused instead.
fn check_first_sync(inputs: &Inputs) -> Result<(), Refusal> {
    let Some(root) = inputs.spec.root() else { return Ok(()) };
    let has_deployed = inputs.live_of(root).is_some_and(|live| !deployed::inventory(live).is_empty());
    if !inputs.intent.starts_afresh() || !has_deployed {
        return Ok(());
    }
    if let Some(moves::Move { from, to }) = moves::move_of(root, inputs) {
        return Err(Refusal::SyncsElsewhere { from, to });
    }
    let source = inputs.spec.source().zip(inputs.live_of(root).and_then(|it| inputs.observed.source_of(it)));
    let filters = source.map(|(next, live)| moves::narrowing_filters(&next.object, live, inputs));
    match filters.unwrap_or_default().first() {
        Some(field) => Err(Refusal::SyncsMore { field }),
        None => Ok(()),
    }
}

fn empties_a_value(next: &Object, live: &Object) -> bool {
    next.data().into_iter().any(|(key, value)| value.is_empty() && !live.datum(&key).is_empty())
}

/// A signer that someone else has named stays through our apply, unless `strict_drift` removes it.
fn check_signer(inputs: &Inputs) -> Result<(), Refusal> {
    let Some(source) = inputs.spec.source().filter(|it| it.object.kind() == "OCIRepository") else { return Ok(()) };
    let names_signer = |object: &Object| !array(&object["spec"]["verify"]["matchOIDCIdentity"]).is_empty();
    let is_theirs =
        |live: &Object| !inputs.spec.is_strict && !is_ours(live, &["f:spec", "f:verify", "f:matchOIDCIdentity"]);
    let keeps_signer = inputs.live_of(source).is_some_and(|live| names_signer(live) && is_theirs(live));
    let verify = &source.object["spec"]["verify"];
    if verify.is_object() && verify["secretRef"].is_null() && !names_signer(&source.object) && !keeps_signer {
        return Err(Refusal::TrustsAnySigner(source.object.id()));
    }
    Ok(())
}

fn check_needed_secret(needed: &NeededSecret, inputs: &Inputs) -> Result<(), Refusal> {
    let (id, attribute) = (SECRETS.named(&inputs.spec.namespace, &needed.name).id(), needed.attribute);
    let asked_for = inputs.spec.objects.get(&id).map(|document| &document.object);
    let Some(secret) = asked_for.or(inputs.observed.live(&id).map(|live| &live.object)) else {
        return Err(Refusal::SecretMissing { attribute, id });
    };
    let lacking = |keys: &&[&'static str]| keys.iter().copied().filter(|key| secret["data"][key].is_null()).collect();
    let choices: Vec<Vec<_>> = needed.keys.iter().map(lacking).collect();
    if choices.is_empty() || choices.iter().any(Vec::is_empty) {
        return Ok(());
    }
    Err(Refusal::SecretLacksKeys { attribute, id, choices })
}
