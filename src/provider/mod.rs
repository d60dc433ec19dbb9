//! The provider and its resources: schemas, arguments into typed values, state, and errors into diagnostics.

mod bootstrap;
mod bootstrap_git;
mod checks;
mod configured;
mod data;
mod deploy_key;
mod flux_objects;
mod git;
mod identity;
mod installation;
mod kubernetes;
mod listing;
mod notes;
mod prerequisite;
mod release;
mod run;
mod status;
mod timeouts;
mod unbuilt;
mod wait;

use std::{env, sync::Arc};

use crate::{
    access::Settings,
    cluster::Cluster,
    terraform::{
        Block, DataSource, Diagnostic, Ephemeral, Function, Listing, Map, Provider, Report, Resource, Schema, Value,
        attributes, optional,
    },
};
pub use configured::Flux;
use installation::Lifecycle;
use kubernetes::KubernetesArgs;

attributes! {
    struct Args {
        /// These settings lead to the default cluster. What is unset here is read from the `KUBE_*` variables.
        kubernetes: KubernetesArgs = optional(),
        /// These settings lead to more clusters, by the name that a resource's `cluster` gives. Each is shaped like
        /// `kubernetes`, reads no variables, and is connected to only when a resource uses it.
        clusters: Map<KubernetesArgs> = optional(),
        /// These settings lead to the repository of `flux_bootstrap_git`. No other resource uses them.
        git: git::GitArgs = optional(),
        /// Set this to `true` to treat a cluster that cannot be reached as gone, and drop its resources from state.
        /// `FLUX_FORGET_UNREACHABLE=true` does the same.
        forget_unreachable: bool = optional(),
    }
}

impl Provider for Flux {
    const NAME: &str = "flux";

    fn schema() -> Schema {
        Schema::of::<Args>(
            0,
            "Installs Flux on Kubernetes, and removes it without losing a workload or hanging a namespace.",
        )
    }

    fn resources() -> Vec<(&'static str, Box<dyn Resource<Self>>)> {
        vec![
            ("flux_bootstrap", Box::new(Lifecycle(bootstrap::Bootstrap))),
            ("flux_bootstrap_git", Box::new(Lifecycle(bootstrap_git::BootstrapGit))),
            ("flux_deploy_key", Box::new(deploy_key::DeployKey)),
            ("flux_prerequisite", Box::new(prerequisite::FluxPrerequisite)),
            ("flux_wait", Box::new(wait::Wait)),
        ]
    }

    fn listings() -> Vec<(&'static str, Box<dyn Listing<Self>>)> {
        vec![("flux_bootstrap", Box::new(listing::Installations))]
    }

    fn data_sources() -> Vec<(&'static str, Box<dyn DataSource<Self>>)> {
        vec![
            ("flux_install", Box::new(data::Install)),
            ("flux_release", Box::new(release::Release)),
            ("flux_status", Box::new(status::FluxStatus)),
            ("flux_sync", Box::new(data::SyncFiles)),
        ]
    }

    fn ephemerals() -> Vec<(&'static str, Box<dyn Ephemeral<Self>>)> {
        vec![("flux_wait", Box::new(wait::EphemeralWait))]
    }

    fn functions() -> Vec<Function> {
        vec![data::documents()]
    }

    fn validate(config: &Value, report: &Report) {
        let args = Args::read(config);
        args.git.get().inspect(|git| git.validate(report));
        let named = args.clusters.entries().map(|(_, cluster)| cluster);
        args.kubernetes.get().into_iter().chain(named).for_each(|cluster| cluster.validate(report));
    }

    fn configure(config: &Value) -> Result<Self, Diagnostic> {
        let args = Args::read(config);
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let target = |settings: Option<Settings>| settings.map(|settings| Arc::new(Cluster::new(settings)));
        let named = args.clusters.get().into_iter().flatten();
        let named = named.map(|(name, cluster)| (name.clone(), target(kubernetes::named_settings(cluster))));
        Ok(Self {
            default_cluster: target(kubernetes::default_settings(&args.kubernetes, &variable)?),
            has_written_default: args.kubernetes.was_written(),
            clusters: (args.clusters.is_set() || args.clusters.is_unset()).then(|| named.collect()),
            forget_unreachable: checks::flag(&args.forget_unreachable, "FLUX_FORGET_UNREACHABLE", &variable)?,
            git: args.git,
            notes: notes::Notes::default(),
        })
    }
}
