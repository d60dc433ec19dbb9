//! The provider once it has its settings, which is what every resource is given.

use std::{collections::BTreeMap, sync::Arc};

use super::{git, notes::Notes};
use crate::{
    cluster::Cluster,
    terraform::{Diagnostic, Field},
};

pub struct Flux {
    pub(super) default_cluster: Target,
    /// The default cluster has settings in the provider's block, and not only in the environment.
    pub(super) has_written_default: bool,
    /// Nothing while the whole map is unknown.
    pub(super) clusters: Option<BTreeMap<String, Target>>,
    pub(super) forget_unreachable: bool,
    pub(super) git: Field<git::GitArgs>,
    pub(super) notes: Notes,
}

/// A cluster is connected to when it is first used. There is none while any of its settings is unknown.
type Target = Option<Arc<Cluster>>;

impl Flux {
    /// Nothing while its settings are unknown, as when the same apply makes the cluster.
    pub(super) fn cluster(&self, name: &Field<String>) -> Result<Option<Arc<Cluster>>, Diagnostic> {
        Ok(self.target(name)?.cloned().flatten())
    }

    /// Nothing while its settings are unknown.
    pub(super) async fn repository(&self, trusted: Option<String>) -> Result<Option<git::Repository>, Diagnostic> {
        match self.git.get() {
            _ if !self.git.is_wholly_known() => Ok(None),
            Some(git) => git.repository(trusted).await.map(Some),
            None => Err(Diagnostic::error(
                "No repository is set",
                "flux_bootstrap_git needs the provider's git = { url = … }. Set it.",
            )),
        }
    }

    pub(super) fn target(&self, name: &Field<String>) -> Result<Option<&Target>, Diagnostic> {
        if name.is_unset() {
            return Ok(Some(&self.default_cluster));
        }
        let Some((key, clusters)) = name.text().zip(self.clusters.as_ref()) else { return Ok(None) };
        clusters.get(key).map(Some).ok_or_else(|| {
            let detail = format!(
                "the provider's clusters has no {key:?}, only {:?}. A cluster's entry must stay until its resources \
                 are destroyed, so to retire one, remove its resources in one apply and its entry in the next.",
                clusters.keys()
            );
            name.error("Unknown cluster", detail)
        })
    }
}
