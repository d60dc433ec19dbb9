//! A decision holds only for what was seen. So a run remembers the losses of which it has told, and stops at any other.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    mem::{Discriminant, discriminant},
};

use crate::{
    flux::names,
    installation::{
        hazard::Hazard,
        refusal::{Loss, Refusal},
    },
    manifest::Id,
};

#[derive(Default)]
pub struct Announced {
    /// Each has the most of it that may be lost.
    losses: BTreeMap<Loss, u64>,
    kinds: HashSet<Discriminant<Hazard>>,
    /// These have been said to stay.
    staying: BTreeSet<Id>,
}

impl Announced {
    pub fn new(hazards: &[Hazard]) -> Self {
        let mut announced = Self { losses: hazards.iter().flat_map(losses).collect(), ..Self::default() };
        announced.news(hazards.to_vec());
        announced
    }

    /// Refuses the hazards of a later look if any loses more than was announced. Otherwise gives what is new in them.
    pub fn check(&mut self, hazards: Vec<Hazard>) -> Result<Vec<Hazard>, Refusal> {
        let is_unannounced = |(loss, number): &(Loss, u64)| self.losses.get(loss).is_none_or(|most| number > most);
        let unannounced: Vec<_> = hazards.iter().flat_map(losses).filter(is_unannounced).map(|it| it.0).collect();
        if unannounced.is_empty() { Ok(self.news(hazards)) } else { Err(Refusal::Unannounced(unannounced)) }
    }

    fn news(&mut self, mut hazards: Vec<Hazard>) -> Vec<Hazard> {
        hazards.retain_mut(|hazard| match hazard {
            Hazard::NotOurs(ids) => self.keep_news(ids, |id| id),
            Hazard::Spares(spared) => self.keep_news(spared, |(id, _)| id),
            Hazard::DrainKeeps(kept) => self.keep_news(kept, |(id, _)| id),
            other => self.kinds.insert(discriminant(other)),
        });
        hazards
    }

    /// Leaves in the list only the objects that have not been said to stay, and says whether there are any.
    fn keep_news<T>(&mut self, list: &mut Vec<T>, id_of: fn(&T) -> &Id) -> bool {
        list.retain(|item| self.staying.insert(id_of(item).clone()));
        !list.is_empty()
    }
}

/// Every variant is named, so that a new one does not compile until it has been judged.
#[deny(clippy::wildcard_enum_match_arm)]
fn losses(hazard: &Hazard) -> Vec<(Loss, u64)> {
    let objects = |ids: &[Id]| ids.iter().cloned().map(Loss::Object).collect::<Vec<_>>();
    let single: Vec<_> = match hazard {
        Hazard::ObjectsGoWithCrds(counts) => {
            // Two groups may each have a kind of one name.
            let mut totals = BTreeMap::new();
            for count in counts {
                let total = totals.entry(Loss::ObjectsOfKind(count.kind.clone())).or_insert(0);
                *total = count.number.map_or(u64::MAX, |number| number.saturating_add(*total));
            }
            return totals.into_iter().collect();
        }
        Hazard::LosesVariables(number) => return vec![(Loss::Variables, *number as u64)],
        Hazard::SyncMoves { kustomization, .. } | Hazard::SyncMayMove { kustomization, .. } => {
            vec![Loss::DeployedBy(kustomization.clone())]
        }
        Hazard::Redeploys(fields) => fields.iter().map(|(id, _)| Loss::DeployedBy(id.clone())).collect(),
        Hazard::DeletesWorkloads(ids)
        | Hazard::DeletesSecrets(ids)
        | Hazard::Recreates(ids)
        | Hazard::RecreatesWorkloads(ids)
        | Hazard::DeletesNamespace { contents: ids, .. } => objects(ids),
        Hazard::RemovesAdditions(fields) | Hazard::StripsFields(fields) | Hazard::LosesSecuritySettings(fields) => {
            fields.iter().map(|(id, field)| Loss::Field(id.clone(), field.clone())).collect()
        }
        Hazard::RemovesFinalizers(all) => all.iter().map(|it| Loss::Finalizer(it.name.clone())).collect(),
        Hazard::OverrideDrops { objects: ids, .. } => [objects(ids), vec![Loss::ListedFiles]].concat(),
        Hazard::LosesSettings { settings, .. } => settings.iter().cloned().map(Loss::Setting).collect(),
        // A running Flux makes objects of its own kinds all the time, and no workload goes with them.
        Hazard::Uninstalls { own, deletes_crds, .. } => {
            let own = own.iter().filter(|id| !names::is_flux_group(&id.group)).cloned().map(Loss::Object);
            own.chain(deletes_crds.then_some(Loss::FluxObjects)).collect()
        }
        Hazard::Drains { deployers, objects: ids } => [objects(deployers), objects(ids)].concat(),
        Hazard::HeldSyncResumes { .. }
        | Hazard::MayRecreate(_)
        | Hazard::CannotTell(_)
        | Hazard::Unreadable(_)
        | Hazard::CarriesOn { .. }
        | Hazard::UndeclaredControllers(_)
        | Hazard::OtherClusterSyncsFiles
        | Hazard::KubernetesTooOld { .. }
        | Hazard::MayBeGivenOldVersions(_)
        | Hazard::ChangesFields(_)
        | Hazard::NamespaceStillHeld(_)
        | Hazard::KeepsCrds(_)
        | Hazard::KeepsFiles(_)
        | Hazard::Forgets { .. }
        | Hazard::SharesCrds { .. }
        | Hazard::NotOurs(_)
        | Hazard::Spares(_)
        | Hazard::HandedOver(_)
        | Hazard::DrainKeeps(_)
        | Hazard::DrainOrder { .. }
        | Hazard::WillLeave(_)
        | Hazard::HasLeft(_)
        | Hazard::KeepsNamespace { .. }
        | Hazard::KeepsNamespaceAndFiles(_)
        | Hazard::OnAnotherCluster
        | Hazard::Unrecognised { .. }
        | Hazard::LeftAlone { .. }
        | Hazard::HasSuccessor { .. }
        | Hazard::PodsLinger(_)
        | Hazard::NoInventory(_)
        | Hazard::SyncIsSuspended(_)
        | Hazard::TakenOver { .. }
        | Hazard::Unhealthy(_)
        | Hazard::Overridden(_)
        | Hazard::LeftAsItIs(_)
        | Hazard::PresumedPruned(_)
        | Hazard::TakenByAnotherKind(_)
        | Hazard::NoNodes => Vec::new(),
    };
    single.into_iter().map(|loss| (loss, 1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation::hazard::Count;

    #[test]
    fn two_kinds_of_one_name_are_counted_together() {
        let going = |numbers: [u64; 2]| {
            vec![Hazard::ObjectsGoWithCrds(numbers.map(|it| Count { kind: "Widget".into(), number: Some(it) }).into())]
        };
        let mut announced = Announced::new(&going([2, 1]));
        assert!(announced.check(going([2, 1])).is_ok());
        assert!(announced.check(going([2, 2])).is_err());
    }
}
