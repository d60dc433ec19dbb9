//! The one lifecycle of the resources that own an installation. Each of them is a [`Front`], which adds only its
//! arguments and, for Git, the commit.

mod apply;
mod commit;
mod destroy;
mod plan;
mod state;
mod unapplied;

use async_trait::async_trait;

pub(super) use commit::{Commit, committed};
pub(super) use state::{SCHEMA_VERSION, forget_overview, installed_version, open, store};

use super::{Flux, notes, run, timeouts::Action};
use crate::{
    flux::Version,
    git,
    installation::{self, Record, Refreshed, Removal, Spec},
    manifest::Object,
    operation::{self, Operation},
    terraform::{Call, Change, Diagnostic, Failure, Report, Resource, Schema, Stored, Value},
};

#[async_trait]
pub(super) trait Front: Send + Sync + 'static {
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

    /// Refuses a destroy that could uninstall Flux but then lacks the settings to remove its files.
    fn check_file_settings(_call: &Call<Flux>, _state: &Value) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn remove_files(
        _call: &Call<Flux>,
        _op: &Operation,
        _state: &Value,
        _known_hosts: &str,
    ) -> Result<(), operation::Error> {
        Ok(())
    }

    async fn import(call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic>;

    fn moved_from(_type_name: &str, _stored: Stored) -> Option<Stored> {
        None
    }
}

pub(super) struct Built {
    pub spec: Spec,
    /// There is none for a rendered file that does not say.
    pub version: Option<Version>,
    /// Only a resource with the attribute `source_sha256` has this.
    pub source_sha256: Option<String>,
    pub commit: Option<Commit>,
    /// This is why the repository could not be fetched for a create. A plan goes on without it, and an apply does not.
    pub fetch_error: Option<Diagnostic>,
    /// Whether the objects depend on files that others commit.
    pub reads_repository: bool,
}

/// Why there is no installation to plan with. A destroy begins with an ordinary plan and must need neither the release
/// nor Git, so a plan goes on without them where it can.
pub(super) enum Unbuilt {
    /// The arguments are wrong.
    Invalid(Diagnostic),
    /// The arguments may be wrong, unless they have worked before.
    Missing(Diagnostic),
    /// A server is down, which says nothing about the arguments.
    Outage(Diagnostic),
    /// Git lacks a file, which another resource may commit earlier in the same apply.
    NotYet(Diagnostic),
    /// To go on would do harm, as with a host whose key has changed. The message quotes nothing of the configuration.
    Refused(Diagnostic),
}

impl From<git::Error> for Unbuilt {
    fn from(error: git::Error) -> Self {
        let is_untrusted_host = matches!(error, git::Error::HostKey(_));
        let diagnostic = operation::Error::from(error).into();
        if is_untrusted_host { Self::Refused(diagnostic) } else { Self::Missing(diagnostic) }
    }
}

impl From<Diagnostic> for Unbuilt {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic)
    }
}

impl Unbuilt {
    pub(super) fn into_diagnostic(self) -> Diagnostic {
        let (Self::Invalid(diagnostic)
        | Self::Missing(diagnostic)
        | Self::Outage(diagnostic)
        | Self::NotYet(diagnostic)
        | Self::Refused(diagnostic)) = self;
        diagnostic
    }
}

const PROTECTION: &str = "deletion_protection";

/// The protection holds for the very apply that turns it off, so that turning it off takes an apply of its own.
pub(super) fn is_protected(before: &Value, config: &Value) -> bool {
    [before, config].iter().any(|resource| *resource.get(PROTECTION) == Value::Bool(true))
}

/// This completes the sentence "Timed out while …" for a build.
const BUILDING: &str = "fetching the manifests";

pub(super) struct Lifecycle<F>(pub F);

#[async_trait]
impl<F: Front> Resource<Flux> for Lifecycle<F> {
    fn schema(&self) -> Schema {
        F::schema()
    }

    fn validate(&self, config: &Value, report: &Report) {
        F::validate(config, report);
    }

    fn upgrade(&self, version: i64, state: &mut Value) {
        state::upgrade(version, state);
    }

    async fn read(&self, call: &Call<Flux>, mut stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let mut record = open(&stored)?;
        let refresh = async {
            state::recognise::<F>(&op, &stored.state, &mut record).await?;
            F::recall_host_keys(call, &op, &stored.state, &mut record).await?;
            if record.is_blank() { Ok(None) } else { installation::refresh(&op, &mut record).await.map(Some) }
        };
        let repairs = match run::unless_forgotten(call, &op, op.run(refresh).await)?.flatten() {
            Some(Refreshed::Present { repairs }) => repairs,
            Some(Refreshed::Gone) if F::OUTLIVES_FLUX => Default::default(),
            Some(Refreshed::Gone) | None => return Ok(None),
            // The record still names its cluster. With no objects in state, the plan installs them all here.
            Some(Refreshed::OnAnotherCluster) => return Ok(Some(state::without_objects(stored.state, &record))),
        };
        notes::note_phase(call, &stored.state, record.phase);
        notes::note_replaceable(call, &stored.state);
        stored.state.set("repairs", (!repairs.is_empty()).then(|| Value::map(repairs)));
        F::refresh_files(call, &op, &mut stored.state, &mut record).await;
        Ok(Some(store(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        plan::plan::<F>(call, change).await
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored, planned: &Value) -> Result<(), Diagnostic> {
        destroy::plan_delete::<F>(call, stored, planned).await
    }

    async fn plan_replacement(&self, call: &Call<Flux>, old: &mut Stored, planned: &Value) -> Result<(), Diagnostic> {
        destroy::plan_replacement::<F>(call, old, planned).await
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        apply::apply::<F>(call, change).await
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        destroy::delete::<F>(call, stored).await
    }

    async fn import(&self, call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        F::import(call, id).await
    }

    fn moved_from(&self, type_name: &str, stored: Stored) -> Option<Stored> {
        F::moved_from(type_name, stored)
    }
}
