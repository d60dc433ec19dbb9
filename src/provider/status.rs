//! The data source `flux_status`.

use async_trait::async_trait;

use super::{checks, configured::Flux, run, timeouts::Action};
use crate::{
    cluster::Query,
    status::{self, Standing},
    terraform::{Block, Call, DataSource, Diagnostic, List, Map, Schema, Value, attributes, computed, optional},
};

attributes! {
    struct Args {
        /// Name a key of the provider's `clusters` to read that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional(),
        /// Only Flux's objects in this namespace count. The default is all namespaces.
        namespace: String = optional().check(checks::dns_label),
        /// Only Flux's objects whose labels match this selector count, such as `team=shop`.
        label_selector: String = optional().check(checks::label_selector),
        /// This is `true` if Flux is installed, and its controllers and all the objects that count are ready.
        ready: bool = computed(),
        /// This has a line for each controller or object that is not ready, with its cause.
        not_ready: List<String> = computed(),
        /// This describes each controller and each object that counts, by its `Kind/namespace/name`.
        objects: Map<ObjectArgs> = computed(),
        /// Flux's controllers are of this release. It is null if there are none, or if they do not say.
        version: String = computed(),
    }
}

attributes! {
    struct ObjectArgs {
        /// This says whether the object is ready.
        ready: bool = computed(),
        /// This says whether the object is suspended, or the controller is stopped.
        suspended: bool = computed(),
        /// The object has last applied or fetched this revision, if it has any.
        revision: String = computed(),
    }
}

const NO_FLUX: &str = "Flux is not installed: the cluster has none of its controllers.";

pub(super) struct FluxStatus;

#[async_trait]
impl DataSource<Flux> for FluxStatus {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(0, "Reads the health of Flux's controllers and objects once, without waiting.")
    }

    async fn read(&self, call: &Call<Flux>, mut state: Value) -> Result<Value, Diagnostic> {
        let args = Args::read(&state);
        // A provider cannot put a data source off until apply, and an error here would stop the run that makes the cluster.
        let Some(op) = run::operation(call, &state, Action::Read)? else {
            describe(&mut state, vec!["The cluster is not known until apply.".into()], Vec::new());
            return Ok(state);
        };
        let query = Query::within(&args.namespace.value()).labelled(&args.label_selector.value());
        let found = op.run(async { Ok(status::read(&op.cluster, query).await?) }).await?;

        let mut problems = Vec::from_iter((!found.has_controllers).then(|| NO_FLUX.to_owned()));
        let mut objects = Vec::new();
        for (id, Standing { problem, is_suspended, revision }) in found.objects {
            let mut object = Value::map([("ready", problem.is_none()), ("suspended", is_suspended)]);
            object.set("revision", revision);
            objects.push((id.to_string(), object));
            problems.extend(problem.map(|why| format!("{id}: {why}")));
        }
        describe(&mut state, problems, objects);
        state.set("version", found.version.map(|version| version.to_string()));
        Ok(state)
    }
}

fn describe(state: &mut Value, problems: Vec<String>, objects: Vec<(String, Value)>) {
    state.set("ready", problems.is_empty());
    state.set("not_ready", Value::list(problems));
    state.set("objects", Value::map(objects));
}
