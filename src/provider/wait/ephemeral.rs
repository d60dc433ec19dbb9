//! The ephemeral `flux_wait`, whose values reach neither state nor a plan.

use async_trait::async_trait;

use super::args::{Args, describe};
use crate::{
    provider::{configured::Flux, run, timeouts::Action},
    terraform::{Block, Call, Diagnostic, Ephemeral, Report, Schema, Value},
    wait::Values,
};

/// These have a meaning only for what stays in state.
const LEFT_OUT: [&str; 4] = ["export_to", "exported", "triggers", "id"];

pub(in crate::provider) struct EphemeralWait;

#[async_trait]
impl Ephemeral<Flux> for EphemeralWait {
    fn schema(&self) -> Schema {
        let mut schema =
            Schema::of::<Args>(0, "Waits until an object is ready, and reads fields of it that are never stored.");
        schema.attributes.retain(|attribute| !LEFT_OUT.contains(&attribute.name));
        schema
    }

    fn validate(&self, config: &Value, report: &Report) {
        Args::read(config).validate(report);
    }

    async fn open(&self, call: &Call<Flux>, mut config: Value) -> Result<Value, Diagnostic> {
        let args = Args::read(&config);
        // OpenTofu takes no unknown value from an ephemeral resource, but does not open one whose arguments have any.
        let op = run::operation(call, &config, Action::Read)?.ok_or_else(|| {
            let detail = "The provider's settings depend on something that does not exist yet. To leave this wait for \
                          the apply, take one of its arguments, such as object.name, from that too.";
            Diagnostic::error("The cluster is not known", detail)
        })?;
        let awaited = args.awaited()?;
        let op = op.allowing_time_to_start().confined_to(&awaited.object.id.namespace);
        let reading = op.run(awaited.wait(&op)).await?;
        describe(&args, &reading.values, &Values::new(), &mut config);
        Ok(config)
    }
}
