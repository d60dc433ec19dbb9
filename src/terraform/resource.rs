//! What a provider and its resources implement.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Diagnostic, IdentityPart, Report, Schema, Type, Value};

/// A configured provider.
pub trait Provider: Sized + Send + Sync + 'static {
    /// This is the label of the provider's block.
    const NAME: &str;

    fn schema() -> Schema;
    fn resources() -> Vec<(&'static str, Box<dyn Resource<Self>>)>;
    /// Each has the name of the resource that it finds.
    fn listings() -> Vec<(&'static str, Box<dyn Listing<Self>>)>;
    fn data_sources() -> Vec<(&'static str, Box<dyn DataSource<Self>>)>;
    fn ephemerals() -> Vec<(&'static str, Box<dyn Ephemeral<Self>>)>;
    fn functions() -> Vec<Function>;
    fn validate(config: &Value, report: &Report);
    /// Any part of `config` may be unknown during a plan.
    fn configure(config: &Value) -> Result<Self, Diagnostic>;
}

/// One request from the CLI.
pub struct Call<P> {
    pub provider: Arc<P>,
    /// Cancelled on Ctrl-C.
    pub stop: CancellationToken,
    pub report: Arc<Report>,
}

/// A resource as it stands in state. `private` is hidden from plans, but is no secret.
#[derive(Clone, Default)]
pub struct Stored {
    pub state: Value,
    pub private: Vec<u8>,
}

/// A create, where `prior` is nothing, or an update.
pub struct Change {
    pub prior: Option<Stored>,
    pub config: Value,
    pub planned: Value,
}

/// A failed apply. The CLI taints what a create leaves, and keeps the prior state where an update leaves nothing.
pub struct Failure {
    pub error: Diagnostic,
    pub left: Option<Box<Stored>>,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self { error, left: None }
    }
}

#[async_trait]
pub trait Resource<P: Provider>: Send + Sync {
    fn schema(&self) -> Schema;

    /// A resource that cannot be imported has none.
    fn identity(&self) -> &'static [IdentityPart] {
        &[]
    }

    /// Checks beyond the schema's own. Runs with no provider configuration, and with unknowns.
    fn validate(&self, config: &Value, report: &Report);

    /// Brings state of this version of the schema up to date. It has been read with the present schema.
    fn upgrade(&self, _version: i64, _state: &mut Value) {}

    /// Nothing if the resource is gone.
    async fn read(&self, call: &Call<P>, stored: Stored) -> Result<Option<Stored>, Diagnostic>;

    /// Completes `change.planned`, which has the defaults filled in.
    async fn plan(&self, call: &Call<P>, change: Change) -> Result<Value, Diagnostic>;

    /// May warn, and change the private bytes that `delete` will see. `planned` is null, unless a changed argument
    /// has the resource replaced.
    async fn plan_delete(&self, _call: &Call<P>, _stored: &mut Stored, _planned: &Value) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Follows the plan of a create with the ID of `old`, which is tainted, named in `-replace`, or being renamed.
    /// It may do as `plan_delete` does, but the CLI drops its warnings in the case of `-replace`.
    async fn plan_replacement(&self, _call: &Call<P>, _old: &mut Stored, _planned: &Value) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn apply(&self, call: &Call<P>, change: Change) -> Result<Stored, Failure>;

    /// After a failure, `stored` is what stays in state.
    async fn delete(&self, call: &Call<P>, stored: &mut Stored) -> Result<(), Diagnostic>;

    /// For a `moved` block from another type, whose state has been read with our schema. Nothing refuses the move.
    fn moved_from(&self, _type_name: &str, _stored: Stored) -> Option<Stored> {
        None
    }

    async fn import(&self, _call: &Call<P>, _id: &str) -> Result<Stored, Diagnostic> {
        Err(Diagnostic::error("This resource cannot be imported", "Remove the import, and apply to create it."))
    }
}

/// This finds resources for `terraform query`.
#[async_trait]
pub trait Listing<P: Provider>: Send + Sync {
    fn schema(&self) -> Schema;

    /// Gives the ID by which each can be imported, with the attributes of its identity.
    async fn list(&self, call: &Call<P>, config: Value) -> Result<Vec<(String, Value)>, Diagnostic>;
}

#[async_trait]
pub trait DataSource<P: Provider>: Send + Sync {
    fn schema(&self) -> Schema;

    /// Completes the configuration, which has the defaults filled in.
    async fn read(&self, call: &Call<P>, config: Value) -> Result<Value, Diagnostic>;
}

/// The CLI opens it anew in each plan and each apply, and stores nothing of it. It holds nothing that must be closed.
#[async_trait]
pub trait Ephemeral<P: Provider>: Send + Sync {
    fn schema(&self) -> Schema;

    fn validate(&self, config: &Value, report: &Report);

    /// Completes the configuration.
    async fn open(&self, call: &Call<P>, config: Value) -> Result<Value, Diagnostic>;
}

/// A pure function of one argument, which is never null or unknown.
pub struct Function {
    pub name: &'static str,
    pub description: &'static str,
    pub parameter: (&'static str, Type),
    pub returns: Type,
    pub call: fn(&Value) -> Result<Value, String>,
}
