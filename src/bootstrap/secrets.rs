//! Secrets with write-only values, which are compared in memory and never digested; and Secrets that are not ours.

use std::collections::BTreeSet;

use super::{Desired, NeededSecret, Record};
use crate::{
    cluster::{FIELD_MANAGER, concurrently, resource::SECRETS},
    manifest::{Id, Object, kinds, owned},
    operation::{Error, Operation},
};

/// Those of `secrets` that an apply would write.
pub async fn stale_secrets(op: &Operation, secrets: &[Object], record: &Record) -> Result<BTreeSet<Id>, Error> {
    let is_stale = |secret| async move {
        let live = op.cluster.get(&SECRETS.of(secret)).await?;
        let is_current = record.entry(&secret.id()).is_some() && live.is_some_and(|live| holds(&live, secret));
        Ok::<_, Error>((!is_current).then(|| secret.id()))
    };
    Ok(concurrently(secrets.iter().map(is_stale)).await?.into_iter().flatten().collect())
}

/// Whether `live` has the desired values, and no key of ours that is no longer desired.
pub(super) fn holds(live: &Object, desired: &Object) -> bool {
    let kind = |secret: &Object| secret["type"].as_str().unwrap_or("Opaque").to_owned();
    let ours = owned::applied_by(live, FIELD_MANAGER).and_then(|fields| fields["f:data"].as_object());
    let ours = ours.into_iter().flatten().filter_map(|(field, _)| field.strip_prefix("f:"));
    let wanted = desired["data"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    kind(live) == kind(desired) && ours.chain(wanted).all(|key| live["data"][key] == desired["data"][key])
}

pub(super) async fn check_needed(op: &Operation, desired: &Desired) -> Result<(), Error> {
    for NeededSecret { attribute, name, keys } in &desired.needed_secrets {
        let address = SECRETS.named(&desired.namespace, name);
        let secret = match desired.objects.get(&address.id()) {
            Some(document) => Some(document.object.clone()),
            None => op.cluster.get(&address).await?,
        };
        let Some(secret) = secret else {
            let detail = format!(
                "{attribute} names it. Make it first, with a depends_on if Terraform makes it, or put it in secrets_wo."
            );
            return Err(Error::refusal(format!("{address} does not exist"), detail));
        };
        let lacks =
            |set: &&[&'static str]| set.iter().copied().filter(|key| secret["data"][key].is_null()).collect::<Vec<_>>();
        if !keys.is_empty() && keys.iter().all(|set| !lacks(set).is_empty()) {
            let choices: Vec<_> = keys.iter().map(|set| lacks(set).join(" and ")).collect();
            let detail = format!(
                "{attribute} names it, and for this source it lacks {}. Add that to it.",
                choices.join(", or ")
            );
            return Err(Error::refusal(format!("{address} lacks a key"), detail));
        }
    }
    Ok(())
}

/// A Secret that we made, and that the configuration now only names, stays as it is and is no longer ours.
pub(super) fn hand_over(desired: &Desired, record: &mut Record) {
    record.objects.retain(|entry| !is_named(desired, entry.id()) || desired.objects.get(entry.id()).is_some());
}

pub(super) fn is_named(desired: &Desired, id: &Id) -> bool {
    id.is(kinds::SECRET)
        && id.namespace == desired.namespace
        && desired.needed_secrets.iter().any(|it| it.name == id.name)
}
