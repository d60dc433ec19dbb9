//! The resource `flux_wait`.

mod args;
mod ephemeral;

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{configured::Flux, run, timeouts::Action};
use crate::{
    cluster::resource::{CONFIG_MAPS, SECRETS},
    free_text,
    manifest::{Id, health, kinds},
    operation::Error,
    terraform::{Block, Call, Change, Diagnostic, Failure, Report, Resource, Schema, Stored, Value},
    wait::{Export, Reading, Values},
};
use args::{Args, describe};
pub(super) use ephemeral::EphemeralWait;

/// A change to one of these makes the resource wait again.
const AWAITED: [&str; 8] =
    ["object", "condition", "fields", "triggers", "revision", "reconcile", "descendants", "at_least"];
const RESULTS: [&str; 3] = ["values", "sensitive_values", "exported"];

/// In private state. A stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Private {
    cluster: String,
    /// This tells the export's keys from those of others.
    owner: String,
    /// The names of the values that are in base64.
    binary: BTreeSet<String>,
    /// An apply that did not finish may have written to these, which state does not name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    unsettled: BTreeSet<Target>,
}

/// A ConfigMap or a Secret, on the cluster with this identity.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Target {
    cluster: String,
    #[serde(flatten)]
    id: Id,
}

impl Private {
    fn last_reading(&self, state: &Args) -> Reading {
        Reading { values: state.stored_values(), binary: self.binary.clone() }
    }

    /// Gives every target that may hold keys of this export.
    fn targets(&self, state: &Args) -> BTreeSet<Target> {
        let named = state.export(&self.owner).filter(|_| !self.cluster.is_empty());
        let named = named.map(|export| Target { cluster: self.cluster.clone(), id: export.address.id() });
        self.unsettled.iter().cloned().chain(named).collect()
    }
}

impl Target {
    fn export<'a>(&self, owner: &'a str) -> Export<'a> {
        let resource = if self.id.is(kinds::SECRET) { &SECRETS } else { &CONFIG_MAPS };
        Export { address: resource.named(&self.id.namespace, &self.id.name), owner }
    }
}

pub(super) struct Wait;

