//! How much of an installation a teardown removes: all of it in a destroy, and some in an update.

use std::collections::BTreeSet;

use crate::{
    flux::names,
    installation::{
        record::{Entry, Record},
        spec::Spec,
    },
    manifest::{Id, Object, Role},
};

pub enum Extent {
    Everything,
    /// This is `on_destroy = "keep_crds"`.
    AllButCrds,
    /// An update no longer asks for these objects. Every shard of these components stops too.
    Dropped {
        ids: BTreeSet<Id>,
        components: BTreeSet<&'static str>,
    },
}

impl Extent {
    pub fn dropped(entries: &[&Entry], spec: &Spec) -> Self {
        let is_dropped = |component: &str| entries.iter().any(|it| it.is_controller() && it.id().name == component);
        Self::Dropped {
            ids: entries.iter().map(|entry| entry.id().clone()).collect(),
            components: names::COMPONENTS.into_iter().filter(|it| is_dropped(it) && !spec.runs(it)).collect(),
        }
    }

    pub(super) fn covers(&self, live: &Object, record: &Record) -> bool {
        match self {
            Self::Everything | Self::AllButCrds => true,
            Self::Dropped { ids, .. } => record.entry_of(live).is_some_and(|entry| ids.contains(entry.id())),
        }
    }

    pub(super) fn stops(&self, component: &str) -> bool {
        match self {
            Self::Everything | Self::AllButCrds => true,
            Self::Dropped { components, .. } => components.contains(component),
        }
    }

    /// Dropping a HelmRelease from `manifests` means that it should be uninstalled, and the plan has said so. A destroy
    /// never means that.
    pub(super) fn is_meant_to_take_workloads(&self, role: Option<Role>) -> bool {
        matches!(self, Self::Dropped { .. }) && role == Some(Role::Extra)
    }
}
