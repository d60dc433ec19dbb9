//! The list resource `flux_bootstrap`, with which `terraform query` finds every Flux of a fleet.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::join_all;

use super::{configured::Flux, run, timeouts::Action};
use crate::{
    operation,
    terraform::{Block, Call, Diagnostic, List, Listing, Schema, Value, attributes, optional},
};

attributes! {
    struct Args {
        /// Name the keys of the provider's `clusters` to search. The default is all of them, and the cluster of
        /// `kubernetes`.
        clusters: List<String> = optional(),
    }
}

pub(super) struct Installations;

#[async_trait]
impl Listing<Flux> for Installations {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(0, "Finds every installation of Flux on the provider's clusters.")
    }

    async fn list(&self, call: &Call<Flux>, config: Value) -> Result<Vec<(String, Value)>, Diagnostic> {
        let names = clusters(&call.provider, &Args::read(&config))?;
        let searches = join_all(names.iter().map(|name| search(call, name.as_deref()))).await;
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        for (name, search) in names.iter().zip(searches) {
            let (cluster, namespaces) = match search {
                Ok(outcome) => outcome,
                Err(error) if names.len() == 1 || call.stop.is_cancelled() => return Err(error),
                Err(error) => {
                    let summary = format!("The cluster {} is left out", name.as_deref().unwrap_or("of kubernetes"));
                    call.report.add(Diagnostic::warning(summary, format!("{}: {}", error.summary, error.detail)));
                    continue;
                }
            };
            // A cluster that goes by two names must not get two resources for one Flux.
            if !seen.insert(cluster) {
                continue;
            }
            for namespace in namespaces {
                let id = name.as_ref().map_or(namespace.clone(), |name| format!("{name}/{namespace}"));
                found.push((id, Value::map([("cluster", name.clone()), ("namespace", Some(namespace))])));
            }
        }
        Ok(found)
    }
}

/// The default cluster has no name.
fn clusters(provider: &Flux, args: &Args) -> Result<Vec<Option<String>>, Diagnostic> {
    if args.clusters.is_set() {
        args.clusters.items().try_for_each(|name| provider.target(name).map(drop))?;
        return Ok(args.clusters.strings().into_iter().map(Some).collect());
    }
    let mut names: Vec<_> = provider.clusters.iter().flat_map(|all| all.keys().cloned().map(Some)).collect();
    // Beside a fleet, the environment may well lead to some other cluster.
    if names.is_empty() || provider.has_written_default {
        names.push(None);
    }
    Ok(names)
}

/// Gives the cluster's identity, and the namespaces in which it runs Flux.
async fn search(call: &Call<Flux>, name: Option<&str>) -> Result<(String, BTreeSet<String>), Diagnostic> {
    let op = run::required_operation(call, &Value::map([("cluster", name)]), Action::Read)?;
    let work = async {
        let controllers = operation::controllers(&op.cluster).await?;
        Ok((op.identity().await?, controllers.iter().map(|it| it.namespace().to_owned()).collect()))
    };
    Ok(op.run(work).await?)
}
