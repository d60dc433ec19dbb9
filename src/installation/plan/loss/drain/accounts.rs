//! The accounts that deployers impersonate. Once its account is gone Flux leaves a deployer's workloads behind without
//! a word, and once the account's rights are gone it tries for ever.

use std::collections::BTreeMap;

use super::{Kept, needs::Needs, order::Order, tree::Tree};
use crate::{flux::names, installation::hazard::Reason, manifest::Id};

/// Gives the accounts and rights that no order can keep for as long as they are used, as where a Kustomization has
/// deployed its own, or where their user stays.
pub(super) fn outlasting_their_provider(tree: &Tree, needs: &Needs, order: &Order) -> Kept {
    let numbered = order.waves.iter().enumerate().flat_map(|(number, it)| it.1.iter().map(move |id| (*id, number)));
    let numbers: BTreeMap<_, _> = numbered.collect();
    let mut kept = Kept::new();
    for user in &tree.deployers {
        let is_too_soon = |number: &usize| numbers.get(user).is_none_or(|of_user| number <= of_user);
        // Only a Kustomization can be told to leave one of its objects.
        let goes_too_soon = |it: &Id| it.is(names::KUSTOMIZATION) && numbers.get(it).is_some_and(is_too_soon);
        for needed in needs.impersonated_by(user) {
            if tree.deployed.above(needed).any(goes_too_soon) {
                kept.insert(needed.clone(), Reason::AccountOf(Id::clone(user)));
            }
        }
    }
    kept
}