#[async_trait]
impl Resource<Flux> for Wait {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(
            2,
            "Waits until an object is ready, reads fields of it, and can export them to a ConfigMap or a Secret.",
        )
    }

    fn validate(&self, config: &Value, report: &Report) {
        Args::read(config).validate(report);
    }

    /// Schema 1 had the label selector in the ID, where a plan would show it even if it is sensitive.
    fn upgrade(&self, _: i64, state: &mut Value) {
        state.set("id", id(&Args::read(state)));
    }

    async fn read(&self, call: &Call<Flux>, mut stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let (args, private): (_, Private) = (Args::read(&stored.state), run::private(&stored)?);
        let awaited = args.awaited()?;
        let op = op.confined_to(&awaited.object.id.namespace);
        let refresh = async {
            if !op.is_on(&private.cluster).await? {
                return Ok(None);
            }
            let id = &awaited.object.id;
            let reading = match awaited.read(&op).await {
                Ok(Ok(reading)) => reading,
                Ok(Err(why)) => {
                    let detail = format!(
                        "{}\n\nIts last values are kept. Change triggers to wait for it again.",
                        free_text::hidden_in(health::without_message(&why))
                    );
                    op.warn(format!("{id} is not ready"), detail);
                    private.last_reading(&args)
                }
                // A destroy begins with a refresh, and needs no right to read the object.
                Err(Error::Cluster(error)) if !error.is_transient() => {
                    op.warn(
                        format!("Cannot read {id}"),
                        format!("{}\n\nIts last values are kept.", free_text::hidden_in(&error.to_string())),
                    );
                    private.last_reading(&args)
                }
                Err(error) => return Err(error),
            };
            let held = match args.export(&private.owner) {
                Some(export) => export.read(&op).await?,
                None => Values::new(),
            };
            Ok(Some((reading, held)))
        };
        let Some(refreshed) = run::unless_forgotten(call, &op, op.run(refresh).await)? else { return Ok(None) };
        let Some((Reading { values, binary }, held)) = refreshed else {
            // The record still names its cluster. With no values in state, the plan waits for them here.
            RESULTS.into_iter().for_each(|name| stored.state.set(name, Value::Null));
            return Ok(Some(stored));
        };
        describe(&args, &values, &held, &mut stored.state);
        Ok(Some(run::stored(stored.state, &Private { binary, ..private })))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        let Change { prior, config, mut planned } = change;
        let (args, before) = (Args::read(&config), prior.map_or(Value::Null, |prior| prior.state));
        call.provider.target(&args.cluster)?;
        planned.set("id", id(&args));
        let is_changed = AWAITED.iter().any(|name| config.get(name) != before.get(name));
        if is_changed || before.get("values").is_null() || !args.export_to.is_wholly_known() {
            RESULTS.into_iter().for_each(|name| planned.set(name, Value::Unknown));
        } else {
            let values = Args::read(&before).stored_values();
            describe(&args, &values, &values, &mut planned);
        }
        Ok(planned)
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        let Change { prior, config, mut planned } = change;
        let mut private: Private = prior.as_ref().map_or(Ok(Private::default()), run::private)?;
        if private.owner.is_empty() {
            private.owner = format!("{:016x}", fastrand::u64(..));
        }
        let op =
            run::required_operation(call, &planned, if prior.is_some() { Action::Update } else { Action::Create })?;
        let (args, before) =
            (Args::read(&config), Args::read(prior.as_ref().map_or(&Value::Null, |prior| &prior.state)));
        let (awaited, must_wait) = (args.awaited()?, *planned.get("values") == Value::Unknown);
        let op = op.confined_to(&awaited.object.id.namespace);
        let mut written = None;
        let work = async {
            let is_same_cluster = op.has_identity(&private.cluster).await?;
            if !must_wait && !is_same_cluster {
                let detail = "The plan has the values of another cluster than the settings now lead to. Nothing was \
                              written. Correct the settings, or plan again.";
                return Err(Error::refusal("This is another cluster", detail));
            }
            let reading = if must_wait { awaited.wait(&op).await? } else { private.last_reading(&before) };
            let cluster = if is_same_cluster { private.cluster.clone() } else { op.identity().await? };
            let mut former = private.targets(&before);
            if let Some(export) = args.export(&private.owner) {
                let target = Target { cluster: cluster.clone(), id: export.address.id() };
                let exported =
                    if former.remove(&target) { before.stored_values().into_keys().collect() } else { Vec::new() };
                export.write(&op, &reading, &exported, || written = Some(target.clone())).await?;
            }
            for target in former {
                if op.has_identity(&target.cluster).await? {
                    target.export(&private.owner).remove(&op).await?;
                }
            }
            Ok((reading, cluster))
        };
        match op.run(work).await {
            Ok((Reading { values, binary }, cluster)) => {
                describe(&args, &values, &values, &mut planned);
                Ok(run::stored(planned, &Private { cluster, binary, unsettled: BTreeSet::new(), ..private }))
            }
            Err(error) => {
                Err(Failure { error: error.into(), left: written.map(|it| unsettled(it, prior, planned, private)) })
            }
        }
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let private: Private = run::private(stored)?;
        let args = Args::read(&stored.state);
        let targets = private.targets(&args);
        if targets.is_empty() {
            return Ok(());
        }
        let op = run::required_operation(call, &stored.state, Action::Delete)?;
        let op = op.confined_to(&args.awaited()?.object.id.namespace);
        let remove = async {
            for target in &targets {
                if op.has_identity(&target.cluster).await? {
                    target.export(&private.owner).remove(&op).await?;
                } else {
                    let detail =
                        "The provider's settings lead to another cluster. The resource is only removed from state.";
                    op.warn(format!("The keys exported to {} were left in place", target.id), detail);
                }
            }
            Ok(())
        };
        run::unless_forgotten(call, &op, op.run(remove).await).map(drop)
    }
}

/// Gives what a failed apply leaves in state once it may have written to a target. The old arguments stay, so that the
/// next plan still has the change to finish.
fn unsettled(written: Target, prior: Option<Stored>, mut planned: Value, mut private: Private) -> Box<Stored> {
    if prior.is_none() {
        private.cluster = written.cluster.clone();
        RESULTS.into_iter().for_each(|name| planned.set(name, Value::Null));
    }
    private.unsettled.insert(written);
    run::stored(prior.map_or(planned, |prior| prior.state), &private).into()
}

fn id(args: &Args) -> Value {
    args.object.get().map_or(Value::Unknown, |it| run::id(&args.cluster, &[&it.kind, &it.namespace, &it.name]))
}
