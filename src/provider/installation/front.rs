//! What each of the two bootstrap resources adds to their one lifecycle: its arguments and, for Git, its files.

use async_trait::async_trait;

use crate::{
    flux::{Version, files},
    installation::{Files, Record, Removal, Repository, Spec},
    manifest::Object,
    operation::{self, Operation},
    provider::{configured::Flux, unbuilt::Unbuilt},
    terraform::{Call, Diagnostic, Report, Schema, Stored, Value},
};

#[async_trait]
pub(in crate::provider) trait Front: Send + Sync + 'static {
    /// These arguments decide what a destroy does.
    const DESTROY_SETTINGS: &[&str];
    /// A change to one of these needs neither the release nor the cluster, and is stored even if the apply fails.
    const IMMEDIATE: &[&str];
    /// These decide how an apply goes about its work, and have no bearing on which objects there are.
    const BEHAVIOUR: &[&str];
    /// These attributes follow from the objects, and are unknown for as long as those are.
    const COMPUTED: &[&str];
    /// A source that cannot be fetched has worked before if these are unchanged. Without a list, all arguments count.
    const SOURCE_ARGUMENTS: Option<&[&str]>;
    /// With nothing left on the cluster, a destroy may still have files and a namespace to remove.
    const OUTLIVES_FLUX: bool;

    fn schema() -> Schema;

    fn validate(config: &Value, report: &Report);

    fn removal(state: &Value) -> Removal;

    /// Builds the installation from arguments that are all known. For a create, `before` is null and `record` is blank.
    async fn build(call: &Call<Flux>, config: &Value, before: &Value, record: &Record) -> Result<Built, Unbuilt>;

    /// Builds as much as is known, for a plan to judge its hazards by. `installed` is the version to stay on if the
    /// configuration names none.
    async fn outline(call: &Call<Flux>, config: &Value, installed: Option<&str>) -> Result<Spec, Diagnostic>;

    /// Warns of a default that is costly if it was not meant, in the plan that first comes to rely on it.
    fn warn_of_defaults(_before: &Value, _config: &Value, _report: &Report) {}

    /// Whether the provider's settings that the build needs are known.
    fn has_known_settings(_call: &Call<Flux>) -> bool {
        true
    }

    /// Gives the Secrets with write-only values, if they can be made without the release and without Git.
    fn write_only_secrets(_config: &Value) -> Result<Option<Vec<Object>>, Diagnostic> {
        Ok(None)
    }

    /// Whether the same arguments give the same objects for ever.
    fn has_immutable_source(_config: &Value) -> bool {
        false
    }

    /// Names the Secrets that another provider's resource with this state has made, though it did not mark them.
    fn inherited_secrets(_state: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Records the keys of the Git host that the cluster trusts.
    async fn recall_host_keys(
        _call: &Call<Flux>,
        _op: &Operation,
        _resource: &Value,
        _record: &mut Record,
    ) -> Result<(), operation::Error> {
        Ok(())
    }

    /// Refreshes the attributes that do not come from the cluster.
    async fn refresh_files(_call: &Call<Flux>, _op: &Operation, _state: &mut Value, _record: &mut Record) {}

    /// Gives the files that a destroy takes out of Git, and their branch.
    async fn files_to_remove(
        _call: &Call<Flux>,
        _state: &Value,
        _known_hosts: &str,
    ) -> Result<Option<(Files, Repository)>, Diagnostic> {
        Ok(None)
    }

    async fn import(call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic>;

    fn moved_from(_type_name: &str, _stored: Stored) -> Option<Stored> {
        None
    }
}

pub(in crate::provider) struct Built {
    pub spec: Spec,
    /// There is none for a rendered file that does not say.
    pub version: Option<Version>,
    /// Only a resource with the attribute `source_sha256` has this.
    pub source_sha256: Option<String>,
    pub repository: Option<Repository>,
    /// This is why the repository could not be fetched for a create. A plan goes on without it, and an apply does not.
    pub fetch_error: Option<Diagnostic>,
    /// Whether the objects depend on files that others commit.
    pub reads_repository: bool,
}

impl Built {
    /// Sets the attributes that say what the objects were built from, or committed as.
    pub(super) fn describe_sources(&self, planned: &mut Value) {
        if let Some(sha256) = &self.source_sha256 {
            planned.set("source_sha256", sha256);
        }
        if let Some(wanted) = self.spec.files.as_ref().and_then(|files| files.wanted.as_ref()) {
            let meanings = wanted.texts.iter().map(|(path, text)| (path, files::meaning(text.as_bytes())));
            planned.set("repository_files", Value::map(meanings));
        }
    }
}

pub(super) const PROTECTION: &str = "deletion_protection";

/// The protection holds for the very apply that turns it off, so that turning it off takes an apply of its own.
pub(super) fn is_protected(before: &Value, config: &Value) -> bool {
    [before, config].iter().any(|resource| *resource.get(PROTECTION) == Value::Bool(true))
}

/// This completes the sentence "Timed out while …" for a build.
pub(super) const BUILDING: &str = "fetching the manifests";

/// Gives the arguments that decide which objects there are.
pub(super) fn shaping<F: Front>(resource: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let others = [F::BEHAVIOUR, F::COMPUTED, &["id", "repairs"]];
    resource.entries_but(F::IMMEDIATE).filter(move |(name, _)| !others.iter().any(|it| it.contains(&name.as_str())))
}
