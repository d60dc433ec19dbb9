//! The accounts that deployers impersonate. Once its account is gone Flux leaves a deployer's workloads behind without
//! a word, and once the account's rights are gone it tries for ever.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::Tree;
use crate::{
    cluster::{
        Live,
        resource::{ACCOUNTS, NAMESPACES},
    },
    flux::{self, names},
    installation::{hazard::Reason, observed::Observed},
    manifest::{Id, array, text},
};

/// Gives, for each deployer, those that have deployed its Namespace, its account or that account's rights.
pub(super) fn providers(tree: &Tree, observed: &Observed) -> BTreeMap<Id, BTreeSet<Id>> {
    let mut all = BTreeMap::new();
    for (id, deployer) in &tree.deployers {
        let mut needed = account_and_rights(deployer, tree, observed);
        needed.push(NAMESPACES.named("", &id.namespace).id());
        all.insert(id.clone(), needed.iter().flat_map(|it| tree.parents(it)).cloned().collect());
    }
    all
}

/// Gives the accounts and rights that no order can keep for as long as they are used, as where a Kustomization has
/// deployed its own, or where their user stays.
pub(super) fn outlasting_their_provider(tree: &Tree, waves: &[Vec<Id>], observed: &Observed) -> BTreeMap<Id, Reason> {
    let numbered = waves.iter().enumerate().flat_map(|(number, wave)| wave.iter().map(move |id| (id, number)));
    let numbers: BTreeMap<_, _> = numbered.collect();
    let wave_of = |id: &Id| numbers.get(id).copied().unwrap_or(usize::MAX);
    let mut kept = BTreeMap::new();
    for (user, deployer) in &tree.deployers {
        // Only a Kustomization can be told to leave one of its objects.
        let goes_too_soon =
            |it: &Id| it.is(names::KUSTOMIZATION) && wave_of(it) <= wave_of(user) && wave_of(it) < waves.len();
        for needed in account_and_rights(deployer, tree, observed) {
            if tree.parents(&needed).any(goes_too_soon) {
                kept.insert(needed, Reason::AccountOf(user.clone()));
            }
        }
    }
    kept
}

/// Gives the account that a deployer impersonates, if it does, with its bindings and their roles.
fn account_and_rights(deployer: &Live, tree: &Tree, observed: &Observed) -> Vec<Id> {
    let by_default = || observed.controllers().find_map(|it| flux::flag(it, "default-service-account"));
    let name = deployer["spec"]["serviceAccountName"].as_str().or_else(by_default).filter(|name| !name.is_empty());
    let Some(name) = name else { return Vec::new() };
    let account = ACCOUNTS.named(deployer.namespace(), name).id();
    let mut needed = Vec::new();
    for binding in tree.bindings.iter().filter(|it| binds(it, &account)) {
        let (kind, name) = (text(&binding["roleRef"]["kind"]), text(&binding["roleRef"]["name"]));
        let namespace = if kind == "Role" { binding.namespace() } else { "" };
        needed.push(Id { kind: kind.into(), namespace: namespace.into(), name: name.into(), ..binding.id() });
        needed.push(binding.id());
    }
    needed.push(account);
    needed
}

fn binds(binding: &Live, account: &Id) -> bool {
    let Id { namespace, name, .. } = account;
    array(&binding["subjects"]).iter().any(|subject| match text(&subject["kind"]) {
        "ServiceAccount" => {
            subject["name"] == *name && subject["namespace"].as_str().unwrap_or(binding.namespace()) == namespace
        }
        "User" => subject["name"] == format!("system:serviceaccount:{namespace}:{name}"),
        _ => {
            subject["name"] == "system:serviceaccounts"
                || subject["name"] == format!("system:serviceaccounts:{namespace}")
        }
    })
}
