//! The one lifecycle of the resources that own an installation. Each of them is a [`Front`], which adds only its
//! arguments and, for Git, its files.

mod apply;
mod destroy;
mod front;
mod plan;
mod state;
mod unapplied;

use async_trait::async_trait;

use super::{configured::Flux, identity, run, timeouts::Action};
use crate::{
    installation::{self, Mishap, Refreshed},
    terraform::{Call, Change, Diagnostic, Failure, IdentityPart, Report, Resource, Schema, Stored, Value},
};

pub(super) use front::{Built, Front};
pub(super) use state::{SCHEMA_VERSION, forget_overview, installed_version, open, store};

pub(super) struct Lifecycle<F>(pub F);

#[async_trait]
impl<F: Front> Resource<Flux> for Lifecycle<F> {
    fn schema(&self) -> Schema {
        F::schema()
    }

    fn identity(&self) -> &'static [IdentityPart] {
        identity::OF_INSTALLATION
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
        if Mishap::of(&record) == Some(Mishap::FailedCreate) {
            call.provider.notes.note_failed_create(&stored.state);
        }
        call.provider.notes.note_replaceable(&stored.state);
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
