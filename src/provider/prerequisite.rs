//! The resource `flux_prerequisite`.

use async_trait::async_trait;

use super::{
    checks,
    configured::Flux,
    installation::open,
    run,
    timeouts::{Action, Timeouts},
};
use crate::{
    installation::{
        Record,
        day_zero::{self, Deployer, Holdings, Prerequisite},
    },
    manifest::{self, Copies, Role, read_documents_within, yaml::Dialect},
    operation,
    terraform::{
        Block, Call, Change, Diagnostic, Failure, List, Map, Report, Resource, Schema, Stored, Value, attributes,
        computed, optional, required,
    },
};

attributes! {
    struct Args {
        /// Give YAML texts as `helm template` or `kustomize build` prints them. Helm's hooks are left out, but for those
        /// that run at an install.
        manifests_wo: List<String> = required().write_only(),
        /// An object of this kind, in Git, will take the objects over.
        handed_to: String = required().one_of(&["Kustomization", "HelmRelease"]),
        /// An object that names no namespace goes in this one. Missing namespaces are created.
        namespace: String = optional().default_to("default").replaces().check(checks::dns_label),
        /// The apply waits until the objects are ready, unless the cluster has no nodes yet.
        wait: bool = optional().default_to(true),
        /// Name a key of the provider's `clusters` to work on that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional().replaces(),
        /// Limit how long each action may take, with durations such as `90s` or `10m`.
        timeouts: Timeouts = optional(),
        /// This says whether Flux has taken each object over, by its `Kind/namespace/name`.
        objects: Map<bool> = computed(),
        /// This has a digest of each object that the resource still keeps, so that a plan shows which it will write.
        digests: Map<String> = computed(),
    }
}

pub(super) struct FluxPrerequisite;

#[async_trait]
impl Resource<Flux> for FluxPrerequisite {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(
            0,
            "Installs what must run before Flux can, such as the network's plugin, and hands it over.",
        )
    }

    fn validate(&self, config: &Value, report: &Report) {
        report.check(prerequisite(config));
    }

    async fn read(&self, call: &Call<Flux>, stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let (mut record, mut state) = (open(&stored)?, stored.state);
        // With its private part lost, state is of no use. The create that follows finds the objects by their mark.
        if record.is_blank() {
            return Ok(None);
        }
        let refreshed = op.run(day_zero::refresh(&op, &mut record)).await;
        let Some(is_here) = run::unless_forgotten(call, &op, refreshed)? else { return Ok(None) };
        // The record still names its cluster. With no objects in state, the plan makes them all here.
        let holdings = if is_here { attributes_of(&Holdings::of(&record)) } else { Default::default() };
        describe(&mut state, holdings);
        Ok(Some(Stored { state, private: record.to_bytes() }))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        let Change { prior, config, mut planned } = change;
        let op = run::operation(call, &planned, Action::Read)?;
        let prior = prior.unwrap_or_default();
        let record = record_of(&prior, &config)?;
        describe(&mut planned, [Value::Unknown, Value::Unknown]);
        let Some(prerequisite) = prerequisite(&config)? else { return Ok(planned) };
        let holdings = Holdings::after(&prerequisite, &record);
        if prerequisite.needs_helm_to_take_ownership() && !holdings.digests.is_empty() {
            call.provider.notes.note_handover_to_helm(&planned);
        }
        // The same run may replace the cluster, and then no refresh has seen the new one.
        let identity = match &op {
            Some(op) => op.run(async { Ok(op.identity().await?) }).await.inspect_err(log_absence).ok(),
            None => None,
        };
        describe(&mut planned, attributes_of(&holdings));
        // A plan that changes something anyway stays known, since the CLI refuses a saved plan that becomes less so.
        let would_be_missed = identity.as_ref() != Some(&record.cluster) && planned == prior.state;
        if would_be_missed || op.is_none() || !record.is_complete() {
            let objects = Value::map(holdings.taken_over.keys().map(|key| (key, Value::Unknown)));
            describe(&mut planned, [objects, Value::Unknown]);
        }

        if planned == prior.state {
            let others = day_zero::notice_of_others(holdings);
            others.into_iter().for_each(|notice| call.report.add(Diagnostic::from(notice).into_warning()));
        } else if let Some(op) = op.filter(|_| identity.is_some()) {
            op.run(day_zero::preview(&op, &prerequisite, &record)).await?;
        }
        Ok(planned)
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        let Change { prior, config, mut planned } = change;
        let op =
            run::required_operation(call, &planned, if prior.is_some() { Action::Update } else { Action::Create })?;
        let mut record = record_of(&prior.clone().unwrap_or_default(), &config)?;
        let unknown = || Diagnostic::error("The manifests are not known", "Apply what they depend on first.");
        let prerequisite = prerequisite(&config)?.ok_or_else(unknown)?;
        if let Err(error) = day_zero::apply(&op, &prerequisite, &mut record).await {
            // A failed create leaves no state, since the next finds its objects by their mark.
            let left = prior.map(|prior| Box::new(Stored { state: prior.state, private: record.to_bytes() }));
            return Err(Failure { error: error.into(), left });
        }
        // The CLI holds us to what was planned, though Flux may have taken an object since. The next refresh says so.
        if !planned.get("digests").is_wholly_known() {
            describe(&mut planned, attributes_of(&Holdings::of(&record)));
        }
        Ok(Stored { state: planned, private: record.to_bytes() })
    }

    /// Nothing is ever deleted, so this needs no cluster.
    async fn delete(&self, _: &Call<Flux>, _: &mut Stored) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// Gives nothing while an argument that shapes the objects is unknown.
fn prerequisite(config: &Value) -> Result<Option<Prerequisite>, Diagnostic> {
    let args = Args::read(config);
    let invalid = |error: manifest::Error| Diagnostic::error("Invalid manifests_wo", error);
    let (mut documents, mut copies) = (Vec::new(), Copies::default());
    for field in args.manifests_wo.items() {
        let (source, text) = (field.path().to_string(), field.text().unwrap_or_default());
        let read = read_documents_within(&source, text, Role::Prerequisite, Dialect::default(), &mut copies);
        documents.extend(read.map_err(invalid)?);
    }
    let handed_to = args.handed_to.text().and_then(Deployer::named);
    match (handed_to, args.namespace.text()) {
        (Some(handed_to), Some(namespace)) if args.manifests_wo.is_wholly_known() => {
            Prerequisite::new(documents, namespace, handed_to, args.wait.is_true()).map(Some).map_err(invalid)
        }
        _ => Ok(None),
    }
}

fn log_absence(error: &operation::Error) {
    log::info!("leaving the cluster to the apply, since it may not exist yet: {error}");
}

fn record_of(prior: &Stored, config: &Value) -> Result<Record, Diagnostic> {
    if prior.private.is_empty() || prior.state.is_null() {
        return Ok(Record::new(&Args::read(config).namespace.value()));
    }
    open(prior)
}

fn attributes_of(holdings: &Holdings) -> [Value; 2] {
    [Value::map(holdings.taken_over.clone()), Value::map(&holdings.digests)]
}

fn describe(resource: &mut Value, [objects, digests]: [Value; 2]) {
    resource.set("objects", objects);
    resource.set("digests", digests);
}
